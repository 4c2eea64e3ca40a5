/* Sending a tagged message: eagerly while credit lasts, else by announcing it. */
#include "tag.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>

static UCS_ALWAYS_INLINE ucp_tag_frame_t tag_frame(ucp_frame_type_t type, const ucp_ep_t *ep,
                                                   size_t payload_length, ucp_tag_t tag)
{
    return (ucp_tag_frame_t){ucp_frame(type, ep->ordinal, payload_length), tag};
}

static UCS_ALWAYS_INLINE void note_message(ucp_ep_t *ep, ucp_account_t account, size_t length)
{
    ep->peer->credits[account].spent += ucp_credit_cost(length);
    ep->peer->messages_sent++;
    ucp_ep_note_sent(ep);
}

/* The common case, which needs no request. */
static UCS_ALWAYS_INLINE bool try_small_send(ucp_ep_t *ep, const void *buffer, size_t count,
                                             ucp_tag_t tag, const ucp_request_param_t *param)
{
    ucp_peer_t *peer = ep->peer;
    ucp_tag_frame_t header;
    size_t length;

    if (!ucp_contiguous_length(param, count, &length) || length >= peer->small_bound ||
        (param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) || ep->status != UCS_OK ||
        !TAILQ_EMPTY(&ep->sends) || !TAILQ_EMPTY(&ep->rma) ||
        !ucp_ep_transfers_allow(ep, ep->worker->fences) ||
        !ucp_credit_covers(&peer->credits[UCP_ACCOUNT_PAYLOAD], ucp_credit_cost(length)) ||
        !ucp_channel_has_room(&peer->channel)) {
        return false;
    }
    header = tag_frame(UCP_FRAME_TAG, ep, length, tag);
    ucp_peer_send(peer, &header.frame, sizeof(header), buffer);
    note_message(ep, UCP_ACCOUNT_PAYLOAD, length);
    return true;
}

static void send_eagerly(ucp_request_t *send, const char *payload)
{
    size_t length = send->data.length;
    ucp_peer_t *peer = send->peer;
    ucp_ep_t *ep = send->ep;
    ucp_tag_frame_t header = tag_frame(UCP_FRAME_TAG, ep, length, send->tagged.tag);

    if (send->flags & UCP_REQUEST_SYNC) {
        ucp_tag_sync_frame_t sync = {tag_frame(UCP_FRAME_TAG_SYNC, ep, length, header.tag), 0};

        if (!ucp_rendezvous_await_answer(send)) {
            return;
        }
        sync.send_id = send->id;
        ucp_peer_send(peer, &sync.tagged.frame, sizeof(sync), payload);
    } else if (length > UCP_FRAME_PAYLOAD_SMALL && ucp_data_is_contiguous(&send->data) &&
               peer->writes_freely) {
        /* Lent, it is copied once however full the lane is, and is back as soon as written. */
        send->flags |= UCP_REQUEST_LENT;
        ucp_request_dequeue(send);
        ucp_channel_lend(&peer->channel, &header.frame, sizeof(header), payload, send, true);
    } else {
        ucp_peer_send(peer, &header.frame, sizeof(header), payload);
        ucp_request_complete(send, peer->channel.error);
    }
    note_message(ep, UCP_ACCOUNT_PAYLOAD, length);
}

static void send_announcement(ucp_request_t *send, ucp_frame_type_t type,
                              ucp_announce_frame_t *header)
{
    header->tagged = tag_frame(type, send->ep, 0, send->tagged.tag);
    header->length = send->data.length;
    ucp_peer_send(send->peer, &header->tagged.frame, sizeof(*header), NULL);
    note_message(send->ep, UCP_ACCOUNT_ANNOUNCEMENT, 0);
}

static void park(ucp_request_t *send, const char *payload)
{
    ucp_announce_frame_t header = {
        .send_id = ucp_parked_keep(send->peer, payload, send->data.length),
    };

    if (header.send_id != 0) {
        send_announcement(send, UCP_FRAME_TAG_PARKED, &header);
    }
    ucp_request_complete(send, header.send_id != 0 ? send->peer->channel.error : UCS_ERR_NO_MEMORY);
}

static void announce(ucp_request_t *send)
{
    ucp_announce_frame_t header = {0};

    if (ucp_rendezvous_await_answer(send)) {
        ucp_rendezvous_offer(send, &header);
        send_announcement(send, UCP_FRAME_TAG_ANNOUNCE, &header);
    }
}

/* Calls @a action with the whole payload in one piece. */
static void with_payload(ucp_request_t *send, void (*action)(ucp_request_t *, const char *))
{
    ucs_buffers_t *buffers = &send->worker->buffers;
    ucp_data_t *data = &send->data;
    size_t length = data->length;
    char *packed;

    if (ucp_data_is_contiguous(data)) {
        action(send, data->bytes);
        return;
    }

    packed = ucs_buffer_get(buffers, length);
    if (packed == NULL) {
        ucp_request_complete(send, UCS_ERR_NO_MEMORY);
        return;
    }
    while (data->offset < length && data->status == UCS_OK) {
        ucp_data_pack(data, packed + data->offset, length - data->offset);
    }
    if (data->status == UCS_OK) {
        action(send, packed);
    } else {
        ucp_request_complete(send, data->status);
    }
    ucs_buffer_put(buffers, packed, length);
}

bool ucp_tag_issue(ucp_request_t *send)
{
    size_t length = send->data.length;
    ucp_peer_t *peer = send->peer;

    /* How a large message should travel depends on the lane. */
    if (!ucp_channel_has_room(&peer->channel) ||
        (length > UCP_FRAME_PAYLOAD_SMALL && peer->channel.lane == NULL)) {
        return false;
    }

    if (length < peer->eager_bound) {
        const ucp_credit_t *credit = &peer->credits[UCP_ACCOUNT_PAYLOAD];

        if (ucp_credit_covers(credit, ucp_credit_cost(length))) {
            with_payload(send, send_eagerly);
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
        with_payload(send, park);
    } else {
        announce(send);
    }
    return true;
}

static __attribute__((noinline)) ucs_status_ptr_t start_send(ucp_ep_t *ep, const void *buffer,
                                                             size_t count, ucp_tag_t tag,
                                                             const ucp_request_param_t *param,
                                                             uint16_t flags)
{
    ucp_request_t *send;
    ucs_status_t status;

    if (!(ep->worker->features & UCP_FEATURE_TAG)) {
        return ucp_refuse_feature("a tagged send", "UCP_FEATURE_TAG");
    }
    ucp_peer_start(ep->peer);
    if (ep->status != UCS_OK) {
        return UCS_STATUS_PTR(ep->status);
    }
    if (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) {
        return flags == 0 && try_small_send(ep, buffer, count, tag, param)
                   ? ucp_return_done(param, ep->peer->channel.error)
                   : UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    }

    send = ucp_request_create(ep->worker, UCP_REQUEST_SEND, param);
    if (send == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    status = ucp_data_init(&send->data, buffer, count, param, UCP_DATA_SOURCE);
    if (status != UCS_OK) {
        return ucp_request_abandon(send, status);
    }
    send->flags |= flags;
    send->tagged.tag = tag;
    ucp_ep_submit(ep, send, &ep->sends);
    return ucp_request_return(send, param);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;

    if (!ucp_worker_enter(worker)) {
        return UCS_STATUS_PTR(UCP_ERR_FORKED);
    }
    if (ucs_likely((worker->features & UCP_FEATURE_TAG) &&
                   try_small_send(ep, buffer, count, tag, param))) {
        result = ucp_return_done(param, ep->peer->channel.error);
    } else {
        result = start_send(ep, buffer, count, tag, param, 0);
    }
    ucp_worker_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;

    if (!ucp_worker_enter(worker)) {
        return UCS_STATUS_PTR(UCP_ERR_FORKED);
    }
    result = start_send(ep, buffer, count, tag, param, UCP_REQUEST_SYNC);
    ucp_worker_leave(worker);
    return result;
}
