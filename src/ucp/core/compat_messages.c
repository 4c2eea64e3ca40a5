/* The older calls for active messages and streams. An old callback travels as the user data. */
#include "types.h"

static void call_send_callback(void *request, ucs_status_t status, void *callback)
{
    ((ucp_send_callback_t)callback)(request, status);
}

static void call_stream_callback(void *request, ucs_status_t status, size_t length, void *callback)
{
    ((ucp_stream_recv_callback_t)callback)(request, status, length);
}

static ucp_request_param_t send_param(ucp_datatype_t datatype, ucp_send_callback_t callback,
                                      unsigned flags)
{
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_CALLBACK |
                        UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS,
        .flags = flags,
        .datatype = datatype,
        .cb.send = callback != NULL ? call_send_callback : NULL,
        .user_data = (void *)callback,
    };
}

ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void *buffer, size_t count,
                                ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags)
{
    ucp_request_param_t param =
        send_param(datatype, cb, (flags & UCP_AM_SEND_FLAG_REPLY) | UCP_AM_SEND_FLAG_EAGER);

    return ucp_am_send_nbx(ep, id, NULL, 0, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags)
{
    ucp_request_param_t param = send_param(datatype, cb, flags);

    return ucp_stream_send_nbx(ep, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_stream_recv_callback_t cb,
                                    size_t *length, unsigned flags)
{
    ucp_request_param_t param = send_param(datatype, NULL, flags);

    param.cb.recv_stream = cb != NULL ? call_stream_callback : NULL;
    param.user_data = (void *)cb;
    return ucp_stream_recv_nbx(ep, buffer, count, length, &param);
}
