#include "queues.h"

#include <errno.h>
#include <stdlib.h>

/* One request in this many asks for a completion. A queue that cannot hold two such runs... */
#define SIGNAL_INTERVAL 64

/* ...asks for this many per depth. */
#define SIGNALS_PER_DEPTH 4

/* A request this long asks for one too, or a slow path would seem to have stalled. */
#define SIGNALLED_LENGTH (32 * UCS_KIB)

bool uct_verbs_sendq_init(uct_verbs_sendq_t *sendq, struct ibv_qp *qp, uct_verbs_slots_t *slots,
                          const struct ibv_qp_cap *asked, const struct ibv_qp_cap *granted)
{
    unsigned depth = ucs_max(ucs_min(asked->max_send_wr, granted->max_send_wr), 1);

    *sendq = (uct_verbs_sendq_t){
        .qp = qp,
        .slots = slots,
        .depth = 1U << (31 - __builtin_clz(depth)),
        .inline_max = ucs_min(asked->max_inline_data, granted->max_inline_data),
    };
    /* At most half the depth: RC transfers wait while that much is outstanding. */
    sendq->signal_interval =
        sendq->depth >= 2 * SIGNAL_INTERVAL ? SIGNAL_INTERVAL : sendq->depth / SIGNALS_PER_DEPTH;
    sendq->sent = calloc(sendq->depth, sizeof(*sendq->sent));
    return sendq->sent != NULL;
}

static void free_slot(uct_verbs_sendq_t *sendq, uct_verbs_sent_t *sent)
{
    if (sent->slot != NULL) {
        uct_verbs_slot_put(sendq->slots, sent->slot);
        sent->slot = NULL;
        sendq->slots_held--;
    }
}

void uct_verbs_sendq_forget(uct_verbs_sendq_t *sendq)
{
    for (; sendq->completed != sendq->posted; sendq->completed++) {
        free_slot(sendq, uct_verbs_sendq_entry(sendq, sendq->completed));
    }
}

void uct_verbs_sendq_cleanup(uct_verbs_sendq_t *sendq)
{
    uct_verbs_sendq_forget(sendq);
    free(sendq->sent);
}

const uct_verbs_sent_t *uct_verbs_sendq_complete(uct_verbs_sendq_t *sendq, uint64_t wr_id)
{
    uint32_t number = (uint32_t)(wr_id / UCT_VERBS_WR_KINDS);

    if (number - sendq->completed >= uct_verbs_sendq_outstanding(sendq)) {
        return NULL;
    }
    uct_verbs_sendq_entry(sendq, number)->is_done = true;
    if (sendq->signals_all) {
        while (sendq->completed != sendq->posted &&
               uct_verbs_sendq_entry(sendq, sendq->completed)->is_done) {
            free_slot(sendq, uct_verbs_sendq_entry(sendq, sendq->completed++));
        }
        return uct_verbs_sendq_entry(sendq, number);
    }
    while (sendq->slots_held != 0 && sendq->completed != number + 1) {
        free_slot(sendq, uct_verbs_sendq_entry(sendq, sendq->completed++));
    }
    sendq->completed = number + 1;
    return uct_verbs_sendq_entry(sendq, number);
}

void uct_verbs_sendq_refuse(uct_verbs_sendq_t *sendq, unsigned count, int error)
{
    for (; count > 0; count--) {
        free_slot(sendq, uct_verbs_sendq_entry(sendq, --sendq->posted));
    }
    sendq->error = abs(error);
    sendq->signalled = sendq->completed - sendq->depth; /* the next request must signal */
}

void uct_verbs_short_send_init(uct_verbs_short_send_t *send)
{
    send->range = (struct ibv_sge){.addr = (uintptr_t)send->bytes};
    send->request =
        (struct ibv_send_wr){.sg_list = &send->range, .num_sge = 1, .opcode = IBV_WR_SEND};
}

struct ibv_send_wr *uct_verbs_batch_add(uct_verbs_batch_t *batch, enum ibv_wr_opcode opcode,
                                        void *address, size_t length, uint32_t lkey)
{
    uct_verbs_sendq_t *sendq = batch->sendq;
    struct ibv_send_wr *request;

    if (batch->count == UCT_VERBS_BATCH) {
        uct_verbs_batch_post(batch);
    }
    request = &batch->requests[batch->count];
    batch->ranges[batch->count] = (struct ibv_sge){(uintptr_t)address, (uint32_t)length, lkey};
    *request = (struct ibv_send_wr){
        .next = request + 1,
        .sg_list = &batch->ranges[batch->count],
        .num_sge = length != 0, /* some devices take a length of 0 for 2 GiB */
        .opcode = opcode,
    };
    batch->count++;
    request->send_flags =
        uct_verbs_sendq_enter(sendq, request, (uct_verbs_sent_t){.opcode = (uint8_t)opcode});
    if (length >= SIGNALLED_LENGTH) {
        request->send_flags = IBV_SEND_SIGNALED;
        sendq->signalled = sendq->posted;
    }
    return request;
}

struct ibv_send_wr *uct_verbs_batch_send(uct_verbs_batch_t *batch, uct_verbs_slot_t *slot,
                                         size_t length, uint64_t tag)
{
    struct ibv_send_wr *request =
        uct_verbs_batch_add(batch, IBV_WR_SEND, slot->bytes, length, slot->lkey);
    uct_verbs_sent_t *sent = uct_verbs_sendq_entry(batch->sendq, batch->sendq->posted - 1);

    batch->sendq->slots_held++;
    sent->slot = slot;
    sent->tag = tag;
    if (length <= batch->sendq->inline_max) {
        request->send_flags |= IBV_SEND_INLINE;
    } else {
        /* Or a connection that falls idle would keep the slot from all others. */
        batch->wants_completion = true;
    }
    return request;
}

void uct_verbs_batch_post(uct_verbs_batch_t *batch)
{
    uct_verbs_sendq_t *sendq = batch->sendq;
    uint32_t first = sendq->posted - batch->count;
    struct ibv_send_wr *refused = batch->requests;
    unsigned taken = batch->count;
    struct ibv_send_wr *last;
    int error;

    if (batch->count == 0) {
        return;
    }
    last = &batch->requests[batch->count - 1];
    last->next = NULL;
    if (batch->wants_completion) {
        last->send_flags |= IBV_SEND_SIGNALED;
        sendq->signalled = sendq->posted;
    }

    error = ibv_post_send(sendq->qp, batch->requests, &refused);
    if (ucs_unlikely(error != 0)) {
        /* Software devices name no request if they have queued them all, and the doorbell fails. */
        taken = refused != NULL ? (unsigned)(refused - batch->requests) : batch->count;
        uct_verbs_sendq_refuse(sendq, batch->count - taken, error);
    }
    for (unsigned i = 0; i < taken; i++) {
        if (batch->requests[i].send_flags & IBV_SEND_INLINE) {
            free_slot(sendq, uct_verbs_sendq_entry(sendq, first + i));
        }
    }
    uct_verbs_batch_init(batch, sendq);
}

unsigned uct_verbs_post_receives(struct ibv_qp *qp, struct ibv_srq *srq, uct_verbs_slot_t **list,
                                 unsigned slot_size)
{
    uintptr_t kind = srq != NULL ? UCT_VERBS_WR_SHARED_RECEIVE : UCT_VERBS_WR_RECEIVE;
    unsigned total = 0;
    int error = 0;

    while (*list != NULL && error == 0) {
        struct ibv_recv_wr requests[UCT_VERBS_BATCH];
        struct ibv_sge ranges[UCT_VERBS_BATCH];
        struct ibv_recv_wr *refused = requests;
        unsigned count = 0;

        for (uct_verbs_slot_t *slot = *list; slot != NULL && count < UCT_VERBS_BATCH;
             slot = slot->next, count++) {
            ranges[count] = (struct ibv_sge){(uintptr_t)slot->bytes, slot_size, slot->lkey};
            requests[count] = (struct ibv_recv_wr){(uintptr_t)slot | kind, &requests[count + 1],
                                                   &ranges[count], 1};
        }
        requests[count - 1].next = NULL;

        error = srq != NULL ? ibv_post_srq_recv(srq, requests, &refused)
                            : ibv_post_recv(qp, requests, &refused);
        if (error != 0) {
            count = refused != NULL ? (unsigned)(refused - requests) : 0;
            errno = abs(error);
        }
        for (total += count; count > 0 && *list != NULL; count--) {
            *list = (*list)->next;
        }
    }
    return total;
}
