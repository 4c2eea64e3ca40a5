/*
 * The order of a channel's moves. Both ends may dial at once, and a request may arrive long after
 * its sender gave it up, when a link comes back. So one end, the leader, numbers each move with an
 * epoch, and the other only asks. No I/O.
 *
 * Accepting a request that was given up would lose nothing, since its connection is closed, but it
 * would cost a working lane.
 */
#ifndef UCP_ORDER_H
#define UCP_ORDER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct ucp_order {
    uint64_t epoch;      /* the highest that this end has given out or agreed to */
    uint64_t lane_epoch; /* of the last move that it carried out */
} ucp_order_t;

/* How one end stands when a SELECT arrives. */
typedef struct ucp_standing {
    bool leads;
    bool has_selected;    /* its own SELECT is unanswered */
    bool has_shared_lane; /* it has a lane, and knows that the peer has moved there too */
} ucp_standing_t;

/** The epoch for a SELECT of our own. */
static inline uint64_t ucp_order_propose(ucp_order_t *order, bool leads)
{
    return leads ? ++order->epoch : order->epoch;
}

/** The epoch of the move that a SELECT with @a epoch brings about, or 0 to decline it. */
static inline uint64_t ucp_order_judge(const ucp_order_t *order, ucp_standing_t standing,
                                       uint64_t epoch)
{
    if (!standing.leads) {
        return epoch > order->epoch ? epoch : 0;
    }
    /* A peer that has seen our last word, and asks all the same, has lost that lane. */
    if (standing.has_selected) {
        return epoch == order->epoch ? order->epoch + 1 : 0;
    }
    return epoch >= order->lane_epoch || !standing.has_shared_lane ? order->epoch + 1 : 0;
}

static inline void ucp_order_commit(ucp_order_t *order, uint64_t epoch)
{
    order->lane_epoch = epoch;
    if (epoch > order->epoch) {
        order->epoch = epoch;
    }
}

#endif
