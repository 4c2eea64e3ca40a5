/*
 * Active messages: what the rest of the layer calls.
 *
 * One that arrives waits in its peer's queue, holding credit, until a progress call runs its
 * handler. So the service thread can take it in, and a handler may call anything.
 */
#ifndef UCP_AM_INTERNAL_H
#define UCP_AM_INTERNAL_H

#include <ucp/channel/frame.h>
#include <ucp/core/types.h>
#include <ucp/core/upcall.h>

typedef struct ucp_am_message ucp_am_message_t;
typedef TAILQ_HEAD(ucp_am_message_list, ucp_am_message) ucp_am_message_list_t;

/* At most one of the callbacks is set. */
typedef struct ucp_am_handler {
    ucp_am_recv_callback_t callback;
    ucp_am_callback_t old_callback;
    void *arg;
    bool warned_of_absence;
} ucp_am_handler_t;

typedef struct ucp_worker_am {
    ucp_am_handler_t *handlers; /* by id */
    unsigned handler_count;
    size_t alignment;             /* of each message's data */
    size_t fetched_bytes;         /* taken by fetched messages that wait for their handler */
    ucp_am_message_list_t handed; /* to a handler, and not yet given back */
} ucp_worker_am_t;

typedef struct ucp_peer_am {
    ucp_am_message_list_t queue;
    size_t queue_length;
    ucp_upcall_t upcall;        /* scheduled while the first of the queue is whole */
    bool holds_errors;          /* an endpoint's error callback waits for the queue */
    ucp_am_message_t *arriving; /* it waits for its AM_DATA frame */
} ucp_peer_am_t;

/* send.c */

/** Tries the first send of its endpoint's queue. Returns true if it has left the queue. */
bool ucp_am_issue(ucp_request_t *send);

/* arrival.c */

void ucp_am_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
size_t ucp_am_take_run(ucp_peer_t *peer, const char *data, size_t length);
void ucp_am_handle_announce(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_am_data_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
bool ucp_am_data_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame);
size_t ucp_am_data_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                         void **target);
void ucp_am_data_end(ucp_peer_t *peer, const ucp_any_frame_t *frame);

/** Forgets the message that an ending peer was in the middle of. */
void ucp_am_drop_arrival(ucp_peer_t *peer);

/* delivery.c */

/** Logs why it fails. Allocates nothing. */
ucs_status_t ucp_am_init(ucp_worker_am_t *am, const ucp_worker_params_t *params);

void ucp_am_peer_init(ucp_peer_am_t *am);

/** Whether messages for @a ep still wait. Its error callback is then scheduled again later. */
bool ucp_am_holds_error(ucp_ep_t *ep);

/** Frees the handlers and every message, after all peers have ended. */
void ucp_am_cleanup(ucp_worker_t *worker);

#endif
