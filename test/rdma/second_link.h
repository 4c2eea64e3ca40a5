// A second link between the guests, with the Soft-RoCE device rxe1, until the case ends.
#ifndef TEST_RDMA_SECOND_LINK_H
#define TEST_RDMA_SECOND_LINK_H

#include "scenario.h"

// test/guests/second-link.sh has the addresses.
enum class Wiring {
    OWN_SUBNET,  // eth2, as 10.77.2.NODE
    SAME_SUBNET, // eth2, in eth1's subnet
    ROUTED       // leaf, with two routers between the guests; the case adds its own route
};

// Both ranks call this, usually before their first UCP call. The case may then change eth2 as it
// may eth1, with change_network(). Policy routes go into table 78, whose rules the harness removes.
void add_second_link(Rank &rank, Wiring wiring = Wiring::OWN_SUBNET);

// The bytes that have arrived on an interface of this guest since it started, headers included.
uint64_t received_on(const std::string &interface);

#endif
