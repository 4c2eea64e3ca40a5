/* The older calls for keys, puts, gets and atomics. */
#include "compat.h"
#include "ep.h"

static const ucp_request_param_t no_param;

/* For the calls that return a status and leave completion to a later flush. */
static ucs_status_t detach(ucs_status_ptr_t operation)
{
    if (UCS_PTR_IS_PTR(operation)) {
        ucp_request_free(operation);
    }
    return UCS_PTR_STATUS(operation);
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

    ucp_compat_send_param(&param, ucp_dt_make_contig(1), cb);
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

    ucp_compat_send_param(&param, ucp_dt_make_contig(1), cb);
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

    ucp_compat_send_param(&param, ucp_dt_make_contig(op_size), NULL);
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

    ucp_compat_send_param(&param, ucp_dt_make_contig(op_size), cb);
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
