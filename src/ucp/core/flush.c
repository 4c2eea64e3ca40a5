/*
 * Flush and fence. A flush, or the close that includes one, waits behind the endpoint's earlier
 * operations, then for two things: its RMA applied at the target, which the channel's
 * acknowledgement shows, and its messages out of this process's hands.
 */
#include "ep.h"
#include "request.h"

#include <ucp/rma/rma.h>

static void start_flush(ucp_request_t *flush)
{
    ucp_ep_t *ep = flush->ep;
    ucp_channel_t *channel = &ep->peer->channel;

    flush->flags |= UCP_REQUEST_STARTED;
    ucp_rma_follow_direct_puts(ep);
    flush->flush.sent_position = ep->sent_position;
    flush->flush.applied_position = ep->rma_position;
    if (flush->kind == UCP_REQUEST_CLOSE) {
        flush->flush.sent_position = ucs_max(ep->sent_position, ep->peer->parked.pushed_position);
    }

    if (ep->rma_position > channel->acked ||
        (!ep->peer->writes_freely && flush->flush.sent_position > channel->acked)) {
        ucp_channel_send_ack(channel, true);
    }
}

static bool flush_is_done(ucp_request_t *flush)
{
    ucp_peer_t *peer = flush->peer;

    if (!(flush->flags & UCP_REQUEST_STARTED)) {
        if (flush->kind == UCP_REQUEST_CLOSE && !ucp_parked_push_all(peer)) {
            return false;
        }
        start_flush(flush);
    }
    /* Programs flush to wait for the connection. A close has no use for one. */
    return (flush->kind == UCP_REQUEST_CLOSE || peer->channel.lane != NULL) &&
           peer->channel.acked >= flush->flush.applied_position &&
           ucp_peer_has_delivered(peer, flush->flush.sent_position);
}

static bool is_flush(const ucp_request_t *request)
{
    return request != NULL &&
           (request->kind == UCP_REQUEST_FLUSH || request->kind == UCP_REQUEST_CLOSE);
}

void ucp_ep_finish_flushes(ucp_ep_t *ep)
{
    ucp_request_t *flush;

    while (is_flush(flush = TAILQ_FIRST(&ep->operations)) && flush_is_done(flush)) {
        bool closes = flush->kind == UCP_REQUEST_CLOSE;
        ucs_status_t status = UCS_OK;

        if (!(flush->flags & UCP_REQUEST_LEAVES_REFUSAL)) {
            status = ep->rma_error;
            ep->rma_error = UCS_OK;
        }
        ucp_request_complete(flush, status);
        if (closes) {
            ucp_ep_free(ep);
            return;
        }
    }
}

void ucp_eps_finish_flushes(ucp_peer_t *peer)
{
    ucp_ep_t *next;

    for (ucp_ep_t *ep = TAILQ_FIRST(&peer->waiting_eps); ep != NULL; ep = next) {
        next = TAILQ_NEXT(ep, waiting_link);
        ucp_ep_finish_flushes(ep);
    }
}

static bool needs_flush(const ucp_ep_t *ep)
{
    return !TAILQ_EMPTY(&ep->operations) || ep->rma_error != UCS_OK ||
           ep->rma_position > ep->peer->channel.acked ||
           ep->sent_position > ep->peer->channel.released;
}

static ucs_status_ptr_t flush_endpoint(ucp_ep_t *ep, const ucp_request_param_t *param)
{
    ucp_request_t *request;

    ucp_peer_start(ep->peer);
    if (ep->status != UCS_OK) {
        return UCS_STATUS_PTR(ep->status);
    }
    if (ep->peer->writes_freely && ep->peer->channel.lane != NULL && !needs_flush(ep) &&
        ep->worker->completed_count == 0 && !(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL)) {
        atomic_thread_fence(memory_order_seq_cst); /* direct stores are applied once visible */
        return ucp_return_done(param, UCS_OK);
    }
    request = ucp_request_create(ep->worker, UCP_REQUEST_FLUSH, param);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    ucp_ep_submit(ep, request, NULL);
    /* Only now, or the frame that asks for an acknowledgement would wait for it. */
    atomic_thread_fence(memory_order_seq_cst);
    return ucp_request_return(request, param);
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    ucs_status_ptr_t result;
    ucs_status_t status;

    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    result = flush_endpoint(ep, param);
    ucp_worker_leave(ep->worker);
    return result;
}

static void count_child(UCS_UNUSED void *child, ucs_status_t status, void *arg)
{
    ucp_request_t *parent = arg;

    if (parent->result == UCS_OK) {
        parent->result = status;
    }
    if (--parent->flush.children == 0) {
        ucp_request_complete(parent, UCS_OK);
    }
}

/* The flush goes in front of a close, which would free the endpoint under it. */
static void add_child(ucp_ep_t *ep, ucp_request_t *parent)
{
    ucp_request_t *last = TAILQ_LAST(&ep->operations, ucp_request_list);
    ucp_request_t *child;

    child = ucp_request_create_internal(ep->worker, UCP_REQUEST_FLUSH, count_child, parent);
    if (child == NULL) {
        parent->result = UCS_ERR_NO_MEMORY;
        return;
    }
    parent->flush.children++;
    ucp_ep_add(ep, child, NULL);
    if (last != NULL && last->kind == UCP_REQUEST_CLOSE) {
        ucp_request_enrol(last, &ep->operations);
    }
    ucp_peer_activate(ep->peer);
}

static ucs_status_ptr_t flush_worker(ucp_worker_t *worker, const ucp_request_param_t *param)
{
    ucp_request_t *parent = ucp_request_create(worker, UCP_REQUEST_FLUSH, param);
    ucp_ep_t *next;

    if (parent == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    parent->flush.children = 1; /* this call's own, so that no child can complete it early */

    for (ucp_ep_t *ep = TAILQ_FIRST(&worker->unflushed_eps); ep != NULL; ep = next) {
        next = TAILQ_NEXT(ep, unflushed_link);
        if (ep->status == UCS_OK && needs_flush(ep)) {
            add_child(ep, parent);
            continue;
        }
        /* A failed endpoint fails one flush, and only if it lost something. */
        if (ep->lost_work) {
            parent->result = ep->status;
        }
        ep->unflushed = false;
        TAILQ_REMOVE(&worker->unflushed_eps, ep, unflushed_link);
    }

    ucp_worker_advance_peers(worker);
    count_child(NULL, UCS_OK, parent);
    return ucp_request_return(parent, param);
}

ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param)
{
    ucs_status_ptr_t result;

    if (!ucp_worker_enter(worker)) {
        return UCS_STATUS_PTR(UCP_ERR_FORKED);
    }
    atomic_thread_fence(memory_order_seq_cst);
    result = flush_worker(worker, param);
    ucp_worker_leave(worker);
    return result;
}

/* Frames are in order anyway. The count lets a direct access see that it follows one. */
ucs_status_t ucp_worker_fence(ucp_worker_h worker)
{
    if (!ucp_worker_enter(worker)) {
        return UCP_ERR_FORKED;
    }
    worker->fences++;
    atomic_thread_fence(memory_order_seq_cst);
    ucp_worker_leave(worker);
    return UCS_OK;
}
