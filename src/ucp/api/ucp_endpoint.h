/* An endpoint is a worker's way to send to one other worker, or to itself. */
#ifndef UCP_API_ENDPOINT_H
#define UCP_API_ENDPOINT_H

#include <ucp/api/ucp_request.h>

#include <stdio.h>

UCS_API_BEGIN

typedef enum {
    UCP_ERR_HANDLING_MODE_NONE,
    UCP_ERR_HANDLING_MODE_PEER,
    UCP_ERR_HANDLING_MODE_FAILOVER
} ucp_err_handling_mode_t;

/** Runs at most once, when the endpoint fails. The program must still close the endpoint. */
typedef void (*ucp_err_handler_cb_t)(void *arg, ucp_ep_h ep, ucs_status_t status);

typedef struct ucp_err_handler {
    ucp_err_handler_cb_t cb;
    void *arg;
} ucp_err_handler_t;

enum ucp_ep_params_field {
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = UCS_BIT(0),
    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = UCS_BIT(1),
    UCP_EP_PARAM_FIELD_ERR_HANDLER = UCS_BIT(2),
    UCP_EP_PARAM_FIELD_USER_DATA = UCS_BIT(3),
    UCP_EP_PARAM_FIELD_SOCK_ADDR = UCS_BIT(4),
    UCP_EP_PARAM_FIELD_FLAGS = UCS_BIT(5),
    UCP_EP_PARAM_FIELD_CONN_REQUEST = UCS_BIT(6),
    UCP_EP_PARAM_FIELD_NAME = UCS_BIT(7),
    UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = UCS_BIT(8)
};

enum ucp_ep_params_flags_field {
    UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = UCS_BIT(0),
    UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = UCS_BIT(1),
    UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = UCS_BIT(2)
};

typedef struct ucp_ep_params {
    uint64_t field_mask;          /**< ucp_ep_params_field bits. */
    const ucp_address_t *address; /**< The peer's. Free to release after the call. */
    ucp_err_handling_mode_t err_mode;
    ucp_err_handler_t err_handler;
    void *user_data;                 /**< Reported by ucp_ep_query(). */
    unsigned flags;                  /**< ucp_ep_params_flags_field bits. */
    ucs_sock_addr_t sockaddr;        /**< For connections to a listener. */
    ucp_conn_request_h conn_request; /**< For connections from a listener. */
    const char *name;                /**< For reports. Copied. */
    ucs_sock_addr_t local_sockaddr;  /**< For connections to a listener. */
} ucp_ep_params_t;

/**
 * Creates an endpoint without waiting for the peer: it connects on first use. If that fails, its
 * requests end in an error and its error handler runs.
 */
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p);

typedef enum {
    UCP_EP_CLOSE_FLAG_FORCE = UCS_BIT(0) /**< Cancel what is outstanding instead of flushing. */
} ucp_ep_close_flags_t;

/** Closes @a ep, which must not be used again. param->flags takes ucp_ep_close_flags_t bits. */
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param);

/** Completes once the puts, gets and atomics started on @a ep so far are done at both ends. */
ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param);

/** The strings belong to the library. */
typedef struct {
    const char *transport_name;
    const char *device_name;
} ucp_transport_entry_t;

typedef struct {
    ucp_transport_entry_t *entries; /**< The caller's array. */
    unsigned num_entries;           /**< In: its capacity. Out: how many were filled. */
    size_t entry_size;              /**< In: sizeof(ucp_transport_entry_t). */
} ucp_transports_t;

enum ucp_ep_attr_field {
    UCP_EP_ATTR_FIELD_NAME = UCS_BIT(0),
    UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = UCS_BIT(1),
    UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = UCS_BIT(2),
    UCP_EP_ATTR_FIELD_TRANSPORTS = UCS_BIT(3),
    UCP_EP_ATTR_FIELD_USER_DATA = UCS_BIT(4)
};

typedef struct ucp_ep_attr {
    uint64_t field_mask; /**< ucp_ep_attr_field bits. */
    char name[UCP_ENTITY_NAME_MAX];
    struct sockaddr_storage local_sockaddr;  /**< For connections through a listener. */
    struct sockaddr_storage remote_sockaddr; /**< For connections through a listener. */
    ucp_transports_t transports;
    void *user_data;
} ucp_ep_attr_t;

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr);

typedef enum ucp_ep_perf_param_field {
    UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = UCS_BIT(0)
} ucp_ep_perf_param_field_t;

typedef struct {
    uint64_t field_mask; /**< ucp_ep_perf_param_field_t bits. */
    size_t message_size; /**< Bytes. */
} ucp_ep_evaluate_perf_param_t;

typedef enum ucp_ep_perf_attr_field {
    UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = UCS_BIT(0)
} ucp_ep_perf_attr_field_t;

typedef struct {
    uint64_t field_mask;   /**< ucp_ep_perf_attr_field_t bits. */
    double estimated_time; /**< Seconds. */
} ucp_ep_evaluate_perf_attr_t;

/** Estimates how long one message takes to reach the peer of @a ep. Sends nothing. */
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr);

/** Describes @a ep and its lanes on @a stream. */
void ucp_ep_print_info(ucp_ep_h ep, FILE *stream);

UCS_API_END

#endif
