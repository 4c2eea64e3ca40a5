/* A stream's frame arrives. Its endpoint may close meanwhile, so each step looks that up again. */
#include "stream.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>
#include <ucp/proto/flow.h>

/* The receive that takes all of the next @a length bytes, or NULL. */
static ucp_request_t *taker_of(const ucp_ep_t *ep, size_t length)
{
    ucp_request_t *receive = TAILQ_FIRST(&ep->stream.receives);

    if (receive == NULL || ep->stream.unread != 0 ||
        length > receive->data.length - receive->data.offset ||
        ucp_stream_excess(receive, length) != 0) {
        return NULL;
    }
    return receive;
}

/* Returns NULL if the bytes are for nobody, and then has charged for them. */
static ucp_ep_t *admit(ucp_peer_t *peer, const ucp_frame_t *frame)
{
    size_t cost = ucp_credit_cost(ucp_frame_length(frame));
    ucp_ep_t *ep;

    if (!ucp_flow_check(peer, UCP_ACCOUNT_STREAM, cost)) {
        return NULL;
    }
    ep = ucp_frame_length(frame) != 0 ? ucp_ep_for_stream(peer, frame->endpoint) : NULL;
    if (ep == NULL) {
        ucp_flow_charge(peer, UCP_ACCOUNT_STREAM, cost, false);
    }
    return ep;
}

static void keep(ucp_ep_t *ep, ucp_stream_chunk_t *chunk)
{
    ucp_worker_t *worker = ep->worker;
    ucp_peer_t *peer = chunk->peer;

    TAILQ_INSERT_TAIL(&ep->stream.chunks, chunk, link);
    ep->stream.unread += chunk->length;
    ucp_stream_feed_receives(ep);
    ucp_stream_list_if_unread(ep);

    /* A user with completions waiting is likely to post the receive that saves the next copy. */
    peer->channel.has_enough =
        ep->stream.unread != 0 && worker->in_user_call && worker->completed_count != 0;
}

/* An empty receive behind it needs no bytes to complete. */
static void finish_direct(ucp_ep_t *ep, ucp_request_t *receive)
{
    ucp_stream_complete_if_served(receive);
    ucp_stream_feed_receives(ep);
}

void ucp_stream_frame_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    size_t length = ucp_frame_length(&frame->frame);
    ucp_ep_t *ep = admit(peer, &frame->frame);
    ucp_stream_chunk_t *chunk;
    ucp_request_t *receive;

    if (ep == NULL) {
        return;
    }
    if ((receive = taker_of(ep, length)) != NULL) {
        ucp_flow_charge(peer, UCP_ACCOUNT_STREAM, ucp_credit_cost(length), false);
        ucp_request_unpack(receive, payload, length);
        finish_direct(ep, receive);
    } else if ((chunk = ucp_stream_chunk_create(peer, length)) != NULL) {
        ucs_copy(chunk->bytes, payload, length);
        keep(ep, chunk);
    }
}

bool ucp_stream_frame_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    size_t length = ucp_frame_length(&frame->frame);
    ucp_ep_t *ep = admit(peer, &frame->frame);
    const ucp_request_t *receive = ep != NULL ? taker_of(ep, length) : NULL;

    if (receive != NULL && ucp_data_has_spans(&receive->data)) {
        ucp_flow_charge(peer, UCP_ACCOUNT_STREAM, ucp_credit_cost(length), false);
        ep->stream.landing = true;
    } else if (ep != NULL) {
        peer->arriving_chunk = ucp_stream_chunk_create(peer, length);
    }
    return true;
}

size_t ucp_stream_frame_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                              void **target)
{
    const ucp_ep_t *ep;
    ucp_data_t *data;

    if (peer->arriving_chunk != NULL) {
        *target = peer->arriving_chunk->bytes + offset;
        return peer->arriving_chunk->length - offset;
    }
    ep = ucp_ep_partner(peer, frame->frame.endpoint);
    if (ep == NULL || !ep->stream.landing) {
        return 0;
    }
    data = &TAILQ_FIRST(&ep->stream.receives)->data;
    return ucp_data_span(data, data->offset + offset, target);
}

void ucp_stream_frame_end(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_ep_t *ep = ucp_ep_partner(peer, frame->frame.endpoint);
    ucp_stream_chunk_t *chunk = peer->arriving_chunk;

    if (ep == NULL) {
        ucp_stream_drop_arrival(peer);
    } else if (chunk != NULL) {
        peer->arriving_chunk = NULL;
        keep(ep, chunk);
    } else if (ep->stream.landing) {
        ucp_request_t *receive = TAILQ_FIRST(&ep->stream.receives);

        ep->stream.landing = false;
        receive->data.offset += ucp_frame_length(&frame->frame);
        finish_direct(ep, receive);
    }
}

void ucp_stream_drop_arrival(ucp_peer_t *peer)
{
    if (peer->arriving_chunk != NULL) {
        ucp_stream_chunk_destroy(peer->arriving_chunk);
        peer->arriving_chunk = NULL;
    }
}
