/*
 * Put, get and atomics: what the rest of the layer calls.
 *
 * The target applies each frame as it arrives and keeps nothing, so the channel's order is the
 * order of effect, and its acknowledgement means "applied".
 */
#ifndef UCP_RMA_INTERNAL_H
#define UCP_RMA_INTERNAL_H

#include <ucp/channel/frame.h>
#include <ucp/core/types.h>

#include <stdbool.h>

/* issue.c */

/** Tries the first operation of its endpoint's RMA queue. Returns true if it has left the queue. */
bool ucp_rma_issue(ucp_request_t *request);

/* bulk.c */

/**
 * A write's completion does not say that the target's CPU sees it. The acknowledgement of a frame
 * that follows it does, so this queues one if any completed put lacks it.
 */
void ucp_rma_follow_direct_puts(ucp_ep_t *ep);

/** The lane's device has finished a put or get. */
void ucp_rma_transferred(ucp_request_t *request);

void ucp_rma_handle_key_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_rma_handle_key_grant(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/* replies.c */

void ucp_rma_handle_refused(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_rma_reply_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
bool ucp_rma_reply_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame);
size_t ucp_rma_reply_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                           void **target);
void ucp_rma_reply_end(ucp_peer_t *peer, const ucp_any_frame_t *frame);

/* striped.c */

/** For a STRIPED put or get that ends, however it does. */
void ucp_rma_withdraw_striped(ucp_request_t *request);

void ucp_rma_handle_put_offer(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_rma_handle_put_cancel(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_rma_handle_put_done(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/* target.c */

void ucp_rma_handle_get(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_rma_handle_atomic(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_put_frame_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
bool ucp_put_frame_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame);
size_t ucp_put_frame_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                           void **target);

#endif
