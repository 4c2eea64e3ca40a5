#include "shutdown.h"

#include "ep.h"
#include "report.h"
#include "request.h"

#include <ucp/tag/tag.h>

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#include <inttypes.h>
#include <unistd.h>

/* The kernel's acknowledgements wake nobody, so a lingering worker looks this often. */
#define LINGER_NAP UCS_MSEC

/* How long exit waits for another thread to leave a worker. */
#define BORROW_PATIENCE (100 * UCS_MSEC)

static pthread_once_t fork_handler_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t workers_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, ucp_worker) workers = TAILQ_HEAD_INITIALIZER(workers);

static void forget_workers_in_child(void)
{
    pthread_mutex_init(&workers_lock, NULL);
    TAILQ_INIT(&workers);
}

static void install_fork_handler(void)
{
    pthread_atfork(NULL, NULL, forget_workers_in_child);
}

void ucp_register_worker(ucp_worker_t *worker)
{
    pthread_once(&fork_handler_once, install_fork_handler);
    pthread_mutex_lock(&workers_lock);
    TAILQ_INSERT_TAIL(&workers, worker, link);
    pthread_mutex_unlock(&workers_lock);
}

/* Atomics that return no result count as complete, even while they wait to be issued. */
static bool has_unissued_atomics(const ucp_peer_t *peer)
{
    const ucp_request_t *request;
    const ucp_ep_t *ep;

    TAILQ_FOREACH (ep, &peer->waiting_eps, waiting_link) {
        TAILQ_FOREACH (request, &ep->rma, queue_link) {
            if (request->flags & UCP_REQUEST_INTERNAL) {
                return true;
            }
        }
    }
    return false;
}

/* Replies and acknowledgements count too: the peer's own operations complete through them. */
static bool is_drained(ucp_peer_t *peer)
{
    ucp_channel_t *channel = &peer->channel;

    if (peer->drain_position == 0) {
        if (!ucp_parked_push_all(peer) || has_unissued_atomics(peer)) {
            return false;
        }
        if (channel->received > channel->ack_sent) {
            ucp_channel_queue_ack(channel, false);
        }
        peer->drain_position = channel->queued;
        if (!ucp_peer_has_delivered(peer, peer->drain_position)) {
            ucp_channel_queue_ack(channel, true);
            ucp_peer_activate(peer);
        }
    }
    return ucp_peer_has_delivered(peer, peer->drain_position);
}

static bool all_drained(ucp_worker_t *worker)
{
    bool drained = true;

    for (ucp_peer_t *peer = worker->peers; peer != NULL; peer = peer->hh.next) {
        drained &= peer->key.worker_id == ucp_worker_id(worker) || is_drained(peer);
    }
    return drained;
}

static void linger(ucp_worker_t *worker)
{
    uint64_t limit = worker->context->settings.linger_ns;
    uint64_t start = ucs_time_now();

    while (!all_drained(worker)) {
        ucs_loop_request_check(&worker->loop);
        if (ucp_worker_serve(&worker->service_client) == 0 && limit != 0) {
            ucs_loop_sleep(&worker->loop, LINGER_NAP);
        }
        if (ucs_time_now() - start >= limit) {
            break;
        }
    }

    for (ucp_peer_t *peer = worker->peers; peer != NULL; peer = peer->hh.next) {
        if (peer->key.worker_id != ucp_worker_id(worker) && !is_drained(peer)) {
            ucs_warn("peer %016" PRIx64 " has not taken all that was sent to it within %.1f s "
                     "(LINGER); the rest may be lost",
                     peer->key.worker_id, ucs_time_to_seconds(limit));
        }
        peer->drain_position = 0;
    }
}

static bool borrow_patiently(ucp_worker_t *worker)
{
    uint64_t deadline = ucs_time_now() + BORROW_PATIENCE;

    while (!ucs_token_try_borrow(&worker->token)) {
        if (ucs_time_now() >= deadline) {
            return false;
        }
        usleep(100);
    }
    return true;
}

/* The workers stay usable, because other destructors may still finalise through them. */
static __attribute__((destructor)) void linger_at_exit(void)
{
    ucp_worker_t *worker;

    pthread_mutex_lock(&workers_lock);
    TAILQ_FOREACH (worker, &workers, link) {
        if (atomic_load(&worker->callback_thread) == (uintptr_t)pthread_self()) {
            linger(worker); /* a callback called exit(), so this thread has the token */
            ucp_report_at_exit(worker);
        } else if (borrow_patiently(worker)) {
            linger(worker);
            ucp_report_at_exit(worker);
            ucs_token_put_down(&worker->token);
        } else {
            ucs_warn("worker %s is in use at exit, so its last sends may be lost", worker->name);
            ucp_report_worker_skipped();
        }
    }
    pthread_mutex_unlock(&workers_lock);
}

/* The application is taking its buffers back, so nothing may touch them from here on. */
static void cancel_user_requests(ucp_worker_t *worker)
{
    ucp_request_list_t posted = TAILQ_HEAD_INITIALIZER(posted);
    ucp_ep_t *ep;

    ucp_gpu_close_windows(worker);
    TAILQ_FOREACH (ep, &worker->eps, worker_link) {
        ucp_ep_cancel(ep, UCS_ERR_CANCELED, false);
    }
    for (ucp_peer_t *peer = worker->peers; peer != NULL; peer = peer->hh.next) {
        ucp_peer_revoke(peer);
        peer->arriving_request = NULL;
        ucp_requests_complete(&peer->transfers, UCS_ERR_CANCELED);
        ucp_parked_forget_requests(peer);
    }
    ucp_match_withdraw_all(&worker->match, &posted);
    ucp_requests_complete(&posted, UCS_ERR_CANCELED);
}

static void tear_down(ucp_worker_t *worker)
{
    ucp_events_stop(worker);
    while (worker->peers != NULL) {
        ucp_channel_break(&worker->peers->channel, UCS_ERR_CANCELED, "the worker is destroyed");
        ucp_peer_end(worker->peers);
    }
    while (!TAILQ_EMPTY(&worker->eps)) {
        ucp_ep_free(TAILQ_FIRST(&worker->eps));
    }
    ucp_dormant_cleanup(worker);
    while (worker->completed_count != 0) {
        TAILQ_FIRST(&worker->completed)->callback.send = NULL;
        ucp_request_deliver_next(worker);
    }
    ucp_tag_drop_unexpected(worker);
    ucp_am_cleanup(worker);
    ucp_streams_cleanup(&worker->streams);
    ucp_gpu_worker_cleanup(worker);

    ucp_wireup_close(worker);
    ucs_loop_cleanup(&worker->loop);
    ucp_match_cleanup(&worker->match);
    ucs_id_table_cleanup(&worker->request_ids);
    /* A leak checker does not know the buffers within a slab. */
    if (worker->buffers.used_bytes != 0) {
        ucs_warn("internal error: %zu bytes of buffers leaked", worker->buffers.used_bytes);
    }
    ucs_buffers_cleanup(&worker->buffers);
    ucs_pool_cleanup(&worker->requests);
}

void ucp_worker_destroy(ucp_worker_h worker)
{
    if (ucp_context_is_inherited(worker->context)) {
        return;
    }
    pthread_mutex_lock(&workers_lock);
    TAILQ_REMOVE(&workers, worker, link);
    pthread_mutex_unlock(&workers_lock);
    ucs_service_remove(&worker->context->service, &worker->service_client);

    ucp_worker_enter(worker);
    ucp_listeners_close(&worker->wireup.listeners);
    cancel_user_requests(worker);
    linger(worker);
    tear_down(worker);
    ucp_worker_leave(worker);

    ucs_token_cleanup(&worker->token);
    free(worker);
}

void ucp_destroy_workers_of(const ucp_context_t *context)
{
    for (;;) {
        ucp_worker_t *worker;

        pthread_mutex_lock(&workers_lock);
        TAILQ_FOREACH (worker, &workers, link) {
            if (worker->context == context) {
                break;
            }
        }
        pthread_mutex_unlock(&workers_lock);

        if (worker == NULL) {
            return;
        }
        ucp_worker_destroy(worker);
    }
}
