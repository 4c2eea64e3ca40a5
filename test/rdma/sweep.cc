// Each call of verbs and rdma_cm fails in turn, during set-up and a short transfer.
#include "scenario.h"

#include <cstdlib>
#include <dirent.h>

namespace
{

// Without LANEWAY_TEST_FULL_SWEEP, this many calls of each rank fail, evenly spread.
constexpr unsigned SAMPLES = 64;

struct Holdings {
    uint64_t descriptors;
    uint64_t queue_pairs;
    uint64_t shared_queues;
    uint64_t registrations;
};

Holdings holdings()
{
    const interposer_report_t seen = observe();
    Holdings held = {0, seen.rc_alive + seen.ud_alive, seen.srq_alive,
                     seen.registrations - seen.deregistrations};
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder != nullptr);
    while (readdir(folder) != nullptr) {
        ++held.descriptors;
    }
    closedir(folder);
    return held;
}

// A node's whole life, in which a rendezvous goes from rank 0 to rank 1. Returns the lane that
// delivered it, or "" if the send ended in an error.
std::string live_once(Rank &rank)
{
    const Buffer buffer(64 * KIB, rank.is(0) ? TAG : BLANK);
    rank.meet();
    Op op;
    const bool sent = rank.is(0) && op.send(rank.peer(), buffer, TAG).wait() == UCS_OK;
    if (rank.is(1)) {
        op.recv(rank, buffer, TAG);
    }
    const bool delivered = rank.exchange(sent ? 1 : 0) == 1 || sent;

    std::string lane;
    if (delivered) {
        op.succeeds();
        buffer.check(TAG);
        // No flush: the fault may be yet to come, and may end the peer.
        for (const Path &path : rank.peer().paths()) {
            lane = path.state == LANEWAY_LANE_ACTIVE ? path.lane : lane;
        }
    } else if (rank.is(1)) {
        if (!op.done()) {
            op.cancel();
        }
        op.wait();
        buffer.check_guards();
    } else {
        char cause[256] = "";
        CHECK(UCS_STATUS_IS_ERR(laneway_ep_error(rank.peer().handle, cause, sizeof(cause))));
        CHECK(cause[0] != '\0');
    }
    rank.barrier();
    rank.destroy();
    rank.endpoints.clear();
    return lane;
}

void sweep(Rank &rank, const std::string &lane)
{
    set_setting("TLS", lane + ",tcp");
    CHECK(live_once(rank) == lane);
    const Holdings before = holdings();
    const uint64_t my_calls = observe().setup_calls;
    const uint64_t their_calls = rank.exchange(my_calls);

    for (const int victim : {0, 1}) {
        const uint64_t calls = rank.is(victim) ? my_calls : their_calls;
        const bool in_full = getenv("LANEWAY_TEST_FULL_SWEEP") != nullptr;
        const uint64_t stride = in_full ? 1 : calls / rank.repeats(SAMPLES) + 1;
        // From the end, where the calls of the connection are.
        for (uint64_t skipped = 0; skipped < calls; skipped += stride) {
            const std::string fault = "any:" + std::to_string(calls - skipped);
            note(fault + " of " + std::to_string(calls) + " at rank " + std::to_string(victim));
            inject(rank.is(victim) ? fault : "");
            live_once(rank);
            const Holdings after = holdings();
            CHECK_EQ(after.descriptors, before.descriptors);
            CHECK_EQ(after.queue_pairs, 0);
            CHECK_EQ(after.shared_queues, 0);
            CHECK_EQ(after.registrations, 0);
        }
    }
    inject("");
    CHECK(observe().faults_fired > 0);
    CHECK(live_once(rank) == lane);
}

Options sweeping(unsigned traits)
{
    return scenario(traits).set("RNDV_THRESH", "32K").within(100s).logs();
}

} // namespace

CASE(sweep_of_failing_calls, sweeping(RDMA))
{
    sweep(rank, rank.lane.active);
}

CASE(sweep_of_failing_calls_with_rdma_cm, sweeping(OPEN_CHOICE))
{
    imitate("iwarp");
    sweep(rank, "rc_nosrq");
}
