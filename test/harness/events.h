// A recorder of lane events.
#ifndef TEST_HARNESS_EVENTS_H
#define TEST_HARNESS_EVENTS_H

#include "node.h"

// A copy of one laneway_event_t.
struct Event {
    laneway_event_type_t type;
    uint64_t peer;
    std::string lane, device, remote;
    std::string from_lane, from_device, from_remote;
    std::string reason;
    double pause;
    uint64_t dropped;
    Clock::time_point seen_at;
};

// Is the worker's event callback while it exists.
class Events
{
  public:
    explicit Events(Node &node);
    Events(const Events &) = delete;
    Events &operator=(const Events &) = delete;
    ~Events();

    size_t count(laneway_event_type_t type) const;
    // There must be one.
    const Event &last(laneway_event_type_t type, Where where = Where()) const;
    // One line for each, for a failure's message.
    std::string text() const;

    std::vector<Event> seen;

  private:
    Node &node_;
};

#endif
