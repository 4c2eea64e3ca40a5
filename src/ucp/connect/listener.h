/* A listener, and the requests that it takes from strangers. */
#ifndef UCP_LISTENER_H
#define UCP_LISTENER_H

#include "intro.h"
#include "listeners.h"

#include <ucp/core/upcall.h>

#include <uct/api/socket.h>
#include <uct/base/listener.h>

/* A request is in its listener's loop for these two stages. Then it is the program's. */
typedef enum ucp_conn_request_stage {
    UCP_CONN_REQUEST_ARRIVING,
    UCP_CONN_REQUEST_WAITING, /* whole, for the next progress call */
    UCP_CONN_REQUEST_STAGE_COUNT
} ucp_conn_request_stage_t;

typedef struct ucp_listener {
    ucp_worker_t *worker;
    TAILQ_ENTRY(ucp_listener) link;
    uct_listener_t socket;
    uct_ip_t address;
    ucp_listener_conn_handler_t conn_handler; /* one of the two has a callback */
    ucp_listener_accept_handler_t accept_handler;

    ucp_conn_request_list_t requests[UCP_CONN_REQUEST_STAGE_COUNT]; /* oldest first */
    unsigned request_counts[UCP_CONN_REQUEST_STAGE_COUNT];
} ucp_listener_t;

typedef struct ucp_conn_request {
    ucp_worker_t *worker;     /* the listener's */
    ucp_listener_t *listener; /* NULL once that is destroyed, which closes the socket */
    TAILQ_ENTRY(ucp_conn_request) link;
    ucp_conn_request_stage_t stage;
    ucs_watch_t socket;
    ucs_timer_t deadline;
    ucp_upcall_t upcall;
    uct_ip_t client_address;
    ucp_intro_t intro;
} ucp_conn_request_t;

/* conn_request.c */

/** Takes over a stranger's socket. */
void ucp_conn_request_begin(uct_listener_t *socket, int fd);

/** Rejects every request of a listener that is going away. */
void ucp_conn_requests_reject(ucp_listener_t *listener);

/** From any thread: takes back a request that the program holds, in order to answer it. */
void ucp_conn_request_claim(ucp_conn_request_t *request);

/** Frees a claimed request. If it still has its socket, the client gets @a answer. */
void ucp_conn_request_free(ucp_conn_request_t *request, ucp_intro_type_t answer);

#endif
