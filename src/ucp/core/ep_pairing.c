/*
 * Which endpoint incoming traffic belongs to. The n-th endpoints that two workers make to each
 * other are partners. Traffic may need its endpoint before the user has made it: one is then made
 * unclaimed, and ucp_ep_create() later returns that very handle.
 */
#include "ep.h"

/* A handler may keep its reply endpoint, so these last as long as the worker. */
#define UNCLAIMED_MAX 1024

/* What a worker sends to itself arrives at the mirror, which has no endpoints. */
static ucp_peer_t *owner_of_endpoints(ucp_peer_t *sender)
{
    return sender->key.is_mirror
               ? ucp_peer_find(sender->worker, (ucp_peer_key_t){sender->key.worker_id, false})
               : sender;
}

static ucp_ep_t *find_open(const ucp_peer_t *peer, uint32_t ordinal)
{
    ucp_ep_t *ep;

    TAILQ_FOREACH (ep, &peer->eps, peer_link) {
        if (ep->partner == ordinal && !ep->closing) {
            break;
        }
    }
    return ep;
}

static ucp_ep_t *make_unclaimed(ucp_peer_t *peer, uint32_t ordinal)
{
    ucp_ep_t *ep = peer->unclaimed_eps < UNCLAIMED_MAX ? ucp_ep_new(peer, ordinal) : NULL;

    if (ep != NULL) {
        ep->unclaimed = true;
        peer->unclaimed_eps++;
    }
    return ep;
}

ucp_ep_t *ucp_ep_partner(ucp_peer_t *sender, uint32_t ordinal)
{
    const ucp_peer_t *peer = owner_of_endpoints(sender);

    return peer != NULL ? find_open(peer, ordinal) : NULL;
}

/* It takes replies in place of a closed endpoint, and will never be claimed. */
static bool is_stand_in(const ucp_ep_t *ep)
{
    return ep->unclaimed && ep->ordinal <= ep->peer->eps_created && ep != ep->peer->waiting_twin;
}

ucp_ep_t *ucp_ep_for_stream(ucp_peer_t *sender, uint32_t ordinal)
{
    ucp_peer_t *peer = owner_of_endpoints(sender);
    ucp_ep_t *ep = ucp_ep_partner(sender, ordinal);

    if (ep != NULL) {
        return is_stand_in(ep) ? NULL : ep;
    }
    if (peer == NULL || peer->connection != NULL || ordinal <= peer->eps_created) {
        return NULL;
    }
    ep = make_unclaimed(peer, ordinal);
    if (ep == NULL && peer->unclaimed_eps == UNCLAIMED_MAX) {
        ucp_peer_break(sender, UCS_ERR_EXCEEDS_LIMIT,
                       "the peer sent to more than %d endpoints that this side has not made",
                       UNCLAIMED_MAX);
    } else if (ep == NULL) {
        ucp_peer_break(sender, UCS_ERR_NO_MEMORY, "out of memory for an endpoint");
    }
    return ep;
}

ucp_ep_t *ucp_ep_for_reply(ucp_peer_t *sender, uint32_t ordinal)
{
    ucp_peer_t *peer = owner_of_endpoints(sender);
    ucp_ep_t *ep = ucp_ep_partner(sender, ordinal);

    /* A connection has one endpoint, and ends with it. */
    if (ep != NULL || peer == NULL || peer->connection != NULL ||
        (ep = make_unclaimed(peer, ordinal)) != NULL) {
        return ep;
    }
    /* Any other leads to the same worker. */
    TAILQ_FOREACH_REVERSE (ep, &peer->eps, ucp_ep_list, peer_link) {
        if (ep->unclaimed && !ep->closing) {
            break;
        }
    }
    return ep;
}

/* A peer that has ended is out of the table, but what it streamed must not be lost. */
static ucp_ep_t *find_left_behind(const ucp_peer_t *successor)
{
    ucp_ep_t *ep;

    TAILQ_FOREACH (ep, &successor->worker->streams.unclaimed, stream.link) {
        if (ep->peer->ended && ep->peer->key.worker_id == successor->key.worker_id &&
            ep->ordinal == ep->peer->eps_created + 1) {
            break;
        }
    }
    return ep;
}

static ucp_ep_t *hand_to_user(ucp_ep_t *ep)
{
    ep->unclaimed = false;
    ep->peer->unclaimed_eps--;
    ucp_stream_list_if_unread(ep);
    return ep;
}

ucp_ep_t *ucp_ep_claim(ucp_peer_t *peer)
{
    ucp_ep_t *ep = peer->unclaimed_eps != 0 ? find_open(peer, peer->eps_created + 1) : NULL;

    if (ep == NULL && !ucp_peer_is_started(peer)) {
        ep = find_left_behind(peer);
    }
    return ep != NULL ? hand_to_user(ep) : NULL;
}

ucp_ep_t *ucp_ep_make_twin(ucp_peer_t *peer)
{
    ucp_ep_t *twin = peer->waiting_twin;
    ucp_ep_t *ep;

    if (twin != NULL) {
        peer->waiting_twin = NULL;
        return hand_to_user(twin);
    }
    ep = ucp_ep_new(peer, peer->eps_created + 1);
    twin = ep != NULL ? make_unclaimed(peer, peer->eps_created + 2) : NULL;
    if (twin == NULL) {
        if (ep != NULL) {
            ucp_ep_free(ep);
        }
        return NULL;
    }
    ep->partner = twin->ordinal;
    twin->partner = ep->ordinal;
    peer->eps_created += 2;
    peer->waiting_twin = twin;
    return ep;
}
