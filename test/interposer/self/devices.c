/* What each profile and modifier shows. */
#include "rig.h"

#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534

static struct ibv_device_attr device_attributes(void)
{
    struct ibv_device_attr_ex extended;
    struct ibv_device_attr plain;

    CHECK(ibv_query_device_ex(rig.context, NULL, &extended) == 0);
    CHECK(ibv_query_device(rig.context, &plain) == 0);
    CHECK(plain.max_srq == extended.orig_attr.max_srq);
    CHECK(plain.vendor_id == extended.orig_attr.vendor_id);
    return plain;
}

/* Returns 0 or an errno, and leaves nothing. */
static int trial(enum ibv_qp_type type, uint32_t inline_size, bool with_wr_api)
{
    struct ibv_qp_init_attr plain = qp_attributes(type);
    struct ibv_qp_init_attr_ex attr = {0};
    struct ibv_qp *qp;

    plain.cap.max_inline_data = inline_size;
    memcpy(&attr, &plain, sizeof(plain));
    attr.comp_mask = IBV_QP_INIT_ATTR_PD | (with_wr_api ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
    attr.pd = rig.pd;
    attr.send_ops_flags = IBV_QP_EX_WITH_SEND;
    qp = ibv_create_qp_ex(rig.context, &attr);
    return qp == NULL ? errno : ibv_destroy_qp(qp);
}

static void expect_inline_limit(enum ibv_qp_type type, uint32_t limit)
{
    CHECK(trial(type, limit, false) == 0 && trial(type, limit + 1, false) == EINVAL);
}

static int dmabuf_probe(void)
{
    CHECK(ibv_reg_dmabuf_mr(rig.pd, 0, 4096, 0, -1, IBV_ACCESS_LOCAL_WRITE) == NULL);
    return errno;
}

static void expect_class_refused(void)
{
    struct ibv_qp *qp = new_qp(IBV_QPT_RC, NULL);

    rig.path.grh.traffic_class = 100;
    CHECK(ibv_create_ah(rig.pd, &rig.path) == NULL && errno == EINVAL);
    CHECK(try_connect(qp, connection_to(qp->qp_num)) == EINVAL);
    rig.path.grh.traffic_class = 0;
    CHECK(try_connect(qp, connection_to(qp->qp_num)) == 0 && ibv_destroy_qp(qp) == 0);
}

static void mlx5_ib(void)
{
    struct ibv_wc wc;

    open_rig();
    CHECK(rig.port.link_layer == IBV_LINK_LAYER_INFINIBAND && rig.port.lid != 0);
    CHECK(rig.source.gid_type == IBV_GID_TYPE_IB && rig.source.gid.raw[0] == 0xfe);
    CHECK(device_attributes().max_qp_rd_atom == 16 && rig.port.max_msg_sz == 1U << 30);
    CHECK(dmabuf_probe() == EBADF && trial(IBV_QPT_RC, 0, true) == 0);
    expect_class_refused();
    open_pair(IBV_QPT_UD);
    wc = deliver(100);
    CHECK(wc.slid == rig.port.lid && !(wc.wc_flags & IBV_WC_GRH));
    close_rig();
    open_pair(IBV_QPT_RC);
    deliver(5000);
}

static void mlx5_roce_bond(void)
{
    struct mlx5dv_context attr = {.comp_mask = MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS};
    struct ibv_gid_entry v1;

    open_pair(IBV_QPT_RC);
    CHECK(rig.source.gid_index == 3 && rig.source.gid_type == IBV_GID_TYPE_ROCE_V2);
    CHECK(mlx5dv_query_device(rig.context, &attr) == 0 && attr.num_lag_ports == 2);
    CHECK(mlx5dv_modify_qp_lag_port(rig.a, 2) == 0 && observed()->lag_port[2] == 1);
    CHECK(mlx5dv_modify_qp_lag_port(rig.a, 3) == EINVAL);
    deliver(5000);
    CHECK(ibv_query_gid_ex(rig.context, 1, 2, &v1, 0) == 0 && v1.gid_type == IBV_GID_TYPE_ROCE_V1);
    CHECK(memcmp(v1.gid.raw, rig.source.gid.raw, sizeof(v1.gid.raw)) == 0);
    CHECK(ibv_query_gid_ex(rig.context, 1, 100, &v1, 0) == ENODATA);
}

static int query_through_devx(uint8_t *status)
{
    struct mlx5dv_context_attr attr = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
    uint8_t command[16] = {0x01, 0x00}, answer[64];
    struct ibv_context *context;
    int error;

    open_rig();
    CHECK(mlx5dv_is_supported(rig.context->device));
    context = mlx5dv_open_device(rig.context->device, &attr);
    CHECK(context != NULL);
    error = mlx5dv_devx_general_cmd(context, command, sizeof(command), answer, sizeof(answer));
    *status = answer[0];
    CHECK(ibv_close_device(context) == 0);
    return error;
}

static void devx(void)
{
    uint8_t status;

    CHECK(query_through_devx(&status) == 0 && status == 0 && observed()->devx_commands == 1);
}

static void no_devx(void)
{
    uint8_t status;

    CHECK(query_through_devx(&status) == EREMOTEIO && status != 0);
}

static void no_srq(void)
{
    open_rig();
    CHECK(device_attributes().max_srq == 0 && try_srq() == NULL && errno == EOPNOTSUPP);
}

static void e810(void)
{
    no_srq();
    CHECK(rig.source.gid_index == 1 && rig.port.lid == 1);
    CHECK(device_attributes().atomic_cap == IBV_ATOMIC_NONE && device_attributes().max_sge == 13);
    CHECK(dmabuf_probe() == EOPNOTSUPP && trial(IBV_QPT_RC, 0, true) == EOPNOTSUPP);
    CHECK(!mlx5dv_is_supported(rig.context->device));
    expect_inline_limit(IBV_QPT_RC, 101);
    open_pair(IBV_QPT_RC);
    deliver(5000);
}

static void efa(void)
{
    struct ibv_send_wr *wr;

    open_pair(IBV_QPT_UD);
    CHECK(rig.context->device->transport_type == IBV_TRANSPORT_UNSPECIFIED);
    CHECK(rig.port.link_layer == IBV_LINK_LAYER_UNSPECIFIED && rig.port.lid == 0);
    CHECK(trial(IBV_QPT_RC, 0, false) == EOPNOTSUPP);
    expect_inline_limit(IBV_QPT_UD, 32);
    CHECK(!(deliver(100).wc_flags & IBV_WC_GRH));

    /* Once the third has arrived, the first two have completed. */
    CHECK(post_receive(rig.b) == 0 && post_receive(rig.b) == 0);
    wr = request(IBV_WR_SEND, 8);
    for (wr->wr_id = 1; wr->wr_id <= 3; wr->wr_id++) {
        CHECK(post(rig.a, wr) == 0 && await(rig.receive_cq).status == IBV_WC_SUCCESS);
    }
    CHECK(await(rig.cq).wr_id == 2);
    CHECK(await(rig.cq).wr_id == 1);
    wr->send_flags = 0;
    CHECK(post(rig.a, wr) == EINVAL);
}

static void iwarp(void)
{
    static const uint8_t zeroes[10];

    open_rig();
    CHECK(rig.context->device->transport_type == IBV_TRANSPORT_IWARP);
    CHECK(memcmp(rig.source.gid.raw, zeroes, 6) != 0 && rig.source.ndev_ifindex != 0);
    CHECK(memcmp(rig.source.gid.raw + 6, zeroes, sizeof(zeroes)) == 0);
    CHECK(device_attributes().max_sge_rd == 1 && trial(IBV_QPT_UD, 0, false) == EOPNOTSUPP);
    expect_inline_limit(IBV_QPT_RC, 80);
    rig.a = new_qp(IBV_QPT_RC, NULL);
    CHECK(try_connect(rig.a, connection_to(rig.a->qp_num)) == EINVAL);
}

static void srq_refused(void)
{
    open_rig();
    CHECK(device_attributes().max_srq > 0 && try_srq() == NULL && errno == EOPNOTSUPP);
}

static void no_rc(void)
{
    open_rig();
    CHECK(trial(IBV_QPT_RC, 0, false) == EOPNOTSUPP);
    expect_inline_limit(IBV_QPT_UD, 0);
}

static void no_ud(void)
{
    open_rig();
    CHECK(trial(IBV_QPT_UD, 0, false) == EOPNOTSUPP);
    expect_inline_limit(IBV_QPT_RC, 48);
}

static void no_traffic_class(void)
{
    open_rig();
    expect_class_refused();
}

static void max_qps(void)
{
    open_pair(IBV_QPT_RC);
    CHECK(trial(IBV_QPT_UD, 0, false) == ENOMEM && ibv_destroy_qp(rig.b) == 0);
    rig.b = NULL;
    CHECK(trial(IBV_QPT_UD, 0, false) == 0);
}

static void hidden_gids(void)
{
    struct ibv_gid_entry entry;

    open_pair(IBV_QPT_RC);
    CHECK(rig.source.gid_index == 7 && ibv_query_gid_ex(rig.context, 1, 3, &entry, 0) == EINVAL);
    CHECK(ibv_query_gid(rig.context, 1, 7, &entry.gid) == 0);
    CHECK(memcmp(entry.gid.raw, rig.source.gid.raw, sizeof(entry.gid.raw)) == 0);
    deliver(8);
}

static void queues_are_locked(void)
{
    struct rlimit limit = {65536, 65536};

    CHECK(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    open_rig();
    CHECK(setuid(NOBODY) == 0);
    for (unsigned round = 0; round < 2; round++) {
        struct ibv_cq *cq = ibv_create_cq(rig.context, 512, NULL, NULL, 0);

        CHECK(cq != NULL);
        CHECK(ibv_create_cq(rig.context, 512, NULL, NULL, 0) == NULL && errno == ENOMEM);
        CHECK(ibv_destroy_cq(cq) == 0);
    }
}

static void swap_numbers(int socket, uint32_t *number)
{
    CHECK(write(socket, number, sizeof(*number)) == sizeof(*number));
    CHECK(read(socket, number, sizeof(*number)) == sizeof(*number));
}

/*
 * Two processes, the second with its own controls, send each other a datagram and a message over
 * RC. The first uses the GID at @a gid_index, unless that is 0.
 */
static void meet(const char *profile, const char *device, unsigned gid_index, bool arrives)
{
    int sockets[2], status;
    pid_t child;

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    child = fork();
    CHECK(child >= 0);
    close(sockets[child != 0]);
    if (child == 0) {
        CHECK(setenv("LANEWAY_TEST_PROFILE", profile, 1) == 0);
        CHECK(setenv("LANEWAY_TEST_DEVICE", device, 1) == 0);
    }
    for (unsigned round = 0; round < 2; round++) {
        struct ibv_send_wr *wr;
        uint32_t remote;

        open_rig();
        if (child != 0 && gid_index != 0) {
            rig.path.grh.sgid_index = gid_index;
        }
        rig.a = new_qp(round == 0 ? IBV_QPT_UD : IBV_QPT_RC, NULL);
        rig.ah = round == 0 ? ibv_create_ah(rig.pd, &rig.path) : NULL;
        remote = rig.a->qp_num;
        swap_numbers(sockets[child == 0], &remote);
        CHECK(try_connect(rig.a, connection_to(remote)) == 0);
        wr = request(IBV_WR_SEND, 8);
        wr->wr.ud.remote_qpn = remote;
        swap_numbers(sockets[child == 0], &remote);
        CHECK(post(rig.a, wr) == 0);
        swap_numbers(sockets[child == 0], &remote);
        CHECK(arrives ? await(rig.receive_cq).status == IBV_WC_SUCCESS
                      : stays_empty(rig.receive_cq));
        swap_numbers(sockets[child == 0], &remote);
        close_rig();
    }
    if (child == 0) {
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void v2_meets_v2(void)
{
    meet("e810", "", 0, true);
}

static void v1_meets_v1(void)
{
    meet("", "roce_v1_only", 2, true);
}

static void v1_misses_v2(void)
{
    meet("", "roce_v1_only", 0, false);
}

static void roce_misses_infiniband(void)
{
    meet("mlx5_ib", "", 0, false);
}

const test_case_t device_cases[] = {
    {"mlx5_ib", mlx5_ib, .profile = "mlx5_ib"},
    {"mlx5_roce_bond", mlx5_roce_bond, .profile = "mlx5_roce_bond"},
    {"devx", devx, .profile = "mlx5_ib"},
    {"no_devx", no_devx, "mlx5_ib", .device = "no_devx"},
    {"e810", e810, .profile = "e810"},
    {"efa", efa, .profile = "efa"},
    {"iwarp", iwarp, .profile = "iwarp"},
    {"no_srq", no_srq, .device = "no_srq"},
    {"srq_refused", srq_refused, .device = "srq_refused"},
    {"no_rc", no_rc, .device = "no_rc,ud_inline=0"},
    {"no_ud", no_ud, .device = "no_ud,rc_inline=48"},
    {"no_traffic_class", no_traffic_class, .device = "no_traffic_class"},
    {"max_qps", max_qps, .device = "max_qps=2"},
    {"hidden_gids", hidden_gids, "mlx5_roce_bond", .device = "hidden_gids=4"},
    {"queues_are_locked", queues_are_locked, .profile = "e810"},
    {"v2_meets_v2", v2_meets_v2, .profile = "mlx5_roce_bond"},
    {"v1_meets_v1", v1_meets_v1, .profile = "mlx5_roce_bond"},
    {"v1_misses_v2", v1_misses_v2, .profile = "e810"},
    {"roce_misses_infiniband", roce_misses_infiniband, .profile = "e810"},
    {0},
};
