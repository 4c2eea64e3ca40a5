/*
 * Small sends past the receiver's budget. The sender keeps a copy, announces it and completes the
 * send, because programs rely on small sends not blocking. The receiver fetches the payload when
 * it matches. A sender that is closing pushes what is left, so that no completed send is lost.
 *
 * A message counts against UCP_PARKED_PER_PEER until it is matched, pushed or not, which also
 * bounds what pushing can cost the receiver.
 */
#ifndef UCP_PARKED_H
#define UCP_PARKED_H

#include <ucp/channel/frame.h>
#include <ucp/core/types.h>

#include <stdbool.h>

#define UCP_PARKED_PER_PEER   (8 * UCS_MIB)
#define UCP_PARKED_PER_WORKER (64 * UCS_MIB)

typedef struct ucp_parked ucp_parked_t;

typedef struct ucp_peer_parked {
    ucp_parked_t *sent; /* by id, and in order */
    ucp_parked_t *next_to_push;
    ucp_parked_t *received; /* by id */
    uint64_t last_id;
    uint64_t pushed_position; /* in the channel, after the last payload that was sent */
    uint32_t sent_cost;
    uint32_t received_cost;
    uint32_t unsent;
} ucp_peer_parked_t;

/** Whether the limits allow one more message of @a length. */
bool ucp_parked_has_room(const ucp_peer_t *peer, size_t length);

/** Keeps a copy of @a payload. Returns its id, or 0 when out of memory. */
uint64_t ucp_parked_keep(ucp_peer_t *peer, const void *payload, size_t length);

/** Starts to push every payload. Returns true once all are in the channel. */
bool ucp_parked_push_all(ucp_peer_t *peer);
void ucp_parked_advance(ucp_peer_t *peer);

bool ucp_parked_has_unsent(const ucp_peer_t *peer);

/** Notes an announcement. Returns NULL if it broke the peer. The caller owns the record. */
ucp_parked_t *ucp_parked_expect(ucp_peer_t *peer, uint64_t id, uint64_t length);

/** Fetches the payload into @a receive, and takes over the record. */
void ucp_parked_receive(ucp_request_t *receive, ucp_peer_t *peer, ucp_parked_t *parked);

/** Frees a record that was never matched, after its peer has ended. */
void ucp_parked_discard(ucp_peer_t *peer, ucp_parked_t *parked);

/** The receives that were fetching have been ended. */
void ucp_parked_forget_requests(ucp_peer_t *peer);

/** For a peer that has ended. Payloads that it pushed can still be received. */
void ucp_parked_cleanup(ucp_peer_t *peer);

void ucp_parked_handle_fetch(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_parked_handle_data(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

#endif
