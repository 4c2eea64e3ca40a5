// What containers take away: an address family, room in /dev/shm, and descriptors.
#include "harness/case.h"
#include "harness/guests.h"
#include "harness/links.h"
#include "harness/listening.h"
#include "harness/process.h"

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace
{

constexpr ucp_tag_t TAG = 1;
constexpr size_t PEERS = 100;
constexpr rlim_t FEW_DESCRIPTORS = 64;

Options contained(unsigned traits)
{
    return Options().on(traits).from(Start::CLOSED);
}

// As systemd's RestrictAddressFamilies does.
void refuse_family(unsigned family)
{
    constexpr unsigned LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
    sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args) + LOW_HALF),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, family, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog program = {std::size(steps), steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0) {
        skip("this kernel does not take seccomp filters");
    }
    CHECK(socket(static_cast<int>(family), SOCK_DGRAM, 0) < 0 && errno == EAFNOSUPPORT);
}

std::string cause_of(const Endpoint &endpoint)
{
    char cause[4096];
    CHECK_STATUS(laneway_ep_error(endpoint.handle, cause, sizeof(cause)), UCS_ERR_UNREACHABLE);
    return cause;
}

void fill_shm()
{
    const int fd = open("/dev/shm/filler", O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    const char page[4096] = {};
    CHECK(fd >= 0);
    while (write(fd, page, sizeof(page)) > 0) {
    }
    CHECK_EQ(errno, ENOSPC);
    close(fd);
}

// Touches each page of the rings, and of a shared region that is larger than /dev/shm.
void check_shared_memory(Rank &rank)
{
    const Region region(rank, Backing::ALLOCATED, LARGE);
    const Remote remote = rank.share(region);
    Op().put(remote, 0, Buffer(LARGE, TAG)).succeeds();
    Op().flush(rank.peer()).succeeds();
    rank.barrier();
    region.check(TAG);
    rank.check_traffic();
}

// Rank 1 opens the crowd, and rank 0 is short of descriptors. Returns the other side's addresses.
std::vector<std::string> meet_crowd(Rank &rank, std::deque<Node> &crowd)
{
    limit_descriptors(rank.is(0) ? FEW_DESCRIPTORS : RLIM_INFINITY);
    if (rank.is(0)) {
        rank.open();
    }
    std::vector<std::string> addresses;
    for (size_t i = 0; i < PEERS; ++i) {
        if (rank.is(1)) {
            crowd.emplace_back().open();
        }
        addresses.push_back(rank.exchange((rank.is(0) ? rank : crowd.back()).address()));
    }
    rank.part();
    return addresses;
}

// The service thread has the worker meanwhile. A busy machine can only lower the figure.
void check_rests(Where where = Where())
{
    const Clock::duration before = processor_time();
    const Clock::time_point start = Clock::now();
    sleep_for(400ms);
    check_below(milliseconds(processor_time() - before), milliseconds(Clock::now() - start) / 4,
                "the processor time in a sleep", where);
}

} // namespace

CASE(ipv6_refused, contained(FAULTS | NETWORK))
{
    refuse_family(AF_INET6);
    rank.meet();
    rank.check_traffic();
    Service service(rank);
    Ends(rank, service).check_traffic(rank);
}

// The other end offers ::1 as well, and may dial first.
CASE(ipv6_refused_on_one_side, contained(FAULTS | NETWORK))
{
    need_ipv6();
    if (rank.is(0)) {
        refuse_family(AF_INET6);
    }
    rank.meet();
    rank.check_traffic();
}

CASE(ipv4_refused_on_one_side, contained(FAULTS | NETWORK).logs())
{
    need_ipv6();
    if (rank.is(0)) {
        refuse_family(AF_INET);
    }
    rank.lane.remote = "::1";
    rank.meet();
    rank.check_traffic();
    if (rank.is(0)) {
        check_contains(rank.take_log(), "tcp/lo 127.0.0.1 cannot be used");
    }
}

CASE(families_have_nothing_in_common, contained(FAULTS | NETWORK).logs())
{
    need_ipv6();
    refuse_family(rank.is(0) ? AF_INET6 : AF_INET);
    rank.meet();
    rank.part();
    Op().flush(rank.peer()).fails(UCS_ERR_UNREACHABLE);
    check_contains(cause_of(rank.peer()), rank.is(0)
                                              ? "none of the peer's addresses is of the same kind"
                                              : "Address family not supported");
    rank.barrier();
}

CASE(unix_sockets_refused, contained(BASELINE).logs())
{
    refuse_family(AF_UNIX);
    rank.lane.active = "tcp";
    rank.meet();
    rank.check_traffic();
    check_contains(rank.take_log(), "Address family not supported");
}

CASE(netlink_refused, contained(FAULTS).logs())
{
    refuse_family(AF_NETLINK);
    rank.meet();
    rank.check_traffic();
}

// One end lists its addresses without netlink. The other has only the family that it is to find.
static void check_found_without_netlink(Rank &rank, const char *address, const char *subnet)
{
    const Links links(rank, 1);
    run(std::string("ip address add ") + address + " dev link0 nodad 2>/dev/null");
    if (rank.is(0)) {
        refuse_family(AF_NETLINK);
    } else {
        run("ip address delete " + links.address(0, 1) + "/24 dev link0");
    }
    rank.lane.remote = subnet;
    rank.meet();
    rank.check_traffic();
}

CASE(netlink_refused_with_a_second_ipv4_address, on_links())
{
    check_found_without_netlink(rank, rank.is(0) ? "10.8.0.1/16" : "10.8.1.2/16", "10.8.");
}

CASE(netlink_refused_with_an_ipv6_address, on_links())
{
    need_ipv6();
    check_found_without_netlink(rank, rank.is(0) ? "fd00:8::1/64" : "fd00:8::2/64", "fd00:8::");
}

CASE(dev_shm_is_full_from_the_start, contained(FAULTS | DIRECT))
{
    mount_privately("tmpfs", "/dev/shm", 0, "size=1m");
    fill_shm();
    rank.meet();
    check_shared_memory(rank);
}

CASE(dev_shm_is_tiny_and_fills_up_later, contained(FAULTS | DIRECT))
{
    mount_privately("tmpfs", "/dev/shm", 0, "size=1m");
    rank.meet();
    rank.peer().check_lane(rank.lane);
    fill_shm();
    rank.barrier();
    check_shared_memory(rank);
}

// Growing a memfd past this limit would raise SIGXFSZ.
CASE(file_size_limit_is_below_a_shared_segment, contained(BASELINE).logs())
{
    const rlimit limit = {64 * KIB, 64 * KIB};
    CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    rank.lane.active = "tcp";
    rank.meet();
    check_shared_memory(rank);
    check_contains(rank.take_log(), "ulimit -f");
}

CASE(descriptors_run_out_at_the_dialler, contained(FAULTS).logs())
{
    std::deque<Node> crowd;
    const std::vector<std::string> addresses = meet_crowd(rank, crowd);
    if (rank.is(1)) {
        rank.await_signal();
        return;
    }
    const size_t at_rest = open_descriptors().size();
    for (const std::string &address : addresses) {
        rank.connect(address);
    }
    CHECK_EQ(open_descriptors().size(), at_rest);

    std::vector<Endpoint *> connected;
    for (Endpoint &endpoint : rank.endpoints) {
        if (Op().flush(endpoint).wait() == UCS_OK) {
            connected.push_back(&endpoint);
        } else {
            check_contains(cause_of(endpoint), "ulimit -n");
        }
    }
    // A peer costs one, and setting the last one up may need another.
    CHECK(connected.size() + at_rest + 2 >= FEW_DESCRIPTORS);
    CHECK_BELOW(connected.size(), PEERS);
    check_contains(rank.take_log(), "ulimit -n");
    check_rests();
    for (Endpoint *endpoint : connected) {
        send_checked(*endpoint, 100, TAG);
        Op().flush(*endpoint).succeeds();
    }

    // A refusal is not remembered.
    limit_descriptors(RLIM_INFINITY);
    rank.connect(addresses.back()).check_lane(rank.lane);
    rank.signal();
}

// The callers wait in the kernel's backlog, where they count as alive.
CASE(descriptors_run_out_at_the_listener, contained(FAULTS).logs())
{
    // Once there is room again, the lanes would race, and a slow machine may let TCP win.
    set_setting("TLS", rank.lane.active);
    std::deque<Node> crowd;
    const std::vector<std::string> addresses = meet_crowd(rank, crowd);
    const pid_t other = other_pid(rank);
    if (rank.is(1)) {
        std::deque<Op> ops;
        const Buffer sent(100, TAG);
        // They all come at once. Alone, one that got the last descriptor would soon be turned away,
        // since none is left to receive its shared memory.
        stop(other);
        for (size_t i = 0; i < PEERS; ++i) {
            ops.emplace_back().send(crowd[i].connect(addresses[i]), sent, TAG);
        }
        CHECK(kill(other, SIGCONT) == 0);
        rank.signal();
        rank.await_signal();
        all_succeed(ops);
        for (Node &node : crowd) {
            node.endpoints.front().check_lane(rank.lane);
        }
        rank.signal();
        return;
    }
    rank.await_signal();
    std::string log;
    rank.progress_until([&] {
        log += rank.take_log();
        return log.find("ulimit -n") != std::string::npos;
    });
    rank.progress_for(100ms);
    check_rests();

    limit_descriptors(RLIM_INFINITY);
    rank.signal();
    for (size_t i = 0; i < PEERS; ++i) {
        recv_checked(rank, 100, TAG);
    }
    rank.await_signal();
}
