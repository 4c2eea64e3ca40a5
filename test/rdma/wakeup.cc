// A worker's timers keep running while its user sleeps, and what they find wakes the user.
#include "conformance/sleeper.h"
#include "scenario.h"

// With no failover, only the lane's own timers can deliver it.
CASE(sleeper_has_lost_packets_sent_again, Options().on(RDMA).set("FAILOVER", "off"))
{
    const Buffer buffer(8, rank.is(0) ? TAG : BLANK);
    Sleeper sleeper(rank);
    Op op;
    if (rank.is(0)) {
        rank.await_signal();
        op.send_sync(rank.peer(), buffer, TAG);
        rank.signal();
    } else {
        op.recv(rank, buffer, TAG);
        drop_arriving();
        rank.signal();
        rank.await_signal();
        rank.progress_for(100ms);
        CHECK(!op.done());
        change_network("nft flush ruleset");
    }
    sleeper.until([&] { return op.done(); });
    op.succeeds();
    buffer.check(TAG);
}

CASE(sleeper_hears_of_a_timeout, Options().on(RDMA).set("PEER_TIMEOUT", "1s").logs())
{
    const Buffer sent(8, TAG);
    rank.part();
    drop_arriving();
    rank.barrier();
    Op send;
    send.send_sync(rank.peer(), sent, TAG);
    Sleeper(rank).until([&] { return send.done() && rank.peer().failures == 1; });
    send.fails(UCS_ERR_ENDPOINT_TIMEOUT);
    rank.barrier();
}
