#include "events.h"

#include <algorithm>

Events::Events(Node &node) : node_(node)
{
    laneway_worker_on_event(
        node.worker,
        [](const laneway_event_t *event, void *self) {
            check_user_thread();
            static_cast<Events *>(self)->seen.push_back(
                {event->type, event->peer, event->lane, event->device, event->remote,
                 event->from_lane, event->from_device, event->from_remote, event->reason,
                 event->pause, event->dropped, Clock::now()});
        },
        this);
}

Events::~Events()
{
    if (node_.worker != nullptr) {
        laneway_worker_on_event(node_.worker, nullptr, nullptr);
    }
}

size_t Events::count(laneway_event_type_t type) const
{
    return std::count_if(seen.begin(), seen.end(),
                         [type](const Event &event) { return event.type == type; });
}

const Event &Events::last(laneway_event_type_t type, Where where) const
{
    const auto found = std::find_if(seen.rbegin(), seen.rend(),
                                    [type](const Event &event) { return event.type == type; });
    if (found == seen.rend()) {
        fail(std::string("no event '") + laneway_event_type_name(type) + "' among:\n" + text(),
             where);
    }
    return *found;
}

std::string Events::text() const
{
    std::string lines;
    for (const Event &event : seen) {
        lines += "  +" + std::to_string(milliseconds(event.seen_at - seen.front().seen_at)) +
                 " ms " + laneway_event_type_name(event.type) + " " + event.lane + "/" +
                 event.device + " " + event.remote + ": " + event.reason + "\n";
    }
    return lines;
}
