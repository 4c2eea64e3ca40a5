/* A listener lets clients connect to a socket address, without knowing a worker's address. */
#ifndef UCP_API_LISTENER_H
#define UCP_API_LISTENER_H

#include <ucp/api/ucp_request.h>

#include <sys/socket.h>

UCS_API_BEGIN

typedef struct ucp_listener *ucp_listener_h;

/**
 * A client asks to connect. The program answers, now or later, with ucp_ep_create() on any worker
 * or with ucp_listener_reject(). Either releases @a conn_request, even if it fails.
 */
typedef void (*ucp_listener_conn_callback_t)(ucp_conn_request_h conn_request, void *arg);

typedef struct ucp_listener_conn_handler {
    ucp_listener_conn_callback_t cb;
    void *arg;
} ucp_listener_conn_handler_t;

/** Legacy: a client has been accepted on the listener's worker. The program must close @a ep. */
typedef void (*ucp_listener_accept_callback_t)(ucp_ep_h ep, void *arg);

typedef struct ucp_listener_accept_handler {
    ucp_listener_accept_callback_t cb;
    void *arg;
} ucp_listener_accept_handler_t;

enum ucp_listener_params_field {
    UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = UCS_BIT(0),
    UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = UCS_BIT(1),
    UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = UCS_BIT(2)
};

/** It takes the address and exactly one of the two handlers. */
typedef struct ucp_listener_params {
    uint64_t field_mask;      /**< ucp_listener_params_field bits. */
    ucs_sock_addr_t sockaddr; /**< IPv4 or IPv6. It may be a wildcard, and its port may be 0. */
    ucp_listener_accept_handler_t accept_handler;
    ucp_listener_conn_handler_t conn_handler;
} ucp_listener_params_t;

/** The handler runs inside ucp_worker_progress(). Returns UCS_ERR_BUSY if the port is in use. */
ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p);

/** Rejects the requests that have no answer yet. Accepted endpoints go on. */
void ucp_listener_destroy(ucp_listener_h listener);

enum ucp_listener_attr_field {
    UCP_LISTENER_ATTR_FIELD_SOCKADDR = UCS_BIT(0)
};

typedef struct ucp_listener_attr {
    uint64_t field_mask;              /**< ucp_listener_attr_field bits. */
    struct sockaddr_storage sockaddr; /**< With the port that it really has. */
} ucp_listener_attr_t;

ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr);

/** The client's endpoint fails with UCS_ERR_REJECTED. */
ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request);

enum ucp_conn_request_attr_field {
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = UCS_BIT(0),
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = UCS_BIT(1)
};

typedef struct ucp_conn_request_attr {
    uint64_t field_mask;                    /**< ucp_conn_request_attr_field bits. */
    struct sockaddr_storage client_address; /**< As this host sees it, after any NAT. */
    uint64_t client_id; /**< 0 unless the client set UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID. */
} ucp_conn_request_attr_t;

ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t *attr);

UCS_API_END

#endif
