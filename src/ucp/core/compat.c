/* The older calls on requests, endpoints and workers. */
#include "compat.h"

#include "ep.h"

#include <ucs/debug/log.h>

static const ucp_request_param_t no_param;

int ucp_request_is_completed(void *request)
{
    return ucp_request_check_status(request) != UCS_INPROGRESS;
}

ucs_status_t ucp_request_test(void *request, ucp_tag_recv_info_t *info)
{
    return ucp_tag_recv_request_test(request, info);
}

/* A handler runs at most once, so a failed endpoint takes one only if it has had none. */
static ucs_status_t set_error_handler(ucp_ep_t *ep, ucp_err_handler_t handler)
{
    if (ep->status != UCS_OK && ep->error_handler.cb != NULL) {
        return ep->status;
    }
    ep->error_handler = handler;
    ep->handles_errors |= handler.cb != NULL;
    if (ep->status != UCS_OK && handler.cb != NULL) {
        ucp_upcall_schedule(&ep->worker->upcalls, &ep->error_upcall);
    }
    return UCS_OK;
}

static ucs_status_t modify(ucp_ep_t *ep, const ucp_ep_params_t *params)
{
    uint64_t fields = params->field_mask;

    if (fields & UCP_EP_PARAM_FIELD_ERR_HANDLER) {
        ucs_status_t status = set_error_handler(ep, params->err_handler);

        if (status != UCS_OK) {
            return status;
        }
    }
    if (fields & UCP_EP_PARAM_FIELD_USER_DATA) {
        ep->user_data = params->user_data;
    }
    if ((fields & UCP_EP_PARAM_FIELD_NAME) && params->name != NULL) {
        snprintf(ep->name, sizeof(ep->name), "%s", params->name);
    }
    return UCS_OK;
}

ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t *params)
{
    ucs_status_t status;

    if (params->field_mask & ~(uint64_t)(UCP_EP_PARAM_FIELD_ERR_HANDLER |
                                         UCP_EP_PARAM_FIELD_USER_DATA | UCP_EP_PARAM_FIELD_NAME)) {
        ucs_error("ucp_ep_modify_nb: only the error handler, user data and name can change");
        return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
    }
    if (!ucp_worker_enter(ep->worker)) {
        return UCS_STATUS_PTR(UCP_ERR_FORKED);
    }
    status = modify(ep, params);
    ucp_worker_leave(ep->worker);
    return UCS_STATUS_PTR(status);
}

ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned mode)
{
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
        .flags = mode == UCP_EP_CLOSE_MODE_FORCE ? UCP_EP_CLOSE_FLAG_FORCE : 0,
    };

    return ucp_ep_close_nbx(ep, &param);
}

ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep)
{
    return ucp_ep_close_nbx(ep, &no_param);
}

void ucp_ep_destroy(ucp_ep_h ep)
{
    ucp_worker_t *worker = ep->worker;

    ucp_worker_await(worker, ucp_disconnect_nb(ep));
}

ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, UCS_UNUSED unsigned flags, ucp_send_callback_t cb)
{
    ucp_request_param_t param;

    ucp_compat_send_param(&param, ucp_dt_make_contig(1), cb);
    return ucp_ep_flush_nbx(ep, &param);
}

ucs_status_t ucp_ep_flush(ucp_ep_h ep)
{
    return ucp_worker_await(ep->worker, ucp_ep_flush_nbx(ep, &no_param));
}

ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, UCS_UNUSED unsigned flags,
                                     ucp_send_callback_t cb)
{
    ucp_request_param_t param;

    ucp_compat_send_param(&param, ucp_dt_make_contig(1), cb);
    return ucp_worker_flush_nbx(worker, &param);
}

ucs_status_t ucp_worker_flush(ucp_worker_h worker)
{
    return ucp_worker_await(worker, ucp_worker_flush_nbx(worker, &no_param));
}
