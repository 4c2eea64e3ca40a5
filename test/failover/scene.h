// Two ranks, their links, and a pair of endpoints that starts out on link 0.
#ifndef TEST_FAILOVER_SCENE_H
#define TEST_FAILOVER_SCENE_H

#include "harness/links.h"
#include "harness/listening.h"
#include "harness/traffic.h"

// The namespaces share a kernel, so losing shared memory would warn, unlike between real hosts.
Options over_tcp();

enum class Joining {
    BY_ADDRESS,
    BY_SOCKET // Rank 1 listens, on link 0.
};

// Rank 0's endpoint has an error callback, and rank 1's has none.
class Scene
{
  public:
    // Both ranks make one. Afterwards the events and the log are empty.
    Scene(Rank &rank, Links &links, Joining joining = Joining::BY_ADDRESS);

    bool is_on(unsigned link) const;
    // Without traffic.
    void await_link(unsigned link, Where where = Where());
    // Both ranks call this.
    void await_link(unsigned link, Traffic &traffic, Where where = Where());
    // At a cut, this end may happen to have nothing in flight, and would wait for its keepalive.
    // Nobody receives the word.
    void send_word();
    // The sums of the counters of a link's paths.
    Path totals(unsigned link) const;
    // Fails with the events and the paths in the message.
    void expect(bool holds, const std::string &text, Where where = Where()) const;
    void expect_events(laneway_event_type_t type, size_t count, Where where = Where()) const;
    // How many warnings this rank has logged since the last call.
    void expect_warnings(size_t count, Where where = Where());

  private:
    Rank &rank_;
    Links &links_;

  public:
    Endpoint &endpoint;
    Events events;
};

// Both ranks call this. Only link 0 works while `connect` runs, so a busy machine cannot let
// another win the first race.
void connect_on_first_link(Rank &rank, Links &links, const std::function<void()> &connect);

// Enough traffic to have some in flight at any cut, and little enough to leave the cores idle.
Load light_load();

// Progresses, and sleeps whenever there is nothing to do.
void doze_until(const Node &node, const std::function<bool()> &holds, Where where = Where());

std::string error_of(const Endpoint &endpoint);

#endif
