#include "handover.h"

#include "sideline.h"
#include "wireup.h"

#include <ucp/connect/connection.h>

/* The body of SELECT and ACCEPT: the fields of those greetings, and the sender's flags. */
typedef struct move {
    ucp_greeting_t fields;
    uint64_t flags;
} move_t;

_Static_assert(sizeof(move_t) <= sizeof(uct_note_t), "a move fits a note");

static ucp_note_t note_of(const ucp_peer_t *peer, ucp_note_type_t type,
                          const ucp_greeting_t *fields)
{
    move_t move = {*fields, ucp_wireup_own_flags(peer->worker)};
    ucp_note_t note = {.type = (uint8_t)type};

    memcpy(&note.body, &move, sizeof(move));
    return note;
}

static move_t move_of(const ucp_note_t *note)
{
    move_t move;

    memcpy(&move, &note->body, sizeof(move));
    return move;
}

/* It has already worked, so it comes first among its equals. */
bool ucp_handover_make_candidate(const ucp_peer_t *peer, ucp_candidate_t *candidate)
{
    const uct_conn_t *socket = ucp_sideline_socket(peer);
    const uct_device_t *device;

    if (socket == NULL || !socket->device->usable || peer->connection->socket_megabits == 0) {
        return false;
    }
    device = socket->device;
    *candidate = (ucp_candidate_t){
        .lane = device->transport->lane,
        .last_resort = device->address.flags & UCT_ADDRESS_LAST_RESORT,
        .megabits = ucs_min(device->address.megabits, peer->connection->socket_megabits),
        .is_socket = true,
        .device = device,
    };
    memcpy(candidate->remote_text, socket->remote, sizeof(candidate->remote_text));
    return true;
}

uct_conn_t *ucp_handover_probe(ucp_peer_t *peer)
{
    ucp_line_t *line = ucp_sideline_socket_line(peer);

    return line != NULL && !line->has_said_all &&
                   ucp_line_send_padded(line, &(ucp_note_t){.type = UCP_NOTE_PROBE})
               ? line->conn
               : NULL;
}

static ucp_candidate_t *candidate_under_way(const ucp_peer_t *peer)
{
    for (unsigned i = 0; i < peer->wireup.lanes.count; i++) {
        ucp_candidate_t *candidate = &peer->wireup.lanes.candidates[i];

        if (candidate->is_socket && candidate->attempt != NULL) {
            return candidate;
        }
    }
    return NULL;
}

static void fail_candidate(ucp_peer_t *peer, const char *why)
{
    ucp_candidate_t *candidate = candidate_under_way(peer);

    if (candidate != NULL) {
        ucp_candidate_explain(candidate, "%s", why);
        ucp_candidate_end(candidate, UCP_CANDIDATE_FAILED);
    }
}

void ucp_handover_cancel(ucp_peer_t *peer)
{
    fail_candidate(peer, "the listener's socket has closed");
}

void ucp_handover_select(ucp_peer_t *peer, const ucp_greeting_t *fields)
{
    ucp_note_t select = note_of(peer, UCP_NOTE_SELECT, fields);

    if (!ucp_line_send_last(ucp_sideline_socket_line(peer), &select)) {
        fail_candidate(peer, "out of memory");
    }
}

/* An echo may come when the race is over. */
static void take_echo(ucp_peer_t *peer)
{
    ucp_candidate_t *candidate = candidate_under_way(peer);

    if (candidate != NULL && candidate->state == UCP_CANDIDATE_TRYING) {
        candidate->state = UCP_CANDIDATE_PROVEN;
        candidate->ready_at = ucs_loop_now(&peer->worker->loop);
        ucp_dialler_run(&peer->wireup.lanes);
    }
}

static bool take_select(ucp_peer_t *peer, ucp_line_t *line, const ucp_note_t *note)
{
    move_t select = move_of(note);
    ucp_greeting_t fields;
    ucp_note_t accept;

    if (peer->connection->is_client || !line->conn->device->usable ||
        !ucp_wireup_judge_select(peer, &select.fields, &fields)) {
        return false;
    }
    /* The client has read nearly all that we wrote, so only a dying socket lacks the room. */
    accept = note_of(peer, UCP_NOTE_ACCEPT, &fields);
    if (!ucp_line_send_last(line, &accept) || line->backlog != NULL) {
        return false;
    }
    ucp_wireup_move_for_peer(peer, ucp_sideline_yield_socket(peer), &select.fields, &fields,
                             select.flags);
    return true;
}

static bool take_accept(ucp_peer_t *peer, const ucp_note_t *note)
{
    ucp_candidate_t *candidate = candidate_under_way(peer);
    move_t accept = move_of(note);

    if (candidate == NULL || candidate->state != UCP_CANDIDATE_SELECTED) {
        return false;
    }
    ucp_sideline_yield_socket(peer);
    candidate->attempt->handshake.in = accept.fields;
    candidate->attempt->handshake.peer_flags = accept.flags;
    peer->wireup.lanes.goal->accepted(candidate->attempt, NULL, 0);
    return true;
}

bool ucp_handover_noted(ucp_peer_t *peer, ucp_line_t *line, const ucp_note_t *note)
{
    switch (note->type) {
    case UCP_NOTE_PADDING:
        return true;
    case UCP_NOTE_PROBE:
        return ucp_line_send_padded(line, &(ucp_note_t){.type = UCP_NOTE_ECHO});
    case UCP_NOTE_ECHO:
        take_echo(peer);
        return true;
    case UCP_NOTE_SELECT:
        return take_select(peer, line, note);
    case UCP_NOTE_ACCEPT:
        return take_accept(peer, note);
    default:
        return false;
    }
}
