#include "dormant.h"

#include "ep.h"

/* A worker's first endpoint to another. */
#define FIRST_ORDINAL 1

static ucp_dormant_t *find(const ucp_worker_t *worker, uint64_t worker_id)
{
    ucp_dormant_t *dormant;

    HASH_FIND(hh, worker->dormant, &worker_id, sizeof(worker_id), dormant);
    return dormant;
}

bool ucp_dormant_exists(const ucp_worker_t *worker, uint64_t worker_id)
{
    return find(worker, worker_id) != NULL;
}

/* An unclaimed stream may be what a peer of that id has left behind. */
bool ucp_dormant_suits(ucp_worker_t *worker, uint64_t worker_id)
{
    return worker_id != ucp_worker_id(worker) && TAILQ_EMPTY(&worker->streams.unclaimed) &&
           !ucp_dormant_exists(worker, worker_id) &&
           ucp_peer_find(worker, (ucp_peer_key_t){worker_id, false}) == NULL;
}

ucp_ep_t *ucp_dormant_create(ucp_worker_t *worker, const ucp_peer_address_t *address)
{
    uint64_t worker_id = address->identity.worker_id;
    char packed[UCP_ADDRESS_SIZE_MAX];
    size_t size = ucp_address_write(address, packed);
    ucp_dormant_t *dormant = malloc(sizeof(*dormant) + size);
    ucp_ep_t *ep = ucp_ep_allocate(worker, worker_id, FIRST_ORDINAL);

    if (dormant != NULL && ep != NULL) {
        *dormant = (ucp_dormant_t){.worker_id = worker_id, .ep = ep, .size = (uint32_t)size};
        memcpy(dormant->address, packed, size);
        HASH_ADD(hh, worker->dormant, worker_id, sizeof(worker_id), dormant);
        if (!ucs_hash_add_failed(dormant)) {
            return ep;
        }
    }
    free(dormant);
    free(ep);
    return NULL;
}

bool ucp_dormant_wake(ucp_peer_t *peer)
{
    ucp_worker_t *worker = peer->worker;
    ucp_dormant_t *dormant = find(worker, peer->key.worker_id);
    ucp_peer_address_t address;

    if (dormant == NULL) {
        return true;
    }
    if (!ucp_address_read(dormant->address, dormant->size, &address) ||
        ucp_wireup_learn_address(peer, &address) != UCS_OK) {
        return false;
    }
    peer->eps_created = FIRST_ORDINAL;
    if (dormant->ep != NULL) {
        ucp_ep_join(dormant->ep, peer);
    }
    HASH_DELETE(hh, worker->dormant, dormant);
    free(dormant);
    return true;
}

void ucp_dormant_close(ucp_ep_t *ep)
{
    find(ep->worker, ep->peer_id)->ep = NULL;
    free(ep);
}

void ucp_dormant_cleanup(ucp_worker_t *worker)
{
    ucp_dormant_t *dormant = worker->dormant;

    HASH_CLEAR(hh, worker->dormant);
    while (dormant != NULL) {
        ucp_dormant_t *next = dormant->hh.next;

        free(dormant->ep);
        free(dormant);
        dormant = next;
    }
}
