// Traffic class, service level, GID and MTU, as the device and the wire see them.
#include "scenario.h"

namespace
{

constexpr const char *MARKED = "ip dscp 26";

// The traffic class whose upper six bits are that code point.
Options with_traffic_class()
{
    return scenario(RDMA).set("IB_TRAFFIC_CLASS", "104");
}

// The paths that carry this row's data.
interposer_paths_t data_paths(const Rank &rank)
{
    const interposer_report_t seen = observe();
    return rank.lane.has(RC) ? seen.qp_paths : seen.ah_paths;
}

void check_does_without_the_class(Rank &rank)
{
    dial_and_check(rank, rank.lane.active);
    check_dialler_warned(rank, {"without the traffic class"});
}

} // namespace

CASE(traffic_class_left_over_on_infiniband, scenario().set("IB_TRAFFIC_CLASS", "100"))
{
    imitate("mlx5_ib");
    dial_and_check(rank, "rc");
}

CASE(traffic_class_marks_both_directions, with_traffic_class())
{
    count_arriving(MARKED);
    dial_and_check(rank, rank.lane.active);
    CHECK(arrived_bytes() > LARGE);
}

CASE(traffic_class_refused_by_the_device, with_traffic_class().logs())
{
    imitate("", "no_traffic_class");
    check_does_without_the_class(rank);
}

CASE(traffic_class_dropped_on_the_way_out, with_traffic_class().logs())
{
    if (rank.is(1)) {
        drop_arriving(MARKED);
        drop_arriving("ip6 dscp 26");
    }
    check_does_without_the_class(rank);
}

CASE(traffic_class_dropped_on_the_way_back, with_traffic_class().logs())
{
    if (rank.is(0)) {
        drop_arriving(MARKED);
        drop_arriving("ip6 dscp 26");
    }
    check_does_without_the_class(rank);
}

CASE(service_level_is_applied, scenario(RDMA).set("IB_SL", "11"))
{
    imitate("mlx5_ib");
    dial_and_check(rank, rank.lane.active);
    CHECK(data_paths(rank).service_level[11] > 0);
}

// Index 0 holds the link-local IPv6 address, which is the last choice otherwise.
CASE(gid_index_is_applied, scenario(RDMA).set("IB_GID_INDEX", "0"))
{
    count_arriving("meta nfproto ipv6");
    dial_and_check(rank, rank.lane.active);
    CHECK(arrived_bytes() > LARGE);
    const interposer_paths_t paths = data_paths(rank);
    CHECK_EQ(paths.gid_index[0], paths.total);
}

CASE(gid_with_a_route_comes_first, scenario(RDMA))
{
    count_arriving("ip saddr 10.77.1.0/24");
    dial_and_check(rank, rank.lane.active);
    CHECK(arrived_bytes() > LARGE);
}

CASE(gid_that_is_dead_gives_way_to_the_next, scenario().logs())
{
    drop_arriving("meta nfproto ipv4");
    count_arriving("meta nfproto ipv6");
    dial_and_check(rank, "rc");
    CHECK(arrived_bytes() > LARGE);
}

static void check_lower_mtu_is_used(Rank &rank, int narrow)
{
    if (rank.is(narrow)) {
        change_network("ip link set eth1 mtu 1500");
    }
    // The emulated cable would carry a larger packet all the same.
    count_arriving("meta length > 1500");
    dial_and_check(rank, rank.lane.active);
    CHECK_EQ(arrived_bytes(), 0);
}

CASE(mtu_of_the_dialler_is_lower, scenario(RDMA))
{
    check_lower_mtu_is_used(rank, 0);
}

CASE(mtu_of_the_peer_is_lower, scenario(RDMA))
{
    check_lower_mtu_is_used(rank, 1);
}
