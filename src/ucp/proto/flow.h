/* The receiver's bookkeeping of credits, and the frames that carry them. */
#ifndef UCP_FLOW_H
#define UCP_FLOW_H

#include <ucp/core/peer.h>

void ucp_flow_init(ucp_peer_t *peer);
void ucp_flow_cleanup(ucp_peer_t *peer);

/** Grants or refuses more credit, if either is due. */
void ucp_flow_review(ucp_peer_t *peer, ucp_account_t account);

/** Whether the peer had credit for what it sent. Breaks the peer if not. */
static inline bool ucp_flow_check(ucp_peer_t *peer, ucp_account_t account, size_t cost)
{
    if (ucs_unlikely(!ucp_credit_covers(&peer->grants[account].credit, cost))) {
        ucp_peer_break(peer, UCS_ERR_EXCEEDS_LIMIT, "the peer sent more than its credit allows");
        return false;
    }
    return true;
}

/** Charges for a checked message. One that is @a held keeps its share until it is released. */
static inline void ucp_flow_charge(ucp_peer_t *peer, ucp_account_t account, size_t cost, bool held)
{
    ucp_grant_t *grant = &peer->grants[account];

    grant->credit.spent += cost;
    if (held) {
        grant->held += cost;
    } else {
        peer->worker->budgets[account].committed -= cost;
    }
    if (ucs_unlikely(ucp_credit_runs_low(&grant->credit))) {
        ucp_flow_review(peer, account);
    }
}

/** How much the peer may spend before a review is due. */
static UCS_ALWAYS_INLINE size_t ucp_flow_spare(const ucp_peer_t *peer, ucp_account_t account)
{
    const ucp_credit_t *credit = &peer->grants[account].credit;

    return ucp_credit_runs_low(credit) ? 0 : credit->limit - credit->spent - credit->window / 2;
}

/** Charges for messages that are not held, and cost no more than that. */
static UCS_ALWAYS_INLINE void ucp_flow_charge_spare(ucp_peer_t *peer, ucp_account_t account,
                                                    size_t cost)
{
    peer->grants[account].credit.spent += cost;
    peer->worker->budgets[account].committed -= cost;
}

/** Grants credit to the peers that were refused it, now that @a peer holds less. */
void ucp_flow_feed_starved(ucp_peer_t *peer, ucp_account_t account);

/** The memory of a held message is free again. The peer may have ended. */
static inline void ucp_flow_release(ucp_peer_t *peer, ucp_account_t account, size_t cost)
{
    peer->grants[account].held -= cost;
    peer->worker->budgets[account].committed -= cost;
    if (ucs_unlikely(!TAILQ_EMPTY(&peer->worker->starved_peers[account]))) {
        ucp_flow_feed_starved(peer, account);
    }
}

void ucp_flow_handle_credit(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

#endif
