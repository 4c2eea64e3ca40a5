/*
 * Measures one operation between two processes on this machine, and prints a line of JSON for each
 * size. This is a plain UCP program: it runs on whichever libucp.so.0 the loader finds.
 *
 * The parent leads. It orders batches of messages from its child, and times each batch from the
 * child's "ready" until the last message has arrived.
 */
#include "bench.h"
#include "gpu.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define CHECKED_COUNT 64         /* messages in a batch whose payloads are checked */
#define MIN_COUNT     2          /* batches of large messages start shorter, down to this */
#define FIRST_BYTES   (32 << 20) /* at about this much */
#define BATCH_SHARE   10         /* a batch lasts at least a tenth of the time budget */
#define WARMUP_SHARE  5          /* and the warm-up a fifth */
#define MAX_BYTES     (UINT64_C(1) << 40)
#define LINE_TRIPS    200
#define MAX_SIZES     128

const char usage[] =
    "Usage: ucp_bench OPERATION TEST SIZE,... SECONDS CPU CPU FOOTPRINT ignore|read MEMORY\n"
    "  OPERATION    tag, am, put or get\n"
    "  TEST         latency or stream; or without the library, copy (from the other's GPU memory\n"
    "               through CUDA IPC) or staged (between GPUs through a socket)\n"
    "  FOOTPRINT    bytes that each side's send and receive buffers rotate through; 0 for none\n"
    "  ignore|read  what the receiver does with each payload\n"
    "  MEMORY       host, cuda, or for puts and gets, allocated (by ucp_mem_map)";

typedef struct span {
    uint64_t iterations;
    double seconds;
} span_t;

/* How far apart the cores are just now: the time for one to take a cache line from the other. */
static double bounce_line(const bench_t *bench, uint64_t trips)
{
    double start = 0;

    if (!bench->leads) {
        send_signal(bench);
    }
    for (uint64_t i = 0; i <= trips; i++) {
        while (atomic_load(bench->line) % 2 == bench->leads) {
        }
        atomic_fetch_add(bench->line, 1);
        start = i == 1 ? now() : start;
    }
    return (now() - start) / (double)(trips - 1) / 2;
}

/* Runs this side of a batch. Returns its duration, which counts only on the leader. */
static double run_batch(bench_t *bench, const order_t *order)
{
    const loop_t *loop = bench->loop;

    if (order->size == 0) {
        if (bench->leads) {
            await_signal(bench);
        }
        return bounce_line(bench, order->count);
    }
    set_size(bench, order->size);
    size_t first = bench->position;
    if (order->salt != 0) {
        write_payloads(bench, order);
    }
    if (bench->leads) {
        await_signal(bench);
    }

    double start = now();
    (bench->leads ? loop->lead : loop->follow)(bench, order->count);
    double seconds = now() - start;

    if (order->salt != 0 && (bench->leads ? loop->fills_leader : loop->fills_follower)) {
        check_payloads(bench, order, first);
    }
    return seconds;
}

static double order_batch(bench_t *bench, size_t size, uint64_t count, uint64_t salt)
{
    const order_t order = {.size = size, .count = count, .salt = salt};

    finish(bench->worker, start_send(bench->ep, &order, sizeof(order), TAG_ORDER));
    return count > 0 ? run_batch(bench, &order) : 0;
}

/* Batches grow until they are long enough for their start and end not to matter. */
static span_t run_for(bench_t *bench, double budget, uint64_t *count)
{
    span_t span = {0};

    while (span.seconds < budget) {
        double seconds = order_batch(bench, bench->size, *count, 0);
        span.seconds += seconds;
        span.iterations += *count;
        if (seconds < bench->seconds / BATCH_SHARE) {
            *count *= 2;
        }
    }
    return span;
}

static uint64_t limit_count(size_t size, uint64_t count)
{
    const uint64_t most = FIRST_BYTES / size;

    if (count <= most) {
        return count;
    }
    return most > MIN_COUNT ? most : MIN_COUNT;
}

static void measure(bench_t *bench, size_t size)
{
    const bool is_ping_pong = bench->loop->fills_leader && bench->loop->fills_follower;
    uint64_t count = is_ping_pong ? 1 : limit_count(size, 2 * WINDOW);

    order_batch(bench, size, limit_count(size, CHECKED_COUNT), 1);
    run_for(bench, bench->seconds / WARMUP_SHARE, &count);

    uint64_t tcp_before = tcp_bytes_carried();
    double line_before = order_batch(bench, 0, LINE_TRIPS, 0);
    span_t span = run_for(bench, bench->seconds, &count);
    double line_after = order_batch(bench, 0, LINE_TRIPS, 0);
    uint64_t tcp_bytes = tcp_bytes_carried() - tcp_before;
    uint64_t messages = span.iterations * (is_ping_pong ? 2 : 1);

    order_batch(bench, size, limit_count(size, CHECKED_COUNT), 2);
    printf("{\"library\": \"%s\", \"seconds_per_message\": %.6e, "
           "\"line_seconds\": [%.3e, %.3e], \"payload_bytes\": %" PRIu64 ", \"tcp_bytes\": %" PRIu64
           "}\n",
           loaded_library(), span.seconds / (double)messages, line_before, line_after,
           messages * size, tcp_bytes);
}

static void follow(bench_t *bench)
{
    for (;;) {
        order_t order = {0};
        finish(bench->worker, start_receive(bench->worker, &order, sizeof(order), TAG_ORDER));
        if (order.count == 0) {
            return;
        }
        run_batch(bench, &order);
    }
}

/* Ends the list with 0, and returns its largest. */
static size_t parse_sizes(char *text, size_t sizes[MAX_SIZES + 1])
{
    size_t largest = 0;
    size_t count = 0;

    for (const char *word; (word = strsep(&text, ",")) != NULL; count++) {
        if (count == MAX_SIZES) {
            errx(2, "more than %d sizes", MAX_SIZES);
        }
        sizes[count] = (size_t)parse_number(word, 1, MAX_BYTES);
        largest = sizes[count] > largest ? sizes[count] : largest;
    }
    sizes[count] = 0;
    return largest;
}

static bool is_test(const bench_t *bench, const char *test)
{
    return strcmp(bench->loop->test, test) == 0;
}

static void check_choices(const bench_t *bench)
{
    const bool on_gpu = bench->memory == MEMORY_CUDA;

    if (on_gpu ? bench->reads || (bench->loop->features & UCP_FEATURE_AM)
               : is_test(bench, "copy") || is_test(bench, "staged")) {
        errx(2, "copy and staged need cuda, and am and read need host memory\n%s", usage);
    }
    if (bench->memory == MEMORY_ALLOCATED && !(bench->loop->features & UCP_FEATURE_RMA)) {
        errx(2, "allocated memory is for puts and gets\n%s", usage);
    }
}

int main(int argc, char **argv)
{
    if (argc != 10) {
        errx(2, "expected 9 arguments\n%s", usage);
    }

    int bare_sockets[2] = {-1, -1};
    size_t sizes[MAX_SIZES + 1];
    const size_t largest_size = parse_sizes(argv[3], sizes);
    bench_t bench = {
        .loop = find_loop(argv[1], argv[2]),
        .seconds = parse_number(argv[4], 0.001, 3600),
        .footprint = (size_t)parse_number(argv[7], 0, MAX_BYTES),
        .reads = parse_choice(argv[8], (const char *[]){"ignore", "read", NULL}),
        .memory = parse_choice(argv[9], (const char *[]){"host", "allocated", "cuda", NULL}),
    };
    check_choices(&bench);

    bench.line = allocate_shared(sizeof(*bench.line));
    if (is_test(&bench, "staged")) {
        connect_on_loopback(bare_sockets);
    }
    bench.socket = split(&bench.leads);
    bench.bare_socket = bare_sockets[bench.leads];
    close(bare_sockets[!bench.leads]);
    pin(argv[bench.leads ? 5 : 6]);
    if (bench.memory == MEMORY_CUDA) {
        gpu_open();
    }
    bench.context = open_context(UCP_FEATURE_TAG | bench.loop->features);
    bench.worker = open_worker(bench.context);
    prepare_loop(&bench);
    bench.ep = connect_sides(bench.socket, bench.worker);
    open_buffers(&bench, largest_size);

    if (bench.leads) {
        for (const size_t *size = sizes; *size != 0; size++) {
            measure(&bench, *size);
        }
        order_batch(&bench, 0, 0, 0);
    } else {
        follow(&bench);
    }

    close_buffers(&bench);
    disconnect_sides(bench.socket, bench.worker, bench.ep);
    ucp_worker_destroy(bench.worker);
    ucp_cleanup(bench.context);
    return reap_children();
}
