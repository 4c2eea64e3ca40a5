#include "sideline.h"

#include "handover.h"
#include "wireup.h"

#include <ucp/connect/connection.h>

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#include <sys/resource.h>

/* With no sign of a sideline after this, the lanes are told to manage without. */
#define PATIENCE (300 * UCS_MSEC)

/* A crowded listener may drop a caller that has already taken the line to be open. */
#define REDIALS_MAX 4

/* For dials after the first lane. A line that stalls for this long may be on the dead link. */
#define LINE_STALL_MAX  (150 * UCS_MSEC)
#define REDIAL_INTERVAL UCS_SEC
#define IDLE_TIME       (3 * UCS_SEC)

/* Tethers may take this fraction of the process's descriptors. */
#define DESCRIPTOR_SHARE 4

/* In shares of PEER_TIMEOUT: between looks at such a tether, and what it leaves the lane to show.
 */
#define SENT_LOOKS  32
#define SENT_MARGIN 16

/* When both sides dial, there are two lines for a moment. */
enum {
    DIALLED,
    ACCEPTED,
    LINE_COUNT
};

typedef struct ucp_sideline {
    ucp_dialler_t dialler;
    uint64_t dialled_at; /* 0 until then */
    unsigned redials;
    ucp_line_t *lines[LINE_COUNT];
    ucp_line_t *socket; /* the one of them that is a connection's own socket, or NULL */
    bool counted;       /* among the process's tethers */
    uint32_t tickets;
    LIST_HEAD(, ucp_attempt) asking;
    bool is_later;          /* it was last dialled when the channel had had a lane */
    ucs_timer_t sent_timer; /* runs while a tether may hold bytes that are not acknowledged */
    ucs_timer_t idle_timer; /* settles it once such dials have no more use for it */

    bool ping_open;
    uint64_t pinged_at;
    uint64_t excused_at;
} ucp_sideline_t;

static atomic_size_t tether_count;
static atomic_bool warned_of_tethers;

static uint64_t now_of(const ucp_peer_t *peer)
{
    return ucs_loop_now(&peer->worker->loop);
}

static ucp_line_t *tether_of(const ucp_sideline_t *sideline)
{
    for (unsigned i = 0; sideline != NULL && i < LINE_COUNT; i++) {
        if (ucp_line_is_tether(sideline->lines[i])) {
            return sideline->lines[i];
        }
    }
    return NULL;
}

static ucp_line_t *any_line(const ucp_sideline_t *sideline)
{
    return sideline->lines[DIALLED] != NULL ? sideline->lines[DIALLED] : sideline->lines[ACCEPTED];
}

bool ucp_sideline_is_open(const ucp_peer_t *peer)
{
    return peer->wireup.sideline != NULL && any_line(peer->wireup.sideline) != NULL;
}

bool ucp_sideline_is_tethered(const ucp_peer_t *peer)
{
    return tether_of(peer->wireup.sideline) != NULL;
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

static void keep_for_dials(ucp_sideline_t *sideline)
{
    if (sideline->dialler.peer->lane_serial != 0) {
        ucs_timer_start(&sideline->dialler.peer->worker->loop, &sideline->idle_timer, IDLE_TIME);
    }
}

/* Returns the line's connection, still open. */
static uct_conn_t *remove_line(ucp_sideline_t *sideline, ucp_line_t *line)
{
    sideline->lines[line == sideline->lines[DIALLED] ? DIALLED : ACCEPTED] = NULL;
    if (line == sideline->socket) {
        sideline->socket = NULL;
    }
    sideline->ping_open = false;
    end_questions(sideline, 0, NULL);
    if (sideline->counted && tether_of(sideline) == NULL) {
        sideline->counted = false;
        atomic_fetch_sub(&tether_count, 1);
    }
    return ucp_line_yield(line);
}

static void drop_line(ucp_sideline_t *sideline, ucp_line_t *line)
{
    if (line == sideline->socket) {
        ucp_handover_cancel(sideline->dialler.peer);
    }
    uct_conn_close(remove_line(sideline, line));
}

static void dismiss_line(ucp_sideline_t *sideline, ucp_line_t *line)
{
    if (line != NULL) {
        ucp_line_send(line, &(ucp_note_t){.type = UCP_NOTE_BYE});
        drop_line(sideline, line);
    }
}

void ucp_sideline_allow_dial(ucp_peer_t *peer)
{
    ucp_sideline_t *sideline = peer->wireup.sideline;

    if (sideline != NULL && any_line(sideline) == NULL) {
        ucp_dialler_stop(&sideline->dialler);
        ucp_wireup_free_candidates(&sideline->dialler);
        sideline->dialled_at = 0;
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
static void lose_line(ucp_line_t *line, ucs_status_t status)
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

/* A kernel probes only an idle connection. With bytes to send again, it tries for many minutes. */
static void watch_sent_bytes(ucp_sideline_t *sideline)
{
    ucp_worker_t *worker = sideline->dialler.peer->worker;

    if (!ucs_timer_running(&sideline->sent_timer)) {
        ucs_timer_start(&worker->loop, &sideline->sent_timer,
                        worker->context->settings.peer_timeout_ns / SENT_LOOKS);
    }
}

static void sent_timer_expired(ucs_timer_t *timer)
{
    ucp_sideline_t *sideline = ucs_container_of(timer, ucp_sideline_t, sent_timer);
    ucp_peer_t *peer = sideline->dialler.peer;
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;

    for (unsigned i = 0; i < LINE_COUNT; i++) {
        ucp_line_t *line = sideline->lines[i];

        if (!ucp_line_is_tether(line) || line->conn->ops->delivered(line->conn)) {
            continue;
        }
        watch_sent_bytes(sideline);
        if (line->conn->ops->silence(line->conn, now_of(peer)) >= timeout - timeout / SENT_MARGIN) {
            lose_line(line, UCS_ERR_ENDPOINT_TIMEOUT);
            return;
        }
    }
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

    watch_sent_bytes(sideline);
    if (note->type == UCP_NOTE_QUESTION) {
        keep_for_dials(sideline);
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
        lose_line(line, UCS_OK);
    }
}

static const ucp_line_events_t line_events = {.noted = line_noted, .failed = lose_line};

static bool count_tether(ucp_sideline_t *sideline)
{
    struct rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(RLIMIT_NOFILE, &descriptors);
    if (!sideline->counted &&
        atomic_load(&tether_count) < descriptors.rlim_cur / DESCRIPTOR_SHARE) {
        sideline->counted = true;
        atomic_fetch_add(&tether_count, 1);
    }
    if (!sideline->counted && !atomic_exchange(&warned_of_tethers, true)) {
        ucs_warn("%zu RDMA peers already hold a descriptor each (see ulimit -n); for further ones, "
                 "only PEER_TIMEOUT tells that their process has ended",
                 atomic_load(&tether_count));
    }
    return sideline->counted;
}

void ucp_sideline_settle(ucp_peer_t *peer)
{
    ucp_sideline_t *sideline = peer->wireup.sideline;
    bool wants_tether;

    if (sideline == NULL || peer->conn == NULL) {
        return;
    }
    ucs_timer_stop(&peer->worker->loop, &sideline->idle_timer);
    wants_tether =
        peer->conn->ops->probe != NULL && (tether_of(sideline) == NULL || count_tether(sideline));
    if (!wants_tether) {
        ucp_dialler_stop(&sideline->dialler);
    }
    for (unsigned i = 0; i < LINE_COUNT; i++) {
        if (!wants_tether || !ucp_line_is_tether(sideline->lines[i])) {
            dismiss_line(sideline, sideline->lines[i]);
        }
    }
    /* Of two tethers, the leader's stays. */
    if (sideline->lines[ACCEPTED] != NULL && !ucp_wireup_leads(peer)) {
        dismiss_line(sideline, sideline->lines[DIALLED]);
    }
}

static void idle_timer_expired(ucs_timer_t *timer)
{
    ucp_peer_t *peer = ucs_container_of(timer, ucp_sideline_t, idle_timer)->dialler.peer;

    ucp_sideline_settle(peer);
    ucp_peer_watch(peer, UCS_OK);
}

/* A line for a later dial must outlast it, whatever the lane of the moment needs. */
static void settle_new_line(ucp_sideline_t *sideline, bool is_later)
{
    if (is_later) {
        keep_for_dials(sideline);
    } else {
        ucp_sideline_settle(sideline->dialler.peer);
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
    dismiss_line(sideline, sideline->lines[DIALLED]);
    watch_sent_bytes(sideline);
    sideline->lines[DIALLED] = ucp_line_open(conn, &line_events, sideline);
    if (sideline->lines[DIALLED] == NULL) {
        uct_conn_close(conn);
    }
    settle_new_line(sideline, sideline->is_later);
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

static const ucp_dial_goal_t line_goal = {
    .select = select_line,
    .give_up = give_up,
    .assist = leave_unaided,
};

static ucp_sideline_t *sideline_for(ucp_peer_t *peer)
{
    ucp_sideline_t **sideline = &peer->wireup.sideline;

    if (*sideline == NULL && (*sideline = calloc(1, sizeof(**sideline))) != NULL) {
        ucp_dialler_init(&(*sideline)->dialler, peer, &line_goal);
        (*sideline)->idle_timer.expired = idle_timer_expired;
        (*sideline)->sent_timer.expired = sent_timer_expired;
    }
    return *sideline;
}

/* Whether the peer's kernel has taken a connection that its worker has yet to answer. */
/* When the latest call began that the peer's kernel has taken and its worker has not; or 0. */
static uint64_t taken_call_time(const ucp_sideline_t *sideline, uint64_t now)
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

static bool awaits_worker(const ucp_sideline_t *sideline, uint64_t now)
{
    return taken_call_time(sideline, now) != 0;
}

bool ucp_sideline_has_reached(const ucp_peer_t *peer)
{
    const ucp_sideline_t *sideline = peer->wireup.sideline;

    return sideline != NULL &&
           (any_line(sideline) != NULL || awaits_worker(sideline, now_of(peer)));
}

static bool is_coming(ucp_sideline_t *sideline)
{
    bool is_later = sideline->dialler.peer->lane_serial != 0;
    uint64_t now = now_of(sideline->dialler.peer);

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
    return sideline->dialler.running &&
           (now - sideline->dialled_at < PATIENCE || awaits_worker(sideline, now));
}

static void replace_line(ucp_sideline_t *sideline, ucp_line_t *line)
{
    dismiss_line(sideline, line);
    ucp_sideline_allow_dial(sideline->dialler.peer);
    ucp_peer_watch(sideline->dialler.peer, UCS_OK);
}

void ucp_sideline_note_outage(ucp_peer_t *peer, const uct_device_t *device)
{
    ucp_sideline_t *sideline = peer->wireup.sideline;

    for (unsigned i = 0; sideline != NULL && i < LINE_COUNT; i++) {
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

    keep_for_dials(sideline);
    while ((line = any_line(sideline)) != NULL && peer->lane_serial != 0 &&
           uct_conn_stall(line->conn, now_of(peer)) >= LINE_STALL_MAX) {
        replace_line(sideline, line);
    }
    return line;
}

void ucp_sideline_assist(ucp_attempt_t *attempt)
{
    ucp_sideline_t *sideline = sideline_for(attempt->dialler->peer);
    ucp_line_t *line = sideline != NULL ? working_line(sideline) : NULL;
    ucp_note_t note = {.type = UCP_NOTE_QUESTION, .lane = (uint8_t)attempt->candidate->lane};
    uct_conn_t *conn = attempt->handshake.conn;

    conn->unaided = line == NULL && (sideline == NULL || !is_coming(sideline));
    if (line == NULL || attempt->ticket != 0 || !conn->ops->question(conn, &note.body)) {
        return;
    }
    sideline->tickets = sideline->tickets % UINT32_MAX + 1; /* never 0 */
    note.ticket = sideline->tickets;
    watch_sent_bytes(sideline);
    if (ucp_line_send(line, &note)) {
        attempt->ticket = note.ticket;
        LIST_INSERT_HEAD(&sideline->asking, attempt, asking_link);
    } else {
        conn->ops->answered(conn, NULL);
    }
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

bool ucp_sideline_accept(ucp_peer_t *peer, uct_conn_t *conn, bool is_later)
{
    ucp_sideline_t *sideline = sideline_for(peer);
    ucp_line_t *line = sideline != NULL ? ucp_line_open(conn, &line_events, sideline) : NULL;

    if (line == NULL) {
        return false;
    }
    dismiss_line(sideline, sideline->lines[ACCEPTED]);
    sideline->lines[ACCEPTED] = line;
    settle_new_line(sideline, is_later);
    return true;
}

bool ucp_sideline_take_socket(ucp_peer_t *peer, uct_conn_t *socket)
{
    ucp_sideline_t *sideline = sideline_for(peer);
    ucp_line_t *line = sideline != NULL ? ucp_line_open(socket, &line_events, sideline) : NULL;

    if (line != NULL) {
        sideline->lines[peer->connection->is_client ? DIALLED : ACCEPTED] = line;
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
    return remove_line(peer->wireup.sideline, peer->wireup.sideline->socket);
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
    while (any_line(sideline) != NULL) {
        /* A peer that we merely cannot reach must not conclude that this process has ended. */
        if (peer->channel.error == UCS_ERR_ENDPOINT_TIMEOUT) {
            dismiss_line(sideline, any_line(sideline));
        } else {
            drop_line(sideline, any_line(sideline));
        }
    }
    free(sideline);
    peer->wireup.sideline = NULL;
}

/* A worker answers a ping within milliseconds. For a stopped one, only its kernel does. */
static bool is_stopped(ucp_sideline_t *sideline, uint64_t interval, uint64_t now)
{
    ucp_line_t *tether = tether_of(sideline);

    if (tether == NULL) {
        return awaits_worker(sideline, now);
    }
    if (now - sideline->pinged_at < interval) {
        return false;
    }
    if (sideline->ping_open) {
        return tether->conn->ops->delivered(tether->conn);
    }
    sideline->ping_open = ucp_line_send(tether, &(ucp_note_t){.type = UCP_NOTE_PING});
    sideline->pinged_at = now;
    watch_sent_bytes(sideline);
    return false;
}

uint64_t ucp_sideline_excuse(ucp_peer_t *peer, uint64_t silence)
{
    uint64_t interval = peer->worker->context->settings.peer_timeout_ns / 4;
    ucp_sideline_t *sideline = peer->wireup.sideline;
    uint64_t now = now_of(peer);

    if (sideline == NULL || silence < interval) {
        return silence;
    }
    /* A later call is soon given up and made anew, so it shows life only at its start. */
    if (sideline->is_later && tether_of(sideline) == NULL) {
        sideline->excused_at = ucs_max(sideline->excused_at, taken_call_time(sideline, now));
    } else if (is_stopped(sideline, interval, now)) {
        sideline->excused_at = now;
    }
    return ucs_min(silence, now - sideline->excused_at);
}
