/* Getting a line for a dial's questions. */
#include "sideline_state.h"
#include "wireup.h"

#include <ucp/core/peer.h>

/* With no sign of a sideline after this, the lanes are told to manage without. */
#define PATIENCE (300 * UCS_MSEC)

/* For dials after the first lane. A line that stalls for this long may be on the dead link. */
#define LINE_STALL_MAX  (150 * UCS_MSEC)
#define REDIAL_INTERVAL UCS_SEC

void ucp_sideline_allow_dial(ucp_peer_t *peer)
{
    ucp_sideline_t *sideline = peer->wireup.sideline;

    if (sideline != NULL && ucp_sideline_any_line(sideline) == NULL) {
        ucp_dialler_stop(&sideline->dialler);
        ucp_wireup_free_candidates(&sideline->dialler);
        sideline->dialled_at = 0;
    }
}

/* TCP may have lost the race by no more than one packet. */
static void keep_dialling_for_tether(ucp_dialler_t *dialler)
{
    for (unsigned i = 0; i < dialler->count; i++) {
        if (dialler->candidates[i].device->transport->needs_sideline) {
            dialler->candidates[i].state = UCP_CANDIDATE_RULED_OUT;
        }
    }
    dialler->running = true;
}

static void select_line(ucp_dialler_t *dialler, ucp_candidate_t *candidate)
{
    ucp_sideline_t *sideline = ucs_container_of(dialler, ucp_sideline_t, dialler);
    ucp_greeting_t fields = {.incarnation = dialler->peer->wireup.incarnation,
                             .flags = sideline->is_later ? UCP_GREETS_LATER_DIAL : 0};
    ucp_peer_t *peer = dialler->peer;
    uct_conn_t *conn;

    /* The listener has read all that we wrote, so only a dying connection lacks the room. */
    if (!ucp_candidate_greet(candidate, UCP_GREETING_ASSIST, &fields)) {
        ucp_candidate_end(candidate, UCP_CANDIDATE_FAILED);
        return;
    }
    conn = ucp_candidate_take(candidate);
    if (candidate->device->transport->needs_sideline) {
        keep_dialling_for_tether(dialler);
    }
    ucp_sideline_dismiss(sideline, sideline->lines[UCP_LINE_DIALLED]);
    ucp_tether_watch_sent(sideline);
    sideline->lines[UCP_LINE_DIALLED] = ucp_line_open(conn, &ucp_sideline_events, sideline);
    if (sideline->lines[UCP_LINE_DIALLED] == NULL) {
        uct_conn_close(conn);
    }
    ucp_sideline_settle_new(sideline, sideline->is_later);
    ucp_dialler_run(&peer->wireup.lanes);
}

/* The lanes notice at their next step. */
static void give_up(UCS_UNUSED ucp_dialler_t *dialler)
{
}

static void leave_unaided(ucp_attempt_t *attempt)
{
    attempt->handshake.conn->unaided = true;
}

const ucp_dial_goal_t ucp_sideline_goal = {
    .select = select_line,
    .give_up = give_up,
    .assist = leave_unaided,
};

/* When the latest call began that the peer's kernel has taken and its worker has not; or 0. */
uint64_t ucp_sideline_taken_call_time(const ucp_sideline_t *sideline, uint64_t now)
{
    uint64_t time = 0;

    for (unsigned i = 0; i < sideline->dialler.count; i++) {
        const ucp_attempt_t *attempt = sideline->dialler.candidates[i].attempt;
        uct_conn_t *conn = attempt != NULL ? attempt->handshake.conn : NULL;

        if (conn != NULL && conn->reached && conn->ops->probe == NULL &&
            conn->ops->silence(conn, now) < PATIENCE) {
            time = ucs_max(time, sideline->dialler.candidates[i].started_at);
        }
    }
    return time;
}

bool ucp_sideline_has_reached(const ucp_peer_t *peer)
{
    const ucp_sideline_t *sideline = peer->wireup.sideline;

    return sideline != NULL &&
           (ucp_sideline_any_line(sideline) != NULL ||
            ucp_sideline_taken_call_time(sideline, ucs_loop_now(&peer->worker->loop)) != 0);
}

bool ucp_sideline_was_refused(const ucp_peer_t *peer)
{
    const ucp_sideline_t *sideline = peer->wireup.sideline;

    for (unsigned i = 0; sideline != NULL && i < sideline->dialler.count; i++) {
        if (sideline->is_later && sideline->dialler.candidates[i].refused) {
            return true;
        }
    }
    return false;
}

static bool is_coming(ucp_sideline_t *sideline)
{
    bool is_later = sideline->dialler.peer->lane_serial != 0;
    uint64_t now = ucs_loop_now(&sideline->dialler.peer->worker->loop);

    if (is_later && !sideline->dialler.running && now - sideline->dialled_at >= REDIAL_INTERVAL) {
        ucp_sideline_allow_dial(sideline->dialler.peer);
    }
    if (sideline->dialled_at == 0) {
        sideline->dialled_at = now;
        sideline->is_later = is_later;
        sideline->dialler.pace.wait_max = is_later ? UCP_RACE_HEAD_START : 0;
        if (ucp_wireup_make_sideline_candidates(&sideline->dialler)) {
            ucp_dialler_start(&sideline->dialler);
        }
    }
    return sideline->dialler.running && (now - sideline->dialled_at < PATIENCE ||
                                         ucp_sideline_taken_call_time(sideline, now) != 0);
}

static void replace_line(ucp_sideline_t *sideline, ucp_line_t *line)
{
    ucp_sideline_dismiss(sideline, line);
    ucp_sideline_allow_dial(sideline->dialler.peer);
    ucp_peer_watch(sideline->dialler.peer, UCS_OK);
}

void ucp_sideline_note_outage(ucp_peer_t *peer, const uct_device_t *device)
{
    ucp_sideline_t *sideline = peer->wireup.sideline;

    for (unsigned i = 0; sideline != NULL && i < UCP_LINE_COUNT; i++) {
        if (sideline->lines[i] != NULL && sideline->lines[i]->conn->device == device) {
            replace_line(sideline, sideline->lines[i]);
        }
    }
}

/* The line to ask on, or NULL. */
static ucp_line_t *working_line(ucp_sideline_t *sideline)
{
    const ucp_peer_t *peer = sideline->dialler.peer;
    ucp_line_t *line;

    ucp_sideline_keep_for_dials(sideline);
    while ((line = ucp_sideline_any_line(sideline)) != NULL && peer->lane_serial != 0 &&
           uct_conn_stall(line->conn, ucs_loop_now(&peer->worker->loop)) >= LINE_STALL_MAX) {
        replace_line(sideline, line);
    }
    return line;
}

void ucp_sideline_assist(ucp_attempt_t *attempt)
{
    ucp_sideline_t *sideline = ucp_sideline_for(attempt->dialler->peer);
    ucp_line_t *line = sideline != NULL ? working_line(sideline) : NULL;
    ucp_note_t note = {.type = UCP_NOTE_QUESTION, .lane = (uint8_t)attempt->candidate->lane};
    uct_conn_t *conn = attempt->handshake.conn;

    conn->unaided = line == NULL && (sideline == NULL || !is_coming(sideline));
    if (line == NULL || attempt->ticket != 0 || !conn->ops->question(conn, &note.body)) {
        return;
    }
    sideline->tickets = sideline->tickets % UINT32_MAX + 1; /* never 0 */
    note.ticket = sideline->tickets;
    ucp_tether_watch_sent(sideline);
    if (ucp_line_send(line, &note)) {
        attempt->ticket = note.ticket;
        LIST_INSERT_HEAD(&sideline->asking, attempt, asking_link);
    } else {
        conn->ops->answered(conn, NULL);
    }
}
