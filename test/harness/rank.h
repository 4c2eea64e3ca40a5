// One side of a case: a node, an endpoint to the other rank, and a side channel to it.
//
// On a row with one process, that process is both ranks and its endpoint leads to its own worker.
// So a case that is to run there takes turns, and does not block in a turn:
//
//   if (rank.is(0)) { start sending }   if (rank.is(1)) { receive }   if (rank.is(0)) { wait }
#ifndef TEST_HARNESS_RANK_H
#define TEST_HARNESS_RANK_H

#include "node.h"
#include "region.h"

// Past every protocol threshold, and not a round number.
constexpr size_t LARGE = 3 * MIB + 13;

class Rank : public Node
{
  public:
    // `link` is a stream socket to the other rank; a single process has none.
    Rank(Lane row, int index, int link);

    bool is(int index) const
    {
        return index == index_ || !lane.has(PAIR);
    }

    // For a count that only says how long a case goes on: fewer on a slow row.
    unsigned repeats(unsigned count) const
    {
        return (count + lane.slowdown - 1) / lane.slowdown;
    }

    // Opens the node, learns the other rank's address, and creates peer(). No traffic flows.
    void meet(ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE);
    Endpoint &peer()
    {
        return endpoints.front();
    }

    // Both ranks call these, and the worker progresses while they wait.
    std::string exchange(const std::string &mine, Where where = Where());
    uint64_t exchange(uint64_t mine, Where where = Where());
    void barrier(Where where = Where());
    // The other rank's region, through peer().
    Remote share(const Region &mine, Where where = Where());
    // 0, 1, each threshold of the active lane and its neighbours, and LARGE.
    std::vector<size_t> sizes();
    // Checks that a small and a large message cross in both directions.
    void check_traffic(Where where = Where());

    // These make no UCP call. signal() releases one await_signal() of the other rank.
    void signal() const;
    void await_signal(Where where = Where()) const;
    bool take_signal() const;
    void await_other_exit(Where where = Where()) const;

    // What this process has written to stderr since the last call.
    std::string take_log();

    // From here on each rank ends by itself, and the case answers for its endpoints.
    void part()
    {
        parted_ = true;
    }
    // Unless the ranks have parted, checks the lane and the health of the open endpoints, and
    // closes them. Then destroys the node.
    void finish();

    // A copy of the row. A case that expects another lane says so here.
    Lane lane;
    std::string peer_address;

  private:
    void write_link(const void *bytes, size_t size) const;
    void read_link(void *bytes, size_t size, bool with_progress, Where where) const;

    int index_;
    int link_;
    bool parted_ = false;
    size_t log_taken_ = 0;
};

// The whole of a file, from its start.
std::string read_all(int fd);

size_t count_warnings(const std::string &log);

#endif
