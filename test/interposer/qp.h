/* Queue pairs: their life, their states, and the requests that pass through them. */
#ifndef TEST_INTERPOSER_QP_H
#define TEST_INTERPOSER_QP_H

#include "queues.h"

typedef struct qp_record {
    object_t object;
    struct ibv_mr *charge;
    struct ibv_qp_cap cap;
    enum ibv_qp_type type;
    bool signals_all;
    work_queue_t sends;
    work_queue_t own_receives;
    work_queue_t *receives; /* those, or its SRQ's */

    /* Since the last reset. */
    struct qp_life {
        enum ibv_qp_state state;
        struct ibv_ah_attr path; /* as the application gave it */
        uint32_t mtu;
        uint32_t max_message;
        bool is_v1;
        bool was_connected;
        bool saw_last_wqe;
        bool must_listen; /* on iWARP it accepted, and has received nothing yet */
    } life;
} qp_record_t;

/** ibv_modify_qp as on RoCE or InfiniBand, without faults. Returns an errno. */
int qp_modify(qp_record_t *qp, const struct ibv_qp_attr *attr, int mask);

/** A violation if an RC queue pair is about to be connected, @a when, with no receive. */
void qp_expect_receives(const qp_record_t *qp, const char *when);

/** Whether the device can do that many reads at once. A violation if not. */
bool qp_read_depth_fits(const qp_record_t *qp, unsigned outgoing, unsigned incoming);

/** After a real reset or destruction: settles the completions left, and empties the queues. */
void qp_retire_requests(qp_record_t *qp);

/** Posts a receive again, unknown to the application. */
void post_again(qp_record_t *qp, request_t *request);

/* For a context's tables. */
struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
int post_send(struct ibv_qp *handle, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int post_srq_recv(struct ibv_srq *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int poll_cq(struct ibv_cq *handle, int wanted, struct ibv_wc *wcs);

#endif
