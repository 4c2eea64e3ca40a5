// Streams.
#include "harness/case.h"
#include "harness/mailbox.h"
#include "harness/payload.h"

namespace
{

constexpr uint64_t SEED = 5;
constexpr uint32_t WAITALL = UCP_STREAM_RECV_FLAG_WAITALL;
constexpr uint32_t ANY_LENGTH = 0;

Data part_of(const Buffer &buffer, size_t offset, size_t length)
{
    return {buffer.bytes() + offset, std::min(length, buffer.size() - offset)};
}

void send_checked_stream(Endpoint &endpoint, size_t size, uint64_t seed)
{
    const Buffer buffer(size, seed);
    Op().stream_send(endpoint, buffer).succeeds();
    buffer.fill(BLANK);
}

void recv_checked_stream(Endpoint &endpoint, size_t size, uint64_t seed, Where where = Where())
{
    const Buffer buffer(size);
    Op(0, where).stream_recv(endpoint, buffer).receives(0, size, where);
    buffer.check(seed, where);
}

// On return, what rank 0 has streamed so far has arrived: a small tag follows it on the channel.
void await_arrival(Rank &rank)
{
    if (rank.is(0)) {
        send_checked(rank.peer(), 1, SEED);
    }
    if (rank.is(1)) {
        recv_checked(rank, 1, SEED);
    }
}

void transfer(Rank &rank, Payload &sent, Payload &received, size_t size, bool expected)
{
    Op send;
    Op recv;
    if (rank.is(1) && expected) {
        recv.stream_recv(rank.peer(), received.data());
    }
    rank.barrier();
    if (rank.is(0)) {
        send.stream_send(rank.peer(), sent.data()).succeeds();
        sent.check_intact();
    }
    await_arrival(rank);
    if (rank.is(1)) {
        if (!expected) {
            CHECK(!recv.stream_recv(rank.peer(), received.data()).has_request());
        }
        recv.receives(0, size);
        received.check(size);
    }
}

// Reads at most `most` bytes in one of the three ways, checks them, and returns their number.
size_t read_some(Rank &rank, size_t way, size_t offset, size_t most)
{
    if (way % 3 == 2) {
        size_t length = 0;
        void *data = nullptr;
        rank.progress_until([&] {
            data = ucp_stream_recv_data_nb(rank.peer().handle, &length);
            return data != nullptr;
        });
        CHECK(UCS_PTR_IS_PTR(data) && length > 0);
        check_pattern(data, length, SEED, offset);
        ucp_stream_data_release(rank.peer().handle, data);
        return length;
    }
    const Buffer buffer(most);
    Op recv;
    recv.stream_recv(rank.peer(), buffer, way % 3 == 0 ? WAITALL : ANY_LENGTH).succeeds();
    CHECK(way % 3 == 0 ? recv.info.length == most : recv.info.length > 0);
    check_pattern(buffer.bytes(), recv.info.length, SEED, offset);
    buffer.check_guards();
    return recv.info.length;
}

} // namespace

CASE(stream_at_every_size, Options())
{
    for (const size_t size : rank.sizes()) {
        for (const bool expected : {true, false}) {
            note(std::to_string(size) + (expected ? " bytes, expected" : " bytes, unexpected"));
            Contiguous sent(size, size);
            Contiguous received(size, BLANK);
            transfer(rank, sent, received, size, expected);
        }
    }
}

CASE(datatype_pairs_in_streams, Options())
{
    for (const size_t size : {100 + 0 * KIB, 200 * KIB}) {
        for (const Layout &from : {CONTIGUOUS, IOV, GENERIC}) {
            for (const Layout &to : {IOV, GENERIC}) {
                note(std::to_string(size) + " bytes, " + from.name + " to " + to.name);
                for (const bool expected : {true, false}) {
                    transfer(rank, *from.make(size, size), *to.make(size, BLANK), size, expected);
                }
            }
        }
    }
}

CASE(stream_has_no_boundaries, Options())
{
    const size_t cuts[] = {1, 70001, 17, 0, 9000, 300 * KIB, 4096};
    const size_t reads[] = {100 * KIB, 3, 1, 5000, 8193};
    const Buffer sent(LARGE, SEED);
    std::deque<Op> sends;
    for (size_t i = 0, offset = 0; rank.is(0) && offset < LARGE; ++i) {
        const Data part = part_of(sent, offset, cuts[i % std::size(cuts)]);
        sends.emplace_back().stream_send(rank.peer(), part);
        offset += part.count;
    }
    for (size_t i = 0, offset = 0; rank.is(1) && offset < LARGE; ++i) {
        offset += read_some(rank, i, offset, std::min(reads[i % std::size(reads)], LARGE - offset));
    }
    all_succeed(sends);
}

CASE(stream_receive_takes_whole_elements, Options())
{
    const Buffer sent(16, SEED);
    const Buffer received(80);
    Op first;
    Op second;
    if (rank.is(1)) {
        first.stream_recv(rank.peer(), {received.bytes(), 5, ucp_dt_make_contig(8)}, ANY_LENGTH);
        second.stream_recv(rank.peer(), {received.bytes() + 8, 5, ucp_dt_make_contig(8)},
                           ANY_LENGTH);
    }
    size_t offset = 0;
    for (const size_t length : {5, 6, 5}) {
        rank.barrier();
        if (rank.is(0)) {
            Op().stream_send(rank.peer(), part_of(sent, offset, length)).succeeds();
        }
        offset += length;
        await_arrival(rank);
        rank.progress(); // The service thread may have taken it all in, which runs no callback.
        CHECK(!rank.is(1) || (first.done() == (offset >= 8) && second.done() == (offset == 16)));
    }
    if (rank.is(1)) {
        first.receives(0, 8);
        second.receives(0, 8);
        received.check_start(16, SEED);
    }
}

CASE(stream_cancelled_receive_reports_a_part_of_an_element, Options())
{
    const Buffer sent(8, SEED);
    const Buffer received(8);
    Op receive;
    if (rank.is(1)) {
        receive.stream_recv(rank.peer(), {received.bytes(), 1, ucp_dt_make_contig(8)}, ANY_LENGTH);
    }
    if (rank.is(0)) {
        Op().stream_send(rank.peer(), part_of(sent, 0, 5)).succeeds();
    }
    await_arrival(rank);
    if (rank.is(1)) {
        receive.cancel();
        receive.fails(UCS_ERR_CANCELED);
        CHECK_EQ(receive.info.length, 5);
        received.check_start(5, SEED);
    }
}

CASE(stream_element_may_exceed_the_budget, Options().set("UNEXPECTED_BUDGET", "1M"))
{
    const Buffer sent(LARGE, SEED);
    const Buffer received(2 * LARGE);
    Op receive;
    if (rank.is(1)) {
        receive.stream_recv(rank.peer(), {received.bytes(), 2, ucp_dt_make_contig(LARGE)},
                            ANY_LENGTH);
    }
    if (rank.is(0)) {
        Op().stream_send(rank.peer(), sent).succeeds();
    }
    if (rank.is(1)) {
        receive.receives(0, LARGE);
        received.check_start(LARGE, SEED);
    }
}

CASE(stream_of_each_endpoint_is_its_own, Options())
{
    Endpoint *second = rank.is(0) ? &rank.connect(rank.peer_address) : nullptr;
    if (rank.is(0)) {
        send_checked_stream(*second, 3000, 2);
        send_checked_stream(rank.peer(), 2000, 1);
    }
    await_arrival(rank);
    if (!rank.is(1)) {
        return;
    }

    // With two processes, the second stream has arrived before its endpoint exists.
    ucp_stream_poll_ep_t ready[3];
    second = second != nullptr ? second : &rank.connect(rank.peer_address);
    CHECK_EQ(ucp_stream_worker_poll(rank.worker, ready, 1, 0), 1);
    CHECK_EQ(ucp_stream_worker_poll(rank.worker, ready + 1, 2, 0), 1);
    CHECK_EQ(ucp_stream_worker_poll(rank.worker, ready + 2, 1, 0), 0);
    for (Endpoint *endpoint : {&rank.peer(), second}) {
        const ucp_stream_poll_ep_t &entry = ready[ready[0].ep == endpoint->handle ? 0 : 1];
        CHECK(entry.ep == endpoint->handle && entry.user_data == endpoint);
    }
    recv_checked_stream(rank.peer(), 2000, 1);
    recv_checked_stream(*second, 3000, 2);
}

CASE(stream_unread_stops_its_sender_and_nothing_else, Options().set("UNEXPECTED_BUDGET", "1M"))
{
    const Buffer sent(LARGE, SEED);
    Op send;
    if (rank.is(0)) {
        send.stream_send(rank.peer(), sent);
        rank.progress_for(50ms);
    }
    rank.check_traffic();
    CHECK(!send.done());
    rank.barrier();
    if (rank.is(1)) {
        recv_checked_stream(rank.peer(), LARGE, SEED);
    }
    if (rank.is(0)) {
        send.succeeds();
    }
}

CASE(stream_receive_ends_by_cancel_or_close, Options().set("UNEXPECTED_BUDGET", "1M"))
{
    const Buffer received(100);
    Op cancelled;
    if (rank.is(1)) {
        cancelled.stream_recv(rank.peer(), received);
    }
    rank.barrier();
    if (rank.is(0)) {
        send_checked_stream(rank.peer(), 30, SEED);
    }
    await_arrival(rank);
    if (rank.is(1)) {
        size_t length = 0;
        CHECK_STATUS(ucp_stream_recv_request_test(cancelled.request(), &length), UCS_INPROGRESS);
        cancelled.cancel();
        CHECK_STATUS(ucp_stream_recv_request_test(cancelled.request(), &length), UCS_ERR_CANCELED);
        CHECK(length == 30 && cancelled.info.length == 30);
        received.check_start(30, SEED);

        Op closed;
        closed.stream_recv(rank.peer(), received);
        Op().close(rank.peer()).succeeds();
        closed.fails(UCS_ERR_CANCELED);
    }
    rank.barrier();

    // What is sent to a closed endpoint is dropped, and must not wait for a reader.
    // Nor does the endpoint that stands in for it, to take replies, keep any.
    Mailbox mailbox(rank, 0);
    rank.barrier();
    if (!rank.is(1)) {
        Op().am_send(rank.peer(), 0, "", {}, UCP_AM_SEND_FLAG_REPLY).succeeds();
    } else if (!rank.is(0)) {
        mailbox.check_next(0, 0);
    }
    rank.barrier();
    if (!rank.is(1)) {
        send_checked_stream(rank.peer(), LARGE, SEED);
    }
}

CASE(stream_closed_by_force_before_its_endpoint_exists, Options().on(PAIR))
{
    if (rank.is(0)) {
        Endpoint &second = rank.connect(rank.peer_address);
        send_checked_stream(second, 100, SEED);
        Op().close(second, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    }
    await_arrival(rank);
    if (rank.is(1)) {
        Endpoint &second = rank.connect(rank.peer_address);
        recv_checked_stream(second, 100, SEED);
        Op().stream_recv(second, Buffer(1)).is_refused(UCS_ERR_CONNECTION_RESET);
        rank.progress_until([&] { return second.failures == 1; });
        Op().close(second).succeeds();
    }
}

CASE(legacy_stream_calls, Options())
{
    static size_t reported;
    const Buffer sent(100 * KIB, SEED);
    const Buffer received(sent.size());
    ucs_status_ptr_t recv = nullptr;
    if (rank.is(1)) {
        size_t length = 0;
        recv = ucp_stream_recv_nb(
            rank.peer().handle, received.bytes(), received.size(), Data().type,
            [](void *, ucs_status_t status, size_t bytes) {
                CHECK_OK(status);
                reported = bytes;
            },
            &length, UCP_STREAM_RECV_FLAG_WAITALL);
    }
    rank.barrier();
    if (rank.is(0)) {
        CHECK_OK(wait_for(rank, ucp_stream_send_nb(rank.peer().handle, sent.bytes(), sent.size(),
                                                   Data().type, nullptr, 0)));
    }
    if (rank.is(1)) {
        CHECK_OK(wait_for(rank, recv));
        CHECK_EQ(reported, sent.size());
        received.check(SEED);
    }
}
