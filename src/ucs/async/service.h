/*
 * The service thread: one per context, with all signals blocked.
 *
 * It looks at each client every millisecond or few. When the application has made no progress call
 * since the last look, it borrows the token, does the work itself and then sleeps on the client's
 * loop, with no more looks until the application is back.
 */
#ifndef UCS_SERVICE_H
#define UCS_SERVICE_H

#include "loop.h"
#include "token.h"

typedef struct ucs_service_client ucs_service_client_t;
struct ucs_service_client {
    ucs_token_t *token;
    ucs_loop_t *loop;
    /** One turn of work with the token held. Returns 0 if there was nothing to do. */
    unsigned (*serve)(ucs_service_client_t *client);
    atomic_bool progressed; /* set by the application, cleared by each look */

    /* The service's own. */
    TAILQ_ENTRY(ucs_service_client) link;
    bool sleeping_on_loop;
    unsigned busy_looks; /* in a row */
    uint64_t next_visit;
};

typedef struct ucs_service {
    pthread_t thread;
    int wake_fd; /* an eventfd, for the clients' tokens too */
    atomic_uint lock_waiters;
    pthread_mutex_t lock; /* guards the rest; held while a client is served */
    TAILQ_HEAD(, ucs_service_client) clients;
    bool stopping;
} ucs_service_t;

ucs_status_t ucs_service_start(ucs_service_t *service, ucs_reason_t *why);
void ucs_service_stop(ucs_service_t *service);

void ucs_service_add(ucs_service_t *service, ucs_service_client_t *client);

/** On return the thread is done with @a client. */
void ucs_service_remove(ucs_service_t *service, ucs_service_client_t *client);

static inline void ucs_service_note_progress(ucs_service_client_t *client)
{
    atomic_store_explicit(&client->progressed, true, memory_order_relaxed);
}

#endif
