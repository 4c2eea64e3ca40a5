/* The reasons behind a lane choice, for the log and for laneway.h. */
#include "rank.h"
#include "wireup.h"

#include <ucp/core/ep.h>
#include <ucp/rma/access.h>

#include <ucs/debug/log.h>

#include <inttypes.h>
#include <laneway.h>

#define THRESHOLDS_MAX 5

const char *laneway_lane_state_name(laneway_lane_state_t state)
{
    static const char *const names[] = {
        [LANEWAY_LANE_ACTIVE] = "active", [LANEWAY_LANE_TRYING] = "trying",
        [LANEWAY_LANE_UNUSED] = "unused", [LANEWAY_LANE_REJECTED] = "rejected",
        [LANEWAY_LANE_RAIL] = "rail",
    };

    return (unsigned)state < ucs_array_size(names) ? names[state] : "unknown";
}

static unsigned add_threshold(size_t *thresholds, unsigned count, size_t size)
{
    unsigned place = 0;

    while (place < count && thresholds[place] < size) {
        place++;
    }
    if (place < count && thresholds[place] == size) {
        return count;
    }
    memmove(&thresholds[place + 1], &thresholds[place], (count - place) * sizeof(*thresholds));
    thresholds[place] = size;
    return count + 1;
}

static void visit_active(const ucp_peer_t *peer, laneway_lane_t lane, laneway_lane_visitor_t visit,
                         void *arg)
{
    size_t inline_size = peer->conn->caps.inline_size;
    size_t thresholds[THRESHOLDS_MAX];
    unsigned count = 0;

    if (inline_size > sizeof(ucp_tag_frame_t)) {
        count = add_threshold(thresholds, count, inline_size - sizeof(ucp_tag_frame_t));
    }
    if (peer->eager_bound > 0) {
        count = add_threshold(thresholds, count, peer->eager_bound - 1);
    }
    count = add_threshold(thresholds, count, UCP_PUT_WHOLE_MAX);
    count = add_threshold(thresholds, count, UCP_FRAME_PAYLOAD_SMALL);
    lane.num_thresholds = add_threshold(thresholds, count, UCP_FRAME_PAYLOAD_MAX);
    lane.thresholds = thresholds;
    lane.state = LANEWAY_LANE_ACTIVE;
    if (peer->failover.rescue != NULL) {
        lane.reason = ucp_rescue_cause(peer);
    }
    ucp_path_count(peer->failover.path, &lane);
    visit(&lane, arg);
}

static const char *why_unused(const ucp_peer_t *peer, bool outranked)
{
    if (!ucp_peer_is_started(peer)) {
        return "endpoints connect on first use";
    }
    return outranked || peer->conn == NULL ? "a better path comes first"
                                           : "the peer dialled, and chose another path";
}

/* Two candidates can be one path, whose counters then go to the active one or else the first. */
static const ucp_path_t *counted_path(const ucp_peer_t *peer, const ucp_candidate_t *candidate,
                                      const ucp_candidate_t *active)
{
    const ucp_path_t *path = ucp_path_find(peer, candidate->device, candidate->remote_text);

    for (const ucp_candidate_t *earlier = peer->wireup.lanes.candidates;
         path != NULL && earlier != candidate; earlier++) {
        if (ucp_path_find(peer, earlier->device, earlier->remote_text) == path) {
            return NULL;
        }
    }
    return active != NULL && path == peer->failover.path ? NULL : path;
}

static void visit_candidate(const ucp_peer_t *peer, const ucp_candidate_t *candidate,
                            const ucp_candidate_t *active, laneway_lane_visitor_t visit, void *arg)
{
    const ucp_path_t *path = counted_path(peer, candidate, active);
    laneway_lane_t lane = {
        .lane = ucs_lane_name(candidate->lane),
        .device = candidate->device->name,
        .remote = candidate->remote_text,
        .state = LANEWAY_LANE_REJECTED,
        .reason = candidate->reason != NULL ? candidate->reason : "out of memory",
    };

    if (candidate == active) {
        if (candidate->state != UCP_CANDIDATE_ACTIVE) {
            lane.reason = "the peer dialled, and proved it as the best path that works";
        }
        visit_active(peer, lane, visit, arg);
        return;
    }

    ucp_path_count(path, &lane);
    if (path != NULL && path->rails != 0) {
        lane.state = LANEWAY_LANE_RAIL;
        lane.reason = "it carries parts of large transfers";
    } else if (candidate->state == UCP_CANDIDATE_ACTIVE) {
        lane.reason = peer->ended ? ucp_peer_failure_text(peer) : "the channel has moved";
    } else if (candidate->has_failed && (peer->conn != NULL || peer->ended)) {
        lane.state = LANEWAY_LANE_REJECTED; /* though it may be on another try just now */
    } else if (candidate->state == UCP_CANDIDATE_UNTRIED) {
        lane.state = LANEWAY_LANE_UNUSED;
        lane.reason = why_unused(peer, active != NULL && active < candidate);
    } else if (candidate->state < UCP_CANDIDATE_ACTIVE) {
        lane.state = LANEWAY_LANE_TRYING;
        lane.reason = "waiting for the peer's answer";
    }
    visit(&lane, arg);
}

/* Says why a lane gave no candidate at all; @a device is its best. */
static void visit_absent(const ucp_peer_t *peer, const uct_device_t *device,
                         laneway_lane_visitor_t visit, void *arg)
{
    laneway_lane_t lane = {
        .lane = ucs_lane_name(device->transport->lane),
        .device = device->name,
        .remote = "",
        .state = LANEWAY_LANE_REJECTED,
        .reason = device->usable ? "the peer does not offer this lane" : device->reason.text,
    };

    if (device->usable && peer->wireup.remotes == NULL) {
        lane.reason = "the peer's address is not known, so only the peer can dial";
        if (peer->connection != NULL) {
            lane.state = LANEWAY_LANE_UNUSED;
            lane.reason = "no listener has accepted the connection";
        }
        visit(&lane, arg);
        return;
    }
    for (unsigned i = 0; device->usable && i < peer->wireup.remote_count; i++) {
        const uct_address_t *remote = &peer->wireup.remotes[i];

        if (uct_transport_pairs_with(device->transport, remote->lane) &&
            !(remote->flags & UCT_ADDRESS_SETUP_ONLY)) {
            lane.reason = "none of the peer's addresses is of the same kind and scope as ours";
        }
    }
    visit(&lane, arg);
}

static void visit_lanes(const ucp_peer_t *peer, laneway_lane_visitor_t visit, void *arg)
{
    const uct_device_list_t *list = &peer->worker->wireup.devices;
    const ucp_candidate_t *active = ucp_wireup_active_candidate(peer);
    const uct_transport_t *transport = NULL;
    unsigned next = 0;

    if (peer->conn != NULL && active == NULL) {
        laneway_lane_t lane = {
            .lane = ucs_lane_name(peer->conn->device->transport->lane),
            .device = peer->conn->device->name,
            .remote = peer->conn->remote,
            .reason = "the peer dialled from an address that it did not list, and proved the path",
        };

        visit_active(peer, lane, visit, arg);
    }

    /* Devices and candidates are both in the order of their lanes. */
    for (size_t i = 0; i < list->count; i++) {
        unsigned first = next;

        if (list->devices[i].transport == transport) {
            continue;
        }
        transport = list->devices[i].transport;
        while (next < peer->wireup.lanes.count &&
               peer->wireup.lanes.candidates[next].lane == transport->lane) {
            visit_candidate(peer, &peer->wireup.lanes.candidates[next++], active, visit, arg);
        }
        if (next == first &&
            (transport->lane != UCS_LANE_SELF || peer->wireup.proximity == UCT_PEER_IS_SELF)) {
            visit_absent(peer, &list->devices[i], visit, arg);
        }
    }
}

void laneway_ep_lanes(ucp_ep_h ep, laneway_lane_visitor_t visit, void *arg)
{
    if (ucp_ep_enter(ep) == UCS_OK) {
        ucp_wireup_make_candidates(ep->peer);
        ucp_paths_update(ep->peer);
        visit_lanes(ep->peer, visit, arg);
        ucp_worker_leave(ep->worker);
    }
}

typedef struct path_list {
    char text[3072];
} path_list_t;

static void append_path(const laneway_lane_t *lane, void *arg)
{
    path_list_t *list = arg;

    ucs_text_append(list->text, sizeof(list->text), "%s%s/%s%s%s: %s",
                    list->text[0] == '\0' ? "" : "; ", lane->lane, lane->device,
                    lane->remote[0] == '\0' ? "" : " to ", lane->remote, lane->reason);
}

void ucp_wireup_give_up(ucp_peer_t *peer, ucs_status_t status, const char *preface)
{
    path_list_t paths = {""};

    visit_lanes(peer, append_path, &paths);
    ucp_peer_break(peer, status, "%s: %s", preface, paths.text);
}

void ucp_wireup_warn_of_wait(const ucp_peer_t *peer, const ucp_candidate_t *candidate)
{
    path_list_t path = {""};

    visit_candidate(peer, candidate, NULL, append_path, &path);
    ucs_warn("peer %016" PRIx64 " has been silent for longer than PEER_TIMEOUT, though its host "
             "took the connection; it may be stopped or out of descriptors: %s",
             peer->key.worker_id, path.text);
}

void ucp_wireup_warn_again(ucp_worker_t *worker, const uct_device_t *device, unsigned topic)
{
    worker->wireup.warned[device - worker->wireup.devices.devices] &= ~topic;
}

ucs_log_level_t ucp_wireup_warn_once(ucp_worker_t *worker, const uct_device_t *device,
                                     unsigned topic)
{
    uint8_t *warned = &worker->wireup.warned[device - worker->wireup.devices.devices];
    ucs_log_level_t level = (*warned & topic) ? UCS_LOG_LEVEL_INFO : UCS_LOG_LEVEL_WARN;

    *warned |= topic;
    return level;
}

void ucp_wireup_warn_of_unmarked(ucp_peer_t *peer, const ucp_candidate_t *used)
{
    ucs_log(ucp_wireup_warn_once(peer->worker, used->device, UCP_WARNED_OF_MARKING),
            "peer %016" PRIx64 ": using %s/%s without the traffic class (IB_TRAFFIC_CLASS), "
            "because with it: %s",
            peer->key.worker_id, ucs_lane_name(used->lane), used->device->name,
            used->reason != NULL ? used->reason : "out of memory");
}

void ucp_wireup_warn_of_downgrade(ucp_peer_t *peer, const ucp_candidate_t *used)
{
    for (const ucp_candidate_t *missed = peer->wireup.lanes.candidates; missed != used; missed++) {
        path_list_t path = {""};

        if (missed->state == UCP_CANDIDATE_FAILED && ucp_rank_is_downgrade(missed, used)) {
            bool differs_in_address =
                missed->lane == used->lane && strcmp(missed->device->name, used->device->name) == 0;

            visit_candidate(peer, missed, used, append_path, &path);
            ucs_log(ucp_wireup_warn_once(peer->worker, missed->device, UCP_WARNED_OF_FAILURE),
                    "peer %016" PRIx64 ": using %s/%s%s%s because a better path failed: %s",
                    peer->key.worker_id, ucs_lane_name(used->lane), used->device->name,
                    differs_in_address ? " to " : "", differs_in_address ? used->remote_text : "",
                    path.text);
            return;
        }
    }
}
