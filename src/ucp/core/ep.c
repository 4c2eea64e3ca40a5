/* An endpoint's life: creation, failure and closing. */
#include "ep.h"

#include "request.h"

#include <ucp/connect/connection.h>

#include <ucs/debug/log.h>

#include <inttypes.h>

static void take_params(ucp_ep_t *ep, const ucp_ep_params_t *params)
{
    uint64_t fields = params->field_mask;

    if (fields & UCP_EP_PARAM_FIELD_ERR_HANDLER) {
        ep->error_handler = params->err_handler;
        ep->user_data = params->err_handler.arg;
    }
    if (fields & UCP_EP_PARAM_FIELD_USER_DATA) {
        ep->user_data = params->user_data;
    }
    ep->handles_errors =
        ep->error_handler.cb != NULL || ((fields & UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE) &&
                                         params->err_mode != UCP_ERR_HANDLING_MODE_NONE);

    if ((fields & UCP_EP_PARAM_FIELD_NAME) && params->name != NULL) {
        snprintf(ep->name, sizeof(ep->name), "%s", params->name);
    }
}

static void call_error_callback(ucp_upcall_t *upcall)
{
    ucp_ep_t *ep = ucs_container_of(upcall, ucp_ep_t, error_upcall);

    if (!ucp_am_holds_error(ep)) {
        ep->error_handler.cb(ep->error_handler.arg, ep, ep->status);
    }
}

static void schedule_error_callback(ucp_ep_t *ep)
{
    if (ep->error_handler.cb != NULL) {
        ucp_upcall_schedule(&ep->worker->upcalls, &ep->error_upcall);
    }
}

ucp_ep_t *ucp_ep_allocate(ucp_worker_t *worker, uint64_t peer_id, uint32_t ordinal)
{
    ucp_ep_t *ep = calloc(1, sizeof(*ep));

    if (ep == NULL) {
        return NULL;
    }
    ep->worker = worker;
    ep->peer_id = peer_id;
    ep->ordinal = ordinal;
    ep->partner = ordinal;
    ep->error_upcall.run = call_error_callback;
    snprintf(ep->name, sizeof(ep->name), "%016" PRIx64 "-%" PRIu32, peer_id, ordinal);
    TAILQ_INIT(&ep->sends);
    TAILQ_INIT(&ep->rma);
    TAILQ_INIT(&ep->operations);
    ucp_stream_init(&ep->stream);
    return ep;
}

void ucp_ep_join(ucp_ep_t *ep, ucp_peer_t *peer)
{
    ucp_peer_ref(peer);
    ep->peer = peer;
    ep->status = peer->ended ? peer->channel.error : UCS_OK;
    TAILQ_INSERT_TAIL(&peer->eps, ep, peer_link);
    TAILQ_INSERT_TAIL(&ep->worker->eps, ep, worker_link);
}

ucp_ep_t *ucp_ep_new(ucp_peer_t *peer, uint32_t ordinal)
{
    ucp_ep_t *ep = ucp_ep_allocate(peer->worker, peer->key.worker_id, ordinal);

    if (ep != NULL) {
        ucp_ep_join(ep, peer);
    }
    return ep;
}

ucs_status_t ucp_ep_wake_or_leave(ucp_ep_t *ep)
{
    if (ucp_peer_get(ep->worker, (ucp_peer_key_t){ep->peer_id, false}) != NULL) {
        return UCS_OK;
    }
    ucp_worker_leave(ep->worker);
    return ucs_refuse(UCS_ERR_NO_MEMORY, "peer %016" PRIx64 ": out of memory at its first use",
                      ep->peer_id);
}

static ucp_ep_t *next_endpoint(ucp_peer_t *peer, const ucp_ep_params_t *params)
{
    ucp_ep_t *ep;

    if (peer->key.worker_id == ucp_worker_id(peer->worker) &&
        ucp_ep_has_flag(params, UCP_EP_PARAMS_FLAGS_NO_LOOPBACK)) {
        return ucp_ep_make_twin(peer);
    }
    ep = ucp_ep_claim(peer);
    if (ep != NULL || (ep = ucp_ep_new(peer, peer->eps_created + 1)) != NULL) {
        ep->peer->eps_created++;
    }
    return ep;
}

static ucs_status_t create_for_address(ucp_worker_t *worker, const ucp_ep_params_t *params,
                                       ucp_ep_t **ep_p, ucs_reason_t *why)
{
    ucp_peer_address_t address;
    ucs_status_t status;
    ucp_peer_t *peer;
    ucp_ep_t *ep;

    status = ucp_address_unpack(params->address, &address, why);
    if (status == UCS_OK) {
        status = ucp_wireup_check_common_lane(worker, &address, why);
    }
    if (status != UCS_OK) {
        return status;
    }
    if (ucp_dormant_suits(worker, address.identity.worker_id)) {
        ep = ucp_dormant_create(worker, &address);
        if (ep == NULL) {
            return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
        }
        take_params(ep, params);
        *ep_p = ep;
        return UCS_OK;
    }
    peer = ucp_peer_get(worker, (ucp_peer_key_t){address.identity.worker_id, false});
    if (peer == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    if (peer->connection != NULL) {
        return ucs_reason_set(why, UCS_ERR_INVALID_ADDR, "the address is not a worker's");
    }
    ep = ucp_wireup_learn_address(peer, &address) == UCS_OK ? next_endpoint(peer, params) : NULL;
    if (ep == NULL) {
        ucp_peer_forget_if_unused(peer);
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    take_params(ep, params);

    /* Its peer has come and gone, and left a stream to read. */
    if (ep->status != UCS_OK) {
        schedule_error_callback(ep);
        ucp_peer_forget_if_unused(peer);
    } else if (ep->aborted_early && ep->handles_errors) {
        ucp_ep_fail(ep, UCS_ERR_CONNECTION_RESET);
    }
    *ep_p = ep;
    return UCS_OK;
}

static ucs_status_t create_for_connection(ucp_peer_t *peer, const ucp_ep_params_t *params,
                                          ucp_ep_t **ep_p, ucs_reason_t *why)
{
    ucp_ep_t *ep = ucp_ep_new(peer, UCP_CONNECTION_ORDINAL);

    if (ep == NULL) {
        ucp_peer_discard(peer);
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    peer->eps_created = UCP_CONNECTION_ORDINAL;
    take_params(ep, params);
    *ep_p = ep;
    return UCS_OK;
}

static ucs_status_t create(ucp_worker_t *worker, const ucp_ep_params_t *params, ucp_ep_t **ep_p,
                           ucs_reason_t *why)
{
    uint64_t fields = params->field_mask;
    ucs_status_t status;
    ucp_peer_t *peer;

    if (fields & UCP_EP_PARAM_FIELD_CONN_REQUEST) {
        status = ucp_connection_accept(worker, params->conn_request, &peer, why);
    } else if ((fields & UCP_EP_PARAM_FIELD_REMOTE_ADDRESS) &&
               !ucp_ep_has_flag(params, UCP_EP_PARAMS_FLAGS_CLIENT_SERVER)) {
        return (fields & UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR)
                   ? ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                                    "a local socket address goes only with a remote one")
                   : create_for_address(worker, params, ep_p, why);
    } else if (fields & UCP_EP_PARAM_FIELD_SOCK_ADDR) {
        status = ucp_connection_call(worker, params, &peer, why);
    } else {
        return ucs_reason_set(
            why, UCS_ERR_INVALID_PARAM,
            ucp_ep_has_flag(params, UCP_EP_PARAMS_FLAGS_CLIENT_SERVER)
                ? "UCP_EP_PARAM_FIELD_SOCK_ADDR is not set"
                : "none of UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, _SOCK_ADDR and _CONN_REQUEST is set");
    }
    return status == UCS_OK ? create_for_connection(peer, params, ep_p, why) : status;
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p)
{
    ucs_status_t status;
    ucs_reason_t why;

    if (!ucp_worker_enter(worker)) {
        return UCP_ERR_FORKED;
    }
    status = create(worker, params, ep_p, &why);
    ucp_worker_leave(worker);
    return status == UCS_OK ? UCS_OK : ucs_refuse(status, "ucp_ep_create: %s", why.text);
}

void ucp_ep_free(ucp_ep_t *ep)
{
    ucp_peer_t *peer = ep->peer;
    ucp_request_t *request;

    /* Sends that await their match go on without it. */
    TAILQ_FOREACH (request, &peer->transfers, roster_link) {
        if (request->ep == ep) {
            request->ep = NULL;
        }
    }
    if (ep->waiting) {
        TAILQ_REMOVE(&peer->waiting_eps, ep, waiting_link);
    }
    if (ep->unflushed) {
        TAILQ_REMOVE(&ep->worker->unflushed_eps, ep, unflushed_link);
    }
    peer->unclaimed_eps -= ep->unclaimed;
    ucp_upcall_cancel(&ep->worker->upcalls, &ep->error_upcall);
    ucp_stream_close(ep);
    if (peer->waiting_twin == ep) {
        peer->waiting_twin = NULL;
    }
    if (peer->connection != NULL && !peer->ended) {
        ucp_connection_note_ep_closed(peer->connection);
    }
    TAILQ_REMOVE(&peer->eps, ep, peer_link);
    TAILQ_REMOVE(&ep->worker->eps, ep, worker_link);
    free(ep);
    ucp_peer_unref(peer);
}

ucp_ep_t *ucp_ep_find(const ucp_peer_t *peer, uint32_t ordinal)
{
    ucp_ep_t *ep;

    TAILQ_FOREACH (ep, &peer->eps, peer_link) {
        if (ep->ordinal == ordinal) {
            break;
        }
    }
    return ep;
}

bool ucp_ep_has_work_at_stake(const ucp_ep_t *ep)
{
    const ucp_channel_t *channel = &ep->peer->channel;
    const ucp_request_t *request;

    TAILQ_FOREACH (request, &ep->operations, roster_link) {
        if (request->kind != UCP_REQUEST_CLOSE) {
            return true;
        }
    }
    return ep->sent_position > channel->written || ep->rma_position > channel->acked;
}

void ucp_ep_cancel(ucp_ep_t *ep, ucs_status_t status, bool internal_too)
{
    uint64_t lost_fence = UINT64_MAX;
    ucp_request_t *next;

    ucp_rendezvous_abort_sends(ep, status);
    ucp_stream_end_receives(ep, status);
    for (ucp_request_t *request = TAILQ_FIRST(&ep->operations); request != NULL; request = next) {
        bool is_rma = ucp_request_is_rma(request);

        next = TAILQ_NEXT(request, roster_link);
        /* A posted atomic may be the flag for a put that is not going to land. */
        if (request->kind != UCP_REQUEST_CLOSE &&
            (internal_too || !(request->flags & UCP_REQUEST_INTERNAL) ||
             (is_rma && request->fence > lost_fence))) {
            lost_fence = is_rma ? ucs_min(lost_fence, request->fence) : lost_fence;
            ucp_request_complete(request, status);
        }
    }
}

/* Only a reset leaves it likely that what was written did arrive, and not one of a cut lane. */
static bool has_likely_delivered(const ucp_peer_t *peer, ucs_status_t status)
{
    return status == UCS_ERR_CONNECTION_RESET && !peer->failover.has_undelivered;
}

void ucp_ep_fail(ucp_ep_t *ep, ucs_status_t status)
{
    if (ep->status != UCS_OK) {
        return;
    }
    ep->status = status;
    ucp_gpu_end_windows(ep);
    ep->lost_work =
        status == UCS_ERR_NO_MEMORY || ucp_ep_has_work_at_stake(ep) ||
        (!has_likely_delivered(ep->peer, status) && ep->sent_position > ep->peer->channel.released);
    schedule_error_callback(ep);
    ucp_ep_cancel(ep, status, true);

    /* Only a close can be left. */
    if (!TAILQ_EMPTY(&ep->operations)) {
        ucp_direct_finish_close(ep->peer, TAILQ_FIRST(&ep->operations),
                                ep->lost_work ? status : UCS_OK, 0);
        ucp_ep_free(ep);
    }
}

/* An endpoint that asked for no errors can go on sending: the peer's worker is still there. */
void ucp_ep_handle_abort(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                         UCS_UNUSED const void *payload)
{
    uint32_t ordinal = frame->frame.endpoint;
    ucp_ep_t *ep;

    /* The same read may have brought what a flush or close was waiting for. */
    ucp_eps_finish_flushes(peer);
    if (peer->connection != NULL) {
        ucp_connection_hear(peer->connection, ordinal);
        return;
    }
    if (!peer->key.is_mirror) {
        ep = ucp_ep_find(peer, ordinal);
    } else if ((ep = ucp_ep_partner(peer, ordinal)) != NULL) {
        ucp_ep_finish_flushes(ep); /* it is another peer's, and open */
    }
    if (ep != NULL && ep->handles_errors) {
        ucp_ep_fail(ep, UCS_ERR_CONNECTION_RESET);
    } else if (ep != NULL && ep->unclaimed) {
        ep->aborted_early = true;
    }
}

void ucp_ep_send_abort(ucp_peer_t *peer, uint32_t ordinal)
{
    ucp_frame_t frame = ucp_frame(UCP_FRAME_EP_ABORT, ordinal, 0);

    ucp_peer_reply(peer, &frame, sizeof(frame), NULL);
}

/* @a close is NULL if there was no memory for it. */
static void close_by_force(ucp_ep_t *ep, ucp_request_t *close)
{
    ucp_peer_t *peer = ep->peer;
    /* A connection tells of every close, in its own time. */
    bool tells = ep->status == UCS_OK && ucp_peer_is_started(peer) && peer->connection == NULL;
    uint32_t aborted = tells ? ep->ordinal : 0;

    ucp_peer_ref(peer);
    ucp_ep_cancel(ep, UCS_ERR_CANCELED, true);
    if (close != NULL) {
        ucp_direct_finish_close(peer, close, UCS_OK, aborted);
    } else if (!TAILQ_EMPTY(&peer->direct.draining)) {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory to wait for the device");
    } else if (aborted != 0) {
        ucp_ep_send_abort(peer, aborted);
    }
    ucp_ep_free(ep);
    ucp_peer_advance(peer);
    ucp_peer_unref(peer);
}

static ucs_status_ptr_t close_endpoint(ucp_ep_t *ep, const ucp_request_param_t *param)
{
    bool force = ucp_param_flags(param) & UCP_EP_CLOSE_FLAG_FORCE;
    ucp_request_t *request = ucp_request_create(ep->worker, UCP_REQUEST_CLOSE, param);

    ep->closing = true;
    ucp_gpu_end_windows(ep);
    ucp_stream_close(ep);
    if (request == NULL) {
        close_by_force(ep, NULL);
        return UCS_STATUS_PTR(force ? UCS_OK : UCS_ERR_NO_MEMORY);
    }

    if (force) {
        close_by_force(ep, request);
    } else if (ep->status != UCS_OK || !ucp_peer_is_started(ep->peer)) {
        ucp_direct_finish_close(ep->peer, request, ep->lost_work ? ep->status : UCS_OK, 0);
        ucp_ep_free(ep);
    } else {
        ucp_ep_submit(ep, request, NULL);
    }
    return ucp_request_return(request, param);
}

static ucs_status_ptr_t close_dormant(ucp_ep_t *ep, const ucp_request_param_t *param)
{
    ucp_request_t *request = ucp_request_create(ep->worker, UCP_REQUEST_CLOSE, param);

    ucp_dormant_close(ep);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_OK);
    }
    ucp_request_complete(request, UCS_OK);
    return ucp_request_return(request, param);
}

ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;

    if (!ucp_worker_enter(worker)) {
        return UCS_STATUS_PTR(UCP_ERR_FORKED);
    }
    result = ep->peer != NULL ? close_endpoint(ep, param) : close_dormant(ep, param);
    ucp_worker_leave(worker);
    return result;
}
