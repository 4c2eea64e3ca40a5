/*
 * Giving out tickets. A peer's mapping keeps a buffer in use even after the program has freed it,
 * and the driver tells nobody. So the exported buffers are checked now and then, and the peer hears
 * of those that have gone.
 */
#include "internal.h"

#include <ucp/rma/region.h>

#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

typedef struct ucp_gpu_export {
    uint64_t id;
    uintptr_t base;
    UT_hash_handle hh;
} ucp_gpu_export_t;

static void forget(ucp_gpu_peer_t *state, ucp_gpu_export_t *export)
{
    ucp_peer_reply_id(state->peer, UCP_FRAME_GPU_FORGET, export->id);
    HASH_DELETE(hh, state->exports, export);
    free(export);
}

static void keep_sweeping(ucp_gpu_peer_t *state)
{
    if (state->exports != NULL && !ucs_timer_running(&state->export_timer)) {
        ucs_timer_start(&state->peer->worker->loop, &state->export_timer, UCP_GPU_SWEEP_INTERVAL);
    }
}

void ucp_gpu_sweep_exports(ucs_timer_t *timer)
{
    ucp_gpu_peer_t *state = ucs_container_of(timer, ucp_gpu_peer_t, export_timer);
    ucp_gpu_export_t *next;

    for (ucp_gpu_export_t *export = state->exports; export != NULL; export = next) {
        next = export->hh.next;
        if (!ucp_gpu_buffer_lives(export->id, export->base)) {
            forget(state, export);
        }
    }
    keep_sweeping(state);
}

void ucp_gpu_drop_exports(ucp_gpu_peer_t *state)
{
    ucp_gpu_export_t *export = state->exports;

    ucs_timer_stop(&state->peer->worker->loop, &state->export_timer);
    HASH_CLEAR(hh, state->exports);
    while (export != NULL) {
        ucp_gpu_export_t *next = export->hh.next;

        free(export);
        export = next;
    }
}

static ucs_status_t remember(ucp_gpu_peer_t *state, const uct_gpu_buffer_t *buffer,
                             bool with_descriptor, ucs_reason_t *why)
{
    ucp_gpu_export_t *export;
    bool is_new;

    HASH_FIND(hh, state->exports, &buffer->id, sizeof(buffer->id), export);
    is_new = export == NULL;
    /*
     * A new buffer often replaces an old one, whose memory the program may need next. Of a pool,
     * the peer keeps no buffer mapped but the pool itself, so there it is a new pool that counts.
     */
    if (buffer->kind == UCT_GPU_POOL ? with_descriptor : is_new) {
        ucp_gpu_sweep_exports(&state->export_timer);
    }
    if (!is_new) {
        return UCS_OK;
    }
    if (HASH_COUNT(state->exports) == UCP_GPU_EXPORTS_MAX) {
        forget(state, state->exports);
    }
    export = malloc(sizeof(*export));
    if (export != NULL) {
        *export = (ucp_gpu_export_t){.id = buffer->id, .base = buffer->base};
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed entry has left the table */
        HASH_ADD(hh, state->exports, id, sizeof(export->id), export);
    }
    if (export == NULL || ucs_hash_add_failed(export)) {
        free(export);
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    keep_sweeping(state);
    return UCS_OK;
}

/* Finds the buffer, unless staging is the better path for it, which is no downgrade. */
static bool is_worth_sharing(ucp_peer_t *peer, const ucp_gpu_ticket_ask_frame_t *ask,
                             const uct_gpu_place_t *asker, uct_gpu_buffer_t *buffer,
                             uint64_t *address)
{
    const uct_gpu_place_t *own;
    ucp_gpu_source_t source;

    /* A peer that maps memory can do anything to it, so a region must have every right. */
    if (!ucp_gpu_allows_ipc(peer) ||
        ucp_gpu_find_source(peer, &ask->source, UCP_RIGHTS_ALL, &source) != UCS_OK ||
        source.home == NULL || ask->offset >= source.length ||
        !uct_gpu->identify(source.bytes + ask->offset, buffer) || buffer->home == NULL ||
        buffer->kind == UCT_GPU_MANAGED) {
        return false;
    }
    *address = (uintptr_t)source.bytes + ask->offset;
    own = uct_gpu->place(buffer->home);
    return (ask->flags & (UCP_TICKET_WORTH_A_TURN | UCP_TICKET_DESCRIPTOR)) ||
           asker->process == own->process ||
           memcmp(asker->device, own->device, sizeof(own->device)) != 0;
}

static ucs_status_t issue(ucp_gpu_peer_t *state, const uct_gpu_buffer_t *buffer,
                          const uct_gpu_place_t *asker, bool with_descriptor,
                          uct_gpu_ticket_t *ticket, ucs_reason_t *why)
{
    uint64_t process = uct_gpu->place(buffer->home)->process;
    uct_conn_t *conn = state->peer->conn;
    ucs_status_t status = remember(state, buffer, with_descriptor, why);
    int fd = -1;

    if (status != UCS_OK) {
        return status;
    }
    /* Within one process, the address is enough. */
    if (asker->process == process && !with_descriptor) {
        *ticket = (uct_gpu_ticket_t){
            .process = process,
            .id = buffer->id,
            .base = buffer->base,
            .size = buffer->size,
            .kind = buffer->kind,
        };
        ucp_gpu_date_own_ticket(ticket);
        return UCS_OK;
    }
    status = uct_gpu->issue_ticket(buffer, ticket, with_descriptor ? &fd : NULL, why);
    if (status == UCS_OK && with_descriptor) {
        status = conn->ops->send_fd(conn, fd, why);
    }
    ucs_fd_close(fd);
    return status;
}

void ucp_gpu_handle_ticket_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    const ucp_gpu_ticket_ask_frame_t *ask = &frame->gpu_ticket_ask;
    ucp_gpu_ticket_frame_t answer = {ucp_frame(UCP_FRAME_GPU_TICKET, 0, 0), .step = ask->step};
    uint32_t descriptor = ask->flags & UCP_TICKET_DESCRIPTOR;
    ucp_gpu_peer_t *state = ucp_gpu_state_for_frame(peer);
    uct_gpu_ticket_t ticket = {0};
    uct_gpu_buffer_t buffer;
    uct_gpu_place_t asker;
    ucs_reason_t why;

    if (state == NULL) {
        return;
    }
    if (ucp_frame_length(&ask->frame) != sizeof(asker)) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer asked for an impossible ticket");
        return;
    }
    memcpy(&asker, payload, sizeof(asker));

    if (!is_worth_sharing(peer, ask, &asker, &buffer, &answer.address)) {
        answer.address = 0;
    } else if (issue(state, &buffer, &asker, descriptor != 0, &ticket, &why) == UCS_OK) {
        answer.frame = ucp_frame(UCP_FRAME_GPU_TICKET, 0, sizeof(ticket));
        answer.flags = descriptor;
        answer.stamp = peer->conn->revocations;
        state->has_turn = false;
    } else {
        answer.flags = UCP_TICKET_REFUSED;
        ucp_gpu_note_refusal(state, UCP_GPU_IPC, UCP_GPU_SHARED_STAGING, why.text);
    }
    ucp_peer_reply(peer, &answer.frame, sizeof(answer), &ticket);
}
