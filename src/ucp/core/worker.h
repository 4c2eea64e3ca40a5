/* A worker. Everything in it, and in its peers, endpoints and requests, is guarded by its token. */
#ifndef UCP_WORKER_H
#define UCP_WORKER_H

#include "context.h"
#include "dormant.h"
#include "upcall.h"
#include "wakeup.h"

#include <ucp/am/am.h>
#include <ucp/channel/channel.h>
#include <ucp/channel/credit.h>
#include <ucp/failover/events.h>
#include <ucp/failover/outages.h>
#include <ucp/gpu/gpu.h>
#include <ucp/stream/stream.h>
#include <ucp/tag/match.h>
#include <ucp/wireup/wireup.h>

#include <ucs/datastruct/id_table.h>
#include <ucs/datastruct/pool.h>

struct ucp_worker {
    ucs_token_t token;
    bool in_user_call; /* false while the token is borrowed: the user's code must not run */
    bool holds_regions_lock;
    bool has_delivered; /* a receive has ended in this turn, without waiting in `completed` */
    uint64_t features;
    uint64_t turns;
    ucs_service_client_t service_client;

    ucp_peer_list_t active_peers; /* they have work for the next turn */
    unsigned active_peer_count;
    ucp_request_list_t completed; /* their outcome awaits the next progress call */
    size_t completed_count;
    ucp_upcalls_t upcalls;
    ucs_pool_t requests;
    ucp_match_t match;
    ucs_loop_t loop;

    ucp_channel_group_t channels;
    ucs_buffers_t buffers;
    ucs_id_table_t request_ids;
    ucp_budget_t budgets[UCP_ACCOUNT_COUNT];
    ucp_peer_list_t starved_peers[UCP_ACCOUNT_COUNT]; /* refused credit */
    size_t parked_bytes;
    uint64_t fences;
    unsigned burst_lead; /* sends of a burst that leave one by one before the rest is joined */
    unsigned held_submissions; /* operations that had to wait, ever */
    ucp_ep_list_t unflushed_eps;
    uint64_t lanes_attached;
    bool warned_of_copying;
    _Atomic uintptr_t callback_thread; /* the thread that is running callbacks, or 0 */

    ucp_worker_am_t am;
    ucp_worker_streams_t streams;
    ucp_wakeup_t wakeup;
    ucp_worker_gpu_t gpu;

    ucp_peer_t *peers;      /* the live ones, by key */
    size_t peer_count;      /* with the ended ones that endpoints or messages keep */
    ucp_ep_list_t eps;      /* those that have a peer */
    ucp_dormant_t *dormant; /* by worker id */
    ucp_worker_wireup_t wireup;
    ucp_outages_t outages;
    ucp_events_t events;

    ucp_context_t *context;
    TAILQ_ENTRY(ucp_worker) link; /* among the process's workers */
    ucs_thread_mode_t thread_mode;
    uint64_t client_id; /* for listeners, if an endpoint asks to send it */
    char name[UCP_ENTITY_NAME_MAX];
};

/* What a call on an inherited handle returns in a forked child. */
#define UCP_ERR_FORKED UCS_ERR_UNSUPPORTED

/** Begins a user's call. Returns false in a forked child. */
static UCS_ALWAYS_INLINE bool ucp_worker_enter(ucp_worker_t *worker)
{
    return ucs_token_enter(&worker->token);
}

static UCS_ALWAYS_INLINE void ucp_worker_leave(ucp_worker_t *worker)
{
    if (ucs_unlikely(ucs_service_is_armed(&worker->service_client))) {
        ucp_wakeup_review(worker);
    }
    ucs_token_leave(&worker->token);
}

/**
 * For the shortest paths, which call nothing and so save no registers. If this fails, the call
 * takes its general path. It may end with ucp_worker_leave(), and must if it runs the user's code.
 */
static UCS_ALWAYS_INLINE bool ucp_worker_enter_quickly(ucp_worker_t *worker)
{
    return ucs_likely(!ucs_service_is_armed(&worker->service_client)) &&
           ucs_token_enter_quickly(&worker->token);
}

static UCS_ALWAYS_INLINE void ucp_worker_leave_quickly(ucp_worker_t *worker)
{
    ucs_token_leave_quickly(&worker->token);
}

/** Whether a progress call has work to do, whatever the lanes bring. */
static inline bool ucp_worker_needs_progress(const ucp_worker_t *worker)
{
    return worker->completed_count != 0 || worker->upcalls.count != 0 ||
           worker->active_peer_count != 0;
}

/** A callback may call exit(), whose linger must then know that this thread has the token. */
static inline uintptr_t ucp_worker_begin_callbacks(ucp_worker_t *worker)
{
    uintptr_t outer_thread = atomic_load_explicit(&worker->callback_thread, memory_order_relaxed);

    atomic_store_explicit(&worker->callback_thread, (uintptr_t)pthread_self(),
                          memory_order_relaxed);
    return outer_thread;
}

static inline void ucp_worker_end_callbacks(ucp_worker_t *worker, uintptr_t outer_thread)
{
    atomic_store_explicit(&worker->callback_thread, outer_thread, memory_order_relaxed);
    if (worker->features & UCP_FEATURE_WAKEUP) {
        ucp_wakeup_tell_others(worker);
    }
}

static inline uint64_t ucp_worker_id(const ucp_worker_t *worker)
{
    return worker->wireup.host.worker_id;
}

/* progress.c */

/** One turn of the lanes and protocols. No completion or error callback runs. */
unsigned ucp_worker_turn(ucp_worker_t *worker);

/** Only the second half of a turn: advances the active peers. */
unsigned ucp_worker_advance_peers(ucp_worker_t *worker);

/** For a user's call that may have queued an answer or credit: the user may not progress soon. */
static inline void ucp_worker_send_replies(ucp_worker_t *worker)
{
    if (worker->active_peer_count != 0) {
        ucp_worker_advance_peers(worker);
    }
}

/** A turn for whoever has borrowed the token. */
unsigned ucp_worker_serve(ucs_service_client_t *client);

/** For the blocking calls: progresses until @a operation, as an _nbx call returned it, is over. */
ucs_status_t ucp_worker_await(ucp_worker_t *worker, ucs_status_ptr_t operation);

/* dispatch.c */

extern const ucp_frame_handler_t ucp_frame_handlers[UCP_FRAME_TYPE_COUNT];

#endif
