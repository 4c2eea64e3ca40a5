/* The race for the channel's lane: how its winner is claimed. */
#include "handover.h"
#include "sideline.h"
#include "wireup.h"

#include <ucp/connect/connection.h>

#include <ucs/sys/time.h>

static double milliseconds(uint64_t time)
{
    return (double)time / (double)UCS_MSEC;
}

bool ucp_wireup_leads(const ucp_peer_t *peer)
{
    if (peer->connection != NULL) {
        return peer->connection->is_client;
    }
    return !peer->key.is_mirror && ucp_worker_id(peer->worker) <= peer->key.worker_id;
}

bool ucp_wireup_has_selected(const ucp_peer_t *peer)
{
    for (unsigned i = 0; i < peer->wireup.lanes.count; i++) {
        if (peer->wireup.lanes.candidates[i].state == UCP_CANDIDATE_SELECTED) {
            return true;
        }
    }
    return false;
}

static void select_lane(ucp_dialler_t *dialler, ucp_candidate_t *candidate)
{
    ucp_peer_t *peer = dialler->peer;
    ucp_greeting_t fields = {
        .incarnation = peer->wireup.incarnation,
        .epoch = ucp_wireup_leads(peer) ? ++peer->wireup.epoch : peer->wireup.epoch,
        .received = peer->channel.received,
    };

    candidate->state = UCP_CANDIDATE_SELECTED;
    if (candidate->is_socket) {
        ucp_handover_select(peer, &fields);
    } else {
        ucp_candidate_greet(candidate, UCP_GREETING_SELECT, &fields);
    }
}

static void explain_defeat(ucp_candidate_t *candidate, uint64_t now)
{
    const char *trouble = candidate->attempt->handshake.conn->trouble;

    if (trouble != NULL) {
        ucp_candidate_explain(candidate, "%s", trouble);
    } else {
        ucp_candidate_explain(candidate,
                              candidate->reached
                                  ? "it connected, but its probe had no answer within %.0f ms"
                                  : "nothing answered within %.0f ms",
                              milliseconds(now - candidate->started_at));
    }
}

static void win(ucp_attempt_t *attempt, const char *frames, size_t frames_length)
{
    ucp_greeting_t accept = attempt->handshake.in;
    ucp_candidate_t *winner = attempt->candidate;
    ucp_peer_t *peer = attempt->dialler->peer;
    uint64_t now = ucs_loop_now(&peer->worker->loop);
    bool is_best = true;
    uct_conn_t *conn;

    for (ucp_candidate_t *better = peer->wireup.lanes.candidates; better != winner; better++) {
        if (better->attempt != NULL) {
            explain_defeat(better, now);
        }
        if (ucp_candidate_is_under_way(better)) {
            ucp_candidate_end(better, UCP_CANDIDATE_FAILED);
        }
        is_best &= better->state != UCP_CANDIDATE_FAILED;
    }
    conn = ucp_candidate_take(winner);
    if (winner->unmarked) {
        ucp_wireup_warn_of_unmarked(peer, winner);
    }
    ucp_candidate_explain(winner, "%s, proven by a round trip in %.2f ms%s",
                          is_best ? "the best path to the peer" : "the best path that works",
                          milliseconds(winner->ready_at - winner->started_at),
                          winner->unmarked ? ", but only without the traffic class" : "");
    ucp_wireup_warn_of_downgrade(peer, winner);

    peer->wireup.remote_incarnation = accept.incarnation;
    peer->wireup.epoch = ucs_max(peer->wireup.epoch, accept.epoch);
    ucp_peer_attach(peer, conn, accept.received);
    if (frames_length != 0) {
        conn->events->received(conn, frames, frames_length);
    }
}

static void give_up(ucp_dialler_t *dialler)
{
    ucp_peer_t *peer = dialler->peer;

    if (peer->mending != NULL) {
        ucp_peer_give_up_mending(peer);
    } else if (peer->connection != NULL && ucp_sideline_socket(peer) == NULL) {
        ucp_connection_fail(peer->connection, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    } else {
        ucp_wireup_give_up(peer);
    }
}

static const ucp_dial_goal_t lane_goal = {
    .select = select_lane,
    .accepted = win,
    .give_up = give_up,
    .assist = ucp_sideline_assist,
};

void ucp_wireup_peer_init(ucp_peer_t *peer)
{
    peer->wireup.own_id = ucp_worker_id(peer->worker);
    peer->wireup.remote_id = peer->key.worker_id;
    peer->wireup.proximity = UCT_PEER_UNKNOWN;
    peer->wireup.incarnation = ++peer->worker->wireup.incarnations;
    ucp_dialler_init(&peer->wireup.lanes, peer, &lane_goal);
}

void ucp_wireup_dial(ucp_peer_t *peer)
{
    peer->wireup.started = true;
    peer->wireup.dialled_at = ucs_loop_now(&peer->worker->loop);
    if (ucp_wireup_make_candidates(peer)) {
        ucp_dialler_start(&peer->wireup.lanes);
    } else {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for the paths to the peer");
    }
}

void ucp_wireup_dial_again(ucp_peer_t *peer)
{
    if (peer->wireup.remotes != NULL) {
        ucp_sideline_allow_dial(peer);
        ucp_wireup_dial(peer);
    }
}

void ucp_wireup_peer_stop(ucp_peer_t *peer)
{
    ucp_dialler_stop(&peer->wireup.lanes);
}
