/*
 * Pulling in staged pieces, so that both GPUs and the lane work at once. A piece comes in a shared
 * slot if the peer has mapped ours, and otherwise as the payload of its answer.
 */
#include "internal.h"

/* Where each write is a system call, questions wait for company while the peer has enough to do. */
static bool may_put_off_asking(const ucp_gpu_peer_t *state)
{
    unsigned open = 0;

    for (unsigned i = 0; i < UCP_GPU_PIECES_MAX; i++) {
        open += state->pieces[i].is_asked;
    }
    return !state->peer->writes_freely && open > UCP_GPU_PIECES_MAX / 2;
}

void ucp_gpu_ask_for_pieces(ucp_gpu_peer_t *state)
{
    ucp_gpu_step_t *step;
    ucp_gpu_job_t *job;

    if (TAILQ_EMPTY(&state->awaiting_piece) || may_put_off_asking(state)) {
        return;
    }
    while ((job = TAILQ_FIRST(&state->awaiting_piece)) != NULL &&
           (step = ucp_gpu_free_step(state->pieces, UCP_GPU_PIECES_MAX)) != NULL) {
        size_t length = ucs_min(job->order.length - job->asked, UCP_GPU_CHUNK_SIZE);
        ucp_gpu_piece_ask_frame_t header = {
            .frame = ucp_frame(UCP_FRAME_GPU_PIECE_ASK, 0, 0),
            .source = job->order.source,
            .offset = job->asked,
            .length = (uint32_t)length,
            .step = (uint32_t)(step - state->pieces),
        };

        ucp_gpu_offer_slots(state);
        *step =
            (ucp_gpu_step_t){.is_asked = true, .job = job, .offset = job->asked, .length = length};
        job->asked += length;
        if (job->asked == job->order.length) {
            ucp_gpu_job_requeue(job, NULL);
        }
        ucp_peer_reply(state->peer, &header.frame, sizeof(header), NULL);
    }
}

/* Returns NULL, with the peer broken, for an answer that fits no question. */
static ucp_gpu_step_t *answered_step(ucp_peer_t *peer, const ucp_gpu_piece_frame_t *answer)
{
    size_t length = ucp_frame_length(&answer->frame);
    ucp_gpu_peer_t *state = peer->gpu;
    ucp_gpu_step_t *step =
        state != NULL && answer->step < UCP_GPU_PIECES_MAX ? &state->pieces[answer->step] : NULL;

    if (step != NULL && step->is_asked &&
        (answer->status != UCS_OK ? length == 0
         : length == 0            ? state->own_slots.bytes != NULL
                                  : length == step->length)) {
        return step;
    }
    ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent a piece that was not asked for");
    return NULL;
}

static void finish_step(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucs_status_t status)
{
    ucp_gpu_path_t path = step->is_in_slot ? UCP_GPU_SHARED_STAGING : UCP_GPU_STAGING;
    ucp_gpu_job_t *job = step->job;
    size_t length = step->length;

    ucp_gpu_step_clear(state, step);
    ucp_peer_activate(state->peer);
    if (job != NULL && status == UCS_OK) {
        ucp_gpu_job_landed(state, job, path, length);
    } else if (job != NULL) {
        ucp_gpu_job_end(state, job, status);
    }
}

/* Where the piece belongs, or NULL if it is no longer wanted. */
static char *target_of(ucp_gpu_peer_t *state, const ucp_gpu_step_t *step)
{
    char *sink = step->job != NULL ? ucp_gpu_job_sink(state, step->job) : NULL;

    return sink != NULL ? sink + step->offset : NULL;
}

/* @a staged is NULL if the piece has landed in host memory already. */
static void take_piece(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, const char *staged)
{
    char *target = target_of(state, step);
    ucs_reason_t why;

    step->is_asked = false;
    if (target == NULL || step->job->home == NULL) {
        if (target != NULL && staged != NULL) {
            memcpy(target, staged, step->length);
        }
        finish_step(state, step, UCS_OK);
    } else if (uct_gpu->start_copy(step->job->home, UCT_GPU_FROM_HOST, target, staged, step->length,
                                   &step->copy, &why) == UCS_OK) {
        ucp_gpu_watch_copy(state, &state->piece_copies, step);
    } else {
        step->copy = NULL;
        finish_step(state, step, ucp_gpu_copy_failed(step->length, &why));
    }
}

/* A payload for the GPU needs pinned memory to wait in. */
static void get_chunk_if_needed(ucp_gpu_peer_t *state, ucp_gpu_step_t *step)
{
    if (step->job != NULL && step->job->home != NULL &&
        (step->chunk = ucp_gpu_chunk_get(step->job->home)) == NULL) {
        ucp_gpu_job_end(state, step->job, UCS_ERR_NO_MEMORY);
    }
}

static ucs_status_t status_of(const ucp_gpu_piece_frame_t *answer)
{
    switch (answer->status) {
    case UCS_ERR_CANCELED:
    case UCS_ERR_INVALID_ADDR:
    case UCS_ERR_REJECTED:
        return (ucs_status_t)answer->status;
    default:
        return UCS_ERR_IO_ERROR;
    }
}

void ucp_gpu_piece_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    const ucp_gpu_piece_frame_t *answer = &frame->gpu_piece;
    ucp_gpu_step_t *step = answered_step(peer, answer);
    ucp_gpu_peer_t *state = peer->gpu;

    if (step == NULL) {
        return;
    }
    if (answer->status != UCS_OK) {
        finish_step(state, step, status_of(answer));
    } else if (ucp_frame_length(&answer->frame) == 0) {
        step->is_in_slot = true;
        take_piece(state, step,
                   ucp_gpu_slot(&state->own_slots, answer->step,
                                step->job != NULL ? step->job->home : NULL));
    } else {
        get_chunk_if_needed(state, step);
        take_piece(state, step,
                   step->chunk != NULL ? memcpy(step->chunk->bytes, payload, step->length)
                                       : payload);
    }
}

bool ucp_gpu_piece_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_gpu_step_t *step = answered_step(peer, &frame->gpu_piece);

    if (step != NULL) {
        get_chunk_if_needed(peer->gpu, step);
    }
    return true;
}

size_t ucp_gpu_piece_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                           void **target)
{
    const ucp_gpu_step_t *step = answered_step(peer, &frame->gpu_piece);
    char *start = NULL;

    if (step != NULL) {
        start = step->chunk != NULL ? step->chunk->bytes : target_of(peer->gpu, step);
    }
    if (start == NULL) {
        return 0;
    }
    *target = start + offset;
    return step->length - offset;
}

void ucp_gpu_piece_end(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_gpu_step_t *step = answered_step(peer, &frame->gpu_piece);

    if (step != NULL) {
        take_piece(peer->gpu, step, step->chunk != NULL ? step->chunk->bytes : NULL);
    }
}

void ucp_gpu_piece_copied(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucs_status_t status,
                          const ucs_reason_t *why)
{
    finish_step(state, step, status == UCS_OK ? UCS_OK : ucp_gpu_copy_failed(step->length, why));
}
