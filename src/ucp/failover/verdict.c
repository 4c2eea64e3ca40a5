/* Whether a peer that has lost its lane is dead: on evidence, or when its time has run out. */
#include "rescue.h"

#include <ucp/core/peer.h>
#include <ucp/wireup/sideline.h>

/* After a reset: for some path to answer, and for a peer that we may be unable to dial to dial. */
#define RESET_GRACE   UCS_SEC
#define CALLING_GRACE (250 * UCS_MSEC)

/* A greeting is taken by a live kernel, and answered by a running worker, sooner than this. */
#define GREETING_TIME (100 * UCS_MSEC)

/* What the race has found so far. */
typedef struct findings {
    bool is_answering; /* the peer's worker or its kernel, on some path */
    bool is_refused;   /* on a path that has worked; others may always have been */
    bool is_trying;    /* a path that has not been refused */
    unsigned refusals;
    unsigned network_paths;
    uint64_t stopped_at; /* its kernel took a greeting then, which its worker has not answered */
} findings_t;

static findings_t survey(const ucp_peer_t *peer, uint64_t timeout, uint64_t now)
{
    const ucp_dialler_t *lanes = &peer->wireup.lanes;
    findings_t found = {
        .is_answering = ucp_sideline_has_reached(peer),
        .is_refused = peer->failover.rescue->has_lost_tether && ucp_sideline_was_refused(peer),
    };

    for (unsigned i = 0; i < lanes->count; i++) {
        const ucp_candidate_t *candidate = &lanes->candidates[i];
        uct_conn_t *conn = candidate->attempt != NULL ? candidate->attempt->handshake.conn : NULL;

        found.network_paths += candidate->state != UCP_CANDIDATE_RULED_OUT &&
                               !(candidate->device->address.flags & UCT_ADDRESS_HOST_ONLY);
        found.refusals += candidate->refused;
        found.is_refused |= candidate->refused &&
                            ucp_path_find(peer, candidate->device, candidate->remote_text) != NULL;
        found.is_trying |=
            !candidate->refused && lanes->running && candidate->state < UCP_CANDIDATE_ACTIVE;
        if (conn == NULL || !conn->reached || uct_conn_stall(conn, now) >= GREETING_TIME) {
            continue;
        }
        found.is_answering = true;
        if (candidate->state == UCP_CANDIDATE_TRYING && conn->ops->probe == NULL &&
            now - candidate->started_at > ucs_min(2 * GREETING_TIME, timeout / 4)) {
            found.stopped_at = ucs_max(found.stopped_at, candidate->started_at);
        }
    }
    return found;
}

static bool is_refused_everywhere(findings_t found)
{
    return found.refusals != 0 && found.refusals == found.network_paths;
}

/* A firewall resets and refuses just as the host of an ended process does, but only on its path. */
static bool has_ended(const ucp_rescue_t *rescue, findings_t found, uint64_t now)
{
    const ucp_peer_wireup_t *wireup = &rescue->peer->wireup;
    bool can_dial = wireup->has_dialled || wireup->proximity == UCT_PEER_ON_THIS_STACK;
    uint64_t grace = RESET_GRACE;

    if (found.is_answering) {
        return false;
    }
    if (can_dial && is_refused_everywhere(found)) {
        return true;
    }
    if (rescue->reset_at == 0 || !(found.is_refused || rescue->reset_is_news)) {
        return false;
    }
    if (found.is_refused && (!found.is_trying || rescue->has_lost_tether)) {
        grace = can_dial ? 0 : CALLING_GRACE;
    }
    return now - ucs_max(rescue->reset_at, wireup->lanes.held_back_at) >= grace;
}

static void give_up(const ucp_rescue_t *rescue)
{
    ucp_peer_t *peer = rescue->peer;
    ucp_dialler_t *lanes = &peer->wireup.lanes;
    char preface[UCP_PATH_TEXT_MAX + UCS_REASON_MAX + 32];
    char lane[UCP_PATH_TEXT_MAX];

    for (unsigned i = 0; i < lanes->count; i++) {
        ucp_candidate_t *candidate = &lanes->candidates[i];

        /* The last try that ran its course says more than one that has just begun. */
        if (candidate->has_failed) {
            ucp_candidate_end(candidate, UCP_CANDIDATE_FAILED);
        } else if (ucp_candidate_is_under_way(candidate)) {
            ucp_candidate_give_up(candidate);
        }
    }
    snprintf(preface, sizeof(preface), "%s: %s; no path works now",
             ucp_path_text(&peer->failover.lane, lane), rescue->cause.text);
    ucp_wireup_give_up(peer, rescue->status, preface);
}

void ucp_rescue_weigh(ucp_peer_t *peer)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    uint64_t now = ucs_loop_now(&peer->worker->loop);
    ucp_rescue_t *rescue = peer->failover.rescue;
    findings_t found = survey(peer, timeout, now);

    if (found.stopped_at != 0) {
        rescue->deadline = ucs_max(rescue->deadline, found.stopped_at + timeout);
        ucp_rescue_note_life(peer);
    }
    /* A lane that is still there has its own silence judged. */
    if (peer->conn != NULL || peer->channel.error != UCS_OK) {
        return;
    }
    if (has_ended(rescue, found, now)) {
        /* A process that has ended may have read everything, and its host not said so. */
        peer->failover.has_undelivered &= !found.is_refused && !is_refused_everywhere(found);
        ucp_peer_lane_failed(peer, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    } else if (ucp_sideline_excuse(peer, now + timeout - rescue->deadline) >= timeout) {
        give_up(rescue);
    }
    if (peer->channel.error != UCS_OK) {
        ucp_wireup_peer_stop(peer);
    }
}
