/* Each rule: correct use up to the limit, and then one step past it. */
#include "rig.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int post_unsignalled(void)
{
    struct ibv_send_wr *wr = request(IBV_WR_RDMA_WRITE, 8);

    wr->send_flags = 0;
    return post(rig.a, wr);
}

static void send_queue_overflow(void)
{
    open_pair(IBV_QPT_RC);
    for (unsigned i = 1; i <= 3 * DEPTH; i++) {
        CHECK(i % DEPTH == 0 ? outcome(request(IBV_WR_RDMA_WRITE, 0)) == IBV_WC_SUCCESS
                             : post_unsignalled() == 0);
    }
    for (unsigned i = 0; i < DEPTH; i++) {
        CHECK(post_unsignalled() == 0);
    }
    CHECK(stays_empty(rig.cq));
    expect_no_violation();
    CHECK(post_unsignalled() == ENOMEM);
}

/* Longer than the batches in which it is handed on, and one too long for the queue. */
static void chain_overflow(void)
{
    struct ibv_send_wr chain[71], *bad = NULL;
    const unsigned fitting = sizeof(chain) / sizeof(*chain) - 1;
    struct ibv_qp_init_attr attr;

    open_rig();
    attr = qp_attributes(IBV_QPT_RC);
    attr.cap.max_send_wr = fitting;
    attr.send_cq = ibv_create_cq(rig.context, (int)fitting, NULL, NULL, 0);
    rig.a = try_qp(attr);
    CHECK(rig.a != NULL);
    move_to_init(rig.a);
    CHECK(post_receive(rig.a) == 0 && try_connect(rig.a, connection_to(rig.a->qp_num)) == 0);
    for (unsigned i = 0; i <= fitting; i++) {
        chain[i] = *request(IBV_WR_RDMA_WRITE, 8);
        chain[i].wr_id = i;
        chain[i].next = i < fitting ? &chain[i + 1] : NULL;
    }
    CHECK(ibv_post_send(rig.a, chain, &bad) == ENOMEM && bad == &chain[fitting]);
    for (unsigned i = 0; i < fitting; i++) {
        CHECK(await(attr.send_cq).wr_id == i);
    }
    CHECK(ibv_destroy_qp(rig.a) == 0 && ibv_destroy_cq(attr.send_cq) == 0);
    rig.a = NULL;
}

static void fill_receives(struct ibv_qp *qp)
{
    for (unsigned i = 1; i < DEPTH; i++) {
        CHECK(post_receive(qp) == 0);
    }
}

static void receive_queue_overflow(void)
{
    open_pair(IBV_QPT_RC);
    fill_receives(rig.a);
    expect_no_violation();
    CHECK(post_receive(rig.a) == ENOMEM);
}

static void cq_overrun(void)
{
    struct ibv_qp *qps[4];

    open_rig();
    for (unsigned i = 0; i < 4; i++) {
        qps[i] = new_qp(IBV_QPT_RC, NULL);
        fill_receives(qps[i]);
    }
    expect_no_violation();
    rig.a = new_qp(IBV_QPT_RC, NULL);
    for (unsigned i = 0; i < 4; i++) {
        CHECK(ibv_destroy_qp(qps[i]) == 0);
    }
}

static void send_before_rts(void)
{
    open_rig();
    rig.a = new_qp(IBV_QPT_RC, NULL);
    CHECK(post(rig.a, request(IBV_WR_SEND, 8)) == EINVAL);
}

static void datagram_size(void)
{
    open_pair(IBV_QPT_UD);
    deliver(512);
    expect_no_violation();
    CHECK(outcome(request(IBV_WR_SEND, 513)) == IBV_WC_LOC_LEN_ERR);
}

static void message_size(void)
{
    open_pair(IBV_QPT_RC);
    deliver(rig.port.max_msg_sz);
    expect_no_violation();
    CHECK(outcome(request(IBV_WR_RDMA_WRITE, rig.port.max_msg_sz + 1)) == IBV_WC_LOC_LEN_ERR);
}

static void inline_size(void)
{
    struct ibv_send_wr *wr;

    open_pair(IBV_QPT_RC);
    wr = request(IBV_WR_RDMA_WRITE, 16);
    wr->send_flags |= IBV_SEND_INLINE;
    wr->sg_list->lkey = 0;
    CHECK(outcome(wr) == IBV_WC_SUCCESS);
    expect_no_violation();
    wr->sg_list->length++;
    CHECK(post(rig.a, wr) == EINVAL);
}

static void sge_count(void)
{
    struct ibv_send_wr *wr;

    open_pair(IBV_QPT_RC);
    wr = request(IBV_WR_RDMA_WRITE, 8);
    wr->num_sge = 2;
    CHECK(outcome(wr) == IBV_WC_SUCCESS);
    expect_no_violation();
    wr->num_sge++;
    CHECK(post(rig.a, wr) == EINVAL);
}

static void sge_bounds(void)
{
    struct ibv_send_wr *wr;

    open_pair(IBV_QPT_RC);
    wr = request(IBV_WR_RDMA_WRITE, 8);
    wr->sg_list->addr += BUFFER_SIZE - 8;
    CHECK(outcome(wr) == IBV_WC_SUCCESS);
    expect_no_violation();
    wr->sg_list->addr++;
    CHECK(outcome(wr) == IBV_WC_LOC_PROT_ERR);
}

static void local_key(void)
{
    struct ibv_send_wr *wr;

    open_pair(IBV_QPT_RC);
    wr = request(IBV_WR_RDMA_READ, 8);
    wr->sg_list->lkey++;
    CHECK(outcome(wr) == IBV_WC_LOC_PROT_ERR);
}

static void missing_opcode(void)
{
    open_pair(IBV_QPT_RC);
    CHECK(post(rig.a, request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8)) == EINVAL);
}

/* Returns attributes that have just worked for a, and leaves b to be connected. */
static struct ibv_qp_attr connect_one(void)
{
    struct ibv_qp_attr attr;

    open_rig();
    rig.a = new_qp(IBV_QPT_RC, NULL);
    rig.b = new_qp(IBV_QPT_RC, NULL);
    attr = connection_to(rig.a->qp_num);
    attr.max_rd_atomic = attr.max_dest_rd_atomic = 16;
    CHECK(try_connect(rig.a, attr) == 0);
    expect_no_violation();
    return attr;
}

static void read_depth(void)
{
    struct ibv_qp_attr attr = connect_one();

    attr.max_rd_atomic++;
    CHECK(try_connect(rig.b, attr) == EINVAL);
}

static void path_mtu(void)
{
    struct ibv_qp_attr attr = connect_one();

    attr.path_mtu++;
    CHECK(try_connect(rig.b, attr) == EINVAL);
}

static void path_without_address(void)
{
    struct ibv_qp_attr attr = connect_one();

    attr.ah_attr.is_global = attr.ah_attr.dlid = 0;
    CHECK(try_connect(rig.b, attr) == EINVAL);
}

static void receives_before_rtr(void)
{
    struct ibv_qp_attr attr = connect_one();

    CHECK(move_to(rig.b, IBV_QPS_RESET) == 0);
    move_to_init(rig.b);
    CHECK(try_connect(rig.b, attr) == 0);
}

static void retries_end(void)
{
    struct ibv_qp_attr attr;
    struct ibv_wc wc;

    open_rig();
    rig.a = new_qp(IBV_QPT_RC, NULL);
    rig.b = new_qp(IBV_QPT_RC, NULL);
    attr = connection_to(rig.b->qp_num);
    attr.timeout = 10;
    CHECK(try_connect(rig.a, attr) == 0);
    CHECK(post(rig.a, request(IBV_WR_SEND, 8)) == 0 && post_unsignalled() == 0);
    wc = await(rig.cq);
    CHECK(wc.status == IBV_WC_RETRY_EXC_ERR && wc.wr_id == 1 && wc.qp_num == rig.a->qp_num);
    CHECK(wc.opcode != IBV_WC_SEND && wc.byte_len > BUFFER_SIZE);
    wc = await(rig.cq);
    CHECK(wc.status == IBV_WC_WR_FLUSH_ERR && wc.vendor_err == 0xf9);
    wc = await(rig.receive_cq);
    CHECK(wc.status == IBV_WC_WR_FLUSH_ERR && wc.wr_id == INBOX && wc.opcode != IBV_WC_RECV);
}

static void undefined_header(void)
{
    const unsigned char *header = rig.buffer + INBOX;

    open_pair(IBV_QPT_UD);
    CHECK(deliver(8).sl > 15);
    CHECK(memchr(header, 0, GRH_SIZE / 2) == NULL);
    CHECK(memcmp(header + GRH_SIZE - 4, rig.source.gid.raw + 12, 4) == 0);
}

/* Returns whether the completion of a destroyed queue pair can still be polled. */
static bool completion_outlives_qp(void)
{
    struct ibv_wc wc;

    open_pair(IBV_QPT_RC);
    CHECK(outcome(request(IBV_WR_SEND, 8)) == IBV_WC_SUCCESS);
    CHECK(ibv_destroy_qp(rig.b) == 0);
    rig.b = NULL;
    return ibv_poll_cq(rig.receive_cq, 1, &wc) == 1 && wc.wr_id == INBOX;
}

static void completions_stay(void)
{
    CHECK(completion_outlives_qp());
}

static void completions_are_purged(void)
{
    CHECK(!completion_outlives_qp());
}

static void *acknowledge_after_violation(void *cq)
{
    while (observed()->violations == 0) {
        usleep(10000);
    }
    ibv_ack_cq_events(cq, 1);
    return NULL;
}

static void read_cq_event(void)
{
    struct ibv_cq *cq;
    void *context;

    open_pair(IBV_QPT_RC);
    CHECK(ibv_req_notify_cq(rig.cq, 0) == 0);
    deliver(8);
    CHECK(ibv_get_cq_event(rig.channel, &cq, &context) == 0 && cq == rig.cq);
}

static void unacknowledged_event(void)
{
    pthread_t thread;

    read_cq_event();
    ibv_ack_cq_events(rig.cq, 1);
    close_rig();
    expect_no_violation();
    read_cq_event();
    CHECK(pthread_create(&thread, NULL, acknowledge_after_violation, rig.cq) == 0);
    close_rig();
    CHECK(pthread_join(thread, NULL) == 0);
}

static void last_wqe(void)
{
    struct ibv_async_event event;
    struct ibv_srq *srq;

    open_rig();
    srq = try_srq();
    CHECK(srq != NULL);
    rig.a = new_qp(IBV_QPT_RC, srq);
    rig.b = new_qp(IBV_QPT_RC, srq);
    CHECK(post_receive(rig.b) == 0);
    CHECK(try_connect(rig.a, connection_to(rig.b->qp_num)) == 0);
    CHECK(try_connect(rig.b, connection_to(rig.a->qp_num)) == 0);
    deliver(8);
    CHECK(move_to(rig.a, IBV_QPS_ERR) == 0 && ibv_get_async_event(rig.context, &event) == 0);
    CHECK(event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED && event.element.qp == rig.a);
    ibv_ack_async_event(&event);
    CHECK(ibv_destroy_qp(rig.a) == 0);
    expect_no_violation();
    CHECK(observed()->rc_connected_on_srq == 2 && observed()->srq_alive == 1);
    CHECK(ibv_destroy_qp(rig.b) == 0 && ibv_destroy_srq(srq) == 0);
    rig.a = rig.b = NULL;
}

static void leak(void)
{
    open_rig();
    CHECK(ibv_alloc_pd(rig.context) != NULL);
}

static void fork_and_wait(void)
{
    pid_t child = fork();

    if (child == 0) {
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
}

/* Of the two children, only the second may complain. */
static void fork_on_old_kernel(void)
{
    size_t size = getpagesize();
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    open_rig();
    CHECK(ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() == EINVAL);
    CHECK(ibv_dereg_mr(rig.mr) == 0);
    rig.mr = ibv_reg_mr(rig.pd, page, size, IBV_ACCESS_LOCAL_WRITE);
    CHECK(rig.mr != NULL && madvise(page, size, MADV_DONTFORK) == 0);
    fork_and_wait();
    CHECK(madvise(page, size, MADV_DOFORK) == 0);
    fork_and_wait();
}

static void fork_after_init(void)
{
    CHECK(ibv_fork_init() == 0 && ibv_is_fork_initialized() == IBV_FORK_ENABLED);
    open_rig();
    fork_and_wait();
}

const test_case_t rule_cases[] = {
    {"send_queue_overflow", send_queue_overflow, .violation = "overflows its 8 slots"},
    {"chain_overflow", chain_overflow, .violation = "overflows its 70 slots"},
    {"receive_queue_overflow", receive_queue_overflow, .violation = "receive queue overflows"},
    {"cq_overrun", cq_overrun, .violation = "overrun a CQ of 32"},
    {"send_before_rts", send_before_rts, .violation = "before RTS"},
    {"datagram_size", datagram_size, .device = "mtu=512", .violation = "above the MTU"},
    {"message_size", message_size, .device = "max_message=5000", .violation = "max_msg_sz"},
    {"inline_size", inline_size, .violation = "17 bytes inline"},
    {"sge_count", sge_count, .violation = "3 SGEs"},
    {"sge_bounds", sge_bounds, .violation = "outside its region"},
    {"local_key", local_key, .violation = "local key"},
    {"missing_opcode", missing_opcode, "e810", .violation = "no opcode"},
    {"read_depth", read_depth, "mlx5_ib", .violation = "read depth of 17"},
    {"path_mtu", path_mtu, .device = "mtu=512", .violation = "path MTU of 1024"},
    {"roce_without_grh", path_without_address, .violation = "is_global"},
    {"infiniband_without_lid", path_without_address, "mlx5_ib", .violation = "lacks a LID"},
    {"receives_before_rtr", receives_before_rtr, .violation = "no receive posted before RTR"},
    {"retries_end", retries_end, .profile = "mlx5_roce_bond"},
    {"undefined_header", .run = undefined_header},
    {"completions_stay", .run = completions_stay},
    {"completions_are_purged", completions_are_purged, .profile = "mlx5_ib"},
    {"unacknowledged_event", unacknowledged_event, .violation = "never acknowledged"},
    {"last_wqe", last_wqe, .violation = "LAST_WQE_REACHED"},
    {"leak", leak, .violation = "leaks 1 PD"},
    {"fork_on_old_kernel", fork_on_old_kernel, .device = "old_kernel", .violation = "inherits 1"},
    {"fork_after_init", fork_after_init, .device = "old_kernel"},
    {0},
};
