/* An active message arrives, and joins its peer's queue. */
#include "message.h"

static void violation(ucp_peer_t *peer)
{
    ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent a malformed active message");
}

/* @a room is for the data or the offer. Returns NULL if that broke the peer. */
static UCS_ALWAYS_INLINE ucp_am_message_t *admit(ucp_peer_t *peer, const ucp_am_frame_t *frame,
                                                 const void *header, size_t header_length,
                                                 size_t room)
{
    size_t cost = ucp_credit_cost(header_length + room);
    ucp_am_message_t *message;

    if (peer->am.arriving != NULL || header_length > UCP_AM_HEADER_MAX ||
        room > UCP_FRAME_PAYLOAD_MAX) {
        violation(peer);
        return NULL;
    }
    if (!ucp_flow_check(peer, UCP_ACCOUNT_AM, cost)) {
        return NULL;
    }
    message = ucp_am_message_create(peer, frame, header, header_length, room);
    if (message == NULL) {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for an active message");
        return NULL;
    }
    message->credit = (uint32_t)cost;
    ucp_flow_charge(peer, UCP_ACCOUNT_AM, cost, true);
    return message;
}

static UCS_ALWAYS_INLINE void enqueue(ucp_peer_t *peer, ucp_am_message_t *message)
{
    TAILQ_INSERT_TAIL(&peer->am.queue, message, link);
    peer->am.queue_length++;
    ucp_am_schedule_delivery(peer);
}

static UCS_ALWAYS_INLINE void take_message(ucp_peer_t *peer, const ucp_am_frame_t *frame,
                                           const void *payload)
{
    size_t payload_length = ucp_frame_length(&frame->frame);
    size_t length = ucp_am_frame_data_length(frame);
    ucp_am_message_t *message;

    if (ucp_am_frame_flags(frame) & UCP_AM_FRAME_DATA_FOLLOWS) {
        message = admit(peer, frame, payload, payload_length, length);
        if (message != NULL) {
            peer->am.arriving = message;
        }
    } else if (length > payload_length) {
        violation(peer);
    } else if ((message = admit(peer, frame, payload, payload_length - length, length))) {
        if (length != 0) {
            ucs_copy(message->data, (const char *)payload + message->header_length, length);
        }
        enqueue(peer, message);
    }
}

void ucp_am_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    take_message(peer, &frame->am, payload);
}

size_t ucp_am_take_run(ucp_peer_t *peer, const char *data, size_t length)
{
    ucp_channel_t *channel = &peer->channel;
    ucp_am_frame_t header;
    size_t taken = 0;

    while (length - taken >= sizeof(header) && channel->error == UCS_OK) {
        size_t size;

        ucs_copy_words(&header, data + taken, sizeof(header));
        size = sizeof(header) + ucp_frame_length(&header.frame);
        if (!ucp_channel_can_accept(channel, &header.frame, UCP_FRAME_AM) ||
            size > length - taken || ucp_frame_length(&header.frame) > UCP_FRAME_PAYLOAD_SMALL) {
            break;
        }
        ucp_channel_accept(channel, size);
        take_message(peer, &header, data + taken + sizeof(header));
        taken += size;
    }
    return taken;
}

void ucp_am_handle_announce(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    const ucp_offer_t *offer = &frame->am_announce.offer;
    ucp_am_message_t *message =
        admit(peer, &frame->am, payload, ucp_frame_length(&frame->frame), sizeof(*offer));

    if (message == NULL) {
        return;
    }
    message->announced = true;
    message->length = offer->length;
    *ucp_am_message_offer(message) = *offer;
    enqueue(peer, message);

    if (!(ucp_am_frame_flags(&frame->am) & UCP_AM_FRAME_FETCH)) {
        return;
    }
    if (ucp_am_may_fetch_ahead(message)) {
        ucp_am_fetch(message);
    }
    /* It may have been announced only because the sender's window was too small for it. */
    if (offer->length <= UCP_FRAME_PAYLOAD_MAX) {
        ucp_flow_review(peer, UCP_ACCOUNT_AM);
    }
}

bool ucp_am_data_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    if (peer->am.arriving == NULL || peer->am.arriving->length != ucp_frame_length(&frame->frame)) {
        violation(peer);
    }
    return true;
}

size_t ucp_am_data_place(ucp_peer_t *peer, UCS_UNUSED const ucp_any_frame_t *frame, size_t offset,
                         void **target)
{
    *target = peer->am.arriving->data + offset;
    return peer->am.arriving->length - offset;
}

void ucp_am_data_end(ucp_peer_t *peer, UCS_UNUSED const ucp_any_frame_t *frame)
{
    if (peer->channel.error == UCS_OK) {
        enqueue(peer, peer->am.arriving);
        peer->am.arriving = NULL;
    }
}

void ucp_am_data_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    ucp_am_data_begin(peer, frame);
    if (peer->channel.error == UCS_OK) {
        ucs_copy(peer->am.arriving->data, payload, peer->am.arriving->length);
        ucp_am_data_end(peer, frame);
    }
}

void ucp_am_drop_arrival(ucp_peer_t *peer)
{
    if (peer->am.arriving != NULL) {
        ucp_am_message_destroy(peer->am.arriving);
        peer->am.arriving = NULL;
    }
}
