/* The race for the channel's lane: how its winner is claimed. */
#include "handover.h"
#include "sideline.h"
#include "wireup.h"

#include <ucp/connect/connection.h>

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
    ucp_peer_wireup_t *wireup = &peer->wireup;
    ucp_greeting_t fields = {
        .peer_incarnation = wireup->remote_incarnation,
        .incarnation = wireup->incarnation,
        .received = peer->channel.received,
    };

    if (ucp_rescue_call_off(peer)) {
        return;
    }
    wireup->is_returning = peer->conn != NULL && peer->failover.rescue == NULL;
    fields.type = wireup->is_returning ? UCP_GREETING_RETURN : UCP_GREETING_SELECT;
    fields.epoch = ucp_order_propose(&wireup->order, ucp_wireup_leads(peer));

    candidate->state = UCP_CANDIDATE_SELECTED;
    candidate->proof_time = candidate->ready_at - candidate->started_at;
    candidate->ready_at = ucs_loop_now(&peer->worker->loop);
    if (candidate->is_socket) {
        ucp_handover_select(peer, &fields);
    } else {
        ucp_candidate_greet(candidate, fields.type, &fields);
    }
}

static void give_up(ucp_dialler_t *dialler)
{
    ucp_peer_t *peer = dialler->peer;

    if (peer->failover.rescue != NULL) {
        ucp_rescue_weigh(peer);
    } else if (peer->conn != NULL) {
        ucp_failback_plan(peer);
    } else if (peer->connection != NULL && ucp_sideline_socket(peer) == NULL) {
        ucp_connection_fail(peer->connection, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    } else {
        ucp_wireup_give_up(peer, UCS_ERR_UNREACHABLE, "no path works");
    }
}

static const ucp_dial_goal_t lane_goal = {
    .select = select_lane,
    .accepted = ucp_wireup_move_for_us,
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

void ucp_wireup_peer_stop(ucp_peer_t *peer)
{
    ucp_dialler_stop(&peer->wireup.lanes);
}
