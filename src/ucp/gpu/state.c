/* The GPU state of a worker and of its peers, and the polling of copies that are under way. */
#include "internal.h"

static bool has_copies(const ucp_gpu_peer_t *state)
{
    return !TAILQ_EMPTY(&state->ticket_copies) || !TAILQ_EMPTY(&state->piece_copies) ||
           !TAILQ_EMPTY(&state->served_copies);
}

static void leave_busy_list(ucp_gpu_peer_t *state)
{
    if (state->is_busy) {
        state->is_busy = false;
        TAILQ_REMOVE(&state->peer->worker->gpu.busy_peers, state, busy_link);
    }
}

/* Takes the copies that have ended, oldest first, and returns how many. */
static unsigned poll_list(ucp_gpu_peer_t *state, ucp_gpu_step_list_t *copies,
                          ucp_gpu_copied_t *copied)
{
    ucp_gpu_step_t *step;
    ucs_status_t status;
    unsigned count = 0;
    ucs_reason_t why;

    while ((step = TAILQ_FIRST(copies)) != NULL &&
           (status = ucp_gpu_end_copy(copies, step, false, &why)) != UCS_INPROGRESS) {
        copied(state, step, status, &why);
        count++;
    }
    return count;
}

static unsigned poll_copies(ucp_worker_t *worker)
{
    ucp_gpu_peer_t *next;
    unsigned count = 0;

    for (ucp_gpu_peer_t *state = TAILQ_FIRST(&worker->gpu.busy_peers); state != NULL;
         state = next) {
        unsigned ended = poll_list(state, &state->served_copies, ucp_gpu_served_copied);

        ended += poll_list(state, &state->ticket_copies, ucp_gpu_ticket_copied);
        ended += poll_list(state, &state->piece_copies, ucp_gpu_piece_copied);
        next = TAILQ_NEXT(state, busy_link);
        if (ended != 0) {
            ucp_peer_activate(state->peer);
        }
        if (!has_copies(state)) {
            leave_busy_list(state);
        }
        count += ended;
    }
    return count;
}

static unsigned poll_worker(ucs_poller_t *poller)
{
    ucp_worker_t *worker = ucs_container_of(poller, ucp_worker_t, gpu.poller);
    ucp_worker_gpu_t *gpu = &worker->gpu;
    unsigned count = poll_copies(worker) + ucp_gpu_poll_windows(worker);

    /* The driver would hold up all of the program's threads, so not behind its back. */
    if (gpu->has_retired && worker->in_user_call && TAILQ_EMPTY(&gpu->busy_peers)) {
        gpu->has_retired = !ucp_gpu_close_retired();
    }
    if (TAILQ_EMPTY(&gpu->busy_peers) && TAILQ_EMPTY(&gpu->windows) && !gpu->has_retired) {
        ucs_poller_stop(&worker->loop, poller);
    }
    return count;
}

/* The end of a copy wakes nobody, and is microseconds away. */
static bool prepare_sleep(ucs_poller_t *poller)
{
    ucp_worker_t *worker = ucs_container_of(poller, ucp_worker_t, gpu.poller);

    return TAILQ_EMPTY(&worker->gpu.busy_peers) && ucp_gpu_windows_may_sleep(worker);
}

static void only_wake(UCS_UNUSED ucs_timer_t *timer)
{
}

void ucp_gpu_worker_init(ucp_worker_t *worker)
{
    ucp_worker_gpu_t *gpu = &worker->gpu;

    gpu->poller = (ucs_poller_t){.poll = poll_worker, .prepare_sleep = prepare_sleep};
    gpu->window_timer.expired = only_wake;
    gpu->registration_timer.expired = ucp_gpu_sweep_registrations;
    TAILQ_INIT(&gpu->busy_peers);
    TAILQ_INIT(&gpu->windows);
    TAILQ_INIT(&gpu->registrations);
}

void ucp_gpu_worker_cleanup(ucp_worker_t *worker)
{
    ucp_gpu_drop_registrations(worker);
    ucs_timer_stop(&worker->loop, &worker->gpu.window_timer);
    ucs_poller_stop(&worker->loop, &worker->gpu.poller);
    ucp_gpu_close_retired();
}

void ucp_gpu_start_polling(ucp_worker_t *worker)
{
    ucs_poller_start(&worker->loop, &worker->gpu.poller);
}

ucp_gpu_peer_t *ucp_gpu_state(ucp_peer_t *peer)
{
    ucp_gpu_peer_t *state = peer->gpu;

    if (state != NULL || (state = calloc(1, sizeof(*state))) == NULL) {
        return state;
    }
    state->peer = peer;
    state->export_timer.expired = ucp_gpu_sweep_exports;
    TAILQ_INIT(&state->jobs);
    TAILQ_INIT(&state->awaiting_ticket);
    TAILQ_INIT(&state->awaiting_piece);
    TAILQ_INIT(&state->ticket_copies);
    TAILQ_INIT(&state->piece_copies);
    TAILQ_INIT(&state->served_copies);
    STAILQ_INIT(&state->lent_chunks);
    peer->gpu = state;
    return state;
}

ucp_gpu_peer_t *ucp_gpu_state_for_frame(ucp_peer_t *peer)
{
    ucp_gpu_peer_t *state = ucp_gpu_state(peer);

    if (state == NULL) {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for a transfer of GPU memory");
    }
    return state;
}

void ucp_gpu_watch_copy(ucp_gpu_peer_t *state, ucp_gpu_step_list_t *copies, ucp_gpu_step_t *step)
{
    ucp_worker_t *worker = state->peer->worker;

    TAILQ_INSERT_TAIL(copies, step, link);
    if (!state->is_busy) {
        state->is_busy = true;
        TAILQ_INSERT_TAIL(&worker->gpu.busy_peers, state, busy_link);
        ucp_gpu_start_polling(worker);
    }
}

ucs_status_t ucp_gpu_end_copy(ucp_gpu_step_list_t *copies, ucp_gpu_step_t *step, bool wait,
                              ucs_reason_t *why)
{
    ucs_status_t status = uct_gpu->end_copy(step->copy, wait, why);

    if (status != UCS_INPROGRESS) {
        step->copy = NULL;
        TAILQ_REMOVE(copies, step, link);
    }
    return status;
}

void ucp_gpu_advance(ucp_peer_t *peer)
{
    ucp_gpu_reclaim_chunks(peer->gpu, peer->channel.released);
    ucp_gpu_ask_for_tickets(peer->gpu);
    ucp_gpu_ask_for_pieces(peer->gpu);
}

bool ucp_gpu_awaits_ack(const ucp_peer_t *peer)
{
    return !STAILQ_EMPTY(&peer->gpu->lent_chunks);
}

void ucp_gpu_withdraw(ucp_request_t *request)
{
    ucp_gpu_peer_t *state = request->peer->gpu;
    ucp_gpu_job_t *job;

    if (request->kind == UCP_REQUEST_SEND || request->kind == UCP_REQUEST_PUT) {
        ucp_gpu_stop_serving(state, request);
        return;
    }
    TAILQ_FOREACH (job, &state->jobs, link) {
        if (job->order.request == request) {
            ucp_gpu_job_discard(state, job);
            return;
        }
    }
}

void ucp_gpu_close(ucp_peer_t *peer)
{
    ucp_gpu_peer_t *state = peer->gpu;

    while (!TAILQ_EMPTY(&state->jobs)) {
        ucp_gpu_job_discard(state, TAILQ_FIRST(&state->jobs));
    }
    for (unsigned i = 0; i < UCP_GPU_PIECES_MAX; i++) {
        ucp_gpu_step_clear(state, &state->pieces[i]);
    }
    ucp_gpu_stop_serving(state, NULL);
    ucp_gpu_reclaim_chunks(state, UINT64_MAX);
    leave_busy_list(state);

    ucp_gpu_drop_slots(peer->worker, &state->own_slots);
    ucp_gpu_drop_slots(peer->worker, &state->peer_slots);
    ucp_gpu_drop_imports(state);
    ucp_gpu_drop_exports(state);
}
