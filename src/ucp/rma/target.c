/* Serving a peer's accesses. Each is checked against the region itself, whatever its key said. */
#include "access.h"
#include "region.h"
#include "rma.h"

#include <ucp/core/peer.h>

/* Where the frame's @a length bytes are. Returns NULL, having told the peer, if it may not. */
static char *locate(ucp_peer_t *peer, const ucp_rma_frame_t *header, size_t length, uint32_t rights,
                    uint64_t request_id)
{
    const ucp_region_t *region = ucp_region_find(peer->worker, header->region);
    ucp_reply_frame_t refusal = {
        .frame = ucp_frame(UCP_FRAME_RMA_REFUSED, header->frame.endpoint, 0),
        .request_id = request_id,
        .length = (uint32_t)length,
        .status = UCS_ERR_INVALID_ADDR,
    };

    if (region != NULL && length != 0 && length <= header->extent &&
        header->offset <= header->extent - length) {
        refusal.status = ucp_window_check(&region->window, header->address, header->extent, rights);
    }
    if (refusal.status != UCS_OK) {
        ucp_peer_reply(peer, &refusal.frame, sizeof(refusal), NULL);
        return NULL;
    }
    return (char *)(uintptr_t)(header->address + header->offset);
}

static void send_reply(ucp_peer_t *peer, uint64_t request_id, const void *data, size_t length)
{
    ucp_reply_frame_t reply = {
        .frame = ucp_frame(UCP_FRAME_RMA_REPLY, 0, length),
        .request_id = request_id,
        .length = (uint32_t)length,
    };

    /* Either way the bytes are read now, so no later frame or unmapping can affect them. */
    ucp_peer_send(peer, &reply.frame, sizeof(reply), data);
}

void ucp_put_frame_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    size_t length = ucp_frame_length(&frame->frame);
    char *target = locate(peer, &frame->rma, length, UCP_RIGHT_WRITE, 0);

    if (target != NULL) {
        ucp_apply_put(target, payload, length);
    }
}

bool ucp_put_frame_begin(UCS_UNUSED ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    atomic_thread_fence(memory_order_release);
    return ucp_frame_length(&frame->frame) > UCP_PUT_WHOLE_MAX;
}

size_t ucp_put_frame_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                           void **target)
{
    size_t length = ucp_frame_length(&frame->frame);
    char *start = locate(peer, &frame->rma, length, UCP_RIGHT_WRITE, 0);

    if (start == NULL) {
        return 0;
    }
    *target = start + offset;
    return length - offset;
}

void ucp_rma_handle_get(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                        UCS_UNUSED const void *payload)
{
    const ucp_get_frame_t *get = &frame->get;
    const char *source;

    if (get->length > UCP_FRAME_PAYLOAD_MAX) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer asked for more than a frame holds");
        return;
    }
    source = locate(peer, &get->rma, get->length, UCP_RIGHT_READ, get->request_id);
    if (source != NULL) {
        send_reply(peer, get->request_id, source, get->length);
    }
}

void ucp_rma_handle_atomic(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                           UCS_UNUSED const void *payload)
{
    const ucp_atomic_frame_t *atomic = &frame->atomic;
    size_t size = atomic->rma.extent;
    ucp_word_t old;
    char *target;

    if (!ucp_atomic_is_valid(atomic->operation, size) || atomic->rma.address % size != 0) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent an impossible atomic");
        return;
    }
    target = locate(peer, &atomic->rma, size,
                    atomic->request_id != 0 ? UCP_RIGHTS_ALL : UCP_RIGHT_WRITE, atomic->request_id);
    if (target == NULL) {
        return;
    }
    old =
        ucp_apply_atomic(target, size, (ucp_atomic_op_t)atomic->operation,
                         (ucp_word_t){.wide = atomic->operand}, (ucp_word_t){.wide = atomic->swap});
    if (atomic->request_id != 0) {
        send_reply(peer, atomic->request_id, &old, size);
    }
}
