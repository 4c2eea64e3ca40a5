/*
 * The race between ranked candidates: when to dial the next, and when to settle for one that is
 * proven. Better ones get a head start, so a dead path costs milliseconds and a slow start does
 * not cost the better lane. No I/O.
 */
#ifndef UCP_RACE_H
#define UCP_RACE_H

#include "candidate.h"

#include <ucs/sys/time.h>

/* For a path that has shown no sign of life. */
#define UCP_RACE_HEAD_START (10 * UCS_MSEC)

/* For one whose far kernel has answered: its worker is most likely just not running yet. */
#define UCP_RACE_HEAD_START_REACHED (300 * UCS_MSEC)

/* A dial that looks into its own progress gives its verdict long before this. */
#define UCP_RACE_VERDICT_WAIT (3 * UCS_SEC)

typedef enum ucp_race_action {
    UCP_RACE_WAIT,
    UCP_RACE_DIAL,
    UCP_RACE_SELECT,
    UCP_RACE_GIVE_UP
} ucp_race_action_t;

typedef struct ucp_race_step {
    ucp_race_action_t action;
    size_t index;   /* the candidate to dial or select */
    uint64_t until; /* how long to wait if nothing happens; may be UCS_TIME_NEVER */
} ucp_race_step_t;

/* How a race differs from that for a first lane, whose pace is all zeroes. */
typedef struct ucp_race_pace {
    uint64_t wait_max;   /* caps each head start, and the wait for a better path */
    uint64_t settle_min; /* a proven path waits at least this long */
} ucp_race_pace_t;

ucp_race_step_t ucp_race_next(const ucp_candidate_t *candidates, size_t count, ucp_race_pace_t pace,
                              uint64_t now);

#endif
