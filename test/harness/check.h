// Checks for code that runs in a rank's process. A failed check prints its place and ends the
// process, which fails the Google Test case in the parent.
#ifndef TEST_HARNESS_CHECK_H
#define TEST_HARNESS_CHECK_H

#include <ucp/api/ucp.h>

#include <chrono>
#include <cstdint>
#include <string>

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t KIB = 1024;
constexpr size_t MIB = 1024 * KIB;
constexpr size_t GIB = 1024 * MIB;

constexpr int SKIP_STATUS = 77;

// As a default argument, this records the caller's place, so that a helper blames the case.
struct Where {
    explicit Where(const char *in = __builtin_FILE(), int at = __builtin_LINE()) noexcept
        : file(in), line(at)
    {
    }
    const char *file;
    int line;
};

[[noreturn]] void fail(const std::string &text, Where where = Where());
[[noreturn]] void skip(const std::string &reason);

// Says what the case is doing; a failure prints the latest note.
void note(const std::string &text);

void check(bool holds, const char *text, Where where = Where());
void check_equal(uint64_t actual, uint64_t expected, const char *text, Where where = Where());
void check_below(uint64_t actual, uint64_t limit, const char *text, Where where = Where());
void check_status(ucs_status_t actual, ucs_status_t expected, const char *text,
                  Where where = Where());
void check_contains(const std::string &text, const std::string &part, Where where = Where());

#define CHECK(condition)               ::check(static_cast<bool>(condition), #condition)
#define CHECK_EQ(actual, expected)     check_equal((actual), (expected), #actual)
#define CHECK_BELOW(actual, limit)     check_below((actual), (limit), #actual)
#define CHECK_STATUS(actual, expected) check_status((actual), (expected), #actual)
#define CHECK_OK(actual)               check_status((actual), UCS_OK, #actual)

// Paces a polling loop: it spins at first, then leaves the core to the other rank, and fails the
// case at its deadline.
class Patience
{
  public:
    explicit Patience(Where where = Where()) : where_(where)
    {
    }
    void pause(bool made_progress);

  private:
    Where where_;
    unsigned rounds_ = 0;
    unsigned idle_rounds_ = 0;
};

void set_deadline(Clock::time_point deadline);
void sleep_for(Clock::duration duration);
uint64_t milliseconds(Clock::duration duration);

#endif
