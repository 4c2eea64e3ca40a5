/* The sender's half of a rendezvous. */
#include "rendezvous.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>

/* Small enough to stay in the cache between packing and sending. */
#define PACKED_FRAGMENT (64 * UCS_KIB)

bool ucp_rendezvous_await_answer(ucp_request_t *send)
{
    ucp_request_enrol(send, &send->peer->transfers);
    return ucp_rendezvous_await_fetch(send);
}

bool ucp_rendezvous_await_fetch(ucp_request_t *send)
{
    ucp_request_dequeue(send);
    send->message.remote_id = 0;
    send->message.loan = NULL;
    return ucp_request_assign_id(send);
}

/* The receiver reads it by its device if it has a key, and else pulls it. */
static void offer_gpu_memory(ucp_request_t *send, ucp_offer_t *offer)
{
    ucp_peer_t *peer = send->peer;

    if (peer->conn == NULL || !peer->wireup.takes_gpu_frames) {
        return;
    }
    offer->address = UCP_OFFER_IN_GPU;
    if (send->data.length > UCP_FRAME_PAYLOAD_SMALL && peer->conn->ops->open_gpu != NULL &&
        (send->message.loan = ucp_loan_open(send, peer->conn, &peer->rendezvous.loans)) != NULL) {
        send->flags |= UCP_REQUEST_OFFERED;
        offer->address |= (uintptr_t)send->data.bytes;
        offer->key = send->message.loan->memory.key;
        offer->stamp = peer->conn->revocations;
    }
}

void ucp_rendezvous_offer(ucp_request_t *send, ucp_offer_t *offer)
{
    uct_conn_t *conn = send->peer->conn;
    ucp_loan_t *loan;

    *offer = (ucp_offer_t){.send_id = send->id, .length = send->data.length};
    if (ucp_data_is_gpu(&send->data)) {
        offer_gpu_memory(send, offer);
    }
    if (!ucp_data_is_contiguous(&send->data)) {
        return;
    }
    offer->key = UCP_OFFER_IN_PIECES;
    /* Only a lane that can revoke the offer may carry an address. */
    if (conn == NULL || conn->ops->revoke == NULL) {
        return;
    }
    if (conn->ops->offer != NULL) {
        if (send->data.length <= UCP_FRAME_PAYLOAD_SMALL ||
            (loan = ucp_loan_open(send, conn, &send->peer->rendezvous.loans)) == NULL) {
            return;
        }
        send->message.loan = loan;
        offer->key = loan->memory.key;
    }
    send->flags |= UCP_REQUEST_OFFERED;
    offer->address = (uintptr_t)send->data.bytes;
    offer->stamp = conn->revocations;
}

/* NULL if it was aborted, or the peer has answered it before. */
static ucp_request_t *find_unanswered(const ucp_peer_t *peer, uint64_t id)
{
    ucp_request_t *send = ucp_request_find(peer, id);

    return send != NULL && send->kind == UCP_REQUEST_SEND && send->message.remote_id == 0 ? send
                                                                                          : NULL;
}

static void end_unanswered(ucp_peer_t *peer, uint64_t id, ucs_status_t status)
{
    ucp_request_t *send = find_unanswered(peer, id);

    if (send != NULL && status == UCS_OK && (send->flags & UCP_REQUEST_OFFERED) &&
        !(send->flags & (UCP_REQUEST_STRIPED | UCP_REQUEST_GPU_PULLED))) {
        peer->unframed_out += send->data.length;
        if (ucp_data_is_gpu(&send->data) && send->message.loan != NULL) {
            ucp_gpu_note_transfer(peer, send->message.loan->memory.handle, send->data.length);
        }
    }
    ucp_loan_close(peer, id, send);
    if (send != NULL) {
        ucp_request_complete(send, status);
    }
}

void ucp_rendezvous_handle_done(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                UCS_UNUSED const void *payload)
{
    end_unanswered(peer, frame->named.id, UCS_OK);
}

void ucp_rendezvous_handle_refused(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                   UCS_UNUSED const void *payload)
{
    int32_t status = frame->reply.status;

    end_unanswered(peer, frame->reply.request_id,
                   status < 0 && status > UCS_ERR_LAST ? (ucs_status_t)status : UCS_ERR_REJECTED);
}

void ucp_rendezvous_handle_ready(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                 UCS_UNUSED const void *payload)
{
    ucp_request_t *send = find_unanswered(peer, frame->ready.send_id);

    ucp_loan_close(peer, frame->ready.send_id, send);
    if (send == NULL) {
        ucp_peer_reply_id(peer, UCP_FRAME_RNDV_ABORT, frame->ready.receive_id);
    } else if (frame->ready.receive_id == 0 || frame->ready.length == 0 ||
               frame->ready.length > send->data.length || send->data.offset != 0) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer asked for more than was announced");
    } else {
        send->message.remote_id = frame->ready.receive_id;
        send->message.wanted = frame->ready.length;
        ucp_request_enqueue(send, &peer->rendezvous.sends);
    }
}

static void abort_send(ucp_request_t *send, ucs_status_t status)
{
    if (send->queue != NULL) {
        ucp_peer_reply_id(send->peer, UCP_FRAME_RNDV_ABORT, send->message.remote_id);
    }
    ucp_request_complete(send, status);
}

/* These return false when the send has left the queue. */

static bool lend_fragment(ucp_request_t *send)
{
    size_t length = ucs_min(send->message.wanted - send->data.offset, UCP_FRAME_PAYLOAD_MAX);
    ucp_id_frame_t header = {ucp_frame(UCP_FRAME_RNDV_DATA, 0, length), send->message.remote_id};
    bool last = send->data.offset + length == send->message.wanted;

    send->flags |= UCP_REQUEST_LENT;
    ucp_channel_lend(&send->peer->channel, &header.frame, sizeof(header),
                     send->data.bytes + send->data.offset, send, last);
    send->data.offset += length;
    if (last) {
        ucp_request_dequeue(send);
    }
    return !last;
}

/* Each call of a generic datatype's `pack` makes one frame, and so one call of `unpack`. */
static bool pack_fragment(ucp_request_t *send)
{
    size_t room = ucs_min(send->message.wanted - send->data.offset, PACKED_FRAGMENT);
    size_t wanted = send->message.wanted - send->data.offset;
    ucs_buffers_t *buffers = &send->worker->buffers;
    ucp_id_frame_t header = {.id = send->message.remote_id};
    size_t length;
    char *packed;

    /* A truncating receiver may want part of an element, which the datatype cannot pack. */
    if (ucp_data_is_generic(&send->data)) {
        room = ucs_min(send->data.length - send->data.offset, PACKED_FRAGMENT);
    }
    packed = ucs_buffer_get(buffers, room);
    if (packed == NULL) {
        abort_send(send, UCS_ERR_NO_MEMORY);
        return false;
    }
    length = ucs_min(ucp_data_pack(&send->data, packed, room), wanted);
    if (length != 0) {
        header.frame = ucp_frame(UCP_FRAME_RNDV_DATA, 0, length);
        ucp_peer_send(send->peer, &header.frame, sizeof(header), packed);
    }
    ucs_buffer_put(buffers, packed, room);

    if (length == 0) {
        abort_send(send, send->data.status);
    } else if (length == wanted) {
        if (send->ep != NULL) {
            ucp_ep_note_sent(send->ep);
        }
        ucp_request_complete(send, send->peer->channel.error);
    }
    return length != 0 && length != wanted;
}

bool ucp_rendezvous_advance_sends(ucp_peer_t *peer)
{
    /* A fast reader never lets a backlog build, so that alone would not end the round. */
    uint64_t limit = peer->channel.queued + peer->channel.backlog_max;
    ucp_request_t *send = TAILQ_FIRST(&peer->rendezvous.sends);
    bool unhindered = true;

    while (send != NULL && peer->channel.queued < limit && ucp_channel_has_room(&peer->channel)) {
        ucp_request_t *next = TAILQ_NEXT(send, queue_link);

        if (ucp_data_is_generic(&send->data) && !peer->worker->in_user_call) {
            unhindered = false;
            send = next;
        } else if (!(ucp_data_is_contiguous(&send->data) ? lend_fragment(send)
                                                         : pack_fragment(send))) {
            send = next;
        }
    }
    return unhindered;
}

static void abort_offered(const ucp_request_list_t *roster, const ucp_ep_t *ep, ucs_status_t status)
{
    ucp_request_t *next;

    for (ucp_request_t *send = TAILQ_FIRST(roster); send != NULL; send = next) {
        next = TAILQ_NEXT(send, roster_link);
        if (send->ep == ep && send->kind == UCP_REQUEST_SEND && send->id != 0) {
            ucp_peer_revoke(ep->peer);
            abort_send(send, status);
        }
    }
}

void ucp_rendezvous_abort_sends(ucp_ep_t *ep, ucs_status_t status)
{
    abort_offered(&ep->peer->transfers, ep, status);
    abort_offered(&ep->operations, ep, status);
}
