// The figures of contrib/bench/failover.sh. Nothing here judges speed.
#include "report.h"
#include "scene.h"

#include <algorithm>
#include <thread>

namespace
{

constexpr unsigned REPEATS = 7;

template <typename T> T median(std::vector<T> values)
{
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

double longest_gap_of_both(Rank &rank, Traffic &traffic)
{
    const uint64_t own = traffic.take_longest_gap() / 1us;
    traffic.finish();
    return static_cast<double>(std::max(own, rank.exchange(own))) / 1000;
}

// Another thread's cut leaves this one free to progress. Each repeat has a new worker, so that the
// damping of a flapping link does not make it wait.
void measure_pause(Rank &rank, const char *name, Cut kind, unsigned target)
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Load load;
    load.sleeps = false;
    std::vector<double> pauses;
    std::vector<double> returns;
    for (unsigned repeat = 0; repeat < REPEATS; ++repeat) {
        Scene scene(rank, links);
        for (const unsigned link : {1, 0}) {
            Traffic traffic(rank, scene.endpoint, load);
            traffic.run_rounds(8);
            traffic.take_longest_gap();
            std::thread change([&] {
                if (rank.is(0)) {
                    link == 1 ? links.cut(0, kind) : links.restore(0);
                }
            });
            scene.await_link(link, traffic);
            change.join();
            (link == 1 ? pauses : returns).push_back(longest_gap_of_both(rank, traffic));
        }
        rank.destroy();
    }
    if (rank.is(0)) {
        const double worst = *std::max_element(pauses.begin(), pauses.end());
        report("%-22s %9.1f %9.1f %9u %-6s %12.1f\n", name, median(pauses), worst, target,
               worst < target ? "met" : "MISSED", median(returns));
    }
}

// Rank 0 streams messages to rank 1. Returns the median of several runs, in MB/s.
double throughput(Rank &rank, Endpoint &endpoint)
{
    constexpr unsigned MESSAGES = 512;
    constexpr unsigned WINDOW = 8;
    const Buffer buffer(MIB, 1);
    std::vector<double> rates;
    for (unsigned run = 0; run < 3; ++run) {
        std::deque<Op> ops;
        rank.barrier();
        const Clock::time_point start = Clock::now();
        for (unsigned i = 0; i < MESSAGES; ++i) {
            Op &op = ops.emplace_back();
            rank.is(0) ? op.send(endpoint, buffer, 1) : op.recv(rank, buffer, 1);
            if (ops.size() == WINDOW) {
                ops.front().succeeds();
                ops.pop_front();
            }
        }
        all_succeed(ops);
        rates.push_back(double{MESSAGES} * MIB / static_cast<double>((Clock::now() - start) / 1us));
    }
    buffer.check(1);
    return median(rates);
}

} // namespace

#define PAUSE(name, kind, target)                                                                  \
    CASE(pause_##name, over_tcp())                                                                 \
    {                                                                                              \
        measure_pause(rank, #name, kind, target);                                                  \
    }

PAUSE(link_down, Cut::DOWN, 100)
PAUSE(lost_address, Cut::NO_ADDRESS, 100)
PAUSE(deleted_link, Cut::DELETED, 100)
PAUSE(reset, Cut::RESET, 100)
PAUSE(silent_loss, Cut::SILENT, 1000)
PAUSE(silent_loss_outward, Cut::SILENT_OUT, 1000)
PAUSE(silent_loss_inward, Cut::SILENT_IN, 1000)
PAUSE(local_firewall, Cut::FIREWALL, 1000)
PAUSE(bad_route, Cut::BAD_ROUTE, 1000)

// The processors set the rate, and drift. So each cut is compared with the time just before it.
CASE(throughput_after_failback, over_tcp().within(120s))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    std::vector<double> rates;
    std::vector<double> shares;
    for (unsigned repeat = 0; repeat < 2 * REPEATS + 1; ++repeat) {
        {
            Scene scene(rank, links);
            rates.push_back(throughput(rank, scene.endpoint));
            if (rank.is(0)) {
                links.cut(0, Cut::SILENT);
            }
            rank.barrier();
            throughput(rank, scene.endpoint);
            if (rank.is(0)) {
                links.restore(0);
            }
            scene.await_link(0);
            shares.push_back(100 * throughput(rank, scene.endpoint) / rates.back());
        }
        rank.barrier();
        rank.destroy();
    }
    if (rank.is(0)) {
        const auto [least, most] = std::minmax_element(shares.begin(), shares.end());
        report("\nMessages of 1 MiB: %.0f MB/s before a cut, and after failback %.1f%% of that "
               "(%.0f to %.0f%% in %zu cuts).\nThe target is 90%%: %s\n",
               median(rates), median(shares), *least, *most, shares.size(),
               median(shares) >= 90 ? "met" : "MISSED");
    }
}
