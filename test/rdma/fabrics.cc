// Networks in which the first guess at a path is wrong: two devices in one subnet, routers between
// the hosts, and GID tables that differ.
#include "second_link.h"

namespace
{

// Both routers take one from the hop limit.
constexpr const char *THROUGH_THE_ROUTERS = "iifname leaf ip ttl 62";

// The direct link is left out, and TCP is there to win if the routed one is misjudged.
Options behind_routers()
{
    return scenario().set("NET_DEVICES", "rxe1:1,eth0");
}

void check_routed(Rank &rank, const char *lane, const std::string &routes)
{
    add_second_link(rank, Wiring::ROUTED);
    change_network(routes);
    count_arriving(THROUGH_THE_ROUTERS);
    dial_and_check(rank, lane);
    CHECK(arrived_bytes() > LARGE);
}

// Routing from the host's own address finds nothing, so the path looks no better than the
// link-local one, which ends at the first router.
constexpr const char *BY_POLICY = "ip route add default via 10.78.$NODE.1 table 78; "
                                  "ip rule add from 10.78.$NODE.2 table 78";

} // namespace

// The peer offers only its second device, so the dialler's first pair is a crossed one. The peer
// answers ARP for it all the same, and the packets end at the wrong device.
CASE(crossed_pair_in_one_subnet_gives_way, scenario(RDMA))
{
    add_second_link(rank, Wiring::SAME_SUBNET);
    if (rank.is(1)) {
        set_setting("NET_DEVICES", "rxe1:1,eth0");
    }
    count_arriving("iifname eth1 ip daddr 10.77.1.12");
    const uint64_t before = received_on("eth2");
    dial_and_check(rank, rank.lane.active);
    CHECK(received_on("eth2") - before > LARGE);
    CHECK(rank.is(0) || arrived_bytes() > 0);
}

// Of the four pairs, only the second devices reach each other.
CASE(two_devices_in_one_subnet_with_one_pair_alive, scenario())
{
    add_second_link(rank, Wiring::SAME_SUBNET);
    drop_arriving("iifname eth1");
    drop_arriving("ip daddr { 10.77.1.1, 10.77.1.2 }");
    drop_arriving("ip saddr { 10.77.1.1, 10.77.1.2 }");
    const uint64_t before = received_on("eth2");
    dial_and_check(rank, "rc");
    CHECK(received_on("eth2") - before > LARGE);
}

CASE(routed_by_a_specific_route, behind_routers())
{
    check_routed(rank, "rc", "ip route add 10.78.$PEER.0/24 via 10.78.$NODE.1");
}

// The gateway answers ARP so soon that the kernel's wait for the answer begins too late.
CASE(routed_by_the_default_route_to_an_unknown_gateway, behind_routers())
{
    check_routed(rank, "rc",
                 "ip route add default via 10.78.$NODE.1\n"
                 "[ $NODE = 2 ] || ip neighbour delete 10.78.1.1 dev leaf");
}

CASE(routed_by_a_policy, behind_routers())
{
    check_routed(rank, "rc", BY_POLICY);
}

CASE(routed_by_a_policy_over_ud, behind_routers())
{
    imitate("", "no_rc");
    check_routed(rank, "ud", BY_POLICY);
}

CASE(routed_without_a_route_falls_back, behind_routers().logs())
{
    add_second_link(rank, Wiring::ROUTED);
    dial_and_check(rank, "tcp");
    check_dialler_warned(rank, {"using tcp/eth0", "rc/rxe1:1 to ", "nothing answers ARP"});
}

CASE(routed_with_a_small_mtu_in_the_middle, behind_routers().logs())
{
    add_second_link(rank, Wiring::ROUTED);
    change_network("ip route add default via 10.78.$NODE.1; ip -n router link set eth2 mtu 1500");
    // Soft-RoCE would heed the router's complaint, and fail the queue pair. An adapter never sees
    // it.
    change_network(
        "nft 'add table ip host; add chain ip host in { type filter hook input priority 0; };"
        " add rule ip host in icmp type destination-unreachable drop'");
    dial_and_check(rank, "tcp");
    check_dialler_warned(rank, {"using tcp/eth0", "rc/rxe1:1 to 10.78.2.2", "check the MTU"});
}

// Before the address in common, the dialler's table has a hole and two that lead nowhere.
CASE(gid_tables_differ_and_have_holes, scenario().set("NET_DEVICES", "rxe1:1,eth0"))
{
    add_second_link(rank);
    if (rank.is(0)) {
        // The kernel updates the table in the order of the changes, a little later.
        change_network(R"(ip -batch - <<END
address delete 10.77.2.1/24 dev eth2
address add 10.88.0.1/24 dev eth2
address add 10.89.0.1/24 dev eth2
address add 10.90.0.1/24 dev eth2
address add 10.77.2.1/24 dev eth2
address delete 10.88.0.1/24 dev eth2
END
cd /sys/class/infiniband/rxe1/ports/1/gids
until grep -q 0a4d:0201 4 && grep -q :0000$ 1; do sleep 0.05; done)");
    }
    count_arriving("ip saddr 10.77.2.0/24");
    dial_and_check(rank, "rc");
    CHECK(arrived_bytes() > LARGE);
    CHECK(observe().qp_paths.gid_index[rank.is(0) ? 4 : 1] > 0);
}

// On the bond, the IPv4 address has index 2 for v1 and 3 for v2.
CASE(gid_type_is_one_that_both_ends_have, scenario())
{
    rank.is(0) ? imitate("mlx5_roce_bond") : imitate("", "roce_v1_only");
    dial_and_check(rank, "rc");
    const interposer_paths_t paths = observe().qp_paths;
    CHECK(rank.is(1) || (paths.gid_index[2] > 0 && paths.gid_index[3] == 0));
}

CASE(gid_types_have_nothing_in_common, scenario())
{
    imitate("", rank.is(0) ? "" : "roce_v1_only");
    dial_and_check(rank, "tcp");
}
