// A cut while one side is leaving, or is not there to progress.
#include "scene.h"

#include "harness/process.h"

#include <csignal>
#include <unistd.h>

namespace
{

constexpr ucp_tag_t MESSAGES = 20;
constexpr size_t SMALL = 2000;

// These sends complete at once, into a link that is dead.
void cut_and_send(Links &links, Scene &scene)
{
    links.cut(0, Cut::SILENT);
    for (ucp_tag_t tag = 0; tag < MESSAGES; ++tag) {
        send_checked(scene.endpoint, SMALL, tag);
    }
}

void receive_all(Rank &rank)
{
    for (ucp_tag_t tag = 0; tag < MESSAGES; ++tag) {
        const Buffer buffer(SMALL);
        Op().recv(rank, buffer, 0, ANY).receives(tag, SMALL);
        buffer.check(tag);
    }
}

void cut_while_closing(Rank &rank, Joining joining)
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links, joining);
    rank.part();
    if (rank.is(0)) {
        const Buffer large(LARGE, MESSAGES);
        Op send;
        cut_and_send(links, scene);
        send.send(scene.endpoint, large, MESSAGES);
        Op().close(scene.endpoint).succeeds();
        send.succeeds();
    } else {
        receive_all(rank);
        recv_checked(rank, LARGE, MESSAGES);
    }
    rank.barrier();
}

void cut_while_leaving(Rank &rank, void (*leave)(Rank &))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    rank.part();
    if (rank.is(0)) {
        cut_and_send(links, scene);
        leave(rank);
    } else {
        receive_all(rank);
        doze_until(rank, [&] { return scene.events.count(LANEWAY_EVENT_PEER_ENDED) != 0; });
    }
}

void sleep_until_done(const Node &node, Op &op)
{
    while (!op.done()) {
        if (!node.progress()) {
            CHECK_OK(ucp_worker_wait(node.worker));
        }
    }
    op.succeeds();
}

} // namespace

CASE(cut_while_closing_an_endpoint, over_tcp())
{
    cut_while_closing(rank, Joining::BY_ADDRESS);
}

CASE(cut_while_closing_a_connection, over_tcp())
{
    cut_while_closing(rank, Joining::BY_SOCKET);
}

CASE(cut_while_destroying_the_worker, over_tcp())
{
    cut_while_leaving(rank, [](Rank &leaver) { leaver.destroy(); });
}

CASE(cut_while_exiting, over_tcp())
{
    cut_while_leaving(rank, [](Rank &) { exit(0); });
}

// Neither application makes a call from the cut until the traffic has moved, nor rank 1 at all.
CASE(cut_while_both_compute, over_tcp())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    const Region region(rank, Backing::REGISTERED, LARGE + 1);
    const Remote remote = rank.share(region);
    if (rank.is(1)) {
        rank.signal();
        for (Patience patience; region.load<char>(LARGE) != 1; patience.pause(true)) {
            sleep_for(1ms);
        }
        check_pattern(region.bytes, LARGE, 1);
        rank.signal();
        rank.await_signal();
        return;
    }

    const Buffer block(LARGE, 1);
    char flag = 1;
    std::deque<Op> puts(2);
    rank.await_signal();
    links.cut(0, Cut::SILENT);
    puts[0].put(remote, 0, block);
    CHECK_OK(ucp_worker_fence(rank.worker));
    puts[1].put(remote, LARGE, Data::of(flag));
    rank.await_signal();
    all_succeed(puts);

    links.restore(0);
    scene.await_link(0);
    block.fill(BLANK);
    Op().get(remote, 0, block).succeeds();
    block.check(1);
    rank.signal();
}

// The peer's kernel answers on the other link, so the peer is alive past the timeout.
CASE(cut_while_the_peer_is_stopped, over_tcp().set("PEER_TIMEOUT", "2s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    const pid_t other = other_pid(rank);
    if (rank.is(0)) {
        stop(other);
        cut_and_send(links, scene);
        const Clock::time_point end = Clock::now() + 3s;
        doze_until(rank, [&] { return Clock::now() > end; });
        CHECK(kill(other, SIGCONT) == 0);
        scene.expect(error_of(scene.endpoint).empty(), "a live peer");
    } else {
        receive_all(rank);
    }
    scene.await_link(1);
    rank.check_traffic();
}

// Nothing but the library wakes either rank.
CASE(cut_while_both_sleep, over_tcp())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    const Buffer buffer(LARGE, rank.is(0) ? 1 : BLANK);
    Op op;
    if (rank.is(0)) {
        links.cut(0, Cut::SILENT);
        sleep_until_done(rank, op.send(scene.endpoint, buffer, 1));
        links.restore(0);
    } else {
        sleep_until_done(rank, op.recv(rank, buffer, 1));
        buffer.check(1);
    }
    while (scene.events.count(LANEWAY_EVENT_FAILBACK) == 0) {
        if (!rank.progress() && scene.events.count(LANEWAY_EVENT_FAILBACK) == 0) {
            CHECK_OK(ucp_worker_wait(rank.worker));
        }
    }
    scene.expect(scene.is_on(0), "the better link");
}

// The window closes at a stopped peer, and the news that it has opened is lost with the link.
CASE(cut_while_the_window_is_closed, over_tcp().set("PEER_TIMEOUT", "3600s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    const Region region(rank, Backing::REGISTERED, 16 * MIB);
    const Remote remote = rank.share(region);
    const pid_t other = other_pid(rank);
    if (rank.is(0)) {
        const Buffer block(region.size, 1);
        Op put;
        stop(other);
        put.put(remote, 0, block);
        rank.progress_for(150ms);
        links.cut(0, Cut::SILENT);
        CHECK(kill(other, SIGCONT) == 0);
        put.succeeds();
        Op().flush(scene.endpoint).succeeds();
    }
    rank.barrier();
    region.check(rank.is(1) ? 1 : BLANK);
    scene.await_link(1);
}
