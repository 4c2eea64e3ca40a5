/* A worker in words, for people. Every line starts with '#', like those of the context. */
#include "ep.h"
#include "peer.h"

#include <uct/base/devices.h>

#include <inttypes.h>
#include <laneway.h>

static const char *const thread_mode_names[UCS_THREAD_MODE_LAST] = {
    [UCS_THREAD_MODE_SINGLE] = "single",
    [UCS_THREAD_MODE_SERIALIZED] = "serialized",
    [UCS_THREAD_MODE_MULTI] = "multi",
};

static void print_device(const laneway_device_t *device, void *stream)
{
    fprintf(stream, "#       device: %s/%s, %s: %s\n", device->lane, device->device,
            device->usable ? "usable" : "unusable", device->reason);
}

static void print_peer(const ucp_peer_t *peer, FILE *stream)
{
    const uct_conn_t *conn = peer->conn;

    fprintf(stream, "#         peer: %016" PRIx64, peer->key.worker_id);
    if (conn == NULL) {
        fprintf(stream, ", %s\n", ucp_peer_is_started(peer) ? "connecting" : "not used yet");
    } else {
        fprintf(stream, " on %s/%s%s%s, rendezvous from %zu bytes\n",
                ucs_lane_name(conn->device->transport->lane), conn->device->name,
                conn->remote[0] != '\0' ? " to " : "", conn->remote, peer->eager_bound);
    }
}

void ucp_worker_print_info(ucp_worker_h worker, FILE *stream)
{
    const ucp_ep_t *ep;
    size_t ep_count = 0;

    if (!ucp_worker_enter(worker)) {
        return;
    }
    TAILQ_FOREACH (ep, &worker->eps, worker_link) {
        ep_count++;
    }
    for (const ucp_dormant_t *it = worker->dormant; it != NULL; it = it->hh.next) {
        ep_count += it->ep != NULL;
    }
    fprintf(stream, "#\n# UCP worker '%s' (Laneway %s)\n#\n", worker->name, laneway_version());
    fprintf(stream, "#           id: %016" PRIx64 "\n", ucp_worker_id(worker));
    fprintf(stream, "#  thread mode: %s\n", thread_mode_names[worker->thread_mode]);
    fprintf(stream, "#    endpoints: %zu\n", ep_count);
    laneway_worker_devices(worker, print_device, stream);
    for (const ucp_peer_t *peer = worker->peers; peer != NULL; peer = peer->hh.next) {
        if (!peer->key.is_mirror) {
            print_peer(peer, stream);
        }
    }
    for (const ucp_dormant_t *it = worker->dormant; it != NULL; it = it->hh.next) {
        fprintf(stream, "#         peer: %016" PRIx64 ", not used yet\n", it->worker_id);
    }
    fprintf(stream, "#\n");
    ucp_worker_leave(worker);
}
