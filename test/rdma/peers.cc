// Peers that die, stop, compute, are cut off, or live on the same machine.
#include "scenario.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <set>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

constexpr ucp_tag_t NEVER_MATCHED = 2;

Options impatient()
{
    return Options().on(RDMA).set("PEER_TIMEOUT", "1s");
}

// A child signals the other rank once this process has stopped, and resumes it at that rank's
// signal. It allocates nothing, since another thread may have held the allocator at the fork.
void stop_between_signals(const Rank &rank)
{
    const pid_t parent = getpid();
    const int stat = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    const pid_t child = fork();
    CHECK(stat >= 0 && child >= 0);
    if (child == 0) {
        char text[256] = "";
        CHECK(kill(parent, SIGSTOP) == 0);
        for (Patience patience; strstr(text, ") T ") == nullptr; patience.pause(false)) {
            CHECK(pread(stat, text, sizeof(text) - 1, 0) > 0);
        }
        rank.signal();
        rank.await_signal();
        _exit(kill(parent, SIGCONT) == 0 ? 0 : 1);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_EQ(status, 0);
    close(stat);
}

// Each rank keeps a put in flight until its endpoint fails. `cut` runs after the first one.
void check_cut(Rank &rank, void (*cut)())
{
    const Region region(rank, Backing::REGISTERED, 256 * KIB);
    const Remote remote = rank.share(region);
    const Buffer sent(region.size, TAG);
    rank.part();
    Op unmatched;
    unmatched.send_sync(rank.peer(), {sent.bytes(), 8}, NEVER_MATCHED);

    Clock::time_point cut_at;
    ucs_status_t status = UCS_OK;
    for (unsigned round = 0; status == UCS_OK; ++round) {
        Op put;
        put.put(remote, 0, sent);
        if (round == 1) {
            rank.barrier();
            cut();
            cut_at = Clock::now();
        }
        status = Op().flush(rank.peer()).wait();
        put.wait();
        if (round >= 1) {
            CHECK_BELOW(milliseconds(Clock::now() - cut_at), promised(10s));
        }
    }
    CHECK_STATUS(status, UCS_ERR_ENDPOINT_TIMEOUT);
    unmatched.fails(UCS_ERR_ENDPOINT_TIMEOUT);
    rank.progress_until([&] { return rank.peer().failures > 0; });
    CHECK_STATUS(rank.peer().failure, UCS_ERR_ENDPOINT_TIMEOUT);
    region.check(TAG);
    rank.barrier();
}

std::set<int> tcp_connections()
{
    std::set<int> found;
    for (int fd = 0; fd < FD_SETSIZE; ++fd) {
        tcp_info info{};
        socklen_t length = sizeof(info);
        if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
            info.tcpi_state == TCP_ESTABLISHED) {
            found.insert(fd);
        }
    }
    return found;
}

// The one connection that the library has kept since `before`.
int await_tether(Rank &rank, const std::set<int> &before)
{
    std::set<int> added;
    rank.progress_until([&] {
        added = tcp_connections();
        return added.size() == before.size() + 1;
    });
    for (const int fd : before) {
        added.erase(fd);
    }
    CHECK_EQ(added.size(), 1);
    return *added.begin();
}

} // namespace

CASE(peer_is_killed, Options().on(RDMA).with_victim().logs())
{
    rank.part();
    if (rank.is(1)) {
        rank.await_message(NEVER_MATCHED + 1);
        rank.barrier();
        raise(SIGKILL);
    }
    const Buffer sent(LARGE);
    Op large;
    Op sync;
    large.send(rank.peer(), sent, NEVER_MATCHED);
    sync.send_sync(rank.peer(), {sent.bytes(), 8}, NEVER_MATCHED + 1);
    rank.barrier();
    const Clock::time_point killed_at = Clock::now();

    large.fails(UCS_ERR_CONNECTION_RESET);
    sync.fails(UCS_ERR_CONNECTION_RESET);
    rank.progress_until([&] { return rank.peer().failures > 0; });
    CHECK_STATUS(rank.peer().failure, UCS_ERR_CONNECTION_RESET);
    CHECK_BELOW(milliseconds(Clock::now() - killed_at), promised(2s));
}

// The child inherits mappings that keep its parent's queue pairs answering.
CASE(peer_is_killed_and_its_child_lives_on, Options().on(RDMA).with_victim().logs())
{
    rank.part();
    if (rank.is(1)) {
        const pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            sleep_for(std::chrono::milliseconds(promised(5s)));
            _exit(0);
        }
        rank.barrier();
        raise(SIGKILL);
    }
    rank.barrier();
    const Clock::time_point killed_at = Clock::now();
    rank.progress_until([&] { return rank.peer().failures > 0; });
    CHECK_STATUS(rank.peer().failure, UCS_ERR_CONNECTION_RESET);
    CHECK_BELOW(milliseconds(Clock::now() - killed_at), promised(4s));
}

CASE(peer_is_killed_without_a_tether, impatient().set("NET_DEVICES", "rxe0:1").with_victim().logs())
{
    rank.part();
    rank.barrier();
    if (rank.is(1)) {
        raise(SIGKILL);
    }
    const Clock::time_point killed_at = Clock::now();
    rank.progress_until([&] { return rank.peer().failures > 0; });
    // Only a connection that rdma_cm made is told of the end.
    CHECK(rank.peer().failure == UCS_ERR_ENDPOINT_TIMEOUT ||
          (rank.lane.has(RC) && rank.peer().failure == UCS_ERR_CONNECTION_RESET));
    CHECK_BELOW(milliseconds(Clock::now() - killed_at), promised(5s));
}

CASE(broken_tether_ends_nothing, scenario(RDMA))
{
    const std::set<int> before = tcp_connections();
    rank.meet();
    rank.barrier();
    rank.peer().check_lane(rank.lane);
    const int tether = await_tether(rank, before);
    rank.barrier();
    if (rank.is(0)) {
        CHECK(shutdown(tether, SHUT_RDWR) == 0);
    }
    rank.progress_until([&] { return tcp_connections() == before; });
    rank.progress_for(2500ms);
    rank.check_traffic();
}

// TCP is proven first when the peer resumes, and must not win for that.
CASE(peer_is_stopped_before_the_dial, scenario().set("PEER_TIMEOUT", "1s").logs())
{
    rank.meet();
    if (rank.is(0)) {
        rank.await_signal();
        Op flush;
        flush.flush(rank.peer());
        std::string log;
        rank.progress_until([&] { return !(log = rank.take_log()).empty(); });
        rank.progress_for(1s);
        rank.signal();
        flush.succeeds();
        check_one_line(log + rank.take_log(), "warning", {"it may be stopped"});
    } else {
        stop_between_signals(rank);
    }
    rank.barrier();
    check_lanes(rank, "rc", "rc");
    check_silent(rank);
}

// A new connection on the same path may be through before the old one tries again.
CASE(outage_shorter_than_the_timeout_loses_nothing,
     Options().on(RDMA).set("PEER_TIMEOUT", "7s").logs())
{
    const Buffer buffer(MIB, rank.is(0) ? TAG : BLANK);
    drop_arriving();
    rank.barrier();
    Op op;
    rank.is(0) ? op.send(rank.peer(), buffer, TAG) : op.recv(rank, buffer, TAG);
    rank.progress_for(1500ms);
    CHECK(!op.done());
    rank.barrier();
    change_network("nft flush ruleset");
    op.succeeds();
    buffer.check(TAG);
    if (const std::string log = rank.take_log(); !log.empty()) {
        check_one_line(log, "warning", {std::string("moved to ") + rank.lane.active + "/rxe0:1"});
    }
}

// The small messages are more than the stopped rank has receives for.
CASE(peer_is_stopped_for_longer_than_the_timeout, impatient())
{
    constexpr unsigned COUNT = 600;
    const Buffer sent(4 * KIB, TAG);
    if (rank.is(0)) {
        rank.await_signal();
        sleep_for(100ms);
        std::deque<Op> ops;
        for (unsigned i = 0; i < COUNT; ++i) {
            ops.emplace_back().send(rank.peer(), sent, TAG);
        }
        ops.emplace_back().flush(rank.peer());
        all_succeed(ops);
    } else {
        rank.signal();
        stop_for(3s);
        for (unsigned i = 0; i < COUNT; ++i) {
            recv_checked(rank, sent.size(), TAG);
        }
    }
    rank.check_traffic();
}

CASE(peer_makes_no_call_during_puts_and_flush, Options().on(RDMA))
{
    for (const size_t size : {size_t{8}, MIB}) {
        const Region region(rank, Backing::REGISTERED, size);
        const Remote remote = rank.share(region);
        if (rank.is(0)) {
            const Buffer sent(size, size);
            const Buffer fetched(size);
            rank.await_signal();
            Op().put(remote, 0, sent).succeeds();
            Op().flush(rank.peer()).succeeds();
            Op().get(remote, 0, fetched).succeeds();
            fetched.check(size);
            rank.signal();
        } else {
            rank.signal();
            rank.await_signal();
            region.check(size);
        }
    }
}

CASE(link_is_cut_under_traffic, impatient().logs())
{
    check_cut(rank, [] { change_network("tc qdisc add dev eth1 root netem loss 100%"); });
}

// The side connection still shows a living process.
CASE(link_stops_carrying_rdma_under_traffic, impatient().logs())
{
    check_cut(rank, [] { drop_arriving(); });
}

// More than one completion queue holds, and than the shared receive queue has windows for.
CASE(many_peers_send_at_once, scenario(RDMA))
{
    constexpr size_t PEERS = 48;
    constexpr size_t MESSAGES = 8;
    constexpr size_t SIZE = 6 * KIB;
    rank.open();
    const std::string address = rank.exchange(rank.address());
    rank.part();
    if (rank.is(0)) {
        for (size_t i = 0; i < PEERS * MESSAGES; ++i) {
            recv_checked(rank, SIZE, i % MESSAGES);
        }
        CHECK(!rank.lane.has(RC) || observe().rc_alive >= PEERS);
        rank.barrier();
        return;
    }

    std::deque<Node> nodes(PEERS);
    for (Node &node : nodes) {
        node.open();
        node.connect(address);
    }
    for (size_t i = 0; i < PEERS * MESSAGES; ++i) {
        send_checked(nodes[i % PEERS].endpoints.front(), SIZE, i / PEERS);
    }
    for (Node &node : nodes) {
        node.endpoints.front().check_lane(rank.lane);
    }
    rank.barrier();
}

CASE(worker_talks_to_itself, scenario(RDMA))
{
    rank.open();
    rank.connect(rank.address()).check_lane(rank.lane);
    rank.check_traffic();
}

CASE(two_processes_share_a_machine, scenario(RDMA))
{
    if (rank.is(1)) {
        return;
    }
    int link[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, link) == 0);
    const pid_t child = fork();
    CHECK(child >= 0);
    const int index = child == 0 ? 1 : 0;
    close(link[1 - index]);
    {
        Rank neighbour(rank.lane, index, link[index]);
        dial_and_check(neighbour, rank.lane.active);
        neighbour.finish();
    }
    if (child != 0) {
        int status = 0;
        CHECK(waitpid(child, &status, 0) == child);
        CHECK_EQ(status, 0);
    }
}
