/*
 * Trying the better paths again, while a worse one carries the traffic. It is a race among those
 * paths alone, so one that is still dead costs nothing but its dial.
 */
#include "failover.h"

#include <ucp/core/peer.h>
#include <ucp/wireup/rank.h>

/* For a path that has carried the channel: a quarter of the time since, within these. */
#define LOST_DELAY_MIN (500 * UCS_MSEC)
#define LOST_DELAY_MAX (30 * UCS_SEC)

/* For one that has never worked: as long again as the time since. */
#define UNTRIED_DELAY_MIN (5 * UCS_SEC)
#define UNTRIED_DELAY_MAX (600 * UCS_SEC)

/*
 * Tries that are this far apart wait for traffic. An idle peer gains nothing from one, and its
 * questions would restart the clock of a tether that is about to find the peer dead.
 */
#define DORMANT_DELAY UNTRIED_DELAY_MIN

/* A lane that fails this soon after a failback flaps. Each time doubles the least delay. */
#define FLAP_TIME (10 * UCS_SEC)
#define FLAPS_MAX 6

static bool was_lost(const ucp_peer_t *peer, const ucp_candidate_t *candidate)
{
    const ucp_path_t *path = ucp_path_find(peer, candidate->device, candidate->remote_text);

    return path != NULL && path != peer->failover.path && path->failures != 0;
}

/* Among equals, the channel returns to where it was, which keeps peers spread as they were. */
static bool is_worth_trying(const ucp_peer_t *peer, const ucp_candidate_t *better,
                            const ucp_candidate_t *active)
{
    return better->state != UCP_CANDIDATE_RULED_OUT && !better->is_socket &&
           !(better->device->address.flags & UCT_ADDRESS_HOST_ONLY) &&
           (ucp_rank_is_downgrade(better, active) || was_lost(peer, better));
}

/* Whether some path is worth trying; only on @a device, unless that is NULL. */
static bool has_better_path(const ucp_peer_t *peer, const uct_device_t *device)
{
    const ucp_candidate_t *active = ucp_wireup_active_candidate(peer);

    for (const ucp_candidate_t *better = peer->wireup.lanes.candidates;
         active != NULL && better != active; better++) {
        if ((device == NULL || better->device == device) && is_worth_trying(peer, better, active)) {
            return true;
        }
    }
    return false;
}

static bool has_lost_a_path(const ucp_peer_t *peer)
{
    const ucp_path_t *path = peer->failover.paths;

    while (path != NULL && path->failures == 0) {
        path = path->next;
    }
    return path != NULL;
}

static uint64_t delay_of(const ucp_peer_t *peer)
{
    const ucp_failback_t *failback = &peer->failover.failback;
    uint64_t away = ucs_loop_now(&peer->worker->loop) - failback->since;

    if (!has_lost_a_path(peer)) {
        return ucs_min(ucs_max(away, UNTRIED_DELAY_MIN), UNTRIED_DELAY_MAX);
    }
    return ucs_min(ucs_max(away / 4, LOST_DELAY_MIN << failback->flaps), LOST_DELAY_MAX);
}

void ucp_failback_stop(ucp_peer_t *peer)
{
    ucs_timer_stop(&peer->worker->loop, &peer->failover.failback.timer);
    peer->failover.failback.is_dormant = false;
}

void ucp_failback_plan(ucp_peer_t *peer)
{
    ucp_failback_t *failback = &peer->failover.failback;

    ucp_failback_stop(peer);
    if (failback->since != 0 && has_better_path(peer, NULL)) {
        ucs_timer_start(&peer->worker->loop, &failback->timer, delay_of(peer));
    }
}

void ucp_failback_note_move(ucp_peer_t *peer, const ucp_move_t *move)
{
    ucp_failback_t *failback = &peer->failover.failback;
    uint64_t now = ucs_loop_now(&peer->worker->loop);

    if (move->kind == UCP_MOVE_BACK) {
        failback->returned_at = now;
    } else if (move->kind == UCP_MOVE_AWAY && failback->returned_at != 0) {
        bool flaps = now - failback->returned_at < FLAP_TIME;

        failback->flaps = flaps ? ucs_min(failback->flaps + 1, FLAPS_MAX) : 0;
        failback->returned_at = 0;
    }
    failback->since = move->winner != NULL ? now : 0;
    ucp_failback_plan(peer);
}

static void try_better_paths(ucp_peer_t *peer)
{
    const ucp_candidate_t *active = ucp_wireup_active_candidate(peer);
    ucp_dialler_t *lanes = &peer->wireup.lanes;

    ucp_failback_stop(peer);
    if (active == NULL || peer->channel.error != UCS_OK || peer->parting) {
        return;
    }
    lanes->excluded = lanes->count - (unsigned)(active - lanes->candidates);
    lanes->pace = (ucp_race_pace_t){0};
    for (unsigned i = 0; i < lanes->count; i++) {
        lanes->candidates[i].is_suspect = false;
    }
    ucp_dialler_revive(lanes);
    ucp_dialler_start(lanes);
}

void ucp_failback_timer_expired(ucs_timer_t *timer)
{
    ucp_peer_t *peer = ucs_container_of(timer, ucp_peer_t, failover.failback.timer);

    if (delay_of(peer) >= DORMANT_DELAY) {
        peer->failover.failback.is_dormant = true;
    } else {
        try_better_paths(peer);
    }
}

void ucp_failback_note_traffic(ucp_peer_t *peer)
{
    if (peer->failover.failback.is_dormant) {
        try_better_paths(peer);
    }
}

/* Either end may be the only one that sees its link come back. */
void ucp_failback_note_return(ucp_peer_t *peer, const uct_device_t *device)
{
    ucp_failback_t *failback = &peer->failover.failback;

    if (!has_better_path(peer, device) || ucp_wireup_has_selected(peer)) {
        return;
    }
    failback->since = ucs_loop_now(&peer->worker->loop);
    ucp_wireup_peer_stop(peer);
    if (failback->flaps == 0) {
        try_better_paths(peer);
    } else {
        ucp_failback_plan(peer);
    }
}
