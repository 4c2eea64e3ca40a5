/* Telling a dead peer from a quiet one, on a lane that can fail alone. */
#include "peer.h"

#include <ucp/wireup/sideline.h>

#include <ucs/sys/time.h>

/*
 * A broken tether is only a hint, since a firewall can break one too, so the peer is asked on the
 * lane. Its device's answer does not clear it: that goes on until the kernel has cleaned up, and
 * for as long as a forked child holds a mapping of the device.
 */
#define SUSPICION_TIME     (2 * UCS_SEC)
#define SUSPICION_SILENCE  (300 * UCS_MSEC)
#define SUSPICION_INTERVAL (25 * UCS_MSEC)

/* Shares of PEER_TIMEOUT between two probes of a peer that has no tether. */
#define IDLE_PROBES   4
#define SILENT_PROBES 16

/* A silence that begins this soon after a probe is that probe's. */
#define PROBE_SLACK (25 * UCS_MSEC)

void ucp_peer_lane_failed(ucp_peer_t *peer, ucs_status_t status, const char *cause)
{
    char lane[UCP_PATH_TEXT_MAX];

    ucp_peer_break(peer, status, "%s: %s", ucp_path_text(&peer->failover.lane, lane), cause);
}

static void lose_lane(ucp_peer_t *peer, ucs_status_t status, const char *cause)
{
    if (!ucp_rescue_replace(peer, status, cause)) {
        ucp_peer_lane_failed(peer, status, cause);
    }
}

static void time_out(ucp_peer_t *peer)
{
    ucs_reason_t why;

    ucs_reason_format(&why, "nothing has answered for %.1f s (PEER_TIMEOUT)",
                      ucs_time_to_seconds(peer->worker->context->settings.peer_timeout_ns));
    lose_lane(peer, UCS_ERR_ENDPOINT_TIMEOUT, why.text);
}

static uint64_t unexcused(ucp_peer_t *peer, uint64_t silence)
{
    uint64_t now = ucs_loop_now(&peer->worker->loop);
    uct_conn_t *conn = peer->conn;

    /* No close may wait for the peer's application. */
    if (!TAILQ_EMPTY(&peer->direct.draining)) {
        return silence;
    }
    /* Such a device also keeps waiting for a live peer that has no room, and so must we. */
    if (conn->caps.judges_loss && !ucp_sideline_is_tethered(peer)) {
        return conn->ops->stall != NULL && conn->ops->stall(conn, now) != 0 ? silence : 0;
    }
    return ucp_sideline_excuse(peer, silence);
}

uint64_t ucp_peer_time_unheard(const ucp_peer_t *peer, uint64_t silence)
{
    uint64_t start = ucs_loop_now(&peer->worker->loop) - silence;

    if (silence == 0 || start > peer->probed_at + PROBE_SLACK) {
        return silence;
    }
    return silence + peer->worker->context->settings.peer_timeout_ns / IDLE_PROBES;
}

uint64_t ucp_peer_check_silence(ucp_peer_t *peer)
{
    uint64_t silence = peer->conn->ops->silence(peer->conn, ucs_loop_now(&peer->worker->loop));

    if (unexcused(peer, ucp_peer_time_unheard(peer, silence)) >=
        peer->worker->context->settings.peer_timeout_ns) {
        time_out(peer);
    } else {
        ucp_rescue_check_lane(peer);
    }
    return silence;
}

static void weigh_suspicion(ucp_peer_t *peer, uint64_t silence)
{
    ucp_suspicion_t *suspicion = &peer->suspicion;
    uint64_t age = ucs_loop_now(&peer->worker->loop) - suspicion->since;
    bool is_silent = ucs_min(silence, age) >= SUSPICION_SILENCE;

    if (peer->channel.acked >= suspicion->position) {
        suspicion->status = UCS_OK;
        return;
    }
    if (suspicion->status == UCS_ERR_CONNECTION_RESET) {
        if (is_silent || age >= SUSPICION_TIME) {
            lose_lane(peer, suspicion->status, UCT_PEER_CLOSED);
        }
    } else if (is_silent && suspicion->status == UCS_ERR_ENDPOINT_TIMEOUT) {
        time_out(peer);
    } else if (is_silent) {
        lose_lane(peer, UCS_ERR_ENDPOINT_TIMEOUT, "nothing answers, and its tether has failed");
    } else if (age >= SUSPICION_TIME) {
        suspicion->status = UCS_OK; /* only the tether's path is dead, and the peer is stopped */
    }
}

static void start_watch(ucp_peer_t *peer, uint64_t silence)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    uint64_t interval = timeout / (silence != 0 ? SILENT_PROBES : IDLE_PROBES);

    ucs_timer_start(&peer->worker->loop, &peer->watch_timer,
                    peer->suspicion.status != UCS_OK ? SUSPICION_INTERVAL : interval);
}

static void probe(ucp_peer_t *peer, uint64_t silence)
{
    uint64_t now = ucs_loop_now(&peer->worker->loop);

    if (silence == 0) {
        peer->probed_at = now;
    }
    peer->conn->ops->probe(peer->conn);
    /* These start the lane's clocks. */
    peer->conn->ops->silence(peer->conn, now);
    uct_conn_stall(peer->conn, now);
}

void ucp_peer_watch_expired(ucs_timer_t *timer)
{
    ucp_peer_t *peer = ucs_container_of(timer, ucp_peer_t, watch_timer);
    uint64_t silence;

    if (ucp_sideline_is_tethered(peer) || peer->channel.error != UCS_OK) {
        peer->suspicion.status = UCS_OK;
        return;
    }
    silence = ucp_peer_check_silence(peer);
    if (peer->suspicion.status != UCS_OK) {
        weigh_suspicion(peer, silence);
    }
    if (peer->conn != NULL) {
        probe(peer, silence);
        start_watch(peer, silence);
    }
}

void ucp_peer_watch(ucp_peer_t *peer, ucs_status_t tether_status)
{
    if (peer->conn == NULL && !ucp_sideline_is_tethered(peer)) {
        ucp_rescue_note_lost_tether(peer, tether_status);
    }
    if (peer->conn == NULL || peer->conn->ops->probe == NULL) {
        ucs_timer_stop(&peer->worker->loop, &peer->watch_timer);
        return;
    }
    if (ucp_sideline_is_tethered(peer)) {
        return;
    }
    if (tether_status != UCS_OK) {
        ucp_channel_queue_ack(&peer->channel, true);
        ucp_peer_activate(peer);
        peer->suspicion = (ucp_suspicion_t){tether_status, ucs_loop_now(&peer->worker->loop),
                                            peer->channel.queued};
    }
    start_watch(peer, 0);
}
