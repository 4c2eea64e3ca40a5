/*
 * Pulling by one copy from the peer's mapped buffer. A ticket covers one allocation, so a range of
 * virtual memory may take several. Whatever goes wrong, the job starts over in pieces.
 */
#include "internal.h"

#include <ucs/sys/fd.h>

/*
 * Two processes on one GPU make such copies in turns, and a change of turn takes about 150 us.
 * Staging needs no turn, and moves about this much in that time.
 */
#define WORTH_A_TURN (4 * UCS_MIB)

static bool is_worth_a_turn(const ucp_gpu_peer_t *state, const ucp_gpu_job_t *job)
{
    size_t threshold = state->peer->worker->context->settings.gpu_ipc_threshold;

    if (job->window != NULL) {
        return true;
    }
    return threshold == UCS_SIZE_AUTO ? state->has_turn || state->job_bytes >= WORTH_A_TURN
                                      : job->order.length >= threshold;
}

static void ask(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucp_gpu_job_t *job, uint32_t flags)
{
    const uct_gpu_place_t *place = uct_gpu->place(job->home);
    ucp_gpu_ticket_ask_frame_t header = {
        .frame = ucp_frame(UCP_FRAME_GPU_TICKET_ASK, 0, sizeof(*place)),
        .source = job->order.source,
        .offset = job->asked,
        .flags = flags | (is_worth_a_turn(state, job) ? UCP_TICKET_WORTH_A_TURN : 0),
        .step = (uint32_t)(step - state->tickets),
    };

    *step = (ucp_gpu_step_t){.is_asked = true, .job = job};
    ucp_peer_reply(state->peer, &header.frame, sizeof(header), place);
}

void ucp_gpu_ask_for_tickets(ucp_gpu_peer_t *state)
{
    ucp_gpu_step_t *step;
    ucp_gpu_job_t *job;

    while ((job = TAILQ_FIRST(&state->awaiting_ticket)) != NULL &&
           state->descriptor_asker == NULL &&
           (step = ucp_gpu_free_step(state->tickets, UCP_GPU_TICKETS_MAX)) != NULL) {
        ucp_gpu_job_requeue(job, NULL);
        ask(state, step, job, 0);
    }
}

/* The jobs behind it are likely to be in the same buffer or pool, and then need none. */
static void ask_for_descriptor(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucp_gpu_job_t *job)
{
    if (state->descriptor_asker == NULL) {
        state->descriptor_asker = step;
        ask(state, step, job, UCP_TICKET_DESCRIPTOR);
    } else {
        ucp_gpu_job_requeue(job, &state->awaiting_ticket);
    }
}

static void give_to_window(ucp_gpu_peer_t *state, ucp_gpu_job_t *job, ucp_gpu_import_t *import,
                           char *mapping, size_t covered)
{
    if (covered >= job->order.source.length) {
        ucp_gpu_window_answer(job->window, import, mapping);
        ucp_gpu_job_discard(state, job);
    } else {
        ucp_gpu_give_back(state->peer->worker, import);
        ucp_gpu_job_restage(state, job);
    }
}

static void fall_back(ucp_gpu_peer_t *state, ucp_gpu_job_t *job, const ucs_reason_t *why)
{
    ucp_gpu_note_refusal(state, UCP_GPU_IPC, UCP_GPU_SHARED_STAGING, why->text);
    ucp_gpu_job_restage(state, job);
}

static bool is_own(const uct_gpu_ticket_t *ticket, const ucp_gpu_job_t *job)
{
    return ticket->process == uct_gpu->place(job->home)->process;
}

/* The step's import is borrowed, and has @a covered bytes from @a from on. */
static void start_copy(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucp_gpu_job_t *job,
                       const uct_gpu_ticket_t *ticket, const char *from, size_t covered)
{
    char *sink = ucp_gpu_job_sink(state, job);
    ucs_status_t status;
    ucs_reason_t why;

    if (sink == NULL) {
        ucp_gpu_step_clear(state, step);
        return;
    }
    step->length = ucs_min(job->order.length - job->asked, covered);
    status = is_own(ticket, job)
                 ? ucp_gpu_start_own_copy(step, ticket, job->home, sink + job->asked, from, &why)
                 : uct_gpu->start_copy(job->home, UCT_GPU_WITHIN, sink + job->asked, from,
                                       step->length, &step->copy, &why);
    if (status != UCS_OK) {
        ucp_gpu_step_clear(state, step);
        if (status == UCS_ERR_CANCELED) {
            ucp_gpu_job_restage(state, job);
        } else {
            fall_back(state, job, &why);
        }
        return;
    }
    step->job = job;
    state->has_turn = true;
    ucp_gpu_watch_copy(state, &state->ticket_copies, step);
    job->asked += step->length;
    if (job->asked < job->order.length) {
        ucp_gpu_job_requeue(job, &state->awaiting_ticket);
    }
}

static void use_ticket(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucp_gpu_job_t *job,
                       const ucp_gpu_ticket_frame_t *answer, const uct_gpu_ticket_t *ticket, int fd)
{
    ucp_gpu_import_t *import = ucp_gpu_find_import(state, ticket->id, job->home);
    bool may_ask = !(answer->flags & UCP_TICKET_DESCRIPTOR);
    bool wants_descriptor;
    uint64_t offset;
    char *base;

    /*
     * Such a ticket is a bare address of ours. Another process must not be believed, and a kernel
     * must not keep it past the region's end, when it may be another buffer's.
     */
    if (is_own(ticket, job) && (!state->peer->conn->is_in_process || job->window != NULL)) {
        ucp_gpu_job_restage(state, job);
        return;
    }
    wants_descriptor = import == NULL && may_ask && uct_gpu->needs_descriptor(job->home, ticket);
    if (import == NULL && !wants_descriptor) {
        import =
            ucp_gpu_add_import(state, ticket, job->home, fd, may_ask ? &wants_descriptor : NULL);
    }
    if (wants_descriptor) {
        ask_for_descriptor(state, step, job);
        return;
    }
    if (import == NULL || (offset = answer->address - import->base) >= import->size ||
        (base = ucp_gpu_borrow(state, import)) == NULL) {
        ucp_gpu_job_restage(state, job);
    } else if (job->window != NULL) {
        give_to_window(state, job, import, base + offset, import->size - offset);
    } else {
        step->stamp = answer->stamp;
        step->import = import;
        start_copy(state, step, job, ticket, base + offset, import->size - offset);
    }
}

void ucp_gpu_handle_ticket(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    static const ucs_reason_t peer_refuses = {"the peer cannot share its buffer, and says why"};
    const ucp_gpu_ticket_frame_t *answer = &frame->gpu_ticket;
    bool has_descriptor = answer->flags & UCP_TICKET_DESCRIPTOR;
    ucp_gpu_peer_t *state = peer->gpu;
    uct_gpu_ticket_t ticket;
    ucp_gpu_step_t *step;
    ucp_gpu_job_t *job;
    int fd;

    if (state == NULL || answer->step >= UCP_GPU_TICKETS_MAX ||
        !(step = &state->tickets[answer->step])->is_asked || !ucp_gpu_shares_host(peer)) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent a ticket that was not asked for");
        return;
    }
    fd = has_descriptor ? peer->conn->ops->take_fd(peer->conn) : -1;
    job = step->job;
    ucp_gpu_step_clear(state, step);
    ucp_peer_activate(peer);

    /* A peer that was asked for a descriptor and sent none must not be asked for ever. */
    if (job != NULL && ucp_frame_length(&answer->frame) == sizeof(ticket) &&
        has_descriptor == (state->descriptor_asker == step)) {
        state->descriptor_asker = has_descriptor ? NULL : state->descriptor_asker;
        memcpy(&ticket, payload, sizeof(ticket));
        use_ticket(state, step, job, answer, &ticket, fd);
    } else {
        state->descriptor_asker = state->descriptor_asker == step ? NULL : state->descriptor_asker;
        if (job != NULL && (answer->flags & UCP_TICKET_REFUSED)) {
            state->paths[UCP_GPU_IPC].refusal = peer_refuses;
        }
        if (job != NULL) {
            ucp_gpu_job_restage(state, job);
        }
    }
    ucs_fd_close(fd);
}

void ucp_gpu_ticket_copied(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucs_status_t status,
                           const ucs_reason_t *why)
{
    uct_conn_t *conn = state->peer->conn;
    ucp_gpu_step_t ended = *step;

    ucp_gpu_step_clear(state, step);
    if (status != UCS_OK) {
        fall_back(state, ended.job, why);
    } else if (!ucp_gpu_shares_host(state->peer) || conn->ops->is_revoked(conn, ended.stamp)) {
        /* The peer has taken some buffer back meanwhile, and its answers will tell which. */
        ucp_gpu_job_restage(state, ended.job);
    } else {
        ucp_gpu_job_landed(state, ended.job, UCP_GPU_IPC, ended.length);
    }
}
