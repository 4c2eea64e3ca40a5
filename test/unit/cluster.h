// Real workers in this process, on one lane, all driven by the calling thread.
#ifndef TEST_UNIT_CLUSTER_H
#define TEST_UNIT_CLUSTER_H

#include <ucp/api/ucp.h>

#include <deque>
#include <functional>
#include <string>
#include <vector>

// Registers a seeded case once for each lane. Its body gets a `cluster` without workers.
#define LANE_CASE(suite, name, seeds)                                                              \
    static void suite##_##name(Cluster &cluster);                                                  \
    SEEDED_CASE(suite, name##_shm, seeds)                                                          \
    {                                                                                              \
        Cluster cluster("shm");                                                                    \
        suite##_##name(cluster);                                                                   \
    }                                                                                              \
    SEEDED_CASE(suite, name##_tcp, seeds)                                                          \
    {                                                                                              \
        Cluster cluster("tcp");                                                                    \
        suite##_##name(cluster);                                                                   \
    }                                                                                              \
    static void suite##_##name(Cluster &cluster)

constexpr ucp_request_param_t NO_PARAM{};

struct Link {
    ucp_worker_h from;
    ucp_worker_h to;
    ucp_ep_h ep;
    ucs_status_t failure; // What the error callback saw.
};

// A message on its way.
struct Transfer {
    std::string sent;
    std::string received;
    ucs_status_ptr_t send;
    ucs_status_ptr_t receive;
};

class Cluster
{
  public:
    explicit Cluster(const char *lane);
    Cluster(const Cluster &) = delete;
    Cluster &operator=(const Cluster &) = delete;
    ~Cluster();

    ucp_worker_h add_worker();
    Link &link(ucp_worker_h from, ucp_worker_h to);
    void require_lane(const Link &link) const;

    // Progresses every worker except `idle`.
    void progress_until(const std::function<bool()> &holds, ucp_worker_h idle = nullptr);
    // Waits for what a non-blocking call returned, and frees it.
    ucs_status_t wait(ucs_status_ptr_t operation, ucp_worker_h idle = nullptr);

    // A transfer has a random payload and a tag of its own.
    Transfer &prepare(size_t length);
    void start_send(const Link &link, Transfer &transfer, bool synchronous = false);
    void start_receive(const Link &link, Transfer &transfer);
    void finish(Transfer &transfer);
    void transfer(const Link &link, size_t length);

    ucp_context_h context = nullptr;

  private:
    std::string lane_;
    std::vector<ucp_worker_h> workers_;
    std::deque<Link> links_;
    std::deque<Transfer> transfers_;
};

#endif
