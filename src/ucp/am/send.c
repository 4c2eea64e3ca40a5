/*
 * Sending an active message. One that its handler is to get whole, and that is too large for a
 * frame or for the credit, is announced like any other, and the receiver's library fetches it.
 */
#include "am.h"

#include <ucp/proto/eager.h>

#include <ucs/debug/log.h>

static UCS_ALWAYS_INLINE ucp_am_frame_t am_frame(ucp_frame_type_t type, const ucp_ep_t *ep,
                                                 const ucp_am_envelope_t *envelope,
                                                 size_t payload_length, size_t data_length,
                                                 unsigned flags)
{
    flags |= (envelope->flags & UCP_AM_SEND_FLAG_REPLY) ? UCP_AM_FRAME_REPLY : 0;
    return (ucp_am_frame_t){
        .frame = ucp_frame(type, ep->ordinal, payload_length),
        .word = ucp_am_frame_word(envelope->id, (uint16_t)flags, (uint32_t)data_length),
    };
}

/* Whether the handler gets the data, and not a handle. */
static bool is_eager(const ucp_peer_t *peer, const ucp_am_envelope_t *envelope, size_t length)
{
    size_t threshold = peer->worker->context->settings.rndv_threshold;

    if (envelope->flags & (UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_RNDV)) {
        return envelope->flags & UCP_AM_SEND_FLAG_EAGER;
    }
    return length == 0 || length < (threshold == UCS_SIZE_AUTO ? peer->eager_bound : threshold);
}

/* Header and data go in one frame. */
static ucs_status_t send_small(ucp_ep_t *ep, const ucp_am_envelope_t *envelope, const char *data,
                               size_t length)
{
    size_t total = envelope->header_length + length;
    ucp_am_frame_t header = am_frame(UCP_FRAME_AM, ep, envelope, total, length, 0);
    ucs_buffers_t *buffers = &ep->worker->buffers;
    char *joined;

    if (envelope->header_length == 0 || length == 0) {
        ucp_peer_send(ep->peer, &header.frame, sizeof(header),
                      length == 0 ? envelope->header : data);
    } else if ((joined = ucs_buffer_get(buffers, total)) != NULL) {
        ucs_copy(joined, envelope->header, envelope->header_length);
        ucs_copy(joined + envelope->header_length, data, length);
        ucp_peer_send(ep->peer, &header.frame, sizeof(header), joined);
        ucs_buffer_put(buffers, joined, total);
    } else {
        return UCS_ERR_NO_MEMORY;
    }
    ucp_eager_note_sent(ep, UCP_ACCOUNT_AM, total);
    return ep->peer->channel.error;
}

/* Queues the first of a larger message's two frames, and returns the header of the second. */
static ucp_frame_t queue_envelope(ucp_ep_t *ep, const ucp_am_envelope_t *envelope, size_t length)
{
    ucp_am_frame_t header = am_frame(UCP_FRAME_AM, ep, envelope, envelope->header_length, length,
                                     UCP_AM_FRAME_DATA_FOLLOWS);

    ucp_channel_queue(&ep->peer->channel, &header.frame, sizeof(header), envelope->header);
    return ucp_frame(UCP_FRAME_AM_DATA, ep->ordinal, length);
}

/* The data is free on return. */
static ucs_status_t send_copy(ucp_ep_t *ep, const ucp_am_envelope_t *envelope, const char *data,
                              size_t length)
{
    ucp_frame_t data_header;

    if (length <= UCP_FRAME_PAYLOAD_SMALL) {
        return send_small(ep, envelope, data, length);
    }
    data_header = queue_envelope(ep, envelope, length);
    ucp_peer_send(ep->peer, &data_header, sizeof(data_header), data);
    ucp_eager_note_sent(ep, UCP_ACCOUNT_AM, envelope->header_length + length);
    return ep->peer->channel.error;
}

static void send_eagerly(ucp_request_t *send, const char *data)
{
    const ucp_am_envelope_t *envelope = &send->message.am;
    size_t length = send->data.length;
    size_t total = envelope->header_length + length;
    ucp_ep_t *ep = send->ep;
    ucp_frame_t data_header;

    if (length <= UCP_FRAME_PAYLOAD_SMALL) {
        ucp_request_complete(send, send_small(ep, envelope, data, length));
        return;
    }
    data_header = queue_envelope(ep, envelope, length);
    ucp_eager_send_payload(send, &data_header, sizeof(data_header), data);
    ucp_eager_note_sent(ep, UCP_ACCOUNT_AM, total);
}

static size_t announced_length(const ucp_am_envelope_t *envelope)
{
    return envelope->header_length + sizeof(ucp_offer_t);
}

static void announce(ucp_request_t *send, bool eager)
{
    const ucp_am_envelope_t *envelope = &send->message.am;
    ucp_am_announce_frame_t header = {
        .am = am_frame(UCP_FRAME_AM_ANNOUNCE, send->ep, envelope, envelope->header_length, 0,
                       eager ? UCP_AM_FRAME_FETCH : 0),
    };

    if (eager ? ucp_rendezvous_await_fetch(send) : ucp_rendezvous_await_answer(send)) {
        ucp_rendezvous_offer(send, &header.offer);
        ucp_peer_send(send->peer, &header.am.frame, sizeof(header), envelope->header);
        ucp_eager_note_sent(send->ep, UCP_ACCOUNT_AM, announced_length(envelope));
    }
}

bool ucp_am_issue(ucp_request_t *send)
{
    const ucp_am_envelope_t *envelope = &send->message.am;
    const ucp_peer_t *peer = send->peer;
    const ucp_credit_t *credit = &peer->credits[UCP_ACCOUNT_AM];
    size_t length = send->data.length;
    bool eager = is_eager(peer, envelope, length);

    if (!ucp_eager_can_issue(send)) {
        return false;
    }
    if (eager && length <= UCP_FRAME_PAYLOAD_MAX) {
        size_t cost = ucp_credit_cost(envelope->header_length + length);

        if (ucp_credit_covers(credit, cost)) {
            ucp_eager_with_payload(send, send_eagerly);
            return true;
        }
        /* Each progress call of the receiver frees credit, so even a refusal will pass. */
        if (cost <= credit->window / 2) {
            return false;
        }
    }
    if (!ucp_credit_covers(credit, ucp_credit_cost(announced_length(envelope)))) {
        return false;
    }
    announce(send, eager);
    return true;
}

/* For a send that is still in its queue when the user's call returns. */
static void copy_header(ucp_request_t *send)
{
    ucp_am_envelope_t *envelope = &send->message.am;
    char *copy = ucs_buffer_get(&send->worker->buffers, envelope->header_length);

    if (copy == NULL) {
        ucp_request_complete(send, UCS_ERR_NO_MEMORY);
        return;
    }
    memcpy(copy, envelope->header, envelope->header_length);
    envelope->header = copy;
    send->flags |= UCP_REQUEST_OWNS_HEADER;
}

static ucs_status_ptr_t start_send(ucp_ep_t *ep, const ucp_am_envelope_t *envelope,
                                   const void *buffer, size_t count,
                                   const ucp_request_param_t *param)
{
    ucs_status_ptr_t refusal;
    ucp_request_t *send;
    size_t length;

    if (ucs_unlikely(!ucp_peer_is_started(ep->peer))) {
        ucp_peer_start(ep->peer);
    }
    if (ucp_host_length(buffer, count, param, &length) && ucp_peer_copies(ep->peer, length) &&
        is_eager(ep->peer, envelope, length) &&
        ucp_eager_may_go(ep, &ep->sends, UCP_ACCOUNT_AM, envelope->header_length + length, param)) {
        return ucp_return_done(param, send_copy(ep, envelope, buffer, length));
    }

    send = ucp_eager_create_send(ep, buffer, count, param, &refusal);
    if (send == NULL) {
        return refusal;
    }
    send->flags |= UCP_REQUEST_AM;
    send->message.am = *envelope;
    ucp_ep_submit(ep, send, &ep->sends);
    if (send->queue == &ep->sends && envelope->header_length != 0) {
        copy_header(send);
    }
    return ucp_request_return(send, param);
}

static ucs_status_t check_send(const ucp_ep_t *ep, unsigned id, size_t header_length,
                               uint32_t flags)
{
    if (!(ep->worker->features & UCP_FEATURE_AM)) {
        return UCS_PTR_STATUS(ucp_refuse_feature("an active message", "UCP_FEATURE_AM"));
    }
    if (id > UINT16_MAX) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "active message id %u is above %d", id,
                          UINT16_MAX);
    }
    if (header_length > UCP_AM_HEADER_MAX) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM,
                          "an active message's header of %zu bytes is above max_am_header, %zu",
                          header_length, UCP_AM_HEADER_MAX);
    }
    if ((flags & UCP_AM_SEND_FLAG_EAGER) && (flags & UCP_AM_SEND_FLAG_RNDV)) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "an active message cannot be EAGER and RNDV");
    }
    return UCS_OK;
}

static UCS_NOINLINE ucs_status_ptr_t check_and_send(ucp_ep_t *ep, unsigned id, const void *header,
                                                    size_t header_length, const void *buffer,
                                                    size_t count, const ucp_request_param_t *param)
{
    ucp_am_envelope_t envelope = {header, (uint16_t)header_length, (uint16_t)id,
                                  ucp_param_flags(param)};
    ucs_status_t status = check_send(ep, id, header_length, envelope.flags);
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;

    if (ucs_unlikely(status != UCS_OK)) {
        return UCS_STATUS_PTR(status);
    }
    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    result = start_send(ep, &envelope, buffer, count, param);
    ucp_worker_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    ucp_am_envelope_t envelope = {.id = (uint16_t)id, .flags = ucp_param_flags(param)};
    ucp_worker_t *worker = ep->worker;
    ucp_am_frame_t frame;
    size_t length;
    char *payload;

    if (!ucp_plain_length(count, param, &length) || length > UCS_COPY_SHORT_MAX ||
        header_length > UCS_COPY_SHORT_MAX || id > UINT16_MAX ||
        (envelope.flags & UCP_AM_SEND_FLAG_RNDV) ||
        (param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) ||
        !(worker->features & UCP_FEATURE_AM) || !ucp_ep_enter_quickly(ep)) {
        return check_and_send(ep, id, header, header_length, buffer, count, param);
    }
    if (!ucp_channel_can_inline(&ep->peer->channel, sizeof(frame) + header_length + length) ||
        !ucp_eager_may_build(ep, UCP_ACCOUNT_AM, header_length + length)) {
        ucp_worker_leave_quickly(worker);
        return check_and_send(ep, id, header, header_length, buffer, count, param);
    }
    frame = am_frame(UCP_FRAME_AM, ep, &envelope, header_length + length, length, 0);

    payload =
        ucp_channel_build(&ep->peer->channel, &frame.frame, sizeof(frame), header_length + length);
    if (header_length != 0) {
        ucs_copy_short(payload, header, header_length);
    }
    ucs_copy_short(payload + header_length, buffer, length);
    return ucp_eager_finish_inline(ep, UCP_ACCOUNT_AM, sizeof(frame), header_length + length,
                                   param);
}
