#include "scenario.h"

#include <algorithm>
#include <csignal>
#include <ctime>
#include <dlfcn.h>

namespace
{

template <typename Function> Function *from_interposer(const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    CHECK(found != nullptr);
    return reinterpret_cast<Function *>(found);
}

void filter_arriving(const std::string &rule)
{
    change_network("nft 'add table inet wire; "
                   "add chain inet wire arriving { type filter hook input priority 0; }; "
                   "add rule inet wire arriving udp dport 4791 " +
                   rule + "'");
}

} // namespace

Options scenario(unsigned traits)
{
    return Options().on(traits).from(Start::CLOSED);
}

void imitate(const char *profile, const char *modifiers)
{
    if (profile[0] != '\0') {
        set_setting("TEST_PROFILE", profile);
    }
    if (modifiers[0] != '\0') {
        set_setting("TEST_DEVICE", modifiers);
    }
}

void inject(const std::string &faults)
{
    from_interposer<decltype(interposer_inject)>("interposer_inject")(faults.c_str());
}

interposer_report_t observe()
{
    interposer_report_t report{};
    from_interposer<decltype(interposer_observe)>("interposer_observe")(&report);
    return report;
}

uint64_t rdma_bytes()
{
    const interposer_report_t report = observe();
    return report.read_bytes + report.write_bytes;
}

Clock::duration dial(Rank &rank)
{
    rank.meet();
    rank.barrier();
    const Clock::time_point start = Clock::now();
    if (rank.is(0)) {
        const Buffer sent(100, TAG);
        Op().send_sync(rank.peer(), sent, TAG).succeeds();
    } else {
        recv_checked(rank, 100, TAG);
    }
    return Clock::now() - start;
}

void check_lanes(Rank &rank, const char *of_rank_0, const char *of_rank_1, Where where)
{
    rank.lane.active = rank.is(0) ? of_rank_0 : of_rank_1;
    rank.peer().check_lane(rank.lane, where);
    rank.check_traffic(where);
    rank.barrier(where);
}

void dial_and_check(Rank &rank, const char *lane, Where where)
{
    dial(rank);
    check_lanes(rank, lane, lane, where);
}

std::string add_peer(Rank &rank, std::deque<Node> &nodes)
{
    Node &node = rank.is(0) ? rank : nodes.emplace_back();
    if (node.worker == nullptr) {
        node.open();
    }
    Endpoint &endpoint = node.connect(rank.exchange(node.address()));
    if (rank.is(0)) {
        send_checked(endpoint, 300 * KIB, TAG);
    } else {
        recv_checked(node, 300 * KIB, TAG);
    }
    std::string lane = endpoint.active_path().lane;
    CHECK(rank.exchange(lane) == lane);
    return lane;
}

void drop_arriving(const std::string &match)
{
    filter_arriving(match + " drop");
}

void count_arriving(const std::string &match)
{
    filter_arriving(match + " counter");
}

uint64_t arrived_bytes()
{
    const std::string rules = run("nft list chain inet wire arriving");
    const std::string word = " bytes ";
    check_contains(rules, word);
    return std::stoull(rules.substr(rules.find(word) + word.size()));
}

void refuse_leaving(const std::string &match)
{
    change_network("nft 'add table inet wire; "
                   "add chain inet wire leaving { type filter hook output priority 0; }; "
                   "add rule inet wire leaving udp dport 4791 " +
                   match + " drop'");
}

void stop_for(std::chrono::seconds duration)
{
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGCONT;
    itimerspec when{};
    when.it_value.tv_sec = duration.count();
    timer_t timer{};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &when, nullptr) == 0);
    const Clock::time_point start = Clock::now();
    raise(SIGSTOP);
    CHECK(Clock::now() - start > duration / 2);
    CHECK(timer_delete(timer) == 0);
}

void check_one_line(const std::string &log, const std::string &level,
                    const std::vector<std::string> &parts, Where where)
{
    check_equal(std::count(log.begin(), log.end(), '\n'), 1, "the number of log lines", where);
    check_contains(log, "] " + level + ": ", where);
    for (const std::string &part : parts) {
        check_contains(log, part, where);
    }
}

void check_silent(Rank &rank, Where where)
{
    check(rank.take_log().empty(), "nothing more is logged", where);
}

void check_dialler_warned(Rank &rank, const std::vector<std::string> &parts, Where where)
{
    // A second warning might come as late as the closing.
    rank.finish();
    if (rank.is(0)) {
        check_one_line(rank.take_log(), "warning", parts, where);
    } else {
        check_silent(rank, where);
    }
}

uint64_t promised(Clock::duration limit)
{
#ifdef SANITIZED
    limit *= 3;
#endif
    return milliseconds(limit);
}
