#include "tests.h"

#include <tools/error.h>

#include <string.h>

#define ATOMICS       (UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64)
#define STREAM_WINDOW 32
#define KERNEL_BATCH  512

static const perf_test_t tests[] = {
    {.name = "tag_lat",
     .summary = "tagged ping-pong",
     .features = UCP_FEATURE_TAG,
     .ping_pong = true,
     .outstanding = 1,
     .client = perf_posted_ping,
     .server = perf_posted_pong},
    {.name = "tag_bw",
     .summary = "stream of tagged messages",
     .features = UCP_FEATURE_TAG,
     .outstanding = STREAM_WINDOW,
     .client = perf_posted_send_stream,
     .server = perf_posted_receive_stream},
    {.name = "tag_sync_lat",
     .summary = "tagged ping-pong with synchronous sends",
     .features = UCP_FEATURE_TAG,
     .ping_pong = true,
     .synchronous = true,
     .outstanding = 1,
     .client = perf_posted_ping,
     .server = perf_posted_pong},
    {.name = "tag_sync_bw",
     .summary = "stream of synchronous tagged messages",
     .features = UCP_FEATURE_TAG,
     .synchronous = true,
     .outstanding = STREAM_WINDOW,
     .client = perf_posted_send_stream,
     .server = perf_posted_receive_stream},
    {.name = "ucp_am_lat",
     .summary = "ping-pong of active messages",
     .features = UCP_FEATURE_AM,
     .ping_pong = true,
     .outstanding = 1,
     .client = perf_am_ping,
     .server = perf_am_pong},
    {.name = "ucp_am_bw",
     .summary = "stream of active messages",
     .features = UCP_FEATURE_AM,
     .outstanding = STREAM_WINDOW,
     .client = perf_am_send_stream,
     .server = perf_am_receive_stream},
    {.name = "stream_lat",
     .summary = "ping-pong over a byte stream",
     .features = UCP_FEATURE_STREAM,
     .ping_pong = true,
     .outstanding = 1,
     .client = perf_posted_ping,
     .server = perf_posted_pong},
    {.name = "stream_bw",
     .summary = "one-way byte stream",
     .features = UCP_FEATURE_STREAM,
     .outstanding = STREAM_WINDOW,
     .client = perf_posted_send_stream,
     .server = perf_posted_receive_stream},
    {.name = "ucp_put_lat",
     .summary = "ping-pong of puts, each side polling its memory",
     .features = UCP_FEATURE_RMA,
     .ping_pong = true,
     .outstanding = 1,
     .client = perf_put_ping,
     .server = perf_put_pong},
    {.name = "ucp_put_bw",
     .summary = "stream of puts",
     .features = UCP_FEATURE_RMA,
     .outstanding = STREAM_WINDOW,
     .client = perf_put_stream,
     .server = perf_put_target},
    {.name = "ucp_get",
     .summary = "gets",
     .features = UCP_FEATURE_RMA,
     .pulls = true,
     .outstanding = 1,
     .client = perf_get_stream,
     .server = perf_get_target},
    {.name = "ucp_add",
     .summary = "stream of atomic adds",
     .features = ATOMICS,
     .atomic_op = UCP_ATOMIC_OP_ADD,
     .outstanding = STREAM_WINDOW,
     .client = perf_add_stream,
     .server = perf_atomic_target},
    {.name = "ucp_fadd",
     .summary = "atomic fetch-and-add",
     .features = ATOMICS,
     .atomic_op = UCP_ATOMIC_OP_ADD,
     .outstanding = 1,
     .client = perf_fetch_stream,
     .server = perf_atomic_target},
    {.name = "ucp_swap",
     .summary = "atomic swap",
     .features = ATOMICS,
     .atomic_op = UCP_ATOMIC_OP_SWAP,
     .outstanding = 1,
     .client = perf_fetch_stream,
     .server = perf_atomic_target},
    {.name = "ucp_cswap",
     .summary = "atomic compare-and-swap",
     .features = ATOMICS,
     .atomic_op = UCP_ATOMIC_OP_CSWAP,
     .outstanding = 1,
     .client = perf_fetch_stream,
     .server = perf_atomic_target},
    {.name = "kernel_put_lat",
     .summary = "ping-pong of signalled puts between two CUDA kernels",
     .features = UCP_FEATURE_RMA,
     .ping_pong = true,
     .outstanding = 1,
     .client_kernel = "ping",
     .server_kernel = "pong",
     .client = perf_kernel_ping_pong,
     .server = perf_kernel_ping_pong},
    {.name = "kernel_put_bw",
     .summary = "batches of puts from a CUDA kernel",
     .features = UCP_FEATURE_RMA,
     .outstanding = KERNEL_BATCH,
     .client_kernel = "put_batches",
     .client = perf_kernel_put_stream,
     .server = perf_put_target},
};

#define NUM_TESTS (sizeof(tests) / sizeof(tests[0]))

const perf_test_t *perf_test_find(const char *name)
{
    for (size_t i = 0; i < NUM_TESTS; i++) {
        if (strcmp(name, tests[i].name) == 0) {
            return &tests[i];
        }
    }

    tool_set_error("unknown test '%s'; 'laneway perftest --help' lists the tests", name);
    return NULL;
}

void perf_tests_print(FILE *stream)
{
    for (size_t i = 0; i < NUM_TESTS; i++) {
        fprintf(stream, "  %-16s%s\n", tests[i].name, tests[i].summary);
    }
}
