// The states and counters of the paths of an endpoint.
#ifndef TEST_HARNESS_LANE_REPORT_H
#define TEST_HARNESS_LANE_REPORT_H

#include "node.h"

// A copy of one laneway_lane_t, with its counters.
struct LaneReport {
    std::string lane, device, remote, reason;
    laneway_lane_state_t state;
    uint64_t bytes_sent, bytes_received, bytes_replayed;
    unsigned uses, failures;
};

std::vector<LaneReport> lanes_of(const Endpoint &endpoint);
// One line for each path, for a failure's message.
std::string describe_lanes(const Endpoint &endpoint);

// Whether the active lane is `lane`, to an address that contains `remote`. It sends nothing.
bool is_active(const Endpoint &endpoint, const std::string &lane, const std::string &remote = "");

#endif
