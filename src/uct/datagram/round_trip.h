/* Estimates of the round trip, without the time for which the peer held its acknowledgement. */
#ifndef UCT_DATAGRAM_ROUND_TRIP_H
#define UCT_DATAGRAM_ROUND_TRIP_H

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#include <stdbool.h>

#define UCT_ROUND_TRIP_GUESS UCS_MSEC
#define UCT_ROUND_TRIP_MIN   UCS_USEC
#define UCT_ROUND_TRIP_MAX   UCS_SEC

/* A sample this many times the average comes from a pause, unless the next rounds repeat it. */
#define UCT_ROUND_TRIP_OUTLIER 8

/* A route may get longer, so the least sample is forgotten after this long. */
#define UCT_ROUND_TRIP_LEAST_LIFE (10 * UCS_SEC)

typedef struct uct_round_trip {
    uint64_t smooth;
    uint64_t deviation;
    uint64_t samples[3]; /* the latest first */
    uint64_t least;      /* with empty queues; 0 until the first sample */
    uint64_t least_at;
    uint64_t outlier_at;
} uct_round_trip_t;

static inline void uct_round_trip_reset(uct_round_trip_t *trip, uint64_t value)
{
    value = ucs_min(ucs_max(value, UCT_ROUND_TRIP_MIN), UCT_ROUND_TRIP_MAX);
    *trip = (uct_round_trip_t){
        .smooth = value, .deviation = value / 2, .samples = {value, value, value}};
}

/** With the queues as they stand now. Jitter only ever adds, so this takes a minimum. */
static inline uint64_t uct_round_trip_standing(const uct_round_trip_t *trip)
{
    return ucs_min(trip->samples[0], ucs_min(trip->samples[1], trip->samples[2]));
}

static inline void uct_round_trip_add(uct_round_trip_t *trip, uint64_t sent_at, uint64_t hold,
                                      uint64_t now)
{
    uint64_t sample = now > sent_at + hold ? now - sent_at - hold : 0;
    uint64_t error;

    sample = ucs_min(ucs_max(sample, UCT_ROUND_TRIP_MIN), UCT_ROUND_TRIP_MAX);
    if (ucs_unlikely(trip->least == 0)) {
        uct_round_trip_reset(trip, sample);
    } else if (ucs_unlikely(sample > UCT_ROUND_TRIP_OUTLIER * trip->smooth)) {
        /* One pause delays a whole flight, but counts once. */
        if (sent_at < trip->outlier_at) {
            return;
        }
        trip->outlier_at = now;
        sample = UCT_ROUND_TRIP_OUTLIER * trip->smooth;
    }

    error = sample > trip->smooth ? sample - trip->smooth : trip->smooth - sample;
    trip->deviation = (3 * trip->deviation + error) / 4;
    trip->smooth = (7 * trip->smooth + sample) / 8;
    trip->samples[2] = trip->samples[1];
    trip->samples[1] = trip->samples[0];
    trip->samples[0] = sample;
    if (sample <= trip->least || trip->least == 0 ||
        now > trip->least_at + UCT_ROUND_TRIP_LEAST_LIFE) {
        trip->least = uct_round_trip_standing(trip);
        trip->least_at = now;
    }
}

#endif
