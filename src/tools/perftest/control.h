/*
 * The socket between the two sides. It carries the plan, addresses, keys and errors, never measured
 * data. A side that fails sends its reason and closes; so a hang-up always means failure.
 */
#ifndef PERF_CONTROL_H
#define PERF_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PERF_CONTROL_MAX_BODY 65536

typedef enum perf_frame_type {
    PERF_FRAME_ERROR,    /* text; understood whatever the version */
    PERF_FRAME_PLAN,     /* a perf_packed_plan_t: the client's first frame */
    PERF_FRAME_PLACE,    /* from perf_cpus_place() */
    PERF_FRAME_ADDRESS,  /* a worker's address */
    PERF_FRAME_REGION,   /* the address of mapped memory */
    PERF_FRAME_KEY,      /* its remote key */
    PERF_FRAME_BARRIER,  /* empty */
    PERF_FRAME_GPU_PATHS /* from gpu_paths.c; only in a run that uses a GPU */
} perf_frame_type_t;

/* Big-endian, and the same in every version. */
typedef struct perf_frame_header {
    char magic[4];
    uint16_t version;
    uint16_t type;
    uint32_t length;
} perf_frame_header_t;

typedef struct perf_control {
    int fd;
    const char *peer; /* "client" or "server", for messages */
    perf_frame_header_t header;
    size_t received; /* bytes of the frame being read, with its header */
    size_t length;   /* of the last whole frame's body */
    /* Addresses and keys are parsed without a length, so zeros follow even the longest body. */
    _Alignas(uint64_t) uint8_t body[2 * PERF_CONTROL_MAX_BODY];
} perf_control_t;

typedef enum perf_read_result {
    PERF_READ_DONE,
    PERF_READ_AGAIN,
    PERF_READ_FAILED
} perf_read_result_t;

/** Takes over the connected socket @a fd. Returns NULL, with @a fd closed, if memory runs out. */
perf_control_t *perf_control_create(int fd, const char *peer);

/** Tells the peer about the recorded error, if there is one, and hangs up. Accepts NULL. */
void perf_control_destroy(perf_control_t *control);

bool perf_control_send(perf_control_t *control, perf_frame_type_t type, const void *body,
                       size_t length);

/** Reads what has arrived of the next frame, which must be of @a type. Never blocks. */
perf_read_result_t perf_control_read(perf_control_t *control, perf_frame_type_t type);

/** Sleeps until there is something to read, or for @a timeout_ms at most (-1: no limit). */
void perf_control_sleep(const perf_control_t *control, int timeout_ms);

/** Whether the last frame's body has exactly @a length bytes. */
bool perf_control_check_length(const perf_control_t *control, size_t length);

/** Whether the peer is still there. If not, records its last words or its disappearance. */
bool perf_control_check_peer(perf_control_t *control);

#endif
