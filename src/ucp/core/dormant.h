/*
 * A job may make an endpoint to every other process, and use few of them. So the first endpoint to
 * an unknown worker is *dormant*: it has no peer, and only its address is kept. Whatever needs that
 * peer makes it, be it a call on the endpoint, a second endpoint, or the other worker's own dial.
 */
#ifndef UCP_DORMANT_H
#define UCP_DORMANT_H

#include "types.h"

#include <ucp/wireup/address.h>

#include <ucs/datastruct/hash.h>

typedef struct ucp_dormant {
    uint64_t worker_id;
    ucp_ep_t *ep; /* NULL once closed. The record stays, because that endpoint had a number. */
    UT_hash_handle hh;
    uint32_t size;
    char address[]; /* packed */
} ucp_dormant_t;

/** Whether nothing is known of that worker, so that a new endpoint to it can be dormant. */
bool ucp_dormant_suits(ucp_worker_t *worker, uint64_t worker_id);

bool ucp_dormant_exists(const ucp_worker_t *worker, uint64_t worker_id);

/** Returns NULL when out of memory. */
ucp_ep_t *ucp_dormant_create(ucp_worker_t *worker, const ucp_peer_address_t *address);

/** Gives a new peer the address and endpoint that wait for it, if any. False when out of memory. */
bool ucp_dormant_wake(ucp_peer_t *peer);

void ucp_dormant_close(ucp_ep_t *ep);

/** Frees the records, with their endpoints. */
void ucp_dormant_cleanup(ucp_worker_t *worker);

#endif
