/*
 * An ordinary UCP program, built against the system's UCX and with no knowledge of Laneway.
 *
 * Usage: ucp_client RANK once|forever
 *
 * Ranks 0 and 1 meet through files in the current folder, so they need no common network. They
 * trade checked messages, puts, gets and atomics. After the first round each prints "passed"; at
 * the first error it prints that, with the time since the round began, and exits with 1.
 */
#include <ucp/api/ucp.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_SIZE      ((size_t)2 << 20)
#define COUNTER_SPACE 16

static int rank;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h ep;
static ucs_status_t ep_status;
static struct timespec round_start;

static unsigned char outgoing[MAX_SIZE];
static unsigned char incoming[MAX_SIZE];

/* Two counters, then MAX_SIZE bytes. */
static unsigned char *window;
static uint64_t remote_window;
static ucp_rkey_h rkey;

static void die(const char *what, const char *why)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("failed after %ld ms: %s: %s\n",
           (now.tv_sec - round_start.tv_sec) * 1000 + (now.tv_nsec - round_start.tv_nsec) / 1000000,
           what, why);
    exit(1);
}

/* The statuses that the tests look for get fixed words, whichever library supplies the text. */
static void must(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        die(what, status == UCS_ERR_UNREACHABLE        ? "unreachable"
                  : status == UCS_ERR_ENDPOINT_TIMEOUT ? "timeout"
                  : status == UCS_ERR_CONNECTION_RESET ? "reset"
                                                       : ucs_status_string(status));
    }
}

static void progress(void)
{
    if (ucp_worker_progress(worker) == 0) {
        sched_yield();
    }
}

static void wait_for(ucs_status_ptr_t request, const char *what)
{
    if (!UCS_PTR_IS_PTR(request)) {
        must(UCS_PTR_STATUS(request), what);
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        must(ep_status, what);
        progress();
    }
    must(ucp_request_check_status(request), what);
    ucp_request_free(request);
}

/* Publishes @a mine under @a topic, and returns the other rank's, until the next call. */
static const void *exchange(const char *topic, const void *mine, size_t size)
{
    static uint64_t theirs[1024];
    char draft[64];
    char name[64];
    snprintf(draft, sizeof(draft), "draft.%d", rank);
    snprintf(name, sizeof(name), "%s.%d", topic, rank);
    FILE *file = fopen(draft, "w");
    if (file == NULL || fwrite(mine, 1, size, file) != size || fclose(file) != 0 ||
        rename(draft, name) != 0) {
        die(name, "cannot write");
    }
    snprintf(name, sizeof(name), "%s.%d", topic, 1 - rank);
    while ((file = fopen(name, "r")) == NULL) {
        progress();
    }
    if (fread(theirs, 1, sizeof(theirs), file) == 0) {
        die(name, "cannot read");
    }
    fclose(file);
    return theirs;
}

static unsigned char pattern(int author, size_t size, size_t at)
{
    return (unsigned char)((at + size) % 251 + author);
}

static void fill_outgoing(size_t size)
{
    for (size_t at = 0; at < size; ++at) {
        outgoing[at] = pattern(rank, size, at);
    }
}

static void verify(const unsigned char *bytes, int author, size_t size, const char *what)
{
    for (size_t at = 0; at < size; ++at) {
        if (bytes[at] != pattern(author, size, at)) {
            die(what, "wrong data");
        }
    }
}

/* With a size of 0, this is a barrier. */
static void trade(size_t size)
{
    const ucp_request_param_t plain = {0};
    fill_outgoing(size);
    void *recv = ucp_tag_recv_nbx(worker, incoming, size, size, ~(ucp_tag_t)0, &plain);
    wait_for(ucp_tag_send_nbx(ep, outgoing, size, size, &plain), "send");
    wait_for(recv, "receive");
    verify(incoming, 1 - rank, size, "receive");
}

static void put_and_get(size_t size)
{
    const ucp_request_param_t plain = {0};
    const uint64_t target = remote_window + COUNTER_SPACE;
    fill_outgoing(size);
    wait_for(ucp_put_nbx(ep, outgoing, size, target, rkey, &plain), "put");
    wait_for(ucp_ep_flush_nbx(ep, &plain), "flush");
    wait_for(ucp_get_nbx(ep, incoming, size, target, rkey, &plain), "get");
    verify(incoming, rank, size, "get");
    trade(0);
    verify(window + COUNTER_SPACE, 1 - rank, size, "put");
    trade(0);
}

/* Adds 1 to both of the other rank's counters, which must have been at @a round. */
static void count(uint32_t round)
{
    const uint64_t one64 = 1;
    const uint32_t one32 = 1;
    uint64_t old64 = UINT64_MAX;
    uint32_t old32 = UINT32_MAX;
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
        .datatype = ucp_dt_make_contig(sizeof(old64)),
        .reply_buffer = &old64,
    };
    wait_for(ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one64, 1, remote_window, rkey, &param),
             "add");
    param.datatype = ucp_dt_make_contig(sizeof(old32));
    param.reply_buffer = &old32;
    wait_for(ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one32, 1, remote_window + 8, rkey, &param),
             "add");
    if (old64 != round || old32 != round) {
        die("add", "wrong data");
    }
}

static void run_round(uint32_t round)
{
    clock_gettime(CLOCK_MONOTONIC, &round_start);
    for (size_t size = 1; size <= MAX_SIZE; size = 5 * size + 3) {
        trade(size);
        put_and_get(size);
    }
    count(round);
    count(round + 1);
}

static void on_error(void *arg, ucp_ep_h failed, ucs_status_t status)
{
    (void)arg;
    (void)failed;
    ep_status = status;
}

static void connect_ranks(void)
{
    const ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
    };
    const ucp_worker_params_t worker_params = {0};
    must(ucp_init(&params, NULL, &context), "ucp_init");
    must(ucp_worker_create(context, &worker_params, &worker), "ucp_worker_create");

    ucp_address_t *address = NULL;
    size_t length = 0;
    must(ucp_worker_get_address(worker, &address, &length), "ucp_worker_get_address");
    const ucp_ep_params_t ep_params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = exchange("address", address, length),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {.cb = on_error},
    };
    must(ucp_ep_create(worker, &ep_params, &ep), "ucp_ep_create");
    ucp_worker_release_address(worker, address);
}

static ucp_mem_h share_window(void)
{
    const ucp_mem_map_params_t map = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length = COUNTER_SPACE + MAX_SIZE,
        .flags = UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_h region = NULL;
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    must(ucp_mem_map(context, &map, &region), "ucp_mem_map");
    must(ucp_mem_query(region, &attr), "ucp_mem_query");
    window = attr.address;
    memset(window, 0, COUNTER_SPACE);

    const uint64_t base = (uintptr_t)window;
    remote_window = *(const uint64_t *)exchange("window", &base, sizeof(base));
    void *key = NULL;
    size_t length = 0;
    must(ucp_rkey_pack(context, region, &key, &length), "ucp_rkey_pack");
    must(ucp_ep_rkey_unpack(ep, exchange("key", key, length), &rkey), "ucp_ep_rkey_unpack");
    ucp_rkey_buffer_release(key);
    return region;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s RANK once|forever\n", argv[0]);
        return 2;
    }
    rank = strcmp(argv[1], "0") != 0;
    clock_gettime(CLOCK_MONOTONIC, &round_start);
    connect_ranks();
    ucp_mem_h region = share_window();

    run_round(0);
    puts("passed");
    fflush(stdout);
    for (uint32_t round = 2; strcmp(argv[2], "forever") == 0; round += 2) {
        run_round(round);
    }

    const ucp_request_param_t plain = {0};
    exchange("finished", "", 1);
    ucp_rkey_destroy(rkey);
    wait_for(ucp_ep_close_nbx(ep, &plain), "close");
    exchange("closed", "", 1);
    must(ucp_mem_unmap(context, region), "ucp_mem_unmap");
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return 0;
}
