/*
 * A second connection to a peer, for lanes that cannot do everything by themselves. It carries no
 * data, so TLS does not restrict it.
 *
 * While such a lane is dialled, the sideline carries its questions: for the far end of a queue
 * pair, and for what has arrived there. Afterwards one over TCP stays, as a tether: the peer's
 * kernel closes it when the process ends, and answers on it while the process is only stopped.
 */
#ifndef UCP_SIDELINE_H
#define UCP_SIDELINE_H

#include "dial.h"
#include "line.h"

/** Carries the attempt's question, if it has one. Dials the sideline on first need. */
void ucp_sideline_assist(ucp_attempt_t *attempt);

/** Lets the next need dial the sideline, even if that has been done before. */
void ucp_sideline_allow_dial(ucp_peer_t *peer);

/** Gives up a line on @a device, so that the next need dials another. */
void ucp_sideline_note_outage(ucp_peer_t *peer, const uct_device_t *device);

/** Whether a dial of it after the first lane has found the peer's host without the worker. */
bool ucp_sideline_was_refused(const ucp_peer_t *peer);

/**
 * Takes over a sideline that the peer dialled: for its first lane, or for a later dial. Returns
 * false, and does not, when out of memory.
 */
bool ucp_sideline_accept(ucp_peer_t *peer, uct_conn_t *conn, bool is_later);

/** The same for a connection's own socket, at either end. */
bool ucp_sideline_take_socket(ucp_peer_t *peer, uct_conn_t *socket);

/** That socket and its line, or NULL once it is closed or is the lane. */
uct_conn_t *ucp_sideline_socket(const ucp_peer_t *peer);
ucp_line_t *ucp_sideline_socket_line(const ucp_peer_t *peer);

/** Gives that socket up, to be the lane. */
uct_conn_t *ucp_sideline_yield_socket(ucp_peer_t *peer);

/** Drops what the channel's new lane has no use for. */
void ucp_sideline_settle(ucp_peer_t *peer);

void ucp_sideline_close(ucp_peer_t *peer);

bool ucp_sideline_is_open(const ucp_peer_t *peer);
bool ucp_sideline_is_tethered(const ucp_peer_t *peer);

/** Whether it is open, or at least the peer's kernel has taken it. */
bool ucp_sideline_has_reached(const ucp_peer_t *peer);

/** How much of a lane's @a silence a stopped peer does not explain. Call it regularly. */
uint64_t ucp_sideline_excuse(ucp_peer_t *peer, uint64_t silence);

#endif
