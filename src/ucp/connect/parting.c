/*
 * The end of a connection. Each side has two things to say, in order with its data:
 *
 *   CLOSED  my program has closed the endpoint. It fails the other endpoint.
 *   DONE    my endpoint is closed or failed, all my completed sends are out, and no transfer of
 *           mine is under way. A CLOSED takes back an earlier DONE.
 *
 * A side lets go once both have said DONE, which takes neither program. Until then a send that
 * waits for its receive keeps the connection, but only while one program has its endpoint open.
 * A side that has closed and is done waits for the other for no longer than LINGER.
 */
#include "connection.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>

/* Both travel as EP_ABORT, which names the endpoint for CLOSED and no endpoint for DONE. */
#define DONE_ORDINAL 0

void ucp_connection_note_ep_closed(ucp_connection_t *connection)
{
    ucp_peer_t *peer = connection->peer;

    peer->parting = true;
    connection->ep_closed = true;
    connection->closed_at = ucs_loop_now(&peer->worker->loop);
    ucp_connection_watch(connection);
    /* With nothing to deliver, a client takes its request back. */
    if (connection->call != NULL && peer->channel.queued == 0) {
        ucp_connection_end_call(connection);
        ucp_connection_fail(connection, UCS_ERR_CANCELED, "the endpoint is closed");
    }
    ucp_peer_activate(peer);
}

void ucp_connection_hear(ucp_connection_t *connection, uint32_t ordinal)
{
    ucp_ep_t *ep = ucp_ep_find(connection->peer, UCP_CONNECTION_ORDINAL);

    connection->peer->parting = true;
    connection->heard.done = ordinal == DONE_ORDINAL;
    connection->heard.closed |= ordinal != DONE_ORDINAL;
    if (ep != NULL) {
        ucp_ep_fail(ep, UCS_ERR_CONNECTION_RESET);
    }
    ucp_peer_activate(connection->peer);
}

/* A send that has found its receive shows as that receive, at the other side. */
static bool has_transfers(const ucp_connection_t *connection)
{
    bool sends_count = !connection->said.closed || !connection->heard.closed;
    const ucp_request_t *request;

    TAILQ_FOREACH (request, &connection->peer->transfers, roster_link) {
        if (sends_count || request->kind != UCP_REQUEST_SEND) {
            return true;
        }
    }
    return false;
}

bool ucp_connection_only_awaits_other(const ucp_connection_t *connection)
{
    const ucp_peer_t *peer = connection->peer;

    return connection->said.done && !has_transfers(connection) &&
           ucp_peer_has_delivered(peer, peer->channel.queued);
}

void ucp_connection_part(ucp_connection_t *connection)
{
    ucp_peer_t *peer = connection->peer;

    /* The other program may release its memory on the news, so the device must have finished. */
    if (!TAILQ_EMPTY(&peer->direct.draining) || !ucp_parked_push_all(peer)) {
        return;
    }
    if (connection->ep_closed && !connection->said.closed) {
        connection->said = (ucp_farewell_t){.closed = true};
        ucp_ep_send_abort(peer, UCP_CONNECTION_ORDINAL);
    }
    if (has_transfers(connection)) {
        return;
    }
    if (!connection->said.done) {
        connection->said.done = true;
        ucp_ep_send_abort(peer, DONE_ORDINAL);
    } else if (connection->heard.done && ucp_peer_has_delivered(peer, peer->channel.queued)) {
        ucp_connection_fail(connection, UCS_ERR_CONNECTION_RESET,
                            connection->heard.closed ? UCP_PEER_CLOSED_ENDPOINT
                                                     : "the endpoint is closed");
    }
}
