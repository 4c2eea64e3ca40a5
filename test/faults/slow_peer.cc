// A peer that is alive but makes no call, or cannot run at all.
#include "call_counts.h"
#include "harness/case.h"
#include "harness/process.h"

#include <csignal>
#include <thread>

namespace
{

constexpr ucp_tag_t TAG = 1;

// Three times the timeout.
constexpr Clock::duration ABSENCE = 1500ms;

Options impatient()
{
    return Options().on(FAULTS).set("PEER_TIMEOUT", "500ms");
}

// Work in every protocol, with more bytes than the buffers of any lane hold.
class Backlog
{
  public:
    explicit Backlog(Rank &rank)
        : rank_(rank), region_(rank, Backing::REGISTERED, 8 * LARGE), remote_(rank.share(region_)),
          small_(SMALL_SIZE, TAG), large_(region_.size, TAG)
    {
    }
    void start()
    {
        ops_.emplace_back().send_sync(rank_.peer(), small_, TAG);
        for (unsigned i = 1; i < SMALL_COUNT; ++i) {
            ops_.emplace_back().send(rank_.peer(), small_, TAG);
        }
        ops_.emplace_back().send(rank_.peer(), large_, TAG);
        ops_.emplace_back().put(remote_, 0, large_);
        ops_.emplace_back().flush(rank_.peer());
    }
    // Both ranks must have started theirs.
    void finish()
    {
        for (unsigned i = 0; i < SMALL_COUNT; ++i) {
            recv_checked(rank_, SMALL_SIZE, TAG);
        }
        recv_checked(rank_, large_.size(), TAG);
        all_succeed(ops_);
        rank_.barrier();
        region_.check(TAG);
    }

  private:
    static constexpr unsigned SMALL_COUNT = 3000;
    static constexpr size_t SMALL_SIZE = 4 * KIB;

    Rank &rank_;
    Region region_;
    Remote remote_;
    Buffer small_;
    Buffer large_;
    std::deque<Op> ops_;
};

// Rank 0 keeps rank 1 stopped while `work` waits for it.
template <typename Work> void stop_the_other_during(Rank &rank, pid_t other, Work work)
{
    rank.await_signal();
    stop(other);
    work();
    rank.progress_for(ABSENCE);
    CHECK_OK(rank.peer().failure);
    CHECK(kill(other, SIGCONT) == 0);
    rank.signal();
}

} // namespace

// Nothing yet shows that it is the peer who holds the connection, so the wait earns one warning.
CASE(stopped_before_the_first_contact, impatient().from(Start::MET).logs())
{
    const pid_t other = other_pid(rank);
    if (rank.is(0)) {
        const Buffer sent(100, TAG);
        Op send;
        stop_the_other_during(rank, other, [&] { send.send_sync(rank.peer(), sent, TAG); });
        send.succeeds();
        const std::string log = rank.take_log();
        check_contains(log, "it may be stopped");
        CHECK(log.find('\n') == log.size() - 1);
    } else {
        rank.signal();
        rank.await_signal();
        recv_checked(rank, 100, TAG);
        CHECK(rank.take_log().empty());
    }
}

// The stopped rank has work outstanding too, and must not blame its own pause on the other.
CASE(stopped_with_full_buffers, impatient())
{
    const pid_t other = other_pid(rank);
    Backlog backlog(rank);
    if (rank.is(0)) {
        stop_the_other_during(rank, other, [&] { backlog.start(); });
    } else {
        backlog.start();
        rank.signal();
        rank.progress_until([&] { return rank.take_signal(); });
    }
    backlog.finish();
}

CASE(makes_no_call_for_longer_than_the_timeout, impatient().from(Start::MET))
{
    Backlog backlog(rank);
    if (rank.is(0)) {
        rank.await_signal();
        backlog.start();
        rank.progress_for(ABSENCE);
        CHECK_OK(rank.peer().failure);
        rank.signal();
    } else {
        rank.signal();
        rank.await_signal();
        backlog.start();
    }
    backlog.finish();
}

CASE(rma_finishes_while_the_target_computes, Options().on(FAULTS).from(Start::MET))
{
    for (const Backing backing : BOTH_BACKINGS) {
        const Region data(rank, backing, LARGE);
        const Region flag(rank, backing, 8);
        flag.store<uint64_t>(0, 0);
        const Remote remote_data = rank.share(data);
        const Remote remote_flag = rank.share(flag);
        if (rank.is(1)) {
            // No UCP call from the signal until the origin says that it has finished.
            rank.signal();
            for (Patience patience; flag.load<uint64_t>(0) == 0;) {
                patience.pause(true);
            }
            data.check(1);
            rank.await_signal();
        } else {
            rank.await_signal();
            const Buffer local(LARGE, 1);
            Op().put(remote_data, 0, local).succeeds();
            Op().flush(rank.peer()).succeeds();
            local.fill(BLANK);
            Op().get(remote_data, 0, local).succeeds();
            local.check(1);
            uint64_t word = 1;
            Op().atomic(remote_flag, 0, UCP_ATOMIC_OP_SWAP, Data::of(word), &word).succeeds();
            CHECK_EQ(word, 0);
            rank.signal();
        }
        rank.barrier();
    }
}

// A get is one write, so no later one rings in its place.
CASE(sleeping_peer_is_rung_again_if_its_doorbell_fails, Options().on(FAULTS | DIRECT))
{
    const Region region(rank, Backing::REGISTERED, KIB);
    fill_pattern(region.bytes, region.size, 1);
    const Remote remote = rank.share(region);
    rank.barrier();
    if (rank.is(1)) {
        rank.await_signal();
        return;
    }
    // The doorbell is rung only once the peer's service thread has gone to sleep.
    do {
        std::this_thread::sleep_for(20ms);
        const Buffer copy(KIB);
        fail_next_send(1);
        Op().get(remote, 0, copy).succeeds();
        copy.check(1);
    } while (fail_next_send(0) != 0);
    rank.signal();
}
