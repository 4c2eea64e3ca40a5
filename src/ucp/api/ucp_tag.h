/*
 * Tagged messages.
 *
 * A receive matches a message whose tag equals its own in the bits of its mask. Messages from one
 * endpoint match in the order they were sent, and receives in the order they were posted.
 */
#ifndef UCP_API_TAG_H
#define UCP_API_TAG_H

#include <ucp/api/ucp_request.h>

UCS_API_BEGIN

/** Completes when @a buffer may be reused, which can be before the message is received. */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param);

/** Like ucp_tag_send_nbx(), but does not complete until a receive has matched the message. */
ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param);

/** Receives from any peer. A message too long for @a buffer gives UCS_ERR_MESSAGE_TRUNCATED. */
ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param);

/**
 * Describes in @a info the first waiting message that matches, or returns NULL. Does not progress
 * the worker. With @a remove, the message is the caller's, to pass to ucp_tag_msg_recv_nbx();
 * without, the result only says that there is one.
 */
ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t *info);

/** Receives a message that a probe removed, and uses up @a message unless the call is refused. */
ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *param);

/** ucp_request_check_status() for a receive; fills @a info once it has completed. */
ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info);

UCS_API_END

#endif
