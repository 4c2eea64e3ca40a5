/* A station's UD queue pair. */
#include "completion.h"
#include "health.h"
#include "ud.h"

#include <ucs/debug/log.h>
#include <ucs/sys/copy.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <stdlib.h>

#define QKEY 0x4c4e5759 /* "LNWY"; the top bit would make it a privileged one */

/* Receives for a queue that only listens, for its first peer, and for each further one. */
#define RECEIVES_IDLE     32
#define RECEIVES_FIRST    256
#define RECEIVES_PER_PEER 16

/* A datagram completes without the peer's help, and so does a flush. These are their times. */
#define SEND_TIME_MAX  (250 * UCS_MSEC)
#define FLUSH_TIME_MAX (2 * UCS_SEC)

/* This share of the send queue is kept for acknowledgements and calls. */
#define SPARE_SEND_SHARE 8

static void restock(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;

    queue->receives_posted += uct_verbs_stock_post(station, &queue->stock, queue->sendq.qp, NULL);
}

static int move_to(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    return ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE | mask);
}

/* From the reset state. */
static int bring_up(uct_verbs_station_t *station)
{
    struct ibv_qp *qp = station->ud->sendq.qp;
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = station->port->pkey_index,
        .port_num = station->port->number,
        .qkey = QKEY,
    };
    int error =
        ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

    if (error != 0) {
        return error;
    }
    restock(station);
    if (station->ud->receives_posted == 0) {
        return errno;
    }
    error = move_to(qp, IBV_QPS_RTR, 0);
    return error != 0 ? error : move_to(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

static ucs_status_t make_queue_pair(uct_verbs_station_t *station, ucs_reason_t *why)
{
    const struct ibv_qp_cap asked = {
        .max_send_wr = station->sizes.ud_send_depth,
        .max_recv_wr = station->sizes.ud_receive_depth,
        .max_send_sge = 1,
        .max_recv_sge = 1,
        .max_inline_data = station->port->ud_inline,
    };
    uct_verbs_cq_t *cq = uct_verbs_reserve_cq(station, asked.max_send_wr + asked.max_recv_wr, why);
    struct ibv_qp_init_attr attr = {.cap = asked, .qp_type = IBV_QPT_UD};
    uct_ud_queue_t *queue = station->ud;
    struct ibv_qp *qp;
    int error;

    if (cq == NULL) {
        return UCS_ERR_IO_ERROR;
    }
    attr.send_cq = attr.recv_cq = cq->cq;
    qp = ibv_create_qp(station->port->adapter->pd, &attr);
    if (qp == NULL) {
        cq->freed += asked.max_send_wr + asked.max_recv_wr;
        return uct_verbs_cannot("create a queue pair", errno, why);
    }
    if (!uct_verbs_sendq_init(&queue->sendq, qp, &station->send_slots, &asked, &attr.cap)) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    if (station->port->signals_all) {
        uct_verbs_sendq_signal_all(&queue->sendq);
    }

    queue->stock.depth = ucs_min(asked.max_recv_wr, attr.cap.max_recv_wr);
    uct_verbs_stock_up(station, &queue->stock, RECEIVES_IDLE, why);
    if (queue->stock.count == 0) {
        return UCS_ERR_NO_MEMORY;
    }
    error = bring_up(station);
    return error == 0 ? UCS_OK : uct_verbs_cannot("start a queue pair", error, why);
}

static void wake(UCS_UNUSED ucs_timer_t *timer)
{
}

static void start_watchdog(uct_ud_queue_t *queue, uint64_t delay)
{
    queue->watched_completions = queue->completions;
    queue->watched_sends = queue->sendq.completed;
    queue->watches_sends = uct_verbs_sendq_awaits(&queue->sendq);
    ucs_timer_start(queue->station->loop, &queue->watchdog, delay);
}

/* A restart is harmless, and it shows whether every request is still accounted for. */
static void watchdog_expired(ucs_timer_t *timer)
{
    uct_ud_queue_t *queue = ucs_container_of(timer, uct_ud_queue_t, watchdog);
    bool is_stuck = queue->completions == queue->watched_completions;

    if (!queue->is_flushing) {
        queue->is_broken |=
            (is_stuck && queue->may_be_deaf) ||
            (queue->watches_sends && queue->sendq.completed == queue->watched_sends);
        queue->has_given_up = false;
        queue->may_be_deaf = false;
        ucs_poller_start(queue->station->loop, &queue->station->poller);
    } else if (is_stuck) {
        uct_verbs_rebuild(queue->station, UCT_VERBS_LOST_COMPLETIONS);
    } else {
        start_watchdog(queue, FLUSH_TIME_MAX);
    }
}

void uct_ud_doubt_queue(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;

    if (!ucs_timer_running(&queue->watchdog) && uct_verbs_sendq_awaits(&queue->sendq)) {
        start_watchdog(queue, SEND_TIME_MAX);
    }
}

/* Far more often it is the path, so this is rationed. */
void uct_ud_doubt_receives(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;

    if (!ucs_timer_running(&queue->watchdog) &&
        ucs_loop_now(station->loop) - queue->restarted_at >= FLUSH_TIME_MAX) {
        queue->may_be_deaf = true;
        start_watchdog(queue, SEND_TIME_MAX);
    }
}

ucs_status_t uct_ud_queue_open(uct_verbs_station_t *station, ucs_reason_t *why)
{
    uct_ud_queue_t *queue;
    ucs_status_t status;

    if (station->ud != NULL) {
        return UCS_OK;
    }
    station->ud = queue = calloc(1, sizeof(*queue));
    if (queue == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    uct_verbs_batch_init(&queue->batch, &queue->sendq);
    TAILQ_INIT(&queue->timed);
    queue->earliest = UCS_TIME_NEVER;
    queue->alarm.expired = wake;
    queue->watchdog.expired = watchdog_expired;
    queue->station = station;

    status = make_queue_pair(station, why);
    if (status != UCS_OK) {
        uct_ud_queue_close(station);
    }
    return status;
}

void uct_ud_queue_close(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;

    if (queue == NULL) {
        return;
    }
    if (queue->sendq.qp != NULL) {
        ibv_destroy_qp(queue->sendq.qp);
        uct_verbs_sendq_cleanup(&queue->sendq);
    }
    uct_ud_close_routes(queue);
    ucs_timer_stop(station->loop, &queue->alarm);
    ucs_timer_stop(station->loop, &queue->watchdog);
    ucs_id_table_cleanup(&queue->conns);
    free(queue);
    station->ud = NULL;
}

ucs_status_t uct_ud_join(uct_ud_conn_t *ud, ucs_reason_t *why)
{
    uct_verbs_station_t *station = ud->base.station;
    uct_ud_queue_t *queue = station->ud;

    ud->id = ucs_id_table_add(&queue->conns, ud);
    if (ud->id == 0) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    queue->has_given_up = false;
    /* Fewer receives only mean smaller windows. */
    uct_verbs_stock_up(station, &queue->stock,
                       RECEIVES_FIRST + RECEIVES_PER_PEER * queue->conn_count++, why);
    return UCS_OK;
}

static UCS_ALWAYS_INLINE void fill(char *to, uint64_t receiver_id, const void *header,
                                   size_t header_length, const void *payload, size_t payload_length)
{
    memcpy(to, &receiver_id, sizeof(receiver_id));
    ucs_copy(to + sizeof(receiver_id), header, header_length);
    ucs_copy(to + sizeof(receiver_id) + header_length, payload, payload_length);
}

static UCS_ALWAYS_INLINE void aim(struct ibv_send_wr *request, const uct_ud_conn_t *ud)
{
    request->wr.ud.ah = ud->ah;
    request->wr.ud.remote_qpn = ud->peer_qpn;
    request->wr.ud.remote_qkey = QKEY;
}

static bool wait_for_room(uct_ud_conn_t *ud)
{
    uct_verbs_batch_t *batch = &ud->base.station->ud->batch;

    batch->wants_completion |= batch->count != 0;
    uct_verbs_conn_starve(&ud->base);
    return false;
}

bool uct_ud_send(uct_ud_conn_t *ud, uint64_t receiver_id, const void *header, size_t header_length,
                 const void *payload, size_t payload_length)
{
    uct_verbs_station_t *station = ud->base.station;
    uct_ud_queue_t *queue = station->ud;
    unsigned spare = payload_length != 0 ? queue->sendq.depth / SPARE_SEND_SHARE : 0;
    size_t length = sizeof(receiver_id) + header_length + payload_length;
    uct_verbs_slot_t *slot;

    if (ucs_unlikely(queue->is_broken ||
                     uct_verbs_sendq_outstanding(&queue->sendq) + spare >= queue->sendq.depth)) {
        return wait_for_room(ud);
    }
    /* A control datagram, which is for receiver 0, asks for its completion through the batch. */
    if (length <= queue->sendq.inline_max && queue->batch.count == 0 && receiver_id != 0) {
        aim(&station->short_send.request, ud);
        fill(station->short_send.bytes, receiver_id, header, header_length, payload,
             payload_length);
        uct_verbs_short_send_post(&station->short_send, &queue->sendq, length, ud->id);
        return true;
    }

    slot = uct_verbs_send_slot(station);
    if (ucs_unlikely(slot == NULL)) {
        return wait_for_room(ud);
    }
    fill(slot->bytes, receiver_id, header, header_length, payload, payload_length);
    aim(uct_verbs_batch_send(&queue->batch, slot, length, ud->id), ud);
    return true;
}

/* @a ud is NULL if the trouble is no one connection's. */
static void warn_once(uct_verbs_station_t *station, const uct_ud_conn_t *ud, const char *why)
{
    if (!station->ud->has_warned) {
        station->ud->has_warned = true;
        ucs_warn("ud/%s:%u%s%s: %s; trying again", station->port->adapter->name,
                 station->port->number, ud != NULL ? " to " : "",
                 ud != NULL ? ud->base.conn.remote : "", why);
    }
}

void uct_ud_post(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;
    ucs_reason_t why;

    uct_verbs_batch_post(&queue->batch);
    if (ucs_unlikely(queue->sendq.error != 0)) {
        uct_verbs_cannot("post a send", queue->sendq.error, &why);
        warn_once(station, NULL, why.text);
        queue->sendq.error = 0;
        station->has_new_room = true;
    }
}

/* It is one peer's path that has failed, and the queue pair is everyone's. */
static UCS_NOINLINE void take_error(uct_verbs_station_t *station, const struct ibv_wc *completion,
                                    const uct_verbs_sent_t *sent)
{
    uct_ud_queue_t *queue = station->ud;
    uct_ud_conn_t *ud = sent != NULL ? ucs_id_table_find(&queue->conns, sent->tag) : NULL;
    ucs_status_t status;
    ucs_reason_t why;

    queue->is_broken = true;
    if (completion->status == IBV_WC_WR_FLUSH_ERR || (sent != NULL && ud == NULL)) {
        return;
    }
    status = uct_verbs_explain_completion(completion, sent, &why);
    if (ud != NULL && !(ud->base.seen & UCT_VERBS_GOT_FULL)) {
        uct_verbs_conn_fail_path(&ud->base, status, why.text);
    } else {
        warn_once(station, ud, why.text);
    }
}

static void take_datagram(uct_verbs_station_t *station, const char *bytes, size_t length)
{
    uct_ud_control_t control;
    uct_ud_conn_t *ud;
    uint64_t id;

    memcpy(&id, bytes, sizeof(id));
    if (id == 0 && length == sizeof(id) + sizeof(control)) {
        memcpy(&control, bytes + sizeof(id), sizeof(control));
        uct_ud_take_control(station, &control);
    } else if ((ud = ucs_id_table_find(&station->ud->conns, id)) != NULL) {
        uct_ud_take_datagram(ud, bytes + sizeof(id), length - sizeof(id));
    }
}

void uct_ud_take_completion(uct_verbs_station_t *station, const struct ibv_wc *completion)
{
    uct_ud_queue_t *queue = station->ud;
    const uct_verbs_sent_t *sent = NULL;

    queue->completions++;
    if (completion->wr_id % UCT_VERBS_WR_KINDS == UCT_VERBS_WR_SEND) {
        sent = uct_verbs_sendq_complete(&queue->sendq, completion->wr_id);
        station->has_new_room = true;
    } else {
        uct_verbs_slot_t *slot = uct_verbs_received_slot(completion);

        if (completion->status == IBV_WC_SUCCESS &&
            completion->byte_len > UCT_VERBS_GRH_SIZE + sizeof(uint64_t)) {
            take_datagram(station, slot->bytes + UCT_VERBS_GRH_SIZE,
                          completion->byte_len - UCT_VERBS_GRH_SIZE);
        }
        uct_verbs_stock_return(&queue->stock, slot);
        queue->receives_posted--;
    }
    if (ucs_unlikely(completion->status != IBV_WC_SUCCESS)) {
        take_error(station, completion, sent);
    }
}

/*
 * Devices stop only the send side, or all of it, or nothing. The error state makes them alike:
 * every request comes back, and the queue pair starts over under the same number.
 */
static UCS_NOINLINE void mend(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;
    ucs_reason_t why;
    int error;

    if (queue->has_given_up) {
        return;
    }
    if (!queue->is_flushing) {
        queue->is_flushing = true;
        move_to(queue->sendq.qp, IBV_QPS_ERR, 0);
        start_watchdog(queue, FLUSH_TIME_MAX);
    }
    /* What was sent without asking for a completion may get none. */
    if (queue->receives_posted != 0 || uct_verbs_sendq_awaits(&queue->sendq)) {
        return;
    }
    error = move_to(queue->sendq.qp, IBV_QPS_RESET, 0);
    uct_verbs_sendq_forget(&queue->sendq);
    ucs_timer_stop(station->loop, &queue->watchdog);
    if (error == 0) {
        uct_ud_free_stale_routes(queue);
        error = bring_up(station);
    }
    if (error != 0) {
        uct_verbs_cannot("restart the UD queue pair after an error", error, &why);
        uct_verbs_fail_all(station, &uct_ud_kind, why.text);
    }
    queue->is_broken = queue->has_given_up = error != 0;
    queue->is_flushing = queue->may_be_deaf = false;
    queue->restarted_at = ucs_loop_now(station->loop);
    station->has_new_room = true;
}

void uct_ud_tend(uct_verbs_station_t *station)
{
    uct_ud_queue_t *queue = station->ud;

    if (ucs_unlikely(queue->is_broken)) {
        mend(station);
    } else if (uct_verbs_stock_is_due(&queue->stock)) {
        restock(station);
    }
    if (queue->earliest != UCS_TIME_NEVER && uct_ud_poll_time(queue) >= queue->earliest) {
        uct_ud_touch_due(station);
    }
    queue->polled_at = 0;
}
