#include "request.h"

#include "peer.h"

#include <ucp/rma/rkey.h>
#include <ucp/rma/rma.h>
#include <ucp/stream/stream.h>
#include <ucp/tag/posted.h>

#include <ucs/debug/log.h>

ucp_request_t *ucp_request_create_internal(ucp_worker_t *worker, ucp_request_kind_t kind,
                                           ucp_send_nbx_callback_t callback, void *arg)
{
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = callback,
        .user_data = arg,
    };
    ucp_request_t *request = ucp_request_create(worker, kind, &param);

    if (request != NULL) {
        request->flags = UCP_REQUEST_INTERNAL | UCP_REQUEST_RELEASED;
    }
    return request;
}

void ucp_request_init_internal(ucp_request_t *request, ucp_worker_t *worker,
                               ucp_request_kind_t kind, ucp_send_nbx_callback_t callback, void *arg)
{
    ucp_request_param_t param = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .request = request + 1,
        .cb.send = callback,
        .user_data = arg,
    };

    ucp_request_create(worker, kind, &param);
    request->flags = UCP_REQUEST_EXTERNAL | UCP_REQUEST_INTERNAL | UCP_REQUEST_RELEASED;
}

bool ucp_request_assign_id(ucp_request_t *request)
{
    request->id = ucs_id_table_add(&request->worker->request_ids, request);
    if (request->id == 0) {
        ucp_request_complete(request, UCS_ERR_NO_MEMORY);
        return false;
    }
    return true;
}

ucp_request_t *ucp_request_find(const ucp_peer_t *peer, uint64_t id)
{
    ucp_request_t *request = ucs_id_table_find(&peer->worker->request_ids, id);

    return request != NULL && request->peer == peer ? request : NULL;
}

static UCS_ALWAYS_INLINE ucs_status_t finish_data(ucp_request_t *request)
{
    if (ucs_unlikely(!ucp_data_has_spans(&request->data))) {
        if (ucp_data_is_generic(&request->data)) {
            ucp_data_finish_generic(&request->data, request->result != UCS_OK,
                                    &request->worker->buffers);
        }
        if (request->result == UCS_OK) {
            request->result = request->data.status;
        }
    }
    return request->result;
}

static UCS_ALWAYS_INLINE bool is_tag_receive(const ucp_request_t *request)
{
    return request->kind == UCP_REQUEST_RECEIVE && !(request->flags & UCP_REQUEST_AM);
}

static UCS_ALWAYS_INLINE bool is_receive(const ucp_request_t *request)
{
    return request->kind == UCP_REQUEST_RECEIVE || request->kind == UCP_REQUEST_STREAM_RECEIVE;
}

static size_t received_length(const ucp_request_t *receive)
{
    return receive->kind == UCP_REQUEST_RECEIVE ? receive->message.info.length
                                                : receive->data.offset;
}

static UCS_ALWAYS_INLINE void deliver(ucp_request_t *request)
{
    ucs_status_t status = finish_data(request);
    bool is_external = request->flags & UCP_REQUEST_EXTERNAL;
    void *user_data = request->user_data;

    /* An external request may vanish once its status is out, so read it first. */
    if (request->callback.send == NULL) {
        atomic_store_explicit(&request->status, status, memory_order_release);
    } else if (is_tag_receive(request)) {
        ucp_tag_recv_nbx_callback_t callback = request->callback.receive;
        ucp_tag_recv_info_t info = request->message.info;

        atomic_store_explicit(&request->status, status, memory_order_release);
        callback(request + 1, status, &info, user_data);
    } else if (is_receive(request)) {
        ucp_stream_recv_nbx_callback_t callback = request->callback.with_length;
        size_t length = received_length(request);

        atomic_store_explicit(&request->status, status, memory_order_release);
        callback(request + 1, status, length, user_data);
    } else {
        ucp_send_nbx_callback_t callback = request->callback.send;

        atomic_store_explicit(&request->status, status, memory_order_release);
        callback(request + 1, status, user_data);
    }

    if (!is_external) {
        request->flags |= UCP_REQUEST_DELIVERED;
        if (request->flags & UCP_REQUEST_RELEASED) {
            ucs_pool_put(&request->worker->requests, request);
        }
    }
}

static void deliver_within_call(ucp_request_t *request)
{
    ucp_worker_t *worker = request->worker;
    uintptr_t outer_thread = ucp_worker_begin_callbacks(worker);

    deliver(request);
    ucp_worker_end_callbacks(worker, outer_thread);
}

void ucp_request_deliver_next(ucp_worker_t *worker)
{
    ucp_request_t *request = TAILQ_FIRST(&worker->completed);

    TAILQ_REMOVE(&worker->completed, request, queue_link);
    worker->completed_count--;
    deliver(request);
}

/* After this, nothing refers to the request, and nothing will touch its buffer. */
static void withdraw(ucp_request_t *request)
{
    ucp_request_dequeue(request);
    ucp_request_enrol(request, NULL);
    if (request->id != 0) {
        ucs_id_table_remove(&request->worker->request_ids, request->id);
    }
    if (ucs_unlikely(request->flags & UCP_REQUEST_GPU_PULLED)) {
        ucp_gpu_withdraw(request);
    }
    if (ucs_unlikely(request->flags & UCP_REQUEST_STRIPED)) {
        ucp_rails_withdraw(request);
        if (ucp_request_is_rma(request)) {
            ucp_rma_withdraw_striped(request);
        }
    }
    if (request->flags & UCP_REQUEST_LENT) {
        ucp_channel_recall(&request->peer->channel, request);
    }
    if (ucp_request_is_rma(request)) {
        ucp_rkey_let_go(request->rma.key, request->worker);
    }
    if (request->flags & UCP_REQUEST_OWNS_HEADER) {
        ucs_buffer_put(&request->worker->buffers, (void *)request->message.am.header,
                       request->message.am.header_length);
    }
}

void ucp_request_complete(ucp_request_t *request, ucs_status_t status)
{
    /* Whatever has an id, a loan, a key or a header is on a roster. */
    if (request->roster != NULL) {
        if (ucs_unlikely(request->flags & UCP_REQUEST_DIRECT)) {
            if (request->peer->conn != NULL) {
                ucp_direct_drain(request, status);
                return;
            }
            ucp_direct_let_go(request);
        }
        withdraw(request);
    }
    if (request->result == UCS_OK) {
        request->result = status;
    }
    request->flags |= UCP_REQUEST_COMPLETED;

    /* Without a callback to run, a request that nobody will ask about need not wait. */
    if (ucs_unlikely(request->flags & UCP_REQUEST_RELEASED) &&
        ((request->flags & UCP_REQUEST_INTERNAL) ||
         (request->callback.send == NULL && !ucp_data_is_generic(&request->data)))) {
        deliver(request);
    } else if (!(request->flags & UCP_REQUEST_IN_CALL)) {
        ucp_request_defer_delivery(request->worker, request);
    }
}

void ucp_requests_complete(ucp_request_list_t *roster, ucs_status_t status)
{
    while (!TAILQ_EMPTY(roster)) {
        ucp_request_complete(TAILQ_FIRST(roster), status);
    }
}

void ucp_request_returned(void *request)
{
    ((ucp_request_t *)request)->flags &= ~UCP_REQUEST_LENT;
    ucp_request_complete(request, UCS_OK);
}

ucs_status_ptr_t ucp_request_abandon(ucp_request_t *request, ucs_status_t status)
{
    request->result = status;
    request->callback.send = NULL;
    request->flags |= UCP_REQUEST_RELEASED;
    status = finish_data(request);
    request->data.type = UCP_DATA_CONTIGUOUS;
    deliver(request);
    return UCS_STATUS_PTR(status);
}

/*
 * A flush or close vouches for earlier requests, whose callbacks may have yet to run. But one that
 * a callback starts must not wait for the others, or a blocking call would run them inside it.
 */
static bool would_overtake(const ucp_request_t *request)
{
    return (request->kind == UCP_REQUEST_FLUSH || request->kind == UCP_REQUEST_CLOSE) &&
           request->worker->completed_count != 0 &&
           atomic_load_explicit(&request->worker->callback_thread, memory_order_relaxed) == 0;
}

ucs_status_ptr_t ucp_request_return_completed(ucp_request_t *request,
                                              const ucp_request_param_t *param)
{
    if (request->kind == UCP_REQUEST_RECEIVE &&
        (param->op_attr_mask & UCP_OP_ATTR_FIELD_RECV_INFO)) {
        if (is_tag_receive(request)) {
            *param->recv_info.tag_info = request->message.info;
        } else {
            *param->recv_info.length = received_length(request);
        }
    }
    if (!(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) && !would_overtake(request)) {
        return ucp_request_abandon(request, request->result);
    }

    /* Clients expect a tag receive's callback inside the call, and no other until it returns. */
    if (is_tag_receive(request)) {
        deliver_within_call(request);
    } else {
        ucp_request_defer_delivery(request->worker, request);
    }
    return request + 1;
}

ucs_status_ptr_t ucp_refuse_feature(const char *call, const char *feature)
{
    ucs_error("%s: the context was created without %s", call, feature);
    return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
}

ucs_status_t ucp_request_check_status(void *request)
{
    return (ucs_status_t)atomic_load_explicit(&ucp_request_of(request)->status,
                                              memory_order_acquire);
}

ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info)
{
    ucs_status_t status = ucp_request_check_status(request);

    /* Not by its flags: the thread that delivered it may still be writing those. */
    if (status != UCS_INPROGRESS && info != NULL &&
        ucp_request_of(request)->kind == UCP_REQUEST_RECEIVE) {
        *info = ucp_request_of(request)->message.info;
    }
    return status;
}

ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p)
{
    ucs_status_t status = ucp_request_check_status(request);

    if (status != UCS_INPROGRESS && is_receive(ucp_request_of(request))) {
        *length_p = received_length(ucp_request_of(request));
    }
    return status;
}

static UCS_NOINLINE void release(ucp_request_t *request, bool keep_callback)
{
    ucp_worker_t *worker = request->worker;

    if (!ucp_worker_enter(worker)) {
        return;
    }
    if (request->flags & UCP_REQUEST_DELIVERED) {
        ucs_pool_put(&worker->requests, request);
    } else {
        request->flags |= UCP_REQUEST_RELEASED;
        if (!keep_callback) {
            request->callback.send = NULL;
        }
    }
    ucp_worker_leave(worker);
}

static UCS_ALWAYS_INLINE bool try_recycle(ucp_request_t *request)
{
    ucp_worker_t *worker = request->worker;
    bool is_delivered;

    if (!ucp_worker_enter_quickly(worker)) {
        return false;
    }
    is_delivered = request->flags & UCP_REQUEST_DELIVERED;
    if (ucs_likely(is_delivered)) {
        ucs_pool_put(&worker->requests, request);
    }
    ucp_worker_leave_quickly(worker);
    return is_delivered;
}

void ucp_request_free(void *request)
{
    if (!try_recycle(ucp_request_of(request))) {
        release(ucp_request_of(request), false);
    }
}

void ucp_request_release(void *request)
{
    if (!try_recycle(ucp_request_of(request))) {
        release(ucp_request_of(request), true);
    }
}

/* Returns false if the request is one that must carry on. */
static bool withdraw_receive(ucp_request_t *request)
{
    if (request->flags & UCP_REQUEST_POSTED) {
        ucp_match_withdraw(&request->worker->match, request);
        return true;
    }
    return request->kind == UCP_REQUEST_STREAM_RECEIVE && ucp_stream_withdraw(request);
}

void ucp_request_cancel(ucp_worker_h worker, void *request)
{
    ucp_request_t *receive = ucp_request_of(request);

    if (!ucp_worker_enter(worker)) {
        return;
    }
    if (ucp_request_check_status(request) == UCS_INPROGRESS && withdraw_receive(receive)) {
        receive->result = UCS_ERR_CANCELED;
        receive->flags |= UCP_REQUEST_COMPLETED;
        deliver_within_call(receive);
    }
    ucp_worker_leave(worker);
}
