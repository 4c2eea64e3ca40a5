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

void check_under_memlock(Rank &rank, bool limited)
{
    if (limited) {
        const rlimit limit = {64 * KIB, 64 * KIB};
        CHECK(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
        become_nobody();
    }
    dial(rank);
    // Any lane will do, if it is the same at both ends, and stays.
    static const std::string lane = rank.peer().active_path().lane;
    CHECK(rank.exchange(lane).substr(0, 2) == lane.substr(0, 2));
    check_lanes(rank, lane.c_str(), lane.c_str());

    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, MIB);
        const Remote remote = rank.share(region);
        const Buffer sent(MIB, TAG);
        const Buffer fetched(MIB);
        Op().put(remote, 0, sent).succeeds();
        Op().flush(rank.peer()).succeeds();
        Op().get(remote, 0, fetched).succeeds();
        fetched.check(TAG);
        rank.barrier();
        region.check(TAG);
    }
    if (limited) {
        check_contains(rank.take_log(), "memlock");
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

CASE(memlock_of_64_kib_on_both_sides, scenario().logs())
{
    check_under_memlock(rank, true);
}

CASE(memlock_of_64_kib_at_the_peer, scenario().logs())
{
    check_under_memlock(rank, rank.is(1));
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
