/*
 * Streams: what the rest of the layer calls.
 *
 * Bytes go straight to the receive that waits for them. The rest are kept as chunks, which hold
 * their credit until they are read. So an unread stream stops its sender, as a socket does.
 */
#ifndef UCP_STREAM_INTERNAL_H
#define UCP_STREAM_INTERNAL_H

#include <ucp/channel/frame.h>
#include <ucp/core/types.h>

#include <stdbool.h>

/* The payload of one frame. */
typedef struct ucp_stream_chunk {
    TAILQ_ENTRY(ucp_stream_chunk) link;
    ucp_peer_t *peer; /* referenced; the sender */
    size_t length;
    size_t offset; /* of the first unread byte */
    bool holds_credit;
    void *spare; /* so that a pointer to the chunk always fits before the unread bytes */
    char bytes[];
} ucp_stream_chunk_t;

typedef TAILQ_HEAD(ucp_stream_chunk_list, ucp_stream_chunk) ucp_stream_chunk_list_t;

/* An endpoint's stream, both ways. */
typedef struct ucp_stream {
    ucp_request_list_t sends;
    ucp_request_list_t receives; /* roster */
    ucp_stream_chunk_list_t chunks;
    size_t unread;
    bool landing;        /* a frame is on its way into the first receive */
    ucp_ep_list_t *list; /* the worker's list that it is on, or NULL */
    TAILQ_ENTRY(ucp_ep) link;
} ucp_stream_t;

typedef struct ucp_worker_streams {
    ucp_ep_list_t ready;            /* they have news for ucp_stream_worker_poll() */
    ucp_ep_list_t unclaimed;        /* they would, but the user has yet to make them */
    ucp_stream_chunk_list_t handed; /* to the user, and not yet given back */
} ucp_worker_streams_t;

/* send.c */

/** Tries the first send of its endpoint's stream. Returns true if it has left the queue. */
bool ucp_stream_issue(ucp_request_t *send);

/* arrival.c */

void ucp_stream_frame_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
bool ucp_stream_frame_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame);
size_t ucp_stream_frame_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                              void **target);
void ucp_stream_frame_end(ucp_peer_t *peer, const ucp_any_frame_t *frame);

/** Forgets the frame that an ending peer was in the middle of. */
void ucp_stream_drop_arrival(ucp_peer_t *peer);

/* receive.c */

/**
 * Takes a waiting receive off its endpoint. Returns false if it is over, or if a frame is landing
 * in it: it then ends as cancelled with that frame.
 */
bool ucp_stream_withdraw(ucp_request_t *receive);

/* stream.c */

void ucp_streams_init(ucp_worker_streams_t *streams);

/** Frees the chunks that the user kept, after all peers have ended. */
void ucp_streams_cleanup(ucp_worker_streams_t *streams);

void ucp_stream_init(ucp_stream_t *stream);

/** Ends the waiting receives. What has arrived can still be read. */
void ucp_stream_end_receives(ucp_ep_t *ep, ucs_status_t status);

/** Cancels the waiting receives and drops what has arrived. The sends go on. */
void ucp_stream_close(ucp_ep_t *ep);

/** Puts @a ep on the worker's list where it belongs, or on none if all is read. */
void ucp_stream_list_if_unread(ucp_ep_t *ep);
void ucp_stream_unlist(ucp_ep_t *ep);

/** Charges the credit, which must cover it. Returns NULL if that broke the peer. */
ucp_stream_chunk_t *ucp_stream_chunk_create(ucp_peer_t *peer, size_t length);
void ucp_stream_chunk_return_credit(ucp_stream_chunk_t *chunk);
void ucp_stream_chunk_destroy(ucp_stream_chunk_t *chunk);

/** Moves unread bytes to the waiting receives, and completes those that have enough. */
void ucp_stream_feed_receives(ucp_ep_t *ep);

/** Completes @a receive, which has just taken bytes, if it wants no more. */
void ucp_stream_complete_if_served(ucp_request_t *receive);

/** How far @a length more bytes would take @a receive past a whole element. 0 with WAITALL. */
size_t ucp_stream_excess(const ucp_request_t *receive, size_t length);

#endif
