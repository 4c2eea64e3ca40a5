#include "links.h"

#include "guests.h"
#include "process.h"

#include <algorithm>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

namespace
{

int open_namespace(uint64_t pid)
{
    const int fd = open(("/proc/" + std::to_string(pid) + "/ns/net").c_str(), O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

} // namespace

Options on_links()
{
    return Options().on(VETH).from(Start::CLOSED).logs();
}

Links::Links(Rank &rank, unsigned count, Ranking ranking)
    : me_(rank.is(0) ? 0 : 1), ranking_(ranking), repairs_(count)
{
    if (getenv("LANEWAY_TEST_ISOLATED") == nullptr || unshare(CLONE_NEWNET) != 0) {
        skip("network namespaces are not available");
    }
    // Otherwise an address also answers on the other links, and a path may join two subnets.
    run("ip link set lo up && echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore");
    namespaces_[me_] = open_namespace(getpid());
    namespaces_[1 - me_] = open_namespace(other_pid(rank));
    for (unsigned link = 0; link < count && me_ == 0; ++link) {
        create(link);
    }
    set_setting("NET_DEVICES", "all");
    rank.barrier();
}

Links::~Links()
{
    close(namespaces_[0]);
    close(namespaces_[1]);
}

std::string Links::name(unsigned link)
{
    return "link" + std::to_string(link);
}

std::string Links::subnet(unsigned link) const
{
    const bool is_worse = ranking_ == Ranking::FIRST_IS_BEST && link != 0;
    return (is_worse ? "169.254." : "10.9.") + std::to_string(link) + ".";
}

std::string Links::address(unsigned link, int rank) const
{
    return subnet(link) + std::to_string(rank + 1);
}

// Only this thread changes its namespace, and it makes no UCP call meanwhile.
std::string Links::run_at(int rank, const std::string &commands, Where where) const
{
    CHECK(setns(namespaces_[rank], CLONE_NEWNET) == 0);
    std::string output = run(commands, where);
    CHECK(setns(namespaces_[me_], CLONE_NEWNET) == 0);
    return output;
}

void Links::create(unsigned link) const
{
    const std::string device = name(link);
    const auto bring_up = [&](int rank) {
        return "ip link set " + device + " addrgenmode none 2>/dev/null || true; ip address add " +
               address(link, rank) + "/24 dev " + device + " && ip link set " + device + " up";
    };
    run("ip link add name " + device + " type veth peer name " + device + " netns /proc/" +
        std::to_string(getpid()) + "/fd/" + std::to_string(namespaces_[1 - me_]) + " && " +
        bring_up(me_));
    run_at(1 - me_, bring_up(1 - me_));
    for (const int rank : {0, 1}) {
        for (Patience patience;
             run_at(rank, "ip -brief link show " + device).find(" UP ") == std::string::npos;) {
            patience.pause(false);
        }
    }
}

void Links::add_filter(int rank, unsigned link, const char *family, const std::string &chain)
{
    const std::string table = std::string("table ") + family + " " + name(link);
    run_at(rank, "echo '" + table + " {\nchain cut { " + chain + "; }\n}' | nft -f -");
    repairs_[link].commands[rank] = "nft delete " + table;
}

void Links::cut(unsigned link, Cut kind)
{
    const std::string device = name(link);
    const std::string own = address(link, me_) + "/24 dev " + device;
    const std::string route = subnet(link) + "0/24 dev " + device;
    const std::string drop_arrivals =
        "type filter hook ingress device " + device + " priority 0; policy drop";
    std::string &repair = repairs_[link].commands[me_];

    switch (kind) {
    case Cut::DOWN:
        run("ip link set " + device + " down");
        repair = "ip link set " + device + " up";
        break;
    case Cut::SILENT:
        add_filter(me_, link, "netdev", drop_arrivals);
        add_filter(1 - me_, link, "netdev", drop_arrivals);
        break;
    case Cut::SILENT_OUT:
        add_filter(1 - me_, link, "netdev", drop_arrivals);
        break;
    case Cut::SILENT_IN:
        add_filter(me_, link, "netdev", drop_arrivals);
        break;
    case Cut::FIREWALL:
        add_filter(me_, link, "ip", "type filter hook output priority 0; oif " + device + " drop");
        break;
    case Cut::BAD_ROUTE:
        run("ip route replace " + route + " via " + subnet(link) + "254 onlink");
        repair = "ip route replace " + route + " src " + address(link, me_);
        break;
    case Cut::NO_ADDRESS:
        run("ip address delete " + own);
        repair = "ip address add " + own;
        break;
    case Cut::RESET:
        for (const int rank : {0, 1}) {
            add_filter(rank, link, "ip",
                       "type filter hook input priority 0; iif " + device +
                           " tcp flags & rst == 0 reject with tcp reset");
        }
        break;
    case Cut::DELETED:
        run("ip link delete " + device);
        repairs_[link].creates = true;
        break;
    }
}

void Links::restore(unsigned link)
{
    if (repairs_[link].creates) {
        create(link);
    }
    for (const int rank : {0, 1}) {
        if (!repairs_[link].commands[rank].empty()) {
            run_at(rank, repairs_[link].commands[rank]);
        }
    }
    repairs_[link] = {};
}

void Links::limit_rate(unsigned link, unsigned megabits) const
{
    // The bucket holds 4 ms of traffic, so that a late timer costs no rate.
    const std::string bucket = std::to_string(std::max(megabits * 500, 16000U));
    for (const int rank : {0, 1}) {
        run_at(rank, "tc qdisc replace dev " + name(link) + " root tbf rate " +
                         std::to_string(megabits) + "mbit burst " + bucket + " latency 50ms");
    }
}

uint64_t Links::bytes_sent(unsigned link) const
{
    return std::stoull(run("awk '$1 == \"" + name(link) + ":\" { print $10 }' /proc/net/dev"));
}
