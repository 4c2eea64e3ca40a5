/* The user's put, get and atomic calls: checks, and the cases that need no request. */
#include "issue.h"

#include <ucp/gpu/copy.h>

#include <ucs/debug/log.h>

#include <inttypes.h>

static const char *name_of(ucp_request_kind_t kind)
{
    if (kind == UCP_REQUEST_ATOMIC) {
        return "an atomic";
    }
    return kind == UCP_REQUEST_PUT ? "a put" : "a get";
}

static UCS_NOINLINE ucs_status_ptr_t refuse_access(ucp_request_kind_t kind, const ucp_rkey_t *key,
                                                   uint64_t address, size_t length,
                                                   ucs_status_t status)
{
    if (key == NULL) {
        ucs_error("%s has no key", name_of(kind));
    } else if (status == UCS_ERR_REJECTED) {
        ucs_error("%s needs a right that its region was mapped without", name_of(kind));
    } else {
        ucs_error("%s of %zu bytes at 0x%" PRIx64 " is outside its key's %" PRIu64
                  " bytes at 0x%" PRIx64,
                  name_of(kind), length, address, key->window.length, key->window.address);
    }
    return UCS_STATUS_PTR(status);
}

/* Returns true if the operation is done, as far as its buffer is concerned. */
static UCS_ALWAYS_INLINE bool try_at_once(ucp_ep_t *ep, ucp_request_kind_t kind,
                                          const ucp_rma_op_t *op, void *buffer, size_t length)
{
    ucp_rkey_state_t state = ucp_rkey_state(op->key);

    if (!TAILQ_EMPTY(&ep->rma) || !ucp_ep_transfers_allow(ep, ep->worker->fences)) {
        return false;
    }
    ucp_rma_note_fence(ep, ep->worker->fences);

    if (state == UCP_RKEY_MAPPED && ucp_rma_fence_is_clear(ep)) {
        ucp_rma_apply(kind, op, buffer, length);
        ucp_rma_note_unframed(ep->peer, kind, length);
        return true;
    }
    if (state == UCP_RKEY_FRAMED && kind == UCP_REQUEST_PUT && length <= UCP_FRAME_PAYLOAD_SMALL &&
        ucp_channel_has_room(&ep->peer->channel)) {
        ucp_rma_send_small_put(ep, op->key, op->address, buffer, length);
        return true;
    }
    return false;
}

static ucs_status_ptr_t start_request(ucp_ep_t *ep, ucp_request_kind_t kind, const ucp_rma_op_t *op,
                                      void *buffer, size_t length, const ucp_data_t *other,
                                      const ucp_request_param_t *param)
{
    /* Clients neither wait for an atomic without a result nor free it. Its operand is copied. */
    bool posted = kind == UCP_REQUEST_ATOMIC && buffer == NULL &&
                  !(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    ucp_request_t *request;

    if (!posted && (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    }
    request = posted ? ucp_request_create_internal(ep->worker, kind, NULL, NULL)
                     : ucp_request_create(ep->worker, kind, param);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    if (length == 0) {
        ucp_request_complete(request, UCS_OK);
        return ucp_request_return(request, param);
    }

    if (other != NULL) {
        request->data = *other;
    } else {
        ucp_data_init_contiguous(&request->data, buffer, length);
    }
    request->rma = *op;
    ucp_rkey_hold(op->key, ep->worker);
    ep->peer->rma_operations++;
    if (!(kind == UCP_REQUEST_GET && ucp_rma_try_small_get(ep, request))) {
        ucp_ep_submit(ep, request, &ep->rma);
    }
    return posted ? ucp_return_done(param, ep->peer->channel.error)
                  : ucp_request_return(request, param);
}

/* @a other is NULL, or stands in for @a buffer. */
static UCS_ALWAYS_INLINE ucs_status_ptr_t start(ucp_ep_t *ep, ucp_request_kind_t kind,
                                                const ucp_rma_op_t *op, void *buffer, size_t length,
                                                const ucp_data_t *other, uint32_t rights,
                                                const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;
    ucs_status_t status;

    if (ucs_likely(length != 0)) {
        status = op->key != NULL ? ucp_window_check(&op->key->window, op->address, length, rights)
                                 : UCS_ERR_INVALID_PARAM;
        if (ucs_unlikely(status != UCS_OK)) {
            return refuse_access(kind, op->key, op->address, length, status);
        }
    }
    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    if (ucs_unlikely(!ucp_peer_is_started(ep->peer)) && length != 0) {
        ucp_peer_start(ep->peer);
    }

    if (ucs_unlikely(ep->status != UCS_OK)) {
        result = UCS_STATUS_PTR(ep->status);
    } else if (length == 0 && !(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL)) {
        result = ucp_return_done(param, ep->peer->channel.error);
    } else if (!(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) && other == NULL &&
               try_at_once(ep, kind, op, buffer, length)) {
        ep->peer->rma_operations++;
        result = ucp_return_done(param, ep->peer->channel.error);
    } else {
        result = start_request(ep, kind, op, buffer, length, other, param);
    }
    ucp_worker_leave(worker);
    return result;
}

/* For all but a contiguous buffer in host memory. */
static UCS_NOINLINE ucs_status_ptr_t transfer_other(ucp_ep_t *ep, ucp_request_kind_t kind,
                                                    void *buffer, size_t count, uint64_t address,
                                                    ucp_rkey_t *key,
                                                    const ucp_request_param_t *param)
{
    unsigned class = ucp_param_class(param);
    ucs_status_t status;
    ucp_data_t data;

    if (param->op_attr_mask & UCP_OP_ATTR_FIELD_REMOTE_DATATYPE) {
        ucs_error("%s with a remote datatype is not supported", name_of(kind));
        return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
    }
    if (class != UCP_DATATYPE_CONTIG && (class != UCP_DATATYPE_IOV || kind != UCP_REQUEST_PUT)) {
        ucs_error("%s of this datatype is not supported; a get is contiguous, and a put contiguous "
                  "or an IOV",
                  name_of(kind));
        return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
    }
    status = ucp_data_init_other(&data, buffer, count, param, UCP_DATA_SOURCE);
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    return start(ep, kind, &(ucp_rma_op_t){.key = key, .address = address}, buffer, data.length,
                 &data, kind == UCP_REQUEST_PUT ? UCP_RIGHT_WRITE : UCP_RIGHT_READ, param);
}

static UCS_ALWAYS_INLINE ucs_status_ptr_t transfer(ucp_ep_t *ep, ucp_request_kind_t kind,
                                                   void *buffer, size_t count, uint64_t address,
                                                   ucp_rkey_t *key,
                                                   const ucp_request_param_t *param)
{
    size_t length;

    if (ucs_unlikely(!(ep->worker->features & UCP_FEATURE_RMA))) {
        return ucp_refuse_feature(name_of(kind), "UCP_FEATURE_RMA");
    }
    if (ucs_unlikely(!ucp_host_length(buffer, count, param, &length) ||
                     (param->op_attr_mask & UCP_OP_ATTR_FIELD_REMOTE_DATATYPE))) {
        return transfer_other(ep, kind, buffer, count, address, key, param);
    }
    return start(ep, kind, &(ucp_rma_op_t){.key = key, .address = address}, buffer, length, NULL,
                 kind == UCP_REQUEST_PUT ? UCP_RIGHT_WRITE : UCP_RIGHT_READ, param);
}

static UCS_NOINLINE ucs_status_ptr_t put(ucp_ep_t *ep, const void *buffer, size_t count,
                                         uint64_t address, ucp_rkey_t *key,
                                         const ucp_request_param_t *param)
{
    return transfer(ep, UCP_REQUEST_PUT, (void *)buffer, count, address, key, param);
}

/* Whether a put is a plain copy to mapped memory, as far as its arguments can tell. */
static UCS_ALWAYS_INLINE bool is_mapped_put(size_t count, uint64_t address, const ucp_rkey_t *key,
                                            const ucp_request_param_t *param, size_t *length)
{
    return key != NULL && ucp_rkey_state(key) == UCP_RKEY_MAPPED &&
           !(param->op_attr_mask &
             (UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE)) &&
           ucp_plain_length(count, param, length) && *length != 0 &&
           ucp_window_check(&key->window, address, *length, UCP_RIGHT_WRITE) == UCS_OK;
}

/* Whether nothing stands before it, and nothing has failed. */
static UCS_ALWAYS_INLINE bool is_clear(const ucp_ep_t *ep)
{
    return (ep->worker->features & UCP_FEATURE_RMA) && ep->status == UCS_OK &&
           ep->peer->channel.lane != NULL && TAILQ_EMPTY(&ep->rma) && ep->direct_count == 0 &&
           ep->peer->channel.acked >= ep->rma_position;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    size_t length;

    if (!is_mapped_put(count, remote_addr, rkey, param, &length) || !ucp_ep_enter_quickly(ep)) {
        return put(ep, buffer, count, remote_addr, rkey, param);
    }
    if (!is_clear(ep)) {
        ucp_worker_leave_quickly(worker);
        return put(ep, buffer, count, remote_addr, rkey, param);
    }
    ep->peer->rma_operations++;
    ucp_rma_note_unframed(ep->peer, UCP_REQUEST_PUT, length);
    ucp_return_done(param, UCS_OK);
    ucp_apply_put(ucp_rkey_local(rkey, remote_addr), buffer, length);
    ucp_worker_leave_quickly(worker);
    return NULL;
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    return transfer(ep, UCP_REQUEST_GET, buffer, count, remote_addr, rkey, param);
}

static ucs_status_t load_word(const void *from, size_t size, ucs_memory_type_t type,
                              ucp_word_t *word)
{
    uct_gpu_buffer_t buffer;
    ucs_status_t status = ucp_memory_locate(from, type, &buffer);

    if (status != UCS_OK || buffer.home != NULL) {
        return status == UCS_OK ? ucp_gpu_read(buffer.home, word, from, size) : status;
    }
    *word = ucp_word_load(from, size);
    return UCS_OK;
}

/* For an operand or a result that may be in GPU memory. */
static UCS_NOINLINE ucs_status_ptr_t start_other_atomic(ucp_ep_t *ep, ucp_rma_op_t *op,
                                                        const void *operand, void *result,
                                                        size_t size,
                                                        const ucp_request_param_t *param)
{
    ucs_memory_type_t type = ucp_param_memory_type(param);
    ucs_status_t status = load_word(operand, size, type, &op->operand);
    ucp_data_t data;

    op->swap = op->operand;
    if (status == UCS_OK && op->operation == UCP_ATOMIC_OP_CSWAP && result != NULL) {
        status = load_word(result, size, type, &op->swap);
    }
    if (status == UCS_OK) {
        status = ucp_data_init_other(&data, result, 1, param, UCP_DATA_TARGET);
    }
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    return start(ep, UCP_REQUEST_ATOMIC, op, result, size, ucp_data_is_gpu(&data) ? &data : NULL,
                 result != NULL ? UCP_RIGHTS_ALL : UCP_RIGHT_WRITE, param);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param)
{
    void *result =
        (param->op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER) ? param->reply_buffer : NULL;
    ucp_rma_op_t op = {.key = rkey, .address = remote_addr, .operation = opcode};
    ucs_memory_type_t type = ucp_param_memory_type(param);
    size_t size;

    if (count != 1 || !ucp_contiguous_length(param, 1, &size) ||
        !ucp_atomic_is_valid(opcode, size) || (opcode == UCP_ATOMIC_OP_CSWAP && result == NULL)) {
        ucs_error("an atomic takes a known operation and one contiguous operand of 4 or 8 bytes; "
                  "compare-and-swap also needs a reply buffer");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }
    if (!(ep->worker->features & (size == 4 ? UCP_FEATURE_AMO32 : UCP_FEATURE_AMO64))) {
        return ucp_refuse_feature("an atomic",
                                  size == 4 ? "UCP_FEATURE_AMO32" : "UCP_FEATURE_AMO64");
    }
    if (remote_addr % size != 0) {
        ucs_error("an atomic of %zu bytes at 0x%" PRIx64 " is misaligned", size, remote_addr);
        return UCS_STATUS_PTR(UCS_ERR_INVALID_ADDR);
    }

    if (ucs_unlikely(!ucp_memory_is_host(buffer, type) ||
                     (result != NULL && !ucp_memory_is_host(result, type)))) {
        return start_other_atomic(ep, &op, buffer, result, size, param);
    }
    op.operand = ucp_word_load(buffer, size);
    op.swap = opcode == UCP_ATOMIC_OP_CSWAP ? ucp_word_load(result, size) : op.operand;
    return start(ep, UCP_REQUEST_ATOMIC, &op, result, size, NULL,
                 result != NULL ? UCP_RIGHTS_ALL : UCP_RIGHT_WRITE, param);
}
