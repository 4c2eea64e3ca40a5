// Signals, the user's own epoll, and the wakeup calls when they cannot work.
#include "harness/case.h"
#include "harness/process.h"
#include "sleeper.h"

#include <cerrno>
#include <csignal>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace
{

constexpr ucp_tag_t TAG = 7;

ucp_worker_h signalled_worker;

ucp_worker_params_t reporting_to(int epoll_fd, void *user_data, unsigned events)
{
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD | UCP_WORKER_PARAM_FIELD_USER_DATA |
                        UCP_WORKER_PARAM_FIELD_EVENTS;
    params.event_fd = epoll_fd;
    params.user_data = user_data;
    params.events = events;
    return params;
}

// The user data of the one event that comes in time, or NULL.
void *next_event(int epoll_fd, Clock::duration limit)
{
    epoll_event events[2] = {};
    const int count = epoll_wait(epoll_fd, events, 2, static_cast<int>(milliseconds(limit)));
    CHECK(count == 0 || count == 1);
    return count == 1 ? events[0].data.ptr : nullptr;
}

// Each rank's worker reports to an epoll of the rank's own, which also sleeps on nothing else.
void report_to_own_epoll(Rank &rank, unsigned events)
{
    const int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    const ucp_worker_params_t params = reporting_to(epoll_fd, &rank, events);
    rank.open();
    ucp_worker_destroy(rank.worker);
    CHECK_OK(ucp_worker_create(rank.context, &params, &rank.worker));

    int fd = -1;
    CHECK_STATUS(ucp_worker_get_efd(rank.worker, &fd), UCS_ERR_UNSUPPORTED);
    check_contains(rank.take_log(), "event_fd");

    note("only a level is reported again");
    CHECK_OK(ucp_worker_arm(rank.worker));
    CHECK(next_event(epoll_fd, 0s) == nullptr);
    for (int i = 0; i < 2; ++i) {
        CHECK_OK(ucp_worker_signal(rank.worker));
        CHECK(next_event(epoll_fd, 0s) == &rank);
        CHECK(next_event(epoll_fd, 0s) == ((events & UCP_WAKEUP_EDGE) != 0 ? nullptr : &rank));
    }

    note("messages");
    rank.connect(rank.exchange(rank.address()));
    const auto finish = [&](Op &op) {
        while (!op.done()) {
            if (!rank.progress() && ucp_worker_arm(rank.worker) == UCS_OK) {
                CHECK(next_event(epoll_fd, 10s) == &rank);
            }
        }
        op.succeeds();
    };
    for (unsigned round = 0; round < 200; ++round) {
        const Buffer sent(round % 50 == 0 ? LARGE : 8, round);
        const Buffer received(sent.size());
        Op send;
        send.send(rank.peer(), sent, TAG);
        finish(Op().recv(rank, received, TAG));
        finish(send);
        received.check(round);
    }

    note("a worker that is gone reports nothing");
    CHECK_OK(ucp_worker_signal(rank.worker));
    rank.finish();
    CHECK(next_event(epoll_fd, 0s) == nullptr);
    CHECK(close(epoll_fd) == 0);
}

} // namespace

CASE(wakeup_signal_is_heard_once, Options().on(BASELINE))
{
    const Sleeper sleeper(rank);
    sleeper.settle();
    note("after the arm");
    std::thread([&] { CHECK_OK(ucp_worker_signal(rank.worker)); }).join();
    CHECK(sleeper.wakes_within(0s));
    sleeper.settle();

    note("before the arm, and many at once");
    for (int i = 0; i < 1000; ++i) {
        CHECK_OK(ucp_worker_signal(rank.worker));
    }
    CHECK(!rank.progress());
    CHECK(!sleeper.arm());
    CHECK(sleeper.arm());
    CHECK(!sleeper.wakes_within(0s));

    note("before a wait");
    CHECK_OK(ucp_worker_signal(rank.worker));
    CHECK_OK(ucp_worker_wait(rank.worker));
    CHECK(sleeper.arm());
}

CASE(wakeup_signal_works_in_a_signal_handler, Options().on(BASELINE))
{
    static std::atomic<unsigned> handled{0};
    signalled_worker = rank.worker;
    signal(SIGUSR1, [](int) {
        ++handled;
        ucp_worker_signal(signalled_worker); // NOLINT(bugprone-signal-handler,cert-sig30-c)
    });

    // Each signal interrupts the waiting thread wherever it is, inside the library or asleep.
    constexpr unsigned ROUNDS = 2000;
    std::atomic<unsigned> seen{0};
    std::thread interrupter([&, waiter = pthread_self()] {
        for (unsigned round = 1; round <= ROUNDS; ++round) {
            CHECK(pthread_kill(waiter, SIGUSR1) == 0);
            idle_until([&] { return seen == round; });
        }
    });
    for (unsigned round = 1; round <= ROUNDS; ++round) {
        wait_until(rank, [&] { return handled == round; });
        seen = round;
    }
    interrupter.join();
}

CASE(wakeup_calls_do_not_block_around_a_callback,
     Options().on(BASELINE).threads(UCS_THREAD_MODE_MULTI))
{
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = rank.worker;
    param.cb.recv = [](void *, ucs_status_t, const ucp_tag_recv_info_t *, void *arg) {
        auto *worker = static_cast<ucp_worker_h>(arg);
        for (int i = 0; i < 10; ++i) {
            CHECK_OK(ucp_worker_wait(worker));
        }
        // This thread has the worker all the while.
        std::thread([&] { CHECK_OK(ucp_worker_signal(worker)); }).join();
    };
    const Sleeper sleeper(rank);
    void *request = ucp_tag_recv_nbx(rank.worker, nullptr, 0, TAG, EXACT, &param);
    sleeper.settle();
    ucp_request_cancel(rank.worker, request);
    CHECK(sleeper.wakes_within(0s));
    CHECK_STATUS(wait_for(rank, request), UCS_ERR_CANCELED);
}

CASE(wakeup_reports_levels_to_the_users_epoll, Options().on(FAULTS).from(Start::CLOSED).logs())
{
    report_to_own_epoll(rank, UCP_WAKEUP_RX | UCP_WAKEUP_TX);
}

CASE(wakeup_reports_edges_to_the_users_epoll, Options().on(FAULTS).from(Start::CLOSED).logs())
{
    report_to_own_epoll(rank, UCP_WAKEUP_RX | UCP_WAKEUP_TX | UCP_WAKEUP_EDGE);
}

CASE(wakeup_leaks_no_descriptor, Options().on(BASELINE).from(Start::CLOSED).logs())
{
    rank.open();
    const size_t before = open_descriptors().size();
    ucp_worker_h worker = nullptr;
    for (const int not_an_epoll : {-1, STDERR_FILENO}) {
        const ucp_worker_params_t params = reporting_to(not_an_epoll, nullptr, UCP_WAKEUP_RX);
        CHECK_STATUS(ucp_worker_create(rank.context, &params, &worker), UCS_ERR_INVALID_PARAM);
        check_contains(rank.take_log(), "is not an epoll descriptor");
    }

    const ucp_worker_params_t plain{};
    int fds[2] = {-1, -2};
    CHECK_OK(ucp_worker_create(rank.context, &plain, &worker));
    CHECK_OK(ucp_worker_get_efd(worker, &fds[0]));
    CHECK_OK(ucp_worker_get_efd(worker, &fds[1]));
    CHECK_EQ(fds[0], fds[1]);
    CHECK_OK(ucp_worker_arm(worker));
    ucp_worker_destroy(worker);
    CHECK_EQ(open_descriptors().size(), before);
}

CASE(wakeup_needs_its_feature, Options().on(BASELINE).from(Start::CLOSED).logs())
{
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_TAG;
    const ucp_worker_params_t plain{};
    CHECK_OK(ucp_init(&params, nullptr, &rank.context));
    CHECK_OK(ucp_worker_create(rank.context, &plain, &rank.worker));

    int fd = -1;
    CHECK_STATUS(ucp_worker_get_efd(rank.worker, &fd), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(ucp_worker_arm(rank.worker), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(ucp_worker_wait(rank.worker), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(ucp_worker_signal(rank.worker), UCS_ERR_INVALID_PARAM);
    check_contains(rank.take_log(), "UCP_FEATURE_WAKEUP");
    ucp_worker_wait_mem(rank.worker, &fd);
}

CASE(wakeup_is_refused_in_a_forked_child, Options().on(BASELINE))
{
    const Sleeper sleeper(rank);
    sleeper.settle();
    const pid_t child = fork();
    if (child == 0) {
        int fd = -1;
        CHECK_STATUS(ucp_worker_signal(rank.worker), UCS_ERR_UNSUPPORTED);
        CHECK_STATUS(ucp_worker_get_efd(rank.worker, &fd), UCS_ERR_UNSUPPORTED);
        CHECK_STATUS(ucp_worker_arm(rank.worker), UCS_ERR_UNSUPPORTED);
        CHECK_STATUS(ucp_worker_wait(rank.worker), UCS_ERR_UNSUPPORTED);
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_EQ(status, 0);
    CHECK(!sleeper.wakes_within(0s));
}
