/* What a run measures. The client makes the plan and sends it to the server. */
#ifndef PERF_PLAN_H
#define PERF_PLAN_H

#include "memory.h"
#include "tests.h"

#include <stddef.h>

#define PERF_MAX_SIZE        (UINT64_C(64) << 30)
#define PERF_MAX_PIECES      256
#define PERF_MAX_OUTSTANDING 65536
#define PERF_MAX_ITERATIONS  UINT64_C(1000000000000)
#define PERF_MAX_FACTOR      1024
#define PERF_MAX_THREADS     256
#define PERF_MAX_HEADER      65536

/* A count that is to be derived from the message size. */
#define PERF_AUTO UINT64_MAX

/* How active messages are sent. */
enum {
    PERF_PROTOCOL_AUTO,
    PERF_PROTOCOL_EAGER,
    PERF_PROTOCOL_RNDV,
    PERF_NUM_PROTOCOLS
};

extern const char *const perf_protocol_names[PERF_NUM_PROTOCOLS];

/* By the value of perf_plan_t.sleeps. */
extern const char *const perf_wait_names[2];

typedef struct perf_plan {
    const perf_test_t *test;
    uint64_t min_size; /* sizes are min_size times each power of factor, up to max_size */
    uint64_t max_size;
    uint64_t factor;
    uint64_t iterations;     /* or PERF_AUTO */
    uint64_t warmup;         /* or PERF_AUTO */
    uint64_t outstanding;    /* operations in flight; a kernel's batch */
    uint64_t verify;         /* 0 or 1 */
    uint64_t error_handling; /* 0 or 1 */
    uint64_t num_pieces;     /* of a scatter-gather list; 0 for a contiguous message */
    uint64_t pieces[PERF_MAX_PIECES];
    uint64_t threads;     /* that share the worker; each does all the iterations */
    uint64_t sleeps;      /* 0 or 1: an idle wait sleeps on the worker's descriptor */
    uint64_t header_size; /* of an active message */
    uint64_t protocol;    /* PERF_PROTOCOL_* */
    uint64_t from;        /* the perf_memory_type_t that payloads leave */
    uint64_t to;          /* and the one that they reach */
    uint64_t queued;      /* 0 or 1: a kernel uses the queue even if it could map the peer */
} perf_plan_t;

#define PERF_PLAN_NAME_SIZE   32
#define PERF_PLAN_NUM_SCALARS 9
#define PERF_PLAN_NUM_EXTRAS  7

/* A plan as it travels: numbers are big-endian. */
typedef struct perf_packed_plan {
    char test[PERF_PLAN_NAME_SIZE];
    uint64_t scalars[PERF_PLAN_NUM_SCALARS];
    uint64_t pieces[PERF_MAX_PIECES];
    /*
     * Two groups, the second for GPUs. Those at the end are left off if they have their defaults,
     * so that a server that predates them can serve.
     */
    uint64_t extras[PERF_PLAN_NUM_EXTRAS];
} perf_packed_plan_t;

#define PERF_PLAN_SHORT_LENGTH offsetof(perf_packed_plan_t, extras)
#define PERF_PLAN_HOST_LENGTH  offsetof(perf_packed_plan_t, extras[4])

/** Whether the plan is in bounds, makes sense for its test, and fits this machine's memory. */
bool perf_plan_check(const perf_plan_t *plan);

/** Returns how many bytes of @a packed to send. */
size_t perf_plan_pack(const perf_plan_t *plan, perf_packed_plan_t *packed);

/** Unpacks and checks a plan of one of the three lengths; nothing in @a packed is trusted. */
bool perf_plan_unpack(const perf_packed_plan_t *packed, size_t length, perf_plan_t *plan);

/** Advances @a size to the next size of the sweep; false after the last. */
bool perf_plan_next_size(const perf_plan_t *plan, uint64_t *size);

uint64_t perf_plan_iterations(const perf_plan_t *plan, uint64_t size);
uint64_t perf_plan_warmup(const perf_plan_t *plan, uint64_t size);

static inline bool perf_plan_uses_gpu(const perf_plan_t *plan)
{
    return plan->from != PERF_MEMORY_HOST || plan->to != PERF_MEMORY_HOST;
}

/* In a one-way test a side uses only its sources or only its sinks, and may do without a GPU. */
perf_memory_type_t perf_plan_source_type(const perf_plan_t *plan, bool is_client);
perf_memory_type_t perf_plan_sink_type(const perf_plan_t *plan, bool is_client);

/** Whether a ping-pong of puts takes turns with two sources, whose markers then never change. */
static inline bool perf_plan_alternates(const perf_plan_t *plan)
{
    return plan->test->client == perf_put_ping && plan->from != PERF_MEMORY_HOST && !plan->verify;
}

/**
 * Buffers per direction. Operations in flight share one, unless their payloads are checked or they
 * are a kernel's batch.
 */
static inline uint64_t perf_plan_num_buffers(const perf_plan_t *plan)
{
    if (perf_plan_alternates(plan)) {
        return 2;
    }
    return plan->verify || plan->test->client_kernel != NULL ? plan->outstanding : 1;
}

#endif
