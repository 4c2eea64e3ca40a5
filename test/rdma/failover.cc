// RDMA lanes that fail and return under checked two-way traffic. Each case meets several faults in
// turn, and writes their pauses to the guest's console.
#include "harness/listening.h"
#include "harness/traffic.h"
#include "second_link.h"

#include <fstream>

namespace
{

using Action = std::function<void()>;

constexpr int BOTH = 2;
constexpr const char *IPV4_PATH = "10.77.1.";
constexpr const char *RC_PACKETS = "@th,64,8 < 32"; // By the opcode, which follows UDP's header.
constexpr Load LOAD = {70 * KIB + 5, 10ms};

struct Fault {
    const char *name;
    int at; // A rank, or BOTH.
    Action begin;
    Action end;
};

void clear_firewall()
{
    change_network("nft flush ruleset");
}

void restore_link()
{
    change_network(
        "ip link set eth1 up; ip address replace 10.77.1.$NODE/24 dev eth1; "
        "ip neighbour replace 10.77.1.$PEER lladdr 52:54:00:00:01:0$PEER dev eth1 nud permanent");
}

Fault silent_loss(int at, const char *match = "")
{
    return {"silent loss", at, [=] { drop_arriving(match); }, clear_firewall};
}

Fault send_errors(int at, const char *match = "")
{
    return {"send errors", at, [=] { refuse_leaving(match); }, clear_firewall};
}

Fault link_down(int at)
{
    return {"link down", at, [] { change_network("ip link set eth1 down"); }, restore_link};
}

// It lasts until a worker on UD has found out, and has made its queue pair anew.
Fault swallowed_completions(const Rank &rank, int at)
{
    const auto end = [&rank] {
        const uint64_t created = observe().ud_created;
        rank.progress_until([&] { return rank.lane.has(RC) || observe().ud_created > created; });
        inject("");
    };
    return {"swallowed completions", at, [] { inject("swallow:1+"); }, end};
}

// The command returns only once this process has closed the device.
Fault removal(int at)
{
    return {"device removed", at, [] { change_network("rdma link delete rxe0"); },
            [] { change_network("rdma link add rxe0 type rxe netdev eth1"); }};
}

// Traffic on an endpoint whose best lane is the one that the rank expects.
class Trial
{
  public:
    Trial(Rank &rank, Endpoint &endpoint)
        : events(rank), traffic(rank, endpoint, LOAD), rank_(rank), best_(rank.lane.active)
    {
        await_best();
    }

    void await_best(Where where = Where())
    {
        traffic.await_lane(best_, IPV4_PATH, where);
        traffic.barrier(where);
    }

    void act(int at, const Action &action)
    {
        if (at == BOTH || rank_.is(at)) {
            action();
        }
    }

    void fail_over(const Fault &fault, const char *lane, const char *remote = "",
                   Where where = Where())
    {
        events.seen.clear();
        traffic.barrier(where);
        act(fault.at, fault.begin);
        traffic.await_lane(lane, remote, where);
        traffic.barrier(where);
        const double pause = events.last(LANEWAY_EVENT_FAILOVER, where).pause;
        std::ofstream("/dev/console")
            << best_ << " to " << lane << ", " << fault.name << ": paused for "
            << static_cast<int>(pause * 1000) << " ms\n";
    }

    void there_and_back(const Fault &fault, const char *lane, Where where = Where())
    {
        fail_over(fault, lane, "", where);
        act(fault.at, fault.end);
        await_best(where);
        check(events.count(LANEWAY_EVENT_FAILBACK) > 0, "the failback is reported", where);
    }

    Events events;
    Traffic traffic;

  private:
    Rank &rank_;
    std::string best_;
};

Options failing(unsigned traits = OPEN_CHOICE)
{
    return scenario(traits).within(60s).logs();
}

// The row's own lane, with TCP behind it.
void allow_tcp(const Rank &rank)
{
    set_setting("TLS", std::string(rank.lane.active) + ",tcp");
}

Endpoint &dial_with_tcp(Rank &rank)
{
    allow_tcp(rank);
    dial(rank);
    return rank.peer();
}

// What does not depend on RC's kind of receive queue runs on one kind only.
bool is_rc_with_rings(const Rank &rank)
{
    return rank.lane.active == std::string("rc_nosrq");
}

// Each fault meets new workers, because a path that fails again and again is tried ever later.
void check_each(Rank &rank, const std::vector<Fault> &faults, const char *lane)
{
    for (const Fault &fault : faults) {
        dial(rank);
        {
            Trial trial(rank, rank.peer());
            trial.there_and_back(fault, lane);
            trial.traffic.finish();
        }
        rank.finish();
        rank.endpoints.clear();
    }
}

std::string gid_at(unsigned index)
{
    std::string gid;
    std::ifstream("/sys/class/infiniband/rxe0/ports/1/gids/" + std::to_string(index)) >> gid;
    return gid;
}

// The kernel reuses a slot only once nothing names its old entry, so a leak would hang this.
void put_decoy_in_slot(Traffic &traffic, unsigned index)
{
    for (;;) {
        change_network("ip address add 169.254.9.9/16 dev eth1");
        traffic.run_for(100ms);
        if (gid_at(index).find("a9fe:0909") != std::string::npos) {
            return;
        }
        change_network("ip address flush dev eth1 to 169.254.0.0/16");
    }
}

// IPv6 carries the traffic meanwhile. The second move puts the address back where it was.
void move_gid_and_back(Rank &rank, Trial &trial, int at)
{
    const std::string address = "10.77.1." + std::to_string(guest_number()) + "/24 dev eth1";
    const Fault gone = {"address removed", at,
                        [] { change_network("ip -4 address flush dev eth1"); }, restore_link};
    const std::string gid = gid_at(1);

    trial.fail_over(gone, rank.lane.active, "fe80:");
    trial.act(at, [&] {
        put_decoy_in_slot(trial.traffic, 1);
        change_network("ip address add " + address);
    });
    trial.await_best();
    CHECK(!rank.is(at) || gid_at(1) != gid);

    trial.fail_over(gone, rank.lane.active, "fe80:");
    trial.act(at, gone.end);
    trial.await_best();
}

void trade(Node &node, Endpoint &endpoint, const Buffer &sent)
{
    Op send;
    send.send(endpoint, sent, TAG);
    recv_checked(node, sent.size(), TAG);
    send.succeeds();
}

// librdmacm keeps a removed device open for as long as it is the only one.
void allow_removal(Rank &rank, const char *devices)
{
    add_second_link(rank);
    set_setting("NET_DEVICES", devices);
}

} // namespace

CASE(failover_to_tcp_and_back, failing(RDMA))
{
    allow_tcp(rank);
    check_each(rank, {silent_loss(0), swallowed_completions(rank, 1)}, "tcp");
    if (!is_rc_with_rings(rank)) {
        check_each(rank, {silent_loss(BOTH), send_errors(1), link_down(0)}, "tcp");
    }
}

CASE(failover_from_rc_to_ud_and_back, failing())
{
    check_each(rank, {silent_loss(1, RC_PACKETS), send_errors(0, RC_PACKETS)}, "ud");
}

CASE(failover_while_a_gid_moves, failing())
{
    for (const char *lane : {"rc", "ud"}) {
        rank.lane.active = lane;
        set_setting("TLS", lane);
        dial(rank);
        {
            Trial trial(rank, rank.peer());
            move_gid_and_back(rank, trial, lane == std::string("rc") ? 0 : 1);
            trial.traffic.finish();
        }
        rank.finish();
        rank.endpoints.clear();
    }
}

CASE(failover_when_single_completions_are_lost, failing())
{
    dial(rank);
    Trial trial(rank, rank.peer());
    // Sooner or later it is a receive's, and the stream must not go on past such a gap.
    if (rank.is(0)) {
        for (unsigned nth = 2; trial.events.count(LANEWAY_EVENT_BROKEN) == 0; ++nth) {
            inject("swallow:" + std::to_string(nth));
            trial.traffic.run_rounds(1);
        }
        inject("");
        check_contains(trial.events.last(LANEWAY_EVENT_BROKEN).reason, "lost completions");
    }
    trial.traffic.barrier();
    trial.await_best();
    trial.traffic.finish();
}

CASE(failover_on_iwarp, failing())
{
    imitate("iwarp");
    rank.lane.active = "rc_nosrq";
    dial(rank);
    Trial trial(rank, rank.peer());
    trial.there_and_back(silent_loss(1), "tcp");
    trial.traffic.finish();
}

// What was held up arrives once a new connection has taken the same path.
static void check_stale_packets(Rank &rank, const char *lane)
{
    rank.lane.active = lane;
    Trial trial(rank, dial_with_tcp(rank));
    trial.there_and_back(
        {"late packets", 0,
         [] { change_network("tc qdisc add dev eth1 root netem limit 100000 delay 3s"); },
         [] { change_network("tc qdisc change dev eth1 root netem limit 100000 delay 1us"); }},
        "tcp");
    trial.traffic.run_for(3s);
    trial.await_best();
    trial.traffic.finish();
}

CASE(failover_drops_stale_packets_of_rc, failing())
{
    check_stale_packets(rank, "rc");
}

CASE(failover_drops_stale_packets_of_ud, failing())
{
    check_stale_packets(rank, "ud");
}

CASE(failover_on_a_connection_by_socket_address, failing())
{
    rank.open();
    Service service(rank);
    const Ends ends(rank, service);
    Trial trial(rank, ends.mine());
    trial.there_and_back(silent_loss(0), "tcp");
    trial.traffic.finish();
}

// An idle worker must let go of the device too, and so must a send that holds a registration.
CASE(failover_while_the_device_is_removed, failing(RDMA))
{
    allow_removal(rank, "rxe0:1,eth0");
    Endpoint &endpoint = dial_with_tcp(rank);
    Sibling sibling(rank);
    const Buffer sent(300 * KIB, TAG);
    Op waiting;
    waiting.send(endpoint, sent, TAG + 1);

    Trial trial(rank, endpoint);
    for (const int at : {0, 1}) {
        trial.there_and_back(removal(at), "tcp");
    }
    const uint64_t before = rdma_bytes();
    trial.traffic.run_rounds(8);
    trial.traffic.finish();
    trade(rank, endpoint, sent);
    CHECK(!rank.lane.has(RC) || rdma_bytes() - before >= sent.size());
    const Buffer received(sent.size());
    Op().recv(rank, received, TAG + 1).receives(TAG + 1, sent.size());
    received.check(TAG);
    waiting.succeeds();

    Endpoint &late = sibling.connect(rank.exchange(sibling.address()));
    trade(sibling, late, sent);
    sibling.progress_until([&] { return is_active(late, rank.lane.active); });
    rank.barrier();
}

// The listener must come back on its old port.
CASE(failover_waits_for_a_removed_device_with_only_rdma_cm, failing())
{
    imitate("", "no_ud");
    allow_removal(rank, "rxe0:1");
    dial(rank);
    Trial trial(rank, rank.peer());
    trial.act(1, removal(1).begin);
    trial.act(1, removal(1).end);
    trial.traffic.barrier();
    trial.await_best();
    trial.traffic.finish();

    Node newcomer;
    if (rank.is(0)) {
        newcomer.open();
        send_checked(newcomer.connect(rank.peer_address), 100, TAG);
        newcomer.endpoints.front().check_lane(rank.lane);
    } else {
        recv_checked(rank, 100, TAG);
    }
    rank.barrier();
}

// On InfiniBand no network interface tells, and only one of the workers reads the device's event.
CASE(failover_of_every_worker_when_the_port_goes_down, failing())
{
    imitate("mlx5_ib");
    dial(rank);
    Sibling sibling(rank);
    Endpoint &second = sibling.connect(rank.exchange(sibling.address()));
    second.check_lane(rank.lane);
    const Events events[] = {Events(rank), Events(sibling)};
    const auto await_both = [&](const char *lane) {
        rank.progress_until([&] { return is_active(rank.peer(), lane); });
        sibling.progress_until([&] { return is_active(second, lane); });
        rank.barrier();
    };
    rank.barrier();

    const Fault fault = link_down(0);
    if (rank.is(0)) {
        fault.begin();
    }
    await_both("tcp");
    if (rank.is(0)) {
        sibling.progress();
        for (const Events &heard : events) {
            check_contains(heard.text(), "the port is down");
        }
        fault.end();
    }
    await_both("rc");
}

CASE(failover_finds_every_path_dead, failing().set("PEER_TIMEOUT", "2s"))
{
    dial(rank);
    Trial trial(rank, rank.peer());
    rank.part();
    drop_arriving();
    // All but the harness's own connections.
    change_network("nft 'add rule inet wire arriving tcp sport 7700 accept; "
                   "add rule inet wire arriving tcp dport 7700 accept; "
                   "add rule inet wire arriving meta l4proto tcp drop'");
    trial.traffic.await_failure();
    const std::string cause = await_failure(rank.peer(), UCS_ERR_ENDPOINT_TIMEOUT);
    for (const char *path : {"rc/rxe0:1", "ud/rxe0:1", "tcp/eth0", "tcp/eth1"}) {
        check_contains(cause, path);
    }
    rank.progress_until([] { return observe().rc_alive == 0; });
    rank.barrier();
}

// The messages are more than the stopped rank has receives for.
CASE(no_failover_for_a_stopped_peer, failing(RDMA))
{
    constexpr unsigned COUNT = 100;
    const Buffer sent(4 * KIB, TAG);
    dial_with_tcp(rank);
    const Events events(rank);
    rank.barrier();
    if (rank.is(0)) {
        std::deque<Op> ops;
        rank.await_signal();
        sleep_for(100ms);
        for (unsigned i = 0; i < COUNT; ++i) {
            ops.emplace_back().send(rank.peer(), sent, TAG);
        }
        ops.emplace_back().flush(rank.peer());
        rank.progress_for(1200ms);
        // On RC the peer's device still answers.
        CHECK(!rank.lane.has(RC) ||
              events.count(LANEWAY_EVENT_SUSPECTED) == events.count(LANEWAY_EVENT_RECOVERED));
        all_succeed(ops);
    } else {
        rank.signal();
        stop_for(2s);
        for (unsigned i = 0; i < COUNT; ++i) {
            recv_checked(rank, sent.size(), TAG);
        }
    }
    rank.barrier();
    rank.progress_for(200ms);
    CHECK_EQ(events.count(LANEWAY_EVENT_FAILOVER), 0);
}

// A quarter of the send queue would take a second.
CASE(no_failover_for_a_long_transfer_on_a_slow_link, failing())
{
    dial(rank);
    const Region region(rank, Backing::REGISTERED, 6 * MIB);
    const Remote remote = rank.share(region);
    const Events events(rank);
    if (rank.is(0)) {
        const Buffer sent(region.size, TAG);
        change_network("tc qdisc add dev eth1 root netem limit 100000 rate 32mbit");
        Op().put(remote, 0, sent).succeeds();
        Op().flush(rank.peer()).succeeds();
        CHECK(observe().write_bytes > 0);
    }
    rank.barrier();
    region.check(rank.is(0) ? BLANK : TAG);
    CHECK_EQ(events.count(LANEWAY_EVENT_FAILOVER), 0);
}

// With no failover, only the same connection on the same queue pair can carry the traffic on.
CASE(ud_queue_pair_restarts_after_a_send_error, failing().set("TLS", "ud").set("FAILOVER", "off"))
{
    rank.lane.active = "ud";
    dial(rank);
    Trial trial(rank, rank.peer());
    const uint64_t created = observe().ud_created;
    trial.act(0, [&] {
        refuse_leaving();
        trial.traffic.run_until([] { return observe().ud_resets > 1; });
        clear_firewall();
    });
    trial.traffic.barrier();
    trial.traffic.run_rounds(4);
    trial.traffic.finish();
    CHECK_EQ(observe().ud_created, created);
}
