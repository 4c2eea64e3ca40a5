/* Serving a peer's accesses. Each is checked against the region itself, whatever its key said. */
#include "access.h"
#include "region.h"
#include "rma.h"

#include <ucp/core/peer.h>
#include <ucp/gpu/copy.h>

/* What one frame asks for. */
typedef struct access {
    const ucp_rma_frame_t *header;
    size_t length;
    uint64_t request_id;
    uct_gpu_home_t *home; /* of its region, once that is located */
} access_t;

/* Returns whether @a status is a success, and otherwise tells the peer. */
static bool succeeds(ucp_peer_t *peer, const access_t *access, ucs_status_t status)
{
    if (status != UCS_OK) {
        ucp_reply_frame_t refusal = {
            .frame = ucp_frame(UCP_FRAME_RMA_REFUSED, access->header->frame.endpoint, 0),
            .request_id = access->request_id,
            .length = (uint32_t)access->length,
            .status = status,
        };

        ucp_peer_reply(peer, &refusal.frame, sizeof(refusal), NULL);
    }
    return status == UCS_OK;
}

/* Where the bytes are. Returns NULL, having told the peer, if it may not. */
static char *locate(ucp_peer_t *peer, access_t *access, uint32_t rights)
{
    const ucp_rma_frame_t *header = access->header;
    const ucp_region_t *region = ucp_region_find(peer->worker, header->region);
    ucs_status_t status = UCS_ERR_INVALID_ADDR;

    if (region != NULL && access->length != 0 && access->length <= header->extent &&
        header->offset <= header->extent - access->length) {
        status = ucp_window_check(&region->window, header->address, header->extent, rights);
        access->home = region->home;
    }
    return succeeds(peer, access, status) ? (char *)(uintptr_t)(header->address + header->offset)
                                          : NULL;
}

static void send_reply(ucp_peer_t *peer, const access_t *access, const void *data)
{
    ucp_reply_frame_t reply = {
        .frame = ucp_frame(UCP_FRAME_RMA_REPLY, 0, access->length),
        .request_id = access->request_id,
        .length = (uint32_t)access->length,
    };

    /* Either way the bytes are read now, so no later frame or unmapping can affect them. */
    ucp_peer_send(peer, &reply.frame, sizeof(reply), data);
}

/*
 * A put that was sent before the news of a failed one may be the flag that vouches for it, so it
 * fails too.
 */
static void put_to_gpu(ucp_peer_t *peer, const access_t *put, char *target, const void *payload)
{
    if (put->header->frame.ack < peer->failed_put_news) {
        succeeds(peer, put, UCS_ERR_IO_ERROR);
    } else if (!succeeds(peer, put, ucp_gpu_write(put->home, target, payload, put->length))) {
        peer->failed_put_news = peer->channel.queued;
    }
}

void ucp_put_frame_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    access_t put = {.header = &frame->rma, .length = ucp_frame_length(&frame->frame)};
    char *target = locate(peer, &put, UCP_RIGHT_WRITE);

    if (target != NULL && put.home != NULL) {
        put_to_gpu(peer, &put, target, payload);
    } else if (target != NULL) {
        ucp_apply_put(target, payload, put.length);
    }
}

bool ucp_put_frame_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    const ucp_region_t *region = ucp_region_find(peer->worker, frame->rma.region);

    atomic_thread_fence(memory_order_release);
    return ucp_frame_length(&frame->frame) > UCP_PUT_WHOLE_MAX &&
           (region == NULL || region->home == NULL);
}

size_t ucp_put_frame_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                           void **target)
{
    access_t put = {.header = &frame->rma, .length = ucp_frame_length(&frame->frame)};
    char *start = locate(peer, &put, UCP_RIGHT_WRITE);

    if (start == NULL || put.home != NULL) {
        return 0;
    }
    *target = start + offset;
    return put.length - offset;
}

static void reply_from_gpu(ucp_peer_t *peer, const access_t *get, const char *source)
{
    char *copy = ucs_buffer_get(&peer->worker->buffers, get->length);

    if (succeeds(peer, get,
                 copy != NULL ? ucp_gpu_read(get->home, copy, source, get->length)
                              : UCS_ERR_NO_MEMORY)) {
        send_reply(peer, get, copy);
    }
    if (copy != NULL) {
        ucs_buffer_put(&peer->worker->buffers, copy, get->length);
    }
}

void ucp_rma_handle_get(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                        UCS_UNUSED const void *payload)
{
    access_t get = {&frame->get.rma, frame->get.length, frame->get.request_id, NULL};
    const char *source;

    if (get.length > UCP_FRAME_PAYLOAD_MAX) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer asked for more than a frame holds");
        return;
    }
    source = locate(peer, &get, UCP_RIGHT_READ);
    ucs_weak_order_fence(); /* Frames take effect in their order. */
    if (source != NULL && get.home != NULL) {
        reply_from_gpu(peer, &get, source);
    } else if (source != NULL) {
        send_reply(peer, &get, source);
    }
}

void ucp_rma_handle_atomic(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                           UCS_UNUSED const void *payload)
{
    const ucp_atomic_frame_t *header = &frame->atomic;
    access_t atomic = {&header->rma, header->rma.extent, header->request_id, NULL};
    ucp_atomic_op_t operation = (ucp_atomic_op_t)header->operation;
    ucp_word_t operand = {.wide = header->operand};
    ucp_word_t swap = {.wide = header->swap};
    ucs_status_t status = UCS_OK;
    ucp_word_t old;
    char *target;

    if (!ucp_atomic_is_valid(header->operation, atomic.length) ||
        header->rma.address % atomic.length != 0) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent an impossible atomic");
        return;
    }
    target = locate(peer, &atomic, atomic.request_id != 0 ? UCP_RIGHTS_ALL : UCP_RIGHT_WRITE);
    if (target == NULL) {
        return;
    }
    if (atomic.home != NULL) {
        status = ucp_gpu_apply_atomic(atomic.home, target, atomic.length, operation, operand, swap,
                                      &old);
    } else {
        ucs_weak_order_fence(); /* A compare-and-swap that fails may be only a load. */
        old = ucp_apply_atomic(target, atomic.length, operation, operand, swap);
    }
    if (succeeds(peer, &atomic, status) && atomic.request_id != 0) {
        send_reply(peer, &atomic, &old);
    }
}
