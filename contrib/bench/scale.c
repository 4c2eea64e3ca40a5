/*
 * Measures start-up, and what many endpoints, peers and tags cost. Prints one line of JSON. Like
 * ucp_bench, it runs on whichever libucp.so.0 the loader finds.
 */
#include "node.h"
#include "pair.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

const char usage[] =
    "Usage: scale start|unused|idle|posted|unexpected|chase COUNT CPU CPU [random]\n"
    "  start       from ucp_init to the reply to the first message\n"
    "  unused      the cost of an endpoint that is never used, each to another worker\n"
    "  idle        latency to one peer beside COUNT idle ones, and the cost of each\n"
    "  posted      a message to itself, with COUNT receives posted for tags that come in turn\n"
    "  unexpected  the same, with COUNT messages waiting\n"
    "  chase       no library: a load that depends on the last, among COUNT records of a request's "
    "size\n"
    "  random      tags come in random order";

#define CROWD_SHARE    500 /* workers in one process, which needs a few descriptors for each */
#define MAX_COUNT      100000
#define ROUNDS         15
#define BATCH_SECONDS  0.01
#define SETTLE_SECONDS 0.2
#define REQUEST_SIZE   256
#define CHASED_LOADS   1000000

enum {
    TAG_GO = 1
};

typedef struct setup {
    unsigned count;
    const char *leader_cpu;
    const char *follower_cpu;
    bool at_random;
} setup_t;

static void round_trip(ucp_worker_h worker, ucp_ep_h ep, uint64_t word)
{
    ucs_status_ptr_t sending = start_send(ep, &word, sizeof(word), TAG_GO);
    uint64_t echo = 0;

    finish(worker, start_receive(worker, &echo, sizeof(echo), TAG_GO));
    finish(worker, sending);
    if (echo != word) {
        errx(EXIT_FAILURE, "a reply is wrong");
    }
}

/* Sends one word back, on the endpoint that its lowest bit names. Returns it. */
static uint64_t echo(ucp_worker_h worker, const ucp_ep_h *eps)
{
    uint64_t word = 0;

    finish(worker, start_receive(worker, &word, sizeof(word), TAG_GO));
    finish(worker, start_send(eps[word % 2], &word, sizeof(word), TAG_GO));
    return word;
}

static void measure_start(const setup_t *setup)
{
    bool leads;
    int socket = split(&leads);

    pin(leads ? setup->leader_cpu : setup->follower_cpu);
    trade(socket, NULL, "", 1);

    double start = now();
    ucp_context_h context = open_context(UCP_FEATURE_TAG);
    ucp_worker_h worker = open_worker(context);
    ucp_ep_h ep = connect_sides(socket, worker);
    if (leads) {
        round_trip(worker, ep, 2);
        double seconds = now() - start;
        printf("{\"library\": \"%s\", \"seconds\": %.6e}\n", loaded_library(), seconds);
    } else {
        echo(worker, &ep);
    }
    disconnect_sides(socket, worker, ep);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

static size_t heap_bytes(void)
{
    struct mallinfo2 info = mallinfo2();

    return info.uordblks + info.hblkhd;
}

static size_t resident_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    char line[256];
    const char *second;

    if (file == NULL || fgets(line, sizeof(line), file) == NULL ||
        (second = strchr(line, ' ')) == NULL) {
        err(EXIT_FAILURE, "/proc/self/statm");
    }
    fclose(file);
    return strtoull(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

/* Each of the other workers ends once it has given its address. */
static void measure_unused(const setup_t *setup)
{
    bool leads;
    int socket = split(&leads);
    ucp_context_h context = open_context(UCP_FEATURE_TAG);

    if (!leads) {
        for (unsigned i = 0; i < setup->count; i++) {
            ucp_worker_h worker = open_worker(context);
            send_address(socket, worker);
            ucp_worker_destroy(worker);
        }
        return;
    }

    ucp_worker_h worker = open_worker(context);
    unsigned descriptors = count_descriptors();
    size_t heap = heap_bytes();
    for (unsigned i = 0; i < setup->count; i++) {
        open_endpoint(worker, await_packet(socket, worker));
    }
    printf("{\"library\": \"%s\", \"bytes\": %.0f, \"descriptors\": %.2f}\n", loaded_library(),
           (double)(heap_bytes() - heap) / setup->count,
           (double)(count_descriptors() - descriptors) / setup->count);
}

/* Each of its workers answers one message. Then the process sleeps until it is told to end. */
static void be_crowd(int socket, unsigned count)
{
    await_packet(socket, NULL);

    ucp_context_h context = open_context(UCP_FEATURE_TAG);
    for (unsigned i = 0; i < count; i++) {
        ucp_worker_h worker = open_worker(context);
        ucp_ep_h ep = connect_sides(socket, worker);
        echo(worker, &ep);
    }
    await_packet(socket, NULL);
    _exit(EXIT_SUCCESS);
}

static unsigned share_of(const setup_t *setup, unsigned crowd)
{
    unsigned left = setup->count - crowd * CROWD_SHARE;

    return left < CROWD_SHARE ? left : CROWD_SHARE;
}

static void echo_for_two(int socket)
{
    ucp_worker_h worker = open_worker(open_context(UCP_FEATURE_TAG));
    ucp_ep_h eps[2];

    eps[0] = connect_sides(socket, worker);
    eps[1] = connect_sides(socket, worker);
    do {
        await_packet(socket, NULL);
        while (echo(worker, eps) > 1) {
        }
    } while (*(const char *)trade(socket, NULL, "", 1) != 0);
    _exit(EXIT_SUCCESS);
}

/* The follower sleeps between batches. A word below 2 ends one. */
static double time_ping_pong(int socket, ucp_worker_h worker, ucp_ep_h ep, unsigned side, bool more)
{
    uint64_t count = 0;

    send_packet(socket, "", 1);
    round_trip(worker, ep, 2 + side);
    double start = now();
    while (++count % 64 != 0 || now() - start < BATCH_SECONDS) {
        round_trip(worker, ep, 2 + side);
    }
    round_trip(worker, ep, side);
    double seconds = (now() - start) / (double)count / 2;
    trade(socket, worker, &(char){more}, 1);
    return seconds;
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *numbers, size_t count)
{
    qsort(numbers, count, sizeof(*numbers), compare_numbers);
    return numbers[count / 2];
}

/* One process has two workers, of which only the second gets the idle peers. They take turns. */
static void measure_idle(const setup_t *setup)
{
    const unsigned crowd_count = (setup->count + CROWD_SHARE - 1) / CROWD_SHARE;
    int crowds[MAX_COUNT / CROWD_SHARE];
    bool leads;

    pin(setup->follower_cpu);
    for (unsigned i = 0; i < crowd_count; i++) {
        crowds[i] = split(&leads);
        if (!leads) {
            be_crowd(crowds[i], share_of(setup, i));
        }
    }
    int socket = split(&leads);
    if (!leads) {
        echo_for_two(socket);
    }

    pin(setup->leader_cpu);
    ucp_context_h context = open_context(UCP_FEATURE_TAG);
    ucp_worker_h workers[2];
    ucp_ep_h eps[2];
    for (unsigned side = 0; side < 2; side++) {
        workers[side] = open_worker(context);
        eps[side] = connect_sides(socket, workers[side]);
    }

    unsigned descriptors = count_descriptors();
    size_t resident = resident_bytes();
    for (unsigned i = 0; i < crowd_count; i++) {
        send_packet(crowds[i], "", 1);
        for (unsigned left = share_of(setup, i); left > 0; left--) {
            round_trip(workers[1], connect_sides(crowds[i], workers[1]), 2);
        }
    }
    for (double start = now(); now() - start < SETTLE_SECONDS;) {
        ucp_worker_progress(workers[1]);
    }
    resident = resident_bytes() - resident;
    descriptors = count_descriptors() - descriptors;

    double growths[ROUNDS];
    for (unsigned round = 0; round < ROUNDS; round++) {
        double alone = time_ping_pong(socket, workers[0], eps[0], 0, true);
        growths[round] = time_ping_pong(socket, workers[1], eps[1], 1, round + 1 < ROUNDS) / alone;
    }
    printf("{\"library\": \"%s\", \"growth\": %.4f, \"bytes\": %.0f, \"descriptors\": %.2f}\n",
           loaded_library(), median(growths, ROUNDS), (double)resident / setup->count,
           (double)descriptors / setup->count);
    for (unsigned i = 0; i < crowd_count; i++) {
        send_packet(crowds[i], "", 1);
    }
}

static uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state;
}

typedef struct matching {
    ucp_worker_h worker;
    ucp_ep_h ep;
    uint64_t landed;
    uint64_t completions;
} matching_t;

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *arg)
{
    matching_t *matching = arg;

    check(status, "a receive failed");
    if (matching->landed != info->sender_tag) {
        errx(EXIT_FAILURE, "a message met the wrong receive");
    }
    matching->completions++;
    ucp_request_free(request);
}

static void post(matching_t *matching, ucp_tag_t tag)
{
    const ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.recv = on_received,
        .user_data = matching,
    };

    if (!UCS_PTR_IS_PTR(ucp_tag_recv_nbx(matching->worker, &matching->landed, sizeof(uint64_t), tag,
                                         UINT64_MAX, &param))) {
        errx(EXIT_FAILURE, "a receive was not posted");
    }
}

static void send_own_tag(matching_t *matching, ucp_tag_t tag)
{
    finish(matching->worker, start_send(matching->ep, &tag, sizeof(tag), tag));
    ucp_worker_progress(matching->worker);
}

static void match_posted(matching_t *matching, ucp_tag_t tag)
{
    uint64_t before = matching->completions;

    send_own_tag(matching, tag);
    while (matching->completions == before) {
        ucp_worker_progress(matching->worker);
    }
    post(matching, tag);
}

static void match_unexpected(matching_t *matching, ucp_tag_t tag)
{
    finish(matching->worker, start_receive(matching->worker, &matching->landed, sizeof(tag), tag));
    if (matching->landed != tag) {
        errx(EXIT_FAILURE, "a message met the wrong receive");
    }
    send_own_tag(matching, tag);
}

/* Each entry that is matched is put back, so the queue keeps its length. */
static void measure_matching(const setup_t *setup, void (*add)(matching_t *, ucp_tag_t),
                             void (*match)(matching_t *, ucp_tag_t))
{
    uint64_t random = 1;
    ucp_address_t *address;
    size_t length;

    pin(setup->leader_cpu);
    matching_t matching = {.worker = open_worker(open_context(UCP_FEATURE_TAG))};
    check(ucp_worker_get_address(matching.worker, &address, &length), "ucp_worker_get_address");
    matching.ep = open_endpoint(matching.worker, address);
    ucp_tag_t tags = 0;
    do {
        add(&matching, tags++);
    } while (tags < setup->count);

    /* The first pass warms up. */
    double start = 0;
    uint64_t count = 0;
    for (; count <= setup->count || count % 1024 != 0 || now() - start < 10 * BATCH_SECONDS;
         count++) {
        start = count == setup->count ? now() : start;
        match(&matching, (setup->at_random ? next_random(&random) >> 32 : count) % tags);
    }
    printf("{\"library\": \"%s\", \"seconds\": %.6e}\n", loaded_library(),
           (now() - start) / (double)(count - setup->count));
}

static void measure_posted(const setup_t *setup)
{
    measure_matching(setup, post, match_posted);
}

static void measure_unexpected(const setup_t *setup)
{
    measure_matching(setup, send_own_tag, match_unexpected);
}

static void measure_chase(const setup_t *setup)
{
    const size_t stride = REQUEST_SIZE / sizeof(size_t);
    volatile size_t *next = allocate_filled((size_t)setup->count * REQUEST_SIZE, 0);
    uint64_t random = 1;
    size_t at = 0;

    /* Each record joins one cycle at a random place. */
    pin(setup->leader_cpu);
    for (size_t i = 1; i < setup->count; i++) {
        size_t before = next_random(&random) % i * stride;
        next[i * stride] = next[before];
        next[before] = i * stride;
    }

    double start = now();
    for (unsigned i = 0; i < CHASED_LOADS; i++) {
        at = next[at];
    }
    printf("{\"library\": \"%s\", \"seconds\": %.6e}\n", loaded_library(),
           (now() - start) / CHASED_LOADS);
    free((void *)next);
}

static void allow_all_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"start",      "unused", "idle", "posted",
                                        "unexpected", "chase",  NULL};
    static void (*const measures[])(const setup_t *) = {measure_start,      measure_unused,
                                                        measure_idle,       measure_posted,
                                                        measure_unexpected, measure_chase};

    if (argc != 5 && argc != 6) {
        errx(2, "expected 4 or 5 arguments\n%s", usage);
    }

    const setup_t setup = {(unsigned)parse_number(argv[2], 1, MAX_COUNT), argv[3], argv[4],
                           argc == 6 &&
                               parse_choice(argv[5], (const char *[]){"random", NULL}) == 0};
    allow_all_descriptors();
    measures[parse_choice(argv[1], names)](&setup);
    return reap_children();
}
