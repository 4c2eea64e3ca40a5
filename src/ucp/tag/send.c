/* Sending a tagged message: eagerly while credit lasts, else by announcing it. */
#include "tag.h"

#include <ucp/proto/eager.h>

static UCS_ALWAYS_INLINE ucp_tag_frame_t tag_frame(ucp_frame_type_t type, const ucp_ep_t *ep,
                                                   size_t payload_length, ucp_tag_t tag)
{
    return (ucp_tag_frame_t){ucp_frame(type, ep->ordinal, payload_length), tag};
}

/* The common case, which needs no request. */
static UCS_ALWAYS_INLINE bool try_copied_send(ucp_ep_t *ep, const void *buffer, size_t count,
                                              ucp_tag_t tag, const ucp_request_param_t *param)
{
    ucp_peer_t *peer = ep->peer;
    ucp_tag_frame_t header;
    size_t length;

    if (!ucp_contiguous_length(param, count, &length) || length >= peer->copy_bound ||
        !ucp_memory_is_host(buffer, ucp_param_memory_type(param)) ||
        !ucp_eager_may_go(ep, &ep->sends, UCP_ACCOUNT_PAYLOAD, length, param)) {
        return false;
    }
    header = tag_frame(UCP_FRAME_TAG, ep, length, tag);
    ucp_peer_send(peer, &header.frame, sizeof(header), buffer);
    ucp_eager_note_sent(ep, UCP_ACCOUNT_PAYLOAD, length);
    return true;
}

static void send_eagerly(ucp_request_t *send, const char *payload)
{
    size_t length = send->data.length;
    ucp_peer_t *peer = send->peer;
    ucp_ep_t *ep = send->ep;
    ucp_tag_frame_t header = tag_frame(UCP_FRAME_TAG, ep, length, send->message.tag);

    if (send->flags & UCP_REQUEST_SYNC) {
        ucp_tag_sync_frame_t sync = {tag_frame(UCP_FRAME_TAG_SYNC, ep, length, header.tag), 0};

        if (!ucp_rendezvous_await_answer(send)) {
            return;
        }
        sync.send_id = send->id;
        ucp_peer_send(peer, &sync.tagged.frame, sizeof(sync), payload);
    } else {
        ucp_eager_send_payload(send, &header.frame, sizeof(header), payload);
    }
    ucp_eager_note_sent(ep, UCP_ACCOUNT_PAYLOAD, length);
}

static void send_announcement(ucp_request_t *send, ucp_frame_type_t type,
                              ucp_announce_frame_t *header)
{
    header->tagged = tag_frame(type, send->ep, 0, send->message.tag);
    ucp_peer_send(send->peer, &header->tagged.frame, sizeof(*header), NULL);
    ucp_eager_note_sent(send->ep, UCP_ACCOUNT_ANNOUNCEMENT, 0);
}

static void park(ucp_request_t *send, const char *payload)
{
    ucp_announce_frame_t header = {
        .offer.send_id = ucp_parked_keep(send->peer, payload, send->data.length),
        .offer.length = send->data.length,
    };

    if (header.offer.send_id != 0) {
        send_announcement(send, UCP_FRAME_TAG_PARKED, &header);
    }
    ucp_request_complete(send,
                         header.offer.send_id != 0 ? send->peer->channel.error : UCS_ERR_NO_MEMORY);
}

static void announce(ucp_request_t *send)
{
    ucp_announce_frame_t header = {0};

    if (ucp_rendezvous_await_answer(send)) {
        ucp_rendezvous_offer(send, &header.offer);
        send_announcement(send, UCP_FRAME_TAG_ANNOUNCE, &header);
    }
}

/* An eager payload leaves the GPU by a copy that is waited for. Pulls overlap theirs. */
static size_t eager_bound_of(const ucp_request_t *send)
{
    return ucp_data_is_gpu(&send->data) &&
                   send->worker->context->settings.rndv_threshold == UCS_SIZE_AUTO
               ? send->peer->small_bound
               : send->peer->eager_bound;
}

bool ucp_tag_issue(ucp_request_t *send)
{
    size_t length = send->data.length;
    ucp_peer_t *peer = send->peer;

    if (!ucp_eager_can_issue(send)) {
        return false;
    }

    if (length < eager_bound_of(send)) {
        const ucp_credit_t *credit = &peer->credits[UCP_ACCOUNT_PAYLOAD];

        if (ucp_credit_covers(credit, ucp_credit_cost(length))) {
            ucp_eager_with_payload(send, send_eagerly);
            return true;
        }
        if (ucp_credit_is_coming(credit, ucp_credit_cost(length))) {
            return false;
        }
    }

    if (!ucp_credit_covers(&peer->credits[UCP_ACCOUNT_ANNOUNCEMENT], ucp_credit_cost(0))) {
        return false;
    }
    if (length < peer->small_bound && !(send->flags & UCP_REQUEST_SYNC) &&
        ucp_parked_has_room(peer, length)) {
        ucp_eager_with_payload(send, park);
    } else {
        announce(send);
    }
    return true;
}

static UCS_NOINLINE ucs_status_ptr_t start_send(ucp_ep_t *ep, const void *buffer, size_t count,
                                                ucp_tag_t tag, const ucp_request_param_t *param,
                                                uint16_t flags)
{
    ucs_status_ptr_t refusal;
    ucp_request_t *send;

    if (!(ep->worker->features & UCP_FEATURE_TAG)) {
        return ucp_refuse_feature("a tagged send", "UCP_FEATURE_TAG");
    }
    ucp_peer_start(ep->peer);
    if ((param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) && flags == 0 &&
        try_copied_send(ep, buffer, count, tag, param)) {
        return ucp_return_done(param, ep->peer->channel.error);
    }
    send = ucp_eager_create_send(ep, buffer, count, param, &refusal);
    if (send == NULL) {
        return refusal;
    }
    send->flags |= flags;
    send->message.tag = tag;
    ucp_ep_submit(ep, send, &ep->sends);
    return ucp_request_return(send, param);
}

/* The caller has entered. */
static UCS_NOINLINE ucs_status_ptr_t send_and_leave(ucp_ep_t *ep, const void *buffer, size_t count,
                                                    ucp_tag_t tag, const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;

    if (ucs_likely((worker->features & UCP_FEATURE_TAG) &&
                   try_copied_send(ep, buffer, count, tag, param))) {
        result = ucp_return_done(param, ep->peer->channel.error);
    } else {
        result = start_send(ep, buffer, count, tag, param, 0);
    }
    ucp_worker_leave(worker);
    return result;
}

static UCS_NOINLINE ucs_status_ptr_t enter_and_send(ucp_ep_t *ep, const void *buffer, size_t count,
                                                    ucp_tag_t tag, const ucp_request_param_t *param)
{
    ucs_status_t status = ucp_ep_enter(ep);

    return status == UCS_OK ? send_and_leave(ep, buffer, count, tag, param)
                            : UCS_STATUS_PTR(status);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    ucp_channel_t *channel;
    ucp_tag_frame_t header;
    size_t length;

    if (!ucp_ep_enter_quickly(ep)) {
        return enter_and_send(ep, buffer, count, tag, param);
    }
    if (ep->peer->channel.inline_size == 0 || !ucp_plain_length(count, param, &length) ||
        length > UCS_COPY_SHORT_MAX || (param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) ||
        !(ep->worker->features & UCP_FEATURE_TAG) ||
        !ucp_eager_may_build(ep, UCP_ACCOUNT_PAYLOAD, length)) {
        return send_and_leave(ep, buffer, count, tag, param);
    }
    channel = &ep->peer->channel;
    header = tag_frame(UCP_FRAME_TAG, ep, length, tag);
    if (ucs_likely(ucp_channel_can_inline(channel, sizeof(header) + length))) {
        ucs_copy_short(ucp_channel_build(channel, &header.frame, sizeof(header), length), buffer,
                       length);
        return ucp_eager_finish_inline(ep, UCP_ACCOUNT_PAYLOAD, sizeof(header), length, param);
    }
    if (ucp_channel_can_append(channel, sizeof(header) + length)) {
        ucs_copy_short(ucp_channel_append(channel, &header.frame, sizeof(header), length), buffer,
                       length);
        return ucp_eager_finish_append(ep, UCP_ACCOUNT_PAYLOAD, length, param);
    }
    return send_and_leave(ep, buffer, count, tag, param);
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;
    ucs_status_t status;

    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    result = start_send(ep, buffer, count, tag, param, UCP_REQUEST_SYNC);
    ucp_worker_leave(worker);
    return result;
}
