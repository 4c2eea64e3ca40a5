#include "lanes.h"

#include "check.h"

#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

namespace
{

const Memory host_memory = {malloc, free, memcpy};

std::array<int, 2> link_by_socketpair()
{
    std::array<int, 2> ends{};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    return ends;
}

const Site this_host = {[] { return std::string(); }, link_by_socketpair, [](int) {}};

int ipv6_namespace = -1;

int open_own_namespace()
{
    const int fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

// Makes a network namespace whose only address is ::1, once.
std::string prepare_ipv6()
{
    if (ipv6_namespace >= 0) {
        return "";
    }
    if (access("/proc/net/if_inet6", F_OK) != 0) {
        return "this kernel has no IPv6";
    }
    const int home = open_own_namespace();
    if (unshare(CLONE_NEWNET) != 0) {
        close(home);
        return "network namespaces are not available";
    }
    // NOLINTNEXTLINE(cert-env33-c): a fixed command.
    CHECK(system("ip link set lo up && ip -4 address flush dev lo") == 0);
    ipv6_namespace = open_own_namespace();
    CHECK(setns(home, CLONE_NEWNET) == 0);
    close(home);
    return "";
}

const Site ipv6_host = {prepare_ipv6, link_by_socketpair,
                        [](int) { CHECK(setns(ipv6_namespace, CLONE_NEWNET) == 0); }};

} // namespace

const std::vector<Lane> &all_lanes()
{
    // Rows without TLS also show that their lane is the one negotiated.
    // clang-format off
    static const std::vector<Lane> lanes = {
        {"self",     "self", "",          DIRECT | BULK,
         {},                   &this_host, &host_memory},
        {"self_shm", "shm",  "",          DIRECT,
         {{"TLS", "shm"}},     &this_host, &host_memory},
        {"self_tcp", "tcp",  "",          NETWORK,
         {{"TLS", "tcp"}},     &this_host, &host_memory},
        {"shm_cma",  "shm",  "",          PAIR | DIRECT | BULK | FAULTS | CROSS_MEMORY | BASELINE,
         {{"SHM_CMA", "on"}},  &this_host, &host_memory},
        {"shm_ring", "shm",  "",          PAIR | DIRECT | BULK | FAULTS,
         {{"SHM_CMA", "off"}}, &this_host, &host_memory},
        {"tcp4",     "tcp",  "127.0.0.1", PAIR | NETWORK | BULK | FAULTS,
         {{"TLS", "tcp"}},     &this_host, &host_memory},
        {"tcp6",     "tcp",  "::1",       PAIR | NETWORK,
         {{"TLS", "tcp"}},     &ipv6_host, &host_memory},
    };
    // clang-format on
    return lanes;
}
