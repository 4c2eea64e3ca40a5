#include "parked.h"

#include <ucp/core/peer.h>
#include <ucp/core/request.h>

struct ucp_parked {
    UT_hash_handle hh;
    uint64_t id;
    size_t length;
    char *payload;          /* NULL once the sender has sent it, and until the receiver has it */
    ucp_request_t *receive; /* that is fetching it */
    bool matched;
};

static uint32_t cost_of(size_t length)
{
    return (uint32_t)(ucp_credit_cost(length) + ucs_buffer_footprint(sizeof(ucp_parked_t)));
}

static void drop_payload(ucp_peer_t *peer, ucp_parked_t *parked)
{
    if (parked->payload != NULL) {
        ucs_buffer_put(&peer->worker->buffers, parked->payload, parked->length);
        parked->payload = NULL;
    }
}

static bool store_payload(ucp_peer_t *peer, ucp_parked_t *parked, const void *payload)
{
    parked->payload = ucs_buffer_get(&peer->worker->buffers, parked->length);
    if (parked->payload != NULL) {
        ucs_copy(parked->payload, payload, parked->length);
    }
    return parked->payload != NULL;
}

void ucp_parked_discard(ucp_peer_t *peer, ucp_parked_t *parked)
{
    drop_payload(peer, parked);
    ucs_buffer_put(&peer->worker->buffers, parked, sizeof(*parked));
}

static ucp_parked_t *add_record(ucp_peer_t *peer, ucp_parked_t **table, uint64_t id, size_t length)
{
    ucp_parked_t *parked = ucs_buffer_get(&peer->worker->buffers, sizeof(*parked));

    if (parked == NULL) {
        return NULL;
    }
    *parked = (ucp_parked_t){.id = id, .length = length};
    HASH_ADD(hh, *table, id, sizeof(parked->id), parked);
    if (ucs_hash_add_failed(parked)) {
        ucp_parked_discard(peer, parked);
        return NULL;
    }
    return parked;
}

static ucp_parked_t *find_record(ucp_parked_t *table, uint64_t id)
{
    ucp_parked_t *parked;

    HASH_FIND(hh, table, &id, sizeof(id), parked);
    return parked;
}

static void remove_record(ucp_parked_t **table, ucp_parked_t *parked)
{
    HASH_DELETE(hh, *table, parked);
}

/* The sender's side. */

bool ucp_parked_has_room(const ucp_peer_t *peer, size_t length)
{
    return peer->parked.sent_cost + cost_of(length) <= UCP_PARKED_PER_PEER &&
           peer->worker->parked_bytes + cost_of(length) <= UCP_PARKED_PER_WORKER;
}

static void forget_sent(ucp_peer_t *peer, ucp_parked_t *parked)
{
    if (peer->parked.next_to_push == parked) {
        peer->parked.next_to_push = parked->hh.next;
    }
    peer->parked.sent_cost -= cost_of(parked->length);
    peer->worker->parked_bytes -= cost_of(parked->length);
    remove_record(&peer->parked.sent, parked);
    ucp_parked_discard(peer, parked);
}

uint64_t ucp_parked_keep(ucp_peer_t *peer, const void *payload, size_t length)
{
    ucp_parked_t *parked = add_record(peer, &peer->parked.sent, ++peer->parked.last_id, length);

    if (parked == NULL) {
        return 0;
    }
    peer->parked.sent_cost += cost_of(length);
    peer->worker->parked_bytes += cost_of(length);
    if (!store_payload(peer, parked, payload)) {
        forget_sent(peer, parked);
        return 0;
    }
    peer->parked.unsent++;
    return parked->id;
}

static void send_payload(ucp_peer_t *peer, ucp_parked_t *parked)
{
    ucp_id_frame_t header = {ucp_frame(UCP_FRAME_PARKED_DATA, 0, parked->length), parked->id};

    if (parked->payload != NULL) {
        ucp_peer_reply(peer, &header.frame, sizeof(header), parked->payload);
        drop_payload(peer, parked);
        peer->parked.pushed_position = peer->channel.queued;
        peer->parked.unsent--;
    }
}

void ucp_parked_handle_fetch(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                             UCS_UNUSED const void *payload)
{
    ucp_parked_t *parked = find_record(peer->parked.sent, frame->named.id);

    if (parked == NULL) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer asked for a message that was never sent");
        return;
    }
    send_payload(peer, parked);
    forget_sent(peer, parked);
}

bool ucp_parked_has_unsent(const ucp_peer_t *peer)
{
    return peer->parked.unsent != 0;
}

bool ucp_parked_push_all(ucp_peer_t *peer)
{
    if (ucp_parked_has_unsent(peer) && peer->parked.next_to_push == NULL) {
        peer->parked.next_to_push = peer->parked.sent;
        ucp_peer_activate(peer);
    }
    return !ucp_parked_has_unsent(peer);
}

void ucp_parked_advance(ucp_peer_t *peer)
{
    while (peer->parked.next_to_push != NULL && ucp_channel_has_room(&peer->channel)) {
        send_payload(peer, peer->parked.next_to_push);
        peer->parked.next_to_push = peer->parked.next_to_push->hh.next;
    }
}

/* The receiver's side. */

ucp_parked_t *ucp_parked_expect(ucp_peer_t *peer, uint64_t id, uint64_t length)
{
    ucp_parked_t *parked;

    if (length > UCP_FRAME_PAYLOAD_SMALL ||
        peer->parked.received_cost + cost_of(length) > UCP_PARKED_PER_PEER) {
        ucp_peer_break(peer, UCS_ERR_EXCEEDS_LIMIT, "the peer parked more messages than it may");
        return NULL;
    }
    parked = add_record(peer, &peer->parked.received, id, length);
    if (parked == NULL) {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for an incoming message");
        return NULL;
    }
    peer->parked.received_cost += cost_of(length);
    return parked;
}

static void finish_received(ucp_peer_t *peer, ucp_parked_t *parked, const void *payload)
{
    if (parked->receive != NULL) {
        ucp_request_unpack(parked->receive, payload, parked->length);
        ucp_request_complete(parked->receive, UCS_OK);
    }
    if (!peer->ended) {
        peer->parked.received_cost -= cost_of(parked->length);
        remove_record(&peer->parked.received, parked);
    }
    ucp_parked_discard(peer, parked);
}

void ucp_parked_receive(ucp_request_t *receive, ucp_peer_t *peer, ucp_parked_t *parked)
{
    parked->matched = true;
    parked->receive = receive;
    ucp_peer_reply_id(peer, UCP_FRAME_PARKED_FETCH, parked->id);

    if (parked->payload != NULL) {
        finish_received(peer, parked, parked->payload);
    } else if (peer->ended) {
        ucp_request_complete(receive, peer->channel.error);
        ucp_parked_discard(peer, parked);
    } else {
        receive->peer = peer;
        ucp_request_enrol(receive, &peer->transfers);
    }
}

void ucp_parked_handle_data(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    ucp_parked_t *parked = find_record(peer->parked.received, frame->named.id);

    if (parked == NULL || parked->payload != NULL ||
        parked->length != ucp_frame_length(&frame->frame)) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent a payload that it did not announce");
    } else if (parked->matched) {
        finish_received(peer, parked, payload);
    } else if (!store_payload(peer, parked, payload)) {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for an incoming message");
    }
}

void ucp_parked_forget_requests(ucp_peer_t *peer)
{
    for (ucp_parked_t *parked = peer->parked.received; parked != NULL; parked = parked->hh.next) {
        parked->receive = NULL;
    }
}

void ucp_parked_cleanup(ucp_peer_t *peer)
{
    while (peer->parked.sent != NULL) {
        forget_sent(peer, peer->parked.sent);
    }
    while (peer->parked.received != NULL) {
        ucp_parked_t *parked = peer->parked.received;

        remove_record(&peer->parked.received, parked);
        if (parked->matched) {
            ucp_parked_discard(peer, parked);
        }
    }
}
