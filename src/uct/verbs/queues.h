/*
 * Posting to a queue pair, in batches that ring the doorbell once.
 *
 * A device frees a send queue's entries only when a later one's completion is polled. So the queue
 * is tracked here, and a completion is asked for only as often as that needs.
 */
#ifndef UCT_VERBS_QUEUES_H
#define UCT_VERBS_QUEUES_H

#include "slots.h"

#define UCT_VERBS_BATCH 16

/* The low bits of a wr_id. After an error, it is all that tells what a completion was for. */
enum {
    UCT_VERBS_WR_RECEIVE,        /* the rest is a slot */
    UCT_VERBS_WR_SHARED_RECEIVE, /* the same, on the shared queue */
    UCT_VERBS_WR_SEND,           /* the rest is its number in the queue */
    UCT_VERBS_WR_KINDS = 4
};

typedef struct uct_verbs_sent {
    uct_verbs_slot_t *slot; /* to free when it completes, or NULL */
    uint64_t tag;           /* the owner's */
    uint8_t opcode;
    bool is_done;
} uct_verbs_sent_t;

typedef struct uct_verbs_sendq {
    struct ibv_qp *qp;
    uct_verbs_slots_t *slots;
    uct_verbs_sent_t *sent;
    unsigned depth; /* a power of two */
    unsigned inline_max;
    unsigned signal_interval; /* at least one request in this many asks for a completion */
    bool signals_all;
    int error; /* of a post; the owner clears it */
    unsigned slots_held;

    /* Counts of requests, which wrap. */
    uint32_t posted;
    uint32_t signalled; /* up to the last that asked for a completion */
    uint32_t completed;
} uct_verbs_sendq_t;

typedef struct uct_verbs_batch {
    uct_verbs_sendq_t *sendq;
    unsigned count;
    bool wants_completion; /* of its last request */
    struct ibv_send_wr requests[UCT_VERBS_BATCH];
    struct ibv_sge ranges[UCT_VERBS_BATCH];
} uct_verbs_batch_t;

/* A lone send that the device copies as it is posted. So it needs no slot, and can be reused. */
typedef struct uct_verbs_short_send {
    struct ibv_send_wr request;
    struct ibv_sge range;
    char bytes[UCT_VERBS_INLINE_WANTED];
} uct_verbs_short_send_t;

/** Takes its depth and inline size from what the device granted. False when out of memory. */
bool uct_verbs_sendq_init(uct_verbs_sendq_t *sendq, struct ibv_qp *qp, uct_verbs_slots_t *slots,
                          const struct ibv_qp_cap *asked, const struct ibv_qp_cap *granted);

/** For a device that takes no request which does not ask for a completion. */
static inline void uct_verbs_sendq_signal_all(uct_verbs_sendq_t *sendq)
{
    sendq->signals_all = true;
    sendq->signal_interval = 1;
}

/** Frees the slots of all that is outstanding. The device must be done with them. */
void uct_verbs_sendq_forget(uct_verbs_sendq_t *sendq);

/** The same, and frees the queue's own memory. */
void uct_verbs_sendq_cleanup(uct_verbs_sendq_t *sendq);

static inline unsigned uct_verbs_sendq_outstanding(const uct_verbs_sendq_t *sendq)
{
    return sendq->posted - sendq->completed;
}

/** Whether a completion is sure to come. */
static inline bool uct_verbs_sendq_awaits(const uct_verbs_sendq_t *sendq)
{
    return (int32_t)(sendq->signalled - sendq->completed) > 0;
}

/** Frees what a completion covers. Returns its request, valid until the next post, or NULL. */
const uct_verbs_sent_t *uct_verbs_sendq_complete(uct_verbs_sendq_t *sendq, uint64_t wr_id);

static inline uct_verbs_sent_t *uct_verbs_sendq_entry(const uct_verbs_sendq_t *sendq,
                                                      uint32_t number)
{
    return &sendq->sent[number & (sendq->depth - 1)];
}

/** Gives @a request the next entry and its wr_id. Returns IBV_SEND_SIGNALED if that is due, or 0.
 */
static UCS_ALWAYS_INLINE unsigned
uct_verbs_sendq_enter(uct_verbs_sendq_t *sendq, struct ibv_send_wr *request, uct_verbs_sent_t sent)
{
    uint32_t number = sendq->posted++;

    request->wr_id = (uint64_t)number * UCT_VERBS_WR_KINDS + UCT_VERBS_WR_SEND;
    *uct_verbs_sendq_entry(sendq, number) = sent;
    if (ucs_likely(number + 1 - sendq->signalled < sendq->signal_interval)) {
        return 0;
    }
    sendq->signalled = number + 1;
    return IBV_SEND_SIGNALED;
}

/** After a post that failed with @a error: takes back the last @a count requests. */
void uct_verbs_sendq_refuse(uct_verbs_sendq_t *sendq, unsigned count, int error);

void uct_verbs_short_send_init(uct_verbs_short_send_t *send);

/**
 * Posts the first @a length bytes, at most inline_max. The queue must have room, and no batch may
 * be under way. A refusal sets the queue's error.
 */
static UCS_ALWAYS_INLINE void uct_verbs_short_send_post(uct_verbs_short_send_t *send,
                                                        uct_verbs_sendq_t *sendq, size_t length,
                                                        uint64_t tag)
{
    const uct_verbs_sent_t sent = {.tag = tag, .opcode = IBV_WR_SEND};
    struct ibv_send_wr *refused = &send->request;
    int error;

    send->range.length = (uint32_t)length;
    send->request.send_flags = IBV_SEND_INLINE | uct_verbs_sendq_enter(sendq, &send->request, sent);
    error = ibv_post_send(sendq->qp, &send->request, &refused);
    if (ucs_unlikely(error != 0)) {
        uct_verbs_sendq_refuse(sendq, refused != NULL, error);
    }
}

static inline void uct_verbs_batch_init(uct_verbs_batch_t *batch, uct_verbs_sendq_t *sendq)
{
    batch->sendq = sendq;
    batch->count = 0;
    batch->wants_completion = false;
}

/** Adds a request, for the caller to give its destination. The queue must have room. */
struct ibv_send_wr *uct_verbs_batch_add(uct_verbs_batch_t *batch, enum ibv_wr_opcode opcode,
                                        void *address, size_t length, uint32_t lkey);

/** The same, for a send of the first @a length bytes of @a slot, which the queue then owns. */
struct ibv_send_wr *uct_verbs_batch_send(uct_verbs_batch_t *batch, uct_verbs_slot_t *slot,
                                         size_t length, uint64_t tag);

/** Empties the batch. What the device refuses is dropped, and sets the queue's error. */
void uct_verbs_batch_post(uct_verbs_batch_t *batch);

/**
 * Posts the slots of @a list as receives, to @a srq or else to @a qp, and returns how many.
 * Those that the device refuses stay in the list, and errno says why.
 */
unsigned uct_verbs_post_receives(struct ibv_qp *qp, struct ibv_srq *srq, uct_verbs_slot_t **list,
                                 unsigned slot_size);

static inline uct_verbs_slot_t *uct_verbs_received_slot(const struct ibv_wc *completion)
{
    return (uct_verbs_slot_t *)(uintptr_t)(completion->wr_id & ~(UCT_VERBS_WR_KINDS - 1ULL));
}

#endif
