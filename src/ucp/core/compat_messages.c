/* The older calls for tags, active messages and streams. */
#include "compat.h"

#include <ucs/sys/compiler.h>

static void call_receive_callback(void *request, ucs_status_t status,
                                  const ucp_tag_recv_info_t *info, void *callback)
{
    ((ucp_tag_recv_callback_t)callback)(request, status, (ucp_tag_recv_info_t *)info);
}

static void call_stream_callback(void *request, ucs_status_t status, size_t length, void *callback)
{
    ((ucp_stream_recv_callback_t)callback)(request, status, length);
}

static void set_receive_param(ucp_request_param_t *param, ucp_datatype_t datatype,
                              ucp_tag_recv_callback_t callback)
{
    param->op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_CALLBACK |
                          UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    param->datatype = datatype;
    param->cb.recv = callback != NULL ? call_receive_callback : NULL;
    param->user_data = (void *)callback;
}

static void add_flags(ucp_request_param_t *param, unsigned flags)
{
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param->flags = flags;
}

ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_send_callback_t cb)
{
    ucp_request_param_t param;

    ucp_compat_send_param(&param, datatype, cb);
    return ucp_tag_send_nbx(ep, buffer, count, tag, &param);
}

ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, void *req)
{
    ucp_request_param_t param;
    ucs_status_ptr_t result;

    ucp_compat_send_param(&param, datatype, NULL);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_REQUEST;
    param.request = req;
    result = ucp_tag_send_nbx(ep, buffer, count, tag, &param);
    return UCS_PTR_STATUS(result);
}

ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                      ucp_datatype_t datatype, ucp_tag_t tag,
                                      ucp_send_callback_t cb)
{
    ucp_request_param_t param;

    ucp_compat_send_param(&param, datatype, cb);
    return ucp_tag_send_sync_nbx(ep, buffer, count, tag, &param);
}

ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                                 ucp_tag_recv_callback_t cb)
{
    ucp_request_param_t param;

    set_receive_param(&param, datatype, cb);
    return ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, &param);
}

ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask, void *req)
{
    ucp_request_param_t param;
    ucs_status_ptr_t result;

    set_receive_param(&param, datatype, NULL);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_REQUEST;
    param.request = req;
    result = ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, &param);
    return UCS_PTR_IS_ERR(result) ? UCS_PTR_RAW_STATUS(result) : UCS_OK;
}

ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void *buffer, size_t count,
                                     ucp_datatype_t datatype, ucp_tag_message_h message,
                                     ucp_tag_recv_callback_t cb)
{
    ucp_request_param_t param;

    set_receive_param(&param, datatype, cb);
    return ucp_tag_msg_recv_nbx(worker, buffer, count, message, &param);
}

ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void *buffer, size_t count,
                                ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags)
{
    ucp_request_param_t param;

    ucp_compat_send_param(&param, datatype, cb);
    add_flags(&param, (flags & UCP_AM_SEND_FLAG_REPLY) | UCP_AM_SEND_FLAG_EAGER);
    return ucp_am_send_nbx(ep, id, NULL, 0, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_send_callback_t cb,
                                    UCS_UNUSED unsigned flags)
{
    ucp_request_param_t param;

    ucp_compat_send_param(&param, datatype, cb);
    return ucp_stream_send_nbx(ep, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_stream_recv_callback_t cb,
                                    size_t *length, unsigned flags)
{
    ucp_request_param_t param;

    ucp_compat_send_param(&param, datatype, NULL);
    add_flags(&param, flags);
    param.cb.recv_stream = cb != NULL ? call_stream_callback : NULL;
    param.user_data = (void *)cb;
    return ucp_stream_recv_nbx(ep, buffer, count, length, &param);
}
