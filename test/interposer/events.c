/* Completion channels and asynchronous events: which were read, and so must be acknowledged. */
#include "calls.h"
#include "qp.h"

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct ibv_comp_channel *channel;

    PASS_IF_NESTED(ibv_create_comp_channel, context);
    if (fault_strikes(CALL_ibv_create_comp_channel)) {
        return NULL;
    }
    channel = REAL(ibv_create_comp_channel, context);
    if (channel != NULL) {
        object_add(OBJECT_CHANNEL, channel, context, sizeof(object_t));
    }
    return channel;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    object_t *object;

    if (fault_strikes(CALL_ibv_destroy_comp_channel)) {
        return errno;
    }
    object = object_withdraw(channel);
    return object_end(object, REAL(ibv_destroy_comp_channel, channel));
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    cq_record_t *record;

    if (fault_strikes(CALL_ibv_get_cq_event) ||
        REAL(ibv_get_cq_event, channel, cq, cq_context) != 0) {
        return -1;
    }
    lock();
    record = object_find(*cq);
    if (record != NULL) {
        record->notifications_read++;
    }
    unlock();
    return 0;
}

static object_t *subject_of(const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
        return object_find(event->element.cq);
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        return object_find(event->element.srq);
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        return object_find(event->element.qp);
    default:
        return NULL;
    }
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    object_t *subject;

    if (fault_strikes(CALL_ibv_get_async_event) || REAL(ibv_get_async_event, context, event) != 0) {
        return -1;
    }
    lock();
    subject = subject_of(event);
    if (subject != NULL) {
        subject->events_read++;
        if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
            ((qp_record_t *)subject)->life.saw_last_wqe = true;
        }
    }
    unlock();
    return 0;
}
