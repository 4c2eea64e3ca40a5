#include "lane_report.h"

#include <algorithm>

std::vector<LaneReport> lanes_of(const Endpoint &endpoint)
{
    std::vector<LaneReport> found;
    laneway_ep_lanes(
        endpoint.handle,
        [](const laneway_lane_t *lane, void *list) {
            static_cast<std::vector<LaneReport> *>(list)->push_back(
                {lane->lane, lane->device, lane->remote, lane->reason, lane->state,
                 lane->bytes_sent, lane->bytes_received, lane->bytes_replayed, lane->uses,
                 lane->failures});
        },
        &found);
    return found;
}

std::string describe_lanes(const Endpoint &endpoint)
{
    std::string lines;
    for (const LaneReport &path : lanes_of(endpoint)) {
        lines += "  " + path.lane + "/" + path.device + " " + path.remote + " is " +
                 laneway_lane_state_name(path.state) + ": " + path.reason + "\n";
    }
    return lines;
}

bool is_active(const Endpoint &endpoint, const std::string &lane, const std::string &remote)
{
    const std::vector<LaneReport> paths = lanes_of(endpoint);
    return std::any_of(paths.begin(), paths.end(), [&](const LaneReport &path) {
        return path.state == LANEWAY_LANE_ACTIVE && path.lane == lane &&
               path.remote.find(remote) != std::string::npos;
    });
}
