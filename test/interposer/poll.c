/* Completions, as hardware would report them. */
#include "calls.h"
#include "controls.h"
#include "fabric.h"
#include "qp.h"
#include "rules.h"

#include <stdlib.h>

#define MLX5_FLUSH_VENDOR_ERROR 0xf9

static void present_error(struct ibv_wc *wc, const request_t *request)
{
    struct ibv_wc real = *wc;

    memset(wc, GARBAGE, sizeof(*wc));
    wc->qp_num = real.qp_num;
    wc->status = real.status;
    wc->vendor_err = real.vendor_err;
    if (request->status != IBV_WC_SUCCESS) {
        wc->status = request->status; /* Soft-RoCE reports a local error as a flush */
    } else if (real.status == IBV_WC_WR_FLUSH_ERR && model.is_mlx5) {
        wc->vendor_err = MLX5_FLUSH_VENDOR_ERROR;
    }
}

/* Copies the routing header out of a receive's buffers, or back into them. */
static void copy_grh(const request_t *request, uint8_t grh[GRH_SIZE], bool is_back)
{
    uint32_t done = 0;

    for (int i = 0; i < request->sge_count && done < GRH_SIZE; i++) {
        uint8_t *buffer = (uint8_t *)(uintptr_t)request->sges[i].addr;
        uint32_t length = lesser(request->sges[i].length, GRH_SIZE - done);

        memcpy(is_back ? buffer : grh + done, is_back ? grh + done : buffer, length);
        done += length;
    }
}

/* False for a datagram that the device would not have taken. */
static bool present_receive(qp_record_t *qp, struct ibv_wc *wc, const request_t *request,
                            bool is_live)
{
    uint8_t grh[GRH_SIZE] = {0};
    bool arrives;

    qp->life.must_listen = false;
    memset(&wc->sl, GARBAGE, sizeof(wc->sl));
    memset(&wc->slid, GARBAGE, sizeof(wc->slid));
    if (qp->type != IBV_QPT_UD || !is_live) {
        return true;
    }
    copy_grh(request, grh, false);
    arrives = fabric_receive(wc, grh);
    copy_grh(request, grh, true);
    return arrives;
}

static void release_unsignalled_before(work_queue_t *sends, const request_t *last)
{
    for (request_t *each = TAILQ_FIRST(&sends->posted), *next; each != last && each != NULL;
         each = next) {
        next = TAILQ_NEXT(each, link);
        if (!each->awaits_completion) {
            work_queue_release(sends, each);
        }
    }
}

/*
 * Turns a real completion into the application's, and frees its slots. False if it is hidden.
 * Unless @a is_live, the queue pair is going, and its buffers may have gone.
 */
static bool present(qp_record_t *qp, struct ibv_wc *wc, bool is_live)
{
    work_queue_t *queue = work_queue_find(&qp->sends, wc->wr_id) ? &qp->sends : qp->receives;
    request_t *request = work_queue_find(queue, wc->wr_id);

    if (request == NULL) {
        return true;
    }
    if (is_live && fault_strikes(TARGET_SWALLOW)) {
        request->awaits_completion = false;
        return false;
    }
    if (wc->status != IBV_WC_SUCCESS) {
        qp->life.state = IBV_QPS_ERR;
        present_error(wc, request);
    } else if (queue != &qp->sends) {
        if (!present_receive(qp, wc, request, is_live)) {
            post_again(qp, request);
            return false;
        }
    } else if (wc->opcode == IBV_WC_SEND || wc->opcode == IBV_WC_RDMA_WRITE) {
        memset(&wc->byte_len, GARBAGE, sizeof(wc->byte_len));
    }

    wc->wr_id = request->wr_id;
    if (queue == &qp->sends) {
        release_unsignalled_before(queue, request);
    }
    work_queue_release(queue, request);
    return true;
}

/* Moves all that the real queue holds to the backlog. */
static void drain(cq_record_t *cq)
{
    struct ibv_wc wc;

    cq->backlog_end -= cq->backlog_first;
    memmove(cq->backlog, cq->backlog + cq->backlog_first, cq->backlog_end * sizeof(*cq->backlog));
    cq->backlog_first = 0;
    while (provider.context.ops.poll_cq(cq->object.handle, 1, &wc) == 1) {
        if (cq->backlog_end == cq->backlog_size) {
            completion_t *larger = allocate(2 * (size_t)cq->backlog_size, sizeof(*larger));

            memcpy(larger, cq->backlog, cq->backlog_end * sizeof(*larger));
            free(cq->backlog);
            cq->backlog = larger;
            cq->backlog_size *= 2;
        }
        cq->backlog[cq->backlog_end++] = (completion_t){wc, false};
    }
}

/* Swaps each pair of sends. None is held back, which could leave the application asleep. */
static void reorder_sends(cq_record_t *cq)
{
    completion_t *first = NULL;

    for (completion_t *each = cq->backlog; each < cq->backlog + cq->backlog_end; each++) {
        if (each->wc.status != IBV_WC_SUCCESS || each->wc.opcode != IBV_WC_SEND) {
            continue;
        }
        if (first == NULL) {
            first = each;
        } else {
            completion_t second = *each;

            *each = *first;
            *first = second;
            first = NULL;
        }
    }
}

static bool next_completion(cq_record_t *cq, completion_t *next)
{
    if (model.link == LINK_EFA && cq->backlog_first == cq->backlog_end) {
        drain(cq);
        reorder_sends(cq);
    }
    if (cq->backlog_first < cq->backlog_end) {
        *next = cq->backlog[cq->backlog_first++];
        return true;
    }
    next->is_presented = false;
    return provider.context.ops.poll_cq(cq->object.handle, 1, &next->wc) == 1;
}

int poll_cq(struct ibv_cq *handle, int wanted, struct ibv_wc *wcs)
{
    completion_t next;
    cq_record_t *cq;
    int count = 0;

    if (fault_strikes(CALL_ibv_poll_cq)) {
        return -errno;
    }
    lock();
    cq = object_find(handle);
    if (cq == NULL) {
        count = provider.context.ops.poll_cq(handle, wanted, wcs);
    }
    while (cq != NULL && count < wanted && next_completion(cq, &next)) {
        qp_record_t *qp = object_find_number(OBJECT_QP, handle->context->device, next.wc.qp_num);

        if (next.is_presented || qp == NULL || present(qp, &next.wc, true)) {
            wcs[count++] = next.wc;
        }
    }
    unlock();
    return count;
}

static void retire_completions(qp_record_t *qp, cq_record_t *cq)
{
    unsigned kept = 0;

    if (cq == NULL) {
        return;
    }
    drain(cq);
    for (unsigned i = 0; i < cq->backlog_end; i++) {
        completion_t each = cq->backlog[i];

        if (!each.is_presented && each.wc.qp_num == qp->object.number.value) {
            each.is_presented = present(qp, &each.wc, false);
            if (model.purges_completions) {
                continue;
            }
        }
        cq->backlog[kept++] = each;
    }
    cq->backlog_end = kept;
}

void qp_retire_requests(qp_record_t *qp)
{
    retire_completions(qp, qp->sends.cq);
    retire_completions(qp, qp->own_receives.cq);
    work_queue_clear(&qp->sends);
    work_queue_clear(&qp->own_receives);
}
