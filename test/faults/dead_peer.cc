// A peer that is killed, or has left.
#include "harness/case.h"
#include "harness/process.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <unistd.h>

namespace
{

enum Tag : ucp_tag_t {
    DELIVERED, // Sent in full before the death.
    ANNOUNCED, // A rendezvous that nobody had matched.
    HALF_SENT,
    NEVER_MATCHED,
};

Options killing()
{
    return Options().on(FAULTS).set("RNDV_THRESH", "64K").with_victim().logs();
}

// A datatype of LARGE bytes that stops its own process halfway through packing.
ucp_datatype_t stopping_datatype()
{
    ucp_generic_dt_ops_t ops{};
    ops.start_pack = [](void *context, const void *, size_t) { return context; };
    ops.packed_size = [](void *) { return LARGE; };
    ops.pack = [](void *, size_t offset, void *to, size_t max_length) {
        if (offset >= LARGE / 2) {
            raise(SIGSTOP);
        }
        const size_t length = std::min({max_length, 64 * KIB, LARGE - offset});
        memset(to, 1, length);
        return length;
    };
    ops.start_unpack = [](void *context, void *, size_t) { return context; };
    ops.unpack = [](void *, size_t, const void *, size_t) { return UCS_ERR_UNSUPPORTED; };
    ops.finish = [](void *) {};
    ucp_datatype_t type = 0;
    CHECK_OK(ucp_dt_create_generic(&ops, nullptr, &type));
    return type;
}

[[noreturn]] void be_the_victim(Rank &rank, bool forks)
{
    send_checked(rank.peer(), 100, DELIVERED);
    const Buffer large(LARGE);
    Op announced;
    announced.send(rank.peer(), large, ANNOUNCED);
    if (forks && fork() == 0) {
        // It inherits every descriptor, and outlives its parent until the case ends.
        rank.await_other_exit();
        _exit(0);
    }
    Op().send(rank.peer(), {large.bytes(), 1, stopping_datatype()}, HALF_SENT).wait();
    fail("the victim is still running");
}

// The callback, and whatever else `all_ended` covers, must follow the kill within 100 ms.
template <typename Condition>
void kill_and_time(Rank &rank, pid_t victim, Condition all_ended, Where where = Where())
{
    CHECK_EQ(rank.peer().failures, 0);
    CHECK(kill(victim, SIGKILL) == 0);
    const Clock::time_point killed_at = Clock::now();
    rank.progress_until([&] { return rank.peer().failures > 0 && all_ended(); }, where);
    check_below(milliseconds(Clock::now() - killed_at), 100, "milliseconds to notice", where);
    check_status(rank.peer().failure, UCS_ERR_CONNECTION_RESET, "the error callback", where);
}

void check_worker_still_serves(Rank &rank)
{
    Node newcomer;
    newcomer.open();
    Endpoint &endpoint = newcomer.connect(rank.address());
    endpoint.check_lane(rank.lane);
    send_checked(endpoint, 100, DELIVERED);
    recv_checked(rank, 100, DELIVERED);
    Op().close(endpoint).succeeds();
}

void check_kill_with_work_pending(Rank &rank, bool victim_forks)
{
    const pid_t victim = other_pid(rank);
    const Region region(rank, Backing::REGISTERED, 64 * KIB);
    const Remote remote = rank.share(region);
    rank.part();
    if (rank.is(1)) {
        be_the_victim(rank, victim_forks);
    }

    const Buffer sent(LARGE);
    const Buffer received(LARGE);
    const Buffer fetched(region.size);
    uint64_t word = 1;
    std::deque<Op> ops;
    ops.emplace_back().recv(rank, received, HALF_SENT);
    rank.progress_until([&] { return is_stopped(victim); });

    ops.emplace_back().send(rank.peer(), sent, NEVER_MATCHED);
    ops.emplace_back().send_sync(rank.peer(), {sent.bytes(), 8}, NEVER_MATCHED);
    ops.emplace_back().atomic(remote, 0, UCP_ATOMIC_OP_ADD, Data::of(word), &word);
    ops.emplace_back().get(remote, 0, fetched);
    ops.emplace_back().flush(rank.peer());
    ops.emplace_back().flush(rank);
    Op unrelated;
    unrelated.recv(rank, Data(), NEVER_MATCHED);
    rank.progress_for(20ms);

    const auto count_done = [&] {
        size_t count = 0;
        for (const Op &op : ops) {
            count += op.done() ? 1 : 0;
        }
        return count;
    };
    CHECK_EQ(count_done(), 0);
    kill_and_time(rank, victim, [&] { return count_done() == ops.size(); });
    for (size_t i = 0; i < ops.size(); ++i) {
        note("operation " + std::to_string(i));
        ops[i].fails(UCS_ERR_CONNECTION_RESET);
    }

    note("after the death");
    recv_checked(rank, 100, DELIVERED);
    Op late;
    if (!late.recv(rank, received, ANNOUNCED).done()) {
        rank.progress_for(10ms);
        late.cancel();
    }
    CHECK(UCS_STATUS_IS_ERR(late.wait()));
    // A receive names no peer, so it waits for the next one.
    unrelated.cancel();
    unrelated.fails(UCS_ERR_CANCELED);

    Op().send(rank.peer(), {sent.bytes(), 8}, 0).is_refused(UCS_ERR_CONNECTION_RESET);
    Op().put(remote, 0, Data::of(word)).is_refused(UCS_ERR_CONNECTION_RESET);
    Op().flush(rank.peer()).is_refused(UCS_ERR_CONNECTION_RESET);
    char cause[256] = "";
    CHECK_STATUS(laneway_ep_error(rank.peer().handle, cause, sizeof(cause)),
                 UCS_ERR_CONNECTION_RESET);
    CHECK(strlen(cause) > 0);

    check_worker_still_serves(rank);
    CHECK_EQ(rank.peer().failures, 1);
    Op().close(rank.peer(), UCP_EP_CLOSE_FLAG_FORCE).succeeds();
}

// Returns the victim's id in rank 0. The victim waits for its end, making no calls.
pid_t idle_victim(Rank &rank)
{
    const pid_t victim = other_pid(rank);
    rank.part();
    if (rank.is(1)) {
        rank.signal();
        rank.await_signal();
    }
    rank.await_signal();
    return victim;
}

} // namespace

CASE(killed_with_work_pending, killing())
{
    check_kill_with_work_pending(rank, false);
}

CASE(killed_while_its_child_lives, killing())
{
    check_kill_with_work_pending(rank, true);
}

CASE(killed_while_idle, killing())
{
    const Region region(rank, Backing::ALLOCATED, 64);
    const Remote remote = rank.share(region);
    kill_and_time(rank, idle_victim(rank), [] { return true; });
    // Even memory that is still mapped here must not pretend to be the peer's.
    uint64_t word = 0;
    Op().put(remote, 0, Data::of(word)).is_refused(UCS_ERR_CONNECTION_RESET);
    Op().get(remote, 0, Data::of(word)).is_refused(UCS_ERR_CONNECTION_RESET);
    Op().close(rank.peer()).succeeds();
}

CASE(killed_in_full_flow, killing())
{
    const pid_t victim = other_pid(rank);
    rank.part();
    const Buffer sent(LARGE, 1);
    const Buffer received(LARGE);
    for (unsigned round = 0;; ++round) {
        const size_t size = round % 2 == 0 ? LARGE : 5 * KIB;
        Op send;
        Op recv;
        recv.recv(rank, received, 1);
        send.send_sync(rank.peer(), {sent.bytes(), size}, 1);
        if (rank.is(0) && round == 20) {
            kill_and_time(rank, victim, [&] { return send.done(); });
            recv.done() ? void() : recv.cancel();
            recv.wait();
            received.check_guards();
            return;
        }
        send.succeeds();
        recv.receives(1, size);
    }
}

CASE(killed_while_the_survivor_sleeps, killing())
{
    const pid_t victim = idle_victim(rank);
    Op send;
    send.send_sync(rank.peer(), Data(), NEVER_MATCHED);
    CHECK(kill(victim, SIGKILL) == 0);
    rank.await_other_exit();
    sleep_for(100ms);
    CHECK(rank.peer().failures == 0 && !send.done());
    send.fails(UCS_ERR_CONNECTION_RESET);
    rank.progress_until([&] { return rank.peer().failures > 0; });
}

CASE(killed_without_an_error_handler, killing())
{
    Endpoint &endpoint = rank.connect(rank.peer_address, Errors::UNHANDLED);
    Op().close(rank.peer()).succeeds();
    const pid_t victim = idle_victim(rank);
    Op send;
    send.send_sync(endpoint, Data(), NEVER_MATCHED);
    CHECK(kill(victim, SIGKILL) == 0);
    send.fails(UCS_ERR_CONNECTION_RESET);
    // With no callback to tell, the log names the lane that was lost.
    check_contains(rank.take_log(), rank.lane.active);
}

CASE(killed_before_the_first_contact, killing().from(Start::MET))
{
    CHECK(kill(idle_victim(rank), SIGKILL) == 0);
    rank.await_other_exit();
    const ucs_status_t status = Op().send_sync(rank.peer(), Data(), NEVER_MATCHED).wait();
    CHECK(status == UCS_ERR_UNREACHABLE || status == UCS_ERR_CONNECTION_RESET);
    rank.progress_until([&] { return rank.peer().failures > 0; });
    CHECK_STATUS(rank.peer().failure, status);

    char cause[1024] = "";
    CHECK_STATUS(laneway_ep_error(rank.peer().handle, cause, sizeof(cause)), status);
    check_contains(cause, rank.lane.active);
}

CASE(left_by_destroying_its_worker, Options().on(FAULTS).logs())
{
    rank.part();
    if (rank.is(1)) {
        rank.await_message(NEVER_MATCHED);
        rank.destroy();
        rank.await_other_exit();
        return;
    }
    Op().send_sync(rank.peer(), Data(), NEVER_MATCHED).fails(UCS_ERR_CONNECTION_RESET);
    rank.progress_until([&] { return rank.peer().failures > 0; });
    CHECK_STATUS(rank.peer().failure, UCS_ERR_CONNECTION_RESET);
}

CASE(no_lane_in_common, Options().on(BASELINE).from(Start::CLOSED).logs())
{
    CHECK(setenv("LANEWAY_TLS", rank.is(0) ? "shm" : "tcp", 1) == 0);
    rank.open();
    Endpoint endpoint;
    CHECK_STATUS(rank.try_connect(rank.exchange(rank.address()).data(), &endpoint),
                 UCS_ERR_UNREACHABLE);
    const std::string log = rank.take_log();
    check_contains(log, "shm");
    check_contains(log, "tcp");
}
