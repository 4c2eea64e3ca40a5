#include "queues.h"

#include "calls.h"
#include "controls.h"
#include "device.h"
#include "memory.h"
#include "rules.h"

#include <stdlib.h>

#define CQE_BYTES 64

void work_queue_init(work_queue_t *queue, unsigned capacity, unsigned max_sges, bool keeps_sges)
{
    size_t kept = keeps_sges ? max_sges : 0;

    queue->requests = allocate(capacity, sizeof(*queue->requests));
    queue->sges = allocate(capacity * kept, sizeof(*queue->sges));
    queue->capacity = capacity;
    queue->max_sges = max_sges;
    TAILQ_INIT(&queue->free);
    TAILQ_INIT(&queue->posted);
    for (unsigned i = 0; i < capacity; i++) {
        queue->requests[i].sges = queue->sges + i * kept;
        TAILQ_INSERT_TAIL(&queue->free, &queue->requests[i], link);
    }
}

void work_queue_cleanup(work_queue_t *queue)
{
    work_queue_attach(queue, NULL);
    free(queue->requests);
    free(queue->sges);
}

static void owe(cq_record_t *cq, unsigned count)
{
    if (cq == NULL) {
        return;
    }
    cq->owed += count;
    if (cq->owed > cq->capacity && !cq->was_overrun) {
        cq->was_overrun = true;
        violation("%u outstanding requests can overrun a CQ of %u", cq->owed, cq->capacity);
    }
}

void work_queue_attach(work_queue_t *queue, cq_record_t *cq)
{
    if (queue->cq != NULL) {
        queue->cq->owed -= queue->used;
    }
    queue->cq = cq;
    owe(cq, queue->used);
}

request_t *work_queue_take(work_queue_t *queue, uint64_t wr_id)
{
    request_t *request = TAILQ_FIRST(&queue->free);

    if (request == NULL) {
        return NULL;
    }
    TAILQ_REMOVE(&queue->free, request, link);
    TAILQ_INSERT_TAIL(&queue->posted, request, link);
    request->wr_id = wr_id;
    request->awaits_completion = true;
    request->status = IBV_WC_SUCCESS;
    queue->used++;
    queue->was_used = true;
    owe(queue->cq, 1);
    return request;
}

void work_queue_release(work_queue_t *queue, request_t *request)
{
    TAILQ_REMOVE(&queue->posted, request, link);
    TAILQ_INSERT_TAIL(&queue->free, request, link);
    queue->used--;
    if (queue->cq != NULL) {
        queue->cq->owed--;
    }
}

void work_queue_clear(work_queue_t *queue)
{
    while (!TAILQ_EMPTY(&queue->posted)) {
        work_queue_release(queue, TAILQ_FIRST(&queue->posted));
    }
    queue->was_used = false;
}

request_t *work_queue_find(const work_queue_t *queue, uint64_t real_wr_id)
{
    uint64_t index = (real_wr_id - (uintptr_t)queue->requests) / sizeof(request_t);

    return index < queue->capacity ? &queue->requests[index] : NULL;
}

size_t receive_queue_bytes(unsigned capacity, unsigned max_sges)
{
    return (size_t)capacity * max_sges * sizeof(struct ibv_sge);
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                    struct ibv_comp_channel *channel, int comp_vector)
{
    struct ibv_mr *charge;
    cq_record_t *record;
    struct ibv_cq *cq;

    PASS_IF_NESTED(ibv_create_cq, context, cqe, cq_context, channel, comp_vector);
    if (fault_strikes(CALL_ibv_create_cq) ||
        !memory_charge(context, (size_t)cqe * CQE_BYTES, &charge)) {
        return NULL;
    }
    cq = REAL(ibv_create_cq, context, cqe, cq_context, channel, comp_vector);
    if (cq == NULL) {
        memory_refund(charge);
        return NULL;
    }
    cq->cqe = cqe;
    record = object_add(OBJECT_CQ, cq, context, sizeof(*record));
    record->charge = charge;
    record->capacity = record->backlog_size = cqe;
    record->backlog = allocate(cqe, sizeof(*record->backlog));
    return cq;
}

static void detach_srq(object_t *object, void *cq)
{
    if (object->kind == OBJECT_SRQ && ((srq_record_t *)object)->queue.cq == cq) {
        work_queue_attach(&((srq_record_t *)object)->queue, NULL);
    }
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
    cq_record_t *record = object_find(cq);
    int error;

    if (record == NULL) {
        return REAL(ibv_destroy_cq, cq);
    }
    if (fault_strikes(CALL_ibv_destroy_cq)) {
        return errno;
    }
    expect_acknowledged(__func__, &record->notifications_read, &cq->comp_events_completed);
    expect_acknowledged(__func__, &record->object.events_read, &cq->async_events_completed);
    object_withdraw(cq);
    error = REAL(ibv_destroy_cq, cq);
    if (error == 0) {
        objects_visit(detach_srq, record);
        memory_refund(record->charge);
        free(record->backlog);
    }
    return object_end(&record->object, error);
}

static int srq_refusal(struct ibv_context *context, const struct ibv_srq_attr *attr)
{
    const struct ibv_device_attr *limits = device_limits(context);

    if (model.no_srq || model.srq_refused) {
        return EOPNOTSUPP;
    }
    if (attr->max_wr > (uint32_t)limits->max_srq_wr ||
        attr->max_sge > (uint32_t)limits->max_srq_sge) {
        return EINVAL;
    }
    return 0;
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    const struct ibv_srq_attr *asked = &srq_init_attr->attr;
    struct ibv_srq_init_attr real = *srq_init_attr;
    struct ibv_mr *charge;
    srq_record_t *record;
    struct ibv_srq *srq;

    PASS_IF_NESTED(ibv_create_srq, pd, srq_init_attr);
    if (fault_strikes(CALL_ibv_create_srq) || refuse(srq_refusal(pd->context, asked)) != 0 ||
        !memory_charge(pd->context, receive_queue_bytes(asked->max_wr, asked->max_sge + 1),
                       &charge)) {
        return NULL;
    }
    srq = REAL(ibv_create_srq, pd, &real);
    if (srq == NULL) {
        memory_refund(charge);
        return NULL;
    }
    lock();
    record = object_add(OBJECT_SRQ, srq, pd->context, sizeof(*record));
    record->charge = charge;
    work_queue_init(&record->queue, asked->max_wr, asked->max_sge, true);
    unlock();
    COUNT(srq_alive, 1);
    return srq;
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
    srq_record_t *record = object_find(srq);
    int error;

    if (record == NULL) {
        return REAL(ibv_destroy_srq, srq);
    }
    if (fault_strikes(CALL_ibv_destroy_srq)) {
        return errno;
    }
    expect_acknowledged(__func__, &record->object.events_read, &srq->events_completed);

    /* The lock keeps its completion queue from going while the record cannot be found. */
    lock();
    object_withdraw(srq);
    error = REAL(ibv_destroy_srq, srq);
    if (error == 0) {
        work_queue_cleanup(&record->queue);
        memory_refund(record->charge);
        COUNT(srq_alive, -1);
    }
    object_end(&record->object, error);
    unlock();
    return error;
}
