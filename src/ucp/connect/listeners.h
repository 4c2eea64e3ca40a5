/* What a worker keeps of its listeners. */
#ifndef UCP_LISTENERS_H
#define UCP_LISTENERS_H

#include <ucp/core/types.h>

#include <pthread.h>

typedef TAILQ_HEAD(ucp_conn_request_list, ucp_conn_request) ucp_conn_request_list_t;

typedef struct ucp_listeners {
    TAILQ_HEAD(, ucp_listener) open;

    /* The program may answer these on another worker's thread, so they have a lock of their own. */
    pthread_mutex_t lock;
    ucp_conn_request_list_t handed_out;
} ucp_listeners_t;

void ucp_listeners_init(ucp_listeners_t *listeners);

/** Destroys the listeners that the program has left open. */
void ucp_listeners_close(ucp_listeners_t *listeners);

/** After that: frees the requests that the program never answered. */
void ucp_listeners_cleanup(ucp_listeners_t *listeners);

#endif
