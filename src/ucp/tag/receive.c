/* The user's receives and probes. */
#include "tag.h"

#include "posted.h"

#include <ucs/debug/log.h>

/* Returns NULL, and what the user's call is to return, if there is to be no receive. */
static UCS_ALWAYS_INLINE ucp_request_t *
create_receive(ucp_worker_t *worker, void *buffer, size_t count, const ucp_request_param_t *param,
               const ucp_message_t *message, ucs_status_ptr_t *refusal)
{
    ucp_request_t *receive;
    ucs_status_t status;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_TAG))) {
        *refusal = ucp_refuse_feature("a tagged receive", "UCP_FEATURE_TAG");
        return NULL;
    }
    if (ucs_unlikely(param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) &&
        (message == NULL || message->kind != UCP_MESSAGE_EAGER)) {
        *refusal = UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
        return NULL;
    }

    receive = ucp_request_create(worker, UCP_REQUEST_RECEIVE, param);
    if (ucs_unlikely(receive == NULL)) {
        *refusal = UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
        return NULL;
    }
    receive->message.info = (ucp_tag_recv_info_t){0};
    status = ucp_data_init(&receive->data, buffer, count, param, UCP_DATA_TARGET);
    if (ucs_unlikely(status != UCS_OK)) {
        *refusal = ucp_request_abandon(receive, status);
        return NULL;
    }
    return receive;
}

static ucs_status_ptr_t receive_kept(ucp_request_t *receive, ucp_message_t *message,
                                     const ucp_request_param_t *param)
{
    ucp_worker_t *worker = receive->worker;

    ucp_tag_take_message(receive, message);
    ucp_worker_send_replies(worker);
    return ucp_request_return(receive, param);
}

/* The caller has entered. */
static UCS_NOINLINE ucs_status_ptr_t receive_and_leave(ucp_worker_t *worker, void *buffer,
                                                       size_t count, ucp_tag_t tag,
                                                       ucp_tag_t tag_mask,
                                                       const ucp_request_param_t *param)
{
    ucp_message_t *message = ucp_match_find_message(&worker->match, tag, tag_mask);
    ucs_status_ptr_t result = NULL;
    ucp_request_t *receive = create_receive(worker, buffer, count, param, message, &result);

    if (ucs_likely(receive != NULL && message == NULL)) {
        receive->message.tag = tag;
        receive->message.mask = tag_mask;
        ucp_match_post(&worker->match, receive);
        result = ucp_request_return(receive, param);
    } else if (receive != NULL) {
        ucp_match_remove_message(&worker->match, message);
        result = receive_kept(receive, message, param);
    }
    ucp_worker_leave(worker);
    return result;
}

static UCS_NOINLINE ucs_status_ptr_t enter_and_receive(ucp_worker_t *worker, void *buffer,
                                                       size_t count, ucp_tag_t tag,
                                                       ucp_tag_t tag_mask,
                                                       const ucp_request_param_t *param)
{
    return ucp_worker_enter(worker) ? receive_and_leave(worker, buffer, count, tag, tag_mask, param)
                                    : UCS_STATUS_PTR(UCP_ERR_FORKED);
}

/* Whether a receive can only be posted, and needs no memory for that. */
static UCS_ALWAYS_INLINE bool only_posts(const ucp_worker_t *worker,
                                         const ucp_request_param_t *param)
{
    return TAILQ_EMPTY(&worker->match.messages) && (worker->features & UCP_FEATURE_TAG) &&
           !(param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) &&
           ((param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST) ||
            !ucs_pool_is_empty(&worker->requests));
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    ucp_request_t *receive;
    size_t length;

    if (!ucp_worker_enter_quickly(worker)) {
        return enter_and_receive(worker, buffer, count, tag, tag_mask, param);
    }
    if (ucs_unlikely(!ucp_plain_length(count, param, &length) || !only_posts(worker, param))) {
        return receive_and_leave(worker, buffer, count, tag, tag_mask, param);
    }
    receive = ucp_request_create(worker, UCP_REQUEST_RECEIVE, param);
    receive->flags &= ~UCP_REQUEST_IN_CALL;
    receive->message.info = (ucp_tag_recv_info_t){0};
    receive->message.tag = tag;
    receive->message.mask = tag_mask;
    ucp_data_init_contiguous(&receive->data, buffer, length);
    ucp_match_post(&worker->match, receive);
    ucp_worker_leave_quickly(worker);
    return receive + 1;
}

ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t *info)
{
    ucp_message_t *message;

    if (!ucp_worker_enter(worker)) {
        return NULL;
    }
    message = ucp_match_find_message(&worker->match, tag, tag_mask);
    if (message != NULL) {
        *info = (ucp_tag_recv_info_t){message->tag, message->length};
    }
    if (message != NULL && remove) {
        ucp_match_remove_message(&worker->match, message);
        TAILQ_INSERT_TAIL(&worker->match.claimed, message, order_link);
        message->claimed = true;
    }
    ucp_worker_leave(worker);
    return message;
}

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *param)
{
    ucs_status_ptr_t result = NULL;
    ucp_request_t *receive;

    if (!ucp_worker_enter(worker)) {
        return UCS_STATUS_PTR(UCP_ERR_FORKED);
    }
    if (message == NULL || !message->claimed) {
        ucs_error("ucp_tag_msg_recv: the message must come from a probe that removed it");
        result = UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    } else if ((receive = create_receive(worker, buffer, count, param, message, &result)) != NULL) {
        TAILQ_REMOVE(&worker->match.claimed, message, order_link);
        result = receive_kept(receive, message, param);
    }
    ucp_worker_leave(worker);
    return result;
}
