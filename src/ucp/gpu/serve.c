/* Answering a puller's questions for pieces. Each is checked against the source itself. */
#include "internal.h"

#include <ucp/rma/region.h>

ucs_status_t ucp_gpu_find_source(ucp_peer_t *peer, const ucp_source_t *name, uint32_t rights,
                                 ucp_gpu_source_t *source)
{
    const ucp_region_t *region;
    ucp_request_t *request;

    if (name->kind == UCP_SOURCE_REGION) {
        region = ucp_region_find(peer->worker, name->id);
        if (region == NULL) {
            return UCS_ERR_INVALID_ADDR;
        }
        *source =
            (ucp_gpu_source_t){(char *)(uintptr_t)name->address, name->length, region->home, NULL};
        return ucp_window_check(&region->window, name->address, name->length, rights);
    }
    request = ucp_request_find(peer, name->id);
    if (request == NULL || !ucp_request_may_be_pulled(request) ||
        !ucp_data_is_flat(&request->data)) {
        return UCS_ERR_CANCELED;
    }
    request->flags |= UCP_REQUEST_GPU_PULLED;
    *source = (ucp_gpu_source_t){request->data.bytes, request->data.length,
                                 ucp_data_gpu_home(&request->data), request};
    return UCS_OK;
}

static ucp_gpu_piece_frame_t answer_for(const ucp_gpu_peer_t *state, const ucp_gpu_step_t *step,
                                        ucs_status_t status)
{
    return (ucp_gpu_piece_frame_t){
        .frame = ucp_frame(UCP_FRAME_GPU_PIECE, 0,
                           status == UCS_OK && !step->is_in_slot ? step->length : 0),
        .step = (uint32_t)(step - state->served),
        .status = status,
    };
}

static void count_piece(ucp_gpu_peer_t *state, const ucp_gpu_step_t *step)
{
    state->paths[step->is_in_slot ? UCP_GPU_SHARED_STAGING : UCP_GPU_STAGING].bytes += step->length;
    state->peer->unframed_out += step->is_in_slot ? step->length : 0;
}

/* Answers with what is in the step's slot or chunk, or with a failure. */
static void answer(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucs_status_t status)
{
    ucp_gpu_piece_frame_t header = answer_for(state, step, status);
    ucp_channel_t *channel = &state->peer->channel;

    if (status == UCS_OK) {
        count_piece(state, step);
    } else if (status != UCS_ERR_CANCELED && step->request != NULL) {
        step->request->result = status;
    }
    if (ucp_frame_length(&header.frame) != 0) {
        ucp_channel_lend(channel, &header.frame, sizeof(header), step->chunk->bytes, state, false);
        step->chunk->position = channel->queued;
        STAILQ_INSERT_TAIL(&state->lent_chunks, step->chunk, link);
    } else if (status == UCS_OK) {
        ucp_channel_send(channel, &header.frame, sizeof(header), NULL);
    } else {
        /* Not written now, which could complete other requests under whoever is ending this one. */
        ucp_channel_queue(channel, &header.frame, sizeof(header), NULL);
        ucp_gpu_chunk_put(step->chunk);
    }
    *step = (ucp_gpu_step_t){0};
    ucp_peer_activate(state->peer);
}

static void serve_from_host(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, const char *from)
{
    ucp_gpu_piece_frame_t header = answer_for(state, step, UCS_OK);
    ucp_channel_t *channel = &state->peer->channel;

    if (step->is_in_slot) {
        memcpy(ucp_gpu_slot(&state->peer_slots, header.step, NULL), from, step->length);
        answer(state, step, UCS_OK);
        return;
    }
    /* A region's bytes are read now, so that no unmapping can affect them. */
    if (step->request != NULL) {
        step->request->flags |= UCP_REQUEST_LENT;
        ucp_channel_lend(channel, &header.frame, sizeof(header), from, step->request, false);
    } else {
        ucp_channel_send(channel, &header.frame, sizeof(header), from);
    }
    count_piece(state, step);
    *step = (ucp_gpu_step_t){0};
    ucp_peer_activate(state->peer);
}

static void serve_from_gpu(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, uct_gpu_home_t *home,
                           const char *from)
{
    ucs_reason_t why;
    char *staged;

    if (step->is_in_slot) {
        staged = ucp_gpu_slot(&state->peer_slots, step - state->served, home);
    } else if ((step->chunk = ucp_gpu_chunk_get(home)) != NULL) {
        staged = step->chunk->bytes;
    } else {
        answer(state, step, UCS_ERR_NO_MEMORY);
        return;
    }
    if (uct_gpu->start_copy(home, UCT_GPU_TO_HOST, staged, from, step->length, &step->copy, &why) ==
        UCS_OK) {
        ucp_gpu_watch_copy(state, &state->served_copies, step);
    } else {
        answer(state, step, ucp_gpu_copy_failed(step->length, &why));
    }
}

void ucp_gpu_handle_piece_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                              UCS_UNUSED const void *payload)
{
    const ucp_gpu_piece_ask_frame_t *ask = &frame->gpu_piece_ask;
    ucp_gpu_peer_t *state = ucp_gpu_state_for_frame(peer);
    ucp_gpu_source_t source;
    ucp_gpu_step_t *step;
    ucs_status_t status;

    if (state == NULL) {
        return;
    }
    status = ucp_gpu_find_source(peer, &ask->source, UCP_RIGHT_READ, &source);
    if (ask->step >= UCP_GPU_PIECES_MAX || state->served[ask->step].copy != NULL ||
        ask->length == 0 || ask->length > UCP_GPU_CHUNK_SIZE ||
        (status == UCS_OK &&
         (ask->length > source.length || ask->offset > source.length - ask->length))) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer asked for an impossible piece");
        return;
    }
    step = &state->served[ask->step];
    if (status != UCS_OK) {
        answer(state, step, status);
        return;
    }
    *step = (ucp_gpu_step_t){.is_in_slot = state->peer_slots.bytes != NULL,
                             .request = source.request,
                             .length = ask->length};
    if (source.home != NULL) {
        serve_from_gpu(state, step, source.home, source.bytes + ask->offset);
    } else {
        serve_from_host(state, step, source.bytes + ask->offset);
    }
}

void ucp_gpu_served_copied(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucs_status_t status,
                           const ucs_reason_t *why)
{
    answer(state, step, status == UCS_OK ? UCS_OK : ucp_gpu_copy_failed(step->length, why));
}

void ucp_gpu_stop_serving(ucp_gpu_peer_t *state, const ucp_request_t *request)
{
    ucp_gpu_step_t *next;
    ucs_reason_t ignored;

    for (ucp_gpu_step_t *step = TAILQ_FIRST(&state->served_copies); step != NULL; step = next) {
        next = TAILQ_NEXT(step, link);
        if (request == NULL || step->request == request) {
            ucp_gpu_end_copy(&state->served_copies, step, true, &ignored);
            answer(state, step, UCS_ERR_CANCELED);
        }
    }
}

void ucp_gpu_reclaim_chunks(ucp_gpu_peer_t *state, uint64_t position)
{
    ucp_gpu_chunk_t *chunk;

    while ((chunk = STAILQ_FIRST(&state->lent_chunks)) != NULL && chunk->position <= position) {
        STAILQ_REMOVE_HEAD(&state->lent_chunks, link);
        ucp_gpu_chunk_put(chunk);
    }
}
