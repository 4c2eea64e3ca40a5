/* Sending on a stream: the bytes leave in frames, as credit allows. */
#include "stream.h"

#include <ucp/proto/eager.h>

/* Small enough to stay in the cache between packing and sending. */
#define PACKED_FRAME_MAX (64 * UCS_KIB)

/* A frame that costs under half the window is sure to get its credit once the stream is read. */
static size_t next_length(const ucp_request_t *send)
{
    size_t share = send->peer->credits[UCP_ACCOUNT_STREAM].window / 8;
    size_t most = ucp_data_is_flat(&send->data) ? UCP_FRAME_PAYLOAD_MAX : PACKED_FRAME_MAX;

    return ucs_min(send->data.length - send->data.offset,
                   ucs_min(ucs_max(share, UCP_FRAME_PAYLOAD_SMALL), most));
}

/* On a lane that retains, a lent buffer is back only after a round trip. */
static bool is_worth_lending(const ucp_request_t *send)
{
    return (send->flags & UCP_REQUEST_LENT) ||
           (send->data.length > UCP_FRAME_PAYLOAD_SMALL &&
            (send->peer->writes_freely || send->data.length > send->peer->conn->caps.eager_limit));
}

static void send_copy(ucp_ep_t *ep, const char *bytes, size_t length)
{
    ucp_frame_t header = ucp_frame(UCP_FRAME_STREAM, ep->ordinal, length);

    ucp_peer_send(ep->peer, &header, sizeof(header), bytes);
    ucp_eager_note_sent(ep, UCP_ACCOUNT_STREAM, length);
}

static void lend_next(ucp_request_t *send, size_t length)
{
    ucp_frame_t header = ucp_frame(UCP_FRAME_STREAM, send->ep->ordinal, length);
    const char *bytes = send->data.bytes + send->data.offset;

    send->flags |= UCP_REQUEST_LENT;
    send->data.offset += length;
    ucp_channel_lend(&send->peer->channel, &header, sizeof(header), bytes, send,
                     send->data.offset == send->data.length);
    ucp_eager_note_sent(send->ep, UCP_ACCOUNT_STREAM, length);
}

static ucs_status_t pack_next(ucp_request_t *send, size_t room)
{
    ucs_buffers_t *buffers = &send->worker->buffers;
    char *packed = ucs_buffer_get(buffers, room);
    size_t length;

    if (packed == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    length = ucp_data_pack(&send->data, packed, room);
    if (length != 0) {
        send_copy(send->ep, packed, length);
    }
    ucs_buffer_put(buffers, packed, room);
    return send->data.status;
}

static ucs_status_t send_next(ucp_request_t *send, size_t length)
{
    if (!ucp_data_is_contiguous(&send->data)) {
        return pack_next(send, length);
    }
    if (is_worth_lending(send)) {
        lend_next(send, length);
    } else {
        send_copy(send->ep, send->data.bytes + send->data.offset, length);
        send->data.offset += length;
    }
    return UCS_OK;
}

bool ucp_stream_issue(ucp_request_t *send)
{
    ucp_peer_t *peer = send->peer;
    /* A fast reader never lets a backlog build, so that alone would not end the round. */
    uint64_t limit = peer->channel.queued + peer->channel.backlog_max;
    ucs_status_t status = UCS_OK;

    while (status == UCS_OK && send->data.offset < send->data.length) {
        size_t length = next_length(send);

        if (peer->channel.queued >= limit || !ucp_eager_can_issue(send) ||
            !ucp_credit_covers(&peer->credits[UCP_ACCOUNT_STREAM], ucp_credit_cost(length))) {
            return false;
        }
        status = send_next(send, length);
    }

    /* The reader could not tell that bytes are missing from the middle. */
    if (status != UCS_OK && send->data.offset != 0) {
        ucp_peer_break(peer, status, "a stream broke off in the middle of a send: %s",
                       ucs_status_string(status));
    }
    if (send->flags & UCP_REQUEST_LENT) {
        ucp_request_dequeue(send);
    } else {
        ucp_request_complete(send, status != UCS_OK ? status : peer->channel.error);
    }
    return true;
}

static ucs_status_ptr_t start_send(ucp_ep_t *ep, const void *buffer, size_t count,
                                   const ucp_request_param_t *param)
{
    ucs_status_ptr_t refusal;
    ucp_request_t *send;
    size_t length;

    if (ucs_unlikely(!ucp_peer_is_started(ep->peer))) {
        ucp_peer_start(ep->peer);
    }
    if (ucp_host_length(buffer, count, param, &length) && length <= UCP_FRAME_PAYLOAD_SMALL &&
        ucp_eager_may_go(ep, &ep->stream.sends, UCP_ACCOUNT_STREAM, length, param)) {
        if (length != 0) {
            send_copy(ep, buffer, length);
        }
        return ucp_return_done(param, ep->peer->channel.error);
    }

    send = ucp_eager_create_send(ep, buffer, count, param, &refusal);
    if (send == NULL) {
        return refusal;
    }
    ucp_ep_submit(ep, send, &ep->stream.sends);
    return ucp_request_return(send, param);
}

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;
    ucs_status_t status;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_STREAM))) {
        return ucp_refuse_feature("sending on a stream", "UCP_FEATURE_STREAM");
    }
    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    result = start_send(ep, buffer, count, param);
    ucp_worker_leave(worker);
    return result;
}
