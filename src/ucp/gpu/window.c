/* A window's life. */
#include "window.h"

#include <ucp/rma/rkey.h>

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#include <inttypes.h>

#define DEPTH_DEFAULT 1024
#define DEPTH_MAX     65536

/* The caller may be walking a list of requests, so the operations are called off in a later turn.
 */
static void stop(struct laneway_window *window)
{
    ucp_window_void_operations(window);
    window->ep = NULL;
    __atomic_store_n(&window->memory->mailbox->status, window->status, __ATOMIC_RELEASE);
}

void ucp_window_note_fault(struct laneway_window *window)
{
    const laneway_gpu_mailbox_t *mailbox = window->memory->mailbox;
    uint64_t fault = __atomic_load_n(&mailbox->fault, __ATOMIC_ACQUIRE);

    if (fault == LANEWAY_GPU_NO_FAULT || window->status != UCS_OK) {
        return;
    }
    window->status =
        fault == LANEWAY_GPU_PRIVATE_SOURCE ? UCS_ERR_INVALID_PARAM : UCS_ERR_INVALID_ADDR;
    stop(window);
    ucs_reason_format(&window->why, "a kernel's put of %" PRIu64 " bytes at 0x%" PRIx64 " %s",
                      mailbox->fault_length, mailbox->fault_address,
                      fault == LANEWAY_GPU_PRIVATE_SOURCE ? "is not from global or pinned memory"
                      : fault == LANEWAY_GPU_MISALIGNED_SIGNAL ? "is a misaligned signal"
                                                               : "is outside the window's region");
}

void ucp_window_end(struct laneway_window *window, ucs_status_t status, const char *format, ...)
{
    va_list args;

    ucp_window_note_fault(window);
    if (window->status == UCS_OK) {
        va_start(args, format);
        vsnprintf(window->why.text, sizeof(window->why.text), format, args);
        va_end(args);
        window->status = status;
    }
    stop(window);
}

void ucp_gpu_end_windows(const ucp_ep_t *ep)
{
    const char *cause = ucp_peer_failure_text(ep->peer);
    struct laneway_window *window;

    TAILQ_FOREACH (window, &ep->worker->gpu.windows, link) {
        if (window->ep == ep && ep->status == UCS_OK) {
            ucp_window_end(window, UCS_ERR_CANCELED, "its endpoint was closed");
        } else if (window->ep == ep) {
            ucp_window_end(window, ep->status, "peer %016" PRIx64 ": %s", ep->peer->key.worker_id,
                           cause != NULL ? cause : "it closed its endpoint by force");
        }
    }
}

void ucp_gpu_note_refused_put(const ucp_ep_t *ep, ucs_status_t status)
{
    struct laneway_window *window;

    TAILQ_FOREACH (window, &ep->worker->gpu.windows, link) {
        if (window->ep == ep && window->mapping == NULL && window->taken != 0) {
            ucp_window_end(window, status, "the peer refused a put, because %s",
                           status == UCS_ERR_INVALID_ADDR || status == UCS_ERR_REJECTED
                               ? "its region is unmapped"
                               : "a copy of GPU memory failed");
        }
    }
}

static void destroy(struct laneway_window *window)
{
    ucp_worker_t *worker = window->worker;

    TAILQ_REMOVE(&worker->gpu.windows, window, link);
    ucp_window_cancel_operations(window);
    if (window->import != NULL) {
        ucp_gpu_give_back(worker, window->import);
    }
    ucp_rkey_unref(window->key);
    ucp_window_memory_put(window->memory);
    ucp_gpu_count_window(-1);
    free(window);
}

void ucp_gpu_close_windows(ucp_worker_t *worker)
{
    struct laneway_window *next;

    for (struct laneway_window *window = TAILQ_FIRST(&worker->gpu.windows); window != NULL;
         window = next) {
        next = TAILQ_NEXT(window, link);
        ucp_window_end(window, UCS_ERR_CANCELED, "its worker was destroyed");
        destroy(window);
    }
}

void ucp_gpu_window_answer(struct laneway_window *window, ucp_gpu_import_t *import, char *mapping)
{
    window->is_answered = true;
    window->import = import;
    window->mapping = mapping;
}

/* Returns false once the window has ended, or the time is up. */
static bool take_turn(const struct laneway_window *window, uint64_t deadline)
{
    if (window->ep != NULL && ucp_worker_turn(window->worker) == 0) {
        ucs_loop_sleep(&window->worker->loop, UCS_MSEC);
    }
    return window->ep != NULL && ucs_time_now() < deadline;
}

/* The peer's service thread answers within milliseconds, unless its whole process is stopped. */
static void try_to_map(struct laneway_window *window, ucp_peer_t *peer)
{
    uint64_t deadline = ucs_time_now() + window->worker->context->settings.peer_timeout_ns;
    const ucp_window_t *region = &window->key->window;
    ucp_source_t source = {region->id, region->address, region->length, UCP_SOURCE_REGION};

    while (peer->conn == NULL && take_turn(window, deadline)) {
    }
    if (window->ep == NULL || !ucp_gpu_allows_ipc(peer) ||
        !ucp_gpu_ask_for_mapping(peer, &source, window->memory->home, window)) {
        return;
    }
    while (!window->is_answered && take_turn(window, deadline)) {
    }
    ucp_gpu_give_up_mapping(peer->gpu, window);
}

static ucs_status_t describe_to_kernels(const struct laneway_window *window)
{
    const ucp_window_memory_t *memory = window->memory;
    laneway_gpu_window_t description = {
        .mailbox = memory->mailbox_alias,
        .mapping = window->mapping,
        .address = window->key->window.address,
        .length = window->key->window.length,
        .depth = memory->depth,
    };

    return ucp_gpu_write(memory->home, memory->for_kernels, &description, sizeof(description));
}

static ucs_status_t connect_window(struct laneway_window *window, unsigned flags, ucs_reason_t *why)
{
    ucp_ep_t *ep = window->ep;

    ucp_rkey_ref(window->key);
    TAILQ_INIT(&window->operations);
    TAILQ_INSERT_TAIL(&window->worker->gpu.windows, window, link);
    ucp_gpu_start_polling(window->worker);

    ucp_peer_start(ep->peer);
    if (ep->status != UCS_OK) {
        ucp_gpu_end_windows(ep);
    } else if (window->key->is_gpu && !(flags & LANEWAY_WINDOW_QUEUED) &&
               ucp_rkey_belongs_to(window->key, ep->peer)) {
        try_to_map(window, ep->peer);
    }
    /* Not sooner: mapping may need an old mapping closed, and no kernel has this window yet. */
    ucp_gpu_count_window(1);
    if (window->status == UCS_OK && describe_to_kernels(window) != UCS_OK) {
        ucp_window_end(window, UCS_ERR_IO_ERROR, "the GPU's memory cannot be written");
    }
    *why = window->why;
    return window->status;
}

static ucs_status_t check_arguments(const ucp_ep_t *ep, const ucp_rkey_t *key, unsigned depth,
                                    unsigned flags, ucs_reason_t *why)
{
    if (!(ep->worker->features & UCP_FEATURE_RMA)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "the context was created without UCP_FEATURE_RMA");
    }
    if (key == NULL || (depth & (depth - 1)) != 0 || depth > DEPTH_MAX ||
        (flags & ~LANEWAY_WINDOW_QUEUED) != 0) {
        return ucs_reason_set(
            why, UCS_ERR_INVALID_PARAM,
            "give a key, known flags, and a depth that is a power of two up to %d", DEPTH_MAX);
    }
    if (!(key->window.rights & UCP_RIGHT_WRITE)) {
        return ucs_reason_set(why, UCS_ERR_REJECTED, "the region may not be written");
    }
    return ucp_context_require_gpu(ep->worker->context, why);
}

static ucs_status_t open_window(ucp_ep_t *ep, ucp_rkey_t *key, unsigned depth, unsigned flags,
                                laneway_window_h *window_p, ucs_reason_t *why)
{
    ucs_status_t status = check_arguments(ep, key, depth, flags, why);
    struct laneway_window *window;
    ucp_window_memory_t *memory;
    uct_gpu_home_t *home;

    if (status != UCS_OK || (status = uct_gpu->current_home(&home, why)) != UCS_OK ||
        (status = ucp_window_memory_get(home, depth, &memory, why)) != UCS_OK) {
        return status;
    }
    window = malloc(sizeof(*window));
    if (window == NULL) {
        ucp_window_memory_put(memory);
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    *window = (struct laneway_window){.worker = ep->worker, .ep = ep, .key = key, .memory = memory};
    status = connect_window(window, flags, why);
    if (status != UCS_OK) {
        destroy(window);
        return status;
    }
    *window_p = window;
    return UCS_OK;
}

ucs_status_t laneway_window_open(ucp_ep_h ep, ucp_rkey_h rkey, unsigned depth, unsigned flags,
                                 laneway_window_h *window_p)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_t status;
    ucs_reason_t why;

    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return status;
    }
    status = open_window(ep, rkey, depth != 0 ? depth : DEPTH_DEFAULT, flags, window_p, &why);
    ucp_worker_leave(worker);
    return status == UCS_OK ? UCS_OK : ucs_refuse(status, "laneway_window_open: %s", why.text);
}

laneway_gpu_window_t *laneway_window_for_kernels(laneway_window_h window)
{
    return window->memory->for_kernels;
}

int laneway_window_is_mapped(laneway_window_h window)
{
    return window->mapping != NULL;
}

ucs_status_t laneway_window_error(laneway_window_h window, char *text, size_t size)
{
    ucs_status_t status;

    if (!ucp_worker_enter(window->worker)) {
        snprintf(text, size, "a forked child cannot use its parent's window");
        return UCP_ERR_FORKED;
    }
    ucp_window_note_fault(window);
    status = window->status;
    snprintf(text, size, "%s", window->why.text);
    ucp_worker_leave(window->worker);
    return status;
}

void laneway_window_close(laneway_window_h window)
{
    ucp_worker_t *worker = window != NULL ? window->worker : NULL;

    if (worker != NULL && ucp_worker_enter(worker)) {
        destroy(window);
        ucp_worker_send_replies(worker);
        ucp_worker_leave(worker);
    }
}
