/*
 * Counts what 8-byte tagged messages cost over RDMA, or what peers cost in memory, and prints rows
 * of a Markdown table. This is a plain UCP program: it runs on whichever libucp.so.0 the loader
 * finds. rdma.sh runs it in both guests; the one with NODE=1 leads, and prints.
 */
#include "node.h"
#include "rdma_meter.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LEADER_ADDRESS "10.77.0.1"
#define PORT           13338
#define TIME_LIMIT     600 /* seconds */
#define PAUSE_USEC     2000
#define ADDRESS_MAX    4096

#define WINDOW        32
#define WARMUP_ROUNDS 40 /* of each pattern: past the first use of every buffer and queue entry */
#define STREAM_SHARE  12 /* a window of the stream takes about as long as this many round trips */

/* Memory is compared between these, by when the buffers that peers share have stopped growing. */
#define PEERS_FEW  80
#define PEERS_MANY 128

static const char usage[] = "Usage: rdma_count LABEL LIBRARY_FOLDER rc|rc_nosrq|ud ROUNDS|memory";

enum {
    TAG_DATA = 1,
    TAG_REPLY
};

typedef struct costs {
    meter_tally_t work;
    uint64_t idle_instructions;
    uint64_t idle_calls;
} costs_t;

typedef struct side {
    bool leads;
    int socket;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    uint64_t sent; /* messages so far, from which each payload follows */
    uint64_t received;
    bool counts;
    costs_t costs;
} side_t;

/* Counted calls */

static void add(meter_tally_t *sum, const meter_tally_t *part)
{
    for (int i = 0; i < METER_COUNTS; i++) {
        sum->of[i] += part->of[i];
    }
}

static void begin_call(const side_t *side)
{
    if (side->counts) {
        meter_start();
    }
}

static void count_as_work(side_t *side, const meter_tally_t *call)
{
    add(&side->costs.work, call);
    meter_keep_trace();
}

static void end_call(side_t *side)
{
    const meter_tally_t call = meter_stop();

    if (side->counts) {
        count_as_work(side, &call);
    }
}

/* How many calls find nothing depends only on the emulator's speed, so those are kept apart. */
static void progress(side_t *side)
{
    begin_call(side);
    unsigned events = ucp_worker_progress(side->worker);
    const meter_tally_t call = meter_stop();

    if (!side->counts) {
        return;
    }
    if (events + call.of[METER_DOORBELLS] + call.of[METER_RECEIVE_POSTS] +
            call.of[METER_SEND_COMPLETIONS] + call.of[METER_RECEIVE_COMPLETIONS] !=
        0) {
        count_as_work(side, &call);
    } else {
        side->costs.idle_instructions += call.of[METER_INSTRUCTIONS];
        side->costs.idle_calls++;
        usleep(PAUSE_USEC);
    }
}

static void finish_counted(side_t *side, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), "an operation did not start");
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        progress(side);
    }
    begin_call(side);
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    end_call(side);
    check(status, "an operation failed");
}

static uint64_t payload(uint64_t number)
{
    return number * UINT64_C(0x9e3779b97f4a7c15);
}

static ucs_status_ptr_t send_counted(side_t *side, uint64_t *buffer, ucp_tag_t tag)
{
    *buffer = payload(++side->sent);
    begin_call(side);
    ucs_status_ptr_t request = ucp_tag_send_nbx(side->ep, buffer, sizeof(*buffer), tag, &no_param);
    end_call(side);
    return request;
}

static ucs_status_ptr_t receive_counted(side_t *side, uint64_t *buffer, ucp_tag_t tag)
{
    begin_call(side);
    ucs_status_ptr_t request =
        ucp_tag_recv_nbx(side->worker, buffer, sizeof(*buffer), tag, UINT64_MAX, &no_param);
    end_call(side);
    return request;
}

static void finish_receive(side_t *side, ucs_status_ptr_t request, const uint64_t *buffer)
{
    finish_counted(side, request);
    if (*buffer != payload(++side->received)) {
        errx(EXIT_FAILURE, "a payload is wrong");
    }
}

/* The leader sends @a window messages and gets one back. Every receive is posted in time. */
static void exchange(side_t *side, unsigned window, unsigned rounds)
{
    ucs_status_ptr_t requests[WINDOW];
    uint64_t buffers[WINDOW];
    uint64_t reply;

    for (unsigned round = 0; round < rounds; round++) {
        if (side->leads) {
            ucs_status_ptr_t replying = receive_counted(side, &reply, TAG_REPLY);

            for (unsigned i = 0; i < window; i++) {
                requests[i] = send_counted(side, &buffers[i], TAG_DATA);
            }
            for (unsigned i = 0; i < window; i++) {
                finish_counted(side, requests[i]);
            }
            finish_receive(side, replying, &reply);
        } else {
            for (unsigned i = 0; i < window; i++) {
                requests[i] = receive_counted(side, &buffers[i], TAG_DATA);
            }
            for (unsigned i = 0; i < window; i++) {
                finish_receive(side, requests[i], &buffers[i]);
            }
            finish_counted(side, send_counted(side, &reply, TAG_REPLY));
        }
    }
}

/* Set-up */

static int meet(bool leads)
{
    struct sockaddr_in leader = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    const struct sockaddr *address = (const struct sockaddr *)&leader;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    const int on = 1;

    inet_pton(AF_INET, LEADER_ADDRESS, &leader.sin_addr);
    if (!leads) {
        while (connect(fd, address, sizeof(leader)) != 0) {
            usleep(PAUSE_USEC);
        }
        return fd;
    }
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
        bind(fd, address, sizeof(leader)) != 0 || listen(fd, 1) != 0) {
        err(EXIT_FAILURE, "cannot listen on %s", LEADER_ADDRESS);
    }
    int accepted = accept(fd, NULL, NULL);
    close(fd);
    return accepted;
}

/* Swaps @a size bytes with the other side, making progress meanwhile. */
static void trade_bytes(const side_t *side, void *data, size_t size)
{
    if (send(side->socket, data, size, MSG_NOSIGNAL) != (ssize_t)size) {
        err(EXIT_FAILURE, "cannot write to the other side");
    }
    for (size_t have = 0; have < size;) {
        ssize_t part = recv(side->socket, (char *)data + have, size - have, MSG_DONTWAIT);

        if (part == 0 || (part < 0 && errno != EAGAIN)) {
            errx(EXIT_FAILURE, "the other side has gone");
        }
        have += part > 0 ? (size_t)part : 0;
        ucp_worker_progress(side->worker);
    }
}

static void connect_workers(side_t *side)
{
    _Alignas(uint64_t) char bytes[ADDRESS_MAX] = {0};
    ucp_address_t *address;
    size_t length;

    check(ucp_worker_get_address(side->worker, &address, &length), "ucp_worker_get_address");
    if (length > sizeof(bytes)) {
        errx(EXIT_FAILURE, "the worker's address is too long");
    }
    memcpy(bytes, address, length);
    ucp_worker_release_address(side->worker, address);
    trade_bytes(side, bytes, sizeof(bytes));
    side->ep = open_endpoint(side->worker, bytes);
}

static void check_library(const char *folder)
{
    if (strncmp(loaded_library(), folder, strlen(folder)) != 0) {
        errx(EXIT_FAILURE, "the library in %s is not the one that was loaded", folder);
    }
}

/* Messages */

static void check_lane(const meter_tally_t *work, const char *lane, unsigned messages)
{
    const uint64_t *of = work->of;
    uint64_t all = of[METER_BYTES_RC] + of[METER_BYTES_RC_NOSRQ] + of[METER_BYTES_UD];
    uint64_t intended = of[strcmp(lane, "ud") == 0   ? METER_BYTES_UD
                           : strcmp(lane, "rc") == 0 ? METER_BYTES_RC
                                                     : METER_BYTES_RC_NOSRQ];

    if (intended != all || intended < messages * sizeof(uint64_t)) {
        errx(EXIT_FAILURE, "%s did not carry the messages", lane);
    }
}

static void count_messages(side_t *side, const char *label, const char *lane, unsigned window,
                           unsigned rounds)
{
    const unsigned messages = rounds * (window + 1);

    exchange(side, window, WARMUP_ROUNDS);
    side->costs = (costs_t){0};
    side->counts = true;
    exchange(side, window, rounds);
    side->counts = false;

    costs_t both = side->costs;
    trade_bytes(side, &both, sizeof(both));
    add(&both.work, &side->costs.work);
    check_lane(&both.work, lane, messages);
    if (!side->leads) {
        return;
    }
    printf("| %s | %s | %s |", window == 1 ? "ping-pong" : "stream", lane, label);
    for (int i = METER_INSTRUCTIONS; i <= METER_RECEIVE_COMPLETIONS; i++) {
        printf(" %.*f |", i <= METER_IN_PROVIDER ? 0 : 2, (double)both.work.of[i] / messages);
    }
    printf(" %.0f |\n", (double)(both.idle_instructions + side->costs.idle_instructions) /
                            (double)(both.idle_calls + side->costs.idle_calls));
}

/* Memory */

typedef struct memory {
    double heap;
    double registered;
    double queues; /* what the provider maps from the device */
} memory_t;

static FILE *open_or_fail(const char *path)
{
    FILE *file = fopen(path, "r");

    if (file == NULL) {
        err(EXIT_FAILURE, "%s", path);
    }
    return file;
}

static memory_t memory_in_use(void)
{
    const struct mallinfo2 heap = mallinfo2();
    memory_t memory = {.heap = (double)(heap.uordblks + heap.hblkhd)};
    FILE *file = open_or_fail("/proc/self/status");
    char line[512];

    while (fgets(line, sizeof(line), file) != NULL) {
        if (strncmp(line, "VmPin:", strlen("VmPin:")) == 0) {
            memory.registered = strtod(line + strlen("VmPin:"), NULL) * 1024;
        }
    }
    fclose(file);

    file = open_or_fail("/proc/self/maps");
    while (fgets(line, sizeof(line), file) != NULL) {
        char *dash;
        uint64_t start = strtoull(line, &dash, 16);

        if (strstr(line, "/uverbs") != NULL) {
            memory.queues += (double)(strtoull(dash + 1, NULL, 16) - start);
        }
    }
    fclose(file);
    return memory;
}

/* The leader's one worker makes a round trip with each of the other side's. */
static void count_memory(side_t *side, const char *lane)
{
    const double added = (PEERS_MANY - PEERS_FEW) * 1024.0;
    memory_t few = {0};

    for (unsigned peers = 1; peers <= PEERS_MANY; peers++) {
        if (peers > 1 && !side->leads) {
            side->worker = open_worker(side->context);
        }
        connect_workers(side);
        exchange(side, 1, 1);
        if (peers == PEERS_FEW) {
            few = memory_in_use();
        }
    }
    if (side->leads) {
        const memory_t many = memory_in_use();

        printf("| %s | %.1f | %.1f | %.1f | %.0f |\n", lane, (many.heap - few.heap) / added,
               (many.registered - few.registered) / added, (many.queues - few.queues) / added,
               many.registered / 1024);
    }
}

int main(int argc, char **argv)
{
    const char *node = getenv("NODE");

    if (argc != 5 || node == NULL) {
        errx(2, "expected 4 arguments, and NODE\n%s", usage);
    }
    const bool wants_memory = strcmp(argv[4], "memory") == 0;
    const unsigned rounds = (unsigned)strtoul(argv[4], NULL, 10);
    side_t side = {.leads = strcmp(node, "1") == 0};

    if (!wants_memory && rounds < STREAM_SHARE) {
        errx(2, "ROUNDS must be at least %d\n%s", STREAM_SHARE, usage);
    }
    alarm(TIME_LIMIT);
    side.socket = meet(side.leads);
    check_library(argv[2]);
    side.context = open_context(UCP_FEATURE_TAG);
    side.worker = open_worker(side.context);

    if (wants_memory) {
        count_memory(&side, argv[3]);
    } else {
        connect_workers(&side);
        exchange(&side, 1, WARMUP_ROUNDS);
        meter_enter_slow_motion();
        count_messages(&side, argv[1], argv[3], 1, rounds);
        /* In a round, the leader does one message's sending and one's receiving. */
        if (side.leads && getenv("PROFILE") != NULL) {
            meter_print_trace(argv[3], rounds);
        }
        count_messages(&side, argv[1], argv[3], WINDOW, rounds / STREAM_SHARE);
    }

    /* Neither side has anything left to deliver, and closing is not measured. */
    trade_bytes(&side, &(char){0}, 1);
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}
