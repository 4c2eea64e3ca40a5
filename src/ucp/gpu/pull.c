/* A pull's life. Its steps are in pull_tickets.c and pull_pieces.c. */
#include "internal.h"

static ucp_gpu_job_t *add_job(ucp_peer_t *peer, const ucp_haul_order_t *order, uct_gpu_home_t *home,
                              bool tries_ticket)
{
    ucp_gpu_peer_t *state = ucp_gpu_state(peer);
    ucp_gpu_job_t *job =
        state != NULL ? ucs_buffer_get(&peer->worker->buffers, sizeof(*job)) : NULL;

    if (job == NULL) {
        return NULL;
    }
    *job = (ucp_gpu_job_t){
        .queue = tries_ticket ? &state->awaiting_ticket : &state->awaiting_piece,
        .order = *order,
        .home = home,
    };
    TAILQ_INSERT_TAIL(&state->jobs, job, link);
    TAILQ_INSERT_TAIL(job->queue, job, queue_link);
    state->job_bytes += order->length;
    ucp_peer_activate(peer);
    return job;
}

bool ucp_gpu_pull(ucp_peer_t *peer, const ucp_haul_order_t *order, uct_gpu_home_t *home,
                  bool is_from_gpu)
{
    /* A ticket is of no use to host memory, whose program may not have CUDA at all. */
    if (add_job(peer, order, home, home != NULL && is_from_gpu && ucp_gpu_allows_ipc(peer)) ==
        NULL) {
        return false;
    }
    if (order->request != NULL) {
        order->request->flags |= UCP_REQUEST_GPU_PULLED;
    }
    return true;
}

bool ucp_gpu_ask_for_mapping(ucp_peer_t *peer, const ucp_source_t *source, uct_gpu_home_t *home,
                             struct laneway_window *window)
{
    ucp_gpu_job_t *job = add_job(peer, &(ucp_haul_order_t){.source = *source}, home, true);

    if (job != NULL) {
        job->window = window;
    }
    return job != NULL;
}

void ucp_gpu_give_up_mapping(ucp_gpu_peer_t *state, const struct laneway_window *window)
{
    ucp_gpu_job_t *job;

    TAILQ_FOREACH (job, &state->jobs, link) {
        if (job->window == window) {
            ucp_gpu_job_discard(state, job);
            return;
        }
    }
}

void ucp_gpu_cancel_put(ucp_peer_t *peer, uint64_t id)
{
    ucp_gpu_job_t *job;

    TAILQ_FOREACH (job, &peer->gpu->jobs, link) {
        if (job->order.request == NULL && job->window == NULL && job->order.source.id == id) {
            ucp_gpu_job_end(peer->gpu, job, UCS_ERR_CANCELED);
            return;
        }
    }
}

void ucp_gpu_job_requeue(ucp_gpu_job_t *job, ucp_gpu_job_list_t *queue)
{
    if (job->queue != NULL) {
        TAILQ_REMOVE(job->queue, job, queue_link);
    }
    job->queue = queue;
    if (queue != NULL) {
        TAILQ_INSERT_HEAD(queue, job, queue_link);
    }
}

ucp_gpu_step_t *ucp_gpu_free_step(ucp_gpu_step_t *steps, unsigned count)
{
    for (ucp_gpu_step_t *step = steps; step < steps + count; step++) {
        if (!step->is_asked && step->copy == NULL) {
            return step;
        }
    }
    return NULL;
}

void ucp_gpu_step_clear(ucp_gpu_peer_t *state, ucp_gpu_step_t *step)
{
    if (step->own.home != NULL) {
        ucp_gpu_forget_own_copy(step);
    }
    ucp_gpu_chunk_put(step->chunk);
    if (step->import != NULL) {
        ucp_gpu_give_back(state->peer->worker, step->import);
    }
    *step = (ucp_gpu_step_t){0};
}

/* A step whose question is open stays taken until the answer, which then finds no job. */
static void abandon_steps(ucp_gpu_peer_t *state, const ucp_gpu_job_t *job, ucp_gpu_step_t *steps,
                          unsigned count, ucp_gpu_step_list_t *copies)
{
    ucs_reason_t ignored;

    for (ucp_gpu_step_t *step = steps; step < steps + count; step++) {
        if (step->job != job) {
            continue;
        }
        step->job = NULL;
        if (step->copy != NULL) {
            ucp_gpu_end_copy(copies, step, true, &ignored);
            ucp_gpu_step_clear(state, step);
        }
    }
}

static void abandon_all_steps(ucp_gpu_peer_t *state, const ucp_gpu_job_t *job)
{
    abandon_steps(state, job, state->tickets, UCP_GPU_TICKETS_MAX, &state->ticket_copies);
    abandon_steps(state, job, state->pieces, UCP_GPU_PIECES_MAX, &state->piece_copies);
    ucp_peer_activate(state->peer);
}

void ucp_gpu_job_discard(ucp_gpu_peer_t *state, ucp_gpu_job_t *job)
{
    abandon_all_steps(state, job);
    ucp_gpu_job_requeue(job, NULL);
    TAILQ_REMOVE(&state->jobs, job, link);
    state->job_bytes -= job->order.length;
    if (job->order.request != NULL) {
        job->order.request->flags &= ~UCP_REQUEST_GPU_PULLED;
    }
    ucs_buffer_put(&state->peer->worker->buffers, job, sizeof(*job));
}

void ucp_gpu_job_end(ucp_gpu_peer_t *state, ucp_gpu_job_t *job, ucs_status_t status)
{
    ucp_haul_order_t order = job->order;

    ucp_gpu_job_discard(state, job);
    order.ended(state->peer, &order, status);
}

void ucp_gpu_job_restage(ucp_gpu_peer_t *state, ucp_gpu_job_t *job)
{
    if (job->window != NULL) {
        ucp_gpu_window_answer(job->window, NULL, NULL);
        ucp_gpu_job_discard(state, job);
        return;
    }
    abandon_all_steps(state, job);
    ucp_gpu_job_requeue(job, NULL);
    job->asked = job->done = 0;
    job->queue = &state->awaiting_piece;
    TAILQ_INSERT_TAIL(job->queue, job, queue_link);
}

char *ucp_gpu_job_sink(ucp_gpu_peer_t *state, ucp_gpu_job_t *job)
{
    char *sink = ucp_haul_sink(state->peer, &job->order);

    if (sink == NULL) {
        ucp_gpu_job_end(state, job, UCS_ERR_INVALID_ADDR);
    }
    return sink;
}

void ucp_gpu_job_landed(ucp_gpu_peer_t *state, ucp_gpu_job_t *job, ucp_gpu_path_t path,
                        size_t length)
{
    state->paths[path].bytes += length;
    state->peer->unframed_in += path != UCP_GPU_STAGING ? length : 0;
    job->done += length;
    if (job->done == job->order.length) {
        ucp_gpu_job_end(state, job, UCS_OK);
    }
}
