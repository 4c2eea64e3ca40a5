#include "lanes.h"

#include "check.h"
#include "guests.h"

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

// This keeps the program safe outside a namespace too.
void keep_to_loopback(int /*rank*/)
{
    set_setting("NET_DEVICES", "lo");
}

std::vector<Lane> (*make_gpu_rows)();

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

void enter_ipv6(int rank)
{
    CHECK(setns(ipv6_namespace, CLONE_NEWNET) == 0);
    keep_to_loopback(rank);
}

const Site ipv6_host = {prepare_ipv6, link_by_socketpair, enter_ipv6, [] {}};

const std::vector<Lane> &guest_lanes()
{
#ifdef SANITIZED
    constexpr unsigned EMULATED = 8;
#else
    constexpr unsigned EMULATED = 4;
#endif
    // clang-format off
    static const std::vector<Lane> lanes = {
        {"rc",        "rc",       "",       PAIR | NETWORK | RDMA | RC,
         {{"TLS", "rc"}},       &two_guests, &host_memory, EMULATED},
        {"rc_nosrq",  "rc_nosrq", "",       PAIR | NETWORK | RDMA | RC,
         {{"TLS", "rc_nosrq"}}, &two_guests, &host_memory, EMULATED},
        {"ud",        "ud",       "",       PAIR | NETWORK | RDMA,
         {{"TLS", "ud"}},       &two_guests, &host_memory, EMULATED},
        {"guest_tcp", "tcp",      "10.77.", PAIR | NETWORK,
         {{"TLS", "tcp"}},      &two_guests, &host_memory, EMULATED},
        {"choice",    "rc",       "",       PAIR | OPEN_CHOICE,
         {},                    &two_guests, &host_memory, EMULATED},
    };
    // clang-format on
    return lanes;
}

const std::vector<Lane> &host_lanes()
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
        {"veth",     "tcp",  "",          PAIR | VETH,
         {},                   &this_host, &host_memory},
    };
    // clang-format on
    return lanes;
}

std::vector<Lane> choose_lanes()
{
    const std::string choice = gpu_choice();
    const bool has_gpu_rows = make_gpu_rows != nullptr && guest_number() == 0;
    check(choice.empty() || choice == "double" || choice == "real",
          "LANEWAY_TEST_GPU is 'double' or 'real'");
    check(choice != "real" || has_gpu_rows, "this program was built with GPU rows");

    std::vector<Lane> lanes;
    if (choice.empty() || !has_gpu_rows) {
        lanes = guest_number() != 0 ? guest_lanes() : host_lanes();
    }
    for (Lane &lane : lanes) {
        lane.traits |= HOST_MEMORY;
    }
    if (has_gpu_rows) {
        const std::vector<Lane> rows = make_gpu_rows();
        lanes.insert(lanes.end(), rows.begin(), rows.end());
    }
    return lanes;
}

} // namespace

const Site this_host = {[] { return std::string(); }, link_by_socketpair, keep_to_loopback, [] {}};

bool Share::includes(const std::string &name) const
{
    uint32_t hash = 0;
    for (const char letter : name) {
        hash = hash * 31 + static_cast<unsigned char>(letter);
    }
    return hash % parts == part;
}

const std::vector<Lane> &all_lanes()
{
    static const std::vector<Lane> lanes = choose_lanes();
    return lanes;
}

std::string gpu_choice()
{
    const char *choice = getenv("LANEWAY_TEST_GPU");
    return choice != nullptr ? choice : "";
}

bool add_gpu_rows(std::vector<Lane> (*make)()) noexcept
{
    make_gpu_rows = make;
    return true;
}

void set_setting(const std::string &name, const std::string &value)
{
    CHECK(setenv(("LANEWAY_" + name).c_str(), value.c_str(), 1) == 0);
}
