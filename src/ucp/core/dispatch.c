/* Which code takes which frame. */
#include "ep.h"

#include <ucp/proto/flow.h>
#include <ucp/rma/rkey.h>
#include <ucp/rma/rma.h>
#include <ucp/tag/tag.h>

/* The channel has already taken the acknowledgement, as it does from every frame. */
static void handle_ack(UCS_UNUSED ucp_peer_t *peer, UCS_UNUSED const ucp_any_frame_t *frame,
                       UCS_UNUSED const void *payload)
{
}

#define CONTROL(header, handler)                                                                   \
    {                                                                                              \
        .header_size = sizeof(header), .handle = (handler)                                         \
    }

#define COLLECTED(header, most, handler)                                                           \
    {                                                                                              \
        .header_size = sizeof(header), .payload_max = (most), .handle = (handler)                  \
    }

#define BULK(header, prefix, finish) SHORTCUT_BULK(header, prefix, finish, NULL)

#define SHORTCUT_BULK(header, prefix, finish, shortcut)                                            \
    {                                                                                              \
        .header_size = sizeof(header), .payload_max = UCP_FRAME_PAYLOAD_MAX,                       \
        .handle = prefix##_handle, .begin = prefix##_begin, .place = prefix##_place,               \
        .end = (finish), .take_run = (shortcut)                                                    \
    }

const ucp_frame_handler_t ucp_frame_handlers[UCP_FRAME_TYPE_COUNT] = {
    [UCP_FRAME_ACK] = CONTROL(ucp_frame_t, handle_ack),
    [UCP_FRAME_CREDIT] = CONTROL(ucp_credit_frame_t, ucp_flow_handle_credit),
    [UCP_FRAME_EP_ABORT] = CONTROL(ucp_frame_t, ucp_ep_handle_abort),

    [UCP_FRAME_TAG] = SHORTCUT_BULK(ucp_tag_frame_t, ucp_eager, ucp_eager_end, ucp_eager_take_run),
    [UCP_FRAME_TAG_SYNC] = BULK(ucp_tag_sync_frame_t, ucp_eager, ucp_eager_end),
    [UCP_FRAME_TAG_ANNOUNCE] = CONTROL(ucp_announce_frame_t, ucp_tag_handle_announce),
    [UCP_FRAME_TAG_PARKED] = CONTROL(ucp_announce_frame_t, ucp_tag_handle_announce),
    [UCP_FRAME_PARKED_FETCH] = CONTROL(ucp_id_frame_t, ucp_parked_handle_fetch),
    [UCP_FRAME_PARKED_DATA] =
        COLLECTED(ucp_id_frame_t, UCP_FRAME_PAYLOAD_SMALL, ucp_parked_handle_data),

    [UCP_FRAME_AM] = {.header_size = sizeof(ucp_am_frame_t),
                      .payload_max = UCP_AM_HEADER_MAX + UCP_FRAME_PAYLOAD_SMALL,
                      .handle = ucp_am_handle,
                      .take_run = ucp_am_take_run},
    [UCP_FRAME_AM_DATA] = BULK(ucp_frame_t, ucp_am_data, ucp_am_data_end),
    [UCP_FRAME_AM_ANNOUNCE] =
        COLLECTED(ucp_am_announce_frame_t, UCP_AM_HEADER_MAX, ucp_am_handle_announce),
    [UCP_FRAME_STREAM] = BULK(ucp_frame_t, ucp_stream_frame, ucp_stream_frame_end),

    [UCP_FRAME_RNDV_READY] = CONTROL(ucp_ready_frame_t, ucp_rendezvous_handle_ready),
    [UCP_FRAME_RNDV_DATA] = BULK(ucp_id_frame_t, ucp_rendezvous_data, ucp_rendezvous_data_end),
    [UCP_FRAME_RNDV_DONE] = CONTROL(ucp_id_frame_t, ucp_rendezvous_handle_done),
    [UCP_FRAME_RNDV_ABORT] = CONTROL(ucp_id_frame_t, ucp_rendezvous_handle_abort),
    [UCP_FRAME_RNDV_REFUSED] = CONTROL(ucp_reply_frame_t, ucp_rendezvous_handle_refused),

    [UCP_FRAME_PUT] = BULK(ucp_rma_frame_t, ucp_put_frame, NULL),
    [UCP_FRAME_GET] = CONTROL(ucp_get_frame_t, ucp_rma_handle_get),
    [UCP_FRAME_ATOMIC] = CONTROL(ucp_atomic_frame_t, ucp_rma_handle_atomic),
    [UCP_FRAME_RMA_REPLY] = BULK(ucp_reply_frame_t, ucp_rma_reply, ucp_rma_reply_end),
    [UCP_FRAME_RMA_REFUSED] = CONTROL(ucp_reply_frame_t, ucp_rma_handle_refused),
    [UCP_FRAME_ATTACH] = CONTROL(ucp_id_frame_t, ucp_rkey_handle_attach),
    [UCP_FRAME_ATTACH_REPLY] = CONTROL(ucp_id_frame_t, ucp_rkey_handle_attach_reply),
    [UCP_FRAME_KEY_ASK] = CONTROL(ucp_key_ask_frame_t, ucp_rma_handle_key_ask),
    [UCP_FRAME_KEY_GRANT] = CONTROL(ucp_key_grant_frame_t, ucp_rma_handle_key_grant),

    [UCP_FRAME_ADDRESS] = COLLECTED(ucp_frame_t, UCP_ADDRESS_SIZE_MAX, ucp_contact_handle_address),
    [UCP_FRAME_WATCH] = CONTROL(ucp_frame_t, ucp_contact_handle_watch),
    [UCP_FRAME_GOODBYE] = CONTROL(ucp_frame_t, ucp_contact_handle_goodbye),

    [UCP_FRAME_PIECE_ASK] = CONTROL(ucp_piece_ask_frame_t, ucp_piece_handle_ask),
    [UCP_FRAME_PIECE] = BULK(ucp_frame_t, ucp_piece, ucp_piece_end),
    [UCP_FRAME_PIECE_REFUSED] = CONTROL(ucp_reply_frame_t, ucp_piece_handle_refused),
    [UCP_FRAME_SOURCE_ASK] = CONTROL(ucp_source_ask_frame_t, ucp_rails_handle_stray),
    [UCP_FRAME_SOURCE_KEY] = CONTROL(ucp_source_key_frame_t, ucp_rails_handle_stray),
    [UCP_FRAME_PUT_OFFER] = CONTROL(ucp_put_offer_frame_t, ucp_rma_handle_put_offer),
    [UCP_FRAME_PUT_CANCEL] = CONTROL(ucp_id_frame_t, ucp_rma_handle_put_cancel),
    [UCP_FRAME_PUT_DONE] = CONTROL(ucp_id_frame_t, ucp_rma_handle_put_done),
    [UCP_FRAME_RAIL_INVITE] = CONTROL(ucp_frame_t, ucp_rails_handle_invite),
    [UCP_FRAME_RAIL_DROPPED] = CONTROL(ucp_id_frame_t, ucp_rails_handle_dropped),
    [UCP_FRAME_RAIL_EVICTED] = CONTROL(ucp_id_frame_t, ucp_rails_handle_evicted),

    [UCP_FRAME_GPU_PIECE_ASK] = CONTROL(ucp_gpu_piece_ask_frame_t, ucp_gpu_handle_piece_ask),
    [UCP_FRAME_GPU_PIECE] = BULK(ucp_gpu_piece_frame_t, ucp_gpu_piece, ucp_gpu_piece_end),
    [UCP_FRAME_GPU_SLOTS] = CONTROL(ucp_frame_t, ucp_gpu_handle_slots),
    [UCP_FRAME_GPU_TICKET_ASK] =
        COLLECTED(ucp_gpu_ticket_ask_frame_t, sizeof(uct_gpu_place_t), ucp_gpu_handle_ticket_ask),
    [UCP_FRAME_GPU_TICKET] =
        COLLECTED(ucp_gpu_ticket_frame_t, sizeof(uct_gpu_ticket_t), ucp_gpu_handle_ticket),
    [UCP_FRAME_GPU_FORGET] = CONTROL(ucp_id_frame_t, ucp_gpu_handle_forget),
};
