/* A sideline's lines, and the notes that arrive on them. */
#include "handover.h"
#include "sideline_state.h"
#include "wireup.h"

#include <ucp/connect/connection.h>

/* A crowded listener may drop a caller that has already taken the line to be open. */
#define REDIALS_MAX 4

/* How long a line outlasts the last question of a dial after the first lane. */
#define IDLE_TIME (3 * UCS_SEC)

ucp_line_t *ucp_sideline_any_line(const ucp_sideline_t *sideline)
{
    return sideline->lines[UCP_LINE_DIALLED] != NULL ? sideline->lines[UCP_LINE_DIALLED]
                                                     : sideline->lines[UCP_LINE_ACCEPTED];
}

bool ucp_sideline_is_open(const ucp_peer_t *peer)
{
    return peer->wireup.sideline != NULL && ucp_sideline_any_line(peer->wireup.sideline) != NULL;
}

/* Ends the question that has @a ticket. With no @a answer, ends them all as lost. */
static void end_questions(ucp_sideline_t *sideline, uint32_t ticket, const uct_note_t *answer)
{
    ucp_attempt_t *next;

    for (ucp_attempt_t *attempt = LIST_FIRST(&sideline->asking); attempt != NULL; attempt = next) {
        next = LIST_NEXT(attempt, asking_link);
        if (answer == NULL || attempt->ticket == ticket) {
            LIST_REMOVE(attempt, asking_link);
            attempt->ticket = 0;
            attempt->handshake.conn->ops->answered(attempt->handshake.conn, answer);
        }
    }
}

void ucp_sideline_keep_for_dials(ucp_sideline_t *sideline)
{
    if (sideline->dialler.peer->lane_serial != 0) {
        ucs_timer_start(&sideline->dialler.peer->worker->loop, &sideline->idle_timer, IDLE_TIME);
    }
}

/* Returns the line's connection, still open. */
static uct_conn_t *remove_line(ucp_sideline_t *sideline, ucp_line_t *line)
{
    sideline
        ->lines[line == sideline->lines[UCP_LINE_DIALLED] ? UCP_LINE_DIALLED : UCP_LINE_ACCEPTED] =
        NULL;
    if (line == sideline->socket) {
        sideline->socket = NULL;
    }
    sideline->ping_open = false;
    end_questions(sideline, 0, NULL);
    ucp_tether_uncount(sideline);
    return ucp_line_yield(line);
}

static void drop_line(ucp_sideline_t *sideline, ucp_line_t *line)
{
    if (line == sideline->socket) {
        ucp_handover_cancel(sideline->dialler.peer);
    }
    uct_conn_close(remove_line(sideline, line));
}

void ucp_sideline_dismiss(ucp_sideline_t *sideline, ucp_line_t *line)
{
    if (line != NULL) {
        ucp_line_send(line, &(ucp_note_t){.type = UCP_NOTE_BYE});
        drop_line(sideline, line);
    }
}

/*
 * Each end keeps a connection's socket until it has a lane. So its loss before that is the end,
 * unless the server has accepted a SELECT and that answer is still on its way.
 */
static void check_connection(ucp_peer_t *peer)
{
    if (peer->connection != NULL && !ucp_connection_is_established(peer->connection) &&
        !ucp_sideline_is_open(peer) && !ucp_wireup_has_selected(peer)) {
        ucp_wireup_peer_stop(peer);
        ucp_connection_fail(peer->connection, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    }
}

/* The peer may have ended on return. */
void ucp_sideline_lose(ucp_line_t *line, ucs_status_t status)
{
    ucp_sideline_t *sideline = line->owner;
    ucp_peer_t *peer = sideline->dialler.peer;
    bool was_tether = ucp_line_is_tether(line);

    drop_line(sideline, line);
    check_connection(peer);
    if (status != UCS_OK && peer->wireup.lanes.running && sideline->redials++ < REDIALS_MAX) {
        ucp_sideline_allow_dial(peer);
    }
    ucp_peer_watch(peer, was_tether ? status : UCS_OK);
    ucp_dialler_run(&peer->wireup.lanes);
    ucp_peer_forget_if_unused(peer);
}

static bool answer_question(ucp_worker_t *worker, ucp_line_t *line, const ucp_note_t *question)
{
    ucp_note_t answer = {.type = UCP_NOTE_ANSWER, .ticket = question->ticket};

    for (size_t i = 0; i < worker->wireup.devices.count; i++) {
        const uct_device_t *device = &worker->wireup.devices.devices[i];
        const uct_transport_t *transport = device->transport;

        if (device->usable && transport->needs_sideline &&
            uct_transport_pairs_with(transport, question->lane)) {
            transport->answer(ucp_wireup_iface(&worker->wireup, transport), &question->body,
                              &answer.body);
            return ucp_line_send(line, &answer);
        }
    }
    return false;
}

static void line_noted(ucp_line_t *line, const ucp_note_t *note)
{
    ucp_sideline_t *sideline = line->owner;
    ucp_peer_t *peer = sideline->dialler.peer;
    bool goes_on = true;

    ucp_tether_watch_sent(sideline);
    if (note->type == UCP_NOTE_QUESTION) {
        ucp_sideline_keep_for_dials(sideline);
        goes_on = answer_question(peer->worker, line, note);
    } else if (note->type == UCP_NOTE_ANSWER) {
        end_questions(sideline, note->ticket, &note->body);
    } else if (note->type == UCP_NOTE_PING) {
        goes_on = ucp_line_send(line, &(ucp_note_t){.type = UCP_NOTE_PONG});
    } else if (note->type == UCP_NOTE_PONG) {
        sideline->ping_open = false;
    } else {
        goes_on = line == sideline->socket && ucp_handover_noted(peer, line, note);
    }
    if (!goes_on) {
        ucp_sideline_lose(line, UCS_OK);
    }
}

const ucp_line_events_t ucp_sideline_events = {.noted = line_noted, .failed = ucp_sideline_lose};

static void idle_timer_expired(ucs_timer_t *timer)
{
    ucp_peer_t *peer = ucs_container_of(timer, ucp_sideline_t, idle_timer)->dialler.peer;

    ucp_sideline_settle(peer);
    ucp_peer_watch(peer, UCS_OK);
}

/* A line for a later dial must outlast it, whatever the lane of the moment needs. */
void ucp_sideline_settle_new(ucp_sideline_t *sideline, bool is_later)
{
    if (is_later) {
        ucp_sideline_keep_for_dials(sideline);
    } else {
        ucp_sideline_settle(sideline->dialler.peer);
    }
}

ucp_sideline_t *ucp_sideline_for(ucp_peer_t *peer)
{
    ucp_sideline_t **sideline = &peer->wireup.sideline;

    if (*sideline == NULL && (*sideline = calloc(1, sizeof(**sideline))) != NULL) {
        ucp_dialler_init(&(*sideline)->dialler, peer, &ucp_sideline_goal);
        (*sideline)->idle_timer.expired = idle_timer_expired;
        (*sideline)->sent_timer.expired = ucp_tether_sent_timer_expired;
    }
    return *sideline;
}

bool ucp_sideline_accept(ucp_peer_t *peer, uct_conn_t *conn, bool is_later)
{
    ucp_sideline_t *sideline = ucp_sideline_for(peer);
    ucp_line_t *line =
        sideline != NULL ? ucp_line_open(conn, &ucp_sideline_events, sideline) : NULL;

    if (line == NULL) {
        return false;
    }
    ucp_sideline_dismiss(sideline, sideline->lines[UCP_LINE_ACCEPTED]);
    sideline->lines[UCP_LINE_ACCEPTED] = line;
    ucp_sideline_settle_new(sideline, is_later);
    return true;
}

bool ucp_sideline_take_socket(ucp_peer_t *peer, uct_conn_t *socket)
{
    ucp_sideline_t *sideline = ucp_sideline_for(peer);
    ucp_line_t *line =
        sideline != NULL ? ucp_line_open(socket, &ucp_sideline_events, sideline) : NULL;

    if (line != NULL) {
        sideline->lines[peer->connection->is_client ? UCP_LINE_DIALLED : UCP_LINE_ACCEPTED] = line;
        sideline->socket = line;
    }
    return line != NULL;
}

ucp_line_t *ucp_sideline_socket_line(const ucp_peer_t *peer)
{
    return peer->wireup.sideline != NULL ? peer->wireup.sideline->socket : NULL;
}

uct_conn_t *ucp_sideline_socket(const ucp_peer_t *peer)
{
    const ucp_line_t *line = ucp_sideline_socket_line(peer);

    return line != NULL ? line->conn : NULL;
}

uct_conn_t *ucp_sideline_yield_socket(ucp_peer_t *peer)
{
    uct_conn_t *socket = remove_line(peer->wireup.sideline, peer->wireup.sideline->socket);

    uct_conn_set_aside(socket, false);
    return socket;
}

void ucp_sideline_close(ucp_peer_t *peer)
{
    ucp_sideline_t *sideline = peer->wireup.sideline;

    if (sideline == NULL) {
        return;
    }
    ucs_timer_stop(&peer->worker->loop, &sideline->idle_timer);
    ucs_timer_stop(&peer->worker->loop, &sideline->sent_timer);
    ucp_dialler_stop(&sideline->dialler);
    ucp_wireup_free_candidates(&sideline->dialler);
    while (ucp_sideline_any_line(sideline) != NULL) {
        /* A peer that we merely cannot reach must not conclude that this process has ended. */
        if (peer->channel.error == UCS_ERR_ENDPOINT_TIMEOUT) {
            ucp_sideline_dismiss(sideline, ucp_sideline_any_line(sideline));
        } else {
            drop_line(sideline, ucp_sideline_any_line(sideline));
        }
    }
    free(sideline);
    peer->wireup.sideline = NULL;
}
