/* Moving queue pairs between states. */
#include "calls.h"
#include "controls.h"
#include "device.h"
#include "fabric.h"
#include "iwarp.h"
#include "qp.h"
#include "rules.h"

#define PSN_MASK 0xffffffU

/* Soft-RoCE takes 7 to mean "for ever", which hardware does only for RNR retries. */
#define RETRIES_MAX 6

void qp_expect_receives(const qp_record_t *qp, const char *when)
{
    if (qp->type == IBV_QPT_RC && qp->receives->capacity > 0 && !qp->receives->was_used) {
        violation("QP %#x has no receive posted before %s", qp->object.number.value, when);
    }
}

bool qp_read_depth_fits(const qp_record_t *qp, unsigned outgoing, unsigned incoming)
{
    const struct ibv_device_attr *limits = device_limits(qp->object.context);

    if (outgoing > (unsigned)limits->max_qp_init_rd_atom ||
        incoming > (unsigned)limits->max_qp_rd_atom) {
        violation("a read depth of %u is above the device's %d",
                  outgoing > incoming ? outgoing : incoming, limits->max_qp_rd_atom);
        return false;
    }
    return true;
}

static bool moves_to(const struct ibv_qp_attr *attr, int mask, enum ibv_qp_state state)
{
    return (mask & IBV_QP_STATE) && attr->qp_state == state;
}

/* Soft-RoCE has one port, whose MTU follows its interface's. */
static int check_port(struct qp_life *life, qp_record_t *qp, const struct ibv_qp_attr *attr,
                      int mask)
{
    struct ibv_port_attr port;
    int error = port_query(qp->object.context, 1, &port, sizeof(port));

    if (error != 0) {
        return error;
    }
    life->mtu = mtu_bytes(port.active_mtu);
    life->max_message = port.max_msg_sz;
    if ((mask & IBV_QP_PATH_MTU) && attr->path_mtu > port.active_mtu) {
        violation("a path MTU of %u is above the port's %u", mtu_bytes(attr->path_mtu), life->mtu);
        return EINVAL;
    }
    return 0;
}

/* Checks @a attr and turns it into what Soft-RoCE is given. */
static int translate(struct qp_life *life, qp_record_t *qp, struct ibv_qp_attr *attr, int mask)
{
    int error = 0;

    if (!qp_read_depth_fits(qp, (mask & IBV_QP_MAX_QP_RD_ATOMIC) ? attr->max_rd_atomic : 0,
                            (mask & IBV_QP_MAX_DEST_RD_ATOMIC) ? attr->max_dest_rd_atomic : 0)) {
        return EINVAL;
    }
    if (moves_to(attr, mask, IBV_QPS_RTR)) {
        error = check_port(life, qp, attr, mask);
    }

    /* On iWARP only the driver gives a path, and it is a real one. */
    if (error == 0 && (mask & IBV_QP_AV) && model.link != LINK_IWARP) {
        life->path = attr->ah_attr;
        error = path_translate(qp->object.context, &attr->ah_attr, &life->is_v1);
    }
    attr->rq_psn = (attr->rq_psn + fabric_psn_offset(life->is_v1)) & PSN_MASK;
    attr->sq_psn = (attr->sq_psn + fabric_psn_offset(life->is_v1)) & PSN_MASK;
    attr->qkey = fabric_qkey(attr->qkey);
    attr->retry_cnt = lesser(attr->retry_cnt, RETRIES_MAX);
    return error;
}

static void record_connection(qp_record_t *qp, const struct ibv_qp_attr *attr)
{
    qp->life.was_connected = true;
    COUNT(rc_connected, 1);
    COUNT(rc_connected_on_srq, qp->receives != &qp->own_receives);
    COUNT(path_mtu[attr->path_mtu], 1);
    path_record(&report.qp_paths, &attr->ah_attr);
}

int qp_modify(qp_record_t *qp, const struct ibv_qp_attr *attr, int mask)
{
    struct ibv_qp_attr real = *attr;
    struct qp_life life = qp->life;
    int error = translate(&life, qp, &real, mask);

    if (error == 0) {
        error = REAL(ibv_modify_qp, qp->object.handle, &real, mask);
    }
    if (error != 0) {
        return refuse(error);
    }

    /* The rest of its life may have changed meanwhile, through an event or a completion. */
    lock();
    if (mask & IBV_QP_STATE) {
        qp->life.state = attr->qp_state;
    }
    if (moves_to(attr, mask, IBV_QPS_RTR)) {
        life.state = IBV_QPS_RTR;
        qp->life = life;
        if (qp->type == IBV_QPT_RC) {
            record_connection(qp, attr);
        }
    } else if (moves_to(attr, mask, IBV_QPS_RESET)) {
        qp_retire_requests(qp);
        qp->life = (struct qp_life){0};
        COUNT(ud_resets, qp->type == IBV_QPT_UD);
    }
    unlock();
    return 0;
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    qp_record_t *record = real_depth > 0 ? NULL : object_find(qp);

    if (record == NULL) {
        return REAL(ibv_modify_qp, qp, attr, attr_mask);
    }
    if (moves_to(attr, attr_mask, IBV_QPS_ERR) ? named_fault_strikes(CALL_ibv_modify_qp)
                                               : fault_strikes(CALL_ibv_modify_qp)) {
        return errno;
    }
    if (model.link == LINK_IWARP) {
        return iwarp_modify(record, attr, attr_mask);
    }
    if (moves_to(attr, attr_mask, IBV_QPS_RTR)) {
        qp_expect_receives(record, "RTR");
    }
    return qp_modify(record, attr, attr_mask);
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                        struct ibv_qp_init_attr *init_attr)
{
    const qp_record_t *record = real_depth > 0 ? NULL : object_find(qp);
    int error;

    if (fault_strikes(CALL_ibv_query_qp)) {
        return errno;
    }
    error = REAL(ibv_query_qp, qp, attr, attr_mask, init_attr);
    if (error == 0 && record != NULL) {
        attr->cap = init_attr->cap = record->cap;
        attr->ah_attr = record->life.path;
        attr->rq_psn = (attr->rq_psn - fabric_psn_offset(record->life.is_v1)) & PSN_MASK;
        attr->sq_psn = (attr->sq_psn - fabric_psn_offset(record->life.is_v1)) & PSN_MASK;
        attr->qkey = fabric_qkey(attr->qkey);
    }
    return error;
}
