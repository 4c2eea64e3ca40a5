/* What can be asked about an endpoint. */
#include "ep.h"

#include <ucp/connect/connection.h>

#include <ucs/debug/log.h>

#include <inttypes.h>
#include <laneway.h>

/* Typical one-way times, in seconds: through memory, by an RDMA device, and through the kernel. */
#define MEMORY_LATENCY 0.2e-6
#define DEVICE_LATENCY 2e-6
#define KERNEL_LATENCY 10e-6

/* For a peer of which nothing is known yet. */
#define ASSUMED_MEGABITS 1000

static const char *failure_text(const ucp_ep_t *ep)
{
    const ucp_connection_t *connection = ep->peer->connection;

    if (connection != NULL && connection->heard.closed) {
        return UCP_PEER_CLOSED_ENDPOINT;
    }
    return ep->peer->ended ? ucp_peer_failure_text(ep->peer) : UCP_PEER_CLOSED_ENDPOINT " by force";
}

ucs_status_t laneway_ep_error(ucp_ep_h ep, char *text, size_t size)
{
    ucs_status_t status;
    const char *cause = "";

    if (!ucp_worker_enter(ep->worker)) {
        snprintf(text, size, "a forked child cannot use its parent's endpoints");
        return UCP_ERR_FORKED;
    }
    status = ep->status;
    if (status != UCS_OK) {
        cause = failure_text(ep);
    }
    snprintf(text, size, "%s", cause);
    ucp_worker_leave(ep->worker);
    return status;
}

uint64_t laneway_ep_peer(ucp_ep_h ep)
{
    return ep->peer_id;
}

/* The caller's entries may be shorter or longer than ours. */
static void report_transports(const ucp_ep_t *ep, ucp_transports_t *transports)
{
    const uct_conn_t *conn = ep->peer != NULL ? ep->peer->conn : NULL;
    ucp_transport_entry_t entry;

    transports->num_entries = conn != NULL && transports->num_entries > 0 ? 1 : 0;
    if (transports->num_entries != 0) {
        entry.transport_name = ucs_lane_name(conn->device->transport->lane);
        entry.device_name = conn->device->name;
        memcpy(transports->entries, &entry, ucs_min(transports->entry_size, sizeof(entry)));
    }
}

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr)
{
    const ucp_connection_t *connection;

    if (!ucp_worker_enter(ep->worker)) {
        return UCP_ERR_FORKED;
    }
    /* Only an endpoint that came of a listener has socket addresses. */
    connection = ep->peer != NULL ? ep->peer->connection : NULL;
    if (connection == NULL && (attr->field_mask & (UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR |
                                                   UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR))) {
        ucp_worker_leave(ep->worker);
        return UCS_ERR_NOT_CONNECTED;
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_NAME) {
        memcpy(attr->name, ep->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR) {
        uct_socket_export(&connection->local, &attr->local_sockaddr);
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR) {
        uct_socket_export(&connection->remote, &attr->remote_sockaddr);
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_TRANSPORTS) {
        report_transports(ep, &attr->transports);
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_USER_DATA) {
        attr->user_data = ep->user_data;
    }
    ucp_worker_leave(ep->worker);
    return UCS_OK;
}

/* The path in use, or else the best that may still work. NULL if none is known. */
static const ucp_candidate_t *likely_path(ucp_peer_t *peer)
{
    const ucp_dialler_t *lanes = &peer->wireup.lanes;

    ucp_wireup_make_candidates(peer);
    if (peer->conn != NULL) {
        return ucp_wireup_active_candidate(peer);
    }
    for (unsigned i = 0; i < lanes->count; i++) {
        const ucp_candidate_t *candidate = &lanes->candidates[i];
        bool is_out_of_reach = (candidate->device->address.flags & UCT_ADDRESS_HOST_ONLY) &&
                               !ucp_wireup_may_share_memory(peer);

        if (candidate->state < UCP_CANDIDATE_FAILED && !is_out_of_reach) {
            return candidate;
        }
    }
    return NULL;
}

static double estimate_time(ucp_peer_t *peer, size_t size)
{
    const ucp_candidate_t *path = likely_path(peer);
    const uct_device_t *device = peer->conn != NULL ? peer->conn->device : NULL;
    uint32_t megabits = device != NULL ? device->address.megabits : 0;
    double latency = KERNEL_LATENCY;

    if (path != NULL) {
        device = path->device;
        megabits = path->megabits;
    }
    if (device != NULL && (device->address.flags & UCT_ADDRESS_HOST_ONLY)) {
        latency = MEMORY_LATENCY;
    } else if (device != NULL && device->transport->needs_sideline) {
        latency = DEVICE_LATENCY;
    }
    return latency + 8e-6 * (double)size / (megabits != 0 ? megabits : ASSUMED_MEGABITS);
}

ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr)
{
    ucs_status_t status;

    if (!(attr->field_mask & UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME)) {
        return UCS_OK;
    }
    if (!(param->field_mask & UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE)) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM,
                          "ucp_ep_evaluate_perf: UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE is not set");
    }
    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return status;
    }
    attr->estimated_time = estimate_time(ep->peer, param->message_size);
    ucp_worker_leave(ep->worker);
    return UCS_OK;
}

static void print_lane(const laneway_lane_t *lane, void *stream)
{
    fprintf(stream, "#   %-8s %s/%s%s%s: %s\n", laneway_lane_state_name(lane->state), lane->lane,
            lane->device, lane->remote[0] != '\0' ? " to " : "", lane->remote, lane->reason);
}

void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    fprintf(stream, "#\n# UCP endpoint %s, to peer %016" PRIx64 "\n#\n", ep->name, ep->peer_id);
    laneway_ep_lanes(ep, print_lane, stream);
    fprintf(stream, "#\n");
}
