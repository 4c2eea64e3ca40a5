/* Commands for the tests of `laneway run --report`. The first argument names one. */
#include <ucp/api/ucp.h>

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define BYTES (1 << 20)
#define PUTS  8

static ucp_context_h context;
static ucp_worker_h worker;
static int from_peer;
static int to_peer;

static void need(int holds)
{
    if (!holds) {
        abort();
    }
}

static void start(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};

    need(ucp_init(&params, NULL, &context) == UCS_OK);
    need(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK);
}

static void await(ucs_status_ptr_t request)
{
    need(!UCS_PTR_IS_ERR(request));
    while (request != NULL && ucp_request_check_status(request) == UCS_INPROGRESS) {
        ucp_worker_progress(worker);
    }
    need(request == NULL || ucp_request_check_status(request) == UCS_OK);
}

/* Gives the other process @a mine, and returns what it gave. Pipes keep a page whole. */
static void *swap(const void *mine, size_t length)
{
    static char page[4096];

    need(length <= sizeof(page));
    memcpy(page, mine, length);
    need(write(to_peer, page, sizeof(page)) == sizeof(page));
    need(read(from_peer, page, sizeof(page)) == sizeof(page));
    return page;
}

/* Forks, and connects the two processes. The child joins the network that CHILD_NETWORK names. */
static ucp_ep_h pair_up(pid_t *child)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_address_t *address;
    size_t length;
    ucp_ep_h ep;
    const char *network = getenv("CHILD_NETWORK");
    int down[2];
    int up[2];

    need(pipe(down) == 0 && pipe(up) == 0 && (*child = fork()) >= 0);
    from_peer = *child == 0 ? down[0] : up[0];
    to_peer = *child == 0 ? up[1] : down[1];
    need(*child != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0); /* or it would poll for ever */
    need(*child != 0 || network == NULL || setns(open(network, O_RDONLY), CLONE_NEWNET) == 0);
    start();
    need(ucp_worker_get_address(worker, &address, &length) == UCS_OK);
    params.address = swap(address, length);
    need(ucp_ep_create(worker, &params, &ep) == UCS_OK);
    return ep;
}

static void put(ucp_ep_h ep, int puts, const char *payload)
{
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                       UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                         .length = BYTES,
                                         .flags = UCP_MEM_MAP_ALLOCATE};
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_h memory;
    ucp_rkey_h key;
    size_t length;
    void *packed;
    uint64_t target;

    need(ucp_mem_map(context, &params, &memory) == UCS_OK);
    need(ucp_mem_query(memory, &attr) == UCS_OK);
    need(ucp_rkey_pack(context, memory, &packed, &length) == UCS_OK);
    need(ucp_ep_rkey_unpack(ep, swap(packed, length), &key) == UCS_OK);
    memcpy(&target, swap(&attr.address, sizeof(attr.address)), sizeof(target));
    for (int i = 0; i < puts; i++) {
        await(ucp_put_nbx(ep, payload, BYTES, target, key, &(ucp_request_param_t){0}));
    }
}

/* "send", "put" or "flush", from parent to child. Both exit with their workers alive. */
static int talk(const char *how)
{
    static char payload[BYTES];
    const ucp_request_param_t plain = {0};
    pid_t child;
    ucp_ep_h ep = pair_up(&child);
    int status = 0;

    if (strcmp(how, "put") == 0) {
        put(ep, child != 0 ? PUTS : 0, payload);
    } else if (strcmp(how, "send") == 0) {
        await(child != 0 ? ucp_tag_send_nbx(ep, payload, BYTES, 0, &plain)
                         : ucp_tag_recv_nbx(worker, payload, BYTES, 0, 0, &plain));
    }
    await(ucp_ep_flush_nbx(ep, &plain));
    swap("", 0);
    need(child == 0 || waitpid(child, &status, 0) == child);
    return status != 0;
}

/* Real-time signals queue, so none can hide another. Prints how many came before SIGRTMAX. */
static int count_signals(void)
{
    sigset_t set;
    int count = 0;

    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigaddset(&set, SIGRTMAX);
    sigprocmask(SIG_BLOCK, &set, NULL);
    puts("ready");
    fflush(stdout);
    for (int number; (number = sigwaitinfo(&set, NULL)) != SIGRTMAX;) {
        count += number == SIGRTMIN;
    }
    printf("%d\n", count);
    return 0;
}

int main(int argc, char **argv)
{
    need(argc == 2);
    if (strcmp(argv[1], "signals") == 0) {
        return count_signals();
    }
    if (strcmp(argv[1], "idle") == 0) {
        start();
        ucp_worker_destroy(worker);
        ucp_cleanup(context);
        return 0;
    }
    return talk(argv[1]);
}
