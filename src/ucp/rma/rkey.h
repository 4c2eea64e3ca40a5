/*
 * A key to a peer's region. If the region is shared memory on this host, the key's first use asks
 * the peer for its descriptor and maps it; accesses are then plain loads and stores.
 */
#ifndef UCP_RKEY_H
#define UCP_RKEY_H

#include "region.h"

typedef enum ucp_rkey_state {
    UCP_RKEY_FRAMED, /* the target's CPU applies each access */
    UCP_RKEY_MAPPED,
    UCP_RKEY_UNTRIED,
    UCP_RKEY_ATTACHING
} ucp_rkey_state_t;

/* The target's answer, for one lane, to whether its device will serve the key. */
typedef struct ucp_key_grant {
    uint64_t lane_serial; /* 0 until there is one */
    uint32_t key;
    bool is_given;
} ucp_key_grant_t;

struct ucp_rkey {
    ucp_window_t window;
    _Atomic ucp_rkey_state_t state; /* changes under the token of `worker` */
    char *mapping;
    bool is_gpu;
    atomic_uint references; /* the user's, waiting operations', and the attachment's */
    unsigned operations;    /* of `worker`, under its token: they share one reference */
    ucp_worker_t *worker;
    uint64_t peer_id;
    ucp_key_grant_t grant; /* under the token of `worker` too */
    TAILQ_ENTRY(ucp_rkey) attaching_link;
};

static inline ucp_rkey_state_t ucp_rkey_state(const ucp_rkey_t *key)
{
    return atomic_load_explicit(&key->state, memory_order_acquire);
}

/** Where a checked remote address is in a mapped key. */
static inline char *ucp_rkey_local(const ucp_rkey_t *key, uint64_t address)
{
    return key->mapping + (address - key->window.address);
}

/* rkey.c */

void ucp_rkey_ref(ucp_rkey_t *key);
void ucp_rkey_unref(ucp_rkey_t *key);

/** A reference for an operation. An atomic would wait for the last send to reach the other core. */
static inline void ucp_rkey_hold(ucp_rkey_t *key, const ucp_worker_t *worker)
{
    if (worker != key->worker || key->operations++ == 0) {
        ucp_rkey_ref(key);
    }
}

static inline void ucp_rkey_let_go(ucp_rkey_t *key, const ucp_worker_t *worker)
{
    if (worker != key->worker || --key->operations == 0) {
        ucp_rkey_unref(key);
    }
}

/* attach.c */

/** Through an endpoint that it was not unpacked for, a key is used as it stands. */
bool ucp_rkey_belongs_to(const ucp_rkey_t *key, const ucp_peer_t *peer);

/** Starts to map @a key if that is still to be tried. Returns false while it must be waited for. */
bool ucp_rkey_resolve(ucp_peer_t *peer, ucp_rkey_t *key);

void ucp_rkey_advance_attaching(ucp_peer_t *peer);
void ucp_rkey_stop_attaching(ucp_peer_t *peer);

void ucp_rkey_handle_attach(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_rkey_handle_attach_reply(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                  const void *payload);

#endif
