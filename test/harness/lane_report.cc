#include "lane_report.h"

#include <algorithm>

std::string describe_lanes(const Endpoint &endpoint)
{
    std::string lines;
    for (const Path &path : endpoint.paths()) {
        lines += "  " + path.lane + "/" + path.device + " " + path.remote + " is " +
                 laneway_lane_state_name(path.state) + ": " + path.reason + "\n";
    }
    return lines;
}

bool is_active(const Endpoint &endpoint, const std::string &lane, const std::string &remote)
{
    const std::vector<Path> paths = endpoint.paths();
    return std::any_of(paths.begin(), paths.end(), [&](const Path &path) {
        return path.state == LANEWAY_LANE_ACTIVE && path.lane == lane &&
               path.remote.find(remote) != std::string::npos;
    });
}
