/* What the parts of ucp_bench share. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "node.h"
#include "pair.h"

#include <string.h>

#define WINDOW 32

enum {
    TAG_DATA = 1,
    TAG_ORDER,
    TAG_SIGNAL
};

typedef enum memory_kind {
    MEMORY_HOST,
    MEMORY_ALLOCATED, /* the target of puts and gets comes from ucp_mem_map */
    MEMORY_CUDA
} memory_kind_t;

typedef struct order {
    uint64_t size;  /* 0 for a bare cache line */
    uint64_t count; /* 0 ends the run */
    uint64_t salt;  /* nonzero: write fresh payloads first, and check them afterwards */
} order_t;

typedef struct bench {
    const struct loop *loop;
    memory_kind_t memory;
    bool reads;
    double seconds;
    size_t footprint;

    bool leads;
    int socket;
    int bare_socket;        /* TCP, for the staged test */
    _Atomic uint64_t *line; /* shared, and outside the library */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;

    size_t capacity; /* of each of out and in, which are one block */
    uint8_t *out;
    uint8_t *in;
    uint8_t *host_out; /* the same as out and in, unless those are on the GPU */
    uint8_t *host_in;
    ucp_mem_h region;
    ucp_rkey_h key;
    uint64_t remote_out;
    uint8_t *peer_out; /* for copies: the follower's, as the leader maps it */

    size_t size;
    size_t stride;
    size_t span;     /* the part of the capacity that messages of this size use */
    size_t position; /* the offset of the next message, the same on both sides */

    size_t am_position; /* where the handler puts the next active message */
    uint64_t am_arrived;
    uint64_t am_taken;
} bench_t;

/* A timed loop. Both sides move bench->position past its messages. */
typedef struct loop {
    const char *operation;
    const char *test;
    uint64_t features;
    void (*lead)(bench_t *bench, uint64_t count);
    void (*follow)(bench_t *bench, uint64_t count); /* signals when it is ready */
    bool fills_leader;
    bool fills_follower;
} loop_t;

/* loops.c */

const loop_t *find_loop(const char *operation, const char *test);
void prepare_loop(bench_t *bench);

static inline void send_signal(const bench_t *bench)
{
    finish(bench->worker, start_send(bench->ep, NULL, 0, TAG_SIGNAL));
}

static inline void await_signal(const bench_t *bench)
{
    finish(bench->worker, start_receive(bench->worker, NULL, 0, TAG_SIGNAL));
}

/* staged.c */

void send_staged(bench_t *bench, uint64_t count);
void receive_staged(bench_t *bench, uint64_t count);

/* buffers.c */

/** Also shares them with the other side, if the loop needs that. */
void open_buffers(bench_t *bench, size_t largest_size);
void close_buffers(const bench_t *bench);

/** Starts the rotation anew if @a size is another. */
void set_size(bench_t *bench, size_t size);

void write_payloads(const bench_t *bench, const order_t *order);
void check_payloads(const bench_t *bench, const order_t *order, size_t position);
void read_payload(const bench_t *bench, size_t position);

static inline size_t after(const bench_t *bench, size_t position)
{
    return position + bench->stride == bench->span ? 0 : position + bench->stride;
}

#endif
