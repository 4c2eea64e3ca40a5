/* The events of laneway.h. Each waits, as an upcall, for the user's next progress call. */
#ifndef UCP_EVENTS_H
#define UCP_EVENTS_H

#include "paths.h"

typedef struct ucp_events {
    laneway_event_callback_t callback; /* nothing is kept while it is NULL */
    void *arg;
    TAILQ_HEAD(, ucp_waiting_event) waiting;
    unsigned count;
    uint64_t dropped; /* since the last one that was kept */
} ucp_events_t;

typedef struct ucp_event {
    laneway_event_type_t type;
    ucp_path_name_t lane;
    ucp_path_name_t from;
    uint64_t pause;
} ucp_event_t;

/** Copies what it needs. Safe anywhere. */
void ucp_event_raise(const ucp_peer_t *peer, const ucp_event_t *event, const char *reason);

/** Removes the callback, and the events that wait for it. */
void ucp_events_stop(ucp_worker_t *worker);

#endif
