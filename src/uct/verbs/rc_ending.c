/* How an RC connection ends: by an error, whose first cause is to be found, or by a close. */
#include "completion.h"
#include "health.h"
#include "rc.h"

#include <ucs/sys/time.h>

/* A queue's flush can overtake the completion or the event that caused it, but not by long. */
#define CAUSE_WAIT (50 * UCS_MSEC)

/* For the peer's device to take our goodbye, and for ours to finish with the shared queue. */
#define CLOSING_WAIT UCS_SEC

#define SILENCE_MAX (250 * UCS_MSEC)

#define ERROR_EVENTS                                                                               \
    (1U << IBV_EVENT_QP_FATAL | 1U << IBV_EVENT_QP_REQ_ERR | 1U << IBV_EVENT_QP_ACCESS_ERR)

static void note_broken(uct_rc_conn_t *rc)
{
    rc->is_open = false;
    uct_rc_break(rc);
    uct_verbs_conn_touch(&rc->base);
}

void uct_rc_take_error(uct_rc_conn_t *rc, const struct ibv_wc *completion,
                       const uct_verbs_sent_t *sent)
{
    ucs_status_t status;
    ucs_reason_t why;

    note_broken(rc);
    if (completion->status == IBV_WC_WR_FLUSH_ERR) {
        rc->flushed += sent != NULL;
        return;
    }
    rc->base.conn.may_be_refusal |=
        rc->base.error == UCS_OK && completion->status == IBV_WC_REM_ACCESS_ERR;
    status = uct_verbs_explain_completion(completion, sent, &why);
    uct_verbs_conn_fail_path(&rc->base, status, why.text);
}

void uct_rc_take_events(uct_rc_conn_t *rc, unsigned events)
{
    if (events & 1U << IBV_EVENT_QP_LAST_WQE_REACHED) {
        rc->has_last_receive = true;
        rc->drains = rc->cq->drains;
    }
    rc->error_events |= events & ERROR_EVENTS;
    if (events != 0) {
        note_broken(rc);
    }
}

void uct_rc_take_disconnect(uct_rc_conn_t *rc)
{
    rc->is_disconnected = true;
    rc->peer_has_left = true;
    note_broken(rc);
}

/*
 * A ring's receives come back with its queue pair. On the shared queue, up to a window of them may
 * be gone, so more are added; and when there is no room for that, the queue is made anew.
 */
void uct_rc_take_lost_completions(uct_rc_conn_t *rc)
{
    uct_verbs_station_t *station = rc->base.station;

    uct_verbs_conn_fail(&rc->base, UCS_ERR_IO_ERROR, UCT_VERBS_LOST_COMPLETIONS);
    if (rc->ring.depth == 0) {
        station->srq_stock.written_off += rc->card.window + UCT_RC_SPARE_RECEIVES;
        if (station->srq_stock.written_off > station->srq_stock.depth / 2) {
            uct_verbs_rebuild(station, UCT_VERBS_LOST_COMPLETIONS);
        }
    }
}

/* Starts the wait on the first call. Returns true while it lasts. */
static bool keep_waiting(uct_rc_conn_t *rc, uint64_t time)
{
    ucs_loop_t *loop = rc->base.station->loop;
    uint64_t now = ucs_loop_now(loop);

    if (rc->wait_until == 0) {
        rc->wait_until = now + time;
    }
    if (now < rc->wait_until) {
        ucs_timer_start(loop, &rc->base.timer, rc->wait_until - now);
    }
    return now < rc->wait_until;
}

/* A completion knows the operation, so an event counts only where there was no such. */
static void assume_cause(uct_rc_conn_t *rc)
{
    ucs_status_t status = UCS_ERR_IO_ERROR;
    ucs_reason_t why = {"the queue pair failed, and the device gave no cause; most often it has "
                        "refused a request, such as one with a stale remote key, and the peer's "
                        "log says so"};

    rc->base.conn.may_be_refusal |= rc->base.error == UCS_OK;
    /* A peer whose request we refused hangs up, and on iWARP a hang-up is a fatal event. */
    if (rc->is_disconnected && !(rc->error_events & ~(1U << IBV_EVENT_QP_FATAL))) {
        status = ucs_reason_set(&why, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    } else if (rc->error_events != 0) {
        status = uct_verbs_explain_event(
            (enum ibv_event_type)(31 - __builtin_clz(rc->error_events)), &why);
    }
    uct_verbs_conn_fail(&rc->base, status, why.text);
}

bool uct_rc_conclude(uct_rc_conn_t *rc)
{
    uct_verbs_conn_t *conn = &rc->base;
    bool is_whole = conn->error != UCS_OK && uct_verbs_sendq_outstanding(&rc->sendq) == 0;

    /* The wait also lets all that has arrived be polled. */
    if (rc->is_broken && !is_whole && keep_waiting(rc, CAUSE_WAIT)) {
        return false;
    }
    assume_cause(rc);
    if (rc->flushed != 0 && conn->failure != NULL && conn->error != UCS_ERR_CONNECTION_RESET) {
        ucs_text_append(conn->failure->text, sizeof(conn->failure->text),
                        "; %u more requests were flushed", rc->flushed);
    }
    rc->is_open = false;
    return true;
}

/* With no goodbye: while one waits, a write that the network has held up could still land. */
void uct_rc_drain(uct_conn_t *conn)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;

    note_broken(rc);
    uct_verbs_poll_for(rc->base.station, rc->cq, rc->qpn);
}

/* A goodbye would not get through either, and the channel may be about to move. */
static bool has_fallen_silent(uct_rc_conn_t *rc)
{
    return rc->silent_since != 0 && rc->silent_at == rc->sendq.completed &&
           ucs_loop_now(rc->base.station->loop) - rc->silent_since >= SILENCE_MAX;
}

void uct_rc_destroy(uct_conn_t *conn)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    bool has_heard = rc->base.is_caller ? conn->events != NULL : rc->base.seen != 0;

    /* The owner takes its buffers back, and only the error state stops a transfer. */
    bool says_goodbye = rc->is_open && has_heard && !rc->peer_has_left && !has_fallen_silent(rc) &&
                        TAILQ_EMPTY(&rc->transfers) && uct_rc_send_bare(rc, UCT_RC_GOODBYE);

    if (!says_goodbye && !uct_rc_break(rc)) {
        uct_rc_destroy_queue_pair(rc);
    }
    rc->is_open = false;
    rc->wait_until = 0;
    uct_verbs_conn_touch(&rc->base);
}

/* Destroying a queue pair may take the shared receives that it has begun along with it. */
static bool holds_shared_receives(uct_rc_conn_t *rc)
{
    if (rc->ring.depth != 0 || !rc->may_receive) {
        return false;
    }
    if (rc->has_last_receive && rc->drains == rc->cq->drains) {
        uct_verbs_conn_touch(&rc->base);
        return true;
    }
    return !rc->has_last_receive;
}

/* The error state completes every request, whatever has become of the path. */
static bool awaits_flush(const uct_rc_conn_t *rc)
{
    const uct_verbs_station_t *station = rc->base.station;

    return rc->has_last_receive && rc->sendq.error == 0 && uct_verbs_sendq_awaits(&rc->sendq) &&
           station->state == UCT_VERBS_OPEN && !station->iface->is_ending;
}

bool uct_rc_retire(uct_verbs_conn_t *conn)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;

    if (rc->is_requesting) {
        return false;
    }
    if (!rc->is_broken) {
        if (uct_verbs_sendq_awaits(&rc->sendq) && !rc->peer_has_left &&
            !conn->station->iface->is_impatient && keep_waiting(rc, CLOSING_WAIT)) {
            return false;
        }
        uct_rc_break(rc);
        rc->wait_until = 0;
    }
    if ((holds_shared_receives(rc) || awaits_flush(rc)) && keep_waiting(rc, CLOSING_WAIT)) {
        return false;
    }
    if (awaits_flush(rc)) {
        uct_rc_take_lost_completions(rc);
    }
    return true;
}
