/* What the sends of tags, active messages and streams have in common. */
#ifndef UCP_EAGER_H
#define UCP_EAGER_H

#include <ucp/core/ep.h>
#include <ucp/core/request.h>

/** Whether a frame of @a length bytes may go now, with no request, ahead of nothing in @a queue. */
static UCS_ALWAYS_INLINE bool ucp_eager_may_go(const ucp_ep_t *ep, const ucp_request_list_t *queue,
                                               ucp_account_t account, size_t length,
                                               const ucp_request_param_t *param)
{
    return !(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) && ep->status == UCS_OK &&
           TAILQ_EMPTY(queue) && TAILQ_EMPTY(&ep->rma) &&
           ucp_ep_transfers_allow(ep, ep->worker->fences) &&
           ucp_credit_covers(&ep->peer->credits[account], ucp_credit_cost(length)) &&
           ucp_channel_has_room(&ep->peer->channel);
}

/** The same for a frame that the channel can build in place, which needs no check for room. */
static UCS_ALWAYS_INLINE bool ucp_eager_may_build(const ucp_ep_t *ep, ucp_account_t account,
                                                  size_t length)
{
    const ucp_peer_t *peer = ep->peer;

    return length < peer->small_bound && TAILQ_EMPTY(&ep->operations) && ep->status == UCS_OK &&
           ep->direct_count == 0 &&
           ucp_credit_covers(&peer->credits[account], ucp_credit_cost(length));
}

/** Pays for @a length bytes that the endpoint has just added to the channel. */
static UCS_ALWAYS_INLINE void ucp_eager_note_sent(ucp_ep_t *ep, ucp_account_t account,
                                                  size_t length)
{
    ep->peer->credits[account].spent += ucp_credit_cost(length);
    ep->peer->messages_sent++;
    ucp_ep_note_sent(ep);
}

/** Commits a frame that has been built, and ends a call that entered quickly. */
static UCS_ALWAYS_INLINE ucs_status_ptr_t ucp_eager_finish_inline(ucp_ep_t *ep,
                                                                  ucp_account_t account,
                                                                  size_t header_size, size_t length,
                                                                  const ucp_request_param_t *param)
{
    ucp_channel_t *channel = &ep->peer->channel;
    ucp_worker_t *worker = ep->worker;

    /* The commit comes last, so that little has to be kept across that call. */
    ucp_return_done(param, UCS_OK);
    ucp_eager_note_sent(ep, account, length);
    ucp_channel_commit(channel, header_size + length);
    ucp_worker_leave_quickly(worker);
    return NULL;
}

/** Ends a call that entered quickly, and has appended its frame. */
static UCS_ALWAYS_INLINE ucs_status_ptr_t ucp_eager_finish_append(ucp_ep_t *ep,
                                                                  ucp_account_t account,
                                                                  size_t length,
                                                                  const ucp_request_param_t *param)
{
    ucp_return_done(param, UCS_OK);
    ucp_eager_note_sent(ep, account, length);
    ucp_worker_leave_quickly(ep->worker);
    return NULL;
}

/** Whether the channel can take the first frame of @a send, and its lane is known if it matters. */
static inline bool ucp_eager_can_issue(const ucp_request_t *send)
{
    const ucp_channel_t *channel = &send->peer->channel;

    return ucp_channel_has_room(channel) &&
           (send->data.length <= UCP_FRAME_PAYLOAD_SMALL || channel->lane != NULL);
}

/**
 * Makes the request for a send that could not go at once. Returns NULL, and what the user's call is
 * to return, if there is to be none.
 */
ucp_request_t *ucp_eager_create_send(ucp_ep_t *ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param, ucs_status_ptr_t *refusal);

/** Calls @a action with the whole payload in one piece, or else ends @a send with an error. */
void ucp_eager_with_payload(ucp_request_t *send, void (*action)(ucp_request_t *, const char *));

/** Sends that payload in @a frame. The send leaves its queue, and completes now or once written. */
void ucp_eager_send_payload(ucp_request_t *send, ucp_frame_t *frame, size_t header_size,
                            const char *payload);

#endif
