// Moments when two rare things meet: a death in mid-frame, a limit during set-up, an early exit.
#include "harness/case.h"
#include "harness/process.h"

#include <csignal>
#include <cstring>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace
{

// The kernel exempts a privileged process from its limit on descriptors in flight.
void drop_capabilities()
{
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct none[2]{};
    CHECK(syscall(SYS_capset, &header, none) == 0);
}

bool pass_descriptor(int socket_fd)
{
    char byte = 0;
    iovec iov{&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr message{nullptr, 0, &iov, 1, control, sizeof(control), 0};
    cmsghdr *header = CMSG_FIRSTHDR(&message);
    const int passed = STDERR_FILENO;
    header->cmsg_len = CMSG_LEN(sizeof(passed));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &passed, sizeof(passed));
    return sendmsg(socket_fd, &message, MSG_DONTWAIT) == 1;
}

void send_tiny(Endpoint &endpoint, size_t count)
{
    const Buffer tiny(8, 1);
    for (size_t i = 0; i < count; ++i) {
        Op().send(endpoint, tiny, 1).succeeds();
    }
}

} // namespace

// The counts leave the sender refused credit, with just enough left to begin one more message.
CASE(flooder_dies_in_the_middle_of_a_frame,
     Options().on(FAULTS | DIRECT).set("UNEXPECTED_BUDGET", "1100K").with_victim().logs())
{
    const pid_t other = other_pid(rank);
    if (rank.is(1)) {
        send_tiny(rank.peer(), 8288);
        rank.progress_for(50ms);
        stop(other);
        send_tiny(rank.peer(), 255);
        const Buffer cut(16 * KIB, 1);
        Op last;
        last.send(rank.peer(), cut, 2);
        CHECK(kill(other, SIGCONT) == 0);
        raise(SIGKILL);
    }
    rank.part();
    rank.progress_until([&] { return rank.peer().failures > 0; });
    recv_checked(rank, 8, 1);
}

CASE(flush_succeeds_after_the_target_saw_the_put_and_left, Options().on(PAIR))
{
    std::optional<Region> region(std::in_place, rank, Backing::REGISTERED, sizeof(uint64_t));
    region->store<uint64_t>(0, 0);
    const Remote remote = rank.share(*region);
    rank.barrier();
    rank.part();
    if (rank.is(1)) {
        rank.progress_until([&] { return region->load<uint64_t>(0) == 1; });
        return;
    }
    uint64_t flag = 1;
    Op().put(remote, 0, Data::of(flag)).succeeds();
    rank.progress_until([&] { return rank.peer().failures > 0; });
    Op().flush(rank).succeeds();
    Op().close(rank.peer()).succeeds();
}

// A later send, and not the lane's notice of room, empties the backlog that the flush waits for.
CASE(flush_completes_when_a_later_send_clears_the_backlog, Options())
{
    if (!rank.is(0)) {
        return;
    }
    const Buffer payload(8 * KIB, 1);
    std::deque<Op> ops;
    for (size_t burst = 1; burst <= 40; ++burst) {
        for (size_t i = 0; i < burst; ++i) {
            ops.emplace_back().send(rank.peer(), payload, 1);
        }
        ops.emplace_back().flush(rank.peer());
        rank.progress();
        send_tiny(rank.peer(), 1);
        all_succeed(ops);
        ops.clear();
    }
}

CASE(endpoint_closed_unused_keeps_its_place_in_the_pairing, Options().on(PAIR).from(Start::MET))
{
    if (rank.is(0)) {
        Op().close(rank.peer()).succeeds();
    }
    Endpoint &second = rank.connect(rank.peer_address);
    rank.barrier();
    if (rank.is(0)) {
        second.check_lane(rank.lane);
        Op().close(second, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    } else {
        rank.progress_until([&] { return second.failures + rank.peer().failures > 0; });
        CHECK_EQ(rank.peer().failures, 0);
        Op().close(second).succeeds();
    }
    rank.barrier();
}

// As when many ranks of one user dial each other at once.
CASE(descriptors_in_flight_only_delay_shared_memory,
     Options().on(FAULTS | DIRECT).set("TLS", "shm,tcp").from(Start::CLOSED))
{
    drop_capabilities(); // They are per thread, so before the service thread starts.
    rank.meet();
    if (rank.is(0)) {
        int pair[2];
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
        limit_descriptors(200);
        while (pass_descriptor(pair[0])) {
        }
        CHECK_EQ(errno, ETOOMANYREFS);
        // The count is the user's, so leave a margin for other processes taking theirs.
        limit_descriptors(64);

        Op connect;
        connect.flush(rank.peer());
        rank.progress_for(30ms);
        CHECK(!connect.done());
        close(pair[0]);
        close(pair[1]);
        connect.succeeds();
    }
    rank.barrier();
}

CASE(allocated_regions_leave_descriptors_for_others, Options().on(FAULTS | DIRECT).logs())
{
    limit_descriptors(128);
    std::deque<Region> regions;
    for (int i = 0; i < 200; ++i) {
        regions.emplace_back(rank, Backing::ALLOCATED, 100);
    }
    CHECK_BELOW(open_descriptors().size(), 64);
    check_contains(rank.take_log(), "ulimit -n");

    const Remote remote = rank.share(regions.back());
    Op().put(remote, 0, Buffer(100, 1)).succeeds();
    Op().flush(rank).succeeds();
    rank.barrier();
    regions.back().check(1);
}
