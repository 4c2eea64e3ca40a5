/*
 * Carrying out kernels' orders, as ordinary operations of the window's endpoint. Whoever takes the
 * worker's turns does it: the program's progress calls, or else the service thread.
 */
#include "window.h"

#include <ucp/rma/rkey.h>

#include <ucs/sys/time.h>

#include <inttypes.h>

/* A kernel cannot wake the host. So we spin for this long after an order, and then look rarely. */
#define SPIN_TIME (2 * UCS_MSEC)
#define NAP_TIME  (250 * UCS_USEC)

#define ORDERS_PER_TURN 64

typedef struct ucp_window_operation {
    TAILQ_ENTRY(ucp_window_operation) link;
    struct laneway_window *window; /* NULL once that is closed */
    uint64_t index;                /* of its order */
    uint64_t signal;
    ucp_request_t request;
} ucp_window_operation_t;

static uint8_t *unfinished_of(const struct laneway_window *window, uint64_t index)
{
    return &window->memory->unfinished[index % window->memory->depth];
}

static void publish_finished(struct laneway_window *window)
{
    while (window->status == UCS_OK && window->finished < window->taken &&
           *unfinished_of(window, window->finished) == 0) {
        window->finished++;
    }
    __atomic_store_n(&window->memory->mailbox->finished, window->finished, __ATOMIC_RELEASE);
}

static void end_for(struct laneway_window *window, const ucp_request_t *request,
                    ucs_status_t status)
{
    /* If the peer has ended, that says more than what it did to this operation. */
    if (request->peer->channel.error != UCS_OK) {
        ucp_window_end(window, request->peer->channel.error, "peer %016" PRIx64 ": %s",
                       request->peer->key.worker_id, ucp_peer_failure_text(request->peer));
    } else {
        ucp_window_end(window, status, "a kernel's %s failed: %s",
                       request->kind == UCP_REQUEST_FLUSH ? "flush" : "put",
                       ucs_status_string(status));
    }
}

static void operation_ended(UCS_UNUSED void *handle, ucs_status_t status, void *arg)
{
    ucp_window_operation_t *operation = arg;
    struct laneway_window *window = operation->window;

    if (window != NULL) {
        TAILQ_REMOVE(&window->operations, operation, link);
        if (status != UCS_OK) {
            end_for(window, &operation->request, status);
        }
        --*unfinished_of(window, operation->index);
        publish_finished(window);
    }
    ucs_buffer_put(&operation->request.worker->buffers, operation, sizeof(*operation));
}

/* Returns NULL if that ended the window. */
static ucp_window_operation_t *add_operation(struct laneway_window *window, ucp_request_kind_t kind)
{
    ucp_window_operation_t *operation =
        ucs_buffer_get(&window->worker->buffers, sizeof(*operation));

    if (operation == NULL) {
        ucp_window_end(window, UCS_ERR_NO_MEMORY, "out of memory for a kernel's order");
        return NULL;
    }
    operation->window = window;
    operation->index = window->taken;
    ucp_request_init_internal(&operation->request, window->worker, kind, operation_ended,
                              operation);
    TAILQ_INSERT_TAIL(&window->operations, operation, link);
    ++*unfinished_of(window, operation->index);
    return operation;
}

static void submit_put(struct laneway_window *window, ucp_request_t *put, uint64_t address)
{
    put->rma = (ucp_rma_op_t){.key = window->key, .address = address};
    ucp_rkey_hold(window->key, window->worker);
    window->ep->peer->rma_operations++;
    ucp_ep_add(window->ep, put, &window->ep->rma);
}

static void put_payload(struct laneway_window *window, const laneway_gpu_order_t *order)
{
    void *source = (void *)(uintptr_t)order->source;
    ucp_window_operation_t *put;
    uct_gpu_buffer_t buffer;
    bool is_gpu = uct_gpu->identify(source, &buffer);

    if (is_gpu ? buffer.home == NULL : !uct_gpu->is_pinned(source, order->length)) {
        ucp_window_end(window, UCS_ERR_INVALID_PARAM,
                       "the source of a kernel's put, at %p, is not GPU or pinned memory", source);
    } else if ((put = add_operation(window, UCP_REQUEST_PUT)) != NULL) {
        if (is_gpu) {
            ucp_data_init_gpu(&put->request.data, source, order->length, &buffer);
        } else {
            ucp_data_init_contiguous(&put->request.data, source, order->length);
        }
        submit_put(window, &put->request, order->address);
    }
}

static void put_signal(struct laneway_window *window, const laneway_gpu_order_t *order)
{
    ucp_window_operation_t *put = add_operation(window, UCP_REQUEST_PUT);

    if (put != NULL) {
        put->signal = order->signal_value;
        ucp_data_init_contiguous(&put->request.data, &put->signal, sizeof(put->signal));
        window->worker->fences++;
        submit_put(window, &put->request, order->signal_address);
    }
}

/* The header has checked it, but a stray kernel can write anything. */
static bool is_valid(const struct laneway_window *window, const laneway_gpu_order_t *order)
{
    const ucp_window_t *region = &window->key->window;

    return order->kind >= LANEWAY_GPU_PUT && order->kind <= LANEWAY_GPU_FLUSH &&
           (order->length == 0 ||
            ucp_window_check(region, order->address, order->length, 0) == UCS_OK) &&
           (order->kind != LANEWAY_GPU_PUT_SIGNAL ||
            ucp_window_check(region, order->signal_address, sizeof(uint64_t), 0) == UCS_OK);
}

static void carry_out(struct laneway_window *window, const laneway_gpu_order_t *order)
{
    ucp_window_operation_t *flush;

    if (!is_valid(window, order)) {
        ucp_window_end(window, UCS_ERR_INVALID_PARAM, "a kernel has overwritten its queue");
        return;
    }
    if (order->length != 0) {
        put_payload(window, order);
    }
    if (order->kind == LANEWAY_GPU_PUT_SIGNAL && window->ep != NULL) {
        put_signal(window, order);
    }
    if (order->kind == LANEWAY_GPU_FLUSH && window->ep != NULL &&
        (flush = add_operation(window, UCP_REQUEST_FLUSH)) != NULL) {
        flush->request.flags |= UCP_REQUEST_LEAVES_REFUSAL;
        ucp_ep_add(window->ep, &flush->request, NULL);
    }
}

static unsigned take_orders(struct laneway_window *window)
{
    const ucp_window_memory_t *memory = window->memory;
    const laneway_gpu_order_t *orders = (const laneway_gpu_order_t *)(memory->mailbox + 1);
    unsigned count = 0;

    while (window->ep != NULL && count < ORDERS_PER_TURN &&
           window->taken - window->finished < memory->depth) {
        const laneway_gpu_order_t *slot = &orders[window->taken % memory->depth];
        laneway_gpu_order_t order;

        if (__atomic_load_n(&slot->number, __ATOMIC_ACQUIRE) != window->taken + 1) {
            break;
        }
        order = *slot;
        ucp_peer_activate(window->ep->peer);
        carry_out(window, &order);
        window->taken++;
        count++;
    }
    return count;
}

unsigned ucp_gpu_poll_windows(ucp_worker_t *worker)
{
    struct laneway_window *window;
    unsigned count = 0;

    TAILQ_FOREACH (window, &worker->gpu.windows, link) {
        ucp_window_note_fault(window);
        count += take_orders(window);
        if (window->ep == NULL) {
            ucp_window_cancel_operations(window);
        }
    }
    if (count != 0) {
        worker->gpu.last_order_time = ucs_time_now();
    }
    return count;
}

bool ucp_gpu_windows_may_sleep(ucp_worker_t *worker)
{
    const struct laneway_window *window;

    TAILQ_FOREACH (window, &worker->gpu.windows, link) {
        if (window->ep == NULL || window->mapping != NULL) {
            continue;
        }
        if (ucs_time_now() - worker->gpu.last_order_time < SPIN_TIME) {
            return false;
        }
        if (!ucs_timer_running(&worker->gpu.window_timer)) {
            ucs_timer_start(&worker->loop, &worker->gpu.window_timer, NAP_TIME);
        }
    }
    return true;
}

void ucp_window_void_operations(struct laneway_window *window)
{
    ucp_window_operation_t *operation;

    TAILQ_FOREACH (operation, &window->operations, link) {
        operation->request.flags |= UCP_REQUEST_VOID;
    }
}

void ucp_window_cancel_operations(struct laneway_window *window)
{
    ucp_window_operation_t *operation;

    while ((operation = TAILQ_FIRST(&window->operations)) != NULL) {
        ucp_peer_t *peer = operation->request.peer;

        TAILQ_REMOVE(&window->operations, operation, link);
        operation->window = NULL;
        ucp_peer_activate(peer);
        /* One that waits for the device must keep its place ahead of a close. */
        if (operation->request.roster != &peer->direct.draining) {
            ucp_request_complete(&operation->request, UCS_ERR_CANCELED);
        }
    }
}
