/* The target's answers, as the initiator gets them: in the order of the questions. */
#include "issue.h"
#include "rma.h"

#include <ucp/gpu/copy.h>

#include <ucs/debug/log.h>

#include <inttypes.h>

/* NULL if the request has ended here, or the reply does not fit it. */
static ucp_request_t *find_asker(ucp_peer_t *peer, const ucp_reply_frame_t *reply)
{
    ucp_request_t *request = ucp_request_find(peer, reply->request_id);
    bool is_data = ucp_frame_type(&reply->frame) == UCP_FRAME_RMA_REPLY;

    if (request == NULL) {
        return NULL;
    }
    if ((request->kind != UCP_REQUEST_GET && request->kind != UCP_REQUEST_ATOMIC) ||
        reply->length > request->data.offset - request->rma.answered ||
        (is_data && reply->length != ucp_frame_length(&reply->frame))) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent a reply that was not asked for");
        return NULL;
    }
    return request;
}

static void count_reply(ucp_peer_t *peer, ucp_request_t *request, const ucp_reply_frame_t *reply)
{
    peer->awaited_reply_bytes -=
        ucs_min(peer->awaited_reply_bytes, (size_t)reply->length + UCP_REPLY_OVERHEAD);
    if (request == NULL) {
        return;
    }
    request->rma.answered += reply->length;
    if (request->rma.answered == request->data.length) {
        ucp_request_complete(request, UCS_OK);
    }
}

void ucp_rma_reply_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    ucp_request_t *request = find_asker(peer, &frame->reply);

    if (request != NULL && ucp_data_is_gpu(&request->data)) {
        if (request->data.status == UCS_OK) {
            request->data.status =
                ucp_gpu_write(request->data.gpu.home, request->data.bytes + request->rma.answered,
                              payload, frame->reply.length);
        }
    } else if (request != NULL) {
        ucs_copy(request->data.bytes + request->rma.answered, payload, frame->reply.length);
    }
    count_reply(peer, request, &frame->reply);
}

bool ucp_rma_reply_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    const ucp_request_t *request = find_asker(peer, &frame->reply);

    return request == NULL || ucp_data_has_spans(&request->data);
}

size_t ucp_rma_reply_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                           void **target)
{
    ucp_request_t *request = find_asker(peer, &frame->reply);

    return request != NULL && ucp_data_has_spans(&request->data)
               ? ucp_data_span(&request->data, request->rma.answered + offset, target)
               : 0;
}

void ucp_rma_reply_end(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    count_reply(peer, find_asker(peer, &frame->reply), &frame->reply);
}

void ucp_rma_note_refusal(const ucp_peer_t *peer, ucp_ep_t *ep, ucp_request_t *request,
                          ucs_status_t status)
{
    bool is_news = false;

    if (request != NULL) {
        is_news = request->result == UCS_OK;
        request->result = status;
    }
    if (ep != NULL && request == NULL) {
        ucp_gpu_note_refused_put(ep, status);
    }
    /* With no request for the user to ask, the next flush has to tell. */
    if (ep != NULL && ep->rma_error == UCS_OK &&
        (request == NULL || (request->flags & UCP_REQUEST_RELEASED))) {
        is_news = true;
        ep->rma_error = status;
        ucp_ep_note_unflushed(ep);
    }
    if (is_news) {
        ucs_error("peer %016" PRIx64 " refused an access: %s", peer->key.worker_id,
                  status == UCS_ERR_REJECTED ? "its region lacks that right"
                  : status == UCS_ERR_INVALID_ADDR
                      ? "its region is unmapped or does not hold that range"
                      : "a copy of GPU memory failed, at its end or ours");
    }
}

void ucp_rma_handle_refused(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                            UCS_UNUSED const void *payload)
{
    const ucp_reply_frame_t *reply = &frame->reply;
    ucs_status_t status = reply->status == UCS_ERR_REJECTED || reply->status == UCS_ERR_IO_ERROR ||
                                  reply->status == UCS_ERR_NO_MEMORY
                              ? (ucs_status_t)reply->status
                              : UCS_ERR_INVALID_ADDR;
    ucp_request_t *request = find_asker(peer, reply);

    if (request != NULL || reply->request_id == 0) {
        ucp_rma_note_refusal(peer, ucp_ep_find(peer, reply->frame.endpoint), request, status);
    }
    if (reply->request_id != 0) {
        count_reply(peer, request, reply);
    }
}
