/* A move of the channel, and all that hears of it. */
#include "failover.h"

#include <ucp/core/ep.h>
#include <ucp/core/peer.h>

#include <ucs/debug/log.h>

#include <inttypes.h>

void ucp_failover_init(ucp_peer_t *peer)
{
    peer->failover.failback.timer.expired = ucp_failback_timer_expired;
    peer->failover.contact.heartbeat.expired = ucp_contact_beat;
}

static void retire_candidate(ucp_peer_t *peer, const ucp_move_t *move, const char *reason)
{
    const ucp_path_name_t *lane = &peer->failover.lane;
    const ucp_candidate_t *named = ucp_wireup_find_candidate(peer, lane->device, lane->remote);

    for (unsigned i = 0; i < peer->wireup.lanes.count; i++) {
        ucp_candidate_t *left = &peer->wireup.lanes.candidates[i];

        if (left == move->winner || (left != named && left->state != UCP_CANDIDATE_ACTIVE)) {
            continue;
        }
        if (move->kind == UCP_MOVE_AWAY) {
            ucp_candidate_explain(left, "%s", reason);
        }
        ucp_candidate_end(left, move->kind == UCP_MOVE_AWAY ? UCP_CANDIDATE_FAILED
                                                            : UCP_CANDIDATE_UNTRIED);
    }
}

/* One link may carry a thousand peers, so only the first of them to leave it warns. */
static void log_failover(ucp_peer_t *peer, const ucp_event_t *event, const char *reason)
{
    bool is_same_device = event->lane.device == event->from.device;
    ucs_log_level_t level = UCS_LOG_LEVEL_INFO;
    char from[UCP_PATH_TEXT_MAX];
    char to[UCP_PATH_TEXT_MAX];

    /* A refused key has had its own warning, at the end that used it. */
    if (!is_same_device || !peer->direct.has_keys) {
        level = ucp_wireup_warn_once(peer->worker, event->from.device,
                                     is_same_device ? UCP_WARNED_OF_BREAK : UCP_WARNED_OF_OUTAGE);
    }
    ucs_log(level, "peer %016" PRIx64 ": moved to %s because %s failed: %s", peer->key.worker_id,
            ucp_path_text(&event->lane, to), ucp_path_text(&event->from, from), reason);
}

static void log_failback(const ucp_peer_t *peer, const ucp_event_t *event)
{
    char from[UCP_PATH_TEXT_MAX];
    char to[UCP_PATH_TEXT_MAX];

    ucs_info("peer %016" PRIx64 ": moved back to %s from %s", peer->key.worker_id,
             ucp_path_text(&event->lane, to), ucp_path_text(&event->from, from));
}

static void tell_of(ucp_peer_t *peer, const ucp_move_t *move)
{
    ucp_event_t event = {.lane = ucp_path_name_of(move->conn), .from = peer->failover.lane};
    const char *reason = "the best path that works";

    if (move->kind == UCP_MOVE_FIRST) {
        event.type = LANEWAY_EVENT_CONNECTED;
        event.from = (ucp_path_name_t){0};
    } else if (move->kind == UCP_MOVE_BACK) {
        event.type = LANEWAY_EVENT_FAILBACK;
        reason = "a better path works now";
        log_failback(peer, &event);
    } else {
        event.type = LANEWAY_EVENT_FAILOVER;
        reason = "the peer found that it no longer works";
        if (peer->failover.rescue != NULL) {
            reason = ucp_rescue_cause(peer);
            event.pause = ucp_rescue_age(peer);
        }
        if (peer->failover.path != NULL) {
            peer->failover.path->failures++;
        }
        log_failover(peer, &event, reason);
    }
    if (event.lane.device != event.from.device) {
        ucp_wireup_warn_again(peer->worker, event.lane.device, UCP_WARNED_OF_OUTAGE);
    }
    ucp_event_raise(peer, &event, reason);
    retire_candidate(peer, move, reason);
}

/*
 * An idle end may be the only one that can dial, so it must find out before the other gives up.
 * But a listener's socket, which is most often a connection's first lane, may be the only way in.
 */
static void limit_idle_silence(ucp_peer_t *peer, bool is_later)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    uct_conn_t *conn = peer->conn;

    peer->failover.idle_limit = timeout;
    if (conn->ops->limit_idle_silence != NULL && (is_later || peer->connection == NULL)) {
        peer->failover.idle_limit = conn->ops->limit_idle_silence(conn, timeout / 2);
    }
}

/*
 * A frame shows the accepting end that its answer arrived, and so that a reset is news. After a
 * move, it also gives each end work outstanding.
 */
static void confirm(ucp_peer_t *peer, const ucp_move_t *move, bool is_later)
{
    if (is_later) {
        ucp_channel_queue_ack(&peer->channel, true);
    } else if (peer->wireup.fails_over && move->conn->ops->probe == NULL) {
        peer->failover.contact.bytes += sizeof(ucp_frame_t);
        if (move->winner != NULL) {
            ucp_channel_queue_ack(&peer->channel, false);
        }
    }
}

void ucp_failover_move(ucp_peer_t *peer, const ucp_move_t *move)
{
    bool is_later = peer->lane_serial != 0;
    ucp_candidate_t *used;

    if (is_later) {
        ucp_wireup_make_candidates(peer);
    }
    tell_of(peer, move);
    ucp_rescue_stop(peer);
    if (peer->conn != NULL) {
        ucp_peer_detach(peer);
    }
    ucp_peer_attach(peer, move->conn, move->own_resume, move->peer_resume);
    ucp_paths_follow_channel(peer);
    peer->failover.has_undelivered = false;
    if ((used = ucp_wireup_active_candidate(peer)) != NULL) {
        used->has_failed = false;
    }

    confirm(peer, move, is_later);
    if (peer->wireup.fails_over) {
        limit_idle_silence(peer, is_later);
        ucp_failback_note_move(peer, move);
        if (move->winner == NULL) {
            ucp_contact_check_way_back(peer);
        }
    }
}

void ucp_failover_note_undelivered(ucp_peer_t *peer)
{
    uct_conn_t *conn = peer->conn;

    if (conn != NULL && conn->caps.can_fail_alone) {
        peer->failover.has_undelivered = !conn->ops->delivered(conn);
    }
}

void ucp_failover_take_abandonment(ucp_peer_t *peer, const char *why)
{
    /* The lane's last bytes may have brought what a flush or close was waiting for. */
    ucp_eps_finish_flushes(peer);
    ucp_failover_note_undelivered(peer);
    ucp_peer_break(peer, UCS_ERR_CONNECTION_RESET, "%s", why);
}

void ucp_failover_stop(ucp_peer_t *peer)
{
    ucp_event_t event = {.type = LANEWAY_EVENT_PEER_ENDED, .lane = peer->failover.lane};

    if (ucp_peer_is_started(peer)) {
        ucp_event_raise(peer, &event, ucp_peer_failure_text(peer));
    }
    ucp_paths_update(peer);
    ucp_rescue_stop(peer);
    ucp_failback_stop(peer);
    ucs_timer_stop(&peer->worker->loop, &peer->failover.contact.heartbeat);
    ucp_contact_say_goodbye(peer);
}
