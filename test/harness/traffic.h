// A checked two-way workload of every kind of operation, to run while links come and go:
//
//   Traffic traffic(rank, rank.peer());
//   traffic.run_rounds(8);
//   if (rank.is(0)) { cut the link }
//   traffic.await_lane("tcp");
//   traffic.finish();
//
// In a round each rank sends two tagged messages, an active message and stream data, puts a block
// and after a fence its flag, gets a block, applies two atomics, and flushes. Sizes vary from round
// to round. A few rounds are under way at once, and neither rank gets further ahead than that. So
// traffic flows only while both are inside a call of this class: between the constructor and
// finish(), use its barrier() and not the rank's.
#ifndef TEST_HARNESS_TRAFFIC_H
#define TEST_HARNESS_TRAFFIC_H

#include "events.h"
#include "lane_report.h"
#include "mailbox.h"
#include "op.h"
#include "rank.h"

#include <memory>

struct Load {
    size_t largest = 300 * KIB + 5; // One payload in eight. The default is a rendezvous on TCP.
    Clock::duration interval = 0ms; // The least time between the starts of two rounds.
    bool sleeps = true;             // When idle, on the worker's descriptor. Otherwise it polls.
    unsigned id = 0;                // Tells apart the workloads of one worker.
};

class Traffic
{
  public:
    // Both ranks make one, each with its end of a pair of endpoints.
    Traffic(Rank &rank, Endpoint &endpoint, Load load = Load());
    Traffic(const Traffic &) = delete;
    Traffic &operator=(const Traffic &) = delete;
    ~Traffic();

    // These keep the traffic going while they wait. Each rank may call them as it likes.
    void run_until(const std::function<bool()> &holds, Where where = Where());
    void run_for(Clock::duration duration, Where where = Where());
    // Until `count` rounds that have not started yet are over.
    void run_rounds(uint64_t count, Where where = Where());
    // Until is_active() holds, and a round that started after that is over.
    void await_lane(const std::string &lane, const std::string &remote = "", Where where = Where());

    // Both ranks call these. finish() completes what is under way, and checks the atomics' sums.
    void barrier(Where where = Where());
    void finish(Where where = Where());

    // Instead of finish(): runs until the endpoint has failed and every operation has ended.
    void await_failure(Where where = Where());
    // From now on, an operation may end with an error. await_failure() implies this.
    void allow_failure()
    {
        may_fail_ = true;
    }

    // For a loop over several workloads. step() returns whether anything happened.
    bool step();
    void rest() const;

    // The longest time without a completion, since the last call.
    Clock::duration take_longest_gap();

    uint64_t rounds = 0; // Those that are over.
    uint64_t bytes = 0;  // Of payload, that this rank has checked.

  private:
    struct Transfer;
    struct Round;

    void start_round();
    void start_rma(Round &round);
    void start_messages(Round &round);
    void take_letter(Round &round);
    void take_put(Round &round);
    bool settle(Transfer &transfer);
    size_t size_of(uint64_t round, unsigned kind) const;
    uint64_t seed_of(uint64_t round, unsigned kind, bool is_mine) const;
    size_t block_offset(uint64_t block) const;

    Rank &rank_;
    Endpoint &endpoint_;
    Load load_;
    Region region_;
    Mailbox mailbox_;
    std::optional<Remote> remote_;
    std::deque<std::unique_ptr<Round>> under_way_; // Oldest first.
    uint64_t started_ = 0;
    uint64_t limit_ = UINT64_MAX;
    uint64_t letters_taken_ = 0;
    bool may_fail_ = false;
    Clock::time_point next_start_{};
    Clock::time_point last_completion_;
    Clock::duration longest_gap_{};
};

#endif
