/*
 * Active messages: the sender names a handler, which runs in a progress call of the receiver. They
 * need UCP_FEATURE_AM. Those of one endpoint reach their handlers in the order of sending.
 */
#ifndef UCP_API_AM_H
#define UCP_API_AM_H

#include <ucp/api/ucp_request.h>

UCS_API_BEGIN

typedef enum {
    UCP_AM_RECV_ATTR_FIELD_REPLY_EP = UCS_BIT(0),
    /** `data` is the payload, which the handler may keep. */
    UCP_AM_RECV_ATTR_FLAG_DATA = UCS_BIT(16),
    /** The payload is still at the sender, and `data` is a handle for ucp_am_recv_data_nbx(). */
    UCP_AM_RECV_ATTR_FLAG_RNDV = UCS_BIT(17)
} ucp_am_recv_attr_t;

typedef struct ucp_am_recv_param ucp_am_recv_param_t;

struct ucp_am_recv_param {
    uint64_t recv_attr; /**< ucp_am_recv_attr_t bits. */
    ucp_ep_h reply_ep;  /**< Leads to the sender, if that asked for UCP_AM_SEND_FLAG_REPLY. */
};

/**
 * A handler. @a header and @a param last for the call. Returning UCS_INPROGRESS keeps @a data until
 * ucp_am_recv_data_nbx() or ucp_am_data_release(). Any other status gives it up; if that leaves a
 * payload at the sender, the send ends with this status.
 */
typedef ucs_status_t (*ucp_am_recv_callback_t)(void *arg, const void *header, size_t header_length,
                                               void *data, size_t length,
                                               const ucp_am_recv_param_t *param);

/** Laneway does both for every handler. */
enum ucp_am_cb_flags {
    UCP_AM_FLAG_WHOLE_MSG = UCS_BIT(0),      /**< One call per message. */
    UCP_AM_FLAG_PERSISTENT_DATA = UCS_BIT(1) /**< The handler may keep any payload. */
};

enum ucp_am_handler_param_field {
    UCP_AM_HANDLER_PARAM_FIELD_ID = UCS_BIT(0),
    UCP_AM_HANDLER_PARAM_FIELD_FLAGS = UCS_BIT(1),
    UCP_AM_HANDLER_PARAM_FIELD_CB = UCS_BIT(2),
    UCP_AM_HANDLER_PARAM_FIELD_ARG = UCS_BIT(3)
};

typedef struct ucp_am_handler_param {
    uint64_t field_mask;       /**< ucp_am_handler_param_field bits. ID and CB are required. */
    unsigned id;               /**< Up to 65,535. */
    uint32_t flags;            /**< ucp_am_cb_flags bits. */
    ucp_am_recv_callback_t cb; /**< NULL removes the handler. */
    void *arg;
} ucp_am_handler_param_t;

/** Sets or replaces a handler. A message that finds none is dropped, with a warning. */
ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *param);

enum ucp_send_am_flags {
    UCP_AM_SEND_FLAG_REPLY = UCS_BIT(0),       /**< Give the handler an endpoint to answer on. */
    UCP_AM_SEND_FLAG_EAGER = UCS_BIT(1),       /**< Give it the payload, whatever the size. */
    UCP_AM_SEND_FLAG_RNDV = UCS_BIT(2),        /**< Give it a handle, whatever the size. */
    UCP_AM_SEND_FLAG_COPY_HEADER = UCS_BIT(3), /**< Free the header on return, as is always so. */
    UCP_AM_SEND_REPLY = UCP_AM_SEND_FLAG_REPLY
};

/**
 * Sends to the handler @a id. ucp_worker_query() gives the longest header. param->flags takes
 * ucp_send_am_flags bits.
 */
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count,
                                 const ucp_request_param_t *param);

/**
 * Moves a message's payload to @a buffer. @a data_desc is the handler's `data`, of either kind, and
 * is used up even if the call fails. A payload that is still at the sender never arrives without a
 * request.
 */
ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data_desc, void *buffer,
                                      size_t count, const ucp_request_param_t *param);

/** Gives up the `data` that a handler kept. */
void ucp_am_data_release(ucp_worker_h worker, void *data);

/* The older forms: no header, and the handler always gets the payload. */

enum ucp_cb_param_flags {
    UCP_CB_PARAM_FLAG_DATA = UCS_BIT(0) /**< Returning UCS_INPROGRESS keeps the payload. */
};

typedef ucs_status_t (*ucp_am_callback_t)(void *arg, void *data, size_t length, ucp_ep_h reply_ep,
                                          unsigned flags);

ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t cb,
                                       void *arg, uint32_t flags);

ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void *buffer, size_t count,
                                ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags);

UCS_API_END

#endif
