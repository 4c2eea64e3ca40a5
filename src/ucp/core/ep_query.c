/* What can be asked about an endpoint. */
#include "ep.h"

#include <inttypes.h>
#include <laneway.h>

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
        cause = ep->peer->ended ? ucp_peer_failure_text(ep->peer)
                                : "the peer closed its endpoint by force";
    }
    snprintf(text, size, "%s", cause);
    ucp_worker_leave(ep->worker);
    return status;
}

/* The caller's entries may be shorter or longer than ours. */
static void report_transports(const ucp_ep_t *ep, ucp_transports_t *transports)
{
    const uct_conn_t *conn = ep->peer->conn;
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
    /* Only an endpoint made from a socket address has one. */
    if (attr->field_mask & (UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR)) {
        return UCS_ERR_NOT_CONNECTED;
    }
    if (!ucp_worker_enter(ep->worker)) {
        return UCP_ERR_FORKED;
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_NAME) {
        memcpy(attr->name, ep->name, sizeof(attr->name));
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

static void print_lane(const laneway_lane_t *lane, void *stream)
{
    fprintf(stream, "#   %-8s %s/%s%s%s: %s\n", laneway_lane_state_name(lane->state), lane->lane,
            lane->device, lane->remote[0] != '\0' ? " to " : "", lane->remote, lane->reason);
}

void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    fprintf(stream, "#\n# UCP endpoint %s, to peer %016" PRIx64 "\n#\n", ep->name,
            ep->peer->key.worker_id);
    laneway_ep_lanes(ep, print_lane, stream);
    fprintf(stream, "#\n");
}
