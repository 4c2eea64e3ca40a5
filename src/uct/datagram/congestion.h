/*
 * How many datagrams may be in flight, and how fast they may leave.
 *
 * Each loss costs the window one datagram, which it easily outgrows if the loss is light. A loss
 * that comes with queueing delay also cuts the window, in proportion to that delay. Delay alone
 * never shrinks the window, because a process that sleeps or computes looks just like a queue.
 */
#ifndef UCT_DATAGRAM_CONGESTION_H
#define UCT_DATAGRAM_CONGESTION_H

#include "round_trip.h"

/* The window is counted in fractions of a datagram. */
#define UCT_CONGESTION_UNIT 65536

#define UCT_CONGESTION_BURST 8 /* datagrams */

typedef struct uct_congestion {
    uint32_t window;
    uint32_t datagram_size;
    uint32_t loss_rate; /* a moving average, where UCT_CONGESTION_UNIT is all */
    bool starting;      /* doubling each round trip, until the first congestion */
    int64_t credit;     /* bytes that pacing lets go at once */
    uint64_t spent_at;
} uct_congestion_t;

void uct_congestion_init(uct_congestion_t *congestion, size_t datagram_size);

static inline unsigned uct_congestion_window(const uct_congestion_t *congestion)
{
    return congestion->window / UCT_CONGESTION_UNIT;
}

/** @a count datagrams have arrived. A window that was not @a in_use proves nothing, and stays. */
void uct_congestion_arrived(uct_congestion_t *congestion, const uct_round_trip_t *trip,
                            unsigned count, bool in_use);

/** One is lost. Returns true if delay cut the window, which it does only if it @a may_cut. */
bool uct_congestion_lost(uct_congestion_t *congestion, const uct_round_trip_t *trip, bool may_cut);

/** For when the credit is spent: adds what time has earned, and returns whether there is any. */
bool uct_congestion_earn(uct_congestion_t *congestion, const uct_round_trip_t *trip, uint64_t now);

/** When there will be credit for a datagram. */
uint64_t uct_congestion_release_time(const uct_congestion_t *congestion,
                                     const uct_round_trip_t *trip);

static inline void uct_congestion_spend(uct_congestion_t *congestion, size_t length, uint64_t now)
{
    congestion->credit -= (int64_t)length;
    congestion->spent_at = now;
}

/** Data waits for a window. It saves up no more than a small burst meanwhile. */
static inline void uct_congestion_stall(uct_congestion_t *congestion)
{
    congestion->credit = (int64_t)UCT_CONGESTION_BURST * congestion->datagram_size;
}

/** No data waits. A whole window may leave at once, so requests and replies are never paced. */
static inline void uct_congestion_idle(uct_congestion_t *congestion)
{
    congestion->credit = (int64_t)uct_congestion_window(congestion) * congestion->datagram_size;
}

/** What has left the network may be replaced at once, however late the owner learns of it. */
void uct_congestion_refund(uct_congestion_t *congestion, const uct_round_trip_t *trip,
                           unsigned count, uint64_t now);

#endif
