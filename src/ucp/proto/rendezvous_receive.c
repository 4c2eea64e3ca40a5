/* The receiver's half of a rendezvous. */
#include "rendezvous.h"

#include <ucp/core/peer.h>
#include <ucp/core/request.h>

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#include <inttypes.h>

/* One read holds the worker for about half a millisecond. */
#define PULL_MAX (4 * UCS_MIB)

/*
 * Between two processes, the receiver reads the sender's memory, or both copy through the ring at
 * once. Which is faster depends on the caches that they share, and on whether the sender attends.
 */
enum {
    BY_READING,
    BY_FRAMES,
    METHOD_COUNT
};

/* Whether both methods are open, and we are to find the faster. */
static bool is_choosing(const ucp_peer_t *peer)
{
    return peer->conn != NULL && peer->conn->can_read_peer &&
           peer->worker->context->settings.shm_cma == UCS_CONFIG_AUTO;
}

static bool is_readable(const ucp_request_t *receive)
{
    return receive->message.remote_address != 0 && ucp_data_is_contiguous(&receive->data);
}

/* Whether the lane may be able to fetch the payload by itself. */
static bool suits_lane(const ucp_request_t *receive, const uct_conn_t *conn)
{
    if (conn == NULL || receive->message.remote_address == 0) {
        return false;
    }
    if (ucp_request_involves_gpu(receive)) {
        return ucp_data_is_flat(&receive->data) && conn->ops->open_gpu != NULL;
    }
    return is_readable(receive) && (conn->can_read_peer || conn->ops->transfer != NULL);
}

static bool prefers_frames(const ucp_peer_t *peer)
{
    return !peer->conn->can_read_peer ||
           (is_choosing(peer) && ucs_choice_method(&peer->rendezvous.choice) == BY_FRAMES);
}

/* Frames cannot be called off, so a trial asks for few. The rest wait to see which way wins. */
static bool awaits_trial(const ucp_peer_t *peer)
{
    const ucp_peer_rendezvous_t *state = &peer->rendezvous;

    return is_choosing(peer) && prefers_frames(peer) && ucs_choice_is_on_trial(&state->choice) &&
           state->timed_receives + state->choice.sample_size >= UCS_CHOICE_SAMPLE_SIZE;
}

/* The sender hears DONE even if it has given up, so that it can end its loans. */
static void end_haul(ucp_peer_t *peer, const ucp_haul_order_t *order, ucs_status_t status)
{
    bool is_copy_error = status == UCS_ERR_IO_ERROR || status == UCS_ERR_NO_MEMORY;

    ucp_peer_reply_id(peer, UCP_FRAME_RNDV_DONE, order->source.id);
    ucp_request_complete(order->request,
                         status == UCS_OK || is_copy_error ? status : UCS_ERR_CONNECTION_RESET);
}

static ucp_haul_order_t order_for(ucp_request_t *receive)
{
    return (ucp_haul_order_t){
        .source = {.id = receive->message.remote_id, .kind = UCP_SOURCE_REQUEST},
        .length = receive->message.wanted,
        .request = receive,
        .ended = end_haul,
    };
}

static bool start_gpu_pull(ucp_request_t *receive)
{
    ucp_haul_order_t order = order_for(receive);

    return (receive->flags & UCP_REQUEST_FROM_FLAT) && ucp_data_is_flat(&receive->data) &&
           receive->peer->wireup.takes_gpu_frames &&
           ucp_gpu_pull(receive->peer, &order, ucp_data_gpu_home(&receive->data),
                        receive->flags & UCP_REQUEST_FROM_GPU);
}

static void ask_for_frames(ucp_request_t *receive)
{
    ucp_peer_t *peer = receive->peer;
    ucp_ready_frame_t header = {
        .frame = ucp_frame(UCP_FRAME_RNDV_READY, 0, 0),
        .send_id = receive->message.remote_id,
        .length = receive->message.wanted,
    };
    /* A tag's sender succeeds whatever becomes of the receive. */
    ucs_status_t answer = (receive->flags & UCP_REQUEST_AM) ? UCS_ERR_NO_MEMORY : UCS_OK;

    receive->data.offset = 0;
    if (ucp_request_involves_gpu(receive) && start_gpu_pull(receive)) {
        return;
    }
    if (!ucp_request_assign_id(receive)) {
        ucp_rendezvous_decline(peer, &(ucp_offer_t){.send_id = header.send_id}, answer);
        return;
    }
    if (is_readable(receive) && peer->rendezvous.timed_receives++ == 0) {
        peer->rendezvous.busy_since = ucs_time_now();
    }
    header.receive_id = receive->id;
    ucp_peer_reply(peer, &header.frame, sizeof(header), NULL);
}

void ucp_rendezvous_decline(ucp_peer_t *peer, const ucp_offer_t *offer, ucs_status_t status)
{
    ucp_reply_frame_t header = {
        .frame = ucp_frame(UCP_FRAME_RNDV_REFUSED, 0, 0),
        .request_id = offer->send_id,
        .status = status,
    };

    if (status == UCS_OK) {
        ucp_peer_reply_id(peer, UCP_FRAME_RNDV_DONE, offer->send_id);
    } else {
        ucp_peer_reply(peer, &header.frame, sizeof(header), NULL);
    }
}

static bool start_striped(ucp_request_t *receive)
{
    ucp_haul_order_t order = order_for(receive);

    return ucp_data_is_contiguous(&receive->data) && (receive->flags & UCP_REQUEST_FROM_FLAT) &&
           !ucp_request_involves_gpu(receive) && ucp_rails_would_pull(receive->peer) &&
           ucp_haul_start(receive->peer, &order);
}

void ucp_rendezvous_receive(ucp_request_t *receive, ucp_peer_t *peer, const ucp_offer_t *offer)
{
    size_t wanted = ucs_min(offer->length, receive->data.length);

    if (peer->channel.error != UCS_OK) {
        ucp_request_complete(receive, peer->channel.error);
        return;
    }
    if (wanted == 0) {
        ucp_rendezvous_decline(peer, offer, UCS_OK);
        ucp_request_complete(receive, UCS_OK);
        return;
    }

    receive->peer = peer;
    receive->message.remote_id = offer->send_id;
    receive->message.remote_address = offer->address & ~UCP_OFFER_IN_GPU;
    receive->message.stamp = offer->stamp;
    receive->message.key = offer->key;
    receive->message.wanted = wanted;
    if (offer->address != 0 || offer->key == UCP_OFFER_IN_PIECES) {
        receive->flags |= UCP_REQUEST_FROM_FLAT |
                          ((offer->address & UCP_OFFER_IN_GPU) ? UCP_REQUEST_FROM_GPU : 0);
    }
    ucp_request_enrol(receive, &peer->transfers);
    if (wanted >= UCP_STRIPE_MIN && start_striped(receive)) {
        return;
    }
    if (suits_lane(receive, peer->conn)) {
        ucp_request_enqueue(receive, &peer->rendezvous.pulls);
        ucp_peer_activate(peer);
    } else {
        ask_for_frames(receive);
    }
}

/* Returns the number of bytes that it tried to read. */
static size_t pull_part(ucp_request_t *receive)
{
    size_t length = ucs_min(receive->message.wanted - receive->data.offset, PULL_MAX);
    ucp_peer_t *peer = receive->peer;
    uint64_t start = ucs_time_now();
    ucs_status_t status;
    ucs_reason_t why;

    status = peer->conn->ops->read_peer(peer->conn, receive->data.bytes + receive->data.offset,
                                        receive->message.remote_address + receive->data.offset,
                                        length, receive->message.stamp, &why);
    if (status != UCS_OK) {
        /* The sender settles it: it sends the payload, or says that it has gone. */
        ucs_info("peer %016" PRIx64 ": copying through the lane: %s", peer->key.worker_id,
                 why.text);
        ucp_request_dequeue(receive);
        ask_for_frames(receive);
        return length;
    }

    peer->unframed_in += length;
    receive->data.offset += length;
    if (receive->data.offset == receive->message.wanted) {
        ucs_choice_record(&peer->rendezvous.choice, METHOD_COUNT, BY_READING, length,
                          ucs_time_now() - start);
        ucp_peer_reply_id(peer, UCP_FRAME_RNDV_DONE, receive->message.remote_id);
        ucp_request_complete(receive, UCS_OK);
    }
    return length;
}

static bool start_transfer(ucp_request_t *receive)
{
    uct_transfer_t transfer = {
        .kind = UCT_TRANSFER_READ_OFFER,
        .length = receive->message.wanted,
        .remote = receive->message.remote_address,
        .key = receive->message.key,
        .stamp = receive->message.stamp,
    };

    return ucp_direct_start(receive, transfer);
}

void ucp_rendezvous_transferred(ucp_request_t *receive, bool is_void)
{
    if (is_void) {
        ask_for_frames(receive);
        return;
    }
    receive->peer->unframed_in += receive->message.wanted;
    receive->data.offset = receive->message.wanted;
    ucp_peer_reply_id(receive->peer, UCP_FRAME_RNDV_DONE, receive->message.remote_id);
    ucp_request_complete(receive, UCS_OK);
}

bool ucp_rendezvous_can_pull(const ucp_peer_t *peer)
{
    return !TAILQ_EMPTY(&peer->rendezvous.pulls) && peer->channel.lane != NULL &&
           peer->direct.count < UCP_DIRECT_TRANSFERS_MAX && !awaits_trial(peer);
}

bool ucp_rendezvous_advance_pulls(ucp_peer_t *peer)
{
    size_t pulled = 0;

    while (pulled < UCP_FRAME_PAYLOAD_MAX && ucp_rendezvous_can_pull(peer)) {
        ucp_request_t *receive = TAILQ_FIRST(&peer->rendezvous.pulls);
        bool has_device = peer->conn->ops->transfer != NULL;

        if (has_device && start_transfer(receive)) {
            pulled++;
        } else if (has_device || ucp_request_involves_gpu(receive) ||
                   (receive->data.offset == 0 && prefers_frames(peer))) {
            ucp_request_dequeue(receive);
            ask_for_frames(receive);
            pulled++;
        } else {
            pulled += pull_part(receive);
        }
    }
    return pulled != 0;
}

/* NULL if it has ended here, and its frames are to be dropped. */
static ucp_request_t *find_receive(const ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_request_t *receive = ucp_request_find(peer, frame->named.id);

    return receive != NULL && receive->kind == UCP_REQUEST_RECEIVE ? receive : NULL;
}

static void finish_receive(ucp_request_t *receive, ucs_status_t status)
{
    ucp_peer_rendezvous_t *state = &receive->peer->rendezvous;

    /* Compare like with like: only a payload that could have been read is timed. */
    if (is_readable(receive)) {
        uint64_t now = ucs_time_now();

        if (status == UCS_OK) {
            ucs_choice_record(&state->choice, METHOD_COUNT, BY_FRAMES, receive->message.wanted,
                              now - state->busy_since);
        }
        state->busy_since = now;
        state->timed_receives--;
    }
    ucp_request_complete(receive, status);
}

void ucp_rendezvous_handle_abort(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                 UCS_UNUSED const void *payload)
{
    ucp_request_t *receive = find_receive(peer, frame);

    if (receive != NULL) {
        finish_receive(receive, UCS_ERR_CONNECTION_RESET);
    }
}

static ucp_request_t *find_receive_with_room(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_request_t *receive = find_receive(peer, frame);

    if (receive != NULL &&
        ucp_frame_length(&frame->frame) > receive->message.wanted - receive->data.offset) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent more than was asked for");
        return NULL;
    }
    return receive;
}

void ucp_rendezvous_data_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    ucp_request_t *receive = find_receive_with_room(peer, frame);

    if (receive == NULL) {
        return;
    }
    ucp_request_unpack(receive, payload, ucp_frame_length(&frame->frame));
    if (receive->data.offset == receive->message.wanted) {
        finish_receive(receive, UCS_OK);
    }
}

bool ucp_rendezvous_data_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    const ucp_request_t *receive = find_receive_with_room(peer, frame);

    return receive == NULL || ucp_data_has_spans(&receive->data);
}

size_t ucp_rendezvous_data_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                                 void **target)
{
    ucp_request_t *receive = find_receive(peer, frame);

    if (receive == NULL || !ucp_data_has_spans(&receive->data)) {
        return 0;
    }
    return ucp_data_span(&receive->data, receive->data.offset + offset, target);
}

void ucp_rendezvous_data_end(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_request_t *receive = find_receive_with_room(peer, frame);

    if (receive == NULL) {
        return;
    }
    receive->data.offset += ucp_frame_length(&frame->frame);
    if (receive->data.offset == receive->message.wanted) {
        finish_receive(receive, UCS_OK);
    }
}
