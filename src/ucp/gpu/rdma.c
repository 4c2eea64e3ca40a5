/*
 * Opening GPU memory to a lane's device: by dmabuf, else by peermem. A cached registration is known
 * by its buffer's id, so memory that was freed and allocated again never matches an old one.
 */
#include "internal.h"

#include <ucp/rma/region.h>

#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

#include <unistd.h>

#define REGISTRATIONS_MAX 256

/* A registration can succeed and its transfers still fail. One loss may be the link's fault. */
#define LOST_TRANSFERS_MAX 2

struct ucp_gpu_registration {
    TAILQ_ENTRY(ucp_gpu_registration) link;
    const void *domain;
    uint64_t id;
    uintptr_t base; /* of the buffer */
    uintptr_t start;
    uintptr_t end;
    unsigned uses;
    ucp_gpu_path_t path; /* UCP_GPU_STAGING if it was refused */
    uct_memory_t memory;
    unsigned references; /* the cache's, and one for each user */
};

static ucs_status_t open_by_dmabuf(uct_conn_t *conn, uct_gpu_home_t *home, uct_gpu_range_t range,
                                   uct_memory_t *memory, ucs_reason_t *why)
{
    uintptr_t page = (uintptr_t)getpagesize();
    ucs_status_t status;

    range.dmabuf_offset = (uintptr_t)range.address % page;
    status = uct_gpu->export_dmabuf(home, (uintptr_t)range.address - range.dmabuf_offset,
                                    ucs_align_up(range.dmabuf_offset + range.length, page),
                                    &range.dmabuf, why);
    if (status == UCS_OK) {
        status = conn->ops->open_gpu(conn, &range, memory, why);
        ucs_fd_close(range.dmabuf);
    }
    return status;
}

/* Returns the path that the memory takes. */
static ucp_gpu_path_t open_range(ucp_gpu_peer_t *state, uct_gpu_home_t *home, uintptr_t start,
                                 size_t length, unsigned uses, uct_memory_t *memory)
{
    uct_gpu_range_t range = {
        .address = (void *)start, .length = length, .dmabuf = -1, .uses = uses};
    uct_conn_t *conn = state->peer->conn;
    ucs_reason_t no_dmabuf;
    ucs_reason_t no_peermem;

    if (open_by_dmabuf(conn, home, range, memory, &no_dmabuf) == UCS_OK) {
        return UCP_GPU_DMABUF;
    }
    /* Peermem is as fast, so it is no downgrade. */
    state->paths[UCP_GPU_DMABUF].refusal = no_dmabuf;
    if (conn->ops->open_gpu(conn, &range, memory, &no_peermem) == UCS_OK) {
        return UCP_GPU_PEERMEM;
    }
    ucp_gpu_note_refusal(state, UCP_GPU_PEERMEM, UCP_GPU_STAGING, no_peermem.text);
    return UCP_GPU_STAGING;
}

void ucp_gpu_release_registration(void *handle)
{
    ucp_gpu_registration_t *registration = handle;

    if (--registration->references != 0) {
        return;
    }
    if (registration->path != UCP_GPU_STAGING) {
        registration->memory.release(registration->memory.handle);
    }
    free(registration);
}

static void uncache(ucp_worker_gpu_t *gpu, ucp_gpu_registration_t *registration)
{
    TAILQ_REMOVE(&gpu->registrations, registration, link);
    gpu->registration_count--;
    ucp_gpu_release_registration(registration);
}

static void keep_sweeping(ucp_worker_t *worker)
{
    if (worker->gpu.registration_count != 0) {
        ucs_timer_start(&worker->loop, &worker->gpu.registration_timer, UCP_GPU_SWEEP_INTERVAL);
    }
}

void ucp_gpu_sweep_registrations(ucs_timer_t *timer)
{
    ucp_worker_t *worker = ucs_container_of(timer, ucp_worker_t, gpu.registration_timer);
    ucp_gpu_registration_t *next;

    for (ucp_gpu_registration_t *cached = TAILQ_FIRST(&worker->gpu.registrations); cached != NULL;
         cached = next) {
        next = TAILQ_NEXT(cached, link);
        if (!ucp_gpu_buffer_lives(cached->id, cached->base)) {
            uncache(&worker->gpu, cached);
        }
    }
    keep_sweeping(worker);
}

void ucp_gpu_drop_registrations(ucp_worker_t *worker)
{
    ucp_gpu_registration_t *next;

    ucs_timer_stop(&worker->loop, &worker->gpu.registration_timer);
    for (ucp_gpu_registration_t *cached = TAILQ_FIRST(&worker->gpu.registrations); cached != NULL;
         cached = next) {
        next = TAILQ_NEXT(cached, link);
        uncache(&worker->gpu, cached);
    }
}

static ucp_gpu_registration_t *find_cached(ucp_worker_gpu_t *gpu,
                                           const ucp_gpu_registration_t *wanted)
{
    ucp_gpu_registration_t *cached;

    TAILQ_FOREACH (cached, &gpu->registrations, link) {
        if (cached->id == wanted->id && cached->domain == wanted->domain &&
            cached->start <= wanted->start && cached->end >= wanted->end &&
            (cached->uses & wanted->uses) == wanted->uses) {
            TAILQ_REMOVE(&gpu->registrations, cached, link);
            TAILQ_INSERT_HEAD(&gpu->registrations, cached, link);
            cached->references++;
            break;
        }
    }
    return cached;
}

static ucp_gpu_registration_t *make(ucp_gpu_peer_t *state, const uct_gpu_buffer_t *buffer,
                                    const ucp_gpu_registration_t *wanted)
{
    ucp_gpu_registration_t *made = malloc(sizeof(*made));
    ucp_worker_t *worker = state->peer->worker;
    ucp_worker_gpu_t *gpu = &worker->gpu;

    if (made == NULL) {
        return NULL;
    }
    ucp_gpu_sweep_registrations(&gpu->registration_timer);
    *made = *wanted;
    made->references = 1;
    made->path = open_range(state, buffer->home, made->start, made->end - made->start, made->uses,
                            &made->memory);

    /* One id does not vouch for the further mappings of a range of virtual memory. */
    if (made->end <= buffer->base + buffer->size) {
        if (gpu->registration_count == REGISTRATIONS_MAX) {
            uncache(gpu, TAILQ_LAST(&gpu->registrations, ucp_gpu_registration_list));
        }
        TAILQ_INSERT_HEAD(&gpu->registrations, made, link);
        gpu->registration_count++;
        made->references++;
        keep_sweeping(worker);
    }
    return made;
}

bool ucp_gpu_trusts_device(const ucp_peer_t *peer)
{
    return peer->gpu == NULL || peer->gpu->lost_transfers < LOST_TRANSFERS_MAX;
}

/* Managed memory moves between the host and the GPU, so no device can be given it. */
static ucp_gpu_peer_t *state_if_eligible(ucp_peer_t *peer, const void *address,
                                         uct_gpu_buffer_t *buffer)
{
    return peer->conn->ops->open_gpu != NULL && ucp_gpu_trusts_device(peer) &&
                   uct_gpu->identify(address, buffer) && buffer->home != NULL &&
                   buffer->kind != UCT_GPU_MANAGED
               ? ucp_gpu_state(peer)
               : NULL;
}

bool ucp_gpu_open_buffer(const ucp_request_t *request, unsigned uses, uct_memory_t *memory)
{
    ucp_gpu_registration_t *registration;
    ucp_gpu_registration_t wanted;
    uct_gpu_buffer_t buffer;
    ucp_gpu_peer_t *state = state_if_eligible(request->peer, request->data.bytes, &buffer);

    if (state == NULL) {
        return false;
    }
    wanted = (ucp_gpu_registration_t){
        .domain = request->peer->conn->domain,
        .id = buffer.id,
        .base = buffer.base,
        .start = (uintptr_t)request->data.bytes,
        .end = (uintptr_t)request->data.bytes + request->data.length,
        .uses = uses,
    };
    registration = find_cached(&request->worker->gpu, &wanted);
    if (registration == NULL && (registration = make(state, &buffer, &wanted)) == NULL) {
        return false;
    }
    if (registration->path == UCP_GPU_STAGING) {
        ucp_gpu_release_registration(registration);
        return false;
    }
    *memory = (uct_memory_t){registration->memory.key, registration->memory.local_key, registration,
                             ucp_gpu_release_registration};
    return true;
}

bool ucp_gpu_open_region(ucp_peer_t *peer, const ucp_region_t *region, uct_memory_t *memory)
{
    const ucp_window_t *window = &region->window;
    unsigned uses = ((window->rights & UCP_RIGHT_READ) ? UCT_USE_PEER_READS : 0) |
                    ((window->rights & UCP_RIGHT_WRITE) ? UCT_USE_PEER_WRITES : 0);
    uct_gpu_buffer_t buffer;
    ucp_gpu_peer_t *state = state_if_eligible(peer, (void *)(uintptr_t)window->address, &buffer);

    return state != NULL && open_range(state, buffer.home, window->address, window->length, uses,
                                       memory) != UCP_GPU_STAGING;
}

void ucp_gpu_note_transfer(ucp_peer_t *peer, const void *handle, size_t length)
{
    const ucp_gpu_registration_t *registration = handle;
    ucp_gpu_peer_t *state = ucp_gpu_state(peer);

    if (state == NULL) {
        return;
    }
    state->lost_transfers = 0;
    if (registration != NULL) {
        state->paths[registration->path].bytes += length;
    }
}

void ucp_gpu_note_lost_transfer(ucp_peer_t *peer)
{
    static const ucs_reason_t why = {"the lane failed twice in a row while it moved GPU memory; "
                                     "check ACS and the IOMMU between the GPU and the NIC"};
    ucp_gpu_peer_t *state = ucp_gpu_state(peer);

    if (state != NULL && ++state->lost_transfers == LOST_TRANSFERS_MAX) {
        state->paths[UCP_GPU_DMABUF].refusal = why;
        ucp_gpu_note_refusal(state, UCP_GPU_PEERMEM, UCP_GPU_STAGING, why.text);
    }
}
