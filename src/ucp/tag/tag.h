/* Tagged messages: what the rest of the layer calls. */
#ifndef UCP_TAG_INTERNAL_H
#define UCP_TAG_INTERNAL_H

#include <ucp/channel/frame.h>
#include <ucp/core/types.h>

#include <stdbool.h>

/* send.c */

/** Tries the first send of its endpoint's queue. Returns true if it has left the queue. */
bool ucp_tag_issue(ucp_request_t *send);

/* arrival.c */

/** Gives @a receive a message that was kept, and frees the message. */
void ucp_tag_take_message(ucp_request_t *receive, ucp_message_t *message);

/** Forgets the message that an ending peer was in the middle of. */
void ucp_tag_drop_arrival(ucp_peer_t *peer);

/** Frees every kept message, after all peers have ended. */
void ucp_tag_drop_unexpected(ucp_worker_t *worker);

void ucp_tag_handle_announce(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_eager_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
size_t ucp_eager_take_run(ucp_peer_t *peer, const char *data, size_t length);
bool ucp_eager_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame);
size_t ucp_eager_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                       void **target);
void ucp_eager_end(ucp_peer_t *peer, const ucp_any_frame_t *frame);

#endif
