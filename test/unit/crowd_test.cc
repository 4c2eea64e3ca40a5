// Races between real workers: waking connections that are no longer polled, and crossed dials.
#include "c_case.h"
#include "cluster.h"
#include "shim.h"

#include <chrono>
#include <thread>
#include <utility>

namespace
{

constexpr unsigned SENDERS = 40;

std::vector<Link *> gather_crowd(Cluster &cluster)
{
    ucp_worker_h receiver = cluster.add_worker();
    std::vector<Link *> links;

    for (unsigned i = 0; i < SENDERS; ++i) {
        links.push_back(&cluster.link(cluster.add_worker(), receiver));
        cluster.transfer(*links.back(), 8);
    }
    return links;
}

void await_dropping_out(Cluster &cluster, ucp_worker_h receiver)
{
    cluster.progress_until([=] { return shim_polled_count(receiver) < SENDERS / 2; });
}

} // namespace

CASE(Doorbell, WakesConnectionsThatDroppedOutOfPolling)
{
    Cluster cluster("shm");
    const std::vector<Link *> links = gather_crowd(cluster);

    for (unsigned round = 0; round < 8; ++round) {
        await_dropping_out(cluster, links[0]->to);
        for (const Link *link : links) {
            cluster.transfer(*link, random_size(15));
        }
    }
}

CASE(Doorbell, WakesAReceiverThatMakesNoCalls)
{
    Cluster cluster("shm");
    const std::vector<Link *> links = gather_crowd(cluster);

    for (unsigned round = 0; round < 3; ++round) {
        std::vector<Transfer *> transfers;
        for (const Link *link : links) {
            transfers.push_back(&cluster.prepare(8));
            cluster.start_receive(*link, *transfers.back());
        }
        await_dropping_out(cluster, links[0]->to);

        // A synchronous send completes only once the receiver's worker has matched it.
        for (unsigned i = 0; i < SENDERS; ++i) {
            cluster.start_send(*links[i], *transfers[i], true);
            REQUIRE_EQ(cluster.wait(std::exchange(transfers[i]->send, nullptr), links[i]->to),
                       UCS_OK);
        }
        for (Transfer *transfer : transfers) {
            cluster.finish(*transfer);
        }
    }
}

// The pauses are about as long as it takes to drop out, so sends meet every stage of it.
CASE(Doorbell, LosesNoMessageWhileConnectionsAreDroppingOut)
{
    Cluster cluster("shm");
    const std::vector<Link *> links = gather_crowd(cluster);

    for (unsigned round = 0; round < 25; ++round) {
        const auto pause = std::chrono::microseconds(random_below(35000));
        const auto end = std::chrono::steady_clock::now() + pause;

        if (ONE_IN(2)) {
            std::this_thread::sleep_for(pause);
        }
        cluster.progress_until([=] { return std::chrono::steady_clock::now() >= end; });
        for (const Link *link : links) {
            if (!ONE_IN(4)) {
                cluster.transfer(*link, random_size(10));
            }
        }
    }
}

LANE_CASE(CrossedDials, EndOnOneConnectionAndLoseNothing, 200)
{
    ucp_worker_h workers[] = {cluster.add_worker(), cluster.add_worker()};
    const Link *links[] = {&cluster.link(workers[0], workers[1]),
                           &cluster.link(workers[1], workers[0])};
    std::vector<Transfer *> transfers;

    // Each side dials at its first send, and their handshakes interleave as the seed has it.
    for (unsigned i = 0; i < 6; ++i) {
        transfers.push_back(&cluster.prepare(random_size(14)));
        cluster.start_send(*links[i % 2], *transfers.back());
        cluster.start_receive(*links[i % 2], *transfers.back());
        for (size_t turns = random_size(3) - 1; turns > 0; --turns) {
            shim_progress_fully(workers[random_below(2)]);
        }
    }
    for (Transfer *transfer : transfers) {
        cluster.finish(*transfer);
    }
    for (const Link *link : links) {
        cluster.transfer(*link, 8);
    }
    cluster.progress_until(
        [&] { return shim_is_settled(workers[0]) && shim_is_settled(workers[1]); });
    cluster.require_lane(*links[0]);
    cluster.require_lane(*links[1]);
}
