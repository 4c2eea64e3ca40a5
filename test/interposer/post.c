/* Posting work requests. The application's own are never changed. */
#include "calls.h"
#include "controls.h"
#include "fabric.h"
#include "memory.h"
#include "qp.h"
#include "rules.h"

#include <inttypes.h>

/* A longer chain reaches Soft-RoCE in several posts. */
#define BATCH_MAX 32

/* Changes a key's tag, and leaves its index naming the same region. */
#define KEY_DAMAGE 0x55

static uint64_t length_of(const struct ibv_send_wr *wr)
{
    uint64_t length = 0;

    for (int i = 0; i < wr->num_sge; i++) {
        length += wr->sg_list[i].length;
    }
    return length;
}

static bool is_write(const struct ibv_send_wr *wr)
{
    return wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool has_opcode(const qp_record_t *qp, enum ibv_wr_opcode opcode)
{
    bool is_rc = qp->type == IBV_QPT_RC;

    switch (opcode) {
    case IBV_WR_SEND:
        return true;
    case IBV_WR_SEND_WITH_IMM:
        return model.link != LINK_IWARP;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        return is_rc && model.link != LINK_IWARP;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return is_rc && !model.no_atomics;
    default:
        return is_rc;
    }
}

/* What a driver turns down at once. */
static int send_refusal(const qp_record_t *qp, const struct ibv_send_wr *wr, uint64_t length)
{
    bool is_read = wr->opcode == IBV_WR_RDMA_READ;
    unsigned max_sges = lesser(qp->sends.max_sges, is_read ? model.read_sges : UNLIMITED);
    unsigned number = qp->object.number.value;

    if (qp->life.state < IBV_QPS_RTS) {
        violation("a send is posted to QP %#x before RTS", number);
    } else if (!has_opcode(qp, wr->opcode)) {
        violation("QP %#x has no opcode %d", number, wr->opcode);
    } else if ((unsigned)wr->num_sge > max_sges) {
        violation("a request has %d SGEs, where QP %#x takes %u", wr->num_sge, number, max_sges);
    } else if ((wr->send_flags & IBV_SEND_INLINE) &&
               (is_read || length > qp->cap.max_inline_data)) {
        violation("QP %#x cannot %s %" PRIu64 " bytes inline: it was granted %u for sending",
                  number, is_read ? "read" : "send", length, qp->cap.max_inline_data);
    } else if (model.link == LINK_EFA && !qp->signals_all &&
               !(wr->send_flags & IBV_SEND_SIGNALED)) {
        return EINVAL; /* no violation: only a trial can tell */
    } else if (qp->sends.used == qp->sends.capacity) {
        violation("the send queue of QP %#x overflows its %u slots", number, qp->sends.capacity);
        return ENOMEM;
    } else {
        return 0;
    }
    return EINVAL;
}

/* What a device reports in the completion. */
static enum ibv_wc_status send_failure(qp_record_t *qp, const struct ibv_send_wr *wr,
                                       uint64_t length)
{
    const struct ibv_qp *handle = qp->object.handle;
    unsigned access = 0;

    if (qp->life.state == IBV_QPS_ERR) {
        return IBV_WC_SUCCESS; /* it will be flushed unread */
    }
    if (qp->type == IBV_QPT_UD && length > qp->life.mtu) {
        violation("a datagram of %" PRIu64 " bytes is above the MTU of %u", length, qp->life.mtu);
        return IBV_WC_LOC_LEN_ERR;
    }
    if (length > qp->life.max_message) {
        violation("a message of %" PRIu64 " bytes is above max_msg_sz", length);
        return IBV_WC_LOC_LEN_ERR;
    }
    if (qp->life.must_listen) {
        violation("QP %#x accepted an iWARP connection, and sends first", handle->qp_num);
        return IBV_WC_LOC_QP_OP_ERR;
    }
    if (wr->opcode == IBV_WR_RDMA_READ) {
        access = IBV_ACCESS_LOCAL_WRITE | (model.link == LINK_IWARP ? IBV_ACCESS_REMOTE_WRITE : 0);
    }
    if (!(wr->send_flags & IBV_SEND_INLINE) &&
        !memory_covers(handle->pd, wr->sg_list, wr->num_sge, access)) {
        return IBV_WC_LOC_PROT_ERR;
    }
    return IBV_WC_SUCCESS;
}

static void count_send(const qp_record_t *qp, const struct ibv_send_wr *wr)
{
    report.posted++;
    report.inlined += (wr->send_flags & IBV_SEND_INLINE) != 0;
    report.signalled += qp->signals_all || (wr->send_flags & IBV_SEND_SIGNALED);
    if (is_write(wr)) {
        report.writes++;
        report.write_bytes += length_of(wr);
    } else if (wr->opcode == IBV_WR_RDMA_READ) {
        report.reads++;
        report.read_bytes += length_of(wr);
    } else if (qp->type == IBV_QPT_UD) {
        report.ud_sends++;
    } else if (wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM) {
        report.rc_sends++;
    }
}

/* Gives @a wr a slot, and fills in what Soft-RoCE gets instead. */
static int prepare_send(qp_record_t *qp, const struct ibv_send_wr *wr, struct ibv_send_wr *real)
{
    static struct ibv_sge unregistered = {.length = 1};
    uint64_t length = length_of(wr);
    int error = send_refusal(qp, wr, length);
    request_t *request;

    if (error != 0) {
        return error;
    }
    request = work_queue_take(&qp->sends, wr->wr_id);
    request->awaits_completion = qp->signals_all || (wr->send_flags & IBV_SEND_SIGNALED);
    request->status = send_failure(qp, wr, length);

    *real = *wr;
    real->wr_id = (uintptr_t)request;
    real->next = real + 1;
    if (qp->type == IBV_QPT_UD) {
        real->wr.ud.remote_qkey = fabric_qkey(wr->wr.ud.remote_qkey);
    } else if ((is_write(wr) || wr->opcode == IBV_WR_RDMA_READ) && length > 0 &&
               fault_strikes(TARGET_BAD_RKEY)) {
        real->wr.rdma.rkey ^= KEY_DAMAGE;
    }
    if (request->status != IBV_WC_SUCCESS) {
        real->opcode = IBV_WR_SEND;
        real->send_flags &= ~IBV_SEND_INLINE;
        real->sg_list = &unregistered;
        real->num_sge = 1;
    }
    return 0;
}

/* Advances *wr past what was posted. */
static int post_send_batch(qp_record_t *qp, struct ibv_send_wr **wr)
{
    struct ibv_send_wr batch[BATCH_MAX];
    struct ibv_send_wr *end = batch, *failed;
    int error = 0, real_error;

    for (const struct ibv_send_wr *each = *wr; each != NULL && end < batch + BATCH_MAX;
         each = each->next, end++) {
        error = prepare_send(qp, each, end);
        if (error != 0) {
            break;
        }
    }
    if (end == batch) {
        return error;
    }

    end[-1].next = NULL;
    failed = NULL;
    real_error = provider.context.ops.post_send(qp->object.handle, batch, &failed);
    for (const struct ibv_send_wr *real = batch; real < end; real++) {
        if (failed != NULL && real >= failed) {
            work_queue_release(&qp->sends, (request_t *)(uintptr_t)real->wr_id);
        } else if (*wr != NULL) {
            count_send(qp, *wr);
            *wr = (*wr)->next;
        }
    }
    return real_error != 0 ? real_error : error;
}

int post_send(struct ibv_qp *handle, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    int error = fault_strikes(CALL_ibv_post_send) ? errno : 0;
    qp_record_t *qp;

    lock();
    qp = object_find(handle);
    if (qp == NULL && error == 0) {
        unlock();
        return provider.context.ops.post_send(handle, wr, bad);
    }
    while (wr != NULL && error == 0) {
        error = post_send_batch(qp, &wr);
    }
    report.doorbells += error == 0;
    unlock();
    if (error != 0) {
        *bad = wr;
    }
    return error;
}

/* Where a receive goes: to the SRQ, or if there is none, to the queue pair. */
typedef struct receiver {
    struct ibv_pd *pd;
    struct ibv_qp *qp;
    struct ibv_srq *srq;
} receiver_t;

static int post_real_receive(receiver_t to, request_t *request)
{
    struct ibv_recv_wr real = {(uintptr_t)request, NULL, request->sges, request->sge_count};
    struct ibv_recv_wr *bad;

    return to.srq != NULL ? provider.context.ops.post_srq_recv(to.srq, &real, &bad)
                          : provider.context.ops.post_recv(to.qp, &real, &bad);
}

void post_again(qp_record_t *qp, request_t *request)
{
    struct ibv_qp *handle = qp->object.handle;

    if (post_real_receive((receiver_t){handle->pd, handle, handle->srq}, request) != 0) {
        give_up("cannot post the receive of a dropped datagram again");
    }
}

static int post_receive(work_queue_t *queue, receiver_t to, const struct ibv_recv_wr *wr)
{
    request_t *request;
    int error;

    if ((unsigned)wr->num_sge > queue->max_sges) {
        violation("a receive has %d SGEs, where its queue takes %u", wr->num_sge, queue->max_sges);
        return EINVAL;
    }
    request = work_queue_take(queue, wr->wr_id);
    if (request == NULL) {
        violation("a receive queue overflows its %u slots", queue->capacity);
        return ENOMEM;
    }

    /* Soft-RoCE fails it too, but only once a message arrives. */
    memory_covers(to.pd, wr->sg_list, wr->num_sge, IBV_ACCESS_LOCAL_WRITE);
    request->sge_count = wr->num_sge;
    for (int i = 0; i < wr->num_sge; i++) {
        request->sges[i] = wr->sg_list[i];
    }
    error = post_real_receive(to, request);
    if (error != 0) {
        work_queue_release(queue, request);
    }
    report.receives_posted += error == 0;
    return error;
}

static int post_receives(target_t call, work_queue_t *queue, receiver_t to, struct ibv_recv_wr *wr,
                         struct ibv_recv_wr **bad)
{
    int error = fault_strikes(call) ? errno : 0;

    lock();
    while (wr != NULL && error == 0) {
        error = post_receive(queue, to, wr);
        if (error == 0) {
            wr = wr->next;
        }
    }
    unlock();
    if (error != 0) {
        *bad = wr;
    }
    return error;
}

int post_recv(struct ibv_qp *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    qp_record_t *qp = object_find(handle);

    if (qp == NULL) {
        return provider.context.ops.post_recv(handle, wr, bad);
    }
    return post_receives(CALL_ibv_post_recv, &qp->own_receives,
                         (receiver_t){handle->pd, handle, NULL}, wr, bad);
}

int post_srq_recv(struct ibv_srq *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    srq_record_t *srq = object_find(handle);

    if (srq == NULL) {
        return provider.context.ops.post_srq_recv(handle, wr, bad);
    }
    return post_receives(CALL_ibv_post_srq_recv, &srq->queue,
                         (receiver_t){handle->pd, NULL, handle}, wr, bad);
}
