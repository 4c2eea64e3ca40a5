/* What is known of a peer's address, and the candidates that it gives. */
#include "rank.h"
#include "wireup.h"

#include <ucp/core/peer.h>

#include <ucs/sys/numa.h>

#include <stdarg.h>

/* Two hosts with many addresses make hundreds of pairs, and the worst of those add nothing. */
#define CANDIDATES_MAX 64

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

static void free_candidates(ucp_peer_wireup_t *wireup)
{
    for (unsigned i = 0; i < wireup->candidate_count; i++) {
        free(wireup->candidates[i].reason);
    }
    free(wireup->candidates);
    wireup->candidates = NULL;
    wireup->candidate_count = 0;
}

ucs_status_t ucp_wireup_learn_address(ucp_peer_t *peer, const ucp_peer_address_t *address)
{
    ucp_peer_wireup_t *wireup = &peer->wireup;
    size_t size = address->count * sizeof(*wireup->remotes);
    uct_address_t *remotes;

    /* A full address replaces a network-only one, unless a race has been run on that. */
    if (address->count <= wireup->remote_count || wireup->dialled_at != 0) {
        return UCS_OK;
    }
    remotes = malloc(size);
    if (remotes == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ucp_wireup_peer_cleanup(peer);
    wireup->remotes = memcpy(remotes, address->entries, size);
    wireup->remote_count = address->count;
    wireup->proximity = proximity_of(&peer->worker->wireup.identity, &address->identity);
    memcpy(wireup->secret, address->identity.secret, sizeof(wireup->secret));
    return UCS_OK;
}

void ucp_wireup_peer_cleanup(ucp_peer_t *peer)
{
    free_candidates(&peer->wireup);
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

static bool may_pair(const uct_device_t *device, const uct_address_t *remote)
{
    return device->usable && device->transport->lane == remote->lane;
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

static size_t count_pairs(const ucp_peer_t *peer)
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

bool ucp_wireup_make_candidates(ucp_peer_t *peer)
{
    const uct_device_list_t *list = &peer->worker->wireup.devices;
    ucp_peer_wireup_t *wireup = &peer->wireup;
    ucp_candidate_t *candidates;
    unsigned count = 0;

    if (wireup->candidates != NULL) {
        return true;
    }
    candidates = malloc((count_pairs(peer) + 1) * sizeof(*candidates));
    if (candidates == NULL) {
        return false;
    }
    for (size_t i = 0; i < list->count; i++) {
        for (unsigned j = 0; j < wireup->remote_count; j++) {
            if (may_pair(&list->devices[i], &wireup->remotes[j]) &&
                make_candidate(peer, &list->devices[i], &wireup->remotes[j], &candidates[count])) {
                candidates[count].order = count;
                count++;
            }
        }
    }

    ucp_rank_candidates(candidates, count);
    while (count > CANDIDATES_MAX) {
        free(candidates[--count].reason);
    }
    wireup->candidates = realloc(candidates, (count + 1) * sizeof(*candidates));
    if (wireup->candidates == NULL) {
        wireup->candidates = candidates;
    }
    wireup->candidate_count = count;
    return true;
}

/* A caller's port is not the one that it listens on. */
static bool same_but_for_port(const char *a, const char *b)
{
    const char *port = strrchr(a, ':');

    return port != NULL ? strncmp(a, b, (size_t)(port - a) + 1) == 0 : strcmp(a, b) == 0;
}

ucp_candidate_t *ucp_wireup_candidate_of(const ucp_peer_t *peer, const uct_conn_t *conn)
{
    for (unsigned i = 0; i < peer->wireup.candidate_count; i++) {
        ucp_candidate_t *candidate = &peer->wireup.candidates[i];

        if (candidate->device == conn->device &&
            same_but_for_port(candidate->remote_text, conn->remote)) {
            return candidate;
        }
    }
    return NULL;
}

bool ucp_wireup_may_share_memory(const ucp_peer_t *peer)
{
    if (peer->conn != NULL) {
        return peer->conn->ops->take_fd != NULL;
    }
    return peer->wireup.proximity != UCT_PEER_ELSEWHERE;
}
