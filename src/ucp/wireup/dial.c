/* The dialling side: runs the race, with one attempt per candidate under way. */
#include "handshake.h"
#include "race.h"
#include "wireup.h"

#include <ucp/core/peer.h>

/* Dials in one worker that nothing has answered yet. Further ones wait. */
#define UNANSWERED_DIALS_MAX 256

/* A listener drops a caller when it is crowded or we were slow, so a drop is tried again. */
#define TRIES_MAX   5
#define RETRY_DELAY UCS_MSEC /* doubled by each try */

#define POLL_INTERVAL (50 * UCS_MSEC)

typedef struct ucp_attempt {
    ucp_handshake_t handshake;
    ucp_peer_t *peer;
    ucp_candidate_t *candidate;
    bool counted; /* among the unanswered dials */
} ucp_attempt_t;

static void run_race(ucp_peer_t *peer);

static uint64_t now_of(const ucp_peer_t *peer)
{
    return ucs_loop_now(&peer->worker->loop);
}

static double milliseconds(uint64_t time)
{
    return (double)time / (double)UCS_MSEC;
}

bool ucp_wireup_leads(const ucp_peer_t *peer)
{
    return !peer->key.is_mirror && ucp_worker_id(peer->worker) <= peer->key.worker_id;
}

bool ucp_wireup_has_selected(const ucp_peer_t *peer)
{
    for (unsigned i = 0; i < peer->wireup.candidate_count; i++) {
        if (peer->wireup.candidates[i].state == UCP_CANDIDATE_SELECTED) {
            return true;
        }
    }
    return false;
}

static void stop_counting(ucp_attempt_t *attempt)
{
    attempt->peer->worker->wireup.unanswered_dials -= attempt->counted;
    attempt->counted = false;
}

/* Ends the candidate's attempt, if it has one, and closes its connection unless that was taken. */
static void end_attempt(ucp_candidate_t *candidate, ucp_candidate_state_t state)
{
    ucp_attempt_t *attempt = candidate->attempt;

    if (attempt != NULL) {
        stop_counting(attempt);
        if (attempt->handshake.conn != NULL) {
            uct_conn_close(attempt->handshake.conn);
        }
        free(attempt);
        candidate->attempt = NULL;
    }
    candidate->state = state;
}

static void reject(ucp_candidate_t *candidate, const char *why)
{
    ucp_candidate_explain(candidate, "%s", why);
    end_attempt(candidate, UCP_CANDIDATE_FAILED);
}

static void retry(ucp_peer_t *peer, ucp_candidate_t *candidate, uint64_t delay, const char *why)
{
    ucp_candidate_explain(candidate, "%s", why);
    end_attempt(candidate, UCP_CANDIDATE_RETRYING);
    candidate->ready_at = now_of(peer) + delay;
}

static bool is_under_way(const ucp_candidate_t *candidate)
{
    return candidate->attempt != NULL || candidate->state == UCP_CANDIDATE_RETRYING;
}

void ucp_wireup_peer_stop(ucp_peer_t *peer)
{
    ucs_timer_stop(&peer->worker->loop, &peer->wireup.timer);
    for (unsigned i = 0; i < peer->wireup.candidate_count; i++) {
        ucp_candidate_t *candidate = &peer->wireup.candidates[i];

        if (is_under_way(candidate)) {
            end_attempt(candidate, UCP_CANDIDATE_UNTRIED);
        }
    }
}

static void win(ucp_attempt_t *attempt, const char *frames, size_t frames_length)
{
    ucp_greeting_t accept = attempt->handshake.in;
    ucp_candidate_t *winner = attempt->candidate;
    uct_conn_t *conn = attempt->handshake.conn;
    ucp_peer_t *peer = attempt->peer;
    uint64_t now = now_of(peer);
    bool is_best = true;

    for (ucp_candidate_t *better = peer->wireup.candidates; better != winner; better++) {
        if (better->attempt != NULL) {
            ucp_candidate_explain(better,
                                  better->reached
                                      ? "it connected, but its probe had no answer within %.0f ms"
                                      : "nothing answered within %.0f ms",
                                  milliseconds(now - better->started_at));
        }
        if (is_under_way(better)) {
            end_attempt(better, UCP_CANDIDATE_FAILED);
        }
        is_best &= better->state != UCP_CANDIDATE_FAILED;
    }
    ucp_candidate_explain(winner, "%s, proven by a round trip in %.2f ms",
                          is_best ? "the best path to the peer" : "the best path that works",
                          milliseconds(winner->ready_at - winner->started_at));
    attempt->handshake.conn = NULL;
    end_attempt(winner, UCP_CANDIDATE_ACTIVE);
    ucp_wireup_peer_stop(peer);
    ucp_wireup_warn_of_downgrade(peer, winner);

    peer->wireup.remote_incarnation = accept.incarnation;
    peer->wireup.epoch = ucs_max(peer->wireup.epoch, accept.epoch);
    ucp_peer_attach(peer, conn, accept.received);
    if (frames_length != 0) {
        conn->events->received(conn, frames, frames_length);
    }
}

static void attempt_received(uct_conn_t *conn, const void *data, size_t length)
{
    ucp_attempt_t *attempt = conn->owner;
    ucp_candidate_t *candidate = attempt->candidate;
    bool selected = candidate->state == UCP_CANDIDATE_SELECTED;
    ucp_peer_t *peer = attempt->peer;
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
        reject(candidate, why.text);
    } else if (selected && type == UCP_GREETING_ACCEPT) {
        win(attempt, rest, length);
        return;
    } else if (selected && type == UCP_GREETING_DECLINE) {
        /* The peer's own SELECT is on its way. Try again only in case that never arrives. */
        retry(peer, candidate, POLL_INTERVAL, "the peer has chosen another connection");
        candidate->started_at = now_of(peer);
    } else if (candidate->state == UCP_CANDIDATE_TRYING && type == UCP_GREETING_WELCOME &&
               length == 0) {
        candidate->state = UCP_CANDIDATE_PROVEN;
        candidate->ready_at = now_of(peer);
    } else {
        reject(candidate, "the peer broke the order of the handshake");
    }
    run_race(peer);
}

static void attempt_writable(uct_conn_t *conn)
{
    ucp_attempt_t *attempt = conn->owner;

    ucp_handshake_flush(&attempt->handshake);
    run_race(attempt->peer);
}

static void attempt_failed(uct_conn_t *conn, ucs_status_t status, const ucs_reason_t *why)
{
    ucp_attempt_t *attempt = conn->owner;
    ucp_candidate_t *candidate = attempt->candidate;
    ucp_peer_t *peer = attempt->peer;

    if (status != UCS_ERR_CONNECTION_RESET) {
        reject(candidate, why->text);
    } else if (candidate->tries < TRIES_MAX) {
        retry(peer, candidate, RETRY_DELAY << candidate->tries, why->text);
    } else {
        reject(candidate, "the other end keeps dropping the handshake: it is another process, or "
                          "cannot take the connection (its LOG_LEVEL=info says why)");
    }
    run_race(peer);
}

static const uct_conn_events_t attempt_events = {
    .received = attempt_received,
    .writable = attempt_writable,
    .failed = attempt_failed,
};

static void send_greeting(ucp_candidate_t *candidate, ucp_greeting_type_t type,
                          const ucp_greeting_t *fields)
{
    ucs_reason_t why;

    if (UCS_STATUS_IS_ERR(ucp_handshake_send(&candidate->attempt->handshake, type, fields, &why))) {
        reject(candidate, why.text);
    }
}

static void dial_failed(ucp_peer_t *peer, ucp_candidate_t *candidate, ucs_status_t status,
                        const char *why)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;

    if ((status == UCS_ERR_BUSY || status == UCS_ERR_NO_RESOURCE) &&
        now_of(peer) - candidate->started_at < timeout) {
        candidate->reached = status == UCS_ERR_BUSY;
        retry(peer, candidate, UCP_RACE_HEAD_START, why);
        return;
    }
    reject(candidate, why);
    if (status == UCS_ERR_NO_DEVICE) {
        candidate->state = UCP_CANDIDATE_RULED_OUT;
    }
}

static void dial(ucp_peer_t *peer, ucp_candidate_t *candidate)
{
    ucp_worker_wireup_t *local = &peer->worker->wireup;
    ucp_attempt_t *attempt = calloc(1, sizeof(*attempt));
    ucs_reason_t why = {"out of memory"};
    ucs_status_t status = UCS_ERR_NO_MEMORY;
    uct_conn_t *conn;

    if (attempt != NULL) {
        status = candidate->device->transport->dial(local->ifaces[candidate->lane],
                                                    candidate->device, candidate->remote,
                                                    peer->wireup.proximity, &conn, &why);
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
                      .own_id = local->identity.worker_id,
                      .peer_id = peer->key.worker_id},
        .peer = peer,
        .candidate = candidate,
        .counted = true,
    };
    local->unanswered_dials++;
    conn->owner = attempt;
    conn->events = &attempt_events;
    candidate->attempt = attempt;
    candidate->state = UCP_CANDIDATE_TRYING;
    candidate->tries++;
    send_greeting(candidate, UCP_GREETING_HELLO, NULL);
}

static void select_candidate(ucp_peer_t *peer, ucp_candidate_t *candidate)
{
    ucp_greeting_t fields = {
        .incarnation = peer->wireup.incarnation,
        .epoch = ucp_wireup_leads(peer) ? ++peer->wireup.epoch : 0,
        .received = peer->channel.received,
    };

    candidate->state = UCP_CANDIDATE_SELECTED;
    send_greeting(candidate, UCP_GREETING_SELECT, &fields);
}

static void note_answers(ucp_peer_t *peer)
{
    for (unsigned i = 0; i < peer->wireup.candidate_count; i++) {
        ucp_candidate_t *candidate = &peer->wireup.candidates[i];

        if (candidate->attempt != NULL) {
            candidate->reached = candidate->attempt->handshake.conn->reached;
            if (candidate->reached) {
                stop_counting(candidate->attempt);
            }
        }
    }
}

static void run_race(ucp_peer_t *peer)
{
    ucp_peer_wireup_t *wireup = &peer->wireup;
    uint64_t delay = 0;

    while (delay == 0) {
        uint64_t now = now_of(peer);
        ucp_race_step_t step;

        note_answers(peer);
        step = ucp_race_next(wireup->candidates, wireup->candidate_count, now);
        if (step.action == UCP_RACE_GIVE_UP) {
            ucp_wireup_give_up(peer);
            return;
        }
        if (step.action == UCP_RACE_WAIT) {
            delay = ucs_min(step.until - now, POLL_INTERVAL);
        } else if (step.action == UCP_RACE_SELECT) {
            select_candidate(peer, &wireup->candidates[step.index]);
        } else if (peer->worker->wireup.unanswered_dials < UNANSWERED_DIALS_MAX) {
            dial(peer, &wireup->candidates[step.index]);
        } else {
            delay = UCP_RACE_HEAD_START;
        }
    }
    ucs_timer_start(&peer->worker->loop, &wireup->timer, delay);
    ucs_loop_request_check(&peer->worker->loop);
}

/* A peer whose kernel answers is alive, however long its worker takes. */
static void check_deadline(ucp_peer_t *peer, ucp_candidate_t *candidate, uint64_t now)
{
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    uct_conn_t *conn = candidate->attempt != NULL ? candidate->attempt->handshake.conn : NULL;

    if (conn == NULL) {
        return;
    }
    if (!conn->reached && now - candidate->started_at >= timeout) {
        ucp_candidate_explain(candidate, "nothing answered within %.1f s (PEER_TIMEOUT)",
                              ucs_time_to_seconds(timeout));
        end_attempt(candidate, UCP_CANDIDATE_FAILED);
    } else if (conn->reached && conn->caps.can_fail_alone &&
               conn->ops->silence(conn, now) >= timeout) {
        reject(candidate, "it connected, but then full-size packets were lost (check the MTU)");
    } else if (!peer->wireup.warned_of_wait && now - candidate->started_at >= timeout) {
        peer->wireup.warned_of_wait = true;
        ucp_wireup_warn_of_wait(peer, candidate);
    }
}

static void race_timer_expired(ucs_timer_t *timer)
{
    ucp_peer_t *peer = ucs_container_of(timer, ucp_peer_t, wireup.timer);
    uint64_t now = now_of(peer);

    for (unsigned i = 0; i < peer->wireup.candidate_count; i++) {
        check_deadline(peer, &peer->wireup.candidates[i], now);
    }
    run_race(peer);
}

void ucp_wireup_peer_init(ucp_peer_t *peer)
{
    peer->wireup.proximity = UCT_PEER_UNKNOWN;
    peer->wireup.incarnation = ++peer->worker->wireup.incarnations;
    peer->wireup.timer.expired = race_timer_expired;
}

void ucp_wireup_dial(ucp_peer_t *peer)
{
    peer->wireup.started = true;
    peer->wireup.dialled_at = now_of(peer);
    if (ucp_wireup_make_candidates(peer)) {
        run_race(peer);
    } else {
        ucp_peer_break(peer, UCS_ERR_NO_MEMORY, "out of memory for the paths to the peer");
    }
}
