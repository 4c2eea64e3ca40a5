/* The older calls, in terms of the current ones. An old callback travels as the user data. */
#include "ep.h"

#include <ucs/debug/log.h>

static void call_send_callback(void *request, ucs_status_t status, void *callback)
{
    ((ucp_send_callback_t)callback)(request, status);
}

static void call_receive_callback(void *request, ucs_status_t status,
                                  const ucp_tag_recv_info_t *info, void *callback)
{
    ((ucp_tag_recv_callback_t)callback)(request, status, (ucp_tag_recv_info_t *)info);
}

/* These fill only the fields that they flag: clearing the whole struct shows in the latency. */
static void set_send_param(ucp_request_param_t *param, ucp_datatype_t datatype,
                           ucp_send_callback_t callback)
{
    param->op_attr_mask =
        UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param->datatype = datatype;
    param->cb.send = callback != NULL ? call_send_callback : NULL;
    param->user_data = (void *)callback;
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

static const ucp_request_param_t no_param;

/* For the calls that return a status and leave completion to a later flush. */
static ucs_status_t detach(ucs_status_ptr_t operation)
{
    if (UCS_PTR_IS_PTR(operation)) {
        ucp_request_free(operation);
    }
    return UCS_PTR_STATUS(operation);
}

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

    set_send_param(&param, ucp_dt_make_contig(1), cb);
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

    set_send_param(&param, ucp_dt_make_contig(1), cb);
    return ucp_worker_flush_nbx(worker, &param);
}

ucs_status_t ucp_worker_flush(ucp_worker_h worker)
{
    return ucp_worker_await(worker, ucp_worker_flush_nbx(worker, &no_param));
}

ucs_status_t ucp_rkey_pack(UCS_UNUSED ucp_context_h context, ucp_mem_h memh, void **rkey_buffer_p,
                           size_t *size_p)
{
    return ucp_memh_pack(memh, &(ucp_memh_pack_params_t){0}, rkey_buffer_p, size_p);
}

void ucp_rkey_buffer_release(void *rkey_buffer)
{
    ucp_memh_buffer_release(rkey_buffer, &(ucp_memh_buffer_release_params_t){0});
}

ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_send_callback_t cb)
{
    ucp_request_param_t param;

    set_send_param(&param, datatype, cb);
    return ucp_tag_send_nbx(ep, buffer, count, tag, &param);
}

ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, void *req)
{
    ucp_request_param_t param;
    ucs_status_ptr_t result;

    set_send_param(&param, datatype, NULL);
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

    set_send_param(&param, datatype, cb);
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

ucs_status_t ucp_put(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                     ucp_rkey_h rkey)
{
    return ucp_worker_await(ep->worker,
                            ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &no_param));
}

ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                         ucp_rkey_h rkey)
{
    return detach(ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &no_param));
}

ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                            ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    ucp_request_param_t param;

    set_send_param(&param, ucp_dt_make_contig(1), cb);
    return ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &param);
}

ucs_status_t ucp_get(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                     ucp_rkey_h rkey)
{
    return ucp_worker_await(ep->worker,
                            ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &no_param));
}

ucs_status_t ucp_get_nbi(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                         ucp_rkey_h rkey)
{
    return detach(ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &no_param));
}

ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                            ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    ucp_request_param_t param;

    set_send_param(&param, ucp_dt_make_contig(1), cb);
    return ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &param);
}

static ucs_status_ptr_t start_atomic(ucp_ep_h ep, ucp_atomic_op_t operation, uint64_t value,
                                     size_t size, uint64_t remote_addr, ucp_rkey_h rkey,
                                     const ucp_request_param_t *param)
{
    uint32_t narrow = (uint32_t)value;

    return ucp_atomic_op_nbx(ep, operation, size == sizeof(narrow) ? (void *)&narrow : &value, 1,
                             remote_addr, rkey, param);
}

ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value,
                             size_t op_size, uint64_t remote_addr, ucp_rkey_h rkey)
{
    static const ucp_atomic_op_t operations[UCP_ATOMIC_POST_OP_LAST] = {
        [UCP_ATOMIC_POST_OP_ADD] = UCP_ATOMIC_OP_ADD,
        [UCP_ATOMIC_POST_OP_AND] = UCP_ATOMIC_OP_AND,
        [UCP_ATOMIC_POST_OP_OR] = UCP_ATOMIC_OP_OR,
        [UCP_ATOMIC_POST_OP_XOR] = UCP_ATOMIC_OP_XOR,
    };
    ucp_atomic_op_t operation =
        (unsigned)opcode < UCP_ATOMIC_POST_OP_LAST ? operations[opcode] : UCP_ATOMIC_OP_LAST;
    ucp_request_param_t param;

    set_send_param(&param, ucp_dt_make_contig(op_size), NULL);
    return detach(start_atomic(ep, operation, value, op_size, remote_addr, rkey, &param));
}

ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value,
                                     void *result, size_t op_size, uint64_t remote_addr,
                                     ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    static const ucp_atomic_op_t operations[UCP_ATOMIC_FETCH_OP_LAST] = {
        [UCP_ATOMIC_FETCH_OP_FADD] = UCP_ATOMIC_OP_ADD,
        [UCP_ATOMIC_FETCH_OP_SWAP] = UCP_ATOMIC_OP_SWAP,
        [UCP_ATOMIC_FETCH_OP_CSWAP] = UCP_ATOMIC_OP_CSWAP,
        [UCP_ATOMIC_FETCH_OP_FAND] = UCP_ATOMIC_OP_AND,
        [UCP_ATOMIC_FETCH_OP_FOR] = UCP_ATOMIC_OP_OR,
        [UCP_ATOMIC_FETCH_OP_FXOR] = UCP_ATOMIC_OP_XOR,
    };
    ucp_atomic_op_t operation =
        (unsigned)opcode < UCP_ATOMIC_FETCH_OP_LAST ? operations[opcode] : UCP_ATOMIC_OP_LAST;
    ucp_request_param_t param;

    set_send_param(&param, ucp_dt_make_contig(op_size), cb);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    param.reply_buffer = result;
    return start_atomic(ep, operation, value, op_size, remote_addr, rkey, &param);
}

ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey)
{
    return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof(add), remote_addr, rkey);
}

ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey)
{
    return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof(add), remote_addr, rkey);
}

static ucs_status_t fetch(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value, void *result,
                          size_t size, uint64_t remote_addr, ucp_rkey_h rkey)
{
    ucp_worker_t *worker = ep->worker;

    return ucp_worker_await(
        worker, ucp_atomic_fetch_nb(ep, opcode, value, result, size, remote_addr, rkey, NULL));
}

ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint32_t *result)
{
    return fetch(ep, UCP_ATOMIC_FETCH_OP_FADD, add, result, sizeof(*result), remote_addr, rkey);
}

ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint64_t *result)
{
    return fetch(ep, UCP_ATOMIC_FETCH_OP_FADD, add, result, sizeof(*result), remote_addr, rkey);
}

ucs_status_t ucp_atomic_swap32(ucp_ep_h ep, uint32_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint32_t *result)
{
    return fetch(ep, UCP_ATOMIC_FETCH_OP_SWAP, swap, result, sizeof(*result), remote_addr, rkey);
}

ucs_status_t ucp_atomic_swap64(ucp_ep_h ep, uint64_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint64_t *result)
{
    return fetch(ep, UCP_ATOMIC_FETCH_OP_SWAP, swap, result, sizeof(*result), remote_addr, rkey);
}

ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep, uint32_t compare, uint32_t swap, uint64_t remote_addr,
                                ucp_rkey_h rkey, uint32_t *result)
{
    *result = swap;
    return fetch(ep, UCP_ATOMIC_FETCH_OP_CSWAP, compare, result, sizeof(*result), remote_addr,
                 rkey);
}

ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep, uint64_t compare, uint64_t swap, uint64_t remote_addr,
                                ucp_rkey_h rkey, uint64_t *result)
{
    *result = swap;
    return fetch(ep, UCP_ATOMIC_FETCH_OP_CSWAP, compare, result, sizeof(*result), remote_addr,
                 rkey);
}
