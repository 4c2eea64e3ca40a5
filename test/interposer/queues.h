/*
 * Work queues and completion queues. Soft-RoCE is given the address of a request_t in place of
 * each wr_id, since a failed completion does not say which queue it came from. All under the lock.
 */
#ifndef TEST_INTERPOSER_QUEUES_H
#define TEST_INTERPOSER_QUEUES_H

#include "objects.h"

#include <sys/queue.h>

typedef struct completion {
    struct ibv_wc wc;
    bool is_presented; /* already in the application's terms, as its queue pair is gone */
} completion_t;

typedef struct cq_record {
    object_t object;
    struct ibv_mr *charge;
    unsigned capacity;
    unsigned owed; /* the completions that an error could bring */
    bool was_overrun;
    uint32_t notifications_read;

    /* Taken from the real queue, and not yet polled. */
    completion_t *backlog;
    unsigned backlog_first;
    unsigned backlog_end;
    unsigned backlog_size;
} cq_record_t;

typedef struct request {
    TAILQ_ENTRY(request) link;
    uint64_t wr_id;
    bool awaits_completion;    /* if not, a later request's completion frees it */
    enum ibv_wc_status status; /* to report, if it was made to fail */
    int sge_count;             /* of a receive */
    struct ibv_sge *sges;
} request_t;

typedef struct work_queue {
    request_t *requests;
    struct ibv_sge *sges;
    TAILQ_HEAD(, request) free;
    TAILQ_HEAD(, request) posted;
    unsigned capacity;
    unsigned max_sges;
    unsigned used;
    bool was_used;
    cq_record_t *cq; /* for an SRQ, that of its first queue pair, or NULL */
} work_queue_t;

typedef struct srq_record {
    object_t object;
    struct ibv_mr *charge;
    work_queue_t queue;
} srq_record_t;

void work_queue_init(work_queue_t *queue, unsigned capacity, unsigned max_sges, bool keeps_sges);
void work_queue_cleanup(work_queue_t *queue);

/** Moves what the queue owes to @a cq, which may be NULL. */
void work_queue_attach(work_queue_t *queue, cq_record_t *cq);

/** NULL if the queue is full. */
request_t *work_queue_take(work_queue_t *queue, uint64_t wr_id);
void work_queue_release(work_queue_t *queue, request_t *request);
void work_queue_clear(work_queue_t *queue);

/** The request behind a real completion's wr_id, or NULL if it is not of this queue. */
request_t *work_queue_find(const work_queue_t *queue, uint64_t real_wr_id);

/** What hardware would lock for such a queue. */
size_t receive_queue_bytes(unsigned capacity, unsigned max_sges);

#endif
