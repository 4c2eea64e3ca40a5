// Each way for a link to die, under checked traffic: to the other link, and back.
#include "scene.h"

#include "harness/guests.h"

namespace
{

void survive(Rank &rank, Links &links, Scene &scene, Cut kind)
{
    Traffic traffic(rank, scene.endpoint, light_load());
    traffic.run_rounds(8);
    if (rank.is(0)) {
        links.cut(0, kind);
    }
    scene.await_link(1, traffic);
    if (rank.is(0)) {
        links.restore(0);
    }
    scene.await_link(0, traffic);
    traffic.finish();

    scene.expect_events(LANEWAY_EVENT_FAILOVER, 1);
    scene.expect_events(LANEWAY_EVENT_FAILBACK, 1);
    scene.expect_warnings(1);
}

void survive(Rank &rank, Cut kind, Joining joining)
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links, joining);
    survive(rank, links, scene, kind);
}

// With nothing to send, only the kernel's word can move the peers.
void leave_while_idle(Rank &rank, Cut kind, const char *reason)
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    if (rank.is(0)) {
        links.cut(0, kind);
    }
    scene.await_link(1);
    rank.barrier();
    if (rank.is(0)) {
        doze_until(rank, [&] { return scene.events.count(LANEWAY_EVENT_FAILOVER) != 0; });
        check_contains(describe_lanes(scene.endpoint), reason);
        links.restore(0);
    }
    scene.await_link(0);
    rank.check_traffic();
}

void outlast(Rank &rank, Cut kind)
{
    Links links(rank, 1);
    Scene scene(rank, links);
    Traffic traffic(rank, scene.endpoint, light_load());
    traffic.run_rounds(8);
    if (rank.is(0)) {
        links.cut(0, kind);
        scene.send_word();
        traffic.run_until([&] { return !scene.events.seen.empty(); });
        traffic.run_for(300ms);
        links.restore(0);
    }
    traffic.barrier();
    scene.await_link(0, traffic);
    traffic.finish();
    scene.expect_events(LANEWAY_EVENT_PEER_ENDED, 0);
}

void take_no_connections()
{
    run("nft 'table ip wall { chain in { type filter hook input priority 0; "
        "ct state new drop; }; }'");
}

// This rank, which is 0, is seen at another address on each link.
void hide_behind_nat(const Links &links)
{
    std::string rules;
    for (const unsigned link : {0, 1}) {
        const std::string outside = links.subnet(link) + "77";
        links.run_at(1, "ip route add " + outside + " via " + links.address(link, 0));
        rules += "oifname " + Links::name(link) + " snat to " + outside + "; ";
    }
    run("nft 'table ip nat { chain out { type nat hook postrouting priority 100; " + rules +
        "}; }'");
    take_no_connections();
}

// The server knows of the cut and cannot dial. The client can, and has nothing to send.
void send_to_idle_client(Rank &rank, Links &links)
{
    Scene scene(rank, links, Joining::BY_SOCKET);
    if (rank.is(1)) {
        rank.progress_for(100ms);
        links.cut(0, Cut::SILENT);
        send_checked(scene.endpoint, LARGE, 1);
    } else {
        recv_checked(rank, LARGE, 1);
    }
    scene.await_link(1);
}

} // namespace

#define TRIGGER(name, kind)                                                                        \
    CASE(name##_between_addresses, over_tcp())                                                     \
    {                                                                                              \
        survive(rank, kind, Joining::BY_ADDRESS);                                                  \
    }                                                                                              \
    CASE(name##_through_a_listener, over_tcp())                                                    \
    {                                                                                              \
        survive(rank, kind, Joining::BY_SOCKET);                                                   \
    }

TRIGGER(link_down, Cut::DOWN)
TRIGGER(silent_loss, Cut::SILENT)
TRIGGER(silent_loss_outward, Cut::SILENT_OUT)
TRIGGER(silent_loss_inward, Cut::SILENT_IN)
TRIGGER(local_firewall, Cut::FIREWALL)
TRIGGER(bad_route, Cut::BAD_ROUTE)
TRIGGER(lost_address, Cut::NO_ADDRESS)
TRIGGER(reset, Cut::RESET)
TRIGGER(deleted_link, Cut::DELETED)

// No keepalive or timeout comes within the case's limit.
CASE(idle_peers_leave_a_link_that_is_down, over_tcp().set("PEER_TIMEOUT", "3600s"))
{
    leave_while_idle(rank, Cut::DOWN, "is down");
}

CASE(idle_peers_leave_a_link_that_is_deleted, over_tcp().set("PEER_TIMEOUT", "3600s"))
{
    leave_while_idle(rank, Cut::DELETED, "is gone");
}

// TCP counts such bytes as unsent, and the peer has no cause to notice anything.
CASE(local_firewall_holds_up_a_lone_sender, over_tcp().set("PEER_TIMEOUT", "3600s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    Scene scene(rank, links);
    if (rank.is(0)) {
        rank.progress_for(100ms);
        links.cut(0, Cut::FIREWALL);
        send_checked(scene.endpoint, 8, 1);
    } else {
        recv_checked(rank, 8, 1);
    }
    scene.await_link(1);
}

CASE(only_link_goes_down_and_returns, over_tcp())
{
    outlast(rank, Cut::DOWN);
}

CASE(only_link_falls_silent_and_returns, over_tcp())
{
    outlast(rank, Cut::SILENT);
}

CASE(only_link_is_deleted_and_made_again, over_tcp())
{
    outlast(rank, Cut::DELETED);
}

// As when a firewall forgets a connection, and lets new ones through.
CASE(only_link_has_its_connection_reset, over_tcp())
{
    Links links(rank, 1);
    Scene scene(rank, links);
    Traffic traffic(rank, scene.endpoint, light_load());
    traffic.run_rounds(8);
    if (rank.is(0)) {
        run("echo 'table ip forget { chain in { type filter hook input priority 0;\n"
            "tcp flags & syn != 0 ct mark set 1 accept\n"
            "ct mark 0 tcp flags & rst == 0 reject with tcp reset\n"
            "}\n}' | nft -f -");
    }
    traffic.run_until([&] { return scene.events.count(LANEWAY_EVENT_FAILOVER) != 0; });
    scene.await_link(0, traffic);
    traffic.finish();
}

// Equal links also share large transfers, so each cut takes a rail or the active lane.
CASE(equal_links_are_cut_in_turn, over_tcp())
{
    Links links(rank, 3);
    rank.meet();
    Load load = light_load();
    load.largest = MIB + 5;
    load.sleeps = false;
    Traffic traffic(rank, rank.peer(), load);
    traffic.run_rounds(16);
    if (rank.is(0)) {
        links.cut(1, Cut::DOWN);
    }
    for (const unsigned spared : {2, 1, 0}) {
        if (rank.is(0)) {
            links.restore(spared);
            links.cut((spared + 1) % 3, Cut::SILENT);
        }
        traffic.await_lane("tcp", links.subnet(spared));
        traffic.run_rounds(8);
        traffic.barrier();
    }
    traffic.finish();
}

// Linux's default: the address of a dead link still answers on the other one.
CASE(addresses_that_answer_on_every_link, over_tcp())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    run("echo 0 >/proc/sys/net/ipv4/conf/all/arp_ignore");
    Scene scene(rank, links);
    Traffic traffic(rank, scene.endpoint, light_load());
    if (rank.is(0)) {
        links.cut(0, Cut::SILENT);
    }
    traffic.barrier();
    traffic.run_rounds(8);
    traffic.finish();
    scene.expect(scene.events.count(LANEWAY_EVENT_FAILOVER) != 0, "a failover");
}

// Rank 1 has no endpoint, and in the second outage it alone has something to send.
CASE(peer_without_an_endpoint, over_tcp())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    rank.open();
    const Events events(rank);
    const std::string address = rank.exchange(rank.address());
    const auto await_moves = [&](laneway_event_type_t type, size_t count) {
        doze_until(rank, [&] { return events.count(type) >= count; });
        rank.barrier();
    };
    const Buffer buffer(LARGE, rank.is(0) ? 2 : BLANK);
    Op transfer;

    connect_on_first_link(rank, links, [&] {
        if (rank.is(0)) {
            Op().flush(rank.connect(address, Errors::UNHANDLED)).succeeds();
        }
    });
    if (rank.is(0)) {
        links.cut(0, Cut::SILENT);
        send_checked(rank.peer(), LARGE, 1);
        links.restore(0);
        doze_until(rank, [&] { return is_active(rank.peer(), "tcp", links.subnet(0)); });
        transfer.send(rank.peer(), buffer, 2);
        rank.barrier();
        transfer.succeeds();
    } else {
        recv_checked(rank, LARGE, 1);
        rank.await_message(2);
        rank.progress_for(100ms);
        links.cut(0, Cut::SILENT);
        rank.barrier();
        transfer.recv(rank, buffer, 2).receives(2, LARGE);
        buffer.check(2);
    }
    await_moves(LANEWAY_EVENT_FAILOVER, 2);
}

CASE(client_behind_nat, over_tcp())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    if (rank.is(0)) {
        hide_behind_nat(links);
    }
    Scene scene(rank, links, Joining::BY_SOCKET);
    scene.expect(rank.is(0) || is_active(scene.endpoint, "tcp", ".77:"), "a translated address");
    survive(rank, links, scene, Cut::SILENT);
}

// No keepalive comes within the case's limit.
CASE(idle_client_behind_nat, over_tcp().set("PEER_TIMEOUT", "3600s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    if (rank.is(0)) {
        hide_behind_nat(links);
    }
    send_to_idle_client(rank, links);
}

// Nothing shows that the server cannot dial, so the client's keepalive must end in time.
CASE(idle_client_behind_a_firewall, over_tcp().set("PEER_TIMEOUT", "8s"))
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    if (rank.is(0)) {
        take_no_connections();
    }
    send_to_idle_client(rank, links);
}

// The kernel reports a carrier up to a second late, so a link may be in use while it seems to lack
// one.
CASE(link_down_is_news_even_without_a_carrier, over_tcp())
{
    Links links(rank, 1);
    Scene scene(rank, links);
    const Events &events = scene.events;
    if (rank.is(0)) {
        run("ip link set " + Links::name(0) + " mode dormant state dormant");
        rank.progress_for(100ms);
        doze_until(rank, [&] {
            return events.count(LANEWAY_EVENT_SUSPECTED) <= events.count(LANEWAY_EVENT_FAILOVER);
        });
    }
    rank.check_traffic();
    rank.barrier();
    if (rank.is(0)) {
        links.cut(0, Cut::DOWN);
        doze_until(rank, [&] { return events.text().find("is down") != std::string::npos; });
        run("ip link set " + Links::name(0) + " mode default");
        links.restore(0);
    }
    rank.barrier();
    rank.check_traffic();
}
