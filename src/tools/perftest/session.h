/* One thread of a run: its endpoint, memory and requests, and what test loops need to drive them.
 */
#ifndef PERF_SESSION_H
#define PERF_SESSION_H

#include "buffers.h"
#include "gpu.h"
#include "inbox.h"
#include "meter.h"
#include "team.h"

/* Spins of a wait between looks at the control socket: a short wait makes no system call. */
#define PERF_SPINS_PER_CHECK 65536

#define PERF_SCRATCH_PER_SLOT 32

enum {
    PERF_TAG_DATA = 1,
    PERF_TAG_SIGNAL
};

typedef struct perf_session {
    const perf_plan_t *plan;
    perf_team_t *team;
    ucp_worker_h worker; /* the team's */
    unsigned thread;     /* its place in the team, and that of its counterpart in the peer's */
    ucp_ep_h ep;
    _Atomic ucs_status_t ep_status; /* as the error callback reported it, in any thread */
    unsigned patience;              /* spins after which an idle wait gives its CPU up */
    uint64_t sleeps;                /* on the worker's descriptor, in this phase */

    perf_buffers_t buffers;
    uint64_t remote_base; /* one-sided tests: the peer's buffers.block.base */
    ucp_rkey_h rkey;

    /* Every unfinished request is in one of these, so that a failed run can withdraw it. */
    void **window; /* plan->outstanding slots for the test's loop */
    void *receive; /* the receive of a ping-pong */
    void *chore;   /* a signal or a flush */

    /* PERF_SCRATCH_PER_SLOT bytes per slot, for arguments that must last as long as a request. */
    void *scratch;

    /* Active messages only */
    perf_inbox_t inbox;
    uint64_t checked_sends;

    /* Only where a kernel starts this side's operations */
    perf_launcher_t *launcher;
    laneway_window_h kernel_window;

    /* Client only */
    bool show_progress;
    const char *phase;      /* for progress lines */
    uint64_t phase_count;   /* iterations in this phase */
    uint64_t next_check_ns; /* when the loop next looks at the control socket */
    uint64_t next_progress_ns;
    perf_meter_t meter;
} perf_session_t;

/* session.c: set-up and teardown, all in the main thread */

/** Fills in a zeroed session. Abort and release it even after a failure. */
bool perf_session_init(perf_session_t *session, perf_team_t *team, unsigned thread);

/** Creates the endpoint, and proves a lane for it. */
bool perf_session_connect(perf_session_t *session, const ucp_address_t *address);

/** Allocates buffers for messages of @a size, and trades keys if the test is one-sided. */
bool perf_session_begin_size(perf_session_t *session, size_t size);

void perf_session_end_size(perf_session_t *session);

/** Closes the endpoint in good order. */
bool perf_session_disconnect(perf_session_t *session);

/** Withdraws whatever a failed run left with the worker. */
void perf_session_abort(perf_session_t *session);

/** Frees the session's memory, once the worker is gone. */
void perf_session_release(perf_session_t *session, ucp_context_h context);

/* operations.c: for test loops. All return false, with the error recorded, if the run must end. */

/** Records that @a action failed, with the best explanation at hand. */
void perf_explain_failure(perf_session_t *session, ucs_status_t status, const char *action);

/** Whether the peer, the endpoint and the other threads are all well. Costs a system call. */
bool perf_check_peer(perf_session_t *session);

/** The rare part of perf_spin(). */
bool perf_pause(perf_session_t *session, bool rests);

/** One turn of a polling loop. @a spins counts the turns of this wait, from 1. */
static inline bool perf_spin(perf_session_t *session, unsigned spins)
{
    bool rests = ucp_worker_progress(session->worker) == 0 && spins > session->patience;

    return (spins % PERF_SPINS_PER_CHECK != 0 && !rests) || perf_pause(session, rests);
}

/** Keeps what a non-blocking call returned in the free @a slot. */
static inline bool perf_track(perf_session_t *session, void **slot, ucs_status_ptr_t result,
                              const char *action)
{
    if (UCS_PTR_IS_ERR(result)) {
        perf_explain_failure(session, UCS_PTR_STATUS(result), action);
        return false;
    }
    *slot = result;
    return true;
}

/** Waits for the request in @a slot and frees both. Give @a length only for a receive of data. */
bool perf_complete(perf_session_t *session, void **slot, size_t *length);

/** Waits until @a slot is free. */
static inline bool perf_wait(perf_session_t *session, void **slot)
{
    return *slot == NULL || perf_complete(session, slot, NULL);
}

static inline size_t perf_next_slot(const perf_session_t *session, size_t slot)
{
    return slot + 1 == session->plan->outstanding ? 0 : slot + 1;
}

/** Waits until every slot of the window is free. */
bool perf_drain(perf_session_t *session);

/** Drains the window, then waits until all operations are complete at the peer. */
bool perf_flush(perf_session_t *session);

/** Sends an empty message over the lane, for the peer's perf_await_signal(). */
bool perf_signal(perf_session_t *session);
bool perf_await_signal(perf_session_t *session);

/** The tag of @a kind, a PERF_TAG_* value, between this thread and its counterpart. */
static inline ucp_tag_t perf_tag(const perf_session_t *session, unsigned kind)
{
    return (ucp_tag_t)session->thread << 32 | kind;
}

/** The payload of this thread's message @a index. No other thread has the same. */
static inline uint64_t perf_payload_number(const perf_session_t *session, uint64_t index)
{
    return index * session->plan->threads + session->thread;
}

/** The peer's counterpart of @a local, which points into this side's block. */
static inline uint64_t perf_remote(const perf_session_t *session, const uint8_t *local)
{
    return session->remote_base + (uint64_t)(local - session->buffers.block.base);
}

/** Starts the meter for @a count iterations of @a phase. */
void perf_start_timing(perf_session_t *session, const char *phase, uint64_t count);

/** The rare part of perf_mark(). */
bool perf_sample(perf_session_t *session);

/** Counts an iteration on the client. Call it just after starting the iteration's operation. */
static inline bool perf_mark(perf_session_t *session)
{
    return !perf_meter_count(&session->meter) || perf_sample(session);
}

/** In place of perf_mark(): counts iterations that were seen to end together, as one sample. */
static inline bool perf_mark_several(perf_session_t *session, uint64_t count)
{
    session->meter.group = count;
    return perf_sample(session);
}

#endif
