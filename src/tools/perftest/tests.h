/* The table of tests. A new test is a pair of loops and a row in tests.c. */
#ifndef PERF_TESTS_H
#define PERF_TESTS_H

#include <ucp/api/ucp.h>

#include <stdbool.h>
#include <stdio.h>

struct perf_session;

/**
 * One side of @a count iterations. Both sides start together, on freshly reset buffers. The client
 * calls perf_mark() once per iteration, and returns only when the server has all the data.
 */
typedef bool perf_loop_t(struct perf_session *session, uint64_t count);

typedef struct perf_test {
    const char *name;
    const char *summary;
    uint64_t features;         /* UCP_FEATURE_* bits; every session has TAG as well */
    bool ping_pong;            /* an iteration is a round trip, and latency is half of it */
    unsigned outstanding;      /* the default for -O */
    bool synchronous;          /* tag tests: a send completes once it is matched */
    bool pulls;                /* payloads go from the server to the client */
    ucp_atomic_op_t atomic_op; /* atomic tests */
    const char *client_kernel; /* of kernels.cu, if a kernel starts that side's operations */
    const char *server_kernel;
    perf_loop_t *client;
    perf_loop_t *server;
} perf_test_t;

/** The test called @a name, or NULL with the error recorded. */
const perf_test_t *perf_test_find(const char *name);

/** Writes one line per test. */
void perf_tests_print(FILE *stream);

static inline bool perf_test_is_atomic(const perf_test_t *test)
{
    return (test->features & (UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64)) != 0;
}

static inline bool perf_test_is_am(const perf_test_t *test)
{
    return (test->features & UCP_FEATURE_AM) != 0;
}

static inline bool perf_test_is_byte_stream(const perf_test_t *test)
{
    return (test->features & UCP_FEATURE_STREAM) != 0;
}

static inline bool perf_test_is_one_sided(const perf_test_t *test)
{
    return (test->features & UCP_FEATURE_RMA) != 0 || perf_test_is_atomic(test);
}

/* test_posted.c */
perf_loop_t perf_posted_ping, perf_posted_pong, perf_posted_send_stream, perf_posted_receive_stream;

/* test_am.c */
perf_loop_t perf_am_ping, perf_am_pong, perf_am_send_stream, perf_am_receive_stream;

/* test_rma.c */
perf_loop_t perf_put_ping, perf_put_pong, perf_put_stream, perf_put_target;
perf_loop_t perf_get_stream, perf_get_target;

/* test_kernel.c */
perf_loop_t perf_kernel_put_stream, perf_kernel_ping_pong;

/* test_atomic.c */
perf_loop_t perf_add_stream, perf_fetch_stream, perf_atomic_target;

#endif
