/*
 * Large puts and gets that are pulled: over rails, or to or from GPU memory. A get pulls from the
 * region. A put is offered, in the channel's order, and the target pulls it: so it is complete only
 * once it is applied.
 *
 * For fences, both count among their endpoint's direct transfers.
 */
#include "issue.h"
#include "rma.h"

#include <ucs/debug/log.h>

static void count_in(ucp_request_t *request)
{
    ucp_request_dequeue(request);
    request->ep->direct_count++;
    request->ep->direct_fence = request->fence;
}

static ucp_bulk_outcome_t offer_put(ucp_request_t *put)
{
    ucp_peer_t *peer = put->peer;
    ucp_put_offer_frame_t header = {
        .rma = ucp_rma_frame(UCP_FRAME_PUT_OFFER, put->ep, 0, put->rma.key, put->rma.address,
                             put->data.length),
    };

    if (peer->rails.puts_out == UCP_STRIPED_RMA_MAX || !ucp_channel_has_room(&peer->channel)) {
        return UCP_BULK_WAITS;
    }
    if (put->id == 0 && !ucp_request_assign_id(put)) {
        return UCP_BULK_ISSUED;
    }
    header.request_id = put->id;
    header.rma.offset = ucp_data_is_gpu(&put->data) ? UCP_OFFER_IN_GPU : 0;
    put->flags |= UCP_REQUEST_STRIPED;
    peer->rails.puts_out++;
    count_in(put);
    ucp_peer_reply(peer, &header.rma.frame, sizeof(header), NULL);
    return UCP_BULK_ISSUED;
}

static void end_get(ucp_peer_t *peer, const ucp_haul_order_t *order, ucs_status_t status)
{
    if (status != UCS_OK) {
        ucp_rma_note_refusal(peer, order->request->ep, order->request, status);
    }
    ucp_request_complete(order->request, status);
}

static ucp_bulk_outcome_t start_get(ucp_request_t *get)
{
    ucp_haul_order_t order = {
        .source = {get->rma.key->window.id, get->rma.address, get->data.length, UCP_SOURCE_REGION},
        .length = get->data.length,
        .request = get,
        .ended = end_get,
    };

    if (get->peer->rails.gets == UCP_STRIPED_RMA_MAX || !ucp_rma_clear_fence(get)) {
        return UCP_BULK_WAITS;
    }
    if (!(ucp_request_involves_gpu(get)
              ? ucp_gpu_pull(get->peer, &order, ucp_data_gpu_home(&get->data), get->rma.key->is_gpu)
              : ucp_haul_start(get->peer, &order))) {
        return UCP_BULK_BY_FRAMES;
    }
    get->flags |= UCP_REQUEST_STRIPED;
    get->peer->rails.gets++;
    count_in(get);
    return UCP_BULK_ISSUED;
}

ucp_bulk_outcome_t ucp_rma_issue_striped(ucp_request_t *request)
{
    if (request->data.offset != 0 || !ucp_data_is_contiguous(&request->data) ||
        (request->flags & UCP_REQUEST_FRAMED)) {
        return UCP_BULK_BY_FRAMES;
    }
    if (request->kind == UCP_REQUEST_PUT) {
        return ucp_rails_would_be_pulled(request->peer) ? offer_put(request) : UCP_BULK_BY_FRAMES;
    }
    return ucp_rails_would_pull(request->peer) ? start_get(request) : UCP_BULK_BY_FRAMES;
}

ucp_bulk_outcome_t ucp_rma_issue_gpu_pull(ucp_request_t *request)
{
    if (request->data.length <= UCP_FRAME_PAYLOAD_SMALL || request->data.offset != 0 ||
        !ucp_data_is_flat(&request->data)) {
        return UCP_BULK_BY_FRAMES;
    }
    if (request->peer->lane_serial == 0) {
        return UCP_BULK_WAITS;
    }
    if (!request->peer->wireup.takes_gpu_frames) {
        return UCP_BULK_BY_FRAMES;
    }
    return request->kind == UCP_REQUEST_PUT ? offer_put(request) : start_get(request);
}

void ucp_rma_withdraw_striped(ucp_request_t *request)
{
    ucp_peer_t *peer = request->peer;

    if (request->kind == UCP_REQUEST_GET) {
        peer->rails.gets--;
    } else {
        peer->rails.puts_out--;
        /* It precedes the news of a forced close, on which the target may reuse its memory. */
        if (request->rma.answered == 0) {
            if (request->flags & UCP_REQUEST_GPU_PULLED) {
                ucp_peer_revoke(peer);
            }
            ucp_peer_reply_id(peer, UCP_FRAME_PUT_CANCEL, request->id);
        }
    }
    if (--request->ep->direct_count == 0) {
        ucp_rma_follow_direct_puts(request->ep);
    }
}

void ucp_rma_handle_put_done(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                             UCS_UNUSED const void *payload)
{
    ucp_request_t *put = ucp_request_find(peer, frame->named.id);

    peer->rails.has_put |= put == NULL || !ucp_request_involves_gpu(put);
    ucp_rails_close_loans(peer, frame->named.id);
    if (put != NULL && put->kind == UCP_REQUEST_PUT && (put->flags & UCP_REQUEST_STRIPED)) {
        put->rma.answered = put->data.length;
        ucp_request_complete(put, UCS_OK);
    }
}

/* The target's side. As for a put in frames, it is the next flush that reports a refusal. */

static void end_put(ucp_peer_t *peer, const ucp_haul_order_t *order, ucs_status_t status)
{
    ucp_reply_frame_t refusal = {
        .frame = ucp_frame(UCP_FRAME_RMA_REFUSED, order->endpoint, 0),
        .status = status,
    };

    peer->rails.puts_in--;
    if (status != UCS_OK && status != UCS_ERR_CANCELED) {
        ucp_peer_reply(peer, &refusal.frame, sizeof(refusal), NULL);
    }
    ucp_peer_reply_id(peer, UCP_FRAME_PUT_DONE, order->source.id);
}

static bool start_pull(ucp_peer_t *peer, const ucp_haul_order_t *order, const ucp_region_t *region,
                       bool is_from_gpu)
{
    if (is_from_gpu || region->home != NULL) {
        return ucp_gpu_pull(peer, order, region->home, is_from_gpu);
    }
    ucp_rails_would_pull(peer);
    return ucp_haul_start(peer, order);
}

void ucp_rma_handle_put_offer(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                              UCS_UNUSED const void *payload)
{
    const ucp_rma_frame_t *put = &frame->put_offer.rma;
    const ucp_region_t *region = ucp_region_find(peer->worker, put->region);
    ucs_status_t status = UCS_ERR_INVALID_ADDR;
    ucp_haul_order_t order = {
        .source = {.id = frame->put_offer.request_id, .kind = UCP_SOURCE_REQUEST},
        .length = put->extent,
        .region = put->region,
        .address = put->address,
        .endpoint = put->frame.endpoint,
        .ended = end_put,
    };

    if (++peer->rails.puts_in > UCP_STRIPED_RMA_MAX) {
        ucp_peer_break(peer, UCS_ERR_EXCEEDS_LIMIT, "the peer offered more than %d puts at once",
                       UCP_STRIPED_RMA_MAX);
        return;
    }
    if (region != NULL && put->extent != 0) {
        status = ucp_window_check(&region->window, put->address, put->extent, UCP_RIGHT_WRITE);
    }
    if (status == UCS_OK && region->home != NULL && !peer->wireup.takes_gpu_frames) {
        status = ucs_refuse(UCS_ERR_UNSUPPORTED, "a peer of an earlier release cannot stripe a put "
                                                 "to GPU memory; give it MAX_RNDV_RAILS=1");
    }
    if (status != UCS_OK) {
        end_put(peer, &order, status);
        return;
    }
    if (!start_pull(peer, &order, region, put->offset & UCP_OFFER_IN_GPU)) {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for an incoming put");
    }
}

void ucp_rma_handle_put_cancel(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                               UCS_UNUSED const void *payload)
{
    ucp_haul_cancel_put(peer, frame->named.id);
    if (peer->gpu != NULL) {
        ucp_gpu_cancel_put(peer, frame->named.id);
    }
}
