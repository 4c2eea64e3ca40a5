#include "rig.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define POLL_STEP_US 500
#define QUIET_US     50000
#define ALL_ACCESS   (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

rig_t rig;

void fail_case(const char *text, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s is false (errno %d)\n", file, line, text, errno);
    _exit(1);
}

const interposer_report_t *observed(void)
{
    static interposer_report_t report;
    void (*observe)(interposer_report_t *) = dlsym(RTLD_DEFAULT, "interposer_observe");

    CHECK(observe != NULL);
    observe(&report);
    return &report;
}

void inject(const char *faults)
{
    void (*set)(const char *) = dlsym(RTLD_DEFAULT, "interposer_inject");

    CHECK(set != NULL);
    set(faults);
}

void expect_no_violation(void)
{
    CHECK(observed()->violations == 0);
}

static void choose_source(void)
{
    struct ibv_gid_entry table[32];
    ssize_t count = ibv_query_gid_table(rig.context, table, sizeof(table) / sizeof(*table), 0);

    CHECK(count > 0);
    rig.source = table[0];
    for (ssize_t i = 0; i < count; i++) {
        if (IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&table[i].gid)) {
            rig.source = table[i];
        }
    }
    rig.path = (struct ibv_ah_attr){.dlid = rig.port.lid, .port_num = 1};
    if (rig.port.link_layer != IBV_LINK_LAYER_INFINIBAND) {
        rig.path.is_global = 1;
        rig.path.grh.dgid = rig.source.gid;
        rig.path.grh.sgid_index = rig.source.gid_index;
        rig.path.grh.hop_limit = 64;
    }
}

void open_rig(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    bool is_efa;

    CHECK(list != NULL && list[0] != NULL);
    is_efa = list[0]->transport_type == IBV_TRANSPORT_UNSPECIFIED;
    rig.context = ibv_open_device(list[0]);
    ibv_free_device_list(list);
    CHECK(rig.context != NULL);
    CHECK(ibv_query_port(rig.context, 1, &rig.port) == 0);
    choose_source();
    rig.pd = ibv_alloc_pd(rig.context);
    rig.channel = ibv_create_comp_channel(rig.context);
    CHECK(rig.pd != NULL && rig.channel != NULL);
    rig.cq = ibv_create_cq(rig.context, 4 * DEPTH, NULL, rig.channel, 0);
    rig.receive_cq = ibv_create_cq(rig.context, 4 * DEPTH, NULL, NULL, 0);
    rig.mr = ibv_reg_mr_iova2(rig.pd, rig.buffer, BUFFER_SIZE, (uintptr_t)rig.buffer,
                              is_efa ? IBV_ACCESS_LOCAL_WRITE : ALL_ACCESS);
    CHECK(rig.cq != NULL && rig.receive_cq != NULL && rig.mr != NULL);
    for (unsigned i = 0; i < INBOX; i++) {
        rig.buffer[i] = i % 251 + 1;
    }
}

void close_rig(void)
{
    CHECK(rig.a == NULL || ibv_destroy_qp(rig.a) == 0);
    CHECK(rig.b == NULL || ibv_destroy_qp(rig.b) == 0);
    CHECK(rig.ah == NULL || ibv_destroy_ah(rig.ah) == 0);
    CHECK(ibv_dereg_mr(rig.mr) == 0);
    CHECK(ibv_destroy_cq(rig.cq) == 0 && ibv_destroy_cq(rig.receive_cq) == 0);
    CHECK(ibv_destroy_comp_channel(rig.channel) == 0);
    CHECK(ibv_dealloc_pd(rig.pd) == 0);
    CHECK(ibv_close_device(rig.context) == 0);
    memset(&rig, 0, sizeof(rig));
}

struct ibv_qp_init_attr qp_attributes(enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr){
        .send_cq = rig.cq,
        .recv_cq = rig.receive_cq,
        .cap = {DEPTH, DEPTH, .max_send_sge = 2, .max_recv_sge = 1, .max_inline_data = 16},
        .qp_type = type,
    };
}

struct ibv_qp *try_qp(struct ibv_qp_init_attr attr)
{
    return ibv_create_qp(rig.pd, &attr);
}

struct ibv_srq *try_srq(void)
{
    return ibv_create_srq(rig.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}});
}

void move_to_init(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT, .qkey = QKEY, .qp_access_flags = ALL_ACCESS, .port_num = 1};
    int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX;

    mask |= qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    CHECK(ibv_modify_qp(qp, &attr, mask) == 0);
}

int move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
    return ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE);
}

struct ibv_qp *new_qp(enum ibv_qp_type type, struct ibv_srq *srq)
{
    struct ibv_qp_init_attr attr = qp_attributes(type);
    struct ibv_qp *qp;

    attr.srq = srq;
    qp = try_qp(attr);
    CHECK(qp != NULL);
    move_to_init(qp);
    CHECK(srq != NULL || post_receive(qp) == 0);
    return qp;
}

struct ibv_qp_attr connection_to(uint32_t remote)
{
    return (struct ibv_qp_attr){
        .path_mtu = rig.port.active_mtu,
        .dest_qp_num = remote,
        .ah_attr = rig.path,
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
        .min_rnr_timer = 12,
        .timeout = 16,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
}

int try_connect(struct ibv_qp *qp, struct ibv_qp_attr attr)
{
    int receive_mask = IBV_QP_STATE, send_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
    int error;

    if (qp->qp_type == IBV_QPT_RC) {
        receive_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        send_mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
    attr.qp_state = IBV_QPS_RTR;
    error = ibv_modify_qp(qp, &attr, receive_mask);
    attr.qp_state = IBV_QPS_RTS;
    return error != 0 ? error : ibv_modify_qp(qp, &attr, send_mask);
}

void open_pair(enum ibv_qp_type type)
{
    if (rig.context == NULL) {
        open_rig();
    }
    rig.a = new_qp(type, NULL);
    rig.b = new_qp(type, NULL);
    CHECK(try_connect(rig.a, connection_to(rig.b->qp_num)) == 0);
    CHECK(try_connect(rig.b, connection_to(rig.a->qp_num)) == 0);
    if (type == IBV_QPT_UD) {
        rig.ah = ibv_create_ah(rig.pd, &rig.path);
        CHECK(rig.ah != NULL);
    }
}

struct ibv_send_wr *request(enum ibv_wr_opcode opcode, uint32_t length)
{
    static struct ibv_sge sges[3];
    static struct ibv_send_wr wr;

    sges[0] = sges[1] = sges[2] = (struct ibv_sge){(uintptr_t)rig.buffer, length, rig.mr->lkey};
    wr = (struct ibv_send_wr){
        .wr_id = 1,
        .sg_list = sges,
        .num_sge = length > 0,
        .opcode = opcode,
        .send_flags = IBV_SEND_SIGNALED,
    };
    if (rig.ah != NULL) {
        wr.wr.ud.ah = rig.ah;
        wr.wr.ud.remote_qpn = rig.b == NULL ? 0 : rig.b->qp_num;
        wr.wr.ud.remote_qkey = QKEY;
    } else {
        wr.wr.rdma.remote_addr = (uintptr_t)rig.buffer + INBOX;
        wr.wr.rdma.rkey = rig.mr->rkey;
    }
    return &wr;
}

int post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *bad = NULL;
    int error = ibv_post_send(qp, wr, &bad);

    CHECK((error == 0) == (bad == NULL));
    return error;
}

int post_receive(struct ibv_qp *qp)
{
    struct ibv_sge sge = {(uintptr_t)rig.buffer + INBOX, BUFFER_SIZE - INBOX, rig.mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = INBOX, .sg_list = &sge, .num_sge = 1}, *bad;

    return qp->srq != NULL ? ibv_post_srq_recv(qp->srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad);
}

/* The case's alarm ends a wait that would not. */
struct ibv_wc await(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    int count;

    while ((count = ibv_poll_cq(cq, 1, &wc)) == 0) {
        usleep(POLL_STEP_US);
    }
    CHECK(count == 1);
    return wc;
}

bool stays_empty(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    usleep(QUIET_US);
    return ibv_poll_cq(cq, 1, &wc) == 0;
}

enum ibv_wc_status outcome(struct ibv_send_wr *wr)
{
    struct ibv_wc wc;

    CHECK(post(rig.a, wr) == 0);
    wc = await(rig.cq);
    CHECK(wc.wr_id == wr->wr_id && wc.qp_num == rig.a->qp_num);
    return wc.status;
}

struct ibv_wc deliver(uint32_t length)
{
    unsigned header = rig.b->qp_type == IBV_QPT_UD ? GRH_SIZE : 0;
    struct ibv_wc wc;

    memset(rig.buffer + INBOX, 0, BUFFER_SIZE - INBOX);
    CHECK(outcome(request(IBV_WR_SEND, length)) == IBV_WC_SUCCESS);
    wc = await(rig.receive_cq);
    CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == INBOX && wc.byte_len == header + length);
    CHECK(memcmp(rig.buffer + INBOX + header, rig.buffer, length) == 0);
    CHECK(post_receive(rig.b) == 0);
    return wc;
}
