/* The dialling side: runs a race, with one attempt per candidate under way. */
#ifndef UCP_DIAL_H
#define UCP_DIAL_H

#include "handshake.h"
#include "race.h"

#include <ucp/core/types.h>

typedef struct ucp_dialler ucp_dialler_t;

typedef struct ucp_attempt {
    ucp_handshake_t handshake;
    ucp_dialler_t *dialler;
    ucp_candidate_t *candidate;
    bool counted;                        /* among the unanswered dials */
    uint32_t ticket;                     /* of its question on the sideline, or 0 */
    LIST_ENTRY(ucp_attempt) asking_link; /* while it has a ticket */
} ucp_attempt_t;

/* What a race is for. */
typedef struct ucp_dial_goal {
    /** Claims a proven candidate, which must leave that state. */
    void (*select)(ucp_dialler_t *dialler, ucp_candidate_t *candidate);
    /** The peer has accepted a SELECT. The bytes that followed are the channel's. */
    void (*accepted)(ucp_attempt_t *attempt, const char *frames, size_t length);
    /** Every candidate has failed, and the race has stopped. */
    void (*give_up)(ucp_dialler_t *dialler);
    /** Carries the attempt's question, or tells its connection that none can be carried. */
    void (*assist)(ucp_attempt_t *attempt);
} ucp_dial_goal_t;

struct ucp_dialler {
    ucp_peer_t *peer;
    const ucp_dial_goal_t *goal;
    ucp_candidate_t *candidates; /* best first */
    unsigned count;
    unsigned excluded; /* so many of the last sit this race out */
    ucp_race_pace_t pace;
    bool running;
    uint64_t held_back_at; /* the last time that the worker's budget kept it from dialling */
    ucs_timer_t timer;
};

void ucp_dialler_init(ucp_dialler_t *dialler, ucp_peer_t *peer, const ucp_dial_goal_t *goal);
void ucp_dialler_start(ucp_dialler_t *dialler);

/** Gives each failed candidate that is in the race a new chance. Memory lanes get none. */
void ucp_dialler_revive(ucp_dialler_t *dialler);

/** Takes the steps that are due, if the race is running. */
void ucp_dialler_run(ucp_dialler_t *dialler);

/** Ends the race, if there is one, and closes its connections. */
void ucp_dialler_stop(ucp_dialler_t *dialler);

static inline bool ucp_candidate_is_under_way(const ucp_candidate_t *candidate)
{
    return candidate->attempt != NULL || candidate->state == UCP_CANDIDATE_RETRYING;
}

/** Sends a greeting. Returns true if it is all written. An error fails the candidate. */
bool ucp_candidate_greet(ucp_candidate_t *candidate, ucp_greeting_type_t type,
                         const ucp_greeting_t *fields);

/** Ends the candidate's attempt, if it has one, and closes its connection. */
void ucp_candidate_end(ucp_candidate_t *candidate, ucp_candidate_state_t state);

void ucp_candidate_reject(ucp_candidate_t *candidate, const char *why);
void ucp_candidate_retry(ucp_peer_t *peer, ucp_candidate_t *candidate, uint64_t delay,
                         const char *why);

/** Ends the race with this candidate as the winner, and hands over its connection. */
uct_conn_t *ucp_candidate_take(ucp_candidate_t *candidate);

/* deadlines.c */

/** Ends a candidate that is under way as failed, and says how far it got. */
void ucp_candidate_give_up(ucp_candidate_t *candidate);

/* These three only for a candidate that has an attempt. */
bool ucp_candidate_loses_large_packets(const ucp_candidate_t *candidate);
bool ucp_candidate_waited_for_answer(const ucp_candidate_t *candidate);
void ucp_candidate_check_deadline(ucp_candidate_t *candidate, uint64_t now);

#endif
