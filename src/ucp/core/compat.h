/* The older calls are written in terms of the current ones. An old callback is the user data. */
#ifndef UCP_COMPAT_INTERNAL_H
#define UCP_COMPAT_INTERNAL_H

#include "types.h"

static inline void ucp_compat_call_send(void *request, ucs_status_t status, void *callback)
{
    ((ucp_send_callback_t)callback)(request, status);
}

/* Fills only the fields that it flags: clearing the whole struct shows in the latency. */
static inline void ucp_compat_send_param(ucp_request_param_t *param, ucp_datatype_t datatype,
                                         ucp_send_callback_t callback)
{
    param->op_attr_mask =
        UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param->datatype = datatype;
    param->cb.send = callback != NULL ? ucp_compat_call_send : NULL;
    param->user_data = (void *)callback;
}

#endif
