/*
 * Measures tagged messages between two processes on this machine, and prints one line of JSON.
 * This is a plain UCP program: it runs on whichever libucp.so.0 the loader finds.
 *
 * The parent leads. It orders batches of messages from its child, and times each batch from the
 * child's "ready" until the last message has arrived.
 */
#include "gpu.h"

#include <ucp/api/ucp.h>

#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WINDOW        32
#define CHECKED_COUNT 64          /* messages in a batch whose payloads are checked */
#define MIN_COUNT     4           /* batches of large messages start shorter, down to this */
#define FIRST_BYTES   (256 << 20) /* at about this much */
#define BATCH_SHARE   20          /* a batch lasts at least a twentieth of the time budget */
#define WARMUP_SHARE  5           /* and the warm-up a fifth */
#define CACHE_LINE    64
#define PAGE          4096
#define MAX_BYTES     (UINT64_C(1) << 40)

static const char usage[] =
    "Usage: ucp_bench latency|stream|copy SIZE SECONDS CPU CPU FOOTPRINT read|ignore [host|cuda]\n"
    "  copy         no messages: the leader copies from the other's GPU memory through CUDA IPC\n"
    "  FOOTPRINT    bytes that each side's send and receive buffers rotate through; 0 for none\n"
    "  read|ignore  what the receiver does with each payload";

enum {
    TAG_DATA = 1,
    TAG_ORDER,
    TAG_SIGNAL
};

typedef struct order {
    uint64_t count; /* 0 ends the run */
    uint64_t salt;  /* nonzero: write fresh payloads first, and check them afterwards */
} order_t;

typedef struct bench {
    bool ping_pong;
    bool copies;
    bool reads;
    bool on_gpu;
    size_t size;
    double seconds;
    size_t footprint;

    bool leads;
    int socket;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;

    uint8_t *out;
    uint8_t *in;
    uint8_t *host_out; /* the same as out and in, unless those are on the GPU */
    uint8_t *host_in;
    uint8_t *peer_out; /* for copies: the follower's, as the leader maps it */
    size_t stride;
    size_t span;     /* of each of out and in */
    size_t position; /* the offset of the next message, the same on both sides */
} bench_t;

static const ucp_request_param_t no_param;

/* Keeps the receiver's reads from being optimised away. */
static volatile uint64_t read_sum;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        errx(EXIT_FAILURE, "%s: %s", what, ucs_status_string(status));
    }
}

static void finish(const bench_t *bench, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), "an operation did not start");
        return;
    }

    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(bench->worker);
    }
    ucp_request_free(request);
    check(status, "an operation failed");
}

static ucs_status_ptr_t start_send(const bench_t *bench, const void *data, size_t size,
                                   ucp_tag_t tag)
{
    return ucp_tag_send_nbx(bench->ep, data, size, tag, &no_param);
}

static ucs_status_ptr_t start_receive(const bench_t *bench, void *data, size_t size, ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(bench->worker, data, size, tag, UINT64_MAX, &no_param);
}

static void send_signal(const bench_t *bench)
{
    finish(bench, start_send(bench, NULL, 0, TAG_SIGNAL));
}

static void await_signal(const bench_t *bench)
{
    finish(bench, start_receive(bench, NULL, 0, TAG_SIGNAL));
}

/* Payloads */

static size_t after(const bench_t *bench, size_t position)
{
    return position + bench->stride == bench->span ? 0 : position + bench->stride;
}

static uint8_t pattern(uint64_t salt, size_t offset)
{
    return (uint8_t)(((offset * UINT64_C(0x9e3779b97f4a7c15)) >> 56) + salt);
}

static void upload(const bench_t *bench)
{
    if (bench->on_gpu) {
        gpu_start_copy(bench->out, bench->host_out, bench->span);
        gpu_start_copy(bench->in, bench->host_in, bench->span);
        gpu_finish_copies();
    }
}

static void allocate_buffers(bench_t *bench)
{
    bench->stride = (bench->size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    bench->span = bench->stride * (bench->footprint / bench->stride + 1);
    if (posix_memalign((void **)&bench->host_out, PAGE, bench->span) != 0 ||
        posix_memalign((void **)&bench->host_in, PAGE, bench->span) != 0) {
        errx(EXIT_FAILURE, "cannot allocate two buffers of %zu bytes", bench->span);
    }

    /* Untouched pages would all be the kernel's one page of zeros, which is always cached. */
    memset(bench->host_out, 0x5a, bench->span);
    memset(bench->host_in, 0xa5, bench->span);

    if (bench->on_gpu) {
        gpu_open();
    }
    bench->out = bench->on_gpu ? gpu_allocate(bench->span) : bench->host_out;
    bench->in = bench->on_gpu ? gpu_allocate(bench->span) : bench->host_in;
    upload(bench);
}

static void free_buffers(const bench_t *bench)
{
    if (bench->on_gpu) {
        gpu_free(bench->out);
        gpu_free(bench->in);
    }
    free(bench->host_out);
    free(bench->host_in);
}

/* How many different buffers the batch uses. */
static size_t count_buffers(const bench_t *bench, const order_t *order)
{
    size_t all = bench->span / bench->stride;

    return order->count < all ? order->count : all;
}

static void write_payloads(const bench_t *bench, const order_t *order)
{
    size_t position = bench->position;

    for (size_t i = 0; i < count_buffers(bench, order); i++) {
        for (size_t offset = position; offset < position + bench->size; offset++) {
            bench->host_out[offset] = pattern(order->salt, offset);
            bench->host_in[offset] = (uint8_t)~bench->host_out[offset];
        }
        position = after(bench, position);
    }
    upload(bench);
}

static void check_payloads(const bench_t *bench, const order_t *order, size_t position)
{
    if (bench->on_gpu) {
        gpu_start_copy(bench->host_in, bench->in, bench->span);
        gpu_finish_copies();
    }
    for (size_t i = 0; i < count_buffers(bench, order); i++) {
        for (size_t offset = position; offset < position + bench->size; offset++) {
            if (bench->host_in[offset] != pattern(order->salt, offset)) {
                errx(EXIT_FAILURE, "byte %zu of a payload is wrong", offset - position);
            }
        }
        position = after(bench, position);
    }
}

static void consume(const bench_t *bench, size_t position)
{
    if (!bench->reads) {
        return;
    }

    /* Whole words: a buffer is padded to a cache line. */
    uint64_t sum = 0;
    for (size_t offset = 0; offset < bench->size; offset += sizeof(sum)) {
        uint64_t word;
        memcpy(&word, bench->in + position + offset, sizeof(word));
        sum += word;
    }
    read_sum = sum;
}

/* The timed loops. Each moves bench->position past its messages. */

static ucs_status_ptr_t send_data(const bench_t *bench, size_t position)
{
    return start_send(bench, bench->out + position, bench->size, TAG_DATA);
}

static ucs_status_ptr_t receive_data(const bench_t *bench, size_t position)
{
    return start_receive(bench, bench->in + position, bench->size, TAG_DATA);
}

/* A receive is posted just after the send that it answers, before any call of progress. */
static void ping(bench_t *bench, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        ucs_status_ptr_t sending = send_data(bench, bench->position);
        ucs_status_ptr_t receiving = receive_data(bench, bench->position);
        finish(bench, sending);
        finish(bench, receiving);
        consume(bench, bench->position);
        bench->position = after(bench, bench->position);
    }
}

static void pong(bench_t *bench, uint64_t count)
{
    ucs_status_ptr_t receiving = receive_data(bench, bench->position);

    send_signal(bench);
    for (uint64_t i = 0; i < count; i++) {
        finish(bench, receiving);
        consume(bench, bench->position);
        ucs_status_ptr_t sending = send_data(bench, bench->position);
        bench->position = after(bench, bench->position);
        receiving = i + 1 < count ? receive_data(bench, bench->position) : NULL;
        finish(bench, sending);
    }
}

static void send_stream(bench_t *bench, uint64_t count)
{
    ucs_status_ptr_t window[WINDOW] = {NULL};

    for (uint64_t i = 0; i < count; i++) {
        finish(bench, window[i % WINDOW]);
        window[i % WINDOW] = send_data(bench, bench->position);
        bench->position = after(bench, bench->position);
    }
    for (size_t i = 0; i < WINDOW; i++) {
        finish(bench, window[i]);
    }
    await_signal(bench);
}

static void receive_stream(bench_t *bench, uint64_t count)
{
    ucs_status_ptr_t window[WINDOW] = {NULL};
    size_t ahead = bench->position;

    for (uint64_t i = 0; i < WINDOW && i < count; i++) {
        window[i] = receive_data(bench, ahead);
        ahead = after(bench, ahead);
    }
    send_signal(bench);

    for (uint64_t i = 0; i < count; i++) {
        finish(bench, window[i % WINDOW]);
        consume(bench, bench->position);
        bench->position = after(bench, bench->position);
        if (i + WINDOW < count) {
            window[i % WINDOW] = receive_data(bench, ahead);
            ahead = after(bench, ahead);
        }
    }
    send_signal(bench);
}

/* The most that a library could do with CUDA IPC: every copy queued at once, and no messages. */
static void copy_stream(bench_t *bench, uint64_t count)
{
    if (!bench->leads) {
        send_signal(bench);
    }
    for (uint64_t i = 0; i < count; i++) {
        if (bench->leads) {
            gpu_start_copy(bench->in + bench->position, bench->peer_out + bench->position,
                           bench->size);
        }
        bench->position = after(bench, bench->position);
    }
    gpu_finish_copies();
}

/* Runs this side of a batch. Returns its duration, which counts only on the leader. */
static double run_batch(bench_t *bench, const order_t *order)
{
    size_t first = bench->position;

    if (order->salt != 0) {
        write_payloads(bench, order);
    }
    if (bench->leads) {
        await_signal(bench);
    }

    double start = now();
    if (bench->ping_pong) {
        (bench->leads ? ping : pong)(bench, order->count);
    } else if (bench->copies) {
        copy_stream(bench, order->count);
    } else {
        (bench->leads ? send_stream : receive_stream)(bench, order->count);
    }
    double seconds = now() - start;

    if (order->salt != 0 && (bench->ping_pong || bench->leads == bench->copies)) {
        check_payloads(bench, order, first);
    }
    return seconds;
}

static double order_batch(bench_t *bench, uint64_t count, uint64_t salt)
{
    const order_t order = {.count = count, .salt = salt};

    finish(bench, start_send(bench, &order, sizeof(order), TAG_ORDER));
    return count > 0 ? run_batch(bench, &order) : 0;
}

/* Evidence of the lane that does not depend on the library: the kernel's count, over all sockets.
 */
static uint64_t tcp_bytes_acknowledged(void)
{
    DIR *folder = opendir("/proc/self/fd");
    uint64_t total = 0;

    if (folder == NULL) {
        err(EXIT_FAILURE, "/proc/self/fd");
    }
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        struct tcp_info info = {0};
        socklen_t length = sizeof(info);
        if (entry->d_name[0] != '.' && getsockopt((int)strtol(entry->d_name, NULL, 10), IPPROTO_TCP,
                                                  TCP_INFO, &info, &length) == 0) {
            total += info.tcpi_bytes_acked;
        }
    }
    closedir(folder);
    return total;
}

static const char *loaded_library(void)
{
    Dl_info info;

    if (dladdr(dlsym(RTLD_NEXT, "ucp_tag_send_nbx"), &info) == 0) {
        errx(EXIT_FAILURE, "cannot tell which library is loaded");
    }
    return info.dli_fname;
}

typedef struct span {
    uint64_t iterations;
    double seconds;
} span_t;

/* Batches grow until they are long enough for their start and end not to matter. */
static span_t run_for(bench_t *bench, double budget, uint64_t *count)
{
    span_t span = {0};

    while (span.seconds < budget) {
        double seconds = order_batch(bench, *count, 0);
        span.seconds += seconds;
        span.iterations += *count;
        if (seconds < bench->seconds / BATCH_SHARE) {
            *count *= 2;
        }
    }
    return span;
}

static uint64_t limit_count(const bench_t *bench, uint64_t count)
{
    const uint64_t most = FIRST_BYTES / bench->size;

    if (count <= most) {
        return count;
    }
    return most > MIN_COUNT ? most : MIN_COUNT;
}

static void lead(bench_t *bench)
{
    uint64_t count = bench->ping_pong ? 1 : limit_count(bench, 2 * WINDOW);

    order_batch(bench, limit_count(bench, CHECKED_COUNT), 1);
    run_for(bench, bench->seconds / WARMUP_SHARE, &count);

    uint64_t tcp_before = tcp_bytes_acknowledged();
    span_t span = run_for(bench, bench->seconds, &count);
    uint64_t tcp_bytes = tcp_bytes_acknowledged() - tcp_before;

    order_batch(bench, limit_count(bench, CHECKED_COUNT), 2);
    order_batch(bench, 0, 0);
    printf("{\"library\": \"%s\", \"seconds_per_message\": %.6e, "
           "\"payload_bytes\": %" PRIu64 ", \"tcp_bytes\": %" PRIu64 "}\n",
           loaded_library(), span.seconds / (double)span.iterations / (bench->ping_pong ? 2 : 1),
           span.iterations * bench->size, tcp_bytes);
}

static void follow(bench_t *bench)
{
    for (;;) {
        order_t order = {0};
        finish(bench, start_receive(bench, &order, sizeof(order), TAG_ORDER));
        if (order.count == 0) {
            return;
        }
        run_batch(bench, &order);
    }
}

/* Set-up and teardown */

/* Trades one packet with the other side, making progress meanwhile. Returns the other's. */
static const void *trade(const bench_t *bench, const void *data, size_t size)
{
    static _Alignas(uint64_t) uint8_t packet[65536];
    ssize_t received;

    if (send(bench->socket, data, size, MSG_NOSIGNAL) < 0) {
        err(EXIT_FAILURE, "cannot write to the other side");
    }
    while ((received = recv(bench->socket, packet, sizeof(packet), MSG_DONTWAIT)) <= 0) {
        if (received == 0 || errno != EAGAIN) {
            errx(EXIT_FAILURE, "the other side has gone");
        }
        ucp_worker_progress(bench->worker);
    }
    return packet;
}

static void connect_sides(bench_t *bench)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                               .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_address_t *address;
    size_t length;

    check(ucp_init(&params, NULL, &bench->context), "ucp_init");
    check(ucp_worker_create(bench->context, &worker_params, &bench->worker), "ucp_worker_create");
    check(ucp_worker_get_address(bench->worker, &address, &length), "ucp_worker_get_address");

    const ucp_ep_params_t ep_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                       .address = trade(bench, address, length)};
    check(ucp_ep_create(bench->worker, &ep_params, &bench->ep), "ucp_ep_create");
    ucp_worker_release_address(bench->worker, address);

    if (bench->copies) {
        gpu_handle_t handle = gpu_export(bench->out);
        memcpy(&handle, trade(bench, &handle, sizeof(handle)), sizeof(handle));
        bench->peer_out = bench->leads ? gpu_import(handle) : NULL;
    }
}

static void disconnect_sides(const bench_t *bench)
{
    if (bench->peer_out != NULL) {
        gpu_close_import(bench->peer_out);
    }
    trade(bench, "", 1);
    finish(bench, ucp_ep_close_nbx(bench->ep, &no_param));
    trade(bench, "", 1);
    ucp_worker_destroy(bench->worker);
    ucp_cleanup(bench->context);
}

static void pin(size_t cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0) {
        err(EXIT_FAILURE, "cannot run on CPU %zu", cpu);
    }
}

/* The loops spin without looking at the socket, so a failed child has to interrupt them. */
static void on_child_exit(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    if (info->si_code != CLD_EXITED || info->si_status != 0) {
        _exit(EXIT_FAILURE);
    }
}

static void split(bench_t *bench)
{
    const struct sigaction action = {.sa_sigaction = on_child_exit,
                                     .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART};
    pid_t parent = getpid();
    int sockets[2];

    if (sigaction(SIGCHLD, &action, NULL) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0) {
        err(EXIT_FAILURE, "cannot prepare the second process");
    }

    pid_t child = fork();
    if (child < 0) {
        err(EXIT_FAILURE, "fork");
    }
    bench->leads = child > 0;
    if (!bench->leads && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) {
        exit(EXIT_FAILURE);
    }
    bench->socket = sockets[bench->leads];
    close(sockets[!bench->leads]);
}

static double parse_number(const char *text, double min, double max)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end != '\0' || !(value >= min && value <= max)) {
        errx(2, "'%s' is not a number from %g to %g\n%s", text, min, max, usage);
    }
    return value;
}

static bool parse_choice(const char *text, const char *yes, const char *no)
{
    if (strcmp(text, yes) != 0 && strcmp(text, no) != 0) {
        errx(2, "'%s' is neither %s nor %s\n%s", text, yes, no, usage);
    }
    return strcmp(text, yes) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 8 && argc != 9) {
        errx(2, "expected 7 or 8 arguments\n%s", usage);
    }

    const bool copies = strcmp(argv[1], "copy") == 0;
    bench_t bench = {.ping_pong = !copies && parse_choice(argv[1], "latency", "stream"),
                     .copies = copies,
                     .on_gpu = argc == 9 && parse_choice(argv[8], "cuda", "host"),
                     .size = (size_t)parse_number(argv[2], 1, MAX_BYTES),
                     .seconds = parse_number(argv[3], 0.001, 3600),
                     .footprint = (size_t)parse_number(argv[6], 0, MAX_BYTES),
                     .reads = parse_choice(argv[7], "read", "ignore")};
    size_t leader_cpu = (size_t)parse_number(argv[4], 0, CPU_SETSIZE - 1);
    size_t follower_cpu = (size_t)parse_number(argv[5], 0, CPU_SETSIZE - 1);

    if (bench.on_gpu ? bench.reads : bench.copies) {
        errx(2, "copy needs cuda, and read needs host\n%s", usage);
    }

    split(&bench);
    pin(bench.leads ? leader_cpu : follower_cpu);
    allocate_buffers(&bench);
    connect_sides(&bench);
    (bench.leads ? lead : follow)(&bench);
    disconnect_sides(&bench);
    free_buffers(&bench);

    int status = 0;
    return !bench.leads || (wait(&status) > 0 && status == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
