#include "direct.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>
#include <ucp/rma/rma.h>

#include <ucs/debug/log.h>

void ucp_direct_warn_of_copying(ucp_worker_t *worker, const uct_conn_t *conn,
                                const ucs_reason_t *why)
{
    if (!worker->warned_of_copying) {
        worker->warned_of_copying = true;
        ucs_warn("%s/%s copies large payloads that it cannot register: %s",
                 ucs_lane_name(conn->device->transport->lane), conn->device->name, why->text);
    }
}

bool ucp_direct_start(ucp_request_t *request, uct_transfer_t *transfer)
{
    ucp_peer_t *peer = request->peer;
    ucs_status_t status;
    ucs_reason_t why;

    transfer->local = request->data.bytes;
    transfer->tag = request;
    status = peer->conn->ops->transfer(peer->conn, transfer, &why);
    if (status != UCS_OK) {
        if (status != UCS_ERR_CANCELED) {
            ucp_direct_warn_of_copying(peer->worker, peer->conn, &why);
        }
        return false;
    }
    request->flags |= UCP_REQUEST_DIRECT;
    ucp_request_dequeue(request);
    peer->direct.count++;
    return true;
}

void ucp_direct_drain(ucp_request_t *request, ucs_status_t status)
{
    if (request->result == UCS_OK) {
        request->result = status;
    }
    if (request->ep != NULL) {
        request->ep->direct_count--;
        request->ep = NULL;
    }
    ucp_request_enrol(request, &request->peer->direct.draining);
}

static void finish_close(ucp_peer_t *peer, ucp_request_t *close)
{
    if (close->aborted_endpoint != 0) {
        ucp_ep_send_abort(peer, close->aborted_endpoint);
    }
    ucp_request_complete(close, UCS_OK);
}

void ucp_direct_finish_close(ucp_peer_t *peer, ucp_request_t *close, ucs_status_t status,
                             uint32_t aborted)
{
    close->result = status;
    close->ep = NULL;
    close->aborted_endpoint = aborted;
    if (TAILQ_EMPTY(&peer->direct.draining)) {
        finish_close(peer, close);
    } else {
        ucp_request_enrol(close, &peer->direct.draining);
    }
}

static void finish_closes(ucp_peer_t *peer)
{
    ucp_request_t *first;

    while ((first = TAILQ_FIRST(&peer->direct.draining)) != NULL &&
           first->kind == UCP_REQUEST_CLOSE) {
        finish_close(peer, first);
    }
}

void ucp_direct_transferred(uct_conn_t *conn, void *tag, bool is_void)
{
    ucp_peer_t *peer = conn->owner;
    ucp_request_t *request = tag;

    request->flags &= ~UCP_REQUEST_DIRECT;
    peer->direct.count--;
    if (request->roster == &peer->direct.draining) {
        ucp_request_complete(request, UCS_OK);
        finish_closes(peer);
    } else if (request->kind == UCP_REQUEST_RECEIVE) {
        ucp_rendezvous_transferred(request, is_void);
    } else {
        ucp_rma_transferred(request);
    }
    ucp_peer_activate(peer);
}

static bool take_from_device(ucp_request_t *request)
{
    bool was_direct = request->flags & UCP_REQUEST_DIRECT;

    request->flags &= ~UCP_REQUEST_DIRECT;
    return was_direct;
}

/* They were issued before all that is in the queue, so they go in front of it, in their order. */
static void requeue_rma(ucp_ep_t *ep)
{
    ucp_request_t *request;

    TAILQ_FOREACH_REVERSE (request, &ep->operations, ucp_request_list, roster_link) {
        if (take_from_device(request)) {
            ep->direct_count--;
            request->flags |= UCP_REQUEST_FRAMED;
            request->queue = &ep->rma;
            TAILQ_INSERT_HEAD(&ep->rma, request, queue_link);
        }
    }
    ucp_rma_follow_direct_puts(ep);
}

void ucp_direct_take_back(ucp_peer_t *peer)
{
    ucp_request_t *request;
    ucp_request_t *next;
    ucp_ep_t *ep;

    TAILQ_FOREACH (ep, &peer->waiting_eps, waiting_link) {
        requeue_rma(ep);
    }
    for (request = TAILQ_FIRST(&peer->transfers); request != NULL; request = next) {
        next = TAILQ_NEXT(request, roster_link);
        if (take_from_device(request)) {
            ucp_rendezvous_transferred(request, true);
        }
    }
    while ((request = TAILQ_FIRST(&peer->direct.draining)) != NULL) {
        ucp_request_complete(request, UCS_OK);
        finish_closes(peer);
    }
    peer->direct.count = 0;
    ucp_peer_activate(peer);
}
