/* Asking for pieces, and taking those that come as frames. Answers come in the order of asking. */
#include "internal.h"

/* Reads under way on one rail. The device's queue takes this many at once. */
#define READS_MAX 12

static void ask(ucp_channel_t *channel, const ucp_piece_t *piece)
{
    ucp_piece_ask_frame_t header = {
        .frame = ucp_frame(UCP_FRAME_PIECE_ASK, 0, 0),
        .source.kind = UCP_SOURCE_FILLER,
        .offset = piece->offset,
        .length = piece->length,
    };

    if (piece->job != NULL) {
        header.source = ucp_haul_of(piece->job)->order.source;
    }
    ucp_channel_queue(channel, &header.frame, sizeof(header), NULL);
}

/* Reads and frames can overtake each other, so a rail does one or the other at a time. */
static bool may_issue(const ucp_own_rail_t *own, ucp_piece_way_t way)
{
    unsigned issued = own->track->issued;

    if (way == UCP_PIECE_BY_READ) {
        return issued == 0 || (own->is_reading && issued < READS_MAX);
    }
    return way == UCP_PIECE_BY_FRAME && (issued == 0 || !own->is_reading);
}

static void issue_on_rail(ucp_own_rail_t *own)
{
    ucp_track_t *track = own->track;

    while (track->issued < track->count) {
        const ucp_piece_t *piece = &track->pieces[track->issued];
        ucp_piece_way_t way = ucp_read_prepare(own, piece);

        if (!may_issue(own, way)) {
            break;
        }
        if (way == UCP_PIECE_BY_FRAME) {
            ask(&own->rail.channel, piece);
        } else if (!ucp_read_start(own, piece)) {
            continue;
        }
        own->is_reading = way == UCP_PIECE_BY_READ;
        track->issued++;
    }
    /* The keys of later hauls are on their way meanwhile. */
    for (unsigned i = track->issued + 1; i < track->count; i++) {
        ucp_read_prepare(own, &track->pieces[i]);
    }
}

void ucp_pieces_issue(ucp_puller_t *puller)
{
    ucp_track_t *track = ucp_channel_track(puller);

    while (track->issued < track->count) {
        ask(&puller->peer->channel, &track->pieces[track->issued++]);
    }
    for (ucp_own_rail_t *own = puller->rails; own < puller->rails + UCS_RAILS_MAX; own++) {
        if (own->track->issued < own->track->count) {
            issue_on_rail(own);
            ucp_rail_flush(&own->rail);
        }
    }
}

static void note_progress(ucp_track_t *track, const ucp_channel_t *channel, uint64_t now)
{
    const ucp_partial_frame_t *partial = channel->partial;

    if (track->issued != 0 && channel->in_frame && partial->payload_received != 0 &&
        ucp_frame_type(&partial->header.frame) == UCP_FRAME_PIECE &&
        partial->payload_received < track->pieces[0].length) {
        ucp_track_note(track, partial->payload_received, now);
    }
}

void ucp_pieces_note_progress(ucp_puller_t *puller, uint64_t now)
{
    note_progress(ucp_channel_track(puller), &puller->peer->channel, now);
    for (ucp_own_rail_t *own = puller->rails; own < puller->rails + UCS_RAILS_MAX; own++) {
        note_progress(own->track, &own->rail.channel, now);
    }
}

/* The track whose first piece is being answered. NULL, with the peer broken, if there is none. */
static ucp_track_t *answered_track(ucp_peer_t *peer, size_t length)
{
    ucp_rail_t *rail = peer->rails.speaking;
    ucp_track_t *track = NULL;

    if (rail == NULL) {
        track = peer->rails.puller != NULL ? ucp_channel_track(peer->rails.puller) : NULL;
    } else if (!rail->is_served && !ucp_own_rail_of(rail)->is_reading) {
        track = ucp_own_rail_of(rail)->track;
    }
    if (track == NULL || track->issued == 0 || track->pieces[0].length != length) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent a piece that was not asked for");
        return NULL;
    }
    return track;
}

/* NULL if its bytes are to be discarded. */
static char *target_of(ucp_peer_t *peer, const ucp_piece_t *piece)
{
    ucp_haul_t *haul = ucp_haul_of(piece->job);
    char *sink;

    if (haul == NULL) {
        return NULL;
    }
    sink = ucp_haul_sink(peer, &haul->order);
    if (sink == NULL) {
        ucp_haul_end(peer, haul, UCS_ERR_INVALID_ADDR);
        return NULL;
    }
    return sink + piece->offset;
}

void ucp_piece_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    size_t length = ucp_frame_length(&frame->frame);
    ucp_track_t *track = answered_track(peer, length);
    char *target;

    if (track == NULL) {
        return;
    }
    target = target_of(peer, &track->pieces[0]);
    if (target != NULL) {
        ucs_copy(target, payload, length);
    }
    ucp_haul_finish_piece(peer, track, false);
}

bool ucp_piece_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    answered_track(peer, ucp_frame_length(&frame->frame));
    return true;
}

size_t ucp_piece_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset, void **target)
{
    size_t length = ucp_frame_length(&frame->frame);
    const ucp_track_t *track = answered_track(peer, length);
    char *start = track != NULL ? target_of(peer, &track->pieces[0]) : NULL;

    if (start == NULL) {
        return 0;
    }
    *target = start + offset;
    return length - offset;
}

void ucp_piece_end(ucp_peer_t *peer, const ucp_any_frame_t *frame)
{
    ucp_track_t *track = answered_track(peer, ucp_frame_length(&frame->frame));

    if (track != NULL) {
        ucp_haul_finish_piece(peer, track, false);
    }
}

void ucp_piece_handle_refused(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                              UCS_UNUSED const void *payload)
{
    ucp_track_t *track = answered_track(peer, frame->reply.length);
    ucp_haul_t *haul;
    ucs_status_t status = UCS_ERR_CANCELED;

    if (track == NULL) {
        return;
    }
    haul = ucp_haul_of(track->pieces[0].job);
    if (haul != NULL) {
        if (haul->order.source.kind == UCP_SOURCE_REGION) {
            status =
                frame->reply.status == UCS_ERR_REJECTED ? UCS_ERR_REJECTED : UCS_ERR_INVALID_ADDR;
        }
        ucp_haul_end(peer, haul, status);
    }
    ucp_haul_finish_piece(peer, track, true);
}
