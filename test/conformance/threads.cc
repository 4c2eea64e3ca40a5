// The thread modes of a worker.
#include "harness/case.h"

#include <thread>

namespace
{

ucs_thread_mode_t mode_of(const Node &node)
{
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE;
    CHECK_OK(ucp_worker_query(node.worker, &attr));
    return attr.thread_mode;
}

// Trades messages with the thread of the same number on the other rank, and counts at its target.
void trade(Rank &rank, const Remote &counter, ucp_tag_t thread, unsigned rounds)
{
    mark_user_thread();
    const size_t sizes[] = {8, 3000, 0, 70 * KIB, 200, 600 * KIB};
    for (unsigned round = 0; round < rounds; ++round) {
        const size_t size = sizes[(round + thread) % std::size(sizes)];
        const uint64_t seed = thread * rounds + round;
        const Buffer sent(size, seed);
        const Buffer received(size);
        uint64_t one = 1;
        uint64_t old = 0;
        Op send;
        Op add;
        send.send(rank.peer(), sent, thread);
        add.atomic(counter, 0, UCP_ATOMIC_OP_ADD, Data::of(one), &old);
        Op().recv(rank, received, thread).receives(thread, size);
        received.check(seed);
        send.succeeds();
        add.succeeds();
    }
}

} // namespace

CASE(threads_share_a_multi_worker, Options().threads(UCS_THREAD_MODE_MULTI))
{
    constexpr unsigned THREADS = 4;
    const unsigned rounds = rank.repeats(150);
    CHECK(mode_of(rank) == UCS_THREAD_MODE_MULTI);
    const Region region(rank, Backing::REGISTERED, 8);
    region.store<uint64_t>(0, 0);
    const Remote counter = rank.share(region);

    std::thread threads[THREADS];
    for (unsigned i = 0; i < THREADS; ++i) {
        threads[i] = std::thread([&, i] { trade(rank, counter, i, rounds); });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    rank.barrier();
    CHECK_EQ(region.load<uint64_t>(0), uint64_t{THREADS} * rounds);
}

CASE(threads_take_turns_on_a_serialized_worker, Options().threads(UCS_THREAD_MODE_SERIALIZED))
{
    constexpr unsigned TURNS = 6;
    constexpr unsigned ROUNDS = 6;
    CHECK(mode_of(rank) != UCS_THREAD_MODE_SINGLE);
    const Region region(rank, Backing::REGISTERED, 8);
    region.store<uint64_t>(0, 0);
    const Remote counter = rank.share(region);
    for (unsigned turn = 0; turn < TURNS; ++turn) {
        std::thread([&] { trade(rank, counter, turn, ROUNDS); }).join();
        // Long enough for the library's own thread to take a turn too.
        sleep_for(3ms);
    }
    rank.barrier();
    CHECK_EQ(region.load<uint64_t>(0), uint64_t{TURNS} * ROUNDS);
}
