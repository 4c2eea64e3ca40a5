// Networks in which the path that looks best is dead from the start.
#include "harness/guests.h"
#include "harness/links.h"

namespace
{

// The link takes jumbo frames, and something on the way silently does not.
void lose_large_packets()
{
    run("ip link set link0 mtu 9000 gso_max_segs 1\n"
        "echo 'table ip wire { chain in { type filter hook input priority 0;"
        " iifname link0 meta length > 1500 drop; }; }' | nft -f -");
}

void check_dial_fails(Rank &rank, const char *words)
{
    rank.meet();
    rank.part();
    if (rank.is(0)) {
        Op().flush(rank.peer()).fails(UCS_ERR_UNREACHABLE);
        check_contains(rank.take_log(), words);
    }
    rank.barrier();
}

} // namespace

// As in a pod, with an extra interface that leads only to its own node.
static void check_dead_end(Rank &rank, const std::string &address)
{
    const Links links(rank, 1);
    run("ip link add pod type veth peer name node\n"
        "ip address add " +
        address + "/16 dev pod; ip link set node up; ip link set pod up");
    set_setting("TLS", "tcp");
    rank.lane.remote = "10.9.0.";
    rank.meet();
    rank.check_traffic();
    rank.finish();
    CHECK(rank.take_log().empty());
}

CASE(link_local_interface_leads_nowhere, on_links())
{
    check_dead_end(rank, rank.is(0) ? "169.254.1.1" : "169.254.1.2");
}

CASE(link_local_address_is_the_same_on_both_hosts, on_links())
{
    check_dead_end(rank, "169.254.1.1");
}

CASE(small_mtu_in_the_middle_of_the_better_link, on_links().set("TLS", "tcp"))
{
    const Links links(rank, 2, Ranking::FIRST_IS_BEST);
    lose_large_packets();
    rank.lane.remote = "169.254.1.";
    rank.meet();
    rank.check_traffic();
    const std::string log = rank.take_log();
    check_contains(log + rank.exchange(log), "MTU");
}

CASE(small_mtu_in_the_middle_of_the_only_link,
     on_links().set("TLS", "tcp").set("PEER_TIMEOUT", "1s"))
{
    const Links links(rank, 1);
    lose_large_packets();
    check_dial_fails(rank, "check the MTU");
}

// The probe arrives and the peer's kernel stays in touch, so only the peer can tell.
CASE(small_mtu_on_the_way_back_of_the_only_link,
     on_links().set("TLS", "tcp").set("PEER_TIMEOUT", "1s"))
{
    const Links links(rank, 1);
    if (rank.is(0)) {
        lose_large_packets();
    } else {
        run("ip link set link0 mtu 9000 gso_max_segs 1");
    }
    check_dial_fails(rank, "check the MTU on the way back");
}
