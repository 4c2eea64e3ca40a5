/* Polling a station, and letting it sleep. */
#include "conn.h"
#include "rc.h"
#include "ud.h"

#include <ucs/sys/time.h>

#include <stdlib.h>

#define POLL_BATCH     32
#define REARM_INTERVAL (20 * UCS_MSEC)

static UCS_ALWAYS_INLINE void dispatch(uct_verbs_station_t *station,
                                       const struct ibv_wc *completion)
{
    if (station->ud != NULL && completion->qp_num == station->ud->sendq.qp->qp_num) {
        uct_ud_take_completion(station, completion);
    } else {
        uct_rc_take_completion(station, completion);
    }
}

/* A handler may add to them, or take some, so each is copied. */
static UCS_ALWAYS_INLINE unsigned dispatch_polled(uct_verbs_station_t *station)
{
    uct_verbs_polled_t *polled = &station->polled;
    unsigned count = 0;

    for (; polled->next < polled->count; count++) {
        struct ibv_wc completion = polled->entries[polled->next++];

        dispatch(station, &completion);
    }
    polled->next = polled->count = 0;
    return count;
}

static unsigned poll_cq(uct_verbs_station_t *station, uct_verbs_cq_t *cq)
{
    int count = ibv_poll_cq(cq->cq, POLL_BATCH, station->polled.entries);

    if (ucs_unlikely(count < 0)) {
        uct_verbs_fail_all(station, NULL,
                           "polling a completion queue failed; check the kernel's log");
        return 0;
    }
    if (count < POLL_BATCH) {
        cq->drains++;
        cq->room += cq->freed;
        cq->freed = 0;
    }
    if (count == 0) {
        return 0;
    }
    station->polled.count = (unsigned)count;
    return dispatch_polled(station);
}

static bool make_room(uct_verbs_polled_t *polled)
{
    unsigned capacity = ucs_max(2 * polled->capacity, POLL_BATCH);
    struct ibv_wc *entries;

    if (polled->count + POLL_BATCH <= polled->capacity) {
        return true;
    }
    entries = realloc(polled->entries, capacity * sizeof(*entries));
    if (entries != NULL) {
        polled->entries = entries;
        polled->capacity = capacity;
    }
    return entries != NULL;
}

/* Only dispatching leads to new requests, so the queue runs dry. */
void uct_verbs_poll_for(uct_verbs_station_t *station, uct_verbs_cq_t *cq, uint32_t qpn)
{
    uct_verbs_polled_t *polled = &station->polled;
    int count = POLL_BATCH;

    while (count == POLL_BATCH && make_room(polled)) {
        count = ibv_poll_cq(cq->cq, POLL_BATCH, polled->entries + polled->count);
        polled->count += count > 0 ? (unsigned)count : 0;
    }
    for (unsigned i = polled->next; i < polled->count; i = ucs_max(i + 1, polled->next)) {
        struct ibv_wc completion = polled->entries[i];

        if (completion.qp_num == qpn) {
            memmove(polled->entries + polled->next + 1, polled->entries + polled->next,
                    (i - polled->next) * sizeof(completion));
            polled->next++;
            dispatch(station, &completion);
        }
    }
}

/* A connection that is touched again meanwhile waits for the next poll. */
static unsigned settle_touched(uct_verbs_station_t *station)
{
    uct_verbs_conn_t *conn;
    unsigned count = 0;

    TAILQ_FOREACH (conn, &station->touched, waiting_link) {
        count++;
    }
    for (unsigned left = count; left > 0 && !TAILQ_EMPTY(&station->touched); left--) {
        uct_verbs_conn_settle(TAILQ_FIRST(&station->touched));
    }
    return count;
}

/* Returns true if all were armed before, so that a poll since then has left nothing unnoticed. */
static bool arm(uct_verbs_station_t *station)
{
    bool were_armed = true;

    for (uct_verbs_cq_t *cq = station->cqs; cq != NULL; cq = cq->next) {
        if (!cq->is_armed) {
            if (ibv_req_notify_cq(cq->cq, 0) != 0) {
                ucs_timer_start(station->loop, &station->rearm, REARM_INTERVAL);
            }
            cq->is_armed = true;
            were_armed = false;
        }
    }
    return were_armed;
}

static void rearm(ucs_timer_t *timer)
{
    uct_verbs_station_t *station = ucs_container_of(timer, uct_verbs_station_t, rearm);

    for (uct_verbs_cq_t *cq = station->cqs; cq != NULL; cq = cq->next) {
        cq->is_armed = false;
    }
    ucs_poller_start(station->loop, &station->poller);
}

/* They go before those that the poll has touched, and take turns at being the first. */
static void wake_starved(uct_verbs_station_t *station)
{
    uct_verbs_conn_t *conn = TAILQ_FIRST(&station->starved);

    TAILQ_REMOVE(&station->starved, conn, waiting_link);
    TAILQ_INSERT_TAIL(&station->starved, conn, waiting_link);
    TAILQ_FOREACH (conn, &station->starved, waiting_link) {
        conn->waiting_list = &station->touched;
    }
    TAILQ_CONCAT(&station->starved, &station->touched, waiting_link);
    TAILQ_CONCAT(&station->touched, &station->starved, waiting_link);
}

static bool has_work(const uct_verbs_station_t *station)
{
    return !TAILQ_EMPTY(&station->touched) || station->polled.count != 0 ||
           (station->has_new_room && !TAILQ_EMPTY(&station->starved));
}

static unsigned poll_station(ucs_poller_t *poller)
{
    uct_verbs_station_t *station = ucs_container_of(poller, uct_verbs_station_t, poller);
    unsigned count = ucs_unlikely(station->polled.count != 0) ? dispatch_polled(station) : 0;

    for (uct_verbs_cq_t *cq = station->cqs; cq != NULL; cq = cq->next) {
        count += poll_cq(station, cq);
    }
    if (uct_verbs_stock_is_due(&station->srq_stock)) {
        uct_verbs_stock_post(station, &station->srq_stock, NULL, station->srq);
    }
    if (station->ud != NULL && uct_ud_needs_tending(station->ud)) {
        uct_ud_tend(station);
    }

    if (station->has_new_room) {
        station->has_new_room = false;
        if (!TAILQ_EMPTY(&station->starved)) {
            wake_starved(station);
        }
    }
    if (!TAILQ_EMPTY(&station->touched)) {
        count += settle_touched(station);
    }

    if (ucs_unlikely(TAILQ_EMPTY(&station->conns)) && count == 0 && arm(station)) {
        ucs_poller_stop(station->loop, poller);
    }
    station->is_quiet = count == 0;
    return count;
}

static bool prepare_sleep(ucs_poller_t *poller)
{
    uct_verbs_station_t *station = ucs_container_of(poller, uct_verbs_station_t, poller);

    if (station->ud != NULL) {
        uct_ud_set_alarm(station);
    }
    station->is_quiet &= arm(station);
    return station->is_quiet && !has_work(station);
}

static void channel_ready(ucs_watch_t *watch, uint32_t events)
{
    uct_verbs_station_t *station = ucs_container_of(watch, uct_verbs_station_t, channel_watch);
    struct ibv_cq *cq;
    void *context;

    if (ibv_get_cq_event(station->channel, &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
        ((uct_verbs_cq_t *)context)->is_armed = false;
    } else if (events & (EPOLLERR | EPOLLHUP)) {
        ucs_loop_unwatch(station->loop, watch);
    }
    ucs_poller_start(station->loop, &station->poller);
}

bool uct_verbs_polling_init(uct_verbs_station_t *station)
{
    station->poller = (ucs_poller_t){.poll = poll_station, .prepare_sleep = prepare_sleep};
    station->channel_watch.ready = channel_ready;
    station->rearm.expired = rearm;
    return make_room(&station->polled);
}
