// Large transfers over several links. Rates are limited so that shares follow from the links, and
// not from the machine's load.
#include "harness/links.h"
#include "harness/listening.h"
#include "harness/mailbox.h"
#include "harness/process.h"
#include "harness/striping.h"
#include "harness/traffic.h"

#include <csignal>
#include <unistd.h>

namespace
{

constexpr unsigned MEGABITS = 200;
constexpr size_t STRIPE_MIN = 256 * KIB;

// Takes a fifth of a second on two such links.
constexpr size_t LONG = 10 * MIB + 1;

// Connected ranks on limited links. Rank 1 has a rail on each.
struct Railway {
    explicit Railway(Rank &rank, unsigned count = 2) : links(rank, count)
    {
        for (unsigned link = 0; rank.is(1) && link < count; ++link) {
            links.limit_rate(link, MEGABITS);
        }
        rank.meet();
        events.emplace(rank);
        carry_until(rank, [&] { return rails_up(*events) == count; });
        active = is_active(rank.peer(), "tcp", links.subnet(0)) ? 0 : 1;
    }

    Links links;
    std::optional<Events> events;
    unsigned active = 0;
};

uint64_t received_on(Rank &rank, unsigned link)
{
    return received_by(rank.peer(), Links::name(link));
}

size_t paths_that_are(Rank &rank, laneway_lane_state_t state)
{
    size_t count = 0;
    for (const Path &path : rank.peer().paths()) {
        count += path.state == state;
    }
    return count;
}

void await_share(Rank &rank, unsigned link, Carrier carrier = Carrier::TAGGED)
{
    const uint64_t before = received_on(rank, link);
    carry_until(
        rank, [&] { return received_on(rank, link) > before + MIB; }, carrier);
}

void check_no_rails(Rank &rank, unsigned count)
{
    const Links links(rank, count);
    rank.meet();
    const Events events(rank);

    for (const Carrier carrier : ALL_CARRIERS) {
        carry(rank, carrier, LARGE);
    }
    CHECK_EQ(events.count(LANEWAY_EVENT_RAIL_UP), 0);
    CHECK_EQ(paths_that_are(rank, LANEWAY_LANE_RAIL), 0);
    CHECK_BELOW(std::min(links.bytes_sent(0), count > 1 ? links.bytes_sent(1) : 0), 64 * KIB);
}

void survive_cut(Rank &rank, bool cuts_active, Cut kind, Carrier carrier)
{
    Railway railway(rank);
    const unsigned link = cuts_active ? railway.active : 1 - railway.active;

    carry(rank, carrier, LONG, [&] { railway.links.cut(link, kind); });
    carry_until(
        rank, [&] { return rails_up(*railway.events) == 1; }, carrier);
    if (rank.is(1)) {
        CHECK(railway.events->last(LANEWAY_EVENT_RAIL_DOWN).device == Links::name(link));
        railway.links.restore(link);
    }
    await_share(rank, link, carrier);
}

void survive_crawl(Rank &rank, bool slows_active)
{
    Railway railway(rank);
    const unsigned link = slows_active ? railway.active : 1 - railway.active;
    const uint64_t before = received_on(rank, link);

    // An even share of these would take the slow link two minutes.
    carry(rank, Carrier::TAGGED, LONG, [&] { railway.links.limit_rate(link, 1); });
    for (const Carrier carrier : ALL_CARRIERS) {
        carry(rank, carrier, LONG / 2);
    }
    if (rank.is(1)) {
        CHECK_BELOW(received_on(rank, link) - before, LONG / 2 + 4 * MIB);
        railway.links.limit_rate(link, MEGABITS);
    }
    await_share(rank, link);
}

} // namespace

CASE(rails_share_every_kind_of_large_transfer, on_links())
{
    const Railway railway(rank, 3);

    for (const Carrier carrier : ALL_CARRIERS) {
        for (unsigned link = 0; link < 3; ++link) {
            const uint64_t sent = railway.links.bytes_sent(link);
            rank.barrier();
            await_share(rank, link, carrier);
            CHECK(rank.is(1) || railway.links.bytes_sent(link) - sent > MIB / 2);
        }
        for (const size_t size : {STRIPE_MIN - 1, STRIPE_MIN, STRIPE_MIN + 1, 2 * STRIPE_MIN + 1}) {
            carry(rank, carrier, size);
        }
    }
    CHECK_EQ(paths_that_are(rank, LANEWAY_LANE_ACTIVE), 1);
    CHECK_EQ(paths_that_are(rank, LANEWAY_LANE_RAIL), 2);
}

CASE(rails_join_the_first_put, on_links())
{
    const Links links(rank, 2);
    if (rank.is(1)) {
        links.limit_rate(0, MEGABITS);
        links.limit_rate(1, MEGABITS);
    }
    rank.meet();
    // Each side knows the other's paths once a message of its own has come.
    send_checked(rank.peer(), 8, 1);
    recv_checked(rank, 8, 1);

    carry(rank, Carrier::PUT, 2 * LONG);
    CHECK(rank.is(0) || (received_on(rank, 0) > STRIPE_MIN && received_on(rank, 1) > STRIPE_MIN));
}

CASE(rails_serve_a_connection_through_a_listener, on_links())
{
    const Links links(rank, 2);
    std::optional<Listener> listener;
    rank.open();
    const Events events(rank);

    if (rank.is(1)) {
        listener.emplace(rank, SocketAddress(links.address(1, 1)));
        rank.exchange(uint64_t{listener->address().port()});
        listener->accept();
    } else {
        create(rank, call_params(SocketAddress(links.address(1, 1), rank.exchange(0))));
    }
    carry_until(rank, [&] { return rails_up(events) == 2; });
    await_share(rank, 0);
    await_share(rank, 1, Carrier::PUT);
    rank.barrier();
    rank.part();
}

CASE(rails_wait_for_a_stopped_sender, on_links())
{
    const Railway railway(rank);
    const auto sender = other_pid(rank);

    carry(rank, Carrier::TAGGED, 2 * LONG, [&] {
        CHECK(kill(sender, SIGSTOP) == 0);
        rank.progress_for(1s);
        CHECK(kill(sender, SIGCONT) == 0);
    });
    for (const Path &path : rank.peer().paths()) {
        CHECK_EQ(path.failures, 0);
    }
    CHECK_EQ(railway.events->count(LANEWAY_EVENT_FAILOVER), 0);
}

CASE(rails_leave_other_layouts_whole, on_links())
{
    const Railway railway(rank);
    const Buffer buffer(LARGE, rank.is(0) ? 5 : BLANK);
    ucp_dt_iov_t entries[] = {{buffer.bytes(), MIB}, {buffer.bytes() + MIB, LARGE - MIB}};
    const Data iov{entries, 2, ucp_dt_make_iov()};
    Mailbox mailbox(rank, 1);

    rank.barrier();
    if (rank.is(0)) {
        Op().send(rank.peer(), buffer, 1).succeeds();
        Op().send(rank.peer(), iov, 2).succeeds();
        Op().send(rank.peer(), buffer, 3).succeeds();
        Op().am_send(rank.peer(), 1, "", buffer, UCP_AM_SEND_FLAG_EAGER).succeeds();
        return;
    }
    Op().recv(rank, {buffer.bytes(), 2 * MIB}, 1).fails(UCS_ERR_MESSAGE_TRUNCATED);
    buffer.check_start(2 * MIB, 5);
    Op().recv(rank, buffer, 2).succeeds();
    buffer.check(5);
    buffer.fill(BLANK);
    Op().recv(rank, iov, 3).succeeds();
    buffer.check(5);
    mailbox.check_next(LARGE, 5);
}

CASE(rails_need_two_links, on_links())
{
    check_no_rails(rank, 1);
}

CASE(rails_need_the_senders_consent, on_links())
{
    if (rank.is(0)) {
        set_setting("MAX_RNDV_RAILS", "1");
    }
    check_no_rails(rank, 2);
}

CASE(rails_need_the_receivers_consent, on_links())
{
    if (rank.is(1)) {
        set_setting("MAX_RNDV_RAILS", "1");
    }
    check_no_rails(rank, 2);
}

CASE(rails_keep_to_their_limit, on_links().set("MAX_RNDV_RAILS", "2"))
{
    const Links links(rank, 3);
    rank.meet();
    const Events events(rank);

    carry_until(rank, [&] { return rails_up(events) >= 2; });
    carry(rank, Carrier::TAGGED, LONG);
    CHECK_BELOW(rails_up(events), 3);
    CHECK_BELOW(std::min({links.bytes_sent(0), links.bytes_sent(1), links.bytes_sent(2)}),
                64 * KIB);
}

CASE(rails_keep_fences, on_links())
{
    const Railway railway(rank);
    for (unsigned round = 0; round < 4; ++round) {
        check_fences(rank, LARGE);
    }
}

CASE(rail_goes_down_and_returns, on_links())
{
    survive_cut(rank, false, Cut::DOWN, Carrier::TAGGED);
}

CASE(rail_falls_silent_and_returns, on_links())
{
    survive_cut(rank, false, Cut::SILENT, Carrier::PUT);
}

CASE(rail_and_lane_fall_silent_one_way, on_links())
{
    survive_cut(rank, true, Cut::SILENT_IN, Carrier::GET);
}

CASE(rail_and_lane_are_reset, on_links())
{
    survive_cut(rank, true, Cut::RESET, Carrier::ACTIVE_MESSAGE);
}

CASE(rails_all_go_and_the_channel_carries_on, on_links())
{
    Railway railway(rank);

    carry(rank, Carrier::TAGGED, LONG, [&] {
        railway.links.cut(0, Cut::SILENT);
        railway.links.cut(1, Cut::SILENT);
        // Unless the transfer has won the race.
        const auto limit = Clock::now() + 2s;
        rank.progress_until([&] { return rails_up(*railway.events) == 0 || Clock::now() > limit; });
        railway.links.restore(1);
    });
    if (rank.is(1)) {
        railway.links.restore(0);
    }
    await_share(rank, 0);
}

CASE(rail_loses_only_large_packets, on_links())
{
    Railway railway(rank);
    const unsigned link = 1 - railway.active;

    if (rank.is(1)) {
        railway.links.run_at(1, "nft 'add table ip hole; add chain ip hole in { type filter hook "
                                "input priority 0; }; add rule ip hole in iif " +
                                    Links::name(link) + " meta length gt 500 drop'");
    }
    carry_until(rank, [&] { return rails_up(*railway.events) == 1; });
    if (rank.is(1)) {
        railway.links.run_at(1, "nft delete table ip hole");
    }
    await_share(rank, link);
}

CASE(channel_stands_in_for_the_rail_on_its_link, on_links())
{
    const Links links(rank, 2);
    rank.meet();
    const Events events(rank);
    send_checked(rank.peer(), 8, 1);
    recv_checked(rank, 8, 1);
    const unsigned active = is_active(rank.peer(), "tcp", links.subnet(0)) ? 0 : 1;

    if (rank.is(1)) {
        links.limit_rate(active, MEGABITS);
        links.limit_rate(1 - active, 1);
        links.run_at(0, "nft 'add table ip shut; add chain ip shut in { type filter hook input "
                        "priority 0; }; add rule ip shut in iif " +
                            Links::name(active) + " tcp flags == syn drop'");
    }
    // It starts while the rails are being dialled, and would take the only one 80 seconds.
    carry(rank, Carrier::TAGGED, LONG);
    carry_until(rank, [&] { return rails_up(events) == 1; });
    CHECK(rank.is(0) || received_on(rank, active) > LONG / 2);
}

CASE(rail_slows_to_a_crawl, on_links())
{
    survive_crawl(rank, false);
}

CASE(rail_and_lane_slow_to_a_crawl, on_links())
{
    survive_crawl(rank, true);
}

CASE(rails_carry_two_way_traffic_through_cuts, on_links())
{
    Railway railway(rank);
    railway.events.reset();
    Traffic traffic(rank, rank.peer(), Load{2 * MIB + 5});

    for (const unsigned link : {0, 1}) {
        traffic.run_rounds(8);
        if (rank.is(0)) {
            railway.links.cut(link, Cut::DOWN);
        }
        traffic.barrier();
        traffic.run_rounds(8);
        if (rank.is(0)) {
            railway.links.restore(link);
        }
        traffic.barrier();
    }
    traffic.finish();
}

CASE(rails_let_go_at_a_forced_close, on_links())
{
    const Railway railway(rank);
    for (const Carrier carrier : ALL_CARRIERS) {
        force_close_under(rank, carrier, LONG);
    }
    await_share(rank, 0);
    await_share(rank, 1);
}

CASE(rails_let_go_of_an_unmapped_region, on_links())
{
    const Railway railway(rank);
    unmap_under(rank, Carrier::PUT, LONG);
    unmap_under(rank, Carrier::GET, LONG);
    await_share(rank, 0, Carrier::PUT);
    await_share(rank, 1, Carrier::GET);
}

CASE(rails_end_with_their_worker, on_links())
{
    Railway railway(rank);
    railway.events.reset();
    const Buffer sent(2 * LONG, 1);
    const Buffer received(2 * LONG);
    rank.barrier();
    rank.part();

    // Rank 1 leaves with pieces out in both directions, and the library owns its requests.
    if (rank.is(1)) {
        const ucp_request_param_t param{};
        ucp_request_free(
            ucp_tag_send_nbx(rank.peer().handle, sent.bytes(), sent.size(), 1, &param));
        ucp_request_free(
            ucp_tag_recv_nbx(rank.worker, received.bytes(), received.size(), 1, EXACT, &param));
        await_first_bytes(rank, received.bytes(), received.size());
        rank.progress_until([&] { return rank.take_signal(); });
        rank.destroy();
        return;
    }
    Op send;
    Op receive;
    send.send(rank.peer(), sent, 1);
    receive.recv(rank, received, 1);
    await_first_bytes(rank, received.bytes(), received.size());
    rank.signal();
    if (receive.wait() == UCS_OK) {
        received.check(1);
    }
    send.wait();
    rank.progress_until([&] { return rank.peer().failures != 0; });
    CHECK_STATUS(rank.peer().failure, UCS_ERR_CONNECTION_RESET);
}
