/*
 * Large puts and gets on a lane whose device can do them. A key's first such use asks the target
 * to open the region to its device; if the target cannot, the key's accesses stay frames.
 */
#include "issue.h"
#include "rma.h"

static bool may_go_direct(const ucp_request_t *request)
{
    const ucp_rkey_t *key = request->rma.key;
    const ucp_peer_t *peer = request->peer;

    return request->data.length > UCP_FRAME_PAYLOAD_SMALL && request->data.offset == 0 &&
           ucp_data_is_flat(&request->data) && !(request->flags & UCP_REQUEST_FRAMED) &&
           ucp_rkey_belongs_to(key, peer) &&
           (peer->conn == NULL || peer->conn->ops->transfer != NULL);
}

static ucp_bulk_outcome_t ask_for_grant(ucp_request_t *request)
{
    const ucp_window_t *window = &request->rma.key->window;
    ucp_key_ask_frame_t header = {
        .frame = ucp_frame(UCP_FRAME_KEY_ASK, 0, 0),
        .region = window->id,
        .address = window->address,
        .length = window->length,
        .rights = window->rights,
    };

    if (request->flags & UCP_REQUEST_ASKING) {
        return UCP_BULK_WAITS;
    }
    if (request->id == 0 && !ucp_request_assign_id(request)) {
        return UCP_BULK_ISSUED;
    }
    request->flags |= UCP_REQUEST_ASKING;
    header.request_id = request->id;
    ucp_peer_reply(request->peer, &header.frame, sizeof(header), NULL);
    return UCP_BULK_WAITS;
}

ucp_bulk_outcome_t ucp_rma_issue_bulk(ucp_request_t *request)
{
    const ucp_key_grant_t *grant = &request->rma.key->grant;
    ucp_peer_t *peer = request->peer;
    ucp_ep_t *ep = request->ep;
    uct_transfer_t transfer;

    if (!may_go_direct(request)) {
        return UCP_BULK_BY_FRAMES;
    }
    if (peer->channel.lane == NULL) {
        return UCP_BULK_WAITS;
    }
    if (grant->lane_serial != peer->lane_serial) {
        return ask_for_grant(request);
    }
    if (!grant->is_given) {
        return UCP_BULK_BY_FRAMES;
    }
    if (peer->direct.count >= UCP_DIRECT_TRANSFERS_MAX || !ucp_rma_clear_fence(request)) {
        return UCP_BULK_WAITS;
    }

    transfer = (uct_transfer_t){
        .kind = request->kind == UCP_REQUEST_PUT ? UCT_TRANSFER_WRITE : UCT_TRANSFER_READ,
        .length = request->data.length,
        .remote = request->rma.address,
        .key = grant->key,
    };
    if (!ucp_direct_start(request, transfer)) {
        request->flags |= UCP_REQUEST_FRAMED;
        return UCP_BULK_BY_FRAMES;
    }
    ep->direct_count++;
    ep->direct_fence = request->fence;
    return UCP_BULK_ISSUED;
}

void ucp_rma_follow_direct_puts(ucp_ep_t *ep)
{
    if (ep->has_direct_puts) {
        ep->has_direct_puts = false;
        ucp_channel_queue_ack(&ep->peer->channel, false);
        ucp_rma_note_frame(ep);
    }
}

void ucp_rma_transferred(ucp_request_t *request)
{
    ucp_ep_t *ep = request->ep;

    ucp_rma_note_unframed(request->peer, request->kind, request->data.length);
    ep->has_direct_puts |= request->kind == UCP_REQUEST_PUT;
    if (--ep->direct_count == 0) {
        ucp_rma_follow_direct_puts(ep);
    }
    ucp_request_complete(request, UCS_OK);
}

void ucp_rma_handle_key_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                            UCS_UNUSED const void *payload)
{
    const ucp_key_ask_frame_t *ask = &frame->key_ask;
    ucp_region_t *region = ucp_region_find(peer->worker, ask->region);
    ucp_key_grant_frame_t grant = {
        .frame = ucp_frame(UCP_FRAME_KEY_GRANT, 0, 0),
        .request_id = ask->request_id,
        .epoch = peer->wireup.order.lane_epoch,
    };
    ucs_reason_t why;

    /* A key that disagrees with its region is left to frames, whose refusal harms nothing. */
    if (region != NULL && peer->conn->ops->expose != NULL && ask->length != 0 &&
        ucp_window_check(&region->window, ask->address, ask->length, ask->rights) == UCS_OK) {
        uct_memory_t memory = {0};

        grant.is_given = ucp_region_expose(region, peer, peer->conn, &memory, &why) == UCS_OK;
        grant.key = memory.key;
        peer->direct.has_keys |= grant.is_given;
        if (!grant.is_given && region->home == NULL) {
            ucp_direct_warn_of_copying(peer->worker, peer->conn, &why);
        }
    }
    ucp_peer_reply(peer, &grant.frame, sizeof(grant), NULL);
}

void ucp_rma_handle_key_grant(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                              UCS_UNUSED const void *payload)
{
    const ucp_key_grant_frame_t *grant = &frame->key_grant;
    ucp_request_t *request = ucp_request_find(peer, grant->request_id);

    if (request == NULL || !(request->flags & UCP_REQUEST_ASKING)) {
        return;
    }
    request->flags &= ~UCP_REQUEST_ASKING;
    /* One that was made for an earlier lane may be another device's, so the request asks again. */
    if (grant->epoch == peer->wireup.order.lane_epoch) {
        peer->direct.has_keys |= grant->is_given != 0;
        request->rma.key->grant = (ucp_key_grant_t){peer->lane_serial, grant->key, grant->is_given};
    }
}
