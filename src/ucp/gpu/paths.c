/* Saying which way GPU memory has taken, and why not a better one. */
#include "internal.h"

#include <ucp/core/ep.h>

#include <ucs/debug/log.h>

#include <inttypes.h>
#include <laneway.h>

static const char *const names[UCP_GPU_PATH_COUNT] = {
    [UCP_GPU_IPC] = "ipc",         [UCP_GPU_SHARED_STAGING] = "shared_staging",
    [UCP_GPU_DMABUF] = "dmabuf",   [UCP_GPU_PEERMEM] = "peermem",
    [UCP_GPU_STAGING] = "staging",
};

void ucp_gpu_note_refusal(ucp_gpu_peer_t *state, ucp_gpu_path_t path, ucp_gpu_path_t instead,
                          const char *reason)
{
    const char *no_dmabuf = state->paths[UCP_GPU_DMABUF].refusal.text;
    ucp_worker_gpu_t *gpu = &state->peer->worker->gpu;
    uint64_t peer_id = state->peer->key.worker_id;

    ucs_reason_format(&state->paths[path].refusal, "%s", reason);
    if (gpu->warned_paths & 1U << path) {
        return;
    }
    gpu->warned_paths |= 1U << path;
    if (path != UCP_GPU_PEERMEM) {
        ucs_warn("peer %016" PRIx64 ": a GPU buffer goes by %s, which is slower than %s: %s",
                 peer_id, names[instead], names[path], reason);
    } else if (strcmp(no_dmabuf, reason) == 0) {
        ucs_warn("peer %016" PRIx64 ": GPU buffers go by %s, which is slower than GPUDirect: %s",
                 peer_id, names[instead], reason);
    } else {
        ucs_warn("peer %016" PRIx64 ": a GPU buffer goes by %s, which is slower than GPUDirect; "
                 "dmabuf: %s; peermem: %s",
                 peer_id, names[instead], no_dmabuf, reason);
    }
}

/* What a worker sends to itself is written at the mirror, so an IPC copy is counted only there. */
static uint64_t bytes_of(const ucp_peer_t *peer, ucp_gpu_path_t path)
{
    uint64_t bytes = peer->gpu != NULL ? peer->gpu->paths[path].bytes : 0;
    const ucp_peer_t *mirror =
        path == UCP_GPU_IPC
            ? ucp_peer_find(peer->worker, (ucp_peer_key_t){peer->key.worker_id, true})
            : NULL;

    return mirror != NULL && mirror->gpu != NULL ? bytes + mirror->gpu->paths[path].bytes : bytes;
}

void ucp_gpu_report(const ucp_peer_t *peer)
{
    for (unsigned path = 0; peer->gpu != NULL && path < UCP_GPU_PATH_COUNT; path++) {
        const char *refusal = peer->gpu->paths[path].refusal.text;

        if (bytes_of(peer, path) != 0) {
            ucs_log_always("report", "peer %016" PRIx64 ": GPU path %s carried %" PRIu64 " bytes",
                           peer->key.worker_id, names[path], bytes_of(peer, path));
        }
        if (refusal[0] != '\0') {
            ucs_log_always("report", "peer %016" PRIx64 ": GPU path %s was refused: %s",
                           peer->key.worker_id, names[path], refusal);
        }
    }
}

void laneway_ep_gpu_paths(ucp_ep_h ep, laneway_gpu_path_visitor_t visit, void *arg)
{
    const ucp_gpu_peer_t *state;

    if (ucp_ep_enter(ep) != UCS_OK) {
        return;
    }
    state = ep->peer->gpu;
    for (unsigned path = 0; path < UCP_GPU_PATH_COUNT; path++) {
        laneway_gpu_path_t entry = {
            .name = names[path],
            .bytes = bytes_of(ep->peer, path),
            .reason = state != NULL ? state->paths[path].refusal.text : "",
        };

        visit(&entry, arg);
    }
    ucp_worker_leave(ep->worker);
}
