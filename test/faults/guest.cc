// The library as a guest in its process. That it prints nothing is checked in every case.
#include "harness/case.h"
#include "harness/process.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

// A forked child holds copies of memory that only its parent may free.
static bool is_forked_child;

extern "C" int __lsan_is_turned_off()
{
    return is_forked_child ? 1 : 0;
}

namespace
{

void use_everything(Rank &rank)
{
    rank.check_traffic();
    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, MIB);
        const Remote remote = rank.share(region);
        const Buffer sent(MIB, 1);
        Op().put(remote, 0, sent).succeeds();
        Op().flush(rank.peer()).succeeds();
        rank.barrier();
        region.check(1);
    }
}

// Runs `body` in a forked child, which then leaves by exit(), as most programs do.
template <typename Body> void in_child(Rank &rank, Body body)
{
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        is_forked_child = true;
        body();
        exit(0);
    }
    int status = -1;
    rank.progress_until([&] { return waitpid(child, &status, WNOHANG) == child; });
    CHECK_EQ(status, 0);
}

void check_error(Op &op, Where where = Where())
{
    check(!op.has_request() && UCS_STATUS_IS_ERR(op.wait()), "the call gives an error", where);
}

} // namespace

CASE(guest_leaves_signals_alone, Options().on(FAULTS).from(Start::CLOSED))
{
    // Through sigaction(), which leaves out the signals that the C library keeps for its threads.
    const auto dispositions = [] {
        std::string text = "mask " + status_field("/proc/self", "SigBlk") + ", ignored";
        for (int number = 1; number < NSIG; ++number) {
            struct sigaction action {
            };
            if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
                text += " " + std::to_string(number);
            }
        }
        return text + ".";
    };
    const std::string before = dispositions();
    rank.meet();
    use_everything(rank);
    check_contains(dispositions(), before);

    // Not even loading the library installs a handler. Sanitizers have their own for crashes.
    for (int number = 1; number < NSIG; ++number) {
#ifdef SANITIZED
        if (number == SIGSEGV || number == SIGBUS || number == SIGFPE) {
            continue;
        }
#endif
        note("signal " + std::to_string(number));
        struct sigaction action {
        };
        sigaction(number, nullptr, &action);
        CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }

    // A signal that the user blocks stays pending: no thread of the library takes it, and dies.
    note("a blocked signal");
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    CHECK(pthread_sigmask(SIG_BLOCK, &blocked, nullptr) == 0 && kill(getpid(), SIGUSR1) == 0);
    rank.check_traffic();
    int taken = 0;
    CHECK(sigwait(&blocked, &taken) == 0);
}

CASE(guest_keeps_no_descriptor, Options().on(FAULTS).from(Start::CLOSED))
{
    const std::vector<int> before = open_descriptors();
    for (int round = 0; round < 3; ++round) {
        rank.endpoints.clear();
        rank.meet();
        use_everything(rank);
        for (const int fd : open_descriptors()) {
            CHECK((fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ||
                  std::find(before.begin(), before.end(), fd) != before.end());
        }
        // The last round leaves its endpoint for the worker to close.
        if (round == 2) {
            Op().close(rank.peer()).succeeds();
            rank.connect(rank.peer_address, Errors::UNHANDLED).check_lane(rank.lane);
            rank.barrier();
            rank.destroy();
        }
        rank.finish();
        CHECK_EQ(open_descriptors().size(), before.size());
    }
}

CASE(guest_in_a_forked_child, Options().on(FAULTS).logs())
{
    Region region(rank, Backing::ALLOCATED, 64);
    const Remote remote = rank.share(region);
    const Buffer sent(LARGE, 1);
    Op in_flight;
    in_flight.send(rank.peer(), sent, 1);
    send_checked(rank.peer(), 100, 2);

    in_child(rank, [&] {
        uint64_t word = 1;
        check_error(Op().send(rank.peer(), Data::of(word), 3));
        check_error(Op().recv(rank, Data::of(word), 0, ANY));
        check_error(Op().put(remote, 0, Data::of(word)));
        check_error(Op().get(remote, 0, Data::of(word)));
        check_error(Op().atomic(remote, 0, UCP_ATOMIC_OP_ADD, Data::of(word)));
        check_error(Op().flush(rank.peer()));
        check_error(Op().flush(rank));
        Endpoint endpoint;
        CHECK(UCS_STATUS_IS_ERR(rank.try_connect(rank.peer_address.data(), &endpoint)));
        CHECK(!rank.has_message(0, ANY));
        CHECK(!rank.progress());

        // What exit handlers would do.
        Op().close(rank.peer()).wait();
        ucp_mem_unmap(rank.context, region.handle);
        rank.destroy();
    });
    in_child(rank, [] {});
    rank.barrier();

    recv_checked(rank, LARGE, 1);
    recv_checked(rank, 100, 2);
    in_flight.succeeds();
    CHECK(!rank.has_message(3));
    region.check(BLANK);
    use_everything(rank);
}

CASE(guest_forks_under_traffic, Options().on(FAULTS))
{
    const Buffer sent(LARGE, 1);
    const Buffer received(LARGE);
    for (int round = 0; round < 10; ++round) {
        Op send;
        Op recv;
        recv.recv(rank, received, 1);
        send.send(rank.peer(), sent, 1);
        in_child(rank, [] {});
        recv.receives(1, LARGE);
        received.check(1);
        received.fill(BLANK);
        send.succeeds();
    }
}
