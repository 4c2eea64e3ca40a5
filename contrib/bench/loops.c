/* ucp_bench's timed loops. */
#include "bench.h"
#include "gpu.h"

#define AM_DATA 1

/* Starts one operation on the buffers at @a position. */
typedef ucs_status_ptr_t (*start_t)(const bench_t *bench, size_t position);

static void advance(bench_t *bench)
{
    bench->position = after(bench, bench->position);
}

static void consume(const bench_t *bench)
{
    if (bench->reads) {
        read_payload(bench, bench->position);
    }
}

static inline void keep_sending(bench_t *bench, uint64_t count, start_t start)
{
    ucs_status_ptr_t window[WINDOW] = {NULL};

    for (uint64_t i = 0; i < count; i++) {
        finish(bench->worker, window[i % WINDOW]);
        window[i % WINDOW] = start(bench, bench->position);
        advance(bench);
    }
    for (size_t i = 0; i < WINDOW; i++) {
        finish(bench->worker, window[i]);
    }
}

/* The sender is signalled once the window is full, if it @a waits for that. */
static inline void keep_receiving(bench_t *bench, uint64_t count, start_t start, bool waits)
{
    ucs_status_ptr_t window[WINDOW] = {NULL};
    size_t ahead = bench->position;

    for (uint64_t i = 0; i < WINDOW && i < count; i++) {
        window[i] = start(bench, ahead);
        ahead = after(bench, ahead);
    }
    if (waits) {
        send_signal(bench);
    }
    for (uint64_t i = 0; i < count; i++) {
        finish(bench->worker, window[i % WINDOW]);
        consume(bench);
        advance(bench);
        if (i + WINDOW < count) {
            window[i % WINDOW] = start(bench, ahead);
            ahead = after(bench, ahead);
        }
    }
    send_signal(bench);
}

/* Tags */

static ucs_status_ptr_t send_tagged(const bench_t *bench, size_t position)
{
    return start_send(bench->ep, bench->out + position, bench->size, TAG_DATA);
}

static ucs_status_ptr_t receive_tagged(const bench_t *bench, size_t position)
{
    return start_receive(bench->worker, bench->in + position, bench->size, TAG_DATA);
}

/* A receive is posted just after the send that it answers, before any call of progress. */
static void tag_ping(bench_t *bench, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        ucs_status_ptr_t sending = send_tagged(bench, bench->position);
        ucs_status_ptr_t receiving = receive_tagged(bench, bench->position);
        finish(bench->worker, sending);
        finish(bench->worker, receiving);
        consume(bench);
        advance(bench);
    }
}

static void tag_pong(bench_t *bench, uint64_t count)
{
    ucs_status_ptr_t receiving = receive_tagged(bench, bench->position);

    send_signal(bench);
    for (uint64_t i = 0; i < count; i++) {
        finish(bench->worker, receiving);
        consume(bench);
        ucs_status_ptr_t sending = send_tagged(bench, bench->position);
        advance(bench);
        receiving = i + 1 < count ? receive_tagged(bench, bench->position) : NULL;
        finish(bench->worker, sending);
    }
}

static void tag_send_stream(bench_t *bench, uint64_t count)
{
    keep_sending(bench, count, send_tagged);
    await_signal(bench);
}

static void tag_receive_stream(bench_t *bench, uint64_t count)
{
    keep_receiving(bench, count, receive_tagged, true);
}

/* Active messages. As with tags, each payload ends up in the receiver's own buffer. */

static void on_am_fetched(void *request, ucs_status_t status, size_t length, void *arg)
{
    (void)length;
    check(status, "fetching an active message");
    ((bench_t *)arg)->am_arrived++;
    ucp_request_free(request);
}

static ucs_status_t on_am(void *arg, const void *header, size_t header_length, void *data,
                          size_t length, const ucp_am_recv_param_t *param)
{
    bench_t *bench = arg;
    uint8_t *target = bench->in + bench->am_position;

    (void)header;
    (void)header_length;
    bench->am_position = after(bench, bench->am_position);
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        memcpy(target, data, length);
        bench->am_arrived++;
        return UCS_OK;
    }

    const ucp_request_param_t fetch = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.recv_am = on_am_fetched,
        .user_data = bench,
    };
    ucs_status_ptr_t request = ucp_am_recv_data_nbx(bench->worker, data, target, length, &fetch);
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), "ucp_am_recv_data_nbx");
        bench->am_arrived++;
    }
    return UCS_INPROGRESS;
}

static ucs_status_ptr_t send_am(const bench_t *bench, size_t position)
{
    return ucp_am_send_nbx(bench->ep, AM_DATA, NULL, 0, bench->out + position, bench->size,
                           &no_param);
}

static void take_am(bench_t *bench)
{
    while (bench->am_arrived == bench->am_taken) {
        ucp_worker_progress(bench->worker);
    }
    bench->am_taken++;
    consume(bench);
}

static void am_ping(bench_t *bench, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        finish(bench->worker, send_am(bench, bench->position));
        take_am(bench);
        advance(bench);
    }
}

static void am_pong(bench_t *bench, uint64_t count)
{
    send_signal(bench);
    for (uint64_t i = 0; i < count; i++) {
        take_am(bench);
        finish(bench->worker, send_am(bench, bench->position));
        advance(bench);
    }
}

static void am_send_stream(bench_t *bench, uint64_t count)
{
    keep_sending(bench, count, send_am);
    await_signal(bench);
}

static void am_receive_stream(bench_t *bench, uint64_t count)
{
    send_signal(bench);
    for (uint64_t i = 0; i < count; i++) {
        take_am(bench);
        advance(bench);
    }
    send_signal(bench);
}

/* Puts and gets */

static ucs_status_ptr_t put(const bench_t *bench, size_t position)
{
    return ucp_put_nbx(bench->ep, bench->out + position, bench->size,
                       bench->remote_out + bench->capacity + position, bench->key, &no_param);
}

static ucs_status_ptr_t get(const bench_t *bench, size_t position)
{
    return ucp_get_nbx(bench->ep, bench->in + position, bench->size, bench->remote_out + position,
                       bench->key, &no_param);
}

static void put_one_by_one(bench_t *bench, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        ucs_status_ptr_t putting = put(bench, bench->position);
        finish(bench->worker, ucp_ep_flush_nbx(bench->ep, &no_param));
        finish(bench->worker, putting);
        advance(bench);
    }
    send_signal(bench);
}

static void put_stream(bench_t *bench, uint64_t count)
{
    keep_sending(bench, count, put);
    finish(bench->worker, ucp_ep_flush_nbx(bench->ep, &no_param));
    send_signal(bench);
}

static void get_one_by_one(bench_t *bench, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        finish(bench->worker, get(bench, bench->position));
        consume(bench);
        advance(bench);
    }
    send_signal(bench);
}

static void get_stream(bench_t *bench, uint64_t count)
{
    keep_receiving(bench, count, get, false);
}

/* The target makes progress all the time, as UCX needs it to. */
static void serve(bench_t *bench, uint64_t count)
{
    send_signal(bench);
    await_signal(bench);
    bench->position =
        (bench->position + count % (bench->span / bench->stride) * bench->stride) % bench->span;
}

/* The most that a library could do with CUDA IPC: every copy queued at once, and no messages. */
static void copy_stream(bench_t *bench, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        gpu_start_copy(bench->in + bench->position, bench->peer_out + bench->position, bench->size);
        advance(bench);
    }
    gpu_finish_copies();
    send_signal(bench);
}

static const loop_t loops[] = {
    {"tag", "latency", 0, tag_ping, tag_pong, true, true},
    {"tag", "stream", 0, tag_send_stream, tag_receive_stream, false, true},
    {"tag", "copy", 0, copy_stream, serve, true, false},
    {"tag", "staged", 0, send_staged, receive_staged, false, true},
    {"am", "latency", UCP_FEATURE_AM, am_ping, am_pong, true, true},
    {"am", "stream", UCP_FEATURE_AM, am_send_stream, am_receive_stream, false, true},
    {"put", "latency", UCP_FEATURE_RMA, put_one_by_one, serve, false, true},
    {"put", "stream", UCP_FEATURE_RMA, put_stream, serve, false, true},
    {"get", "latency", UCP_FEATURE_RMA, get_one_by_one, serve, true, false},
    {"get", "stream", UCP_FEATURE_RMA, get_stream, serve, true, false},
};

const loop_t *find_loop(const char *operation, const char *test)
{
    for (size_t i = 0; i < sizeof(loops) / sizeof(loops[0]); i++) {
        if (strcmp(loops[i].operation, operation) == 0 && strcmp(loops[i].test, test) == 0) {
            return &loops[i];
        }
    }
    errx(2, "there is no test '%s %s'\n%s", operation, test, usage);
}

void prepare_loop(bench_t *bench)
{
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = AM_DATA,
        .cb = on_am,
        .arg = bench,
    };

    if (bench->loop->features & UCP_FEATURE_AM) {
        check(ucp_worker_set_am_recv_handler(bench->worker, &handler), "setting the handler");
    }
}
