/* What a run measures. The client makes the plan and sends it to the server. */
#ifndef PERF_PLAN_H
#define PERF_PLAN_H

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
    uint64_t outstanding;    /* operations in flight */
    uint64_t verify;         /* 0 or 1 */
    uint64_t error_handling; /* 0 or 1 */
    uint64_t num_pieces;     /* of a scatter-gather list; 0 for a contiguous message */
    uint64_t pieces[PERF_MAX_PIECES];
    uint64_t threads;     /* that share the worker; each does all the iterations */
    uint64_t sleeps;      /* 0 or 1: an idle wait sleeps on the worker's descriptor */
    uint64_t header_size; /* of an active message */
    uint64_t protocol;    /* PERF_PROTOCOL_* */
} perf_plan_t;

#define PERF_PLAN_NAME_SIZE   32
#define PERF_PLAN_NUM_SCALARS 9
#define PERF_PLAN_NUM_EXTRAS  4

/* A plan as it travels: numbers are big-endian. */
typedef struct perf_packed_plan {
    char test[PERF_PLAN_NAME_SIZE];
    uint64_t scalars[PERF_PLAN_NUM_SCALARS];
    uint64_t pieces[PERF_MAX_PIECES];
    /* Left off if they have their defaults, so that a server that predates them can serve. */
    uint64_t extras[PERF_PLAN_NUM_EXTRAS];
} perf_packed_plan_t;

#define PERF_PLAN_SHORT_LENGTH offsetof(perf_packed_plan_t, extras)

/** Whether the plan is in bounds, makes sense for its test, and fits this machine's memory. */
bool perf_plan_check(const perf_plan_t *plan);

/** Returns how many bytes of @a packed to send. */
size_t perf_plan_pack(const perf_plan_t *plan, perf_packed_plan_t *packed);

/** Unpacks and checks a plan; nothing in @a packed is trusted. It is whole or short, by @a length.
 */
bool perf_plan_unpack(const perf_packed_plan_t *packed, size_t length, perf_plan_t *plan);

/** Advances @a size to the next size of the sweep; false after the last. */
bool perf_plan_next_size(const perf_plan_t *plan, uint64_t *size);

uint64_t perf_plan_iterations(const perf_plan_t *plan, uint64_t size);
uint64_t perf_plan_warmup(const perf_plan_t *plan, uint64_t size);

/** Buffers per direction. Operations in flight share one unless their payloads are checked. */
static inline uint64_t perf_plan_num_buffers(const perf_plan_t *plan)
{
    return plan->verify ? plan->outstanding : 1;
}

#endif
