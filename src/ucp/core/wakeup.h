/*
 * Letting the user sleep. The lanes wake the sleeper through the loop's descriptor. But an event
 * that someone else takes leaves that descriptor quiet, so whoever takes one says so here: that
 * rings the bell if the worker is armed, and otherwise fails the next arm. Timers are left to the
 * service thread, so they wake the user only by what they cause.
 *
 * All of it is guarded by the worker's token.
 */
#ifndef UCP_WAKEUP_H
#define UCP_WAKEUP_H

#include "types.h"

#include <ucs/debug/reason.h>

#include <stdatomic.h>
#include <stdbool.h>

/* With more threads than this on one worker, an arm or a wait can return for nothing. */
#define UCP_WAKEUP_THREADS_MAX 64

typedef struct ucp_wakeup {
    uintptr_t sleeper; /* the thread that armed and is owed a ring, or 0 */

    /* The threads that have been told of every event. At first there is none to tell. */
    bool has_had_events;
    unsigned informed_count;
    uintptr_t informed[UCP_WAKEUP_THREADS_MAX];

    /* In ucp_worker_wait(), one thread sleeps on the bell and the others wait for it to wake. */
    bool has_leader;
    bool has_followers;
    _Atomic uint32_t leaders_woken; /* the followers' futex */
} ucp_wakeup_t;

/** The worker's loop exists, and its cleanup undoes this. */
ucs_status_t ucp_wakeup_open(ucp_worker_t *worker, const ucp_worker_params_t *params,
                             ucs_reason_t *why);

/** Something has happened that no thread of the user's has been told of. */
void ucp_wakeup_tell_all(ucp_worker_t *worker);

/** This thread has run callbacks or published a status, which the others cannot know. */
void ucp_wakeup_tell_others(ucp_worker_t *worker);

/** This thread's progress call is about to report that something has happened. */
void ucp_wakeup_note_progress(ucp_worker_t *worker);

/** At the end of a call on an armed worker: extends the arm to what that call began, or rings. */
void ucp_wakeup_review(ucp_worker_t *worker);

#endif
