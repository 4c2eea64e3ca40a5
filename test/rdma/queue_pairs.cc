// What must hold for each queue pair: its type's inline limit, the traffic class, and its memory.
#include "harness/listening.h"
#include "harness/process.h"
#include "second_link.h"

namespace
{

size_t locked_bytes()
{
    return std::stoul(status_field("/proc/self", "VmPin")) * KIB;
}

// Only rank 1 has the setting. Rank 0 dials the lane, and either may dial a rail.
void check_all_is_marked(Rank &rank, const char *lane)
{
    if (rank.is(1)) {
        set_setting("IB_TRAFFIC_CLASS", "104");
    }
    // Queue pair 1 is the kernel's, for rdma_cm. The number is in the transport header after UDP's.
    count_arriving("ip dscp != 26 @th,104,24 != 1");
    count_arriving("ip6 dscp != 26 @th,104,24 != 1");
    dial_and_check(rank, lane);
    rank.finish();
    rank.barrier();
    const std::string rules = run("nft list chain inet wire arriving");
    note(rules);
    check(rules.find("packets 0 ") != rules.rfind("packets 0 "), "neither rule has counted");
}

} // namespace

// With no interface for TCP, RC is set up over UD, so both types send on every row.
CASE(inline_limit_differs_by_type_and_by_end, scenario(RDMA).set("NET_DEVICES", "rxe0:1"))
{
    constexpr size_t PAST_EVERY_LIMIT = 110;
    imitate("", rank.is(0) ? "rc_inline=101,ud_inline=48" : "rc_inline=48,ud_inline=101");
    dial(rank);
    rank.peer().check_lane(rank.lane);
    const uint64_t before = observe().inlined;
    for (size_t size = 0; size < PAST_EVERY_LIMIT; ++size) {
        send_checked(rank.peer(), size, size);
        recv_checked(rank, size, size);
    }
    // The interposer fails the case for a send past the limit. The larger limit is not given up.
    CHECK(rank.is(0) != rank.lane.has(RC) || observe().inlined > before);
}

CASE(traffic_class_marks_every_packet_of_two_devices, scenario(RDMA))
{
    add_second_link(rank);
    check_all_is_marked(rank, rank.lane.active);
}

CASE(nothing_is_marked_without_a_setting, scenario())
{
    dial_and_check(rank, "rc");
    const interposer_paths_t paths = observe().qp_paths;
    CHECK(paths.total > 0);
    CHECK_EQ(paths.traffic_class[0], paths.total);
    CHECK_EQ(paths.service_level[0], paths.total);
}

CASE(service_level_of_the_peer_is_followed, scenario())
{
    imitate("mlx5_ib");
    if (rank.is(1)) {
        set_setting("IB_SL", "11");
    }
    dial_and_check(rank, "rc");
    CHECK(observe().qp_paths.service_level[11] > 0);
}

CASE(traffic_class_marks_every_packet_through_rdma_cm, scenario().set("NET_DEVICES", "rxe0:1"))
{
    imitate("", "no_ud");
    check_all_is_marked(rank, "rc");
    CHECK(observe().cm_connects + observe().cm_accepts > 0);
}

// Each connection is a peer of its own. With a full ring for each, they would lock 18 MiB. The
// first ones get rings, the others share UD's buffers, and the last ones come when those are at
// their limit.
CASE(memory_is_bounded_for_many_peers_without_srq, scenario().set("RC_RING_BUDGET", "1M").logs())
{
    constexpr size_t PEERS = 140;
    constexpr size_t LAST_ONES = 16;
    constexpr size_t UD_BUFFERS = 6 * MIB;
    imitate("e810");
    rank.open();
    Service service(rank);
    std::vector<size_t> locked;
    std::vector<size_t> heap;
    size_t on_rings = 0;
    for (size_t count = 0; count < PEERS; ++count) {
        Endpoint &endpoint = Ends(rank, service).mine();
        send_checked(endpoint, 3000, count);
        recv_checked(rank, 3000, count);
        const std::string lane = endpoint.active_path().lane;
        CHECK(lane == "rc_nosrq" || lane == "ud");
        on_rings += lane == "rc_nosrq";
        locked.push_back(locked_bytes());
        heap.push_back(heap_bytes());
    }
    CHECK(on_rings > MIB / (132 * KIB) && on_rings < PEERS - LAST_ONES);
    CHECK_BELOW(locked.back() - locked.front(), MIB + UD_BUFFERS);
    CHECK(locked.back() > locked.front());
    CHECK_EQ(locked.back(), locked[PEERS - 1 - LAST_ONES]);
    CHECK_BELOW(heap.back(), heap[PEERS - 1 - LAST_ONES] + LAST_ONES * 16 * KIB);
    rank.barrier();
    rank.part();
}
