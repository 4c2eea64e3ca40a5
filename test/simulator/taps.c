/* Calls inside the library that pass through here unchanged, so that faults can be aimed. */
#include "faults.h"
#include "node.h"
#include "program.h"

#include <ucp/rail/internal.h>
#include <ucp/wireup/handshake.h>

#include <inttypes.h>

REPLACES(ucp_handshake_send);
REPLACES(ucp_channel_attach);
REPLACES(ucp_haul_finish_piece);

static const struct {
    const char *name;
    moment_t moment;
} greetings[] = {
    [UCP_GREETING_HELLO] = {"HELLO", MOMENT_HELLO},
    [UCP_GREETING_WELCOME] = {"WELCOME", MOMENT_WELCOME},
    [UCP_GREETING_SELECT] = {"SELECT", MOMENT_SELECT},
    [UCP_GREETING_ACCEPT] = {"ACCEPT", MOMENT_ACCEPT},
    [UCP_GREETING_DECLINE] = {"DECLINE", MOMENT_DECLINE},
    [UCP_GREETING_ASSIST] = {"ASSIST", MOMENT_HELLO},
    [UCP_GREETING_RETURN] = {"RETURN", MOMENT_SELECT},
    [UCP_GREETING_GONE] = {"GONE", MOMENT_DECLINE},
    [UCP_GREETING_RAIL] = {"RAIL", MOMENT_RAIL},
};

static void note_select(end_t *end)
{
    const end_t *rival = nodes[!end->side].selecting;

    world.covered[COVERED_CROSSED_SELECTS] += rival != NULL && rival->lane != NULL;
    end->selected_after = nodes[end->side].lane_count;
    nodes[end->side].selecting = end;
    nodes[end->side].greeted_at = world.now;
    programs_note_switch(2 * end->link->delay);
}

/* The epochs exist to keep a SELECT that arrives late from costing a lane that works. */
static void check_accept(const end_t *end)
{
    const end_t *lane = nodes[end->side].active;

    require(lane == NULL || lane->lane == NULL || !lane->knows_peer_moved ||
                lane->far->attached_as <= end->far->selected_after,
            "%c gave up %s for a stale SELECT on %s", side_name(end->side), lane->name, end->name);
}

ucs_status_t __wrap_ucp_handshake_send(ucp_handshake_t *handshake, ucp_greeting_type_t type,
                                       const ucp_greeting_t *fields, ucs_reason_t *why)
{
    end_t *end = lane_end(handshake->conn);
    moment_t moment;

    require(type < ucs_array_size(greetings), "greeting %d is not in the simulator's table", type);
    moment = greetings[type].moment;
    if (moment == MOMENT_SELECT || moment == MOMENT_ACCEPT) {
        trace(end->side, "%s: sends %s, epoch %" PRIu64 ", received %" PRIu64, end->name,
              greetings[type].name, fields->epoch, fields->received);
    } else {
        trace(end->side, "%s: sends %s", end->name, greetings[type].name);
    }
    faults_note(moment, end->side, end);

    if (moment == MOMENT_ACCEPT) {
        check_accept(end);
    }
    if (moment == MOMENT_SELECT) {
        note_select(end);
    } else if (moment == MOMENT_ACCEPT || moment == MOMENT_DECLINE) {
        world.covered[COVERED_STALE_SELECTS] += end->far->lane == NULL;
        world.covered[COVERED_DECLINES] += type == UCP_GREETING_DECLINE;
    }
    return __real_ucp_handshake_send(handshake, type, fields, why);
}

static void note_move(const ucp_channel_t *channel, end_t *end, uint64_t own_resume,
                      uint64_t peer_resume)
{
    node_t *node = &nodes[end->side];

    trace(end->side,
          "%s: has the channel; sends from %" PRIu64 " of %" PRIu64 ", gets from %" PRIu64
          " of %" PRIu64,
          end->name, own_resume, channel->written, peer_resume, channel->received);
    if (node->active != NULL) {
        /* The peer's flushes have counted those bytes, and it may not live to replay them. */
        require(node->active->left_unread_at != world.now,
                "%c left %s without taking what had arrived", side_name(end->side),
                node->active->name);
        cover(MOVES);
        world.covered[COVERED_MOVES_ACROSS_KINDS] +=
            node->active->link->is_rdma != end->link->is_rdma;
        world.covered[COVERED_MID_FRAME_RESUMES] += channel->in_frame;
        world.covered[COVERED_SKIPS] += peer_resume < channel->received;
    }
    if (own_resume < channel->written) {
        cover(REPLAYS);
        faults_note(MOMENT_REPLAY, end->side, end);
    }
    end->attached_as = ++node->lane_count;
    end->knows_peer_moved = end->far->attached_as != 0;
    node->active = end;
    node->selecting = NULL;
}

void __wrap_ucp_channel_attach(ucp_channel_t *channel, uct_conn_t *lane, uint64_t own_resume,
                               uint64_t peer_resume)
{
    end_t *end = lane_end(lane);

    end->is_rail = channel != &channel->peer->channel;
    if (!end->is_rail) {
        note_move(channel, end, own_resume, peer_resume);
    }
    __real_ucp_channel_attach(channel, lane, own_resume, peer_resume);
}

void __wrap_ucp_haul_finish_piece(ucp_peer_t *peer, ucp_track_t *track, bool is_void)
{
    if (track == ucp_channel_track(peer->rails.puller)) {
        cover(CHANNEL_PIECES);
    } else {
        cover(RAIL_PIECES);
    }
    __real_ucp_haul_finish_piece(peer, track, is_void);
}
