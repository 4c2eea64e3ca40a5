/* Issuing an operation whose turn has come: on a mapped region, by the device, else as frames. */
#include "issue.h"

#include "rma.h"

bool ucp_rma_clear_fence(ucp_request_t *request)
{
    if (ucp_rma_fence_is_clear(request->ep)) {
        return true;
    }
    if (!(request->flags & UCP_REQUEST_STARTED)) {
        request->flags |= UCP_REQUEST_STARTED;
        ucp_channel_queue_ack(&request->peer->channel, true);
    }
    return false;
}

static void put_entries_directly(ucp_request_t *put)
{
    char *target = ucp_rkey_local(put->rma.key, put->rma.address);
    size_t length;
    void *span;

    for (size_t offset = 0; (length = ucp_data_span(&put->data, offset, &span)) != 0;
         offset += length) {
        ucp_apply_put(target + offset, span, length);
    }
}

/* With a buffer in GPU memory. What is small passes through the stack, to be applied in one go. */
static void access_by_copy(ucp_request_t *request)
{
    char *mapped = ucp_rkey_local(request->rma.key, request->rma.address);
    size_t length = request->data.length;
    char small[UCP_PUT_WHOLE_MAX];

    if (request->kind == UCP_REQUEST_PUT && length > sizeof(small)) {
        atomic_thread_fence(memory_order_release);
        ucp_data_pack(&request->data, mapped, length);
    } else if (request->kind == UCP_REQUEST_PUT) {
        if (ucp_data_pack(&request->data, small, length) != 0) {
            ucp_apply_put(mapped, small, length);
        }
    } else if (request->kind == UCP_REQUEST_GET) {
        ucp_request_unpack(request, mapped, length);
    } else {
        ucp_rma_apply(request->kind, &request->rma, small, length);
        ucp_request_unpack(request, small, length);
    }
}

static bool access_directly(ucp_request_t *request)
{
    if (!ucp_rma_clear_fence(request)) {
        return false;
    }
    if (ucp_data_is_contiguous(&request->data)) {
        ucp_rma_apply(request->kind, &request->rma, request->data.bytes, request->data.length);
    } else if (ucp_data_has_spans(&request->data)) {
        put_entries_directly(request);
    } else {
        access_by_copy(request);
    }
    /* A flush or fence that waited for this access has made its own barrier already. */
    ucs_weak_order_fence();
    ucp_rma_note_unframed(request->peer, request->kind, request->data.length);
    ucp_request_complete(request, UCS_OK);
    return true;
}

void ucp_rma_send_small_put(ucp_ep_t *ep, const ucp_rkey_t *key, uint64_t address,
                            const void *buffer, size_t length)
{
    ucp_rma_frame_t header = ucp_rma_frame(UCP_FRAME_PUT, ep, length, key, address, length);

    ucp_peer_send(ep->peer, &header.frame, sizeof(header), buffer);
    ucp_rma_note_frame(ep);
}

/* The header for the part of @a request that begins at its offset. */
static ucp_rma_frame_t next_part(const ucp_request_t *request, ucp_frame_type_t type,
                                 size_t payload_length)
{
    ucp_rma_frame_t header = ucp_rma_frame(type, request->ep, payload_length, request->rma.key,
                                           request->rma.address, request->data.length);

    header.offset = request->data.offset;
    return header;
}

static size_t next_length(const ucp_request_t *request)
{
    return ucs_min(request->data.length - request->data.offset, UCP_FRAME_PAYLOAD_MAX);
}

/* Returns true, having taken it off the queue, if that was the request's last frame. */
static bool finish_part(ucp_request_t *request, size_t length)
{
    ucp_rma_note_frame(request->ep);
    request->data.offset += length;
    if (request->data.offset == request->data.length) {
        ucp_request_dequeue(request);
    }
    return request->queue == NULL;
}

/* Copies the put into one frame, so that it completes at once. */
static void send_whole_put(ucp_request_t *put)
{
    char gathered[UCP_FRAME_PAYLOAD_SMALL];
    const char *bytes = gathered;

    if (ucp_data_is_contiguous(&put->data)) {
        bytes = put->data.bytes;
    } else if (ucp_data_pack(&put->data, gathered, put->data.length) == 0) {
        ucp_request_complete(put, put->data.status);
        return;
    }
    ucp_rma_send_small_put(put->ep, put->rma.key, put->rma.address, bytes, put->data.length);
    ucp_request_complete(put, put->peer->channel.error);
}

/* For GPU memory that the target cannot pull. Returns true if the put has completed. */
static bool send_packed_part(ucp_request_t *put)
{
    size_t length = next_length(put);
    ucp_rma_frame_t header = next_part(put, UCP_FRAME_PUT, length);
    char *packed = ucs_buffer_get(&put->worker->buffers, length);
    ucs_status_t status = UCS_ERR_NO_MEMORY;

    if (packed != NULL) {
        if (ucp_data_pack(&put->data, packed, length) != 0) {
            ucp_peer_send(put->peer, &header.frame, sizeof(header), packed);
            ucp_rma_note_frame(put->ep);
        }
        status = put->data.status;
        ucs_buffer_put(&put->worker->buffers, packed, length);
    }
    if (status == UCS_OK && put->data.offset < put->data.length) {
        return false;
    }
    ucp_request_complete(put, status != UCS_OK ? status : put->peer->channel.error);
    return true;
}

static bool send_put(ucp_request_t *put)
{
    ucp_channel_t *channel = &put->peer->channel;

    while (ucp_channel_has_room(channel)) {
        ucp_rma_frame_t header;
        void *span = NULL;
        size_t length;

        if (put->data.length <= UCP_FRAME_PAYLOAD_SMALL) {
            send_whole_put(put);
            return true;
        }
        if (!ucp_data_has_spans(&put->data)) {
            if (send_packed_part(put)) {
                return true;
            }
            continue;
        }
        length = ucs_min(ucp_data_span(&put->data, put->data.offset, &span), UCP_FRAME_PAYLOAD_MAX);
        header = next_part(put, UCP_FRAME_PUT, length);
        put->flags |= UCP_REQUEST_LENT;
        ucp_channel_lend(channel, &header.frame, sizeof(header), span, put,
                         put->data.offset + length == put->data.length);
        if (finish_part(put, length)) {
            return true;
        }
    }
    return false;
}

static bool may_ask(const ucp_peer_t *peer)
{
    return ucp_channel_has_room(&peer->channel) && peer->awaited_reply_bytes < UCP_REPLY_WINDOW;
}

static bool send_get(ucp_request_t *get)
{
    ucp_peer_t *peer = get->peer;

    while (may_ask(peer)) {
        ucp_get_frame_t header = {next_part(get, UCP_FRAME_GET, 0), 0, next_length(get)};

        if (get->id == 0 && !ucp_request_assign_id(get)) {
            return true;
        }
        header.request_id = get->id;
        peer->awaited_reply_bytes += header.length + UCP_REPLY_OVERHEAD;
        ucp_peer_send(peer, &header.rma.frame, sizeof(header), NULL);
        if (finish_part(get, header.length)) {
            return true;
        }
    }
    return false;
}

/* A longer one may be for the lane's device, or for rails. */
static size_t longest_framed_get(const uct_conn_t *lane)
{
    return lane->ops->transfer != NULL ? UCP_FRAME_PAYLOAD_SMALL : UCP_STRIPE_MIN - 1;
}

bool ucp_rma_try_small_get(ucp_ep_t *ep, ucp_request_t *get)
{
    const ucp_rkey_t *key = get->rma.key;
    size_t length = get->data.length;
    ucp_peer_t *peer = ep->peer;
    ucp_get_frame_t header;

    if (peer->channel.lane == NULL || length > longest_framed_get(peer->channel.lane) ||
        !may_ask(peer) || ucp_rkey_state(key) != UCP_RKEY_FRAMED || key->is_gpu ||
        !ucp_data_is_contiguous(&get->data) || !TAILQ_EMPTY(&ep->rma) || ep->direct_count != 0) {
        return false;
    }
    ucp_ep_add(ep, get, NULL);
    if (ucp_request_assign_id(get)) {
        ucp_rma_note_fence(ep, get->fence);
        header = (ucp_get_frame_t){
            ucp_rma_frame(UCP_FRAME_GET, ep, 0, key, get->rma.address, length), get->id, length};
        peer->awaited_reply_bytes += length + UCP_REPLY_OVERHEAD;
        get->data.offset = length;
        ucp_peer_send(peer, &header.rma.frame, sizeof(header), NULL);
        ucp_rma_note_frame(ep);
    }
    return true;
}

static bool send_atomic(ucp_request_t *atomic)
{
    bool fetches = atomic->data.bytes != NULL;
    ucp_peer_t *peer = atomic->peer;
    ucp_atomic_frame_t header;

    if (fetches ? !may_ask(peer) : !ucp_channel_has_room(&peer->channel)) {
        return false;
    }
    if (fetches && !ucp_request_assign_id(atomic)) {
        return true;
    }
    header = (ucp_atomic_frame_t){
        .rma = next_part(atomic, UCP_FRAME_ATOMIC, 0),
        .request_id = atomic->id,
        .operand = atomic->rma.operand.wide,
        .swap = atomic->rma.swap.wide,
        .operation = atomic->rma.operation,
    };
    ucp_peer_send(peer, &header.rma.frame, sizeof(header), NULL);
    finish_part(atomic, atomic->data.length);

    if (fetches) {
        peer->awaited_reply_bytes += atomic->data.length + UCP_REPLY_OVERHEAD;
    } else {
        ucp_request_complete(atomic, peer->channel.error);
    }
    return true;
}

bool ucp_rma_issue(ucp_request_t *request)
{
    ucp_bulk_outcome_t outcome = UCP_BULK_BY_FRAMES;

    if (ucs_unlikely(request->flags & UCP_REQUEST_VOID)) {
        ucp_request_complete(request, UCS_ERR_CANCELED);
        return true;
    }
    if (!ucp_rkey_resolve(request->peer, request->rma.key) ||
        !ucp_ep_transfers_allow(request->ep, request->fence)) {
        return false;
    }
    ucp_rma_note_fence(request->ep, request->fence);
    if (ucp_rkey_state(request->rma.key) == UCP_RKEY_MAPPED && request->data.offset == 0) {
        return access_directly(request);
    }
    request->flags |= request->rma.key->is_gpu ? UCP_REQUEST_GPU_KEY : 0;
    if (request->data.length >= UCP_STRIPE_MIN && !ucp_request_involves_gpu(request)) {
        outcome = ucp_rma_issue_striped(request);
    }
    if (outcome == UCP_BULK_BY_FRAMES) {
        outcome = ucp_rma_issue_bulk(request);
    }
    if (outcome == UCP_BULK_BY_FRAMES && ucp_request_involves_gpu(request)) {
        outcome = ucp_rma_issue_gpu_pull(request);
    }
    if (outcome != UCP_BULK_BY_FRAMES) {
        return outcome == UCP_BULK_ISSUED;
    }

    switch (request->kind) {
    case UCP_REQUEST_PUT:
        return send_put(request);
    case UCP_REQUEST_GET:
        return send_get(request);
    default:
        return send_atomic(request);
    }
}
