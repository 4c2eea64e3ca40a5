/* The bytes that wait on an endpoint, and the receives that wait for them. */
#include "stream.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>
#include <ucp/proto/flow.h>

_Static_assert(sizeof(ucp_stream_chunk_t) <= UCS_BUFFER_HEADROOM, "credits assume this overhead");

ucp_stream_chunk_t *ucp_stream_chunk_create(ucp_peer_t *peer, size_t length)
{
    size_t cost = ucp_credit_cost(length);
    ucp_stream_chunk_t *chunk = ucs_buffer_get(&peer->worker->buffers, cost);

    if (chunk == NULL) {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for a stream's bytes");
        return NULL;
    }
    *chunk = (ucp_stream_chunk_t){.peer = peer, .length = length, .holds_credit = true};
    ucp_peer_ref(peer);
    ucp_flow_charge(peer, UCP_ACCOUNT_STREAM, cost, true);
    return chunk;
}

void ucp_stream_chunk_return_credit(ucp_stream_chunk_t *chunk)
{
    if (chunk->holds_credit) {
        chunk->holds_credit = false;
        ucp_flow_release(chunk->peer, UCP_ACCOUNT_STREAM, ucp_credit_cost(chunk->length));
    }
}

void ucp_stream_chunk_destroy(ucp_stream_chunk_t *chunk)
{
    ucp_peer_t *peer = chunk->peer;

    ucp_stream_chunk_return_credit(chunk);
    ucs_buffer_put(&peer->worker->buffers, chunk, ucp_credit_cost(chunk->length));
    ucp_peer_unref(peer);
}

static void destroy_chunks(ucp_stream_chunk_list_t *list)
{
    ucp_stream_chunk_t *next;

    for (ucp_stream_chunk_t *chunk = TAILQ_FIRST(list); chunk != NULL; chunk = next) {
        next = TAILQ_NEXT(chunk, link);
        ucp_stream_chunk_destroy(chunk);
    }
    TAILQ_INIT(list);
}

void ucp_streams_init(ucp_worker_streams_t *streams)
{
    TAILQ_INIT(&streams->ready);
    TAILQ_INIT(&streams->unclaimed);
    TAILQ_INIT(&streams->handed);
}

void ucp_streams_cleanup(ucp_worker_streams_t *streams)
{
    destroy_chunks(&streams->handed);
}

void ucp_stream_init(ucp_stream_t *stream)
{
    TAILQ_INIT(&stream->sends);
    TAILQ_INIT(&stream->receives);
    TAILQ_INIT(&stream->chunks);
}

void ucp_stream_unlist(ucp_ep_t *ep)
{
    if (ep->stream.list != NULL) {
        TAILQ_REMOVE(ep->stream.list, ep, stream.link);
        ep->stream.list = NULL;
    }
}

void ucp_stream_list_if_unread(ucp_ep_t *ep)
{
    ucp_worker_streams_t *streams = &ep->worker->streams;
    ucp_ep_list_t *list = ep->unclaimed ? &streams->unclaimed : &streams->ready;

    if (ep->stream.unread == 0) {
        ucp_stream_unlist(ep);
    } else if (ep->stream.list != list) {
        ucp_stream_unlist(ep);
        ep->stream.list = list;
        TAILQ_INSERT_TAIL(list, ep, stream.link);
    }
}

void ucp_stream_end_receives(ucp_ep_t *ep, ucs_status_t status)
{
    ep->stream.landing = false;
    ucp_requests_complete(&ep->stream.receives, status);
}

void ucp_stream_close(ucp_ep_t *ep)
{
    ucp_stream_end_receives(ep, UCS_ERR_CANCELED);
    destroy_chunks(&ep->stream.chunks);
    ep->stream.unread = 0;
    ucp_stream_unlist(ep);
}

static void read_chunks(ucp_stream_t *stream, ucp_request_t *receive, size_t length)
{
    stream->unread -= length;
    while (length > 0) {
        ucp_stream_chunk_t *chunk = TAILQ_FIRST(&stream->chunks);
        size_t part = ucs_min(length, chunk->length - chunk->offset);

        ucp_request_unpack(receive, chunk->bytes + chunk->offset, part);
        chunk->offset += part;
        length -= part;
        if (chunk->offset == chunk->length) {
            TAILQ_REMOVE(&stream->chunks, chunk, link);
            ucp_stream_chunk_destroy(chunk);
        }
    }
}

void ucp_stream_complete_if_served(ucp_request_t *receive)
{
    if (receive->data.offset == receive->data.length || receive->result != UCS_OK ||
        (receive->data.offset != 0 && ucp_stream_excess(receive, 0) == 0 &&
         !receive->stream.waits_for_all)) {
        ucp_request_complete(receive, UCS_OK);
    }
}

size_t ucp_stream_excess(const ucp_request_t *receive, size_t length)
{
    return receive->stream.waits_for_all
               ? 0
               : (receive->data.offset + length) % receive->stream.element_size;
}

void ucp_stream_feed_receives(ucp_ep_t *ep)
{
    ucp_stream_t *stream = &ep->stream;
    ucp_request_t *receive;

    while (!stream->landing && (receive = TAILQ_FIRST(&stream->receives)) != NULL) {
        size_t length = ucs_min(stream->unread, receive->data.length - receive->data.offset);
        size_t excess = ucp_stream_excess(receive, length);

        /* A first element's start is taken: left unread, it would hold up the rest's credit. */
        read_chunks(stream, receive, excess < length ? length - excess : length);
        ucp_stream_complete_if_served(receive);
        if (receive == TAILQ_FIRST(&stream->receives)) {
            break;
        }
    }
    if (stream->unread == 0) {
        ucp_stream_unlist(ep);
    }
}
