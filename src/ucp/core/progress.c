/* Driving a worker. Callbacks run after the turn, never inside it, so they may call anything. */
#include "ep.h"
#include "peer.h"
#include "request.h"

#include <ucp/rma/region.h>

#include <sched.h>

unsigned ucp_worker_advance_peers(ucp_worker_t *worker)
{
    unsigned count = 0;

    /* A peer with more to do rejoins at the back, for the next turn. */
    for (unsigned left = worker->active_peer_count; left > 0 && worker->active_peer_count > 0;
         left--) {
        count += ucp_peer_advance(TAILQ_FIRST(&worker->active_peers));
    }
    return count;
}

/* What follows the turn of the lanes. */
static UCS_ALWAYS_INLINE unsigned finish_turn(ucp_worker_t *worker)
{
    worker->turns++;
    worker->has_delivered = false;
    if (ucs_unlikely(worker->holds_regions_lock)) {
        ucp_regions_unlock(worker);
    }
    return worker->active_peer_count != 0 ? ucp_worker_advance_peers(worker) : 0;
}

unsigned ucp_worker_turn(ucp_worker_t *worker)
{
    unsigned lane_events = ucs_loop_turn(&worker->loop);
    unsigned count = lane_events + finish_turn(worker);

    /* No progress call will report this turn. Peers that are still moving need no help. */
    if (lane_events != 0 || worker->completed_count != 0 || worker->upcalls.count != 0 ||
        (count == 0 && worker->active_peer_count != 0)) {
        ucp_wakeup_tell_all(worker);
    }
    return count;
}

unsigned ucp_worker_serve(ucs_service_client_t *client)
{
    ucp_worker_t *worker = ucs_container_of(client, ucp_worker_t, service_client);
    unsigned count;

    worker->in_user_call = false;
    count = ucp_worker_turn(worker);
    worker->in_user_call = true;
    return count;
}

/* What a callback completes waits for the next call, so that a chain of them cannot hold us. */
static unsigned run_callbacks(ucp_worker_t *worker)
{
    uintptr_t outer_thread = ucp_worker_begin_callbacks(worker);
    size_t left = worker->completed_count;
    unsigned count = 0;

    for (; left > 0 && worker->completed_count > 0; left--, count++) {
        ucp_request_deliver_next(worker);
    }
    for (left = worker->upcalls.count; left > 0 && worker->upcalls.count > 0; left--, count++) {
        ucp_upcalls_run_next(&worker->upcalls);
    }
    ucp_worker_end_callbacks(worker, outer_thread);
    return count;
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    unsigned count;

    if (!ucp_worker_enter(worker)) {
        return 0;
    }
    ucs_service_note_progress(&worker->service_client);
    count = ucs_loop_turn(&worker->loop);
    count += finish_turn(worker);
    if (worker->completed_count != 0 || worker->upcalls.count != 0) {
        count += run_callbacks(worker);
    }
    if (count != 0 && (worker->features & UCP_FEATURE_WAKEUP)) {
        ucp_wakeup_note_progress(worker);
    }
    ucp_worker_leave(worker);
    return count;
}

ucs_status_t ucp_worker_await(ucp_worker_t *worker, ucs_status_ptr_t operation)
{
    unsigned idle_calls = 0;
    bool had_events = false;
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(operation)) {
        return UCS_PTR_RAW_STATUS(operation);
    }
    while ((status = ucp_request_check_status(operation)) == UCS_INPROGRESS) {
        if (ucp_worker_progress(worker) != 0) {
            had_events = true;
        } else if (++idle_calls % UCS_LOOP_IDLE_TURNS == 0) {
            sched_yield();
        }
    }
    /* The user has not seen those counts, and may be about to sleep. */
    if (had_events && ucp_worker_enter(worker)) {
        ucp_wakeup_tell_all(worker);
        ucp_worker_leave(worker);
    }
    ucp_request_free(operation);
    return status;
}
