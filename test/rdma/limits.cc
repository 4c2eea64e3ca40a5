// Running out of locked memory, queue pairs and the rings' budget.
#include "scenario.h"

#include <csignal>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace
{

// All that stays of root is reading files, since the build folder may be closed to other users.
void become_nobody()
{
    constexpr uid_t NOBODY = 65534;
    __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct kept[2] = {};
    kept[0].effective = kept[0].permitted = CAP_TO_MASK(CAP_DAC_READ_SEARCH);

    CHECK(prctl(PR_SET_KEEPCAPS, 1) == 0);
    CHECK(setgroups(0, nullptr) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    CHECK(syscall(SYS_capset, &header, kept) == 0);
    // Changing the user has cleared both.
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
}

void check_under_memlock(Rank &rank, bool limited, const char *lane, rlim_t bytes = 64 * KIB)
{
    if (limited) {
        const rlimit limit = {bytes, bytes};
        CHECK(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
        become_nobody();
    }
    // The windows are small, so less is moved here than in other cases.
    constexpr size_t SIZE = 300 * KIB;
    dial(rank);
    rank.lane.active = lane;
    rank.peer().check_lane(rank.lane);
    for (const int sender : {0, 1}) {
        rank.is(sender) ? send_checked(rank.peer(), SIZE, TAG) : recv_checked(rank, SIZE, TAG);
    }

    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, SIZE);
        const Remote remote = rank.share(region);
        const Buffer sent(SIZE, TAG);
        const Buffer fetched(SIZE);
        Op().put(remote, 0, sent).succeeds();
        Op().flush(rank.peer()).succeeds();
        Op().get(remote, 0, fetched).succeeds();
        fetched.check(TAG);
        rank.barrier();
        region.check(TAG);
    }
    if (limited) {
        check_contains(rank.take_log(),
                       "locked memory is limited to " + std::to_string(bytes / KIB) + " KiB");
    }
}

// Adds peers until two in a row are on another lane than the first. Returns that lane.
std::string add_peers_until_they_spill(Rank &rank, std::deque<Node> &nodes, const char *first_lane)
{
    constexpr int PEERS_MAX = 16;
    CHECK(add_peer(rank, nodes) == first_lane);
    check_silent(rank);
    for (int count = 1; add_peer(rank, nodes) == first_lane; ++count) {
        CHECK_BELOW(count, PEERS_MAX);
    }
    std::string later = add_peer(rank, nodes);

    // The first peer keeps its lane.
    Endpoint &first = rank.is(0) ? rank.peer() : nodes.front().endpoints.front();
    rank.is(0) ? send_checked(first, 100, TAG) : recv_checked(nodes.front(), 100, TAG);
    CHECK(first.active_path().lane == first_lane);
    rank.barrier();
    rank.part();
    return later;
}

} // namespace

CASE(memlock_of_64_kib_on_both_sides, scenario(RDMA).logs())
{
    check_under_memlock(rank, true, rank.lane.active);
}

CASE(memlock_of_64_kib_at_the_peer, scenario().logs())
{
    check_under_memlock(rank, rank.is(1), "rc");
}

// Under a profile, the device's queues are locked memory too.
CASE(memlock_of_64_kib_with_hardware_queues, scenario().logs())
{
    imitate("mlx5_roce_bond");
    check_under_memlock(rank, true, "rc");
}

CASE(memlock_too_low_for_rc, scenario().logs())
{
    imitate("mlx5_roce_bond");
    check_under_memlock(rank, true, "ud", 33 * KIB);
}

// The limit that most distributions set.
CASE(memlock_of_8_mib_copies_only_what_does_not_fit, scenario().logs())
{
    const rlimit limit = {8 * MIB, 8 * MIB};
    CHECK(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    become_nobody();
    dial_and_check(rank, "rc");
    check_silent(rank);

    rank.is(0) ? send_checked(rank.peer(), 9 * MIB, TAG) : recv_checked(rank, 9 * MIB, TAG);
    const uint64_t before = rdma_bytes();
    rank.barrier();
    rank.is(0) ? send_checked(rank.peer(), MIB, TAG) : recv_checked(rank, MIB, TAG);
    CHECK(rank.is(0) || rdma_bytes() - before >= MIB);
    check_dialler_warned(rank, {"copies large payloads", "locked memory is limited to 8192 KiB"});
}

CASE(queue_pairs_run_out, scenario().logs())
{
    imitate("", rank.is(0) ? "max_qps=4" : "");
    std::deque<Node> nodes;
    const std::string later = add_peers_until_they_spill(rank, nodes, "rc");
    CHECK(later == "ud" || later == "tcp");
    check_dialler_warned(rank, {"queue pair"});
}

CASE(ring_budget_runs_out, scenario().logs())
{
    imitate("e810");
    if (rank.is(0)) {
        set_setting("RC_RING_BUDGET", "256K");
    }
    std::deque<Node> nodes;
    CHECK(add_peers_until_they_spill(rank, nodes, "rc_nosrq") == "ud");
    check_dialler_warned(rank, {"RC_RING_BUDGET"});
}
