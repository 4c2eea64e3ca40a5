#include "congestion.h"

#include "engine.h"

#define UNIT ((uint64_t)UCT_CONGESTION_UNIT)

#define WINDOW_FIRST (16 * UNIT)
#define WINDOW_MIN   (2 * UNIT)
#define WINDOW_MAX   (UCT_DATAGRAM_WINDOW_MAX * UNIT)

/*
 * Delay does not cut the window below this. A sender that joins a full queue takes it for the
 * path's own delay, and would otherwise starve those that know better.
 */
#define WINDOW_DELAY_FLOOR (16 * UNIT)

/* This much delay, plus a share of the round trip, comes from polling and bursts. */
#define NOISE_TIME  (6 * UCS_USEC)
#define NOISE_SHARE 32

/* On a clear path, the window grows by this share of itself each round trip. */
#define CLEAR_GROWTH_SHARE 8

/* Above this loss rate the path is not clear, even with no delay: its queue may be short. */
#define LOSS_RATE_HEAVY  (UNIT / 32)
#define LOSS_RATE_MAX    (3 * LOSS_RATE_HEAVY) /* so that one burst of loss is soon forgotten */
#define LOSS_RATE_MEMORY 256                   /* datagrams */

void uct_congestion_init(uct_congestion_t *congestion, size_t datagram_size)
{
    *congestion = (uct_congestion_t){
        .window = WINDOW_FIRST, .datagram_size = (uint32_t)datagram_size, .starting = true};
    uct_congestion_idle(congestion);
}

/* The part of the round trip that is spent in queues. */
static uint64_t queueing(const uct_round_trip_t *trip)
{
    uint64_t standing = uct_round_trip_standing(trip);
    uint64_t unqueued = trip->least + trip->least / NOISE_SHARE + NOISE_TIME;

    return trip->least != 0 && standing > unqueued ? standing - unqueued : 0;
}

static bool path_is_clear(const uct_congestion_t *congestion, const uct_round_trip_t *trip)
{
    return congestion->loss_rate < LOSS_RATE_HEAVY && queueing(trip) == 0;
}

/* Two steps of Newton's method, which come within 1%. */
static uint32_t square_root(uint32_t value)
{
    uint32_t root = 1U << ((32 - __builtin_clz(value)) / 2);

    root = (root + value / root) / 2;
    return (root + value / root) / 2;
}

void uct_congestion_arrived(uct_congestion_t *congestion, const uct_round_trip_t *trip,
                            unsigned count, bool in_use)
{
    uint64_t step = UNIT;

    congestion->loss_rate = congestion->loss_rate * LOSS_RATE_MEMORY / (LOSS_RATE_MEMORY + count);
    if (!in_use) {
        return;
    }
    if (!congestion->starting) {
        /*
         * Half the window's square root per round trip. Small windows gain more in proportion,
         * while all lose alike, so the senders' shares even out.
         */
        step = UNIT * square_root(UNIT) / (2 * square_root(congestion->window));
        if (path_is_clear(congestion, trip)) {
            step += UNIT / CLEAR_GROWTH_SHARE;
        }
    }
    congestion->window = ucs_min(congestion->window + count * step, WINDOW_MAX);
}

bool uct_congestion_lost(uct_congestion_t *congestion, const uct_round_trip_t *trip, bool may_cut)
{
    uint64_t window = congestion->window;
    uint64_t cut = 0;

    congestion->loss_rate += (UNIT - congestion->loss_rate) / LOSS_RATE_MEMORY;
    congestion->loss_rate = ucs_min(congestion->loss_rate, LOSS_RATE_MAX);
    congestion->starting = congestion->starting && path_is_clear(congestion, trip);
    if (may_cut && window > WINDOW_DELAY_FLOOR) {
        /* Twice what stands in queues, so that they drain and newcomers see the path empty. */
        cut = 2 * window * queueing(trip) / uct_round_trip_standing(trip);
        cut = ucs_min(cut, ucs_min(window / 2, window - WINDOW_DELAY_FLOOR));
    }
    congestion->window = ucs_max(window - ucs_max(cut, UNIT), WINDOW_MIN);
    return cut > UNIT;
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
    uint64_t elapsed = now > congestion->spent_at ? now - congestion->spent_at : 0;
    int64_t earned = (int64_t)(ucs_min(elapsed, period) * pace(congestion) / period);

    /* Leave the clock alone until it pays, or frequent calls would round the earnings away. */
    if (congestion->credit + earned <= 0) {
        return false;
    }
    congestion->credit += earned;
    congestion->spent_at = now;
    return true;
}

uint64_t uct_congestion_release_time(const uct_congestion_t *congestion,
                                     const uct_round_trip_t *trip)
{
    uint64_t wanted = (uint64_t)(congestion->datagram_size - congestion->credit);

    return congestion->spent_at + wanted * uct_round_trip_standing(trip) / pace(congestion) + 1;
}

void uct_congestion_refund(uct_congestion_t *congestion, const uct_round_trip_t *trip,
                           unsigned count, uint64_t now)
{
    if (congestion->credit <= 0) {
        uct_congestion_earn(congestion, trip, now);
    }
    congestion->credit += (int64_t)count * congestion->datagram_size;
}
