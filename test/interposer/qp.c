/* Creating and destroying queue pairs. */
#include "qp.h"

#include "calls.h"
#include "controls.h"
#include "device.h"
#include "memory.h"
#include "rules.h"

#define WQE_BYTES 64

static int refusal(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr)
{
    const struct ibv_device_attr *limits = device_limits(context);
    const struct ibv_qp_cap *cap = &attr->cap;
    bool is_rc = attr->qp_type == IBV_QPT_RC;

    if (is_rc ? model.no_rc : attr->qp_type != IBV_QPT_UD || model.no_ud) {
        return EOPNOTSUPP;
    }
    if (model.no_wr_api && (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) {
        return EOPNOTSUPP;
    }
    if (cap->max_inline_data > (is_rc ? model.rc_inline : model.ud_inline) ||
        cap->max_send_sge > model.send_sges || cap->max_send_wr > (uint32_t)limits->max_qp_wr) {
        return EINVAL;
    }
    if (attr->srq == NULL && (cap->max_recv_sge > model.receive_sges ||
                              cap->max_recv_wr > (uint32_t)limits->max_qp_wr)) {
        return EINVAL;
    }
    return report.rc_alive + report.ud_alive >= model.max_qps ? ENOMEM : 0;
}

static size_t queue_bytes(const struct ibv_qp_cap *cap)
{
    size_t entry = WQE_BYTES + (cap->max_inline_data + WQE_BYTES / 2) / WQE_BYTES * WQE_BYTES;

    return cap->max_send_wr * entry + receive_queue_bytes(cap->max_recv_wr, cap->max_recv_sge);
}

static void add_record(struct ibv_qp *handle, const struct ibv_qp_init_attr_ex *attr,
                       struct ibv_mr *charge)
{
    qp_record_t *qp = object_add(OBJECT_QP, handle, handle->context, sizeof(*qp));
    srq_record_t *srq = object_find(attr->srq);
    cq_record_t *receive_cq = object_find(attr->recv_cq);

    object_set_number(&qp->object, handle->qp_num);
    qp->charge = charge;
    qp->cap = attr->cap;
    qp->type = attr->qp_type;
    qp->signals_all = attr->sq_sig_all;
    work_queue_init(&qp->sends, qp->cap.max_send_wr, qp->cap.max_send_sge, false);
    work_queue_attach(&qp->sends, object_find(attr->send_cq));
    work_queue_init(&qp->own_receives, qp->cap.max_recv_wr, qp->cap.max_recv_sge, true);
    work_queue_attach(&qp->own_receives, receive_cq);
    qp->receives = srq == NULL ? &qp->own_receives : &srq->queue;
    if (qp->receives->cq == NULL) {
        work_queue_attach(qp->receives, receive_cq);
    }

    if (qp->type == IBV_QPT_RC) {
        COUNT(rc_created, 1);
        COUNT(rc_alive, 1);
    } else {
        COUNT(ud_created, 1);
        COUNT(ud_alive, 1);
    }
}

/* The plain attributes are a prefix of the extended ones. */
static struct ibv_qp *create_real(struct ibv_context *context, struct ibv_qp_init_attr_ex attr)
{
    if (attr.comp_mask == IBV_QP_INIT_ATTR_PD) {
        return REAL(ibv_create_qp, attr.pd, (struct ibv_qp_init_attr *)&attr);
    }
    return NESTED(provider.create_qp_ex(context, &attr));
}

static struct ibv_qp *create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    struct ibv_qp *handle = NULL;
    struct ibv_mr *charge;

    if (attr->srq != NULL) {
        attr->cap.max_recv_wr = attr->cap.max_recv_sge = 0;
    }
    lock();
    if (refuse(refusal(context, attr)) == 0 &&
        memory_charge(context, queue_bytes(&attr->cap), &charge)) {
        handle = create_real(context, *attr);
        if (handle == NULL) {
            memory_refund(charge);
        } else {
            add_record(handle, attr, charge);
        }
    }
    unlock();
    return handle;
}

struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    if (real_depth > 0) {
        return provider.create_qp_ex(context, attr);
    }
    return fault_strikes(CALL_ibv_create_qp_ex) ? NULL : create(context, attr);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex attr = {0};
    struct ibv_qp *handle;

    PASS_IF_NESTED(ibv_create_qp, pd, qp_init_attr);
    if (fault_strikes(CALL_ibv_create_qp)) {
        return NULL;
    }
    memcpy(&attr, qp_init_attr, sizeof(*qp_init_attr));
    attr.comp_mask = IBV_QP_INIT_ATTR_PD;
    attr.pd = pd;
    handle = create(pd->context, &attr);
    if (handle != NULL) {
        qp_init_attr->cap = attr.cap;
    }
    return handle;
}

static void release_record(qp_record_t *qp)
{
    qp_retire_requests(qp);
    work_queue_cleanup(&qp->sends);
    work_queue_cleanup(&qp->own_receives);
    memory_refund(qp->charge);
    if (qp->type == IBV_QPT_RC) {
        COUNT(rc_alive, -1);
    } else {
        COUNT(ud_alive, -1);
    }
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
    qp_record_t *record = object_find(qp);
    int error;

    if (record == NULL) {
        return REAL(ibv_destroy_qp, qp);
    }
    if (fault_strikes(CALL_ibv_destroy_qp)) {
        return errno;
    }
    if (qp->srq != NULL && record->life.was_connected && !record->life.saw_last_wqe) {
        violation("QP %#x leaves its SRQ before IBV_EVENT_QP_LAST_WQE_REACHED", qp->qp_num);
    }
    expect_acknowledged(__func__, &record->object.events_read, &qp->events_completed);
    object_withdraw(qp);
    error = REAL(ibv_destroy_qp, qp);
    lock();
    if (error == 0) {
        release_record(record);
    }
    object_end(&record->object, error);
    unlock();
    return error;
}
