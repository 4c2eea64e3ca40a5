/* A tagged message arrives: it goes to the receive that waits for it, or is kept for a later one.
 */
#include "tag.h"

#include "posted.h"

#include <ucp/proto/flow.h>

static ucp_account_t account_of(const ucp_message_t *message)
{
    return message->kind == UCP_MESSAGE_EAGER ? UCP_ACCOUNT_PAYLOAD : UCP_ACCOUNT_ANNOUNCEMENT;
}

/* Has room for the payload, if it is eager. Returns NULL if that broke the peer. */
static ucp_message_t *message_create(ucp_peer_t *peer, ucp_message_kind_t kind, ucp_tag_t tag,
                                     size_t length)
{
    size_t cost = ucp_credit_cost(kind == UCP_MESSAGE_EAGER ? length : 0);
    ucp_message_t *message = ucs_buffer_get(&peer->worker->buffers, cost);

    if (message == NULL) {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for an unexpected message");
        return NULL;
    }
    message->tag = tag;
    message->length = length;
    message->peer = peer;
    message->kind = kind;
    message->claimed = false;
    ucp_peer_ref(peer);
    ucp_flow_charge(peer, account_of(message), cost, true);
    return message;
}

static void message_destroy(ucp_message_t *message)
{
    ucp_peer_t *peer = message->peer;
    size_t cost = ucp_credit_cost(message->kind == UCP_MESSAGE_EAGER ? message->length : 0);

    ucp_flow_release(peer, account_of(message), cost);
    ucs_buffer_put(&peer->worker->buffers, message, cost);
    ucp_peer_unref(peer);
}

static UCS_ALWAYS_INLINE void finish_eager(ucp_request_t *receive, ucp_peer_t *peer,
                                           uint64_t sync_id)
{
    if (ucs_unlikely(sync_id != 0)) {
        ucp_peer_reply_id(peer, UCP_FRAME_RNDV_DONE, sync_id);
    }
    if (ucs_likely(receive != NULL)) {
        ucp_request_complete(receive, UCS_OK);
    }
}

static void receive_message(ucp_request_t *receive, const ucp_message_t *message)
{
    ucp_request_note_match(receive, message->tag, message->length);
    switch (message->kind) {
    case UCP_MESSAGE_EAGER:
        ucp_request_unpack(receive, message->payload, message->length);
        finish_eager(receive, message->peer, message->sync_id);
        break;
    case UCP_MESSAGE_ANNOUNCED:
        ucp_rendezvous_receive(receive, message->peer, &message->offer);
        break;
    case UCP_MESSAGE_PARKED:
        ucp_parked_receive(receive, message->peer, message->parked);
        break;
    }
}

void ucp_tag_take_message(ucp_request_t *receive, ucp_message_t *message)
{
    receive_message(receive, message);
    message_destroy(message);
}

static UCS_ALWAYS_INLINE ucp_request_t *take_posted(ucp_worker_t *worker, ucp_tag_t tag)
{
    ucp_request_t *receive = ucp_match_find_posted(&worker->match, tag);

    if (receive != NULL) {
        ucp_match_withdraw(&worker->match, receive);
    }
    return receive;
}

/*
 * A user who has completions waiting is likely to post more receives on seeing them. Reading on
 * would make more messages unexpected, at an extra copy each.
 */
static void keep(ucp_message_t *message)
{
    ucp_worker_t *worker = message->peer->worker;

    ucp_match_keep(&worker->match, message);
    message->peer->channel.has_enough =
        worker->in_user_call && (worker->completed_count != 0 || worker->has_delivered);
}

static void match_or_keep(ucp_message_t *message)
{
    ucp_request_t *receive = take_posted(message->peer->worker, message->tag);

    if (receive != NULL) {
        ucp_tag_take_message(receive, message);
    } else {
        keep(message);
    }
}

static uint64_t sync_id_of(const ucp_any_frame_t *frame)
{
    return ucp_frame_type(&frame->frame) == UCP_FRAME_TAG_SYNC ? frame->sync.send_id : 0;
}

static ucp_message_t *create_eager(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_message_t *message =
        message_create(peer, UCP_MESSAGE_EAGER, frame->tagged.tag, ucp_frame_length(&frame->frame));

    if (message != NULL) {
        message->sync_id = sync_id_of(frame);
    }
    return message;
}

void ucp_eager_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    size_t length = ucp_frame_length(&frame->frame);
    size_t cost = ucp_credit_cost(length);
    ucp_request_t *receive;
    ucp_message_t *message;

    if (!ucp_flow_check(peer, UCP_ACCOUNT_PAYLOAD, cost)) {
        return;
    }
    receive = take_posted(peer->worker, frame->tagged.tag);
    if (ucs_likely(receive != NULL)) {
        ucp_request_note_match(receive, frame->tagged.tag, length);
        ucp_request_unpack(receive, payload, length);
        finish_eager(receive, peer, sync_id_of(frame));
        ucp_flow_charge(peer, UCP_ACCOUNT_PAYLOAD, cost, false);
    } else if ((message = create_eager(peer, frame)) != NULL) {
        ucs_copy(message->payload, payload, length);
        keep(message);
    }
}

/* The common case: a message that fits a posted receive, and takes its cost from *spare. */
static UCS_ALWAYS_INLINE size_t take_expected(ucp_worker_t *worker, ucp_peer_t *peer,
                                              const char *data, size_t available, size_t *spare)
{
    ucp_request_t *receive;
    ucp_tag_frame_t header;
    size_t length;

    ucs_copy_words(&header, data, sizeof(header));
    length = ucp_frame_length(&header.frame);
    if (ucs_unlikely(!ucp_channel_can_accept(&peer->channel, &header.frame, UCP_FRAME_TAG) ||
                     length > UCP_FRAME_PAYLOAD_MAX || sizeof(header) + length > available ||
                     (receive = ucp_match_find_posted(&worker->match, header.tag)) == NULL ||
                     !ucp_data_is_contiguous(&receive->data) || length > receive->data.length ||
                     (receive->flags & UCP_REQUEST_RELEASED) || ucp_credit_cost(length) > *spare)) {
        return 0;
    }
    *spare -= ucp_credit_cost(length);
    receive->message.info = (ucp_tag_recv_info_t){header.tag, length};
    receive->data.offset = length;
    ucs_copy(receive->data.bytes, data + sizeof(header), length);
    ucp_match_withdraw(&worker->match, receive);
    ucp_request_complete_plain(worker, receive);
    return sizeof(header) + length;
}

/* Nothing in a run looks at the credit or the channel's position, so they move once, at its end. */
size_t ucp_eager_take_run(ucp_peer_t *peer, const char *data, size_t length)
{
    size_t spare = ucp_flow_spare(peer, UCP_ACCOUNT_PAYLOAD);
    ucp_worker_t *worker = peer->worker;
    size_t left = length;
    size_t size;

    while (left >= sizeof(ucp_tag_frame_t) &&
           (size = take_expected(worker, peer, data, left, &spare)) != 0) {
        data += size;
        left -= size;
    }
    if (left == length) {
        return 0;
    }
    ucp_flow_charge_spare(peer, UCP_ACCOUNT_PAYLOAD,
                          ucp_flow_spare(peer, UCP_ACCOUNT_PAYLOAD) - spare);
    ucp_channel_accept(&peer->channel, length - left);

    /* The next message would be unexpected, and the user is likely to post its receive first. */
    if (!ucp_match_has_posted(&worker->match)) {
        peer->channel.has_enough = worker->in_user_call;
    }
    return length - left;
}

/* Data without spans gets its message whole, so its receive is matched only at the end. */
bool ucp_eager_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_request_t *receive = ucp_match_find_posted(&peer->worker->match, frame->tagged.tag);
    size_t length = ucp_frame_length(&frame->frame);

    if (!ucp_flow_check(peer, UCP_ACCOUNT_PAYLOAD, ucp_credit_cost(length))) {
        return true;
    }
    if (receive == NULL || !ucp_data_has_spans(&receive->data)) {
        peer->arriving_message = create_eager(peer, frame);
        return true;
    }

    ucp_match_withdraw(&peer->worker->match, receive);
    ucp_request_note_match(receive, frame->tagged.tag, length);
    ucp_request_enrol(receive, &peer->transfers);
    peer->arriving_request = receive;
    ucp_flow_charge(peer, UCP_ACCOUNT_PAYLOAD, ucp_credit_cost(length), false);
    return true;
}

size_t ucp_eager_place(ucp_peer_t *peer, UCS_UNUSED const ucp_any_frame_t *frame, size_t offset,
                       void **target)
{
    if (peer->arriving_message != NULL) {
        *target = peer->arriving_message->payload + offset;
        return peer->arriving_message->length - offset;
    }
    if (peer->arriving_request != NULL) {
        return ucp_data_span(&peer->arriving_request->data, offset, target);
    }
    return 0;
}

void ucp_eager_end(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_message_t *message = peer->arriving_message;
    ucp_request_t *receive = peer->arriving_request;

    peer->arriving_message = NULL;
    peer->arriving_request = NULL;
    if (message == NULL) {
        finish_eager(receive, peer, sync_id_of(frame));
    } else {
        match_or_keep(message);
    }
}

void ucp_tag_handle_announce(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                             UCS_UNUSED const void *payload)
{
    const ucp_announce_frame_t *announce = &frame->announce;
    ucp_message_t *message;

    if (!ucp_flow_check(peer, UCP_ACCOUNT_ANNOUNCEMENT, ucp_credit_cost(0))) {
        return;
    }
    message =
        message_create(peer, UCP_MESSAGE_ANNOUNCED, announce->tagged.tag, announce->offer.length);
    if (message == NULL) {
        return;
    }
    message->offer = announce->offer;
    if (ucp_frame_type(&frame->frame) == UCP_FRAME_TAG_PARKED) {
        message->kind = UCP_MESSAGE_PARKED;
        message->parked = ucp_parked_expect(peer, announce->offer.send_id, announce->offer.length);
        if (message->parked == NULL) {
            message_destroy(message);
            return;
        }
    }

    match_or_keep(message);

    /* It may have been announced only because the sender's window was too small for it. */
    if (announce->offer.length <= UCP_FRAME_PAYLOAD_MAX) {
        ucp_flow_review(peer, UCP_ACCOUNT_PAYLOAD);
    }
}

void ucp_tag_drop_arrival(ucp_peer_t *peer)
{
    if (peer->arriving_message != NULL) {
        message_destroy(peer->arriving_message);
    }
    peer->arriving_message = NULL;
    peer->arriving_request = NULL;
}

static void drop_messages(ucp_message_list_t *list)
{
    ucp_message_t *next;

    for (ucp_message_t *message = TAILQ_FIRST(list); message != NULL; message = next) {
        next = TAILQ_NEXT(message, order_link);
        if (message->kind == UCP_MESSAGE_PARKED) {
            ucp_parked_discard(message->peer, message->parked);
        }
        message_destroy(message);
    }
}

void ucp_tag_drop_unexpected(ucp_worker_t *worker)
{
    drop_messages(&worker->match.messages);
    drop_messages(&worker->match.claimed);
}
