#include "iwarp.h"

#include "calls.h"
#include "device.h"

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

/* TCP does the retrying on iWARP, whatever the application asks: about 4 s in all. */
#define ACK_TIMEOUT 17
#define RETRY_COUNT 7

static int move_to_init(qp_record_t *qp)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT, .qp_access_flags = REMOTE_ACCESS, .port_num = 1};

    return qp_modify(qp, &attr,
                     IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT | IBV_QP_PKEY_INDEX);
}

int iwarp_modify(qp_record_t *qp, const struct ibv_qp_attr *attr, int mask)
{
    if (mask & (IBV_QP_AV | IBV_QP_DEST_QPN)) {
        return refuse(EINVAL);
    }
    if (!(mask & IBV_QP_STATE)) {
        return 0;
    }
    switch (attr->qp_state) {
    case IBV_QPS_INIT:
    case IBV_QPS_RTR:
        return qp->life.state <= IBV_QPS_INIT ? move_to_init(qp) : refuse(EINVAL);
    case IBV_QPS_RTS:
        return qp->life.state == IBV_QPS_RTS ? 0 : refuse(EINVAL);
    default:
        return qp_modify(qp, attr, IBV_QP_STATE);
    }
}

int iwarp_attributes(const struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
    enum ibv_qp_state state = attr->qp_state;

    if (id->verbs == NULL || state < IBV_QPS_INIT || state > IBV_QPS_RTS) {
        return EINVAL;
    }
    *attr = (struct ibv_qp_attr){.qp_state = state, .port_num = id->port_num};
    *mask = IBV_QP_PORT;
    if (state != IBV_QPS_RTS) {
        attr->qp_access_flags = REMOTE_ACCESS;
        *mask |= IBV_QP_STATE | IBV_QP_ACCESS_FLAGS;
    }
    return 0;
}

static int move_connected(struct rdma_cm_id *id, qp_record_t *qp, enum ibv_qp_state state,
                          const struct rdma_conn_param *accepted)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask;

    if (REAL(rdma_init_qp_attr, id, &attr, &mask) != 0) {
        return errno;
    }
    if (accepted != NULL && accepted->responder_resources != RDMA_MAX_RESP_RES) {
        attr.max_dest_rd_atomic = accepted->responder_resources;
    }
    if (accepted != NULL && accepted->initiator_depth != RDMA_MAX_INIT_DEPTH) {
        attr.max_rd_atomic = accepted->initiator_depth;
    }
    attr.path_mtu = mtu_limited(attr.path_mtu);
    attr.timeout = ACK_TIMEOUT;
    attr.retry_cnt = RETRY_COUNT;
    attr.rnr_retry = 0;
    return qp_modify(qp, &attr, mask);
}

int iwarp_connect(struct rdma_cm_id *id, qp_record_t *qp, const struct rdma_conn_param *accepted)
{
    int error;

    if (qp == NULL || qp->life.state > IBV_QPS_INIT) {
        return EINVAL;
    }
    error = move_to_init(qp);
    if (error == 0) {
        error = move_connected(id, qp, IBV_QPS_RTR, accepted);
    }
    if (error == 0) {
        qp->life.must_listen = accepted != NULL;
        error = move_connected(id, qp, IBV_QPS_RTS, accepted);
    }
    return error;
}

void iwarp_close(qp_record_t *qp)
{
    if (qp != NULL && qp->life.state == IBV_QPS_RTS) {
        qp_modify(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    }
}
