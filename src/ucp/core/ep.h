/*
 * An endpoint: the order of one sender's operations on a peer's channel.
 *
 * An operation that cannot be issued at once waits in one of three queues, so that RMA, messages
 * and the stream never wait for each other's credit.
 */
#ifndef UCP_EP_H
#define UCP_EP_H

#include "peer.h"

struct ucp_ep {
    ucp_worker_t *worker;
    ucp_peer_t *peer; /* NULL while it is dormant */
    uint32_t ordinal;
    uint32_t partner; /* the number of the peer's endpoint that it pairs with */
    ucs_status_t status;
    ucs_status_t rma_error; /* a refusal that the next flush reports */
    bool waiting;           /* on the peer's list */
    bool unflushed;         /* on the worker's list */
    bool unclaimed;         /* made for incoming traffic, and not by ucp_ep_create() so far */
    bool closing;
    bool aborted_early; /* its partner was closed by force while it was unclaimed */
    bool error_is_held; /* its callback waits for active messages that came before the error */
    bool lost_work;     /* it failed with operations undone */
    bool handles_errors;
    bool has_direct_puts;  /* that no frame has followed yet */
    unsigned direct_count; /* puts and gets that the device is working on... */
    uint64_t direct_fence; /* ...and the fence that they all follow */

    ucp_request_list_t sends;
    ucp_request_list_t rma;
    ucp_request_list_t operations; /* roster: all that a flush waits for, and flushes, in order */
    ucp_stream_t stream;

    /* Positions in the channel's outgoing stream. */
    uint64_t sent_position;  /* after the last frame of its own */
    uint64_t rma_position;   /* after the last one that changes or reads remote memory */
    uint64_t fence_position; /* after the last such frame before fence number `fence` */
    uint64_t fence;

    TAILQ_ENTRY(ucp_ep) worker_link;
    TAILQ_ENTRY(ucp_ep) peer_link;
    TAILQ_ENTRY(ucp_ep) waiting_link;
    TAILQ_ENTRY(ucp_ep) unflushed_link;
    ucp_upcall_t error_upcall;
    ucp_err_handler_t error_handler;
    void *user_data;
    uint64_t peer_id;
    char name[UCP_ENTITY_NAME_MAX];
};

/* ep.c */

/** One that has no peer yet. Returns NULL when out of memory. */
ucp_ep_t *ucp_ep_allocate(ucp_worker_t *worker, uint64_t peer_id, uint32_t ordinal);
void ucp_ep_join(ucp_ep_t *ep, ucp_peer_t *peer);

/** Gives a dormant endpoint its peer. If that fails, it ends the user's call. */
ucs_status_t ucp_ep_wake_or_leave(ucp_ep_t *ep);

/** Begins a user's call that needs the endpoint's peer. After an error, it has not entered. */
static UCS_ALWAYS_INLINE ucs_status_t ucp_ep_enter(ucp_ep_t *ep)
{
    if (!ucp_worker_enter(ep->worker)) {
        return UCP_ERR_FORKED;
    }
    return ucs_likely(ep->peer != NULL) ? UCS_OK : ucp_ep_wake_or_leave(ep);
}

/** The same as ucp_worker_enter_quickly(), and also fails for a dormant endpoint. */
static UCS_ALWAYS_INLINE bool ucp_ep_enter_quickly(const ucp_ep_t *ep)
{
    if (!ucp_worker_enter_quickly(ep->worker)) {
        return false;
    }
    if (ucs_unlikely(ep->peer == NULL)) {
        ucp_worker_leave_quickly(ep->worker);
        return false;
    }
    return true;
}

static inline bool ucp_ep_has_flag(const ucp_ep_params_t *params, unsigned flag)
{
    return (params->field_mask & UCP_EP_PARAM_FIELD_FLAGS) && (params->flags & flag);
}

/** Returns NULL when out of memory. */
ucp_ep_t *ucp_ep_new(ucp_peer_t *peer, uint32_t ordinal);

/** Frees an endpoint that has no operations left. */
void ucp_ep_free(ucp_ep_t *ep);

/** The peer's endpoint of that number, or NULL. */
ucp_ep_t *ucp_ep_find(const ucp_peer_t *peer, uint32_t ordinal);

/** Ends the endpoint's operations, and schedules its error callback. One that is closing is freed.
 */
void ucp_ep_fail(ucp_ep_t *ep, ucs_status_t status);

/** Ends the user's operations, and if asked the library's own, but not a close. */
void ucp_ep_cancel(ucp_ep_t *ep, ucs_status_t status, bool internal_too);

void ucp_ep_send_abort(ucp_peer_t *peer, uint32_t ordinal);
void ucp_ep_handle_abort(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/** Whether something that the user started would be lost if the peer went now. */
bool ucp_ep_has_work_at_stake(const ucp_ep_t *ep);

/* ep_pairing.c */

/** The open endpoint that is the partner of the one with this number at @a sender, or NULL. */
ucp_ep_t *ucp_ep_partner(ucp_peer_t *sender, uint32_t ordinal);

/** The same, made now if the user has yet to. NULL if it is closed, or if that broke the peer. */
ucp_ep_t *ucp_ep_for_stream(ucp_peer_t *sender, uint32_t ordinal);

/** An endpoint that leads to @a sender: the partner if possible. NULL if there can be none. */
ucp_ep_t *ucp_ep_for_reply(ucp_peer_t *sender, uint32_t ordinal);

/** The endpoint that incoming traffic has made in place of the peer's next one, or NULL. */
ucp_ep_t *ucp_ep_claim(ucp_peer_t *peer);

/** Makes a NO_LOOPBACK endpoint to the worker itself, or claims the last one's partner. */
ucp_ep_t *ucp_ep_make_twin(ucp_peer_t *peer);

/* ep_queue.c */

static UCS_ALWAYS_INLINE void ucp_ep_note_unflushed(ucp_ep_t *ep)
{
    if (ucs_unlikely(!ep->unflushed)) {
        ep->unflushed = true;
        TAILQ_INSERT_TAIL(&ep->worker->unflushed_eps, ep, unflushed_link);
    }
}

/** Records that the endpoint has just added a frame to the channel. */
static UCS_ALWAYS_INLINE void ucp_ep_note_sent(ucp_ep_t *ep)
{
    ep->sent_position = ep->peer->channel.queued;
    ucp_ep_note_unflushed(ep);
}

/** Whether an operation that follows fence number @a fence would overtake no earlier transfer. */
static inline bool ucp_ep_transfers_allow(const ucp_ep_t *ep, uint64_t fence)
{
    return ucs_likely(ep->direct_count == 0) || ep->direct_fence >= fence;
}

/** Adds @a request to the endpoint's operations, and to @a queue unless that is NULL. */
void ucp_ep_add(ucp_ep_t *ep, ucp_request_t *request, ucp_request_list_t *queue);

/** Adds @a request, and issues all that can go now. Only from a user's call. */
void ucp_ep_submit(ucp_ep_t *ep, ucp_request_t *request, ucp_request_list_t *queue);

/** Issues what the peer's endpoints can. Returns false if some of it needs a user's call. */
bool ucp_eps_advance(ucp_peer_t *peer);

/* flush.c */

/** Completes the flushes and closes that have nothing left to wait for. May free @a ep. */
void ucp_ep_finish_flushes(ucp_ep_t *ep);
void ucp_eps_finish_flushes(ucp_peer_t *peer);

#endif
