/*
 * Moving the channel to a proven connection: at the end that accepts, and at the end that asked.
 *
 * The asking end goes on using its old lane until it has the answer, so a move that fails costs
 * nothing, and one that succeeds leaves no gap. What it receives meanwhile comes again on the new
 * lane, and is skipped.
 */
#include "wireup.h"

#include <ucp/core/peer.h>

/* Each move may cost a replay of the whole window. One past these is declined, and comes again. */
#define MOVES_AT_ONCE 64
#define MOVE_INTERVAL (100 * UCS_MSEC)

bool ucp_wireup_has_shared_lane(const ucp_peer_t *peer)
{
    return peer->conn != NULL && peer->channel.received >= peer->wireup.shared_at;
}

/* What our host has acknowledged has ended the peer's flushes, so the peer may never replay it. */
void ucp_wireup_drain_lane(ucp_peer_t *peer)
{
    if (peer->conn != NULL && peer->conn->ops->drain != NULL) {
        peer->conn->ops->drain(peer->conn);
    }
}

static bool pay_for_move(ucp_peer_t *peer)
{
    uint64_t now = ucs_loop_now(&peer->worker->loop);
    uint64_t paid_until = ucs_max(peer->wireup.moves_paid_until, now) + MOVE_INTERVAL;

    if (paid_until > now + MOVES_AT_ONCE * MOVE_INTERVAL) {
        return false;
    }
    peer->wireup.moves_paid_until = paid_until;
    return true;
}

bool ucp_wireup_judge_select(ucp_peer_t *peer, const ucp_greeting_t *select, ucp_greeting_t *accept)
{
    ucp_standing_t standing = {
        .leads = ucp_wireup_leads(peer),
        .has_selected = ucp_wireup_has_selected(peer),
        .has_shared_lane = ucp_wireup_has_shared_lane(peer),
    };
    uint64_t epoch = ucp_order_judge(&peer->wireup.order, standing, select->epoch);

    /* A memory lane keeps nothing to replay. */
    if (epoch == 0 || select->incarnation < peer->wireup.remote_incarnation ||
        (peer->conn != NULL && !peer->conn->caps.can_fail_alone) || !pay_for_move(peer)) {
        return false;
    }
    ucp_wireup_drain_lane(peer);
    *accept = (ucp_greeting_t){
        .resume = ucp_channel_resume_point(&peer->channel, select->received),
        .incarnation = peer->wireup.incarnation,
        .epoch = epoch,
        .received = peer->channel.received,
    };
    return peer->channel.error == UCS_OK;
}

static void learn_abilities(ucp_peer_t *peer, const uct_conn_t *conn, uint64_t peer_flags)
{
    uint64_t common = peer_flags & ucp_wireup_own_flags(peer->worker);

    peer->wireup.can_move = (common & UCP_GREETS_MOVES) && conn->caps.can_fail_alone &&
                            peer->key.worker_id != ucp_worker_id(peer->worker);
    peer->wireup.fails_over = peer->wireup.can_move && (common & UCP_GREETS_FAILOVER);
    peer->wireup.takes_gpu_frames = common & UCP_GREETS_GPU;
}

void ucp_wireup_move_for_peer(ucp_peer_t *peer, uct_conn_t *conn, const ucp_greeting_t *select,
                              const ucp_greeting_t *accept, uint64_t peer_flags)
{
    const ucp_candidate_t *used = ucp_wireup_find_candidate(peer, conn->device, conn->remote);
    ucp_move_t move = {.conn = conn, .own_resume = accept->resume, .peer_resume = accept->received};

    ucp_wireup_peer_stop(peer);
    if (peer->lane_serial != 0 && select->peer_incarnation != 0) {
        move.kind = select->type == UCP_GREETING_RETURN ? UCP_MOVE_BACK : UCP_MOVE_AWAY;
    } else if (used != NULL) {
        ucp_wireup_warn_of_downgrade(peer, used);
    }
    peer->wireup.started = true;
    peer->wireup.remote_incarnation = select->incarnation;
    peer->wireup.shared_at = peer->channel.received + 1;
    ucp_order_commit(&peer->wireup.order, accept->epoch);
    learn_abilities(peer, conn, peer_flags);
    ucp_failover_move(peer, &move);
}

/* Ends the race, and says how it went. */
static uct_conn_t *take_winner(ucp_peer_t *peer, ucp_candidate_t *winner)
{
    bool is_best = true;
    uct_conn_t *conn;

    for (ucp_candidate_t *better = peer->wireup.lanes.candidates; better != winner; better++) {
        if (ucp_candidate_is_under_way(better)) {
            ucp_candidate_give_up(better);
        }
        is_best &= better->state != UCP_CANDIDATE_FAILED;
    }
    conn = ucp_candidate_take(winner);
    if (winner->unmarked) {
        ucp_wireup_warn_of_unmarked(peer, winner);
    }
    ucp_candidate_explain(winner, "%s, proven by a round trip in %.2f ms%s",
                          is_best ? "the best path to the peer" : "the best path that works",
                          1e3 * ucs_time_to_seconds(winner->proof_time),
                          winner->unmarked ? ", but only without the traffic class" : "");
    return conn;
}

void ucp_wireup_move_for_us(ucp_attempt_t *attempt, const char *frames, size_t length)
{
    ucp_greeting_t accept = attempt->handshake.in;
    uint64_t peer_flags = attempt->handshake.peer_flags;
    ucp_peer_t *peer = attempt->dialler->peer;
    ucp_move_t move = {
        .winner = attempt->candidate,
        .own_resume = accept.received,
        .peer_resume = accept.resume,
    };

    move.conn = take_winner(peer, move.winner);
    if (peer->lane_serial != 0) {
        move.kind = peer->wireup.is_returning ? UCP_MOVE_BACK : UCP_MOVE_AWAY;
    } else {
        ucp_wireup_warn_of_downgrade(peer, move.winner);
    }
    ucp_wireup_drain_lane(peer);
    peer->wireup.has_dialled = true;
    peer->wireup.remote_incarnation = accept.incarnation;
    peer->wireup.shared_at = 0;
    ucp_order_commit(&peer->wireup.order, accept.epoch);
    learn_abilities(peer, move.conn, peer_flags);
    ucp_failover_move(peer, &move);

    if (peer_flags & UCP_GREETS_WANTS_ADDRESS) {
        ucp_contact_send_address(peer);
    }
    if (length != 0) {
        move.conn->events->received(move.conn, frames, length);
    }
}
