/* What the user does with a message that a handler was given. */
#include "message.h"

#include <ucp/core/peer.h>
#include <ucp/core/request.h>

static void give_up(ucp_worker_t *worker, ucp_am_message_t *message)
{
    if (message->in_handler) {
        message->given_up = true;
    } else {
        TAILQ_REMOVE(&worker->am.handed, message, link);
        ucp_am_message_destroy(message);
    }
    ucp_worker_send_replies(worker);
}

static void decline(ucp_worker_t *worker, ucp_am_message_t *message, ucs_status_t status)
{
    if (message->announced) {
        ucp_rendezvous_decline(message->peer, ucp_am_message_offer(message), status);
    }
    give_up(worker, message);
}

void ucp_am_data_release(ucp_worker_h worker, void *data)
{
    if (ucp_worker_enter(worker)) {
        decline(worker, ucp_am_message_of(data), UCS_OK);
        ucp_worker_leave(worker);
    }
}

static ucs_status_ptr_t receive_data(ucp_worker_t *worker, ucp_am_message_t *message, void *buffer,
                                     size_t count, const ucp_request_param_t *param)
{
    ucp_request_param_t outcome = *param;
    ucp_request_t *receive;
    ucs_status_t status;

    if (message->announced && (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
        decline(worker, message, UCS_ERR_NO_RESOURCE);
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    }
    receive = ucp_request_create(worker, UCP_REQUEST_RECEIVE, param);
    if (receive == NULL) {
        decline(worker, message, UCS_ERR_NO_MEMORY);
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    receive->flags |= UCP_REQUEST_AM;
    status = ucp_data_init(&receive->data, buffer, count, param, UCP_DATA_TARGET);
    if (status != UCS_OK) {
        decline(worker, message, status);
        return ucp_request_abandon(receive, status);
    }

    ucp_request_note_match(receive, 0, message->length);
    if (message->announced) {
        ucp_rendezvous_receive(receive, message->peer, ucp_am_message_offer(message));
        /* If a fetch returns NULL, MPICH 5 releases a request that it made up on its stack. */
        outcome.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    } else {
        ucp_request_unpack(receive, message->data, message->length);
        ucp_request_complete(receive, UCS_OK);
    }
    give_up(worker, message);
    return ucp_request_return(receive, &outcome);
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data_desc, void *buffer,
                                      size_t count, const ucp_request_param_t *param)
{
    ucs_status_ptr_t result;

    if (!ucp_worker_enter(worker)) {
        return UCS_STATUS_PTR(UCP_ERR_FORKED);
    }
    result = receive_data(worker, ucp_am_message_of(data_desc), buffer, count, param);
    ucp_worker_leave(worker);
    return result;
}
