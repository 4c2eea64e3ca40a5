/* Connections through rdma_cm: a dials, and b accepts. */
#include "rig.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>

#define RESOLVE_MS 5000

static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener, *dialler, *acceptor;
static struct sockaddr_in address = {.sin_family = AF_INET};

static struct rdma_cm_id *await_event(enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;
    struct rdma_cm_id *id;

    CHECK(rdma_get_cm_event(channel, &event) == 0);
    CHECK(event->event == type);
    id = event->id;
    CHECK(rdma_ack_cm_event(event) == 0);
    return id;
}

static void find_interface_address(void)
{
    struct ifaddrs *list;

    CHECK(getifaddrs(&list) == 0);
    for (const struct ifaddrs *each = list; each != NULL; each = each->ifa_next) {
        if (each->ifa_addr != NULL && each->ifa_addr->sa_family == AF_INET &&
            if_nametoindex(each->ifa_name) == rig.source.ndev_ifindex) {
            address.sin_addr = ((struct sockaddr_in *)each->ifa_addr)->sin_addr;
        }
    }
    freeifaddrs(list);
}

static void open_cm(void)
{
    open_rig();
    memcpy(&address.sin_addr, rig.source.gid.raw + 12, sizeof(address.sin_addr));
    find_interface_address();
    channel = rdma_create_event_channel();
    CHECK(channel != NULL);
    CHECK(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_create_id(channel, &dialler, NULL, RDMA_PS_TCP) == 0);
}

static void move_as_told(struct rdma_cm_id *id, struct ibv_qp *qp, enum ibv_qp_state last)
{
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last; state++) {
        struct ibv_qp_attr attr = {.qp_state = state};
        int mask;

        CHECK(rdma_init_qp_attr(id, &attr, &mask) == 0 && ibv_modify_qp(qp, &attr, mask) == 0);
    }
}

static struct rdma_conn_param parameters(const struct ibv_qp *qp)
{
    return (struct rdma_conn_param){.responder_resources = 4,
                                    .initiator_depth = 4,
                                    .retry_count = 7,
                                    .rnr_retry_count = 7,
                                    .qp_num = qp->qp_num};
}

static void connect_pair(bool binds_wildcard, bool b_has_receive)
{
    struct sockaddr_in wildcard = {.sin_family = AF_INET};
    struct sockaddr_in source;
    struct rdma_conn_param param;

    open_cm();
    source = address;
    CHECK(rdma_bind_addr(listener, (struct sockaddr *)(binds_wildcard ? &wildcard : &source)) == 0);
    CHECK(rdma_listen(listener, 1) == 0);
    address.sin_port = rdma_get_src_port(listener);
    CHECK(rdma_resolve_addr(dialler, (struct sockaddr *)&source, (struct sockaddr *)&address,
                            RESOLVE_MS) == 0);
    await_event(RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(rdma_resolve_route(dialler, RESOLVE_MS) == 0);
    await_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
    rig.a = new_qp(IBV_QPT_RC, NULL);
    param = parameters(rig.a);
    CHECK(rdma_connect(dialler, &param) == 0);

    acceptor = await_event(RDMA_CM_EVENT_CONNECT_REQUEST);
    rig.b = try_qp(qp_attributes(IBV_QPT_RC));
    CHECK(rig.b != NULL);
    move_as_told(acceptor, rig.b, IBV_QPS_INIT);
    CHECK(!b_has_receive || post_receive(rig.b) == 0);
    move_as_told(acceptor, rig.b, IBV_QPS_RTS);
    param = parameters(rig.b);
    CHECK(rdma_accept(acceptor, &param) == 0);

    if (rig.context->device->transport_type == IBV_TRANSPORT_IWARP) {
        CHECK(await_event(RDMA_CM_EVENT_ESTABLISHED) == dialler);
    } else {
        await_event(RDMA_CM_EVENT_CONNECT_RESPONSE);
        move_as_told(dialler, rig.a, IBV_QPS_RTS);
        CHECK(rdma_establish(dialler) == 0);
    }
    CHECK(await_event(RDMA_CM_EVENT_ESTABLISHED) == acceptor);
}

static void cm_roce(void)
{
    connect_pair(true, true);
    deliver(5000);
    CHECK(observed()->cm_connects == 1 && observed()->cm_accepts == 1);
    CHECK(observed()->cm_wildcard_listeners == 1 && observed()->qp_paths.gid_index[3] == 2);
    CHECK(rdma_destroy_id(dialler) == 0 && rdma_destroy_id(acceptor) == 0);
    CHECK(rdma_destroy_id(listener) == 0);
}

static void cm_iwarp(void)
{
    connect_pair(false, true);
    deliver(5000);
    CHECK(observed()->cm_explicit_listeners == 1);
    CHECK(outcome(request(IBV_WR_RDMA_READ, 100)) == IBV_WC_SUCCESS);
    CHECK(post(rig.b, request(IBV_WR_RDMA_WRITE, 100)) == 0);
    CHECK(await(rig.cq).status == IBV_WC_SUCCESS);

    CHECK(rdma_disconnect(dialler) == 0);
    CHECK(await(rig.receive_cq).qp_num == rig.a->qp_num);
    CHECK(await_event(RDMA_CM_EVENT_DISCONNECTED) == acceptor);
    CHECK(await(rig.receive_cq).status == IBV_WC_WR_FLUSH_ERR);
}

static void receives_before_accept(void)
{
    connect_pair(false, false);
    CHECK(outcome(request(IBV_WR_SEND, 8)) == IBV_WC_RNR_RETRY_EXC_ERR);
}

static void iwarp_acceptor_sends_first(void)
{
    connect_pair(false, true);
    CHECK(post(rig.b, request(IBV_WR_SEND, 8)) == 0);
    CHECK(await(rig.cq).status == IBV_WC_LOC_QP_OP_ERR);
}

static void iwarp_immediate(void)
{
    connect_pair(false, true);
    CHECK(post(rig.a, request(IBV_WR_SEND_WITH_IMM, 8)) == EINVAL);
}

static void iwarp_read_sges(void)
{
    struct ibv_send_wr *wr;

    connect_pair(false, true);
    wr = request(IBV_WR_RDMA_READ, 8);
    wr->num_sge = 2;
    CHECK(post(rig.a, wr) == EINVAL);
}

static void iwarp_read_sink(void)
{
    struct ibv_send_wr *wr;
    struct ibv_mr *sink;

    connect_pair(false, true);
    sink = ibv_reg_mr(rig.pd, rig.buffer, INBOX, IBV_ACCESS_LOCAL_WRITE);
    CHECK(sink != NULL);
    wr = request(IBV_WR_RDMA_READ, 8);
    wr->sg_list->lkey = sink->lkey;
    CHECK(outcome(wr) == IBV_WC_LOC_PROT_ERR && ibv_dereg_mr(sink) == 0);
}

static void no_addresses(void)
{
    struct sockaddr *own = (struct sockaddr *)&address;

    open_cm();
    CHECK(rdma_bind_addr(listener, own) == -1 && errno == ENODEV);
    CHECK(rdma_resolve_addr(dialler, own, own, RESOLVE_MS) == -1 && errno == ENODEV);
    CHECK(rdma_resolve_addr(dialler, NULL, own, RESOLVE_MS) == 0);
    await_event(RDMA_CM_EVENT_ADDR_ERROR);
}

static void no_cm(void)
{
    CHECK(rdma_create_event_channel() == NULL && errno == ENODEV);
}

const test_case_t cm_cases[] = {
    {"cm_roce", cm_roce, .profile = "mlx5_roce_bond"},
    {"cm_iwarp", cm_iwarp, .profile = "iwarp"},
    {"receives_before_accept", receives_before_accept, "iwarp", .violation = "before rdma_accept"},
    {"iwarp_acceptor_sends_first", iwarp_acceptor_sends_first, "iwarp", .violation = "sends first"},
    {"iwarp_immediate", iwarp_immediate, "iwarp", .violation = "no opcode"},
    {"iwarp_read_sges", iwarp_read_sges, "iwarp", .violation = "2 SGEs"},
    {"iwarp_read_sink", iwarp_read_sink, "iwarp", .violation = "IBV_ACCESS_REMOTE_WRITE"},
    {"infiniband_has_no_addresses", no_addresses, .profile = "mlx5_ib"},
    {"efa_has_no_addresses", no_addresses, .profile = "efa"},
    {"no_cm", no_cm, .device = "no_cm"},
    {0},
};
