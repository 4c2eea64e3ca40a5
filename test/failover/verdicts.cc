// What is reported, when a peer is given up, and when nothing must move.
#include "scene.h"

#include "harness/process.h"

#include <csignal>
#include <sched.h>
#include <thread>

namespace
{

// For a loaded machine. It is less than the timeout, so waiting for that twice shows.
constexpr auto TIMEOUT = 3s;
constexpr auto LATENESS = 2s;

// The line of the error that speaks of one path ends where the next path starts.
std::string cause_on(const std::string &error, const Links &links, unsigned link, int rank)
{
    const std::string path = "tcp/" + Links::name(link) + " to " + links.address(link, rank);
    check_contains(error, path);
    const size_t start = error.find(path) + path.size();
    return error.substr(start, error.find("tcp/", start) - start);
}

void expect_no_move(Scene &scene)
{
    scene.expect_events(LANEWAY_EVENT_FAILOVER, 0);
    scene.expect_events(LANEWAY_EVENT_BROKEN, 0);
    scene.expect(scene.is_on(0) && scene.totals(0).failures == 0, "an unbroken first link");
    scene.expect_warnings(0);
}

void keep_to_one_core(Rank &rank)
{
    const uint64_t own = sched_getcpu();
    const uint64_t other = rank.exchange(own);
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(std::min(own, other), &cores);
    CHECK(sched_setaffinity(0, sizeof(cores), &cores) == 0);
}

} // namespace

CASE(every_path_is_dead, over_tcp().set("PEER_TIMEOUT", "3s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    Traffic traffic(rank, scene.endpoint, light_load());
    traffic.run_rounds(8);
    traffic.barrier();
    traffic.allow_failure();
    if (rank.is(0)) {
        links.cut(1, Cut::DOWN);
        links.cut(0, Cut::SILENT);
    }
    rank.barrier();
    const Clock::time_point cut_at = Clock::now();
    scene.send_word();
    traffic.await_failure();
    CHECK_BELOW(milliseconds(Clock::now() - cut_at), milliseconds(TIMEOUT + LATENESS));

    const std::string error = error_of(scene.endpoint);
    const int other = rank.is(0) ? 1 : 0;
    check_contains(cause_on(error, links, 0, other), "answer");
    check_contains(cause_on(error, links, 1, other), rank.is(0) ? "is down" : "no carrier");
    doze_until(rank, [&] { return scene.events.count(LANEWAY_EVENT_PEER_ENDED) != 0; });
    if (rank.is(0)) {
        await_failure(scene.endpoint, UCS_ERR_ENDPOINT_TIMEOUT);
    }
    Op().close(scene.endpoint, UCP_EP_CLOSE_FLAG_FORCE).wait();
}

// Only keepalives can tell, and the search for another path must not start the timeout anew.
CASE(every_path_of_an_idle_peer_is_dead, over_tcp().set("PEER_TIMEOUT", "3s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    if (rank.is(0)) {
        rank.progress_for(100ms);
        links.cut(1, Cut::SILENT);
        links.cut(0, Cut::SILENT);
    }
    rank.barrier();
    const Clock::time_point cut_at = Clock::now();
    await_failure_without_progress(scene.endpoint);
    CHECK_BELOW(milliseconds(Clock::now() - cut_at), milliseconds(TIMEOUT + LATENESS));
    Op().close(scene.endpoint, UCP_EP_CLOSE_FLAG_FORCE).wait();
}

// Its reset is lost with the active link, and the other link says that nothing listens.
CASE(peer_dies_behind_a_cut, over_tcp().set("PEER_TIMEOUT", "3s").with_victim())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    const pid_t other = other_pid(rank);
    Traffic traffic(rank, scene.endpoint, light_load());
    if (rank.is(1)) {
        traffic.run_until([] { return false; });
    }
    traffic.run_rounds(8);
    stop(other);
    links.cut(0, Cut::SILENT);
    CHECK(kill(other, SIGKILL) == 0);
    const Clock::time_point killed_at = Clock::now();
    scene.send_word();
    traffic.await_failure();
    CHECK_BELOW(milliseconds(Clock::now() - killed_at), milliseconds(TIMEOUT + LATENESS));
    check_contains(cause_on(error_of(scene.endpoint), links, 1, 1), "refused");
    rank.part();
}

CASE(failover_is_off_at_one_end, over_tcp().set("PEER_TIMEOUT", "1s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    set_setting("FAILOVER", rank.is(0) ? "on" : "off");
    Scene scene(rank, links);
    Traffic traffic(rank, scene.endpoint, light_load());
    traffic.run_rounds(8);
    traffic.allow_failure();
    if (rank.is(0)) {
        links.cut(0, Cut::SILENT);
    }
    traffic.barrier();
    scene.send_word();
    traffic.await_failure();
    scene.expect_events(LANEWAY_EVENT_FAILOVER, 0);
    scene.expect(scene.totals(1).uses == 0, "the second link is never used");
    Op().close(scene.endpoint, UCP_EP_CLOSE_FLAG_FORCE).wait();
}

CASE(events_and_counters_tell_of_each_outage, over_tcp().set("MAX_RNDV_RAILS", "1"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    const int other = rank.is(0) ? 1 : 0;
    const Path first = scene.totals(0);
    const Path second = scene.totals(1);

    for (unsigned outages = 1; outages <= 2; ++outages) {
        // The whole of an eager message goes into the dead link, and is sent again.
        constexpr size_t SIZE = 8000;
        if (rank.is(0)) {
            links.cut(0, Cut::SILENT);
            send_checked(scene.endpoint, SIZE, 1);
        } else {
            recv_checked(rank, SIZE, 1);
        }
        rank.check_traffic();
        rank.barrier();
        if (rank.is(0)) {
            links.restore(0);
        }
        doze_until(rank, [&] { return scene.events.count(LANEWAY_EVENT_FAILBACK) >= outages; });
        rank.barrier();

        const Event &failover = scene.events.last(LANEWAY_EVENT_FAILOVER);
        const Event &failback = scene.events.last(LANEWAY_EVENT_FAILBACK);
        scene.expect_events(LANEWAY_EVENT_FAILOVER, outages);
        scene.expect_warnings(1);
        CHECK(&failover < &failback);
        CHECK_EQ(failover.peer, laneway_ep_peer(scene.endpoint.handle));
        CHECK(failover.from_lane == "tcp" && failover.from_device == "link0");
        CHECK(failover.lane == "tcp" && failover.device == "link1");
        check_contains(failover.from_remote, links.address(0, other));
        check_contains(failover.remote, links.address(1, other));
        CHECK(!failover.reason.empty() && failover.dropped == 0);
        CHECK(failback.from_device == "link1" && failback.device == "link0");
        CHECK(rank.is(1) || scene.totals(1).bytes_replayed >= outages * SIZE);

        // A late acknowledgement may let rank 1 notice first.
        const bool has_noticed = failover.pause > 0.1;
        CHECK(rank.exchange(has_noticed ? 1 : 0) != 0 || has_noticed);
        if (has_noticed) {
            const Event &suspicion = scene.events.last(LANEWAY_EVENT_SUSPECTED);
            CHECK(&suspicion < &failover && suspicion.device == "link0" && failover.pause < 30);
        }

        const Path backup = scene.totals(1);
        CHECK_EQ(scene.totals(0).uses - first.uses, outages);
        CHECK_EQ(scene.totals(0).failures - first.failures, outages);
        CHECK_EQ(backup.uses - second.uses, outages);
        CHECK_EQ(backup.failures, 0);
        CHECK(backup.bytes_received >= outages * LARGE);
        CHECK(backup.bytes_sent >= outages * LARGE);
        CHECK_BELOW(backup.bytes_sent, outages * (LARGE + 100 * KIB));
    }
}

// The link fails as soon as it is used, and is back at once. Each time it is left alone for longer.
CASE(flapping_link_is_damped, over_tcp())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    Load load = light_load();
    load.interval = 10ms;
    Traffic traffic(rank, scene.endpoint, load);
    size_t flaps = 0;
    for (const auto least_absence : {0ms, 1000ms, 2000ms}) {
        const auto await_event = [&](laneway_event_type_t type) {
            traffic.run_until([&] { return scene.events.count(type) > flaps; });
        };
        if (rank.is(0)) {
            const Clock::time_point cut_at = Clock::now();
            links.cut(0, Cut::DOWN);
            await_event(LANEWAY_EVENT_FAILOVER);
            links.restore(0);
            await_event(LANEWAY_EVENT_FAILBACK);
            scene.expect(Clock::now() - cut_at >= least_absence, "a later failback");
        }
        await_event(LANEWAY_EVENT_FAILBACK);
        traffic.barrier();
        ++flaps;
    }
    traffic.finish();
}

CASE(overload_moves_nothing, over_tcp())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    keep_to_one_core(rank);
    Scene scene(rank, links);
    Load load;
    load.sleeps = false;
    Traffic traffic(rank, scene.endpoint, load);

    // Both ranks and their service threads share one core with these.
    const Clock::time_point end = Clock::now() + 2s;
    std::vector<std::thread> hogs(40);
    for (std::thread &hog : hogs) {
        hog = std::thread([end] {
            while (Clock::now() < end) {
            }
        });
    }
    traffic.run_until([end] { return Clock::now() > end; });
    for (std::thread &hog : hogs) {
        hog.join();
    }
    traffic.run_rounds(8);
    traffic.finish();
    expect_no_move(scene);
}

// First with room in the peer's socket, and then with its window closed.
CASE(stopped_peer_moves_nothing, over_tcp().set("PEER_TIMEOUT", "1s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    const Region region(rank, Backing::REGISTERED, 16 * MIB);
    const Remote remote = rank.share(region);
    const pid_t other = other_pid(rank);
    if (rank.is(0)) {
        const Buffer block(region.size, 1);
        std::deque<Op> ops;
        stop(other);
        for (const size_t size : {size_t{8}, region.size}) {
            ops.emplace_back().put(remote, 0, {block.bytes(), size});
            ops.emplace_back().flush(scene.endpoint);
            const Clock::time_point end = Clock::now() + (size == 8 ? 700ms : 1800ms);
            doze_until(rank, [&] { return Clock::now() > end; });
        }
        CHECK(kill(other, SIGCONT) == 0);
        all_succeed(ops);
    }
    rank.barrier();
    region.check(rank.is(1) ? 1 : BLANK);
    scene.expect_events(LANEWAY_EVENT_SUSPECTED, 0);
    expect_no_move(scene);
}

// The queue stays full for a second and more, and drains all the while.
CASE(slow_link_moves_nothing, over_tcp().set("MAX_RNDV_RAILS", "1"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    if (rank.is(0)) {
        links.limit_rate(0, 20);
        send_checked(scene.endpoint, LARGE, 1);
    } else {
        recv_checked(rank, LARGE, 1);
    }
    expect_no_move(scene);
}

// Only rank 0 returns. Rank 1 dies at its signal.
static void prepare_victim(Rank &rank)
{
    rank.part();
    rank.barrier();
    if (rank.is(1)) {
        rank.await_signal();
        raise(SIGKILL);
    }
}

// The reset gets through and the message does not, so nothing shows that the peer had read it.
CASE(close_fails_if_a_reset_follows_lost_sends, over_tcp().with_victim())
{
    Links links(rank, 1);
    Scene scene(rank, links);
    prepare_victim(rank);
    links.cut(0, Cut::SILENT_OUT);
    scene.send_word();
    Op close;
    close.close(scene.endpoint);
    rank.signal();
    close.fails(UCS_ERR_CONNECTION_RESET);
}

// Linux does that to a SYN that meets a listener as it closes, and sends it again after a second.
CASE(killed_peer_is_noticed_though_the_first_dial_is_dropped, over_tcp().with_victim())
{
    Links links(rank, 1);
    Scene scene(rank, links);
    prepare_victim(rank);
    links.run_at(1, "nft 'add table ip once; add chain ip once in { type filter hook input "
                    "priority 0; }; add rule ip once in tcp flags syn numgen inc mod 100 0 drop'");
    const Clock::time_point start = Clock::now();
    rank.signal();
    rank.progress_until([&] { return scene.endpoint.failures > 0; });
    check_below(milliseconds(Clock::now() - start), 800, "milliseconds to notice");
    CHECK_STATUS(scene.endpoint.failure, UCS_ERR_CONNECTION_RESET);
}
