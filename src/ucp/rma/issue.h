/* The steps of an RMA operation that its call and its queue have in common. */
#ifndef UCP_RMA_ISSUE_H
#define UCP_RMA_ISSUE_H

#include "access.h"
#include "rkey.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>

/*
 * Replies are not flow-controlled by the target, which queues them all. So the initiator bounds
 * what it has asked for; each reply counts its header and bookkeeping too.
 */
#define UCP_REPLY_WINDOW   (4 * UCS_MIB)
#define UCP_REPLY_OVERHEAD 64

/** Notes that the endpoint's next operation was started after fence number @a fence. */
static inline void ucp_rma_note_fence(ucp_ep_t *ep, uint64_t fence)
{
    if (ucs_unlikely(ep->fence != fence)) {
        ep->fence = fence;
        ep->fence_position = ep->rma_position;
    }
}

/** Whether a direct access would overtake no frame that a fence put before it. */
static inline bool ucp_rma_fence_is_clear(const ucp_ep_t *ep)
{
    return ep->peer->channel.acked >= ep->fence_position;
}

static inline void ucp_rma_note_frame(ucp_ep_t *ep)
{
    ucp_ep_note_sent(ep);
    ep->rma_position = ep->sent_position;
}

static inline ucp_rma_frame_t ucp_rma_frame(ucp_frame_type_t type, const ucp_ep_t *ep,
                                            size_t payload_length, const ucp_rkey_t *key,
                                            uint64_t address, size_t extent)
{
    return (ucp_rma_frame_t){ucp_frame(type, ep->ordinal, payload_length), key->window.id, address,
                             extent, 0};
}

/** Counts, for the report, an operation that needed no frame. */
static UCS_ALWAYS_INLINE void ucp_rma_note_unframed(ucp_peer_t *peer, ucp_request_kind_t kind,
                                                    size_t length)
{
    *(kind == UCP_REQUEST_GET ? &peer->unframed_in : &peer->unframed_out) += length;
}

/** Performs an operation on a mapped key. @a buffer is NULL for an atomic without a result. */
static UCS_ALWAYS_INLINE void ucp_rma_apply(ucp_request_kind_t kind, const ucp_rma_op_t *op,
                                            void *buffer, size_t length)
{
    char *target = ucp_rkey_local(op->key, op->address);

    if (kind == UCP_REQUEST_PUT) {
        ucp_apply_put(target, buffer, length);
    } else if (kind == UCP_REQUEST_GET) {
        memmove(buffer, target, length);
        /* The get may be of a flag, and the caller's next access of what that guards. */
        atomic_thread_fence(memory_order_acquire);
    } else {
        ucp_word_t old = ucp_apply_atomic(target, length, op->operation, op->operand, op->swap);

        if (buffer != NULL) {
            memcpy(buffer, &old, length);
        }
    }
}

/** Whether the fence before @a request is clear. If not, asks for the acknowledgement that it then
 * waits for. */
bool ucp_rma_clear_fence(ucp_request_t *request);

typedef enum ucp_bulk_outcome {
    UCP_BULK_ISSUED, /* it has left its queue */
    UCP_BULK_WAITS,
    UCP_BULK_BY_FRAMES
} ucp_bulk_outcome_t;

/** Tries to have the lane's device do a put or get. */
ucp_bulk_outcome_t ucp_rma_issue_bulk(ucp_request_t *request);

/** Tries to have a put or get striped over rails. */
ucp_bulk_outcome_t ucp_rma_issue_striped(ucp_request_t *request);

/** Tries to have a put or get of GPU memory pulled. */
ucp_bulk_outcome_t ucp_rma_issue_gpu_pull(ucp_request_t *request);

/** Records that the target has refused @a request, or if that is NULL a put of @a ep. */
void ucp_rma_note_refusal(const ucp_peer_t *peer, ucp_ep_t *ep, ucp_request_t *request,
                          ucs_status_t status);

/** Adds and issues a new get, if that is one frame which has nothing to wait for. */
bool ucp_rma_try_small_get(ucp_ep_t *ep, ucp_request_t *get);

/** Sends a put of at most UCP_FRAME_PAYLOAD_SMALL. The buffer is free on return. */
void ucp_rma_send_small_put(ucp_ep_t *ep, const ucp_rkey_t *key, uint64_t address,
                            const void *buffer, size_t length);

#endif
