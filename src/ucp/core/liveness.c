/* Telling a dead peer from a quiet one, on a lane that can fail alone. */
#include "peer.h"

#include <ucp/wireup/sideline.h>

#include <ucs/sys/time.h>

/*
 * A broken tether is only a hint, since a firewall can break one too. The lane has the last word.
 * It is asked for some time, because a device answers until the kernel has cleaned up.
 */
#define SUSPICION_TIME     (5 * UCS_SEC)
#define SUSPICION_SILENCE  (300 * UCS_MSEC)
#define SUSPICION_INTERVAL (25 * UCS_MSEC)

/* Shares of PEER_TIMEOUT between two probes of a peer that has no tether. */
#define IDLE_PROBES   4
#define SILENT_PROBES 16

void ucp_peer_lane_failed(ucp_peer_t *peer, ucs_status_t status, const char *cause)
{
    const uct_conn_t *conn = peer->conn;

    ucp_peer_break(peer, status, "%s/%s%s%s: %s", ucs_lane_name(conn->device->transport->lane),
                   conn->device->name, conn->remote[0] != '\0' ? " to " : "", conn->remote, cause);
}

uint64_t ucp_peer_check_silence(ucp_peer_t *peer)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    uct_conn_t *conn = peer->conn;
    uint64_t silence = conn->ops->silence(conn, ucs_loop_now(&peer->worker->loop));
    bool is_tethered = ucp_sideline_is_tethered(peer);
    ucs_reason_t why;

    /* Such a device also keeps waiting for a live peer that has no room, and so must we. */
    if ((conn->caps.judges_loss && !is_tethered) || ucp_sideline_excuse(peer, silence) < timeout) {
        return silence;
    }
    ucs_reason_format(&why, "nothing has answered for %.1f s (PEER_TIMEOUT)",
                      ucs_time_to_seconds(timeout));
    ucp_peer_lane_failed(peer, UCS_ERR_ENDPOINT_TIMEOUT, why.text);
    return silence;
}

void ucp_peer_watch_expired(ucs_timer_t *timer)
{
    ucp_peer_t *peer = ucs_container_of(timer, ucp_peer_t, watch_timer);
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    ucs_loop_t *loop = &peer->worker->loop;
    uint64_t now = ucs_loop_now(loop);
    uct_conn_t *conn = peer->conn;
    uint64_t silence;

    if (ucp_sideline_is_tethered(peer) || peer->channel.error != UCS_OK) {
        return;
    }
    silence = ucp_peer_check_silence(peer);
    conn->ops->probe(conn);

    if (peer->suspected_at == 0 || now - peer->suspected_at >= SUSPICION_TIME) {
        ucs_timer_start(loop, timer, timeout / (silence != 0 ? SILENT_PROBES : IDLE_PROBES));
    } else if (ucs_min(silence, now - peer->suspected_at) < SUSPICION_SILENCE) {
        ucs_timer_start(loop, timer, SUSPICION_INTERVAL);
    } else {
        ucp_peer_lane_failed(peer, UCS_ERR_CONNECTION_RESET,
                             "the peer closed the connection, or its process ended");
    }
}

void ucp_peer_watch(ucp_peer_t *peer, bool suspect)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    ucs_loop_t *loop = &peer->worker->loop;

    if (suspect) {
        peer->suspected_at = ucs_loop_now(loop);
    }
    if (peer->conn == NULL || peer->conn->ops->probe == NULL) {
        ucs_timer_stop(loop, &peer->watch_timer);
    } else if (!ucp_sideline_is_tethered(peer)) {
        ucs_timer_start(loop, &peer->watch_timer,
                        peer->suspected_at != 0 ? SUSPICION_INTERVAL : timeout / IDLE_PROBES);
    }
}
