/*
 * How many datagrams may be in flight, and how fast they may leave.
 *
 * Loss says when to slow down, and delay says by how much: the window gives up the share of itself
 * that stands in queues. So loss on an empty path costs nothing. Delay alone never shrinks the
 * window, because a process that sleeps or computes looks just like a queue.
 */
#ifndef UCT_DATAGRAM_CONGESTION_H
#define UCT_DATAGRAM_CONGESTION_H

#include "round_trip.h"

/* The window is counted in fractions of a datagram. */
#define UCT_CONGESTION_UNIT 65536

typedef struct uct_congestion {
    uint32_t window;
    uint32_t datagram_size;
    uint32_t loss_rate; /* a moving average, where UCT_CONGESTION_UNIT is all */
    bool starting;      /* doubling each round trip, until the first congestion */
    int64_t credit;     /* bytes that pacing lets go at once */
    uint64_t credited_at;
} uct_congestion_t;

void uct_congestion_init(uct_congestion_t *congestion, size_t datagram_size, uint64_t now);

static inline unsigned uct_congestion_window(const uct_congestion_t *congestion)
{
    return congestion->window / UCT_CONGESTION_UNIT;
}

/** @a count datagrams have arrived. A window that was not @a in_use proves nothing, and stays. */
void uct_congestion_arrived(uct_congestion_t *congestion, const uct_round_trip_t *trip,
                            unsigned count, bool in_use);

/** One is lost. Returns true if the window shrank, which it does only if it @a may_shrink. */
bool uct_congestion_lost(uct_congestion_t *congestion, const uct_round_trip_t *trip,
                         bool may_shrink);

/** Adds the credit earned by @a now, and returns whether there is any. */
bool uct_congestion_earn(uct_congestion_t *congestion, const uct_round_trip_t *trip, uint64_t now);

/** When there will be credit for a small burst. */
uint64_t uct_congestion_release_time(const uct_congestion_t *congestion,
                                     const uct_round_trip_t *trip);

/** Cuts what was saved up to one burst. Time since the owner was last here still earns credit. */
void uct_congestion_limit_burst(uct_congestion_t *congestion, uint64_t owner_seen_at);

/** With nothing in flight a whole window may leave, so requests and replies are never paced. */
static inline void uct_congestion_idle(uct_congestion_t *congestion, uint64_t now)
{
    congestion->credit = (int64_t)uct_congestion_window(congestion) * congestion->datagram_size;
    congestion->credited_at = now;
}

#endif
