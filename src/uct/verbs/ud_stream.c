/* Driving a UD connection's engine. */
#include "ud.h"

#include <uct/base/gather.h>

#include <ucs/sys/time.h>

#define EAGER_LIMIT (256 * UCS_KIB)

#define SHARING_PERIOD (10 * UCS_MSEC)
#define WINDOW_MIN     4

/* An engine fills its datagrams to within this much. */
#define FULL_SIZE_SLACK 64

/* A goodbye is never repeated on a timer, and the tether or the peer's timeout covers its loss. */
#define GOODBYES 2

static uint64_t now_of(const uct_ud_conn_t *ud)
{
    return ucs_loop_now(ud->base.station->loop);
}

static bool transmit(void *owner, const void *header, size_t header_length, const void *payload,
                     size_t payload_length)
{
    uct_ud_conn_t *ud = owner;

    return uct_ud_send(ud, ud->peer_id, header, header_length, payload, payload_length);
}

static void deliver(void *owner, const void *data, size_t length)
{
    uct_verbs_conn_deliver(owner, data, length);
}

/* A quarter of the receives is left for acknowledgements, calls and newcomers. */
static unsigned window_share(const uct_ud_queue_t *queue)
{
    unsigned senders = ucs_max(ucs_max(queue->senders[0], queue->senders[1]), 1);

    return ucs_min(ucs_max(queue->stock.count * 3 / 4 / senders, WINDOW_MIN),
                   UCT_DATAGRAM_WINDOW_MAX);
}

bool uct_ud_start(uct_ud_conn_t *ud, const uct_ud_control_t *peer, uint64_t round_trip)
{
    static const uct_datagram_ops_t engine_ops = {.transmit = transmit, .deliver = deliver};
    uct_verbs_station_t *station = ud->base.station;
    uct_datagram_config_t config = {
        .ops = &engine_ops,
        .owner = ud,
        .buffers = &station->iface->buffers,
        .size_max = ud->base.mtu - sizeof(ud->peer_id),
        .own_token = ud->token,
        .peer_token = peer->token,
        .own_window = WINDOW_MIN,
        .peer_window = WINDOW_MIN,
        .round_trip = round_trip,
    };

    ud->peer_id = peer->sender_id;
    ud->base.seen |= UCT_VERBS_GOT_SMALL;
    ud->base.conn.caps.eager_limit = EAGER_LIMIT;
    ud->engine = uct_datagram_create(&config, now_of(ud));
    if (ud->engine == NULL) {
        uct_verbs_conn_fail(&ud->base, UCS_ERR_NO_MEMORY, "out of memory");
    }
    uct_verbs_conn_touch(&ud->base);
    return ud->engine != NULL;
}

static void unschedule(uct_ud_conn_t *ud)
{
    if (ud->deadline != 0) {
        TAILQ_REMOVE(&ud->base.station->ud->timed, ud, timed_link);
        ud->deadline = 0;
    }
}

/* One that waits for room is woken by that. */
static UCS_ALWAYS_INLINE void schedule(uct_ud_conn_t *ud, uint64_t deadline)
{
    uct_ud_queue_t *queue = ud->base.station->ud;

    if (deadline == UCS_TIME_NEVER || ud->base.waiting_list != NULL) {
        unschedule(ud);
        return;
    }
    if (ud->deadline == 0) {
        TAILQ_INSERT_TAIL(&queue->timed, ud, timed_link);
    }
    ud->deadline = ucs_max(deadline, 1);
    queue->earliest = ucs_min(queue->earliest, ud->deadline);
}

/* After any call that lets the engine transmit. */
static UCS_ALWAYS_INLINE void post_and_schedule(uct_ud_conn_t *ud)
{
    uct_verbs_station_t *station = ud->base.station;

    if (station->ud->batch.count != 0 || station->ud->sendq.error != 0) {
        uct_ud_post(station);
    }
    schedule(ud, uct_datagram_deadline(ud->engine));
}

void uct_ud_touch_due(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;
    uint64_t now = uct_ud_poll_time(queue);
    uct_ud_conn_t *ud;

    queue->earliest = UCS_TIME_NEVER;
    TAILQ_FOREACH (ud, &queue->timed, timed_link) {
        if (ud->deadline <= now) {
            uct_verbs_conn_touch(&ud->base);
        } else {
            queue->earliest = ucs_min(queue->earliest, ud->deadline);
        }
    }
}

void uct_ud_set_alarm(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;
    uint64_t now;

    ucs_timer_stop(station->loop, &queue->alarm);
    if (!TAILQ_EMPTY(&queue->timed) && queue->earliest != UCS_TIME_NEVER) {
        now = ucs_loop_now(station->loop);
        ucs_timer_start(station->loop, &queue->alarm, ucs_max(queue->earliest, now) - now);
    }
}

static size_t ud_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;
    size_t written = 0;

    if (ud->engine != NULL && ud->base.error == UCS_OK) {
        written = uct_datagram_write(ud->engine, iov, count, now_of(ud));
        post_and_schedule(ud);
    }
    ud->base.is_blocked |= written < uct_iov_length(iov, count);
    return written;
}

/* A queue whose receives all fill within one period gets twice as many. */
static UCS_NOINLINE void begin_period(uct_verbs_station_t *station, uint64_t now)
{
    uct_ud_queue_t *queue = station->ud;
    unsigned wanted = ucs_min(2 * queue->stock.count, queue->stock.depth);
    ucs_reason_t ignored;

    if (queue->arrivals >= queue->stock.count) {
        uct_verbs_stock_up(station, &queue->stock, wanted, &ignored);
        if (queue->stock.count < wanted) {
            queue->stock.depth = queue->stock.count; /* failing is slow, so do not try again */
        }
    }
    queue->arrivals = 0;
    queue->period_end = now + SHARING_PERIOD;
    queue->senders[++queue->period % 2] = 0;
}

static void count_sender(uct_ud_conn_t *ud, uint64_t now)
{
    uct_ud_queue_t *queue = ud->base.station->ud;

    if (now >= queue->period_end) {
        begin_period(ud->base.station, now);
    }
    queue->arrivals++;
    if (ud->period != queue->period) {
        ud->period = queue->period;
        queue->senders[queue->period % 2]++;
        uct_datagram_set_window(ud->engine, window_share(queue));
    }
}

void uct_ud_take_datagram(uct_ud_conn_t *ud, const void *datagram, size_t length)
{
    uct_verbs_conn_t *conn = &ud->base;
    uint64_t now = uct_ud_poll_time(conn->station->ud);
    uint64_t deadline;

    if (ud->engine == NULL || conn->conn.closed) {
        return;
    }
    uct_conn_pin(&conn->conn);
    if (uct_datagram_receive(ud->engine, datagram, length, now)) {
        conn->seen |= length + FULL_SIZE_SLACK >= conn->mtu ? UCT_VERBS_GOT_FULL : 0;
        ud->heard_at = now;
        count_sender(ud, now);
    }
    if (conn->waiting_list == NULL && uct_verbs_conn_is_steady(conn) &&
        (deadline = uct_datagram_deadline(ud->engine)) > now) {
        schedule(ud, deadline);
    } else {
        uct_verbs_conn_touch(conn);
    }
    uct_conn_unpin(&conn->conn);
}

static bool ud_advance(uct_verbs_conn_t *conn)
{
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;

    if (ud->engine != NULL && conn->error == UCS_OK) {
        uct_datagram_advance(ud->engine, now_of(ud));
        post_and_schedule(ud);
        if (conn->is_blocked && uct_datagram_has_room(ud->engine)) {
            uct_verbs_conn_unblock(conn);
        }
    }
    return true;
}

static bool ud_delivered(uct_conn_t *conn)
{
    const uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;

    return ud->engine == NULL || uct_datagram_delivered(ud->engine);
}

static uint64_t ud_silence(uct_conn_t *conn, uint64_t now)
{
    const uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;

    return ud->engine != NULL ? uct_datagram_silence(ud->engine, now) : 0;
}

static void ud_probe(uct_conn_t *conn)
{
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;

    if (ud->engine != NULL) {
        uct_datagram_probe(ud->engine, now_of(ud));
        uct_verbs_conn_touch(&ud->base);
    }
}

static uint64_t ud_stall(uct_conn_t *conn, uint64_t now)
{
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;
    uint64_t stall;

    if (ud->engine == NULL) {
        return 0;
    }
    if (now >= ud->heard_at + UCT_VERBS_QUIET && uct_datagram_delivered(ud->engine)) {
        ud_probe(conn);
    }
    stall = uct_datagram_stall(ud->engine, now);
    if (stall >= UCT_VERBS_QUIET) {
        uct_ud_doubt_queue(ud->base.station);
    }
    return stall;
}

/* The peer may be lingering for an acknowledgement that we still owe. */
static void ud_destroy(uct_conn_t *conn)
{
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;

    if (ud->engine != NULL && ud->base.error == UCS_OK) {
        uct_datagram_hurry(ud->engine);
        uct_datagram_advance(ud->engine, now_of(ud));
        for (int i = 0; i < GOODBYES; i++) {
            uct_ud_send_control(ud, UCT_UD_GOODBYE);
        }
    }
    uct_verbs_conn_touch(&ud->base);
}

static bool ud_retire(UCS_UNUSED uct_verbs_conn_t *conn)
{
    return true;
}

static void ud_cleanup(uct_verbs_conn_t *conn)
{
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;

    unschedule(ud);
    if (ud->engine != NULL) {
        uct_datagram_destroy(ud->engine);
    }
    if (ud->id != 0) {
        ucs_id_table_remove(&conn->station->ud->conns, ud->id);
        conn->station->ud->conn_count--;
    }
}

static const uct_conn_ops_t ud_ops = {
    .write = ud_write,
    .destroy = ud_destroy,
    .delivered = ud_delivered,
    .silence = ud_silence,
    .stall = ud_stall,
    .probe = ud_probe,
    .question = uct_verbs_inquire,
    .answered = uct_ud_answered,
};

const uct_verbs_kind_t uct_ud_kind = {
    .ops = &ud_ops,
    .size = sizeof(uct_ud_conn_t),
    .call = uct_ud_call,
    .advance = ud_advance,
    .retire = ud_retire,
    .cleanup = ud_cleanup,
};
