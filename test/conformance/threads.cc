// The thread modes of a worker.
#include "harness/case.h"
#include "harness/listening.h"
#include "sleeper.h"

#include <condition_variable>
#include <mutex>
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

constexpr unsigned THREADS = 4;

// Where a rank's threads wait for each other, outside the library. The last to come runs `action`.
class Gate
{
  public:
    void pass(const std::function<void()> &action)
    {
        std::unique_lock<std::mutex> lock(mutex_);
        const unsigned opening = arrivals_++ / THREADS;
        if (arrivals_ % THREADS == 0) {
            action();
            opened_.notify_all();
        }
        opened_.wait(lock, [&] { return arrivals_ / THREADS > opening; });
    }

  private:
    std::mutex mutex_;
    std::condition_variable opened_;
    unsigned arrivals_ = 0;
};

// One of the threads that use every part of a shared worker, and sleep when they have to wait.
class Member
{
  public:
    // In each rank's region.
    static constexpr size_t ADDED = 0;
    static constexpr size_t SERVED = 8;
    static constexpr size_t SLOTS = 64;
    static constexpr size_t SLOT_SIZE = 20 * KIB;

    Member(Rank &rank, const Remote &remote, unsigned number)
        : rank_(rank), remote_(remote), number_(number), stream_(rank.connect(rank.peer_address)),
          inbox_(rank, number)
    {
    }

    void play(uint64_t round)
    {
        trade_tags_on_a_new_endpoint(round);
        put_and_get(round);

        uint64_t one = 1;
        uint64_t word = 0;
        finish(Op().atomic(remote_, ADDED, UCP_ATOMIC_OP_ADD, Data::of(one), &word));

        finish(inbox_.send(rank_.peer()));
        finish(send_word(stream_, round));
        wait_until(rank_, [&] { return inbox_.count > round; });
        finish(receive_word(stream_, word));
        CHECK_EQ(word, round);
    }

    // No thread of either rank progresses here, so only the service thread can apply the atomics.
    void leave_it_to_the_service_thread(Gate &gate, const Region &region)
    {
        gate.pass([&] {
            if (rank_.lane.has(PAIR)) {
                rank_.signal();
                rank_.await_signal();
            }
        });
        uint64_t one = 1;
        uint64_t old = 0;
        Op add;
        add.atomic(remote_, SERVED, UCP_ATOMIC_OP_ADD, Data::of(one), &old);
        ++pauses_;
        idle_until([&] { return region.load<uint64_t>(SERVED) >= pauses_ * THREADS; });
        finish(add);
    }

  private:
    void trade_tags_on_a_new_endpoint(uint64_t round)
    {
        const size_t sizes[] = {8, 3000, 0, 70 * KIB, 200, 300 * KIB, 16};
        const size_t size = sizes[(round + number_) % std::size(sizes)];
        const Buffer sent(size, round);
        const Buffer received(size);
        Endpoint endpoint;
        Op send;
        Op receive;
        CHECK_OK(rank_.try_connect(rank_.peer_address.data(), &endpoint));
        send.send(endpoint, sent, number_);
        finish(receive.recv(rank_, received, number_));
        CHECK_EQ(receive.info.length, size);
        received.check(round);
        finish(send);
        finish(Op().close(endpoint));
    }

    void put_and_get(uint64_t round)
    {
        const size_t size = round % 3 == 0 ? SLOT_SIZE : 24;
        const size_t offset = SLOTS + number_ * SLOT_SIZE;
        const Buffer written(size, round);
        const Buffer read(size);
        finish(Op().put(remote_, offset, written));
        finish(round % 2 == 0 ? Op().flush(rank_.peer()) : Op().flush(rank_));
        finish(Op().get(remote_, offset, read));
        read.check(round);
    }

    void finish(Op &op) const
    {
        wait_until(rank_, [&] { return op.done(); });
        op.succeeds();
    }

    void finish(ucs_status_ptr_t operation) const
    {
        wait_until(rank_, [&] { return is_over(operation); });
        CHECK_OK(wait_for(rank_, operation));
    }

    Rank &rank_;
    const Remote &remote_;
    unsigned number_;
    Endpoint &stream_;
    Inbox inbox_;
    uint64_t pauses_ = 0;
};

} // namespace

CASE(threads_modes_are_reported, Options().on(BASELINE).from(Start::CLOSED))
{
    const std::pair<ucs_thread_mode_t, std::string> modes[] = {
        {UCS_THREAD_MODE_SINGLE, "single"},
        {UCS_THREAD_MODE_SERIALIZED, "serialized"},
        {UCS_THREAD_MODE_MULTI, "multi"}};
    for (const auto &[mode, name] : modes) {
        Node node;
        node.open(mode);
        CHECK(mode_of(node) == mode);
        Op().flush(node.connect(node.address())).succeeds();

        char text[8 * KIB] = {};
        FILE *stream = fmemopen(text, sizeof(text) - 1, "w");
        ucp_worker_print_info(node.worker, stream);
        CHECK(fclose(stream) == 0);
        check_contains(text, "thread mode: " + name + "\n");
        check_contains(text, "endpoints: 1\n");
        check_contains(text, "device: shm/memory, usable");
        check_contains(text, " on self/memory");
    }
}

CASE(threads_use_everything_beside_the_service_thread,
     Options().threads(UCS_THREAD_MODE_MULTI).within(120s))
{
    constexpr unsigned ROUNDS_PER_PAUSE = 5;
    const uint64_t rounds = rank.lane.slowdown == 1 ? 200 : 2 * ROUNDS_PER_PAUSE;
    const Region region(rank, Backing::REGISTERED, Member::SLOTS + THREADS * Member::SLOT_SIZE);
    region.store<uint64_t>(Member::ADDED, 0);
    region.store<uint64_t>(Member::SERVED, 0);
    const Remote remote = rank.share(region);
    std::deque<Member> members;
    for (unsigned i = 0; i < THREADS; ++i) {
        members.emplace_back(rank, remote, i);
    }
    rank.barrier();

    Gate gate;
    std::vector<std::thread> threads;
    threads.reserve(THREADS);
    for (Member &member : members) {
        threads.emplace_back([&] {
            mark_user_thread();
            for (uint64_t round = 0; round < rounds; ++round) {
                member.play(round);
                if ((round + 1) % ROUNDS_PER_PAUSE == 0) {
                    member.leave_it_to_the_service_thread(gate, region);
                }
            }
        });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    rank.barrier();
    CHECK_EQ(region.load<uint64_t>(Member::ADDED), THREADS * rounds);
    CHECK_EQ(region.load<uint64_t>(Member::SERVED), THREADS * rounds / ROUNDS_PER_PAUSE);
}

// The listener's worker goes on taking requests while other threads accept them on their own.
CASE(threads_accept_on_their_own_workers, Options().on(FAULTS).from(Start::CLOSED))
{
    const ucp_worker_params_t plain{};
    rank.open();

    constexpr uint64_t WORD = 0x5eed;
    Service service(rank);
    std::vector<std::thread> threads;
    std::atomic<unsigned> finished{0};
    for (unsigned i = 0; i < THREADS; ++i) {
        ucp_conn_request_h request = service.listener ? service.listener->next() : nullptr;
        threads.emplace_back([&, request] {
            mark_user_thread();
            Node node;
            CHECK_OK(ucp_worker_create(rank.context, &plain, &node.worker));
            Endpoint &endpoint = create(node, request != nullptr ? accept_params(request)
                                                                 : call_params(service.address));
            uint64_t word = request != nullptr ? 0 : WORD;
            ucs_status_ptr_t transfer =
                request != nullptr ? receive_word(endpoint, word) : send_word(endpoint, word);
            wait_until(node, [&] { return is_over(transfer); });
            CHECK_OK(wait_for(node, transfer));
            CHECK_EQ(word, WORD);
            // The server leaves first, and only once it has the word.
            wait_until(node, [&] { return request != nullptr || endpoint.failures == 1; });
            node.destroy();
            ++finished;
        });
    }
    rank.progress_until([&] { return finished == THREADS; });
    for (std::thread &thread : threads) {
        thread.join();
    }
}

CASE(threads_share_a_multi_worker, Options().threads(UCS_THREAD_MODE_MULTI))
{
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
    CHECK(mode_of(rank) == UCS_THREAD_MODE_SERIALIZED);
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

// Testing a request takes no lock, so it may read only what the status has published.
CASE(threads_test_a_receive_that_another_completes,
     Options().on(BASELINE).threads(UCS_THREAD_MODE_MULTI))
{
    const ucp_request_param_t param{};
    void *receive = ucp_tag_recv_nbx(rank.worker, nullptr, 0, 7, EXACT, &param);
    rank.barrier();
    std::atomic<bool> seen{false};
    std::thread tester([&] {
        ucp_tag_recv_info_t info{};
        idle_until([&] { return ucp_tag_recv_request_test(receive, &info) != UCS_INPROGRESS; });
        CHECK_EQ(info.sender_tag, 7);
        seen = true;
    });
    send_checked(rank.peer(), 0, 7);
    rank.progress_until([&] { return seen.load(); });
    tester.join();
    ucp_request_free(receive);
}
