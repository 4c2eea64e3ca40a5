/* Staging memory that two processes share. Without it, pieces travel as frames. */
#include "internal.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/shared_memory.h>

#include <sys/mman.h>

static ucs_status_t map_slots(ucp_gpu_slots_t *slots, int fd, ucs_reason_t *why)
{
    void *address = NULL;
    ucs_status_t status = ucs_shared_memory_map(fd, UCP_GPU_SLOTS_SIZE, &address, why);

    if (status == UCS_OK) {
        madvise(address, UCP_GPU_SLOTS_SIZE, MADV_DONTFORK);
        slots->bytes = address;
    }
    return status;
}

void ucp_gpu_offer_slots(ucp_gpu_peer_t *state)
{
    ucp_frame_t header = ucp_frame(UCP_FRAME_GPU_SLOTS, 0, 0);
    ucp_gpu_slots_t *slots = &state->own_slots;
    uct_conn_t *conn = state->peer->conn;
    ucs_reason_t why;
    int fd = -1;

    if (slots->was_offered || !ucp_gpu_shares_host(state->peer)) {
        return;
    }
    slots->was_offered = true;
    if (ucs_shared_memory_create("laneway-staging", UCP_GPU_SLOTS_SIZE, &fd, &why) == UCS_OK &&
        map_slots(slots, fd, &why) == UCS_OK && conn->ops->send_fd(conn, fd, &why) == UCS_OK) {
        ucp_peer_reply(state->peer, &header, sizeof(header), NULL);
    } else {
        ucp_gpu_drop_slots(state->peer->worker, slots);
        ucp_gpu_note_refusal(state, UCP_GPU_SHARED_STAGING, UCP_GPU_STAGING, why.text);
    }
    ucs_fd_close(fd);
}

void ucp_gpu_handle_slots(ucp_peer_t *peer, UCS_UNUSED const ucp_any_frame_t *frame,
                          UCS_UNUSED const void *payload)
{
    ucs_reason_t why = {"its descriptor did not arrive (see ulimit -n)"};
    ucp_gpu_peer_t *state = ucp_gpu_state_for_frame(peer);
    int fd;

    if (state == NULL) {
        return;
    }
    if (state->peer_slots.was_offered || !ucp_gpu_shares_host(peer)) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer offered staging memory that it may not");
        return;
    }
    state->peer_slots.was_offered = true;
    fd = peer->conn->ops->take_fd(peer->conn);
    if (fd < 0 || map_slots(&state->peer_slots, fd, &why) != UCS_OK) {
        ucp_gpu_note_refusal(state, UCP_GPU_SHARED_STAGING, UCP_GPU_STAGING, why.text);
    }
    ucs_fd_close(fd);
}

char *ucp_gpu_slot(ucp_gpu_slots_t *slots, size_t index, uct_gpu_home_t *home)
{
    if (home != NULL && !slots->was_pinned) {
        slots->was_pinned = true;
        ucp_gpu_pin_for_staging(home, slots->bytes, UCP_GPU_SLOTS_SIZE);
    }
    return slots->bytes + index * UCP_GPU_CHUNK_SIZE;
}

void ucp_gpu_drop_slots(ucp_worker_t *worker, ucp_gpu_slots_t *slots)
{
    if (slots->was_pinned) {
        ucp_gpu_retire_slots(worker, slots->bytes);
    } else if (slots->bytes != NULL) {
        munmap(slots->bytes, UCP_GPU_SLOTS_SIZE);
    }
    slots->bytes = NULL;
    slots->was_pinned = false;
}
