/*
 * Streams: bytes in order from an endpoint to its partner, with no message boundaries. They need
 * UCP_FEATURE_STREAM. Partners are the two ends of a connection through a listener, or the n-th
 * endpoints that two workers make from each other's address.
 */
#ifndef UCP_API_STREAM_H
#define UCP_API_STREAM_H

#include <ucp/api/ucp_request.h>

UCS_API_BEGIN

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param);

typedef enum {
    UCP_STREAM_RECV_FLAG_WAITALL = UCS_BIT(0) /**< Complete only once the buffer is full. */
} ucp_stream_recv_flags_t;

/**
 * Receives the next bytes: at least one element, and only whole ones unless it fails or is
 * cancelled. A call that is done at once writes their number to @a length. param->flags takes
 * ucp_stream_recv_flags_t bits.
 */
ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void *buffer, size_t count, size_t *length,
                                     const ucp_request_param_t *param);

/** ucp_request_check_status(), which also gives the bytes that a finished receive has written. */
ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p);

/** Returns some of the next bytes in the library's own memory, NULL if none wait, or an error. */
ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length);

/** Gives back what ucp_stream_recv_data_nb() returned. */
void ucp_stream_data_release(ucp_ep_h ep, void *data);

typedef struct ucp_stream_poll_ep {
    ucp_ep_h ep;
    void *user_data; /**< The endpoint's. */
    unsigned flags;  /**< Zero. */
    uint8_t reserved[16];
} ucp_stream_poll_ep_t;

/**
 * Lists endpoints that have unread bytes, and returns their number or a negative ucs_status_t. One
 * that was listed is listed again only after more bytes have arrived. @a flags is unused.
 */
ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *poll_eps, size_t max_eps,
                               unsigned flags);

/* The older forms. */

typedef void (*ucp_stream_recv_callback_t)(void *request, ucs_status_t status, size_t length);

ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_send_callback_t cb,
                                    unsigned flags);

ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_stream_recv_callback_t cb,
                                    size_t *length, unsigned flags);

UCS_API_END

#endif
