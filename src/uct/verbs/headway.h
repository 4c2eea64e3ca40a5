/* Timing how long a send queue has made no headway, from looks that come now and then. No I/O. */
#ifndef UCT_VERBS_HEADWAY_H
#define UCT_VERBS_HEADWAY_H

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#include <stdbool.h>

/* A watched connection that is owed nothing asks for an answer this often. */
#define UCT_VERBS_QUIET (50 * UCS_MSEC)

/* The most that a slow path is forgiven. */
#define UCT_VERBS_PACE_MAX (2 * UCS_SEC)

typedef struct uct_verbs_headway {
    uint32_t steps;
    bool was_owed;  /* at the last look */
    uint64_t since; /* when either of those changed */
    uint64_t waited;
    uint64_t pace; /* how long steps have taken of late */
} uct_verbs_headway_t;

/** @a steps counts the answers so far, and @a is_owed says that one more is due. */
static inline uint64_t uct_verbs_headway_stall(uct_verbs_headway_t *headway, uint32_t steps,
                                               bool is_owed, uint64_t now)
{
    if (steps != headway->steps) {
        headway->pace = ucs_min(ucs_max(headway->waited, headway->pace / 2), UCT_VERBS_PACE_MAX);
    }
    if (steps != headway->steps || is_owed != headway->was_owed) {
        headway->steps = steps;
        headway->was_owed = is_owed;
        headway->since = now;
    }
    headway->waited = is_owed ? now - headway->since : 0;
    return headway->waited - ucs_min(headway->waited, headway->pace);
}

/** After a look. Without a probe, the loss of all that the peer sends would never show. */
static inline bool uct_verbs_headway_wants_probe(const uct_verbs_headway_t *headway, uint64_t now)
{
    return !headway->was_owed && now - headway->since >= UCT_VERBS_QUIET;
}

#endif
