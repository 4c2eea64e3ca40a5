#include "handover.h"
#include "sideline.h"
#include "wireup.h"

#include <ucp/core/peer.h>

/* Dials in one worker that nothing has answered yet. Further ones wait. */
#define UNANSWERED_DIALS_MAX 256

/* A listener drops a caller when it is crowded or we were slow, so a drop is tried again. */
#define TRIES_MAX   5
#define RETRY_DELAY UCS_MSEC /* doubled by each try */

#define POLL_INTERVAL (50 * UCS_MSEC)

static uint64_t now_of(const ucp_peer_t *peer)
{
    return ucs_loop_now(&peer->worker->loop);
}

static void stop_counting(ucp_attempt_t *attempt)
{
    attempt->dialler->peer->worker->wireup.unanswered_dials -= attempt->counted;
    attempt->counted = false;
}

void ucp_candidate_end(ucp_candidate_t *candidate, ucp_candidate_state_t state)
{
    ucp_attempt_t *attempt = candidate->attempt;

    if (attempt != NULL) {
        stop_counting(attempt);
        if (attempt->ticket != 0) {
            LIST_REMOVE(attempt, asking_link);
        }
        if (attempt->handshake.conn != NULL && !candidate->is_socket) {
            uct_conn_close(attempt->handshake.conn);
        }
        free(attempt);
        candidate->attempt = NULL;
    }
    candidate->state = state;
    if (state != UCP_CANDIDATE_RETRYING) {
        candidate->tries = 0;
    }
    if (state == UCP_CANDIDATE_FAILED || state == UCP_CANDIDATE_ACTIVE) {
        candidate->has_failed = state == UCP_CANDIDATE_FAILED;
    }
}

uct_conn_t *ucp_candidate_take(ucp_candidate_t *candidate)
{
    ucp_dialler_t *dialler = candidate->attempt->dialler;
    uct_conn_t *conn = candidate->attempt->handshake.conn;

    candidate->attempt->handshake.conn = NULL;
    ucp_candidate_end(candidate, UCP_CANDIDATE_ACTIVE);
    ucp_dialler_stop(dialler);
    return conn;
}

void ucp_candidate_reject(ucp_candidate_t *candidate, const char *why)
{
    const char *outage = candidate->device->outage;

    ucp_candidate_explain(candidate, "%s", outage != NULL ? outage : why);
    ucp_candidate_end(candidate, UCP_CANDIDATE_FAILED);
}

void ucp_candidate_retry(ucp_peer_t *peer, ucp_candidate_t *candidate, uint64_t delay,
                         const char *why)
{
    ucp_candidate_explain(candidate, "%s", why);
    ucp_candidate_end(candidate, UCP_CANDIDATE_RETRYING);
    candidate->ready_at = now_of(peer) + delay;
}

void ucp_dialler_stop(ucp_dialler_t *dialler)
{
    dialler->running = false;
    ucs_timer_stop(&dialler->peer->worker->loop, &dialler->timer);
    for (unsigned i = 0; i < dialler->count; i++) {
        ucp_candidate_t *candidate = &dialler->candidates[i];

        if (ucp_candidate_is_under_way(candidate)) {
            ucp_candidate_end(candidate, UCP_CANDIDATE_UNTRIED);
        }
    }
}

void ucp_dialler_revive(ucp_dialler_t *dialler)
{
    for (unsigned i = 0; i < dialler->count - dialler->excluded; i++) {
        ucp_candidate_t *candidate = &dialler->candidates[i];
        bool is_memory = candidate->device->address.flags & UCT_ADDRESS_HOST_ONLY;

        if (is_memory && candidate->state == UCP_CANDIDATE_UNTRIED) {
            ucp_candidate_explain(candidate, "traffic does not move here from a network");
            candidate->state = UCP_CANDIDATE_RULED_OUT;
        } else if (!is_memory && candidate->state == UCP_CANDIDATE_FAILED) {
            candidate->state = UCP_CANDIDATE_UNTRIED;
            candidate->unmarked = false;
        }
    }
}

static void attempt_received(uct_conn_t *conn, const void *data, size_t length)
{
    ucp_attempt_t *attempt = conn->owner;
    ucp_candidate_t *candidate = attempt->candidate;
    bool selected = candidate->state == UCP_CANDIDATE_SELECTED;
    ucp_dialler_t *dialler = attempt->dialler;
    const char *rest = data;
    ucs_status_t status;
    ucs_reason_t why;
    unsigned type;

    status = ucp_handshake_receive(&attempt->handshake, &rest, &length, &why);
    if (status == UCS_INPROGRESS) {
        return;
    }
    type = attempt->handshake.in.type;

    if (status != UCS_OK) {
        ucp_candidate_reject(candidate, why.text);
    } else if (selected && type == UCP_GREETING_ACCEPT) {
        dialler->goal->accepted(attempt, rest, length);
        return;
    } else if (selected && type == UCP_GREETING_GONE) {
        ucp_wireup_drain_lane(dialler->peer);
        ucp_failover_take_abandonment(dialler->peer, "the peer has given up on us");
        ucp_dialler_stop(dialler);
    } else if (selected && type == UCP_GREETING_DECLINE) {
        /* Most often the peer's own SELECT is on its way. Try again in case that never arrives. */
        ucp_candidate_retry(dialler->peer, candidate, POLL_INTERVAL,
                            "the peer has chosen another connection");
        candidate->started_at = now_of(dialler->peer);
    } else if (candidate->state == UCP_CANDIDATE_TRYING && type == UCP_GREETING_WELCOME &&
               length == 0) {
        candidate->state = UCP_CANDIDATE_PROVEN;
        candidate->refused = false;
        ucp_rescue_note_life(dialler->peer);
        dialler->peer->wireup.welcomed_at = now_of(dialler->peer);
        candidate->ready_at = now_of(dialler->peer);
    } else {
        ucp_candidate_reject(candidate, "the peer broke the order of the handshake");
    }
    ucp_dialler_run(dialler);
}

static void attempt_writable(uct_conn_t *conn)
{
    ucp_attempt_t *attempt = conn->owner;

    ucp_handshake_flush(&attempt->handshake);
    ucp_dialler_run(attempt->dialler);
}

static void attempt_failed(uct_conn_t *conn, ucs_status_t status, const ucs_reason_t *why)
{
    ucp_attempt_t *attempt = conn->owner;
    ucp_candidate_t *candidate = attempt->candidate;
    ucp_dialler_t *dialler = attempt->dialler;

    if (status == UCT_ERR_MARKING && !candidate->unmarked) {
        candidate->unmarked = true;
        ucp_candidate_retry(dialler->peer, candidate, 0, why->text);
    } else if (status != UCS_ERR_CONNECTION_RESET) {
        candidate->refused = conn->refused;
        ucp_candidate_reject(candidate, why->text);
    } else if (ucp_candidate_loses_large_packets(candidate) ||
               (conn->outlook == UCT_OUTLOOK_HOPELESS && conn->trouble != NULL)) {
        ucp_candidate_give_up(candidate); /* the listener has tired of waiting for what is lost */
    } else if (candidate->tries < TRIES_MAX) {
        ucp_candidate_retry(dialler->peer, candidate, RETRY_DELAY << candidate->tries, why->text);
    } else if (ucp_candidate_waited_for_answer(candidate)) {
        ucp_candidate_reject(candidate, "it connected, but the peer's full-size answer never came "
                                        "(check the MTU on the way back)");
    } else {
        candidate->refused = true;
        ucp_candidate_reject(
            candidate, "the other end keeps dropping the handshake: it is another process, or "
                       "cannot take the connection (its LOG_LEVEL=info says why)");
    }
    ucp_dialler_run(dialler);
}

static const uct_conn_events_t attempt_events = {
    .received = attempt_received,
    .writable = attempt_writable,
    .failed = attempt_failed,
};

bool ucp_candidate_greet(ucp_candidate_t *candidate, ucp_greeting_type_t type,
                         const ucp_greeting_t *fields)
{
    ucs_status_t status;
    ucs_reason_t why;

    status = ucp_handshake_send(&candidate->attempt->handshake, type, fields, &why);
    if (UCS_STATUS_IS_ERR(status)) {
        ucp_candidate_reject(candidate, why.text);
    }
    return status == UCS_OK;
}

static void dial_failed(ucp_peer_t *peer, ucp_candidate_t *candidate, ucs_status_t status,
                        const char *why)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;

    if ((status == UCS_ERR_BUSY || status == UCS_ERR_NO_RESOURCE) &&
        now_of(peer) - candidate->started_at < timeout) {
        candidate->reached = status == UCS_ERR_BUSY;
        ucp_candidate_retry(peer, candidate, UCP_RACE_HEAD_START, why);
        return;
    }
    ucp_candidate_reject(candidate, why);
    if (status == UCS_ERR_NO_DEVICE) {
        candidate->state = UCP_CANDIDATE_RULED_OUT;
        candidate->has_failed = false;
    }
}

static ucs_status_t open_path(ucp_peer_t *peer, const ucp_candidate_t *candidate, uct_conn_t **conn,
                              ucs_reason_t *why)
{
    const uct_transport_t *transport = candidate->device->transport;

    if (!candidate->is_socket) {
        return transport->dial(ucp_wireup_iface(&peer->worker->wireup, transport),
                               candidate->device, candidate->remote, peer->wireup.proximity, conn,
                               why);
    }
    *conn = ucp_handover_probe(peer);
    return *conn != NULL
               ? UCS_OK
               : ucs_reason_set(why, UCS_ERR_UNREACHABLE, "the listener's socket has closed");
}

static void dial(ucp_dialler_t *dialler, ucp_candidate_t *candidate)
{
    ucp_peer_t *peer = dialler->peer;
    ucp_worker_wireup_t *local = &peer->worker->wireup;
    ucp_attempt_t *attempt = calloc(1, sizeof(*attempt));
    ucp_greeting_t hello = {.flags = ucp_wireup_own_flags(peer->worker) |
                                     (peer->wireup.has_lent_secret ? UCP_GREETS_LENT_SECRET : 0)};
    ucs_reason_t why = {"out of memory"};
    ucs_status_t status = UCS_ERR_NO_MEMORY;
    uct_conn_t *conn;

    candidate->is_suspect |= candidate->device->outage != NULL;
    if (attempt != NULL) {
        status = open_path(peer, candidate, &conn, &why);
    }
    /* Waiting to dial uses up the head start, or a lasting hitch would block all other paths. */
    if (status == UCS_OK || candidate->state == UCP_CANDIDATE_UNTRIED) {
        candidate->started_at = now_of(peer);
    }
    if (status != UCS_OK) {
        free(attempt);
        dial_failed(peer, candidate, status, why.text);
        return;
    }

    *attempt = (ucp_attempt_t){
        .handshake = {.conn = conn,
                      .secret = peer->wireup.secret,
                      .own_id = peer->wireup.own_id,
                      .peer_id = peer->wireup.remote_id},
        .dialler = dialler,
        .candidate = candidate,
        .counted = true,
    };
    local->unanswered_dials++;
    candidate->attempt = attempt;
    candidate->state = UCP_CANDIDATE_TRYING;
    candidate->tries++;
    if (!candidate->is_socket) {
        conn->owner = attempt;
        conn->events = &attempt_events;
        conn->unmarked = candidate->unmarked;
        ucp_candidate_greet(candidate, UCP_GREETING_HELLO, &hello);
    }
}

static void note_answers(ucp_dialler_t *dialler)
{
    for (unsigned i = 0; i < dialler->count; i++) {
        ucp_candidate_t *candidate = &dialler->candidates[i];
        uct_conn_t *conn;

        if (candidate->attempt == NULL) {
            continue;
        }
        conn = candidate->attempt->handshake.conn;
        if (conn->ops->question != NULL) {
            dialler->goal->assist(candidate->attempt);
        }
        candidate->reached = conn->reached;
        candidate->outlook = conn->outlook;
        /* Or a few stopped peers would use up the worker's dials. */
        if (candidate->reached ||
            (candidate->attempt->counted && ucp_sideline_has_reached(dialler->peer))) {
            stop_counting(candidate->attempt);
        }
    }
}

/* The dials that wait for a sideline must not keep that very sideline from being dialled. */
static bool may_dial(const ucp_dialler_t *dialler)
{
    for (unsigned i = 0; i < dialler->peer->wireup.lanes.count; i++) {
        const ucp_attempt_t *attempt = dialler->peer->wireup.lanes.candidates[i].attempt;

        if (attempt != NULL && attempt->handshake.conn->ops->question != NULL) {
            return true;
        }
    }
    return dialler->peer->worker->wireup.unanswered_dials < UNANSWERED_DIALS_MAX;
}

/*
 * When a link fails under thousands of peers, their dials on it use up the budget. Each may still
 * try one other path at a time.
 */
static bool may_rescue(const ucp_dialler_t *dialler, const ucp_candidate_t *candidate)
{
    for (unsigned i = 0; i < dialler->count; i++) {
        const ucp_candidate_t *other = &dialler->candidates[i];

        if (other->attempt != NULL && other->attempt->counted && !other->is_suspect) {
            return false;
        }
    }
    return dialler->peer->failover.rescue != NULL && !candidate->is_suspect;
}

/* Returns how long the race has to wait for the budget. */
static uint64_t dial_within_budget(ucp_dialler_t *dialler, ucp_candidate_t *candidate)
{
    if (may_dial(dialler) || may_rescue(dialler, candidate)) {
        dial(dialler, candidate);
        return 0;
    }
    dialler->held_back_at = now_of(dialler->peer);
    if (dialler->peer->failover.rescue == NULL || !candidate->is_suspect) {
        return UCP_RACE_HEAD_START;
    }
    ucp_candidate_reject(candidate,
                         "it was not dialled, since too many other dials are unanswered");
    return 0;
}

void ucp_dialler_run(ucp_dialler_t *dialler)
{
    ucs_loop_t *loop = &dialler->peer->worker->loop;
    uint64_t delay = 0;

    while (dialler->running && delay == 0) {
        ucp_race_step_t step;
        uint64_t now;

        note_answers(dialler);
        now = ucs_loop_now(loop);
        step = ucp_race_next(dialler->candidates, dialler->count - dialler->excluded, dialler->pace,
                             now);
        if (step.action == UCP_RACE_GIVE_UP) {
            ucp_dialler_stop(dialler);
            dialler->goal->give_up(dialler);
        } else if (step.action == UCP_RACE_WAIT) {
            delay = ucs_min(step.until - now, POLL_INTERVAL);
        } else if (step.action == UCP_RACE_SELECT) {
            dialler->goal->select(dialler, &dialler->candidates[step.index]);
        } else {
            delay = dial_within_budget(dialler, &dialler->candidates[step.index]);
        }
    }
    if (dialler->running) {
        ucs_timer_start(loop, &dialler->timer, delay);
        ucs_loop_request_check(loop);
    }
}

static void timer_expired(ucs_timer_t *timer)
{
    ucp_dialler_t *dialler = ucs_container_of(timer, ucp_dialler_t, timer);
    uint64_t now = now_of(dialler->peer);

    for (unsigned i = 0; i < dialler->count; i++) {
        if (dialler->candidates[i].attempt != NULL) {
            ucp_candidate_check_deadline(&dialler->candidates[i], now);
        }
    }
    ucp_dialler_run(dialler);
}

void ucp_dialler_init(ucp_dialler_t *dialler, ucp_peer_t *peer, const ucp_dial_goal_t *goal)
{
    *dialler = (ucp_dialler_t){.peer = peer, .goal = goal, .timer.expired = timer_expired};
}

void ucp_dialler_start(ucp_dialler_t *dialler)
{
    dialler->running = true;
    ucp_dialler_run(dialler);
}
