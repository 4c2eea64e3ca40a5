/*
 * Fetching the data of an announced message whose handler expects the data itself. Within the
 * budget that needs no call from the user, so the sender's flush or close does not wait for one.
 */
#include "message.h"

#include <ucp/core/peer.h>
#include <ucp/core/request.h>

#include <ucs/debug/log.h>

#include <inttypes.h>

bool ucp_am_may_fetch_ahead(const ucp_am_message_t *announced)
{
    const ucp_worker_t *worker = announced->peer->worker;
    size_t budget = worker->context->settings.unexpected_budget;

    return announced->length <= budget - ucs_min(budget, worker->am.fetched_bytes);
}

static void end_fetch(void *handle, ucs_status_t status, UCS_UNUSED size_t length, void *arg)
{
    ucp_am_message_t *message = arg;

    ucs_buffer_put(&message->peer->worker->buffers, ucp_request_of(handle), sizeof(ucp_request_t));
    message->fetching = false;
    message->lost = status != UCS_OK;
    ucp_am_schedule_delivery(message->peer);
}

static ucp_request_t *create_fetch(ucp_am_message_t *message)
{
    ucp_worker_t *worker = message->peer->worker;
    ucp_request_t *fetch = ucs_buffer_get(&worker->buffers, sizeof(*fetch));

    if (fetch == NULL) {
        return NULL;
    }
    ucp_request_init_internal(fetch, worker, UCP_REQUEST_RECEIVE, NULL, message);
    fetch->callback.with_length = end_fetch;
    fetch->flags |= UCP_REQUEST_AM;
    ucp_data_init_contiguous(&fetch->data, message->data, message->length);
    ucp_request_note_match(fetch, 0, message->length);
    return fetch;
}

static void refuse_for_lack_of_memory(ucp_am_message_t *announced)
{
    ucs_error("peer %016" PRIx64 ": no memory for an active message of %zu bytes",
              announced->peer->key.worker_id, announced->length);
    ucp_rendezvous_decline(announced->peer, ucp_am_message_offer(announced), UCS_ERR_NO_MEMORY);
    announced->lost = true;
}

void ucp_am_fetch(ucp_am_message_t *announced)
{
    ucp_peer_t *peer = announced->peer;
    ucp_am_frame_t frame = {
        .frame.endpoint = announced->endpoint,
        .word = ucp_am_frame_word(announced->id, announced->flags, 0),
    };
    ucp_am_message_t *message = ucp_am_message_create(peer, &frame, announced->header,
                                                      announced->header_length, announced->length);
    ucp_request_t *fetch = message != NULL ? create_fetch(message) : NULL;

    if (fetch == NULL) {
        if (message != NULL) {
            ucp_am_message_destroy(message);
        }
        refuse_for_lack_of_memory(announced);
        return;
    }
    message->fetching = true;
    message->fetched = true;
    peer->worker->am.fetched_bytes += message->size;
    message->credit = announced->credit;
    announced->credit = 0;
    TAILQ_INSERT_BEFORE(announced, message, link);
    TAILQ_REMOVE(&peer->am.queue, announced, link);

    ucp_rendezvous_receive(fetch, peer, ucp_am_message_offer(announced));
    ucp_am_message_destroy(announced);
}
