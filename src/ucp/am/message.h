/* An active message at its receiver, from its arrival until the user gives it up. */
#ifndef UCP_AM_MESSAGE_H
#define UCP_AM_MESSAGE_H

#include "am.h"

#include <ucp/proto/flow.h>

#include <ucs/datastruct/buffers.h>

#include <stdlib.h>
#include <string.h>

/* The user knows a message by its `data`, so the bytes before that point back to it. */
struct ucp_am_message {
    TAILQ_ENTRY(ucp_am_message) link;
    ucp_peer_t *peer; /* referenced */
    size_t size;      /* of this allocation */
    size_t length;    /* of the data */
    char *data;       /* a ucp_offer_t if it is announced */
    uint32_t credit;  /* that it still holds */
    uint32_t endpoint;
    uint16_t id;
    uint16_t header_length;
    uint16_t flags; /* the frame's */
    bool announced : 1;
    bool fetching : 1; /* its data is on its way */
    bool fetched : 1;  /* it counts in the worker's fetched_bytes */
    bool lost : 1;     /* its fetch failed, and so did its send */
    bool in_handler : 1;
    bool given_up : 1; /* inside its handler, whose return frees it */
    char header[];
};

#define UCP_AM_ALIGNMENT_MIN ((size_t)16)

_Static_assert(sizeof(ucp_am_message_t) + sizeof(void *) + UCP_AM_ALIGNMENT_MIN <=
                   UCS_BUFFER_HEADROOM,
               "credits assume this overhead");

/** Copies the header, and leaves room for @a length bytes. Returns NULL when out of memory. */
static UCS_ALWAYS_INLINE ucp_am_message_t *
ucp_am_message_create(ucp_peer_t *peer, const ucp_am_frame_t *frame, const void *header,
                      size_t header_length, size_t length)
{
    ucp_worker_t *worker = peer->worker;
    size_t alignment = worker->am.alignment;
    size_t overhead = sizeof(ucp_am_message_t) + header_length + sizeof(void *) + alignment;
    ucp_am_message_t *message;
    void *back_pointer;
    size_t size;

    if (__builtin_add_overflow(overhead, length, &size) || size > PTRDIFF_MAX) {
        return NULL;
    }
    message = size <= UCS_BUFFER_MAX ? ucs_buffer_get(&worker->buffers, size) : malloc(size);
    if (message == NULL) {
        return NULL;
    }
    *message = (ucp_am_message_t){
        .peer = peer,
        .size = size,
        .length = length,
        .data = (char *)message + overhead - (((uintptr_t)message + overhead) & (alignment - 1)),
        .endpoint = frame->frame.endpoint,
        .id = ucp_am_frame_id(frame),
        .header_length = (uint16_t)header_length,
        .flags = ucp_am_frame_flags(frame),
    };
    ucs_copy(message->header, header, header_length);
    back_pointer = message;
    memcpy(message->data - sizeof(back_pointer), &back_pointer, sizeof(back_pointer));
    ucp_peer_ref(peer);
    return message;
}

static UCS_ALWAYS_INLINE void ucp_am_message_return_credit(ucp_am_message_t *message)
{
    if (message->fetched) {
        message->peer->worker->am.fetched_bytes -= message->size;
        message->fetched = false;
    }
    if (message->credit != 0) {
        ucp_flow_release(message->peer, UCP_ACCOUNT_AM, message->credit);
        message->credit = 0;
    }
}

/** It must be on no list. Its peer may be freed with it. */
static UCS_ALWAYS_INLINE void ucp_am_message_destroy(ucp_am_message_t *message)
{
    ucp_peer_t *peer = message->peer;

    ucp_am_message_return_credit(message);
    if (message->size <= UCS_BUFFER_MAX) {
        ucs_buffer_put(&peer->worker->buffers, message, message->size);
    } else {
        free(message);
    }
    ucp_peer_unref(peer);
}

static inline ucp_am_message_t *ucp_am_message_of(const void *data)
{
    void *message;

    memcpy(&message, (const char *)data - sizeof(message), sizeof(message));
    return message;
}

static inline ucp_offer_t *ucp_am_message_offer(const ucp_am_message_t *message)
{
    return (ucp_offer_t *)message->data;
}

static inline bool ucp_am_can_deliver(const ucp_peer_t *peer)
{
    return peer->am.queue_length != 0 && !TAILQ_FIRST(&peer->am.queue)->fetching;
}

/** Has the peer's queue delivered in the next progress call, if it can be. */
static inline void ucp_am_schedule_delivery(ucp_peer_t *peer)
{
    if (!peer->am.upcall.scheduled && ucp_am_can_deliver(peer)) {
        ucp_upcall_schedule(&peer->worker->upcalls, &peer->am.upcall);
    }
}

/* fetch.c */

/** Whether @a announced can be fetched before its turn, within the budget. */
bool ucp_am_may_fetch_ahead(const ucp_am_message_t *announced);

/** Replaces @a announced in its queue with a message that will hold the data, or marks it lost. */
void ucp_am_fetch(ucp_am_message_t *announced);

#endif
