// Waiting as an event-driven client does, so that a missed wakeup fails the case.
#ifndef TEST_CONFORMANCE_SLEEPER_H
#define TEST_CONFORMANCE_SLEEPER_H

#include "harness/mailbox.h"
#include "harness/rank.h"

#include <atomic>
#include <functional>

using Condition = std::function<bool()>;

// The one thread that sleeps on a worker's descriptor.
class Sleeper
{
  public:
    explicit Sleeper(const Rank &rank);

    // False for UCS_ERR_BUSY.
    bool arm(Where where = Where()) const;
    bool wakes_within(Clock::duration limit) const;
    // Fails the case unless the descriptor wakes.
    void sleep(Where where = Where());
    void until(const Condition &holds, Where where = Where());
    // Progresses until the descriptor stays quiet, and leaves the worker armed.
    void settle(Where where = Where()) const;

    unsigned sleeps = 0;
    // until() calls these between progress and the arm, and between the arm and the sleep.
    std::function<void()> before_arm = [] {};
    std::function<void()> after_arm = [] {};

  private:
    const Rank &rank_;
    int fd_ = -1;
};

// The same with ucp_worker_wait(), for any number of threads. A missed wakeup hangs the case.
void wait_until(const Node &node, const Condition &holds);

// Makes no UCP call.
void idle_until(const Condition &holds, Where where = Where());

// Counts the active messages of one id, each of which must carry its own number as its header.
class Inbox
{
  public:
    Inbox(Node &node, unsigned id);

    // To the other rank's Inbox of the same id.
    ucs_status_ptr_t send(const Endpoint &endpoint);

    std::atomic<uint64_t> count{0};

  private:
    unsigned id_;
    uint64_t sent_ = 0;
    Mailbox mailbox_;
};

ucs_status_ptr_t send_word(const Endpoint &endpoint, const uint64_t &word);
ucs_status_ptr_t receive_word(const Endpoint &endpoint, uint64_t &word);

// For what a non-blocking call returned. Once it is over, wait_for() collects it at once.
bool is_over(ucs_status_ptr_t operation);

#endif
