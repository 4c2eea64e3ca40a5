#include "report.h"

#include "peer.h"

#include <ucs/debug/log.h>

#include <inttypes.h>

void ucp_report_peer(ucp_peer_t *peer)
{
    if (peer->conn != NULL && !peer->key.is_mirror) {
        ucs_info("peer %016" PRIx64 ": %s/%s carried %" PRIu64 " messages and %" PRIu64
                 " RMA operations, %" PRIu64 " bytes out and %" PRIu64 " bytes in",
                 peer->key.worker_id, ucs_lane_name(peer->conn->device->transport->lane),
                 peer->conn->device->name, peer->messages_sent, peer->rma_operations,
                 peer->channel.written, peer->channel.received);
    }
}

void ucp_report_at_exit(UCS_UNUSED ucp_worker_t *worker)
{
}
