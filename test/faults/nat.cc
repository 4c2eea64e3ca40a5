// Connections between network namespaces. Rank 0 is the client and rank 1 the server, each with a
// link to a router, which rank 0 makes:
//
//   client 10.1.0.2 --- 10.1.0.1 router 10.2.0.1 --- 10.2.0.2 server
#include "harness/case.h"
#include "harness/guests.h"
#include "harness/listening.h"
#include "harness/process.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

namespace
{

constexpr uint16_t PORT = 7000;

// No lane is excluded unless a case says so, and the library must be silent.
Options routed()
{
    return Options().on(BASELINE).from(Start::CLOSED);
}

// Returns a descriptor of the new namespace.
int enter_new_namespace()
{
    if (getenv("LANEWAY_TEST_ISOLATED") == nullptr || unshare(CLONE_NEWNET) != 0) {
        skip("network namespaces are not available");
    }
    run("ip link set lo up");
    const int fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

// `rules` are the router's nftables chains. Rank 0's descriptor keeps the router until it exits.
void build_network(Rank &rank, const std::string &rules)
{
    const int home = enter_new_namespace();
    const std::string server = std::to_string(other_pid(rank));
    if (rank.is(0)) {
        enter_new_namespace();
        const std::string client =
            "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(home);
        run("ip link add left type veth peer name wire netns " + client +
            " && ip link add right type veth peer name wire netns " + server +
            " && ip address add 10.1.0.1/24 dev left && ip link set left up"
            " && ip address add 10.2.0.1/24 dev right && ip link set right up"
            " && echo 1 >/proc/sys/net/ipv4/ip_forward"
            " && echo 'table ip router {\n" +
            rules + "\n}' | nft -f -");
        CHECK(setns(home, CLONE_NEWNET) == 0);
    }
    close(home);
    rank.barrier();
    const std::string net = rank.is(0) ? "10.1.0." : "10.2.0.";
    run("ip address add " + net + "2/24 dev wire && ip link set wire up" +
        " && ip route add default via " + net + "1");
    set_setting("NET_DEVICES", "all");
    rank.lane.active = "tcp";
    rank.barrier();
}

const char *const MASQUERADE = R"(
    chain out { type nat hook postrouting priority 100; oifname "right" masquerade; }
    chain through { type filter hook forward priority 0; iifname "right" ct state new drop; })";

// Whatever else is sent to the server vanishes.
const char *const ONE_FORWARDED_PORT = R"(
    chain in { type nat hook prerouting priority -100; tcp dport 9000 ip daddr 10.1.0.1 dnat to 10.2.0.2:7000; }
    chain through { type filter hook forward priority 0; policy drop; ct status dnat accept; })";

// Returns this rank's end. The server must see the client at `seen_ip`.
Endpoint &connect_through(Rank &rank, const SocketAddress &address, const std::string &seen_ip)
{
    rank.open();
    std::optional<Listener> listener;
    if (rank.is(1)) {
        listener.emplace(rank, SocketAddress("0.0.0.0", PORT));
    }
    rank.barrier();
    if (!listener) {
        return create(rank, call_params(address));
    }
    ucp_conn_request_h request = listener->next();
    ucp_conn_request_attr_t attr{UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR, {}, 0};
    CHECK_OK(ucp_conn_request_query(request, &attr));
    SocketAddress seen;
    seen.storage = attr.client_address;
    CHECK(seen.ip() == seen_ip);
    return create(rank, accept_params(request));
}

// A second, direct link between the two, which the listener's socket does not take.
void add_direct_link(Rank &rank)
{
    const std::string server = std::to_string(other_pid(rank));
    if (rank.is(0)) {
        run("ip link add direct type veth peer name direct netns " + server);
    }
    rank.barrier();
    run(std::string("ip address add 10.3.0.") + (rank.is(0) ? "1" : "2") +
        "/24 dev direct && ip link set direct up");
    rank.barrier();
}

} // namespace

CASE(nat_client_is_masqueraded, routed())
{
    build_network(rank, MASQUERADE);
    connect_through(rank, SocketAddress("10.2.0.2", PORT), "10.2.0.1");
    rank.lane.remote = rank.is(0) ? "10.2.0.2:" : "10.2.0.1:";
    rank.check_traffic();
}

CASE(nat_server_has_one_forwarded_port, routed())
{
    build_network(rank, ONE_FORWARDED_PORT);
    connect_through(rank, SocketAddress("10.1.0.1", 9000), "10.1.0.2");
    rank.lane.remote = rank.is(0) ? "10.1.0.1:9000" : "10.1.0.2:";
    rank.check_traffic();
}

CASE(nat_socket_on_an_excluded_device_carries_no_data, routed())
{
    build_network(rank, MASQUERADE);
    add_direct_link(rank);
    if (rank.is(1)) {
        set_setting("NET_DEVICES", "direct");
    }
    connect_through(rank, SocketAddress("10.2.0.2", PORT), "10.2.0.1");
    rank.lane.remote = "10.3.0.";
    rank.check_traffic();
}

CASE(nat_socket_of_an_excluded_lane_carries_no_data, routed().set("TLS", "shm").logs())
{
    build_network(rank, MASQUERADE);
    Endpoint &endpoint = connect_through(rank, SocketAddress("10.2.0.2", PORT), "10.2.0.1");
    const std::string cause =
        await_failure(endpoint, rank.is(0) ? UCS_ERR_UNREACHABLE : UCS_ERR_CONNECTION_RESET);
    check_contains(cause, rank.is(0) ? "excluded by TLS" : "closed the connection");
    Op().close(endpoint).succeeds();
}

CASE(nat_call_into_the_void_ends_in_time, routed().set("PEER_TIMEOUT", "300ms").logs())
{
    build_network(rank, ONE_FORWARDED_PORT);
    rank.open();
    if (rank.is(0)) {
        Endpoint &client = create(rank, call_params(SocketAddress("10.2.0.2", PORT)));
        check_contains(await_failure(client, UCS_ERR_UNREACHABLE), "PEER_TIMEOUT");
        Op().close(client).succeeds();
    }
}
