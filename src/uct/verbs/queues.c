#include "queues.h"

#include <errno.h>
#include <stdlib.h>

/* Completions asked for per depth of the queue, at the least. */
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
    sendq->sent = calloc(sendq->depth, sizeof(*sendq->sent));
    return sendq->sent != NULL;
}

static uct_verbs_sent_t *entry(const uct_verbs_sendq_t *sendq, uint32_t number)
{
    return &sendq->sent[number & (sendq->depth - 1)];
}

static void free_slot(uct_verbs_sendq_t *sendq, uct_verbs_sent_t *sent)
{
    if (sent->slot != NULL) {
        uct_verbs_slot_put(sendq->slots, sent->slot);
        sent->slot = NULL;
    }
}

void uct_verbs_sendq_forget(uct_verbs_sendq_t *sendq)
{
    for (; sendq->completed != sendq->posted; sendq->completed++) {
        free_slot(sendq, entry(sendq, sendq->completed));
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
    entry(sendq, number)->is_done = true;
    while (sendq->completed != sendq->posted &&
           (sendq->signals_all ? entry(sendq, sendq->completed)->is_done
                               : sendq->completed != number + 1)) {
        free_slot(sendq, entry(sendq, sendq->completed++));
    }
    return entry(sendq, number);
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
        .wr_id = (uint64_t)sendq->posted * UCT_VERBS_WR_KINDS + UCT_VERBS_WR_SEND,
        .next = request + 1,
        .sg_list = &batch->ranges[batch->count],
        .num_sge = length != 0, /* some devices take a length of 0 for 2 GiB */
        .opcode = opcode,
    };
    batch->count++;
    *entry(sendq, sendq->posted++) = (uct_verbs_sent_t){.opcode = (uint8_t)opcode};

    if (sendq->signals_all || length >= SIGNALLED_LENGTH ||
        sendq->posted - sendq->signalled >= sendq->depth / SIGNALS_PER_DEPTH) {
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
    uct_verbs_sent_t *sent = entry(batch->sendq, batch->sendq->posted - 1);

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
        sendq->error = abs(error);
        sendq->posted = first + taken;
        sendq->signalled = sendq->completed - sendq->depth; /* the next request must signal */
    }
    for (unsigned i = 0; i < batch->count; i++) {
        if (i >= taken || (batch->requests[i].send_flags & IBV_SEND_INLINE)) {
            free_slot(sendq, entry(sendq, first + i));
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
