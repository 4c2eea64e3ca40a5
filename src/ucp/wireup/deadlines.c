/* When a candidate under way has had its time, and what to say of it. */
#include "sideline.h"
#include "wireup.h"

#include <ucp/core/peer.h>

/* A kernel takes at least this much for a process that does not read. */
#define UNREAD_BYTES_MIN (16 * UCS_KIB)

#define LARGE_PACKETS_LOST "it connected, but then full-size packets were lost (check the MTU)"

/* A later dial gives way to a new one this soon, whose first packet needs no retransmission. */
#define LATER_DIAL_TIME (2 * UCS_SEC)

/* The least for a dial that begins when most of PEER_TIMEOUT has gone with no answer. */
#define LATE_DIAL_TIME (500 * UCS_MSEC)

/* A SELECT holds up every other path. Its answer may be lost though the SELECT has arrived. */
#define ANSWER_TIME (2 * UCS_SEC)

static uint64_t age_of(const ucp_candidate_t *candidate)
{
    return ucs_loop_now(&candidate->attempt->dialler->peer->worker->loop) - candidate->started_at;
}

/* The far kernel took the connection, and long after has still not got all of the probe. */
bool ucp_candidate_loses_large_packets(const ucp_candidate_t *candidate)
{
    uct_conn_t *conn = candidate->attempt->handshake.conn;
    uint64_t waited = age_of(candidate);

    return candidate->state == UCP_CANDIDATE_TRYING && conn->reached && conn->caps.can_fail_alone &&
           !candidate->device->transport->needs_sideline &&
           conn->caps.probe_size <= UNREAD_BYTES_MIN && waited >= UCP_RACE_HEAD_START_REACHED &&
           !conn->ops->delivered(conn);
}

/* A crowded listener that never read the probe looks the same, so this only chooses words. */
bool ucp_candidate_waited_for_answer(const ucp_candidate_t *candidate)
{
    const ucp_handshake_t *handshake = &candidate->attempt->handshake;

    return candidate->state == UCP_CANDIDATE_TRYING && handshake->conn->caps.can_fail_alone &&
           handshake->in_received == 0 && age_of(candidate) >= UCP_RACE_HEAD_START_REACHED;
}

void ucp_candidate_give_up(ucp_candidate_t *candidate)
{
    const ucp_attempt_t *attempt = candidate->attempt;

    if (attempt != NULL && candidate->device->outage != NULL) {
        ucp_candidate_explain(candidate, "%s", candidate->device->outage);
    } else if (attempt != NULL && attempt->handshake.conn->trouble != NULL) {
        ucp_candidate_explain(candidate, "%s", attempt->handshake.conn->trouble);
    } else if (attempt != NULL && ucp_candidate_loses_large_packets(candidate)) {
        ucp_candidate_explain(candidate, LARGE_PACKETS_LOST);
    } else if (attempt != NULL) {
        ucp_candidate_explain(candidate,
                              candidate->reached
                                  ? "it connected, but its probe had no answer within %.0f ms"
                                  : "nothing answered within %.0f ms",
                              1e3 * ucs_time_to_seconds(age_of(candidate)));
    }
    ucp_candidate_end(candidate, UCP_CANDIDATE_FAILED);
}

/* A peer whose kernel answers is alive, however long its worker takes. */
static void check_first_deadline(ucp_peer_t *peer, ucp_candidate_t *candidate, uint64_t now)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    uct_conn_t *conn = candidate->attempt->handshake.conn;
    uint64_t silence = now - candidate->started_at;

    if (conn->reached) {
        silence = conn->caps.can_fail_alone ? conn->ops->silence(conn, now) : 0;
    } else if (silence >= LATE_DIAL_TIME) {
        silence =
            ucs_max(silence, now - ucs_max(peer->wireup.dialled_at, peer->wireup.welcomed_at));
    }
    if (conn->ops->probe != NULL) {
        /* Nothing else would show the end of a path that has taken our greeting. */
        if (conn->reached && now - candidate->started_at >= LATE_DIAL_TIME) {
            conn->ops->probe(conn);
        }
        silence = ucp_sideline_excuse(peer, silence);
    }

    if (silence < timeout) {
        if (!peer->wireup.warned_of_wait && now - candidate->started_at >= timeout) {
            peer->wireup.warned_of_wait = true;
            ucp_wireup_warn_of_wait(peer, candidate);
        }
    } else if (conn->trouble != NULL) {
        ucp_candidate_reject(candidate, conn->trouble);
    } else if (conn->reached) {
        ucp_candidate_reject(candidate, LARGE_PACKETS_LOST);
    } else {
        ucp_candidate_explain(candidate, "nothing answered within %.1f s (PEER_TIMEOUT)",
                              ucs_time_to_seconds(timeout));
        ucp_candidate_end(candidate, UCP_CANDIDATE_FAILED);
    }
}

/* Whoever started a later dial also starts the next, and judges the peer. */
static void check_later_deadline(ucp_peer_t *peer, ucp_candidate_t *candidate, uint64_t now)
{
    uint64_t limit = peer->worker->context->settings.peer_timeout_ns / 2;

    if (!candidate->reached && candidate->outlook != UCT_OUTLOOK_PROMISING) {
        limit = ucs_min(limit, LATER_DIAL_TIME);
    }
    if (now - candidate->started_at >= limit) {
        ucp_candidate_give_up(candidate);
    }
}

/* Only a peer that fails over can bear it if we give up a lane that it has accepted. */
static bool may_take_back_select(const ucp_peer_t *peer, const ucp_candidate_t *candidate)
{
    const ucp_handshake_t *handshake = &candidate->attempt->handshake;
    uint64_t common = handshake->peer_flags & ucp_wireup_own_flags(peer->worker);

    return candidate->state == UCP_CANDIDATE_SELECTED && handshake->conn->caps.can_fail_alone &&
           (peer->lane_serial != 0 ||
            (peer->wireup.proximity != UCT_PEER_IS_SELF && (common & UCP_GREETS_FAILOVER)));
}

static void check_select(ucp_peer_t *peer, ucp_candidate_t *candidate, uint64_t now)
{
    uint64_t limit = ucs_min(ANSWER_TIME, peer->worker->context->settings.peer_timeout_ns / 2);

    if (now - candidate->ready_at >= limit ||
        uct_conn_stall(candidate->attempt->handshake.conn, now) >= UCP_STALL_MAX) {
        ucp_candidate_retry(peer, candidate, 0, "it was proven, and then fell silent");
    }
}

void ucp_candidate_check_deadline(ucp_candidate_t *candidate, uint64_t now)
{
    ucp_peer_t *peer = candidate->attempt->dialler->peer;

    if (may_take_back_select(peer, candidate)) {
        check_select(peer, candidate, now);
    } else if (peer->lane_serial != 0) {
        check_later_deadline(peer, candidate, now);
    } else {
        check_first_deadline(peer, candidate, now);
    }
}
