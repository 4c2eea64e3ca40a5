/* A peer's life, from first mention to the end of all that depended on it. */
#include "peer.h"

#include "ep.h"
#include "report.h"
#include "request.h"

#include <ucp/connect/connection.h>
#include <ucp/proto/flow.h>
#include <ucp/rma/rkey.h>
#include <ucp/tag/tag.h>
#include <ucp/wireup/sideline.h>

#include <ucs/debug/log.h>

#include <inttypes.h>
#include <stdarg.h>

ucp_peer_t *ucp_peer_find(ucp_worker_t *worker, ucp_peer_key_t key)
{
    ucp_peer_t *peer;

    HASH_FIND(hh, worker->peers, &key, sizeof(key), peer);
    return peer;
}

ucp_peer_t *ucp_peer_get(ucp_worker_t *worker, ucp_peer_key_t key)
{
    ucp_peer_t *peer = ucp_peer_find(worker, key);

    if (peer != NULL) {
        return peer;
    }
    peer = calloc(1, sizeof(*peer));
    if (peer == NULL) {
        return NULL;
    }
    peer->key = key;
    HASH_ADD(hh, worker->peers, key, sizeof(peer->key), peer);
    if (ucs_hash_add_failed(peer)) {
        free(peer);
        return NULL;
    }

    peer->worker = worker;
    worker->peer_count++;
    peer->references = 1; /* the table's */
    peer->timer.expired = ucp_peer_timer_expired;
    peer->watch_timer.expired = ucp_peer_watch_expired;
    ucp_channel_init(&peer->channel, &worker->channels, peer);
    TAILQ_INIT(&peer->eps);
    TAILQ_INIT(&peer->waiting_eps);
    TAILQ_INIT(&peer->transfers);
    TAILQ_INIT(&peer->attaching);
    TAILQ_INIT(&peer->rendezvous.sends);
    TAILQ_INIT(&peer->rendezvous.pulls);
    TAILQ_INIT(&peer->rendezvous.loans);
    TAILQ_INIT(&peer->direct.draining);
    ucp_am_peer_init(&peer->am);
    ucp_flow_init(peer);
    ucp_wireup_peer_init(peer);
    ucp_failover_init(peer);
    if (!ucp_dormant_wake(peer)) {
        ucp_peer_forget_if_unused(peer);
        return NULL;
    }
    return peer;
}

void ucp_peer_free(ucp_peer_t *peer)
{
    peer->worker->peer_count--;
    ucp_wireup_peer_cleanup(peer);
    ucp_paths_free(peer);
    free(peer->gpu);
    free(peer->connection);
    free(peer->failure);
    free(peer);
}

void ucp_peer_break(ucp_peer_t *peer, ucs_status_t status, const char *format, ...)
{
    va_list args;

    if (peer->channel.error != UCS_OK) {
        return;
    }
    va_start(args, format);
    if (vasprintf(&peer->failure, format, args) < 0) {
        peer->failure = NULL;
    }
    va_end(args);
    ucp_channel_break(&peer->channel, status, ucs_status_string(status));
    ucp_peer_activate(peer);
}

const char *ucp_peer_failure_text(const ucp_peer_t *peer)
{
    return peer->failure != NULL ? peer->failure : peer->channel.error_text;
}

static bool leaves_work_undone(const ucp_peer_t *peer)
{
    const ucp_ep_t *ep;

    TAILQ_FOREACH (ep, &peer->eps, peer_link) {
        if (ucp_ep_has_work_at_stake(ep)) {
            return true;
        }
    }
    return !TAILQ_EMPTY(&peer->transfers) || ucp_parked_has_unsent(peer);
}

/* Clients try again until their server is up, and their error callback knows of each refusal. */
static bool is_handled_refusal(const ucp_peer_t *peer)
{
    ucs_status_t status = peer->channel.error;
    const ucp_ep_t *ep = TAILQ_FIRST(&peer->eps);

    return peer->connection != NULL && ep != NULL && ep->error_handler.cb != NULL &&
           (status == UCS_ERR_REJECTED || status == UCS_ERR_NOT_CONNECTED);
}

/* A peer that leaves with nothing outstanding is how every job ends, and is not worth a line. */
static void log_end(const ucp_peer_t *peer)
{
    ucs_status_t status = peer->channel.error;
    ucs_log_level_t level = UCS_LOG_LEVEL_ERROR;

    if (status == UCS_ERR_CONNECTION_RESET) {
        level = leaves_work_undone(peer) ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_INFO;
    } else if (is_handled_refusal(peer)) {
        level = UCS_LOG_LEVEL_INFO;
    }
    if (status != UCS_ERR_CANCELED) {
        ucs_log(level, "peer %016" PRIx64 ": %s", peer->key.worker_id, ucp_peer_failure_text(peer));
    }
}

void ucp_peer_revoke(ucp_peer_t *peer)
{
    if (peer->conn != NULL && peer->conn->ops->revoke != NULL) {
        peer->conn->ops->revoke(peer->conn);
        if (peer->gpu != NULL && peer->conn->is_in_process) {
            ucp_gpu_recall(NULL, SIZE_MAX);
        }
    }
}

void ucp_peer_end(ucp_peer_t *peer)
{
    ucp_worker_t *worker = peer->worker;
    ucs_status_t status = peer->channel.error;
    ucp_ep_t *next;

    log_end(peer);
    ucp_report_peer(peer);
    peer->ended = true;
    ucp_peer_deactivate(peer);
    HASH_DELETE(hh, worker->peers, peer);
    ucs_timer_stop(&worker->loop, &peer->timer);
    ucs_timer_stop(&worker->loop, &peer->watch_timer);
    ucp_failover_stop(peer);
    if (peer->connection != NULL) {
        ucp_connection_stop(peer->connection);
    }

    /* The lane goes first: the peer must be unable to read a buffer before its owner has it back.
     */
    ucp_wireup_peer_stop(peer);
    ucp_peer_revoke(peer);
    if (peer->conn != NULL) {
        uct_conn_close(peer->conn);
        peer->conn = NULL;
    }
    ucp_rails_close(peer);
    ucp_sideline_close(peer);
    ucp_loans_close_all(peer);
    ucp_channel_cleanup(&peer->channel);
    if (peer->gpu != NULL) {
        ucp_gpu_close(peer);
    }

    ucp_flow_cleanup(peer); /* before any of its memory is released, which would grant it more */
    ucp_tag_drop_arrival(peer);
    ucp_am_drop_arrival(peer);
    ucp_stream_drop_arrival(peer);
    ucp_requests_complete(&peer->transfers, status);
    ucp_requests_complete(&peer->direct.draining, UCS_OK);
    for (ucp_ep_t *ep = TAILQ_FIRST(&peer->eps); ep != NULL; ep = next) {
        next = TAILQ_NEXT(ep, peer_link);
        ucp_ep_fail(ep, status);
    }
    ucp_parked_cleanup(peer);
    ucp_rkey_stop_attaching(peer);
    ucp_peer_unref(peer);
}

void ucp_peer_discard(ucp_peer_t *peer)
{
    ucp_channel_break(&peer->channel, UCS_ERR_CANCELED, "no endpoint needs the peer");
    ucp_peer_end(peer);
}

void ucp_peer_forget_if_unused(ucp_peer_t *peer)
{
    if (!peer->ended && !ucp_peer_is_started(peer) && peer->eps_created == 0 &&
        !ucp_sideline_is_open(peer)) {
        ucp_peer_discard(peer);
    }
}
