#include "congestion.h"

#include "engine.h"

#define UNIT ((uint64_t)UCT_CONGESTION_UNIT)

#define WINDOW_FIRST (16 * UNIT)
#define WINDOW_MIN   (2 * UNIT)
#define WINDOW_MAX   (UCT_DATAGRAM_WINDOW_MAX * UNIT)

/* Delay below this share of the round trip is noise, and not a queue. */
#define NOISE_SHARE 32

/* With no queue in sight, the window grows by this share of itself each round trip. */
#define OPEN_GROWTH_SHARE 16

/* Loss above this rate is congestion even with no delay: the queue may be too short to show. */
#define LOSS_RATE_HEAVY  (UNIT / 5)
#define LOSS_RATE_MEMORY 128 /* datagrams */

#define BURST 8 /* datagrams */

void uct_congestion_init(uct_congestion_t *congestion, size_t datagram_size, uint64_t now)
{
    *congestion = (uct_congestion_t){
        .window = WINDOW_FIRST, .datagram_size = (uint32_t)datagram_size, .starting = true};
    uct_congestion_idle(congestion, now);
}

static bool sees_queue(const uct_round_trip_t *trip)
{
    return trip->least != 0 &&
           uct_round_trip_standing(trip) > trip->least + trip->least / NOISE_SHARE;
}

void uct_congestion_arrived(uct_congestion_t *congestion, const uct_round_trip_t *trip,
                            unsigned count, bool in_use)
{
    uint64_t step;

    congestion->loss_rate = congestion->loss_rate * LOSS_RATE_MEMORY / (LOSS_RATE_MEMORY + count);
    if (!in_use) {
        return;
    }
    if (congestion->starting) {
        step = UNIT;
    } else {
        /* The same gain for every sender, against a loss in proportion, evens out their shares. */
        step = UNIT * UNIT / congestion->window;
        if (!sees_queue(trip)) {
            step = ucs_max(step, UNIT / OPEN_GROWTH_SHARE);
        }
    }
    congestion->window = ucs_min(congestion->window + count * step, WINDOW_MAX);
}

bool uct_congestion_lost(uct_congestion_t *congestion, const uct_round_trip_t *trip,
                         bool may_shrink)
{
    uint64_t kept = UNIT;

    congestion->loss_rate += (UNIT - congestion->loss_rate) / LOSS_RATE_MEMORY;
    if (sees_queue(trip)) {
        kept = UNIT * trip->least / uct_round_trip_standing(trip);
    }
    if (congestion->loss_rate > LOSS_RATE_HEAVY) {
        kept = ucs_min(kept, UNIT - congestion->loss_rate);
    }
    if (!may_shrink || kept == UNIT) {
        return false;
    }
    congestion->window = ucs_max(congestion->window * ucs_max(kept, UNIT / 2) / UNIT, WINDOW_MIN);
    congestion->starting = false;
    return true;
}

/* In bytes per round trip. It runs ahead of the window, so that the window can be filled. */
static uint64_t pace(const uct_congestion_t *congestion)
{
    uint64_t bytes = (uint64_t)congestion->window * congestion->datagram_size / UNIT;

    return congestion->starting ? 2 * bytes : bytes + bytes / 4;
}

bool uct_congestion_earn(uct_congestion_t *congestion, const uct_round_trip_t *trip, uint64_t now)
{
    uint64_t period = uct_round_trip_standing(trip);
    uint64_t elapsed = now > congestion->credited_at ? now - congestion->credited_at : 0;
    int64_t earned = (int64_t)(ucs_min(elapsed, period) * pace(congestion) / period);

    /* Leave the clock alone until it pays, or frequent calls would round the earnings away. */
    if (congestion->credit + earned <= 0) {
        return false;
    }
    congestion->credit += earned;
    congestion->credited_at = now;
    return true;
}

uint64_t uct_congestion_release_time(const uct_congestion_t *congestion,
                                     const uct_round_trip_t *trip)
{
    uint64_t wanted = (uint64_t)(congestion->datagram_size - congestion->credit);

    return congestion->credited_at + wanted * uct_round_trip_standing(trip) / pace(congestion) + 1;
}

void uct_congestion_limit_burst(uct_congestion_t *congestion, uint64_t owner_seen_at)
{
    int64_t burst = (int64_t)BURST * congestion->datagram_size;

    if (congestion->credit > burst) {
        congestion->credit = burst;
    }
    if (congestion->credit > 0) {
        congestion->credited_at = ucs_max(congestion->credited_at, owner_seen_at);
    }
}
