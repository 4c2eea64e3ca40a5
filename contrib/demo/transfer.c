/*
 * The two ends of contrib/demo-failover.sh. Nothing here helps the library to fail over: the
 * receiver only listens to lane events, in order to show them.
 *
 * Usage: transfer send|receive
 *
 * The receiver leaves its address in the file "address". The sender streams numbered messages until
 * there is a file "stop", and then sends their count. The receiver checks every byte.
 */
#include <laneway.h>

#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORDS         ((size_t)64 * 1024)
#define SHOW_INTERVAL 0.25

static ucp_worker_h worker;
static uint64_t message[WORDS];
static char device[32] = "none";
static double start;

static void must(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        fprintf(stderr, "%s: %s\n", what, ucs_status_string(status));
        exit(1);
    }
}

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9 - start;
}

static void progress(void)
{
    struct pollfd descriptor = {.events = POLLIN};

    if (ucp_worker_progress(worker) == 0 && ucp_worker_arm(worker) == UCS_OK) {
        must(ucp_worker_get_efd(worker, &descriptor.fd), "ucp_worker_get_efd");
        poll(&descriptor, 1, 10);
    }
}

/* Calls @a meanwhile, if there is one, at least every 10 ms. */
static void wait_for(ucs_status_ptr_t request, const char *what, void (*meanwhile)(void))
{
    if (!UCS_PTR_IS_PTR(request)) {
        must(UCS_PTR_STATUS(request), what);
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        progress();
        if (meanwhile != NULL) {
            meanwhile();
        }
    }
    must(ucp_request_check_status(request), what);
    ucp_request_free(request);
}

static uint64_t word_at(uint64_t number, size_t index)
{
    return (number * WORDS + index) * 0x9e3779b97f4a7c15;
}

static void send_all(void)
{
    static uint64_t address[1024];
    const ucp_request_param_t plain = {0};
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = (const ucp_address_t *)address};
    FILE *file = fopen("address", "r");
    uint64_t count = 0;
    ucp_ep_h ep;

    if (file == NULL || fread(address, 1, sizeof(address), file) == 0 || fclose(file) != 0) {
        must(UCS_ERR_IO_ERROR, "reading the address");
    }
    must(ucp_ep_create(worker, &params, &ep), "ucp_ep_create");
    for (; access("stop", F_OK) != 0; count++) {
        for (size_t i = 0; i < WORDS; i++) {
            message[i] = word_at(count, i);
        }
        wait_for(ucp_tag_send_nbx(ep, message, sizeof(message), 0, &plain), "send", NULL);
    }
    wait_for(ucp_tag_send_nbx(ep, &count, sizeof(count), 0, &plain), "send", NULL);
    wait_for(ucp_ep_close_nbx(ep, &plain), "close", NULL);
}

static uint64_t received;

static double megabytes(uint64_t messages)
{
    return (double)(messages * sizeof(message)) / 1e6;
}

static void show_rate(void)
{
    static const char bar[] = "##############################";
    static uint64_t shown;
    static double shown_at;
    double now = seconds();
    double rate;

    if (now >= shown_at + SHOW_INTERVAL) {
        rate = megabytes(received - shown) / (now - shown_at);
        printf("%5.2f s  %-6s  %-30.*s %4.0f MB/s  %5.0f MB checked\n", now, device,
               (int)(rate / 4), bar, rate, megabytes(received));
        shown = received;
        shown_at = now;
    }
}

static void show_event(const laneway_event_t *event, void *unused)
{
    (void)unused;
    if (event->type == LANEWAY_EVENT_CONNECTED || event->type == LANEWAY_EVENT_FAILOVER ||
        event->type == LANEWAY_EVENT_FAILBACK) {
        snprintf(device, sizeof(device), "%s", event->device);
        printf("%5.2f s  %s: now on %s/%s\n", seconds(), laneway_event_type_name(event->type),
               event->lane, event->device);
    }
}

static void publish_address(void)
{
    FILE *file = fopen("draft", "w");
    ucp_address_t *address;
    size_t length;

    must(ucp_worker_get_address(worker, &address, &length), "ucp_worker_get_address");
    if (file == NULL || fwrite(address, 1, length, file) != length || fclose(file) != 0 ||
        rename("draft", "address") != 0) {
        must(UCS_ERR_IO_ERROR, "writing the address");
    }
    ucp_worker_release_address(worker, address);
}

/* Returns the length of the next message, which it leaves in `message`. */
static size_t receive_one(void)
{
    const ucp_request_param_t plain = {0};
    ucp_tag_recv_info_t info;
    ucp_tag_message_h next;

    while ((next = ucp_tag_probe_nb(worker, 0, 0, 1, &info)) == NULL) {
        progress();
        show_rate();
    }
    wait_for(ucp_tag_msg_recv_nbx(worker, message, sizeof(message), next, &plain), "receive",
             show_rate);
    return info.length;
}

static void receive_all(void)
{
    bool is_right = true;

    laneway_worker_on_event(worker, show_event, NULL);
    publish_address();
    for (; is_right && receive_one() == sizeof(message); received++) {
        for (size_t i = 0; i < WORDS; i++) {
            is_right &= message[i] == word_at(received, i);
        }
    }
    if (!is_right || message[0] != received) {
        must(UCS_ERR_IO_ERROR, "a message is wrong, missing or doubled");
    }
    printf("\nAll %.0f MB arrived once, in order and intact.\n", megabytes(received));
}

int main(int argc, char **argv)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP};
    const ucp_worker_params_t worker_params = {0};
    ucp_context_h context;

    if (argc != 2 || (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "receive") != 0)) {
        fprintf(stderr, "usage: %s send|receive\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    start = seconds();
    must(ucp_init(&params, NULL, &context), "ucp_init");
    must(ucp_worker_create(context, &worker_params, &worker), "ucp_worker_create");
    if (strcmp(argv[1], "send") == 0) {
        send_all();
    } else {
        receive_all();
    }
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return 0;
}
