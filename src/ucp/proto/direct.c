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

static void release_registration(ucp_request_t *request)
{
    if (request->gpu_registration != NULL) {
        ucp_gpu_release_registration(request->gpu_registration);
        request->gpu_registration = NULL;
    }
}

bool ucp_direct_let_go(ucp_request_t *request)
{
    bool was_direct = request->flags & UCP_REQUEST_DIRECT;

    if (was_direct) {
        request->flags &= ~UCP_REQUEST_DIRECT;
        release_registration(request);
    }
    return was_direct;
}

bool ucp_direct_start(ucp_request_t *request, uct_transfer_t transfer)
{
    unsigned uses = transfer.kind == UCT_TRANSFER_WRITE ? 0 : UCT_USE_SINK;
    ucp_peer_t *peer = request->peer;
    uct_memory_t gpu_memory = {0};
    ucs_status_t status;
    ucs_reason_t why;

    if (ucp_request_involves_gpu(request) && !ucp_gpu_trusts_device(peer)) {
        return false;
    }
    if (ucp_data_is_gpu(&request->data)) {
        if (!ucp_gpu_open_buffer(request, uses, &gpu_memory)) {
            return false;
        }
        transfer.local_memory = &gpu_memory;
    }
    request->gpu_registration = gpu_memory.handle;
    transfer.local = request->data.bytes;
    transfer.tag = request;
    status = peer->conn->ops->transfer(peer->conn, &transfer, &why);
    if (status != UCS_OK) {
        release_registration(request);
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

    if (ucp_request_involves_gpu(request) && !is_void) {
        ucp_gpu_note_transfer(peer, request->gpu_registration,
                              request->kind == UCP_REQUEST_RECEIVE ? request->message.wanted
                                                                   : request->data.length);
    }
    ucp_direct_let_go(request);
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

static bool take_from_device(ucp_request_t *request, bool *was_gpu)
{
    bool was_direct = ucp_direct_let_go(request);

    *was_gpu |= was_direct && ucp_request_involves_gpu(request);
    return was_direct;
}

/* They were issued before all that is in the queue, so they go in front of it, in their order. */
static void requeue_rma(ucp_ep_t *ep, bool *was_gpu)
{
    ucp_request_t *request;

    TAILQ_FOREACH_REVERSE (request, &ep->operations, ucp_request_list, roster_link) {
        if (take_from_device(request, was_gpu)) {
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
    bool was_gpu = false;
    ucp_request_t *request;
    ucp_request_t *next;
    ucp_ep_t *ep;

    TAILQ_FOREACH (ep, &peer->waiting_eps, waiting_link) {
        requeue_rma(ep, &was_gpu);
    }
    for (request = TAILQ_FIRST(&peer->transfers); request != NULL; request = next) {
        next = TAILQ_NEXT(request, roster_link);
        if (take_from_device(request, &was_gpu)) {
            ucp_rendezvous_transferred(request, true);
        }
    }
    while ((request = TAILQ_FIRST(&peer->direct.draining)) != NULL) {
        ucp_request_complete(request, UCS_OK);
        finish_closes(peer);
    }
    if (was_gpu && peer->direct.lane_has_failed) {
        ucp_gpu_note_lost_transfer(peer);
    }
    peer->direct.lane_has_failed = false;
    peer->direct.count = 0;
    ucp_peer_activate(peer);
}
