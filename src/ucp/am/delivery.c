/* The handlers, and handing each peer's queue to them in order. */
#include "message.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>

#include <ucs/debug/log.h>

#include <inttypes.h>

/* Each waiting message takes this much more memory than its credit says. */
#define ALIGNMENT_MAX (4 * UCS_KIB)

ucs_status_t ucp_am_init(ucp_worker_am_t *am, const ucp_worker_params_t *params)
{
    size_t alignment =
        (params->field_mask & UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT) ? params->am_alignment : 1;

    if ((alignment & (alignment - 1)) != 0) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM,
                          "ucp_worker_create: am_alignment %zu is not a power of two", alignment);
    }
    if (alignment > ALIGNMENT_MAX) {
        return ucs_refuse(UCS_ERR_UNSUPPORTED, "ucp_worker_create: am_alignment %zu is above %zu",
                          alignment, ALIGNMENT_MAX);
    }
    am->alignment = ucs_max(alignment, UCP_AM_ALIGNMENT_MIN);
    TAILQ_INIT(&am->handed);
    return UCS_OK;
}

static UCS_NOINLINE bool grow_handlers(ucp_worker_am_t *am, unsigned id)
{
    unsigned count = ucs_min(2 * id + 1, UINT16_MAX + 1U);
    ucp_am_handler_t *grown = realloc(am->handlers, count * sizeof(*grown));

    if (grown == NULL) {
        return false;
    }
    memset(grown + am->handler_count, 0, (count - am->handler_count) * sizeof(*grown));
    am->handlers = grown;
    am->handler_count = count;
    return true;
}

/* Grows the table to hold @a id. Returns NULL when out of memory. */
static ucp_am_handler_t *handler_of(ucp_worker_am_t *am, unsigned id)
{
    return ucs_likely(id < am->handler_count) || grow_handlers(am, id) ? &am->handlers[id] : NULL;
}

static ucs_status_t set_handler(ucp_worker_t *worker, unsigned id, ucp_am_handler_t handler)
{
    ucp_am_handler_t *slot;

    if (!(worker->features & UCP_FEATURE_AM)) {
        return UCS_PTR_STATUS(ucp_refuse_feature("setting a handler", "UCP_FEATURE_AM"));
    }
    if (id > UINT16_MAX) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "active message id %u is above %d", id,
                          UINT16_MAX);
    }
    if (!ucp_worker_enter(worker)) {
        return UCP_ERR_FORKED;
    }
    slot = handler_of(&worker->am, id);
    if (slot != NULL) {
        *slot = handler;
    }
    ucp_worker_leave(worker);
    return slot != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}

ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *param)
{
    uint64_t fields = param->field_mask;

    if (!(fields & UCP_AM_HANDLER_PARAM_FIELD_ID) || !(fields & UCP_AM_HANDLER_PARAM_FIELD_CB)) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM,
                          "ucp_worker_set_am_recv_handler: the ID and CB fields must be set");
    }
    return set_handler(worker, param->id,
                       (ucp_am_handler_t){
                           .callback = param->cb,
                           .arg = (fields & UCP_AM_HANDLER_PARAM_FIELD_ARG) ? param->arg : NULL,
                       });
}

ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t cb,
                                       void *arg, UCS_UNUSED uint32_t flags)
{
    return set_handler(worker, id, (ucp_am_handler_t){.old_callback = cb, .arg = arg});
}

static ucp_am_message_t *dequeue(ucp_peer_t *peer)
{
    ucp_am_message_t *message = TAILQ_FIRST(&peer->am.queue);

    TAILQ_REMOVE(&peer->am.queue, message, link);
    peer->am.queue_length--;
    return message;
}

/* A sender that is still waiting gets @a status. */
static UCS_ALWAYS_INLINE void discard(ucp_am_message_t *message, ucs_status_t status)
{
    if (message->announced && !message->given_up) {
        ucp_rendezvous_decline(message->peer, ucp_am_message_offer(message), status);
    }
    ucp_am_message_destroy(message);
}

static ucs_status_t call(ucp_am_handler_t handler, ucp_am_message_t *message, ucp_ep_t *reply_ep)
{
    ucp_am_recv_param_t param = {
        .recv_attr =
            (message->announced ? UCP_AM_RECV_ATTR_FLAG_RNDV : UCP_AM_RECV_ATTR_FLAG_DATA) |
            (reply_ep != NULL ? UCP_AM_RECV_ATTR_FIELD_REPLY_EP : 0),
        .reply_ep = reply_ep,
    };

    if (handler.callback == NULL) {
        return handler.old_callback(handler.arg, message->data, message->length, reply_ep,
                                    UCP_CB_PARAM_FLAG_DATA);
    }
    return handler.callback(handler.arg, message->header, message->header_length, message->data,
                            message->length, &param);
}

static void hand_over(ucp_am_handler_t handler, ucp_am_message_t *message)
{
    ucp_peer_t *peer = message->peer;
    ucp_ep_t *reply_ep = NULL;
    ucs_status_t status;

    /* Handlers that expect an endpoint do not check for it. */
    if ((message->flags & UCP_AM_FRAME_REPLY) &&
        (reply_ep = ucp_ep_for_reply(peer, message->endpoint)) == NULL) {
        ucs_info("peer %016" PRIx64 ": dropped an active message that has no endpoint to reply on",
                 peer->key.worker_id);
        discard(message, UCS_ERR_CONNECTION_RESET);
        return;
    }

    /* What the user chooses to keep must not stop the sender. */
    ucp_am_message_return_credit(message);
    ucp_am_schedule_delivery(peer); /* the handler may progress, and wait for the next message */
    message->in_handler = true;
    status = call(handler, message, reply_ep);
    message->in_handler = false;

    if (status == UCS_INPROGRESS && !message->given_up) {
        TAILQ_INSERT_TAIL(&peer->worker->am.handed, message, link);
    } else {
        discard(message, status);
    }
}

static void deliver_first(ucp_peer_t *peer)
{
    ucp_am_message_t *message = TAILQ_FIRST(&peer->am.queue);
    ucp_am_handler_t *handler = handler_of(&peer->worker->am, message->id);

    if (ucs_unlikely(message->lost)) {
        ucp_am_message_destroy(dequeue(peer));
    } else if (ucs_unlikely(handler == NULL ||
                            (handler->callback == NULL && handler->old_callback == NULL))) {
        if (handler == NULL || !handler->warned_of_absence) {
            ucs_warn("peer %016" PRIx64 ": dropping active messages of id %u, which has no handler",
                     peer->key.worker_id, message->id);
        }
        if (handler != NULL) {
            handler->warned_of_absence = true;
        }
        discard(dequeue(peer), UCS_ERR_NO_ELEM);
    } else if (message->announced &&
               ((message->flags & UCP_AM_FRAME_FETCH) || handler->callback == NULL)) {
        ucp_am_fetch(message);
    } else {
        hand_over(*handler, dequeue(peer));
    }
}

bool ucp_am_holds_error(ucp_ep_t *ep)
{
    ucp_peer_am_t *am = &ep->peer->am;
    const ucp_am_message_t *message;

    TAILQ_FOREACH (message, &am->queue, link) {
        if (message->endpoint == ep->partner) {
            break;
        }
    }
    ep->error_is_held = message != NULL;
    am->holds_errors |= ep->error_is_held;
    return ep->error_is_held;
}

static void retry_held_errors(ucp_peer_t *peer)
{
    ucp_ep_t *ep;

    peer->am.holds_errors = false;
    TAILQ_FOREACH (ep, &peer->eps, peer_link) {
        if (ep->error_is_held) {
            ep->error_is_held = false;
            ucp_upcall_schedule(&peer->worker->upcalls, &ep->error_upcall);
        }
    }
}

static void deliver_queue(ucp_upcall_t *upcall)
{
    ucp_peer_t *peer = ucs_container_of(upcall, ucp_peer_t, am.upcall);
    ucp_worker_t *worker = peer->worker;

    ucp_peer_ref(peer);
    for (size_t left = peer->am.queue_length; left > 0 && ucp_am_can_deliver(peer); left--) {
        deliver_first(peer);
    }
    /* Only the queue keeps an ended peer, and so its upcall, in being. */
    ucp_upcall_cancel(&worker->upcalls, upcall);
    ucp_am_schedule_delivery(peer);
    if (ucs_unlikely(peer->am.holds_errors)) {
        retry_held_errors(peer);
    }
    ucp_peer_unref(peer);
    ucp_worker_send_replies(worker);
}

void ucp_am_peer_init(ucp_peer_am_t *am)
{
    TAILQ_INIT(&am->queue);
    am->upcall.run = deliver_queue;
}

static void destroy_all(ucp_am_message_list_t *list)
{
    ucp_am_message_t *next;

    for (ucp_am_message_t *message = TAILQ_FIRST(list); message != NULL; message = next) {
        next = TAILQ_NEXT(message, link);
        ucp_am_message_destroy(message);
    }
}

void ucp_am_cleanup(ucp_worker_t *worker)
{
    ucp_upcall_t *next;

    for (ucp_upcall_t *upcall = TAILQ_FIRST(&worker->upcalls.list); upcall != NULL; upcall = next) {
        next = TAILQ_NEXT(upcall, link);
        if (upcall->run == deliver_queue) {
            ucp_upcall_cancel(&worker->upcalls, upcall);
            destroy_all(&ucs_container_of(upcall, ucp_peer_t, am.upcall)->am.queue);
        }
    }
    destroy_all(&worker->am.handed);
    free(worker->am.handlers);
}
