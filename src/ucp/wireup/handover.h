/*
 * A connection's own socket as a candidate for its lane. Behind NAT it may be the only path.
 *
 * It is the sideline meanwhile, so it is proven and selected by notes, and it stays the sideline if
 * it loses. It needs no MAC, because the secret itself came over it.
 *
 *   client                          server
 *   PROBE, padded           --->
 *                           <---    ECHO, padded         the lane is proven
 *   SELECT                  --->                         the client's last note
 *                           <---    ACCEPT               the server's last; frames follow
 */
#ifndef UCP_HANDOVER_H
#define UCP_HANDOVER_H

#include "dial.h"
#include "line.h"

/** Returns false unless this side is a client, and both ends allow data on the socket. */
bool ucp_handover_make_candidate(const ucp_peer_t *peer, ucp_candidate_t *candidate);

/** Starts the proof. Returns the socket, which stays the sideline's, or NULL if it is gone. */
uct_conn_t *ucp_handover_probe(ucp_peer_t *peer);

void ucp_handover_select(ucp_peer_t *peer, const ucp_greeting_t *fields);

/** Takes a note from the socket, whose @a line may be gone after. Returns false for a bad one. */
bool ucp_handover_noted(ucp_peer_t *peer, ucp_line_t *line, const ucp_note_t *note);

/** The socket is about to be closed. */
void ucp_handover_cancel(ucp_peer_t *peer);

#endif
