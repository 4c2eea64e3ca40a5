// How data crosses the lanes, by the interposer's counts and under loss.
#include "scenario.h"
#include "still_clock.h"

#include <algorithm>
#include <regex.h>

namespace
{

// The smallest put or get that the device carries out by itself.
constexpr size_t DIRECT_SIZE = 8 * KIB + 1;
constexpr size_t SEND_QUEUE_DEPTH = 64;

// Starts `count` puts that fill the remote region from `sent`, and then a flush.
void start_batch(std::deque<Op> &ops, const Remote &remote, const Buffer &sent, size_t count)
{
    const size_t size = sent.size() / count;
    for (size_t i = 0; i < count; ++i) {
        ops.emplace_back().put(remote, i * size, {sent.bytes() + i * size, size});
    }
    ops.emplace_back().flush(remote.endpoint);
}

void check_batch_of_writes(Rank &rank, size_t count)
{
    const Region region(rank, Backing::REGISTERED, count * DIRECT_SIZE);
    const Remote remote = rank.share(region);
    if (rank.is(0)) {
        const Buffer sent(region.size, TAG);
        std::deque<Op> ops;
        start_batch(ops, remote, sent, count);
        all_succeed(ops);
        CHECK(observe().writes >= count);
    }
    rank.barrier();
    region.check(rank.is(0) ? BLANK : TAG);
}

// Beside a payload, the lane reads a word here and there for its own purposes.
void check_moved_once(uint64_t moved, size_t size, Where where = Where())
{
    check(moved >= size, "the whole payload went by RDMA", where);
    check_below(moved, size + KIB, "the bytes moved", where);
}

bool matches(const std::string &text, const char *pattern)
{
    regex_t compiled;
    CHECK(regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) == 0);
    const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
    regfree(&compiled);
    return found;
}

uint64_t dropped_by_netem()
{
    const std::string statistics = run("tc -statistics qdisc show dev eth1");
    const std::string word = "(dropped ";
    check_contains(statistics, word);
    return std::stoull(statistics.substr(statistics.find(word) + word.size()));
}

} // namespace

CASE(large_puts_and_gets_are_rdma, Options().on(RC))
{
    for (const Backing backing : BOTH_BACKINGS) {
        for (const size_t size : {DIRECT_SIZE, MIB}) {
            note(std::to_string(size) + " bytes, " + name_of(backing));
            const Region region(rank, backing, size);
            const Remote remote = rank.share(region);
            const Buffer sent(size, size);
            const Buffer fetched(size);
            const interposer_report_t before = observe();
            Op().put(remote, 0, sent).succeeds();
            Op().flush(rank.peer()).succeeds();
            Op().get(remote, 0, fetched).succeeds();
            fetched.check(size);
            rank.barrier();
            region.check(size);
            check_moved_once(observe().write_bytes - before.write_bytes, size);
            check_moved_once(observe().read_bytes - before.read_bytes, size);
        }
    }
}

CASE(large_messages_are_rdma, Options().on(RC))
{
    // No lane sends more than 256 KiB eagerly.
    for (const size_t size : {256 * KIB + 1, LARGE}) {
        const uint64_t before = rdma_bytes();
        rank.barrier();
        rank.is(0) ? send_checked(rank.peer(), size, TAG) : recv_checked(rank, size, TAG);
        rank.barrier();
        const uint64_t mine = rdma_bytes() - before;
        check_moved_once(mine + rank.exchange(mine), size);
    }
}

CASE(small_sends_are_inline_and_few_are_signalled, Options().on(RC))
{
    constexpr uint64_t ROUNDS = 100;
    const interposer_report_t before = observe();
    for (uint64_t round = 0; round < ROUNDS; ++round) {
        send_checked(rank.peer(), 8, round);
        recv_checked(rank, 8, round);
    }
    const interposer_report_t after = observe();
    // A rank that falls behind may join two rounds in one send.
    CHECK(after.inlined - before.inlined >= ROUNDS / 2);
    CHECK_BELOW(after.signalled - before.signalled, after.posted - before.posted);
}

// Several times around every ring, so a receive that never went back would stop it.
CASE(small_receives_are_posted_again_in_batches, Options().on(RDMA))
{
    constexpr uint64_t ROUNDS = 200;
    uint64_t rounds_with_posts = 0;
    for (uint64_t round = 0; round < ROUNDS; ++round) {
        const uint64_t before = observe().receives_posted;
        if (rank.is(0)) {
            send_checked(rank.peer(), 8, round);
        }
        recv_checked(rank, 8, round);
        if (rank.is(1)) {
            send_checked(rank.peer(), 8, round);
        }
        rounds_with_posts += observe().receives_posted != before;
    }
    CHECK_BELOW(rounds_with_posts, ROUNDS / 2);
}

// A burst ends at a pause, or when the service thread steps in. A slow machine would cause both, so
// the sends are made with the clock stopped, and inside a callback, which keeps that thread out.
CASE(burst_takes_fewer_doorbells_than_messages, Options().on(RDMA))
{
    constexpr uint64_t COUNT = 200;
    if (rank.is(1)) {
        for (uint64_t i = 0; i < COUNT; ++i) {
            recv_checked(rank, 8, i);
        }
        return;
    }

    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = &rank.peer();
    param.cb.recv = [](void *, ucs_status_t, const ucp_tag_recv_info_t *, void *endpoint) {
        const StillClock still;
        const uint64_t start = observe().doorbells;
        for (uint64_t i = 0; i < COUNT; ++i) {
            const Buffer buffer(8, i);
            CHECK(!Op().send(*static_cast<Endpoint *>(endpoint), buffer, i).has_request());
            sleep_for(100us);
        }
        // Only the first leaves by itself. Once this returns, the service thread may send the rest.
        CHECK_BELOW(observe().doorbells - start, 2);
    };
    void *trigger = ucp_tag_recv_nbx(rank.worker, nullptr, 0, COUNT, EXACT, &param);
    const uint64_t before = observe().doorbells;
    ucp_request_cancel(rank.worker, trigger);
    ucp_request_free(trigger);

    Op().flush(rank.peer()).succeeds();
    CHECK(observe().doorbells > before);
    CHECK_BELOW(observe().doorbells - before, COUNT / 2);
}

CASE(repeated_buffer_is_registered_once, Options().on(RC))
{
    const Buffer buffer(MIB);
    const uint64_t before = observe().registrations;
    for (uint64_t round = 0; round < 5; ++round) {
        if (rank.is(0)) {
            buffer.fill(round);
            Op().send(rank.peer(), buffer, TAG).succeeds();
        } else {
            Op().recv(rank, buffer, TAG).receives(TAG, buffer.size());
            buffer.check(round);
        }
        CHECK_EQ(observe().registrations - before, 1);
    }
}

CASE(queue_pairs_spread_over_a_bond, scenario())
{
    imitate("mlx5_roce_bond");
    std::deque<Node> nodes;
    for (int peer = 0; peer < 4; ++peer) {
        CHECK(add_peer(rank, nodes) == "rc");
    }
    const interposer_report_t seen = observe();
    CHECK(rank.is(1) || (seen.lag_port[1] > 0 && seen.lag_port[2] > 0));
    rank.part();
}

CASE(batch_of_512_writes, Options().on(RC))
{
    check_batch_of_writes(rank, 512);
}

CASE(batch_of_ten_times_the_queue_depth, Options().on(RC))
{
    check_batch_of_writes(rank, 10 * SEND_QUEUE_DEPTH + 1);
}

CASE(wrong_remote_key_is_reported_as_that, Options().on(RC).logs())
{
    constexpr size_t COUNT = 512;
    const Region region(rank, Backing::REGISTERED, COUNT * DIRECT_SIZE);
    const Remote remote = rank.share(region);
    if (rank.is(0)) {
        const Buffer sent(region.size, TAG);
        std::deque<Op> ops;
        inject("bad_rkey:10");
        start_batch(ops, remote, sent, COUNT);
        all_succeed(ops);
        CHECK_EQ(observe().faults_fired, 1);

        const std::string log = rank.take_log();
        check_one_line(log, "warning", {"remote key", "RDMA write", "rxe0"});
        CHECK(matches(log, "[1-9][0-9]* more requests were flushed"));
    }
    rank.barrier();
    region.check(rank.is(0) ? BLANK : TAG);
    check_silent(rank);
}

CASE(ud_loses_nothing_on_a_lossy_link, scenario().set("TLS", "ud").set("FAILOVER", "off"))
{
    constexpr size_t COUNT = 300;
    // With this limit, every drop is a random loss and none an overflow.
    change_network("tc qdisc add dev eth1 root netem limit 100000 loss 10% duplicate 5% "
                   "delay 2ms reorder 25%");
    dial_and_check(rank, "ud");

    const auto size_of = [](size_t i) { return i * 131 % (10 * KIB); };
    const Region region(rank, Backing::REGISTERED, 256 * KIB);
    const Region counter(rank, Backing::REGISTERED, 8);
    counter.store<uint64_t>(0, 0);
    const Remote remote = rank.share(region);
    const Remote remote_counter = rank.share(counter);
    std::deque<Buffer> sent;
    std::deque<Op> ops;
    uint64_t one = 1;
    for (size_t i = 0; i < COUNT; ++i) {
        ops.emplace_back().send(rank.peer(), sent.emplace_back(size_of(i), i), i);
        ops.emplace_back().atomic(remote_counter, 0, UCP_ATOMIC_OP_ADD, Data::of(one));
    }
    start_batch(ops, remote, sent.emplace_back(region.size, TAG), 16);
    for (size_t i = 0; i < COUNT; ++i) {
        const Buffer received(size_of(i));
        Op().recv(rank, received, 0, ANY).receives(i, size_of(i));
        received.check(i);
    }
    all_succeed(ops);
    const Buffer fetched(region.size);
    Op().get(remote, 0, fetched).succeeds();
    fetched.check(TAG);
    rank.barrier();

    region.check(TAG);
    CHECK_EQ(counter.load<uint64_t>(0), COUNT);
    CHECK(!rank.has_message(0, ANY));
    // Each rank has sent more than a thousand packets.
    CHECK(dropped_by_netem() > 50);
}
