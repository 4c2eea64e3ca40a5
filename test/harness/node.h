// A context with one worker, and its endpoints.
#ifndef TEST_HARNESS_NODE_H
#define TEST_HARNESS_NODE_H

#include "check.h"
#include "lanes.h"

#include <laneway.h>

#include <atomic>
#include <deque>

constexpr uint64_t ALL_FEATURES = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 |
                                  UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP | UCP_FEATURE_STREAM |
                                  UCP_FEATURE_AM;

// The client's part of every request that the library allocates.
struct RequestArea {
    static constexpr uint64_t MAGIC = 0x7265717565737421;
    uint64_t magic; // Written by request_init alone.
    uint64_t uses;  // For the cases.
};

// Calls of request_init and request_cleanup in this process.
extern std::atomic<unsigned> requests_initialised;
extern std::atomic<unsigned> requests_cleaned_up;

// Callbacks fail the case on any thread that has not called this.
void mark_user_thread();
void check_user_thread();

// A copy of one laneway_lane_t.
struct Path {
    std::string lane;
    std::string remote;
    laneway_lane_state_t state;
    std::string reason;
    std::vector<size_t> thresholds;
    std::string device;
    uint64_t bytes_sent, bytes_received, bytes_replayed;
    unsigned uses, failures;
};

class Node;

struct Endpoint {
    Node *node = nullptr;
    ucp_ep_h handle = nullptr; // NULL once closed.

    // What the error callback saw.
    unsigned failures = 0;
    ucs_status_t failure = UCS_OK;

    std::vector<Path> paths() const;
    // Flushes, which connects, and returns the one active path.
    Path active_path(Where where = Where());
    void check_lane(const Lane &lane, Where where = Where());
};

// Adds an error callback that reports to `endpoint`.
void add_error_handler(ucp_ep_params_t *params, Endpoint *endpoint);

// Waits until the service thread has seen the endpoint fail. No callback runs.
void await_failure_without_progress(const Endpoint &endpoint, Where where = Where());

enum class Errors {
    HANDLED,  // With an error callback.
    UNHANDLED // Without, as MPI libraries do.
};

class Node
{
  public:
    Node() = default;
    Node(const Node &) = delete;
    Node &operator=(const Node &) = delete;
    ~Node();

    void open(ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE);
    // Destroys the worker and the context, whatever endpoints are still open.
    void destroy();

    std::string address(uint32_t flags = 0) const;
    Endpoint &connect(const std::string &address, Errors errors = Errors::HANDLED,
                      Where where = Where());
    ucs_status_t try_connect(const void *address, Endpoint *endpoint,
                             Errors errors = Errors::HANDLED);

    bool progress() const;
    void progress_for(Clock::duration duration) const;
    template <typename Condition> void progress_until(Condition holds, Where where = Where()) const
    {
        for (Patience patience(where); !holds();) {
            patience.pause(progress());
        }
    }

    // Whether a message with this tag is waiting, and a wait for one. Neither removes it.
    bool has_message(ucp_tag_t tag, ucp_tag_t mask = ~ucp_tag_t{0}) const;
    void await_message(ucp_tag_t tag, Where where = Where()) const;

    ucp_context_h context = nullptr;
    ucp_worker_h worker = nullptr;
    std::deque<Endpoint> endpoints;
};

// A second worker in another node's context.
struct Sibling : Node {
    explicit Sibling(const Node &other);
    Sibling(const Sibling &) = delete;
    Sibling &operator=(const Sibling &) = delete;
    ~Sibling();
};

#endif
