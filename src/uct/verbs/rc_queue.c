/* An RC queue pair and its receives, from creation to destruction. */
#include "cm.h"
#include "rc.h"

#include <ucs/sys/host.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <stdlib.h>

#define EAGER_LIMIT    (32 * UCS_KIB)
#define READ_DEPTH_MAX 16
#define PSN_MASK       0xffffffU
#define RNR_TIMER_CODE 12 /* 0.64 ms */
#define RING_SLOTS_MIN 7
#define STOP_TRIES     3 /* the kernel may be short of memory for a moment */

/* A try lasts the unit times two to the power of a code. */
#define TIMEOUT_UNIT     ((uint64_t)4096)
#define TIMEOUT_CODE_MAX 31

ucs_status_t uct_rc_open_srq(uct_verbs_station_t *station, ucs_reason_t *why)
{
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = station->sizes.srq_depth, .max_sge = 1}};

    if (station->srq != NULL) {
        return UCS_OK;
    }
    station->srq = ibv_create_srq(station->port->adapter->pd, &attr);
    if (station->srq == NULL) {
        return uct_verbs_cannot("create a shared receive queue", errno, why);
    }
    station->srq_stock.depth = ucs_min(attr.attr.max_wr, station->sizes.srq_depth);
    return UCS_OK;
}

/* The shared queue is stocked as peers come, so a worker that has none pins nothing for it. */
static ucs_status_t join_shared_queue(uct_rc_conn_t *rc, ucs_reason_t *why)
{
    uct_verbs_station_t *station = rc->base.station;
    unsigned window = station->sizes.rc_window;

    /* One batch more, for those that wait to be posted again. */
    uct_verbs_stock_up(station, &station->srq_stock,
                       (station->rc_count + 1) * (window + UCT_RC_SPARE_RECEIVES) + UCT_VERBS_BATCH,
                       why);
    rc->card.window = (uint16_t)window;
    return station->srq_stock.count != 0 ? UCS_OK : UCS_ERR_NO_MEMORY;
}

/* Rings halve when a quarter of the budget is taken, and again at a half. */
static unsigned ring_slots_for(const uct_verbs_station_t *station, size_t budget)
{
    size_t used = station->iface->ring_bytes;
    unsigned slots = station->sizes.ring_slots >> ((used >= budget / 4) + (used >= budget / 2));

    return ucs_max(ucs_min(slots, (budget - used) / station->sizes.slot_size), RING_SLOTS_MIN);
}

static ucs_status_t make_ring(uct_rc_conn_t *rc, ucs_reason_t *why)
{
    uct_verbs_station_t *station = rc->base.station;
    size_t budget = station->iface->iface.host->settings->rc_ring_budget;
    unsigned slots = ring_slots_for(station, budget);
    unsigned count = 0;

    if (station->iface->ring_bytes + (size_t)slots * station->sizes.slot_size > budget) {
        return ucs_reason_set(why, UCS_ERR_EXCEEDS_LIMIT,
                              "one more receive ring would pass RC_RING_BUDGET, %zu KiB",
                              budget / UCS_KIB);
    }
    rc->ring_slots = calloc(slots, sizeof(uct_verbs_slot_t *));
    if (rc->ring_slots == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    rc->ring.depth = slots;
    uct_verbs_stock_up(station, &rc->ring, slots, why);
    for (uct_verbs_slot_t *slot = rc->ring.spent; slot != NULL; slot = slot->next) {
        rc->ring_slots[count++] = slot;
    }
    station->iface->ring_bytes += (size_t)count * station->sizes.slot_size;
    rc->card.window = (uint16_t)(count - UCT_RC_SPARE_RECEIVES);
    return count >= RING_SLOTS_MIN ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_status_t make_queue_pair(uct_rc_conn_t *rc, ucs_reason_t *why)
{
    uct_verbs_station_t *station = rc->base.station;
    const struct ibv_qp_cap asked = {
        .max_send_wr = station->sizes.rc_send_depth,
        .max_recv_wr = rc->ring.count,
        .max_send_sge = 1,
        .max_recv_sge = rc->ring.count != 0,
        .max_inline_data = station->port->rc_inline,
    };
    struct ibv_qp_init_attr attr = {
        .qp_context = rc,
        .srq = rc->ring.depth == 0 ? station->srq : NULL,
        .cap = asked,
        .qp_type = IBV_QPT_RC,
    };
    struct ibv_qp *qp;

    rc->cq_entries = asked.max_send_wr + asked.max_recv_wr;
    rc->cq = uct_verbs_reserve_cq(station, rc->cq_entries, why);
    if (rc->cq == NULL) {
        return UCS_ERR_IO_ERROR;
    }
    attr.send_cq = attr.recv_cq = rc->cq->cq;
    qp = ibv_create_qp(station->port->adapter->pd, &attr);
    if (qp == NULL) {
        return uct_verbs_cannot("create a queue pair", errno, why);
    }
    if (!uct_verbs_sendq_init(&rc->sendq, qp, &station->send_slots, &asked, &attr.cap)) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }

    rc->qpn = qp->qp_num;
    HASH_ADD(hh, station->rc_conns, qpn, sizeof(rc->qpn), rc);
    if (ucs_hash_add_failed(rc)) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    station->rc_count++;
    return UCS_OK;
}

/* Without one, offers are refused and travel as frames. Only iWARP needs it, for its probes. */
static ucs_status_t make_stamp(uct_rc_conn_t *rc, uint32_t first_stamp, ucs_reason_t *why)
{
    uct_verbs_station_t *station = rc->base.station;
    const uct_verbs_adapter_t *adapter = station->port->adapter;

    if (uct_rc_is_iwarp(rc) || (adapter->cache != NULL && !adapter->is_tight)) {
        rc->stamp = uct_verbs_slot_get(&station->words, why);
    }
    if (rc->stamp == NULL) {
        return uct_rc_is_iwarp(rc) ? UCS_ERR_NO_MEMORY : UCS_OK;
    }
    rc->base.conn.revocations = first_stamp;
    memcpy(rc->stamp->bytes, &first_stamp, sizeof(first_stamp));
    rc->card.stamp_address = (uintptr_t)rc->stamp->bytes;
    rc->card.stamp_key = rc->stamp->rkey;
    rc->card.first_stamp = first_stamp;
    return UCS_OK;
}

ucs_status_t uct_rc_create_queues(uct_rc_conn_t *rc, ucs_reason_t *why)
{
    const uct_verbs_port_t *port = rc->base.station->port;
    uct_conn_t *conn = &rc->base.conn;
    ucs_status_t status;
    uint32_t random[2];

    TAILQ_INIT(&rc->transfers);
    status = ucs_random_bytes(random, sizeof(random), why);
    if (status == UCS_OK) {
        status = conn->device->transport->lane == UCS_LANE_RC ? join_shared_queue(rc, why)
                                                              : make_ring(rc, why);
    }
    if (status == UCS_OK) {
        status = make_queue_pair(rc, why);
    }
    if (status == UCS_OK) {
        status = make_stamp(rc, random[0], why);
    }
    if (status != UCS_OK) {
        return status;
    }

    rc->card.qpn = rc->qpn;
    rc->card.first_psn = random[1] & PSN_MASK;
    rc->card.transfer_max = port->message_max;
    rc->card.message_max = (uint16_t)rc->base.station->sizes.slot_size;
    rc->card.mtu = (uint16_t)port->mtu;
    rc->card.read_depth = (uint8_t)ucs_min(port->adapter->attr.max_qp_rd_atom, READ_DEPTH_MAX);

    conn->caps.judges_loss = !uct_rc_is_iwarp(rc);
    conn->caps.eager_limit = EAGER_LIMIT;
    conn->caps.inline_size =
        ucs_max(rc->sendq.inline_max, sizeof(uct_rc_header_t)) - sizeof(uct_rc_header_t);
    return UCS_OK;
}

/* On iWARP the attributes are all rdma_cm's, and the mask may be empty. */
static int modify_for_iwarp(uct_rc_conn_t *rc, enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask = 0;
    int error = uct_verbs_cm_attributes(&rc->base, &attr, &mask);

    return error != 0 || mask == 0 ? error : ibv_modify_qp(rc->sendq.qp, &attr, mask);
}

static int move_to_init(uct_rc_conn_t *rc)
{
    const uct_verbs_port_t *port = rc->base.station->port;
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = port->pkey_index,
        .port_num = port->number,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    };

    if (uct_rc_is_iwarp(rc)) {
        return modify_for_iwarp(rc, IBV_QPS_INIT);
    }
    return ibv_modify_qp(rc->sendq.qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

bool uct_rc_prepare(uct_rc_conn_t *rc)
{
    uct_verbs_station_t *station = rc->base.station;
    uct_verbs_stock_t *stock = rc->ring.depth != 0 ? &rc->ring : &station->srq_stock;
    ucs_reason_t why;
    int error;

    if (rc->is_prepared) {
        return true;
    }
    error = move_to_init(rc);
    if (error == 0) {
        uct_verbs_stock_post(station, stock, rc->sendq.qp, rc->sendq.qp->srq);
        error = stock->spent != NULL ? errno : 0;
    }
    if (error != 0) {
        uct_verbs_conn_fail(&rc->base, uct_verbs_cannot("prepare a queue pair", error, &why),
                            why.text);
    }
    rc->is_prepared = error == 0;
    return rc->is_prepared;
}

static enum ibv_mtu mtu_code(unsigned bytes)
{
    return (enum ibv_mtu)(IBV_MTU_256 + __builtin_ctz(bytes / 256));
}

static int move_to_receiving(uct_rc_conn_t *rc)
{
    int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .dest_qp_num = rc->peer_card.qpn,
        .rq_psn = rc->peer_card.first_psn & PSN_MASK,
    };
    struct ibv_ah_attr path;
    int error;

    uct_verbs_conn_path(&rc->base, rc->card.first_psn, &path);
    if (!rc->base.uses_cm) {
        attr.ah_attr = path;
    } else if ((error = uct_verbs_cm_attributes(&rc->base, &attr, &mask)) != 0) {
        return error;
    }
    attr.ah_attr.sl = path.sl;
    attr.ah_attr.grh.traffic_class = path.grh.traffic_class;
    attr.path_mtu = mtu_code(rc->base.mtu);
    attr.max_dest_rd_atomic = rc->card.read_depth;
    attr.min_rnr_timer = RNR_TIMER_CODE;
    return ibv_modify_qp(rc->sendq.qp, &attr, mask);
}

/* The shortest tries that together outlast PEER_TIMEOUT. */
static uint8_t timeout_code(const uct_rc_conn_t *rc)
{
    uint64_t timeout = rc->base.station->iface->iface.host->settings->peer_timeout_ns;
    uint8_t code = 1;

    while (code < TIMEOUT_CODE_MAX && (UCT_RC_RETRIES + 1) * (TIMEOUT_UNIT << code) < timeout) {
        code++;
    }
    return code;
}

static int move_to_sending(uct_rc_conn_t *rc)
{
    int mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
               IBV_QP_MAX_QP_RD_ATOMIC;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS, .sq_psn = rc->card.first_psn};
    int error;

    if (rc->base.uses_cm && (error = uct_verbs_cm_attributes(&rc->base, &attr, &mask)) != 0) {
        return error;
    }
    attr.timeout = timeout_code(rc);
    attr.retry_cnt = UCT_RC_RETRIES;
    attr.rnr_retry = UCT_RC_RNR_RETRY_FOREVER;
    attr.max_rd_atomic = rc->read_depth;
    return ibv_modify_qp(rc->sendq.qp, &attr, mask);
}

static int move_to_connected(uct_rc_conn_t *rc)
{
    int error;

    if (!uct_rc_is_iwarp(rc)) {
        error = move_to_receiving(rc);
        return error != 0 ? error : move_to_sending(rc);
    }
    /* The driver has moved a dialler's queue pair by now. */
    if (!rc->base.is_caller) {
        return 0;
    }
    error = modify_for_iwarp(rc, IBV_QPS_RTR);
    return error != 0 ? error : modify_for_iwarp(rc, IBV_QPS_RTS);
}

bool uct_rc_connect(uct_rc_conn_t *rc, const uct_rc_card_t *peer_card)
{
    uct_verbs_station_t *station = rc->base.station;
    const uct_verbs_adapter_t *adapter = station->port->adapter;
    ucs_reason_t why;
    int error;

    if (peer_card->window < 2 || peer_card->message_max < rc->base.mtu ||
        peer_card->transfer_max < rc->base.mtu) {
        uct_verbs_conn_fail(&rc->base, UCS_ERR_IO_ERROR, "the peer described an impossible queue");
        return false;
    }
    rc->peer_card = *peer_card;
    rc->read_depth = (uint8_t)ucs_min(adapter->attr.max_qp_init_rd_atom,
                                      ucs_min(peer_card->read_depth, READ_DEPTH_MAX));
    rc->may_receive = true;
    error = move_to_connected(rc);
    if (error != 0) {
        uct_verbs_conn_fail_path(&rc->base, uct_verbs_cannot("connect a queue pair", error, &why),
                                 why.text);
        return false;
    }
    uct_verbs_spread(adapter, rc->sendq.qp, station->rc_turn++);
    rc->credits = peer_card->window;
    rc->is_connected = true;
    return true;
}

bool uct_rc_break(uct_rc_conn_t *rc)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};

    rc->is_broken = true;
    for (int i = 0; i < STOP_TRIES && rc->is_prepared && !rc->is_stopped; i++) {
        rc->is_stopped = ibv_modify_qp(rc->sendq.qp, &attr, IBV_QP_STATE) == 0;
    }
    return rc->is_stopped || !rc->is_prepared;
}

void uct_rc_destroy_queue_pair(uct_rc_conn_t *rc)
{
    if (rc->sendq.qp != NULL) {
        ibv_destroy_qp(rc->sendq.qp);
        rc->sendq.qp = NULL;
        rc->may_receive = rc->is_prepared = false;
    }
}

void uct_rc_cleanup(uct_verbs_conn_t *conn)
{
    uct_verbs_station_t *station = conn->station;
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;

    if (rc->hh.tbl != NULL) {
        HASH_DELETE(hh, station->rc_conns, rc);
        station->rc_count--;
        station->rc_recent = NULL;
    }
    uct_rc_destroy_queue_pair(rc);
    uct_verbs_sendq_cleanup(&rc->sendq);
    if (rc->cq != NULL) {
        rc->cq->freed += rc->cq_entries;
    }
    uct_rc_drop_transfers(rc);
    if (rc->stamp != NULL) {
        uct_verbs_slot_put(&station->words, rc->stamp);
    }
    for (unsigned i = 0; i < rc->ring.count; i++) {
        uct_verbs_slot_put(&station->receive_slots, rc->ring_slots[i]);
    }
    station->iface->ring_bytes -= (size_t)rc->ring.count * station->sizes.slot_size;
    free(rc->ring_slots);
}
