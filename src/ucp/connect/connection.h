/*
 * A connection: what a client and a listener make of one accepted request.
 *
 * Each end is a peer of its own with one endpoint, so connections between the same two workers
 * share nothing. The ends know each other by random aliases and a secret that are theirs alone.
 * After the introduction the client races the lanes as for any peer, and the socket goes on as the
 * sideline.
 */
#ifndef UCP_CONNECTION_H
#define UCP_CONNECTION_H

#include "intro.h"

#include <ucp/core/peer.h>

#include <uct/api/socket.h>

/* The number of a connection's endpoint, at both ends. */
#define UCP_CONNECTION_ORDINAL 1

#define UCP_PEER_CLOSED_ENDPOINT "the peer closed its endpoint"

/* What one end has said, on the channel, about its leaving. */
typedef struct ucp_farewell {
    bool closed; /* its program has closed the endpoint */
    bool done;   /* it needs nothing more from the other end */
} ucp_farewell_t;

typedef struct ucp_connection {
    ucp_peer_t *peer;
    bool is_client;
    uct_ip_t local;
    uct_ip_t remote;
    uint32_t socket_megabits; /* at the client: 0 unless the server allows data on the socket */
    struct ucp_call *call;    /* at the client, until the listener has answered */
    ucs_timer_t watch;        /* until there is a lane, and after the close */

    bool ep_closed;
    uint64_t closed_at;
    ucp_farewell_t said;
    ucp_farewell_t heard;
} ucp_connection_t;

/* connection.c */

/** Makes the peer of one end, with a fresh alias. It counts as started, and so it queues. */
ucs_status_t ucp_connection_create(ucp_worker_t *worker, bool is_client, ucp_peer_t **peer_p,
                                   ucs_reason_t *why);

/** Wraps @a fd, as uct_socket_adopt() does, and notes its local address. */
uct_conn_t *ucp_connection_adopt(ucp_connection_t *connection, int fd, bool connected,
                                 ucs_reason_t *why);

/** Breaks the peer with an error that names the socket. */
void ucp_connection_fail(ucp_connection_t *connection, ucs_status_t status, const char *cause);

void ucp_connection_watch(ucp_connection_t *connection);

/** For a peer that is ending. */
void ucp_connection_stop(ucp_connection_t *connection);

/** Whether the channel has ever had a lane. */
static inline bool ucp_connection_is_established(const ucp_connection_t *connection)
{
    return connection->peer->lane_serial != 0;
}

/* client.c */

/** Calls the listener that @a params names. A later failure ends the peer. */
ucs_status_t ucp_connection_call(ucp_worker_t *worker, const ucp_ep_params_t *params,
                                 ucp_peer_t **peer_p, ucs_reason_t *why);

/** The socket of a call that is under way, or NULL. */
uct_conn_t *ucp_connection_call_socket(const ucp_connection_t *connection);
void ucp_connection_end_call(ucp_connection_t *connection);

/* server.c */

/** Accepts @a request on @a worker, and releases it even on failure. */
ucs_status_t ucp_connection_accept(ucp_worker_t *worker, ucp_conn_request_h request,
                                   ucp_peer_t **peer_p, ucs_reason_t *why);

/* parting.c */

void ucp_connection_note_ep_closed(ucp_connection_t *connection);

/** Takes an EP_ABORT frame that names @a ordinal. */
void ucp_connection_hear(ucp_connection_t *connection, uint32_t ordinal);

/** Whether letting go now would lose nothing that this side has sent or is receiving. */
bool ucp_connection_only_awaits_other(const ucp_connection_t *connection);

/** For a connection that is parting, in each advance. In the end it breaks the peer. */
void ucp_connection_part(ucp_connection_t *connection);

#endif
