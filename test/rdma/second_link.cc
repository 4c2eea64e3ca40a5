#include "second_link.h"

#include <fstream>

void add_second_link(Rank &rank, Wiring wiring)
{
    const char *const names[] = {"own-subnet", "same-subnet", "routed"};
    change_network(std::string("/boot/second-link.sh ") + names[static_cast<int>(wiring)]);
    rank.barrier();
}

uint64_t received_on(const std::string &interface)
{
    uint64_t bytes = 0;
    CHECK(std::ifstream("/sys/class/net/" + interface + "/statistics/rx_bytes") >> bytes);
    return bytes;
}
