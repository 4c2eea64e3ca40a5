/* Operations that wait their turn on an endpoint. */
#include "ep.h"
#include "request.h"

#include <ucp/rma/rma.h>
#include <ucp/tag/tag.h>

/*
 * A caller that never progresses keeps the service thread out as well, and would queue without
 * end. So every so often, an operation that has to wait takes a turn itself.
 */
#define HELD_SUBMISSIONS_PER_TURN 64

void ucp_ep_add(ucp_ep_t *ep, ucp_request_t *request, ucp_request_list_t *queue)
{
    request->ep = ep;
    request->peer = ep->peer;
    request->fence = ep->worker->fences;
    ucp_request_enrol(request, &ep->operations);
    if (queue != NULL) {
        ucp_request_enqueue(request, queue);
        ucp_ep_note_unflushed(ep);
    }
    if (!ep->waiting) {
        ep->waiting = true;
        TAILQ_INSERT_TAIL(&ep->peer->waiting_eps, ep, waiting_link);
    }
}

void ucp_ep_submit(ucp_ep_t *ep, ucp_request_t *request, ucp_request_list_t *queue)
{
    ucp_worker_t *worker = ep->worker;
    bool is_held = queue != NULL && !TAILQ_EMPTY(queue);

    ucp_ep_add(ep, request, queue);
    if (!is_held) {
        ucp_peer_advance(ep->peer);
    } else if (++worker->held_submissions % HELD_SUBMISSIONS_PER_TURN == 0) {
        ucp_peer_activate(ep->peer);
        ucp_worker_turn(worker);
    }
}

static bool waits_behind_fence(const ucp_ep_t *ep, const ucp_request_t *send)
{
    return (!TAILQ_EMPTY(&ep->rma) && TAILQ_FIRST(&ep->rma)->fence < send->fence) ||
           !ucp_ep_transfers_allow(ep, send->fence);
}

static bool issue_message(ucp_request_t *send)
{
    return (send->flags & UCP_REQUEST_AM) ? ucp_am_issue(send) : ucp_tag_issue(send);
}

/* Returns false if the first send needs a user's call. */
static bool issue_sends(const ucp_ep_t *ep, const ucp_request_list_t *queue,
                        bool (*issue)(ucp_request_t *send))
{
    ucp_request_t *send;

    while ((send = TAILQ_FIRST(queue)) != NULL && !waits_behind_fence(ep, send)) {
        if (ucp_data_is_generic(&send->data) && !ep->worker->in_user_call) {
            return false;
        }
        if (!issue(send)) {
            break;
        }
    }
    return true;
}

static bool issue_operations(ucp_ep_t *ep)
{
    ucp_request_t *request;
    bool unhindered;

    while ((request = TAILQ_FIRST(&ep->rma)) != NULL && ucp_rma_issue(request)) {
    }
    unhindered = issue_sends(ep, &ep->sends, issue_message);
    return issue_sends(ep, &ep->stream.sends, ucp_stream_issue) && unhindered;
}

bool ucp_eps_advance(ucp_peer_t *peer)
{
    bool unhindered = true;
    ucp_ep_t *next;

    for (ucp_ep_t *ep = TAILQ_FIRST(&peer->waiting_eps); ep != NULL; ep = next) {
        next = TAILQ_NEXT(ep, waiting_link);
        unhindered &= issue_operations(ep);
        if (TAILQ_EMPTY(&ep->operations)) {
            ep->waiting = false;
            TAILQ_REMOVE(&peer->waiting_eps, ep, waiting_link);
        } else {
            ucp_ep_finish_flushes(ep);
        }
    }
    return unhindered;
}
