#include "rail_shim.h"

#include "c_case.h"
#include "fake_lane.h"

#include <ucp/core/ep.h>
#include <ucp/rail/internal.h>
#include <ucp/rma/rkey.h>

#define FRAME(type, length) ucp_frame(UCP_FRAME_##type, 0, length)

typedef enum outcome {
    FATAL,
    SERVED,
    REFUSED,
    IGNORED
} outcome_t;

typedef enum place {
    ON_RAIL,
    ON_CHANNEL,
    AFTER_OFFER /* on the channel, once the target has asked there for the pieces of a put */
} place_t;

typedef struct forgery {
    const char *name;
    place_t place;
    outcome_t outcome;
    unsigned times;
    ucp_any_frame_t header;
} forgery_t;

static void leave_open(UCS_UNUSED uct_conn_t *conn)
{
}

static void feed(uct_conn_t *conn, const ucp_any_frame_t *header)
{
    static const char payload[UCP_PIECE_MAX];

    conn->events->received(conn, header,
                           ucp_frame_handlers[ucp_frame_type(&header->frame)].header_size);
    if (!conn->closed) {
        conn->events->received(conn, payload, ucp_frame_length(&header->frame));
    }
}

static outcome_t outcome_of(const ucp_peer_t *peer, fake_lane_t *rail)
{
    ucp_frame_t answer;

    if (peer->channel.error != UCS_OK) {
        return FATAL;
    }
    if (fake_lane_in_flight(rail) == 0) {
        return IGNORED;
    }
    memcpy(&answer, fake_lane_deliver(rail, sizeof(answer)), sizeof(answer));
    return ucp_frame_type(&answer) == UCP_FRAME_PIECE ? SERVED : REFUSED;
}

static outcome_t try_forgery(ucp_peer_t *peer, const forgery_t *forgery, ucp_any_frame_t offer)
{
    uct_conn_ops_t ops;
    outcome_t outcome;
    fake_lane_t rail;

    fake_lane_init(&rail, (uct_caps_t){.can_fail_alone = true});
    ops = *rail.conn.ops;
    ops.destroy = leave_open;
    rail.conn.ops = &ops;
    rail.conn.device = peer->conn->device;
    REQUIRE(!ucp_rails_accept(peer, &rail.conn, UCS_RAILS_MAX - 1));
    REQUIRE(ucp_rails_accept(peer, &rail.conn, 1));
    REQUIRE(!ucp_rails_accept(peer, &rail.conn, 1) && !rail.conn.closed);
    fake_lane_deliver(&rail, sizeof(ucp_frame_t));
    rail.room = forgery->times > 1 ? 0 : SIZE_MAX;

    if (forgery->place == AFTER_OFFER) {
        feed(peer->conn, &offer);
        ucp_rails_advance(peer);
        REQUIRE(ucp_channel_track(peer->rails.puller)->issued != 0);
    }
    for (unsigned i = 0; i < forgery->times; i++) {
        feed(forgery->place == ON_RAIL ? &rail.conn : peer->conn, &forgery->header);
    }
    /* What was asked for still comes, and must leave the region alone. */
    if (ucp_frame_type(&forgery->header.frame) == UCP_FRAME_PUT_CANCEL) {
        size_t length = ucp_channel_track(peer->rails.puller)->pieces[0].length;

        feed(peer->conn, &(ucp_any_frame_t){.frame = FRAME(PIECE, length)});
    }
    outcome = outcome_of(peer, &rail);

    /* The real forger knows nothing of what was fed, so the two cannot go on. */
    ucp_peer_break(peer, UCS_ERR_CANCELED, "the case is over");
    ucp_peer_end(peer);
    REQUIRE(rail.conn.closed);
    fake_lane_cleanup(&rail);
    return outcome;
}

static ucp_any_frame_t ask(ucp_source_t source, uint64_t offset, uint64_t length)
{
    return (ucp_any_frame_t){.piece_ask = {FRAME(PIECE_ASK, 0), source, offset, length}};
}

static ucp_any_frame_t offer(const ucp_window_t *window, uint64_t offset, uint64_t length)
{
    return (ucp_any_frame_t){
        .put_offer = {{FRAME(PUT_OFFER, 0), window->id, window->address + offset, length, 0}, 1}};
}

static bool forge(const rail_aim_t *aim, unsigned index, const char **name)
{
    const ucp_request_t *request = ucp_request_of(aim->send);
    const ucp_window_t *window = &aim->key->window;
    const ucp_source_t send = {.id = request->id, .kind = UCP_SOURCE_REQUEST};
    const ucp_source_t region = {window->id, window->address, window->length, UCP_SOURCE_REGION};
    const ucp_source_t filler = {.kind = UCP_SOURCE_FILLER};
    const uint64_t end = request->data.length;
    const forgery_t all[] = {
        {"the last byte of a send", ON_RAIL, SERVED, 1, ask(send, end - 1, 1)},
        {"a byte past a send", ON_RAIL, FATAL, 1, ask(send, end - 1, 2)},
        {"the same on the channel", ON_CHANNEL, FATAL, 1, ask(send, end - 1, 2)},
        {"an offset that wraps", ON_RAIL, FATAL, 1, ask(send, UINT64_MAX, 2)},
        {"an empty piece", ON_RAIL, FATAL, 1, ask(send, 0, 0)},
        {"a piece past any frame", ON_RAIL, FATAL, 1, ask(send, 0, UCP_PIECE_MAX + 1)},
        {"a piece of no send", ON_RAIL, REFUSED, 1, ask((ucp_source_t){.id = send.id + 1}, 0, 8)},
        {"a piece of no kind", ON_RAIL, FATAL, 1, ask((ucp_source_t){.kind = 9}, 0, 8)},
        {"a region without the right", ON_RAIL, REFUSED, 1, ask(region, 0, 8)},
        {"a piece past its get", ON_RAIL, FATAL, 1, ask(region, region.length, 8)},
        {"filler", ON_RAIL, SERVED, 1, ask(filler, 0, UCP_PIECE_PROBE)},
        {"too much filler", ON_RAIL, FATAL, 1, ask(filler, 0, UCP_PIECE_PROBE + 1)},
        {"a window, unread", ON_RAIL, IGNORED, 32, ask(send, 0, UCP_PIECE_MAX)},
        {"more than a window, unread", ON_RAIL, FATAL, 40, ask(send, 0, UCP_PIECE_MAX)},
        {"a key without a device",
         ON_RAIL,
         REFUSED,
         1,
         {.source_ask = {FRAME(SOURCE_ASK, 0), send, 1}}},

        {"a piece for the server", ON_RAIL, FATAL, 1, {.frame = FRAME(PIECE, 8)}},
        {"a key for the server", ON_RAIL, FATAL, 1, {.frame = FRAME(SOURCE_KEY, 0)}},
        {"a channel's frame", ON_RAIL, FATAL, 1, {.named = {FRAME(RNDV_DONE, 0), send.id}}},
        {"a channel's payload", ON_RAIL, FATAL, 1, {.frame = FRAME(STREAM, 8)}},
        {"a rail's frame", ON_CHANNEL, FATAL, 1, {.source_ask = {FRAME(SOURCE_ASK, 0), send, 1}}},

        {"a piece unasked", ON_CHANNEL, FATAL, 1, {.frame = FRAME(PIECE, 8)}},
        {"a refusal unasked", ON_CHANNEL, FATAL, 1, {.frame = FRAME(PIECE_REFUSED, 0)}},
        {"a piece that is too long", AFTER_OFFER, FATAL, 1, {.frame = FRAME(PIECE, UCP_PIECE_MAX)}},
        {"a piece that is too short", AFTER_OFFER, FATAL, 1, {.frame = FRAME(PIECE, 8)}},
        {"a put taken back", AFTER_OFFER, IGNORED, 2, {.named = {FRAME(PUT_CANCEL, 0), 1}}},
        {"the end of a put, for a send",
         ON_CHANNEL,
         IGNORED,
         1,
         {.named = {FRAME(PUT_DONE, 0), send.id}}},
        {"puts past their region", ON_CHANNEL, IGNORED, 99, offer(window, 1, window->length)},
        {"puts that wrap", ON_CHANNEL, IGNORED, 99, offer(window, 8, UINT64_MAX)},
        {"puts up to the limit", ON_CHANNEL, IGNORED, UCP_STRIPED_RMA_MAX, offer(window, 0, 8)},
        {"too many puts", ON_CHANNEL, FATAL, UCP_STRIPED_RMA_MAX + 1, offer(window, 0, 8)},
    };

    if (index >= ucs_array_size(all)) {
        return false;
    }
    *name = all[index].name;
    REQUIRE(send.id != 0);
    REQUIRE_EQ(try_forgery(aim->ep->peer, &all[index], offer(window, 0, window->length)),
               all[index].outcome);
    REQUIRE(request->result != UCS_OK);
    return true;
}

bool rail_shim_forge(const rail_aim_t *aim, unsigned index, const char **name)
{
    ucp_worker_t *worker = aim->ep->worker;
    bool exists;

    REQUIRE(ucp_worker_enter(worker));
    exists = forge(aim, index, name);
    if (worker->holds_regions_lock) {
        ucp_regions_unlock(worker);
    }
    ucp_worker_leave(worker);
    return exists;
}
