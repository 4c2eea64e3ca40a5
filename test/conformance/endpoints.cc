// Connecting and closing.
#include "harness/case.h"

#include <cstdlib>
#include <thread>

namespace
{

constexpr ucp_tag_t TAG = 5;

// Enough small messages to fill the buffers of any lane.
constexpr unsigned PARTING_COUNT = 3000;
constexpr size_t PARTING_SIZE = 2000;

// Rank 0 completes its sends and leaves by `leave`. Rank 1 makes no call until that process has
// gone, and must then find every message.
void check_nothing_is_lost(Rank &rank, unsigned count, void (*leave)(Rank &))
{
    rank.open();
    const std::string address = rank.exchange(rank.address());
    rank.part();
    if (rank.is(0)) {
        rank.await_signal();
        Endpoint &endpoint = rank.connect(address, Errors::UNHANDLED);
        for (unsigned i = 0; i < count; ++i) {
            send_checked(endpoint, PARTING_SIZE, i);
        }
        leave(rank);
        return;
    }
    rank.signal();
    rank.await_other_exit();
    for (unsigned i = 0; i < count; ++i) {
        const Buffer received(PARTING_SIZE);
        Op().recv(rank, received, 0, ANY).receives(i, PARTING_SIZE);
        received.check(i);
    }
}

void by_closing(Rank &rank)
{
    rank.peer().check_lane(rank.lane);
    Op().close(rank.peer()).succeeds();
}

void by_destroying(Rank &rank)
{
    rank.destroy();
}

void by_exiting(Rank & /*rank*/)
{
    exit(0);
}

Options parting()
{
    return Options().on(PAIR).from(Start::CLOSED);
}

} // namespace

CASE(endpoint_both_sides_dial_at_once, Options().on(PAIR).from(Start::CLOSED))
{
    constexpr unsigned COUNT = 20;
    for (int round = 0; round < 15; ++round) {
        note("round " + std::to_string(round));
        rank.endpoints.clear();
        rank.meet();
        rank.barrier();
        // A growing head start for one side moves the collision through the handshake.
        sleep_for(rank.is(round % 2) ? round * 40us : 0us);
        for (unsigned i = 0; i < COUNT; ++i) {
            send_checked(rank.peer(), 100, i);
        }
        for (unsigned i = 0; i < COUNT; ++i) {
            const Buffer received(100);
            Op().recv(rank, received, 0, ANY).receives(i, 100);
            received.check(i);
        }
        rank.finish();
    }
}

CASE(endpoint_is_needed_only_by_the_sender, Options().on(PAIR).from(Start::CLOSED))
{
    rank.open();
    const std::string address = rank.exchange(rank.address());
    if (rank.is(0)) {
        const Buffer sent(LARGE, TAG);
        Op().send_sync(rank.connect(address), sent, TAG).succeeds();
    } else {
        recv_checked(rank, LARGE, TAG);
    }
}

CASE(endpoint_connects_on_first_use, Options().from(Start::MET))
{
    CHECK(!rank.peer().paths().empty());
    for (const Path &path : rank.peer().paths()) {
        CHECK(path.state != LANEWAY_LANE_ACTIVE || !rank.lane.has(PAIR));
    }
    rank.barrier();
    rank.check_traffic();
}

CASE(endpoint_from_an_address_for_remote_nodes, Options().on(NETWORK).from(Start::CLOSED))
{
    rank.open();
    rank.connect(rank.exchange(rank.address(UCP_WORKER_ADDRESS_FLAG_NET_ONLY)));
    rank.check_traffic();
}

CASE(endpoint_several_to_one_peer, Options())
{
    constexpr size_t COUNT = 8;
    while (rank.endpoints.size() < COUNT) {
        rank.connect(rank.peer_address);
    }
    // Closing one leaves the others working.
    for (size_t open = COUNT; open > 1; --open) {
        std::deque<Buffer> sent;
        std::deque<Op> sends;
        for (size_t i = 0; i < open; ++i) {
            sends.emplace_back().send(rank.endpoints[i], sent.emplace_back(i * 50 * KIB, i), i);
        }
        for (size_t i = open; i-- > 0;) {
            recv_checked(rank, i * 50 * KIB, i);
        }
        all_succeed(sends);
        Op().close(rank.endpoints[open - 1]).succeeds();
    }
}

CASE(endpoint_reopened_many_times, Options())
{
    for (unsigned i = 0; i < 50; ++i) {
        Endpoint &endpoint = rank.connect(rank.peer_address);
        send_checked(endpoint, 64, i);
        Op().close(endpoint).succeeds();
        recv_checked(rank, 64, i);
    }
}

// Open MPI keeps one context for tags and another for one-sided windows.
CASE(endpoint_in_two_contexts, Options())
{
    Node second;
    second.open();
    Endpoint &endpoint = second.connect(rank.exchange(second.address()));
    endpoint.check_lane(rank.lane);
    send_checked(endpoint, 100, TAG);
    rank.check_traffic();
    recv_checked(second, 100, TAG);
    CHECK(!rank.has_message(0, ANY));
    Op().close(endpoint).succeeds();
    rank.barrier();
}

CASE(close_unused_after_the_peer_has_gone, Options().on(PAIR).from(Start::MET))
{
    rank.barrier();
    rank.part();
    if (rank.is(0)) {
        rank.await_other_exit();
    }
    Op().close(rank.peer()).succeeds();
}

CASE(close_used_after_the_peer_has_gone, Options().on(PAIR).logs())
{
    rank.check_traffic();
    Op().flush(rank.peer()).succeeds();
    rank.barrier();
    rank.part();
    if (rank.is(0)) {
        rank.await_other_exit();
    }
    Op().close(rank.peer()).succeeds();
}

// MPICH enters a barrier that does not progress as soon as its own endpoints have closed.
CASE(close_while_the_peer_makes_no_call, Options().on(PAIR))
{
    rank.part();
    if (rank.is(0)) {
        rank.await_signal();
        send_checked(rank.peer(), 100, TAG);
        Op().close(rank.peer()).succeeds();
        rank.signal();
        rank.await_signal();
    } else {
        rank.signal();
        rank.await_signal();
        recv_checked(rank, 100, TAG);
        Op().close(rank.peer()).succeeds();
        rank.signal();
    }
}

CASE(close_with_flush_completes_earlier_puts, Options())
{
    const Region region(rank, Backing::REGISTERED, LARGE);
    const Buffer sent(LARGE, 1);
    Op put;
    {
        const Remote remote = rank.share(region);
        put.put(remote, 0, sent);
        Op().close(rank.peer()).succeeds();
    }
    put.succeeds();
    rank.barrier();
    region.check(1);
}

// The service thread has finished the get, so there is nothing left to wait for but its callback.
CASE(close_and_flush_follow_the_callbacks_that_they_cover, Options().on(PAIR))
{
    const Region region(rank, Backing::REGISTERED, 64);
    const Remote remote = rank.share(region);
    const Buffer buffer(64);
    const auto check_follows = [&](auto start) {
        Op get;
        Op cover;
        get.get(remote, 0, buffer);
        std::this_thread::sleep_for(30ms);
        start(cover);
        cover.succeeds();
        CHECK(get.done());
        get.succeeds();
    };
    if (rank.is(0)) {
        check_follows([&](Op &op) { op.flush(rank.peer()); });
        check_follows([&](Op &op) { op.flush(rank); });
        check_follows([&](Op &op) { op.close(rank.peer()); });
    }
    rank.barrier();
}

CASE(close_with_flush_lets_unmatched_sends_go_on, Options().set("RNDV_THRESH", "64K"))
{
    const Buffer sent(LARGE, TAG);
    Op send;
    send.send(rank.peer(), sent, TAG);
    Op().close(rank.peer()).succeeds();
    CHECK(!send.done());
    rank.barrier();
    recv_checked(rank, LARGE, TAG);
    send.succeeds();
}

CASE(close_by_force_cancels_and_tells_the_peer, Options().on(PAIR).set("RNDV_THRESH", "64K").logs())
{
    Endpoint &doomed = rank.connect(rank.peer_address);
    doomed.check_lane(rank.lane);
    rank.barrier();
    if (rank.is(0)) {
        const Buffer sent(LARGE, TAG);
        Op large;
        Op sync;
        large.send(doomed, sent, TAG);
        sync.send_sync(doomed, {sent.bytes(), 8}, TAG + 1);
        rank.barrier();
        Op().close(doomed, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
        large.fails(UCS_ERR_CANCELED);
        sync.fails(UCS_ERR_CANCELED);
        CHECK_EQ(doomed.failures, 0);
        sent.fill(BLANK);
        rank.barrier();
        rank.barrier();
    } else {
        rank.await_message(TAG + 1);
        rank.barrier();
        rank.progress_until([&] { return doomed.failures > 0; });
        CHECK_STATUS(doomed.failure, UCS_ERR_CONNECTION_RESET);
        Op().close(doomed, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
        rank.barrier();

        // The sender has its buffer back, so the cancelled message must not be delivered.
        const Buffer received(LARGE);
        Op recv;
        if (!recv.recv(rank, received, TAG).done()) {
            rank.progress_for(20ms);
            recv.cancel();
        }
        CHECK(UCS_STATUS_IS_ERR(recv.wait()));
        rank.barrier();
    }
    // The first pair of endpoints is unharmed.
    rank.check_traffic();
}

CASE(close_by_force_spares_a_peer_without_a_handler, Options())
{
    Endpoint &endpoint = rank.connect(rank.peer_address, Errors::UNHANDLED);
    endpoint.check_lane(rank.lane);
    rank.barrier();
    if (rank.is(0)) {
        Op().close(endpoint, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    }
    rank.check_traffic();
    if (rank.lane.has(PAIR)) {
        rank.is(1) ? send_checked(endpoint, 100, TAG) : recv_checked(rank, 100, TAG);
    }
}

CASE(leave_by_close_after_one_send, parting())
{
    check_nothing_is_lost(rank, 1, by_closing);
}

CASE(leave_by_close_after_many_sends, parting())
{
    check_nothing_is_lost(rank, PARTING_COUNT, by_closing);
}

CASE(leave_by_destroy_after_one_send, parting())
{
    check_nothing_is_lost(rank, 1, by_destroying);
}

CASE(leave_by_destroy_after_many_sends, parting())
{
    check_nothing_is_lost(rank, PARTING_COUNT, by_destroying);
}

CASE(leave_by_exit_after_one_send, parting())
{
    check_nothing_is_lost(rank, 1, by_exiting);
}

CASE(leave_by_exit_after_many_sends, parting())
{
    check_nothing_is_lost(rank, PARTING_COUNT, by_exiting);
}

// Past the receiver's budget these sends complete as copies at the sender, which then leaves.
CASE(leave_by_close_past_the_budget, parting().set("UNEXPECTED_BUDGET", "1M"))
{
    check_nothing_is_lost(rank, PARTING_COUNT, by_closing);
}

CASE(leave_by_exit_past_the_budget, parting().set("UNEXPECTED_BUDGET", "1M"))
{
    check_nothing_is_lost(rank, PARTING_COUNT, by_exiting);
}
