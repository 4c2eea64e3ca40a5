// Large transfers over two RDMA devices.
#include "second_link.h"

#include "harness/striping.h"

namespace
{

constexpr size_t SIZE = 2 * MIB + 1;

// Rank 1 gets a rail on each device.
struct Railway {
    explicit Railway(Rank &rank)
    {
        add_second_link(rank);
        rank.meet();
        events.emplace(rank);
        carry_until(rank, [&] { return rails_up(*events) == 2; });
    }

    std::optional<Events> events;
};

// Goes on until both links have carried a part, and the devices have read most of it on RC.
void await_shares(Rank &rank, Carrier carrier)
{
    const uint64_t first = received_on("eth1");
    const uint64_t second = received_on("eth2");
    const uint64_t read = rdma_bytes();

    carry_until(
        rank,
        [&] {
            return received_on("eth1") > first + 128 * KIB &&
                   received_on("eth2") > second + 128 * KIB;
        },
        carrier);
    if (rank.lane.has(RC) && rank.is(1)) {
        CHECK(rdma_bytes() >= read + 128 * KIB);
    }
}

} // namespace

CASE(rails_share_transfers_and_survive_a_cut, scenario(RDMA).logs())
{
    const Railway railway(rank);

    for (const Carrier carrier : {Carrier::TAGGED, Carrier::PUT, Carrier::GET}) {
        await_shares(rank, carrier);
    }
    carry(rank, Carrier::TAGGED, SIZE, [] { drop_arriving("iifname eth2"); });
    carry_until(rank, [&] { return rails_up(*railway.events) == 1; });
    if (rank.is(1)) {
        change_network("nft flush ruleset");
    }
    await_shares(rank, Carrier::TAGGED);
}

CASE(rails_let_go_of_memory_and_follow_the_lane_to_tcp, scenario().logs())
{
    const Railway railway(rank);

    for (const Carrier carrier : {Carrier::TAGGED, Carrier::PUT, Carrier::GET}) {
        force_close_under(rank, carrier, SIZE);
        carry_until(rank, [&] { return rails_up(*railway.events) == 2; });
    }
    for (const Carrier carrier : {Carrier::PUT, Carrier::GET}) {
        unmap_under(rank, carrier, SIZE);
        carry_until(rank, [&] { return rails_up(*railway.events) == 2; });
    }
    check_fences(rank, MIB / 2);

    carry(rank, Carrier::PUT, SIZE, [] { drop_arriving(); });
    carry_until(rank, [&] {
        return rails_up(*railway.events) >= 2 &&
               railway.events->last(LANEWAY_EVENT_RAIL_UP).lane == "tcp";
    });
    for (const Path &path : rank.peer().paths()) {
        CHECK(rank.is(0) || path.state != LANEWAY_LANE_RAIL || path.lane == "tcp");
    }
    rank.lane.active = "tcp";
    rank.lane.remote = "";
}
