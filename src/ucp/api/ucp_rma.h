/*
 * One-sided access to a peer's mapped memory.
 *
 * The target does not have to call the library. Only a fence or a flush orders these operations.
 */
#ifndef UCP_API_RMA_H
#define UCP_API_RMA_H

#include <ucp/api/ucp_request.h>

UCS_API_BEGIN

/**
 * Completes when @a buffer, which is contiguous or an IOV, may be reused. A flush tells when the
 * data is in place.
 */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param);

/** Completes when @a buffer, which is contiguous, holds the data. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param);

typedef enum {
    UCP_ATOMIC_OP_ADD,
    UCP_ATOMIC_OP_SWAP,
    UCP_ATOMIC_OP_CSWAP,
    UCP_ATOMIC_OP_AND,
    UCP_ATOMIC_OP_OR,
    UCP_ATOMIC_OP_XOR,
    UCP_ATOMIC_OP_LAST
} ucp_atomic_op_t;

/**
 * Updates one aligned remote word atomically. @a count is 1, and param->datatype is contiguous
 * with 4 or 8 bytes. @a buffer holds the operand.
 *
 * If param->reply_buffer is given, it receives the old value. CSWAP needs it: it
 * compares with the operand, and stores what the reply buffer held at the call.
 */
ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param);

UCS_API_END

#endif
