/* What is known of a peer's address, and the candidates that it gives. */
#include "handover.h"
#include "rank.h"
#include "wireup.h"

#include <ucp/core/peer.h>

#include <ucs/sys/numa.h>

#include <stdarg.h>

/*
 * Two hosts with many addresses make hundreds of pairs, and the worst of a lane's add nothing.
 * A try that needs a sideline costs queues at both ends, so there are fewer of those.
 */
#define LANE_CANDIDATES_MAX   64
#define COSTLY_CANDIDATES_MAX 16

typedef bool (*may_pair_t)(const uct_device_t *device, const uct_address_t *remote);

static uct_proximity_t proximity_of(const ucp_identity_t *own, const ucp_identity_t *other)
{
    if (own->worker_id == other->worker_id) {
        return UCT_PEER_IS_SELF;
    }
    if (own->network_stack_id == 0 || other->network_stack_id == 0) {
        return UCT_PEER_UNKNOWN;
    }
    return own->network_stack_id == other->network_stack_id ? UCT_PEER_ON_THIS_STACK
                                                            : UCT_PEER_ELSEWHERE;
}

void ucp_wireup_free_candidates(ucp_dialler_t *dialler)
{
    for (unsigned i = 0; i < dialler->count; i++) {
        free(dialler->candidates[i].reason);
    }
    free(dialler->candidates);
    dialler->candidates = NULL;
    dialler->count = 0;
    dialler->excluded = 0;
}

ucs_status_t ucp_wireup_learn_address(ucp_peer_t *peer, const ucp_peer_address_t *address)
{
    ucp_peer_wireup_t *wireup = &peer->wireup;
    size_t size = address->count * sizeof(*wireup->remotes);
    uct_address_t *remotes;

    /* A full address replaces a network-only one, unless that is in use. */
    if (address->count <= wireup->remote_count ||
        (wireup->remotes != NULL && (wireup->dialled_at != 0 || wireup->can_move))) {
        return UCS_OK;
    }
    remotes = malloc(size);
    if (remotes == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ucp_dialler_stop(&wireup->lanes);
    ucp_wireup_peer_cleanup(peer);
    wireup->remotes = memcpy(remotes, address->entries, size);
    wireup->remote_count = address->count;
    wireup->proximity = proximity_of(&peer->worker->wireup.identity, &address->identity);
    memcpy(wireup->secret, address->identity.secret, sizeof(wireup->secret));
    return UCS_OK;
}

void ucp_wireup_peer_cleanup(ucp_peer_t *peer)
{
    ucp_wireup_free_candidates(&peer->wireup.lanes);
    free(peer->wireup.remotes);
}

void ucp_candidate_explain(ucp_candidate_t *candidate, const char *format, ...)
{
    va_list args;

    free(candidate->reason);
    va_start(args, format);
    if (vasprintf(&candidate->reason, format, args) < 0) {
        candidate->reason = NULL;
    }
    va_end(args);
}

static bool may_carry_data(const uct_device_t *device, const uct_address_t *remote)
{
    return device->usable && !(remote->flags & UCT_ADDRESS_SETUP_ONLY) &&
           uct_transport_pairs_with(device->transport, remote->lane);
}

static bool may_be_sideline(const uct_device_t *device, const uct_address_t *remote)
{
    return (device->usable || device->setup_only) && device->transport->can_be_sideline &&
           device->transport->lane == remote->lane;
}

/* Returns false if the two have nothing to do with each other. */
static bool make_candidate(const ucp_peer_t *peer, const uct_device_t *device,
                           const uct_address_t *remote, ucp_candidate_t *candidate)
{
    ucs_reason_t why;

    *candidate = (ucp_candidate_t){
        .lane = device->transport->lane,
        .megabits = ucs_min(device->address.megabits, remote->megabits),
        .numa_distance = ucs_numa_distance(peer->worker->wireup.host.numa_node, device->numa_node),
        .device = device,
        .remote = remote,
    };
    candidate->route = device->transport->route(device, remote, peer->wireup.proximity,
                                                candidate->remote_text, &why);
    candidate->last_resort = candidate->route >= UCT_ROUTE_UNLIKELY ||
                             ((device->address.flags | remote->flags) & UCT_ADDRESS_LAST_RESORT);
    if (candidate->route == UCT_ROUTE_RULED_OUT) {
        candidate->state = UCP_CANDIDATE_RULED_OUT;
        candidate->megabits = 0;
        ucp_candidate_explain(candidate, "%s", why.text);
    }
    return candidate->route != UCT_ROUTE_UNRELATED;
}

static size_t count_pairs(const ucp_peer_t *peer, may_pair_t may_pair)
{
    const uct_device_list_t *list = &peer->worker->wireup.devices;
    size_t count = 0;

    for (size_t i = 0; i < list->count; i++) {
        for (unsigned j = 0; j < peer->wireup.remote_count; j++) {
            count += may_pair(&list->devices[i], &peer->wireup.remotes[j]);
        }
    }
    return count;
}

/*
 * Each device's first partner comes before any device's second, and its first is the one in its
 * own place: hosts with several rails list them in the same order, and the rails may be separate.
 */
static unsigned add_pairs(const ucp_peer_t *peer, const uct_device_t *device, unsigned place,
                          may_pair_t may_pair, ucp_candidate_t *added)
{
    unsigned count = 0;

    for (unsigned i = 0; i < peer->wireup.remote_count; i++) {
        const uct_address_t *remote = &peer->wireup.remotes[i];

        count += may_pair(device, remote) && make_candidate(peer, device, remote, &added[count]);
    }
    for (unsigned i = 0; i < count; i++) {
        unsigned round =
            device->transport->needs_sideline ? (i + count - place % count) % count : 0;

        added[i].order = (round * UINT8_MAX + place) * UCP_ADDRESS_ENTRIES_MAX + i;
    }
    return count;
}

static unsigned drop_the_worst(ucp_candidate_t *candidates, unsigned count)
{
    unsigned in_lane[UCS_LANE_COUNT] = {0};
    unsigned kept = 0;

    for (unsigned i = 0; i < count; i++) {
        bool is_costly = candidates[i].device->transport->needs_sideline;

        if (in_lane[candidates[i].lane]++ <
            (is_costly ? COSTLY_CANDIDATES_MAX : LANE_CANDIDATES_MAX)) {
            candidates[kept++] = candidates[i];
        } else {
            free(candidates[i].reason);
        }
    }
    return kept;
}

static bool make_candidates(ucp_dialler_t *dialler, may_pair_t may_pair)
{
    const ucp_peer_t *peer = dialler->peer;
    const uct_device_list_t *list = &peer->worker->wireup.devices;
    unsigned places[UCS_LANE_COUNT] = {0};
    ucp_candidate_t *candidates;
    ucp_candidate_t *shrunk;
    unsigned count = 0;

    if (dialler->candidates != NULL) {
        return true;
    }
    /* One more, for a connection's socket. */
    candidates = malloc((count_pairs(peer, may_pair) + 1) * sizeof(*candidates));
    if (candidates == NULL) {
        return false;
    }
    for (size_t i = 0; i < list->count; i++) {
        unsigned *place = &places[list->devices[i].transport->lane];
        unsigned added = add_pairs(peer, &list->devices[i], *place, may_pair, &candidates[count]);

        *place += added != 0;
        count += added;
    }
    if (dialler == &peer->wireup.lanes) {
        count += ucp_handover_make_candidate(peer, &candidates[count]);
    }

    ucp_rank_candidates(candidates, count);
    count = drop_the_worst(candidates, count);
    shrunk = realloc(candidates, (count + 1) * sizeof(*candidates));
    if (shrunk != NULL) {
        candidates = shrunk;
    }
    dialler->candidates = candidates;
    dialler->count = count;
    return true;
}

bool ucp_wireup_make_candidates(ucp_peer_t *peer)
{
    return make_candidates(&peer->wireup.lanes, may_carry_data);
}

bool ucp_wireup_make_sideline_candidates(ucp_dialler_t *dialler)
{
    if (!make_candidates(dialler, may_be_sideline)) {
        return false;
    }
    ucp_rank_sidelines(dialler->candidates, dialler->count);
    return true;
}

ucp_candidate_t *ucp_wireup_find_candidate(const ucp_peer_t *peer, const uct_device_t *device,
                                           const char *remote)
{
    ucp_candidate_t *similar = NULL;

    for (unsigned i = 0; i < peer->wireup.lanes.count; i++) {
        ucp_candidate_t *candidate = &peer->wireup.lanes.candidates[i];

        if (candidate->device != device) {
            continue;
        }
        if (strcmp(candidate->remote_text, remote) == 0) {
            return candidate;
        }
        if (similar == NULL && !candidate->is_socket &&
            ucp_is_same_remote(device, candidate->remote_text, remote)) {
            similar = candidate;
        }
    }
    return similar;
}

ucp_candidate_t *ucp_wireup_last_candidate(const ucp_peer_t *peer)
{
    const ucp_path_name_t *lane = &peer->failover.lane;

    /* Two candidates can have one name, such as a port's two kinds of RC. */
    for (unsigned i = 0; i < peer->wireup.lanes.count; i++) {
        ucp_candidate_t *candidate = &peer->wireup.lanes.candidates[i];

        if (candidate->state == UCP_CANDIDATE_ACTIVE && candidate->device == lane->device) {
            return candidate;
        }
    }
    return ucp_wireup_find_candidate(peer, lane->device, lane->remote);
}

ucp_candidate_t *ucp_wireup_active_candidate(const ucp_peer_t *peer)
{
    return peer->conn != NULL ? ucp_wireup_last_candidate(peer) : NULL;
}

bool ucp_wireup_may_share_memory(const ucp_peer_t *peer)
{
    if (peer->conn != NULL) {
        return peer->conn->ops->take_fd != NULL;
    }
    return peer->wireup.proximity != UCT_PEER_ELSEWHERE;
}
