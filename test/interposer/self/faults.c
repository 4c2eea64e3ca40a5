/* Injected faults, and the counters. */
#include "rig.h"

static void named_call(void)
{
    struct ibv_qp_init_attr attr;

    open_rig();
    attr = qp_attributes(IBV_QPT_RC);
    rig.a = try_qp(attr);
    CHECK(rig.a != NULL && try_qp(attr) == NULL && errno == ENOSPC);
    rig.b = try_qp(attr);
    CHECK(rig.b != NULL);
    for (unsigned i = 0; i < 2; i++) {
        CHECK(try_srq() == NULL && errno == EIO);
    }
    CHECK(observed()->faults_fired == 3);
}

static void any_call(void)
{
    struct ibv_device_attr attr;
    uint64_t before;

    open_pair(IBV_QPT_RC);
    before = observed()->setup_calls;
    inject("any:2:12");
    CHECK(ibv_query_device(rig.context, &attr) == 0);
    deliver(8);
    CHECK(ibv_query_port(rig.context, 1, &rig.port) == ENOMEM);
    CHECK(ibv_query_port(rig.context, 1, &rig.port) == 0);
    CHECK(observed()->setup_calls == before + 3 && observed()->faults_fired == 1);
}

static void data_path_calls(void)
{
    struct ibv_wc wc;

    open_pair(IBV_QPT_RC);
    inject("ibv_post_send:1+,ibv_post_recv:1+,ibv_poll_cq:1+,ibv_req_notify_cq:1+");
    CHECK(post(rig.a, request(IBV_WR_SEND, 8)) == EIO && post_receive(rig.b) == EIO);
    CHECK(ibv_poll_cq(rig.cq, 1, &wc) < 0 && ibv_req_notify_cq(rig.cq, 0) == EIO);
    inject("");
    deliver(8);
}

static void bad_rkey(void)
{
    open_pair(IBV_QPT_RC);
    CHECK(outcome(request(IBV_WR_RDMA_READ, 8)) == IBV_WC_SUCCESS);
    CHECK(outcome(request(IBV_WR_RDMA_WRITE, 0)) == IBV_WC_SUCCESS);
    CHECK(outcome(request(IBV_WR_RDMA_WRITE, 8)) == IBV_WC_REM_ACCESS_ERR);
}

static void swallow(void)
{
    open_pair(IBV_QPT_RC);
    CHECK(outcome(request(IBV_WR_RDMA_WRITE, 8)) == IBV_WC_SUCCESS);
    CHECK(post(rig.a, request(IBV_WR_RDMA_WRITE, 8)) == 0);
    while (observed()->faults_fired == 0) {
        CHECK(stays_empty(rig.cq));
    }
}

static void counters(void)
{
    const interposer_report_t *report;
    struct ibv_send_wr first;

    open_rig();
    rig.path.grh.traffic_class = 96;
    rig.path.sl = 3;
    open_pair(IBV_QPT_RC);
    deliver(8);
    first = *request(IBV_WR_RDMA_WRITE, 0);
    first.send_flags = IBV_SEND_INLINE;
    first.next = request(IBV_WR_RDMA_WRITE, 100);
    CHECK(outcome(&first) == IBV_WC_SUCCESS);
    CHECK(outcome(request(IBV_WR_RDMA_READ, 200)) == IBV_WC_SUCCESS);

    report = observed();
    CHECK(report->doorbells == 3 && report->posted == 4 && report->signalled == 3);
    CHECK(report->inlined == 1 && report->rc_sends == 1 && report->receives_posted == 3);
    CHECK(report->writes == 2 && report->write_bytes == 100);
    CHECK(report->reads == 1 && report->read_bytes == 200);
    CHECK(report->rc_alive == 2 && report->rc_connected == 2 && report->rc_connected_on_srq == 0);
    CHECK(report->qp_paths.traffic_class[96] == 2 && report->qp_paths.service_level[3] == 2);
    CHECK(report->qp_paths.gid_index[rig.source.gid_index] == 2);
    CHECK(report->path_mtu[rig.port.active_mtu] == 2);
    close_rig();
    open_pair(IBV_QPT_UD);
    deliver(8);

    report = observed();
    CHECK(report->rc_created == 2 && report->rc_alive == 0 && report->ud_alive == 2);
    CHECK(report->registrations == 2 && report->deregistrations == 1);
    CHECK(report->ud_sends == 1 && report->ah_paths.traffic_class[0] == 1);
}

const test_case_t fault_cases[] = {
    {"named_call", named_call, .faults = "ibv_create_qp:2:ENOSPC,ibv_create_srq:1+"},
    {"any_call", .run = any_call},
    {"data_path_calls", .run = data_path_calls},
    {"bad_rkey", bad_rkey, .faults = "bad_rkey:2"},
    {"swallow", swallow, .faults = "swallow:2+"},
    {"counters", .run = counters},
    {0},
};
