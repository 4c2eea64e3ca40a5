// A sleeping worker wakes for every event, whoever takes it from the lane, and for little else.
#include "harness/case.h"
#include "harness/listening.h"
#include "harness/process.h"
#include "sleeper.h"

#include <algorithm>
#include <csignal>
#include <random>
#include <sys/resource.h>
#include <thread>

namespace
{

constexpr ucp_tag_t TAG = 7;
constexpr unsigned AM_ID = 3;

// Enough for the service thread to step in.
constexpr Clock::duration SERVICE_TIME = 15ms;

// When the event arrives. In the first two, the service thread takes it from the lane.
enum class Moment {
    BEFORE_THE_ARM,
    BEFORE_THE_SLEEP,
    DURING_THE_SLEEP
};

constexpr Moment ALL_MOMENTS[] = {Moment::BEFORE_THE_ARM, Moment::BEFORE_THE_SLEEP,
                                  Moment::DURING_THE_SLEEP};

// The sleeper's part: lets the other rank cause the event, and must then be told before it looks.
void expect_wakeup(Rank &rank, Moment moment, const Condition &happened, Where where = Where())
{
    Sleeper sleeper(rank);
    note("moment " + std::to_string(static_cast<int>(moment)));
    sleeper.settle(where);
    check(!happened(), "nothing has happened yet", where);
    rank.signal();
    if (moment != Moment::DURING_THE_SLEEP) {
        sleep_for(2 * SERVICE_TIME * rank.lane.slowdown);
    }
    if (moment != Moment::BEFORE_THE_ARM || sleeper.arm(where)) {
        sleeper.sleep(where);
    }
    sleeper.until(happened, where);
}

// The other rank's part, before it causes the event.
void await_sleeper(Rank &rank, Moment moment)
{
    rank.await_signal();
    if (moment == Moment::DURING_THE_SLEEP) {
        sleep_for(SERVICE_TIME);
    }
}

// A datatype that sends LARGE bytes of TAG's pattern, and only in the user's calls.
ucp_datatype_t pattern_datatype()
{
    ucp_generic_dt_ops_t ops{};
    ops.start_pack = [](void *context, const void *, size_t) { return context; };
    ops.packed_size = [](void *) { return LARGE; };
    ops.pack = [](void *, size_t offset, void *to, size_t max_length) {
        const size_t length = std::min(max_length, LARGE - offset);
        check_user_thread();
        fill_pattern(to, length, TAG, offset);
        return length;
    };
    ops.start_unpack = [](void *context, void *, size_t) { return context; };
    ops.unpack = [](void *, size_t, const void *, size_t) { return UCS_ERR_UNSUPPORTED; };
    ops.finish = [](void *) {};
    ucp_datatype_t type = 0;
    CHECK_OK(ucp_dt_create_generic(&ops, nullptr, &type));
    return type;
}

bool has_stream_data(const Node &node)
{
    ucp_stream_poll_ep_t ready{};
    return ucp_stream_worker_poll(node.worker, &ready, 1, 0) == 1;
}

// Mostly a moment, to race with the other rank; at times long enough for the service thread.
class Dawdler
{
  public:
    Dawdler(unsigned seed, unsigned long_pause_odds) : random_(seed), odds_(long_pause_odds)
    {
    }
    void operator()()
    {
        if (random_() % odds_ == 0) {
            sleep_for(std::chrono::microseconds(500 + random_() % 3000));
        } else if (random_() % 4 == 0) {
            const Clock::time_point end =
                Clock::now() + std::chrono::nanoseconds(random_() % (100U << random_() % 9));
            while (Clock::now() < end) {
            }
        }
    }

  private:
    std::minstd_rand random_;
    unsigned odds_;
};

// The ways to hand the other rank a round's number, in turn.
class Relay
{
  public:
    Relay(Rank &rank, std::function<void(const Condition &)> until)
        : rank_(rank), inbox_(rank, AM_ID), until_(std::move(until))
    {
    }
    void send(uint64_t round)
    {
        const ucp_request_param_t param{};
        finish(round % WAYS == ACTIVE_MESSAGE ? inbox_.send(rank_.peer())
               : round % WAYS == STREAM
                   ? send_word(rank_.peer(), round)
                   : ucp_tag_send_nbx(rank_.peer().handle, &round, sizeof(round), TAG, &param));
    }
    void receive(uint64_t round)
    {
        const ucp_request_param_t param{};
        uint64_t word = 0;
        switch (round % WAYS) {
        case ACTIVE_MESSAGE:
            until_([&] { return inbox_.count > round / WAYS; });
            return;
        case STREAM:
            finish(receive_word(rank_.peer(), word));
            break;
        case PROBED:
            until_([&] { return rank_.has_message(TAG); });
            [[fallthrough]];
        default:
            finish(ucp_tag_recv_nbx(rank_.worker, &word, sizeof(word), TAG, EXACT, &param));
        }
        CHECK_EQ(word, round);
    }

  private:
    enum {
        POSTED,
        PROBED,
        ACTIVE_MESSAGE,
        STREAM,
        WAYS
    };

    void finish(ucs_status_ptr_t operation)
    {
        until_([&] { return is_over(operation); });
        CHECK_OK(wait_for(rank_, operation));
    }

    Rank &rank_;
    Inbox inbox_;
    std::function<void(const Condition &)> until_;
};

void play_round(const Rank &rank, Relay &relay, uint64_t round)
{
    if (rank.is(0)) {
        relay.send(round);
        relay.receive(round);
    } else {
        relay.receive(round);
        relay.send(round);
    }
}

long times_slept()
{
    rusage usage{};
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

uint64_t microseconds(Clock::duration duration)
{
    return std::chrono::duration_cast<std::chrono::microseconds>(duration).count();
}

} // namespace

CASE(wakeup_for_a_posted_receive, Options().on(PAIR))
{
    for (const Moment moment : ALL_MOMENTS) {
        const size_t size = moment == Moment::BEFORE_THE_SLEEP ? LARGE : 8;
        if (rank.is(0)) {
            const Buffer buffer(size);
            Op receive;
            receive.recv(rank, buffer, TAG);
            expect_wakeup(rank, moment, [&] { return receive.done(); });
            receive.receives(TAG, size);
            buffer.check(TAG);
        } else {
            await_sleeper(rank, moment);
            send_checked(rank.peer(), size, TAG);
        }
    }
}

CASE(wakeup_for_a_message_that_only_a_probe_finds, Options().on(PAIR))
{
    for (const Moment moment : ALL_MOMENTS) {
        if (rank.is(0)) {
            expect_wakeup(rank, moment, [&] { return rank.has_message(TAG); });
            recv_checked(rank, 8, TAG);
        } else {
            await_sleeper(rank, moment);
            send_checked(rank.peer(), 8, TAG);
        }
    }
}

CASE(wakeup_for_active_messages_and_streams, Options().on(PAIR))
{
    Inbox inbox(rank, AM_ID);
    uint64_t round = 0;
    for (const Moment moment : ALL_MOMENTS) {
        ++round;
        if (rank.is(0)) {
            uint64_t word = 0;
            expect_wakeup(rank, moment, [&] { return inbox.count == round; });
            expect_wakeup(rank, moment, [&] { return has_stream_data(rank); });
            CHECK_OK(wait_for(rank, receive_word(rank.peer(), word)));
            CHECK_EQ(word, round);
        } else {
            await_sleeper(rank, moment);
            CHECK_OK(wait_for(rank, inbox.send(rank.peer())));
            await_sleeper(rank, moment);
            CHECK_OK(wait_for(rank, send_word(rank.peer(), round)));
        }
    }
}

CASE(wakeup_for_a_datatype_that_has_to_be_packed, Options().on(PAIR).set("RNDV_THRESH", "64K"))
{
    const ucp_datatype_t type = pattern_datatype();
    for (const Moment moment : ALL_MOMENTS) {
        if (rank.is(0)) {
            char unused = 0;
            Op send;
            send.send(rank.peer(), {&unused, 1, type}, TAG);
            expect_wakeup(rank, moment, [&] { return send.done(); });
            send.succeeds();
        } else {
            await_sleeper(rank, moment);
            recv_checked(rank, LARGE, TAG);
        }
    }
    ucp_dt_destroy(type);
}

CASE(wakeup_for_a_first_connection, Options().on(PAIR).from(Start::MET))
{
    if (rank.is(0)) {
        expect_wakeup(rank, Moment::DURING_THE_SLEEP, [&] { return rank.has_message(TAG); });
        recv_checked(rank, 8, TAG);
    } else {
        await_sleeper(rank, Moment::DURING_THE_SLEEP);
        send_checked(rank.peer(), 8, TAG);
    }
}

CASE(wakeup_for_a_connection_request_and_its_rejection, Options().on(PAIR).from(Start::MET))
{
    Service service(rank);
    for (const Moment moment : ALL_MOMENTS) {
        if (service.listener) {
            expect_wakeup(rank, moment, [&] { return !service.listener->requests.empty(); });
            await_sleeper(rank, moment);
            CHECK_OK(ucp_listener_reject(service.listener->handle, service.listener->next()));
        } else {
            await_sleeper(rank, moment);
            Endpoint &client = create(rank, call_params(service.address));
            expect_wakeup(rank, moment, [&] { return client.failures == 1; });
            CHECK_STATUS(client.failure, UCS_ERR_REJECTED);
            Op().close(client, UCP_EP_CLOSE_FLAG_FORCE).wait();
        }
        rank.barrier();
    }
}

CASE(wakeup_for_a_peer_that_is_killed, Options().on(PAIR).with_victim().logs())
{
    if (rank.is(1)) {
        await_sleeper(rank, Moment::BEFORE_THE_SLEEP);
        raise(SIGKILL);
    }
    expect_wakeup(rank, Moment::BEFORE_THE_SLEEP, [&] { return rank.peer().failures == 1; });
    rank.part();
}

// The thread that starts each operation never progresses, and so leaves it all to the sleeper.
CASE(wakeup_for_what_another_thread_starts,
     Options().threads(UCS_THREAD_MODE_MULTI).from(Start::MET))
{
    std::atomic<bool> finished{false};
    std::thread progress_thread([&] {
        mark_user_thread();
        Sleeper(rank).until([&] { return finished.load(); });
    });

    for (const size_t size : {size_t{8}, size_t{8}, 30 * KIB, LARGE}) {
        const Buffer sent(size, TAG);
        const Buffer received(size);
        Op send(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        Op receive;
        Op flush;
        sleep_for(SERVICE_TIME);
        send.send(rank.peer(), sent, TAG);
        sleep_for(SERVICE_TIME);
        receive.recv(rank, received, TAG);
        idle_until([&] { return send.done() && receive.done(); });
        flush.flush(rank.peer());
        idle_until([&] { return flush.done(); });
        send.succeeds();
        receive.receives(TAG, size);
        flush.succeeds();
        received.check(TAG);
    }

    finished = true;
    CHECK_OK(ucp_worker_signal(rank.worker));
    progress_thread.join();
}

// These involve no lane, so the descriptor is ready as soon as the other thread's call returns.
CASE(wakeup_for_what_another_thread_ends, Options().on(BASELINE).threads(UCS_THREAD_MODE_MULTI))
{
    const auto elsewhere = [](const std::function<void()> &action) {
        std::thread([&] {
            mark_user_thread();
            action();
        }).join();
    };
    const Sleeper sleeper(rank);
    const Buffer buffer(8, TAG);

    if (rank.is(1)) {
        rank.await_signal();
        recv_checked(rank, 8, TAG);
        send_checked(rank.peer(), 8, TAG);
        return;
    }

    note("calls that end nothing");
    Op receives[2];
    sleeper.settle();
    elsewhere([&] {
        receives[0].recv(rank, buffer, TAG);
        receives[1].recv(rank, buffer, TAG);
        CHECK(!rank.has_message(TAG));
        CHECK(!rank.progress());
    });
    CHECK(!sleeper.wakes_within(SERVICE_TIME));

    note("a cancellation, after the arm and before it");
    elsewhere([&] { receives[0].cancel(); });
    CHECK(sleeper.wakes_within(0s));
    sleeper.settle();
    elsewhere([&] { receives[1].cancel(); });
    CHECK(!sleeper.arm());
    receives[0].fails(UCS_ERR_CANCELED);
    receives[1].fails(UCS_ERR_CANCELED);

    note("a completion that awaits a progress call");
    Op send(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    sleeper.settle();
    elsewhere([&] { send.send(rank.peer(), buffer, TAG); });
    CHECK(sleeper.wakes_within(0s));
    send.succeeds();

    note("a message that the other thread's progress takes");
    sleeper.settle();
    elsewhere([&] {
        rank.signal();
        rank.await_message(TAG);
        rank.progress_for(SERVICE_TIME);
    });
    CHECK(sleeper.wakes_within(0s));
    recv_checked(rank, 8, TAG);
}

CASE(wakeup_misses_none_in_many_rounds, Options().on(PAIR).within(300s))
{
    const bool is_long = rank.lane.has(BASELINE) || rank.lane.has(FAULTS | NETWORK);
    const unsigned rounds = is_long ? 100000 : rank.repeats(800);
    Dawdler dawdle(rank.is(0) ? 1 : 2, is_long ? 600 : 20);
    Sleeper sleeper(rank);
    sleeper.before_arm = std::ref(dawdle);
    sleeper.after_arm = std::ref(dawdle);
    Relay relay(rank, [&](const Condition &holds) { sleeper.until(holds); });
    rank.barrier();

    for (unsigned round = 0; round < rounds; ++round) {
        dawdle();
        play_round(rank, relay, round);
    }
    CHECK(sleeper.sleeps + rank.exchange(sleeper.sleeps) > rounds / 10);
}

CASE(wakeup_misses_none_in_wait, Options().on(PAIR).within(120s))
{
    const unsigned rounds = rank.lane.has(FAULTS) ? 10000 : rank.repeats(400);
    Dawdler dawdle(rank.is(0) ? 3 : 4, 100);
    Relay relay(rank, [&](const Condition &holds) {
        wait_until(rank, [&] {
            const bool result = holds();
            dawdle();
            return result;
        });
    });
    rank.barrier();

    for (unsigned round = 0; round < rounds; ++round) {
        play_round(rank, relay, round);
    }
}

// A callback holds the worker, so the service thread cannot pass anything on to a sleeper in one.
CASE(wakeup_comes_straight_from_the_lane, Options().on(FAULTS))
{
    if (rank.is(1)) {
        rank.await_signal();
        send_checked(rank.peer(), 8, TAG);
        return;
    }
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = &rank;
    param.cb.recv = [](void *, ucs_status_t, const ucp_tag_recv_info_t *, void *arg) {
        const Rank &holder = *static_cast<Rank *>(arg);
        Sleeper sleeper(holder);
        sleeper.settle();
        holder.signal();
        sleeper.sleep();
        sleeper.until([&] { return holder.has_message(TAG); });
    };
    void *trigger = ucp_tag_recv_nbx(rank.worker, nullptr, 0, TAG + 1, EXACT, &param);
    ucp_request_cancel(rank.worker, trigger);
    ucp_request_free(trigger);
    CHECK(rank.has_message(TAG));
    recv_checked(rank, 8, TAG);
}

// A slow rank's last acknowledgements may fall into the first span, and an emulated processor is
// also charged for the time that its host took away. Neither can make a span look cheaper.
CASE(wakeup_sleep_costs_under_one_percent, Options())
{
    constexpr Clock::duration SPAN = 1s;
    constexpr int SPANS_MAX = 4;
    rank.check_traffic();
    rank.barrier();
    const Sleeper sleeper(rank);

    for (int span = 1;; ++span) {
        sleeper.settle();
        const Clock::duration cpu_before = processor_time();
        const bool woke = sleeper.wakes_within(SPAN);
        const Clock::duration cpu = processor_time() - cpu_before;
        if ((!woke && cpu < SPAN / 100) || span == SPANS_MAX) {
            CHECK(!woke);
            CHECK_BELOW(microseconds(cpu), microseconds(SPAN) / 100);
            return;
        }
    }
}

CASE(wakeup_wait_leaves_the_worker_to_others, Options().threads(UCS_THREAD_MODE_MULTI))
{
    std::atomic<bool> finished{false};
    std::atomic<unsigned> returns{0};
    std::thread waiters[3];
    for (std::thread &waiter : waiters) {
        waiter = std::thread([&] {
            mark_user_thread();
            wait_until(rank, [&] { return ++returns, finished.load(); });
        });
    }
    sleep_for(SERVICE_TIME);
    rank.check_traffic();

    note("the waiters come to rest");
    idle_until([&] {
        const unsigned before = returns;
        sleep_for(100ms);
        return returns == before;
    });

    note("one signal wakes them all");
    finished = true;
    CHECK_OK(ucp_worker_signal(rank.worker));
    for (std::thread &waiter : waiters) {
        waiter.join();
    }
}

// The get's answer comes behind the message, so the blocking call is sure to take that in.
CASE(wakeup_for_what_a_blocking_call_took_in, Options().on(PAIR))
{
    const Region region(rank, Backing::REGISTERED, 8);
    const Remote remote = rank.share(region);
    uint64_t word = 0;
    CHECK_OK(ucp_get(rank.peer().handle, &word, sizeof(word), remote.address, remote.rkey));
    rank.barrier();
    if (rank.is(1)) {
        send_checked(rank.peer(), 8, 1);
        rank.signal();
    } else {
        const Sleeper sleeper(rank);
        rank.await_signal();
        CHECK_OK(ucp_get(rank.peer().handle, &word, sizeof(word), remote.address, remote.rkey));
        CHECK(rank.has_message(1) && !sleeper.arm());
    }
    rank.barrier();
}

CASE(wakeup_threads_that_take_turns_may_all_sleep,
     Options().on(BASELINE).threads(UCS_THREAD_MODE_MULTI))
{
    const Sleeper sleeper(rank);
    std::atomic<unsigned> turn{0};
    unsigned armed_in_a_row = 0;
    const auto take_turns = [&](unsigned mine) {
        mark_user_thread();
        for (bool more = true; more; ++turn) {
            idle_until([&] { return turn % 2 == mine; });
            more = armed_in_a_row < 4;
            if (more) {
                armed_in_a_row = !rank.progress() && sleeper.arm() ? armed_in_a_row + 1 : 0;
            }
        }
    };
    rank.check_traffic();
    std::thread other(take_turns, 1);
    take_turns(0);
    other.join();
    CHECK_EQ(armed_in_a_row, 4);
}

CASE(wakeup_wait_mem_rests_until_a_put, Options().on(PAIR))
{
    for (const Backing backing : BOTH_BACKINGS) {
        note(name_of(backing));
        const Region region(rank, backing, 8);
        region.store<uint64_t>(0, 0);
        const Remote flag = rank.share(region);
        if (rank.is(0)) {
            const auto rest_until = [&](const Condition &holds) {
                while (!holds()) {
                    rank.progress();
                    ucp_worker_wait_mem(rank.worker, region.bytes);
                }
            };
            // An emulated processor is away for so long between calls that each is a new wait.
            const long rests = times_slept() + (rank.lane.slowdown == 1 ? 50 : 0);
            rest_until([&] { return times_slept() >= rests; });
            rank.signal();
            rest_until([&] { return region.load<uint64_t>(0) != 0; });
            CHECK_EQ(region.load<uint64_t>(0), 1ULL << 56);
        } else {
            uint64_t value = 1ULL << 56;
            rank.await_signal();
            Op().put(flag, 0, Data::of(value)).succeeds();
            Op().flush(rank.peer()).succeeds();
        }
        rank.barrier();
    }
}
