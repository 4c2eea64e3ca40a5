// Connections by socket address, where the RDMA lanes make a difference.
#include "harness/listening.h"
#include "scenario.h"

#include <csignal>

// The socket's link is excluded, so it is the only sideline that there can be.
CASE(connection_sets_rc_up_over_its_own_socket, scenario().set("NET_DEVICES", "rxe0:1"))
{
    imitate("", "no_ud");
    rank.open();
    Service service(rank);
    Ends(rank, service).check_traffic(rank);
    CHECK_EQ(observe().cm_connects + observe().cm_accepts, 0);
}

CASE(connection_falls_back_to_tcp_when_rdma_is_dead, scenario().logs())
{
    drop_arriving();
    rank.open();
    rank.lane.active = "tcp";
    Service service(rank);
    Ends(rank, service).check_traffic(rank);
    check_dialler_warned(rank, {"using tcp/", "a better path failed: rc/"});
}

// A refused key costs the queue pair, and both ends dial for a new one.
CASE(connection_moves_to_a_new_lane, scenario().logs())
{
    rank.open();
    Service service(rank);
    const Ends ends(rank, service);
    const Buffer fetched(MIB);
    for (const int reader : {0, 1}) {
        Region region(rank, Backing::REGISTERED, MIB);
        const Remote remote(ends.mine(), rank.exchange(region.describe()));
        if (rank.is(reader)) {
            Op().get(remote, 0, fetched).succeeds();
        }
        rank.barrier();
        region.unmap();
        rank.barrier();
        if (rank.is(reader)) {
            Op().get(remote, 0, fetched).fails(UCS_ERR_INVALID_ADDR);
            check_contains(rank.take_log(), "connecting again");
        }
        ends.check_traffic(rank);
    }
}

CASE(connection_notices_a_killed_peer, scenario().with_victim())
{
    rank.open();
    Service service(rank);
    const Ends ends(rank, service);
    ends.check_traffic(rank);
    rank.part();
    if (rank.is(1)) {
        rank.await_signal();
        CHECK(raise(SIGKILL) == 0);
    }
    rank.signal();
    await_failure(*ends.client, UCS_ERR_CONNECTION_RESET);
}
