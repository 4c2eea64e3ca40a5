/* The user's calls that read a stream. */
#include "stream.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>

static ucs_status_ptr_t refuse_feature(void)
{
    return ucp_refuse_feature("reading a stream", "UCP_FEATURE_STREAM");
}

static size_t element_size_of(const ucp_request_param_t *param)
{
    size_t size;

    return ucp_contiguous_length(param, 1, &size) && size != 0 ? size : 1;
}

static bool can_complete_now(const ucp_stream_t *stream, const ucp_request_t *receive)
{
    size_t needed = receive->stream.waits_for_all ? SIZE_MAX : receive->stream.element_size;

    return TAILQ_EMPTY(&stream->receives) &&
           stream->unread >= ucs_min(needed, receive->data.length);
}

static ucs_status_ptr_t start_receive(ucp_ep_t *ep, void *buffer, size_t count, size_t *length,
                                      const ucp_request_param_t *param)
{
    ucp_request_t *receive = ucp_request_create(ep->worker, UCP_REQUEST_STREAM_RECEIVE, param);
    ucs_status_t status;

    if (receive == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    receive->data.offset = 0;
    status = ucp_data_init(&receive->data, buffer, count, param, UCP_DATA_TARGET);
    if (status != UCS_OK) {
        return ucp_request_abandon(receive, status);
    }
    receive->stream.element_size = element_size_of(param);
    receive->stream.waits_for_all = ucp_param_flags(param) & UCP_STREAM_RECV_FLAG_WAITALL;

    /* A receive that is refused takes nothing, so a smaller one can still have the rest. */
    if (!can_complete_now(&ep->stream, receive)) {
        ucp_peer_start(ep->peer); /* only a connection shows that the peer has died */
        if (ep->status != UCS_OK) {
            return ucp_request_abandon(receive, ep->status);
        }
        if (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) {
            return ucp_request_abandon(receive, UCS_ERR_NO_RESOURCE);
        }
    }

    receive->ep = ep;
    ucp_request_enrol(receive, &ep->stream.receives);
    ucp_stream_feed_receives(ep);
    ucp_worker_send_replies(ep->worker);
    if ((receive->flags & UCP_REQUEST_COMPLETED) && length != NULL) {
        *length = receive->data.offset;
    }
    return ucp_request_return(receive, param);
}

ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void *buffer, size_t count, size_t *length,
                                     const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;
    ucs_status_t status;

    if (!(worker->features & UCP_FEATURE_STREAM)) {
        return refuse_feature();
    }
    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    result = start_receive(ep, buffer, count, length, param);
    ucp_worker_leave(worker);
    return result;
}

bool ucp_stream_withdraw(ucp_request_t *receive)
{
    if (receive->roster == NULL) {
        return false;
    }
    if (receive->ep->stream.landing && receive == TAILQ_FIRST(receive->roster)) {
        receive->result = UCS_ERR_CANCELED;
        return false;
    }
    ucp_request_enrol(receive, NULL);
    ucp_stream_feed_receives(receive->ep);
    return true;
}

static ucs_status_ptr_t hand_over_chunk(ucp_ep_t *ep, size_t *length)
{
    ucp_stream_chunk_t *chunk = TAILQ_FIRST(&ep->stream.chunks);
    void *back_pointer = chunk;
    char *data;

    if (chunk == NULL) {
        ucp_peer_start(ep->peer);
        return UCS_STATUS_PTR(ep->status);
    }
    data = chunk->bytes + chunk->offset;
    *length = chunk->length - chunk->offset;
    memcpy(data - sizeof(back_pointer), &back_pointer, sizeof(back_pointer));

    TAILQ_REMOVE(&ep->stream.chunks, chunk, link);
    TAILQ_INSERT_TAIL(&ep->worker->streams.handed, chunk, link);
    ep->stream.unread -= *length;
    if (ep->stream.unread == 0) {
        ucp_stream_unlist(ep);
    }
    ucp_stream_chunk_return_credit(chunk);
    ucp_worker_send_replies(ep->worker);
    return data;
}

ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;
    ucs_status_t status;

    if (!(worker->features & UCP_FEATURE_STREAM)) {
        return refuse_feature();
    }
    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    result = hand_over_chunk(ep, length);
    ucp_worker_leave(worker);
    return result;
}

/* The endpoint may be closed by now. */
void ucp_stream_data_release(UCS_UNUSED ucp_ep_h ep, void *data)
{
    ucp_stream_chunk_t *chunk;
    ucp_worker_t *worker;
    void *back_pointer;

    memcpy(&back_pointer, (char *)data - sizeof(back_pointer), sizeof(back_pointer));
    chunk = back_pointer;
    worker = chunk->peer->worker;
    if (ucp_worker_enter(worker)) {
        TAILQ_REMOVE(&worker->streams.handed, chunk, link);
        ucp_stream_chunk_destroy(chunk);
        ucp_worker_leave(worker);
    }
}

ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *poll_eps, size_t max_eps,
                               UCS_UNUSED unsigned flags)
{
    size_t count = 0;
    ucp_ep_t *ep;

    if (!(worker->features & UCP_FEATURE_STREAM)) {
        return UCS_PTR_STATUS(refuse_feature());
    }
    if (!ucp_worker_enter(worker)) {
        return UCP_ERR_FORKED;
    }
    while (count < max_eps && (ep = TAILQ_FIRST(&worker->streams.ready)) != NULL) {
        poll_eps[count++] = (ucp_stream_poll_ep_t){.ep = ep, .user_data = ep->user_data};
        ucp_stream_unlist(ep);
    }
    ucp_worker_leave(worker);
    return (ssize_t)count;
}
