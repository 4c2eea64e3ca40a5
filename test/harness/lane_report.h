// Questions about the paths of an endpoint.
#ifndef TEST_HARNESS_LANE_REPORT_H
#define TEST_HARNESS_LANE_REPORT_H

#include "node.h"

// One line for each path, for a failure's message.
std::string describe_lanes(const Endpoint &endpoint);

// Whether the active lane is `lane`, to an address that contains `remote`. It sends nothing.
bool is_active(const Endpoint &endpoint, const std::string &lane, const std::string &remote = "");

#endif
