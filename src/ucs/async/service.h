/*
 * The service thread: one per context, with all signals blocked.
 *
 * It looks at each client every millisecond or few. When the application has made no progress call
 * since the last look, it borrows the token, does the work itself and then sleeps on the client's
 * loop, with no more looks until the application is back. An application that sleeps on the same
 * loop has a millisecond to take each event itself.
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
    atomic_bool armed;      /* the application is, or may soon be, asleep on the loop */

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

/** On return the thread is done with @a client, which is no longer armed. */
void ucs_service_remove(ucs_service_t *service, ucs_service_client_t *client);

static inline void ucs_service_note_progress(ucs_service_client_t *client)
{
    atomic_store_explicit(&client->progressed, true, memory_order_relaxed);
}

/** The caller holds the token. */
static inline void ucs_service_set_armed(ucs_service_client_t *client, bool armed)
{
    atomic_store_explicit(&client->armed, armed, memory_order_relaxed);
}

static inline bool ucs_service_is_armed(const ucs_service_client_t *client)
{
    return atomic_load_explicit(&client->armed, memory_order_relaxed);
}

#endif
