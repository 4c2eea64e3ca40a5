/* What the cases with real workers need from behind the API. */
#ifndef TEST_UNIT_SHIM_H
#define TEST_UNIT_SHIM_H

#include <ucp/api/ucp.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These make the initiator's own check pass, so that only the target's is left. */
void shim_widen_key(ucp_rkey_h key, uint64_t address, uint64_t length);
void shim_raise_key_rights(ucp_rkey_h key);

/** The name of the lane that carries @a ep, or "none". */
const char *shim_lane_name(ucp_ep_h ep);

bool shim_is_dormant(ucp_ep_h ep);

/** How many bytes the channel of @a ep has yet to write. */
size_t shim_backlog(ucp_ep_h ep);

/** How many of its shared-memory connections @a worker polls. */
unsigned shim_polled_count(ucp_worker_h worker);

/** One progress call that is sure to look at the descriptors too. */
void shim_progress_fully(ucp_worker_h worker);

/** Whether @a worker has one peer and no connection that is still in its handshake. */
bool shim_is_settled(ucp_worker_h worker);

/** The id by which a peer names @a request; 0 if it has none yet. */
uint64_t shim_request_id(void *request);

/* Real things at the target, for invented frames to aim at. */
typedef struct shim_aim {
    ucp_rkey_h key;
    uint64_t request_id; /* of an operation with some other peer */
} shim_aim_t;

typedef struct shim_forgery {
    const char *name; /* NULL past the last one */
    bool is_fatal;    /* the target must end the peer; otherwise it must carry on */
} shim_forgery_t;

/** Queues invented frame number @a index on the channel of @a ep, and says what it was. */
shim_forgery_t shim_forge(ucp_ep_h ep, unsigned index, const shim_aim_t *aim);

/** Queues a frame of a real type with random fields, which name no real region. */
void shim_forge_at_random(ucp_ep_h ep, const shim_aim_t *aim);

#ifdef __cplusplus
}
#endif

#endif
