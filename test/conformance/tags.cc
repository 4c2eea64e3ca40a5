// Tagged messages: delivery at every size, matching, probing, cancelling and truncation.
#include "harness/case.h"

namespace
{

constexpr ucp_tag_t TAG = 0xfedcba9876543210;

enum class Arrival {
    EXPECTED,  // The receive is posted first.
    UNEXPECTED // The message is there first.
};

// Sends `size` bytes from rank `from` into a buffer of `room` bytes, and checks what both see.
void transfer(Rank &rank, int from, Arrival arrival, size_t size, size_t room)
{
    note(std::to_string(size) + " bytes into " + std::to_string(room) + ", from rank " +
         std::to_string(from) + (arrival == Arrival::EXPECTED ? ", expected" : ", unexpected"));
    const bool sends = rank.is(from);
    const bool receives = rank.is(1 - from);
    const Buffer sent(sends ? size : 0, size);
    const Buffer received(receives ? room : 0);
    Op send;
    Op recv;

    if (receives && arrival == Arrival::EXPECTED) {
        CHECK(!recv.recv(rank, received, TAG).done());
    }
    rank.barrier();
    if (sends && send.send(rank.peer(), sent, TAG).done()) {
        sent.fill(BLANK);
    }
    if (receives && arrival == Arrival::UNEXPECTED) {
        rank.await_message(TAG);
        recv.recv(rank, received, TAG);
    }
    if (sends) {
        send.succeeds();
        sent.fill(BLANK);
    }
    if (receives && size <= room) {
        recv.receives(TAG, size);
        received.check_start(size, size);
    } else if (receives) {
        recv.fails(UCS_ERR_MESSAGE_TRUNCATED);
        CHECK_EQ(recv.info.sender_tag, TAG);
        CHECK_EQ(recv.info.length, size);
        received.check_guards();
    }
}

void transfer_all(Rank &rank, Arrival arrival, const std::vector<size_t> &sizes)
{
    for (const size_t size : sizes) {
        transfer(rank, 0, arrival, size, size);
        transfer(rank, 1, arrival, size, size + 100);
    }
}

void transfer_both_ways(Rank &rank, const std::vector<size_t> &sizes)
{
    transfer_all(rank, Arrival::EXPECTED, sizes);
    transfer_all(rank, Arrival::UNEXPECTED, sizes);
}

// Messages that rank 0 has started, the nth with seed n.
class Outbox
{
  public:
    explicit Outbox(Rank &rank) : rank_(rank)
    {
    }
    void send(size_t size, ucp_tag_t tag)
    {
        if (rank_.is(0)) {
            const size_t seed = buffers_.size();
            ops_.emplace_back().send(rank_.peer(), buffers_.emplace_back(size, seed), tag);
        }
    }
    void finish(Where where = Where())
    {
        all_succeed(ops_, where);
    }

  private:
    Rank &rank_;
    std::deque<Buffer> buffers_;
    std::deque<Op> ops_;
};

// The sizes from the largest down and up again, so that small messages could overtake large ones.
std::vector<size_t> down_and_up(const std::vector<size_t> &sizes)
{
    std::vector<size_t> mixed(sizes.rbegin(), sizes.rend());
    mixed.insert(mixed.end(), sizes.begin(), sizes.end());
    return mixed;
}

void check_order(Rank &rank, Arrival arrival)
{
    const std::vector<size_t> sizes = down_and_up(rank.sizes());
    std::deque<Buffer> received;
    std::deque<Op> recvs;
    const auto post_all = [&] {
        for (size_t i = 0; i < sizes.size(); ++i) {
            recvs.emplace_back().recv(rank, received.emplace_back(sizes[i]), TAG,
                                      i % 3 == 0 ? ANY : EXACT);
        }
    };

    if (rank.is(1) && arrival == Arrival::EXPECTED) {
        post_all();
    }
    rank.barrier();
    Outbox outbox(rank);
    for (const size_t size : sizes) {
        outbox.send(size, TAG);
    }
    outbox.send(0, TAG + 1);
    if (rank.is(1)) {
        recv_checked(rank, 0, TAG + 1);
        if (arrival == Arrival::UNEXPECTED) {
            post_all();
        }
        for (size_t i = 0; i < sizes.size(); ++i) {
            recvs[i].receives(TAG, sizes[i]);
            received[i].check(i);
        }
    }
    outbox.finish();
}

// Both ranks start `count` sends and as many receives before they wait for any.
void check_many_in_flight(Rank &rank, size_t count)
{
    const auto size_of = [](size_t i) {
        return i % 101 == 0 ? 300 * KIB + i : i % 7 == 0 ? i * 37 % (40 * KIB) : i % 200;
    };
    std::deque<Buffer> sent;
    std::deque<Buffer> received;
    std::deque<Op> sends;
    std::deque<Op> recvs;
    for (size_t i = 0; i < count; ++i) {
        sends.emplace_back().send(rank.peer(), sent.emplace_back(size_of(i), i), i % 13);
    }
    for (size_t i = 0; i < count; ++i) {
        recvs.emplace_back().recv(rank, received.emplace_back(size_of(i)), i % 13);
    }
    for (size_t i = 0; i < count; ++i) {
        recvs[i].receives(i % 13, size_of(i));
        received[i].check(i);
    }
    all_succeed(sends);
}

} // namespace

CASE(tag_expected, Options())
{
    transfer_all(rank, Arrival::EXPECTED, rank.sizes());
}

CASE(tag_unexpected, Options())
{
    transfer_all(rank, Arrival::UNEXPECTED, rank.sizes());
}

CASE(tag_with_rendezvous_for_everything, Options().set("RNDV_THRESH", "0"))
{
    transfer_both_ways(rank, rank.sizes());
}

CASE(tag_with_rendezvous_off, Options().set("RNDV_THRESH", "inf"))
{
    transfer_both_ways(rank, rank.sizes());
}

CASE(tag_truncation, Options())
{
    for (const size_t size : rank.sizes()) {
        if (size == 0) {
            continue;
        }
        for (const size_t room : {size_t{0}, size / 2, size - 1}) {
            transfer(rank, 0, Arrival::EXPECTED, size, room);
            transfer(rank, 0, Arrival::UNEXPECTED, size, room);
        }
    }
    rank.check_traffic();
}

CASE(tag_sync_waits_for_the_match, Options())
{
    for (const size_t size : rank.sizes()) {
        note(std::to_string(size) + " bytes");
        const Buffer sent(size, TAG);
        Op send;
        if (rank.is(0)) {
            send.send_sync(rank.peer(), sent, TAG);
        }
        if (rank.is(1)) {
            rank.await_message(TAG);
        }
        rank.barrier();
        if (rank.is(0)) {
            rank.progress_for(3ms);
            CHECK(!send.done());
        }
        rank.barrier();
        if (rank.is(1)) {
            recv_checked(rank, size, TAG);
        }
        if (rank.is(0)) {
            send.succeeds();
        }
    }
}

CASE(tag_sync_to_a_posted_receive, Options())
{
    for (const size_t size : rank.sizes()) {
        const Buffer sent(size, size);
        const Buffer received(size);
        const Buffer too_small(size / 2);
        Op recv;
        Op truncated;
        recv.recv(rank, received, TAG);
        truncated.recv(rank, too_small, TAG);
        rank.barrier();
        Op().send_sync(rank.peer(), sent, TAG).succeeds();
        Op().send_sync(rank.peer(), sent, TAG).succeeds();
        recv.receives(TAG, size);
        received.check(size);
        truncated.fails(size == 0 ? UCS_OK : UCS_ERR_MESSAGE_TRUNCATED);
    }
}

CASE(tag_order_across_protocols_expected, Options())
{
    check_order(rank, Arrival::EXPECTED);
}

CASE(tag_order_across_protocols_unexpected, Options())
{
    check_order(rank, Arrival::UNEXPECTED);
}

CASE(tag_masks_pick_the_oldest_message_that_fits, Options())
{
    const ucp_tag_t high = ucp_tag_t{1} << 63;
    const ucp_tag_t tags[] = {0x11, 0x21, 0x12, 0x22, high | 0x11, 0x11, 0x99};
    Outbox outbox(rank);
    for (const ucp_tag_t tag : tags) {
        outbox.send(16, tag);
    }
    if (rank.is(1)) {
        rank.await_message(0x99);
        const struct {
            ucp_tag_t tag;
            ucp_tag_t mask;
            size_t message;
        } steps[] = {{0xf2, 0x0f, 2},  {EXACT, high, 4}, {0x2f, 0xf0, 1}, {0x11, EXACT, 0},
                     {0x1234, ANY, 3}, {0x11, EXACT, 5}, {0, ANY, 6}};
        for (const auto &step : steps) {
            const Buffer received(16);
            Op().recv(rank, received, step.tag, step.mask).receives(tags[step.message], 16);
            received.check(step.message);
        }
        CHECK(!rank.has_message(0, ANY));
    }
    outbox.finish();
}

CASE(tag_message_picks_the_oldest_receive_that_fits, Options())
{
    const struct {
        ucp_tag_t tag;
        ucp_tag_t mask;
        size_t message;
    } posts[] = {
        {0x22, EXACT, 3}, {0x01, 0x0f, 0}, {0x11, EXACT, 1}, {0, ANY, 2}, {0x11, EXACT, 4}};
    const ucp_tag_t tags[] = {0x11, 0x11, 0x11, 0x22, 0x11};
    std::deque<Buffer> received;
    std::deque<Op> recvs;
    if (rank.is(1)) {
        for (const auto &post : posts) {
            recvs.emplace_back().recv(rank, received.emplace_back(16), post.tag, post.mask);
        }
    }
    rank.barrier();
    Outbox outbox(rank);
    for (const ucp_tag_t tag : tags) {
        outbox.send(16, tag);
    }
    for (size_t i = 0; i < recvs.size(); ++i) {
        recvs[i].receives(tags[posts[i].message], 16);
        received[i].check(posts[i].message);
    }
    outbox.finish();
}

CASE(tag_probe_and_receive_by_handle, Options())
{
    for (const size_t size : rank.sizes()) {
        note(std::to_string(size) + " bytes");
        Outbox outbox(rank);
        outbox.send(size, TAG);
        outbox.send(size + 1, TAG);
        outbox.send(size + 2, TAG);
        if (rank.is(1)) {
            ucp_tag_recv_info_t info{};
            ucp_tag_message_h message = nullptr;
            const auto probe = [&](int remove, size_t length) {
                rank.progress_until([&] {
                    message = ucp_tag_probe_nb(rank.worker, TAG ^ 0xff, ~0xffULL, remove, &info);
                    return message != nullptr;
                });
                CHECK_EQ(info.sender_tag, TAG);
                CHECK_EQ(info.length, length);
                return message;
            };
            probe(0, size);
            CHECK(!rank.has_message(TAG ^ 1));
            ucp_tag_message_h first = probe(1, size);

            // A removed message is hidden from later probes and receives.
            probe(0, size + 1);
            const Buffer second(size + 1);
            Op().recv(rank, second, TAG).receives(TAG, size + 1);
            second.check(1);

            const Buffer received(size);
            Op().recv_probed(rank, received, probe(1, size + 2)).fails(UCS_ERR_MESSAGE_TRUNCATED);
            received.check_guards();
            Op().recv_probed(rank, received, first).receives(TAG, size);
            received.check(0);
            CHECK(!rank.has_message(0, ANY));
        }
        outbox.finish();
        rank.barrier();
    }
}

CASE(tag_cancel_ends_an_unmatched_receive_at_once, Options())
{
    for (const ucp_tag_t mask : {EXACT, ANY}) {
        const Buffer abandoned(8);
        const Buffer received(8);
        Op cancelled;
        Op kept;
        cancelled.recv(rank, abandoned, TAG, mask);
        kept.recv(rank, received, TAG, mask);
        cancelled.cancel();
        CHECK(cancelled.done());
        cancelled.cancel();
        cancelled.fails(UCS_ERR_CANCELED);

        rank.barrier();
        send_checked(rank.peer(), 8, TAG);
        kept.receives(TAG, 8);
        received.check(TAG);
        abandoned.check(BLANK);
    }
}

CASE(tag_cancel_leaves_sends_and_matched_receives_alone, Options())
{
    for (const size_t size : {size_t{8}, LARGE}) {
        const Buffer sent(size, 1);
        const Buffer received(size);
        Op send;
        send.send_sync(rank.peer(), sent, TAG).cancel();
        rank.await_message(TAG);
        rank.barrier();

        Op recv(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        recv.recv(rank, received, TAG).cancel();
        recv.receives(TAG, size);
        received.check(1);
        send.succeeds();
    }
}

CASE(tag_many_in_flight_both_ways, Options())
{
    check_many_in_flight(rank, rank.repeats(4000));
}

CASE(tag_many_in_flight_past_the_budget, Options().set("UNEXPECTED_BUDGET", "1M"))
{
    check_many_in_flight(rank, 4000);
}

// The receiver wants the last message first, so the budget must not hold it back.
CASE(tag_match_behind_a_spent_budget, Options().set("UNEXPECTED_BUDGET", "1M"))
{
    constexpr size_t COUNT = 1000;
    constexpr size_t SIZE = 4 * KIB;
    Outbox outbox(rank);
    for (size_t i = 0; i < COUNT; ++i) {
        outbox.send(SIZE, i);
    }
    if (rank.is(1)) {
        for (size_t i = COUNT; i-- > 0;) {
            recv_checked(rank, SIZE, i);
        }
    }
    outbox.finish();
}
