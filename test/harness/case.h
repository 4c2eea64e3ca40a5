// What a file of cases includes.
//
//   CASE(name, Options().on(PAIR)) { ...runs once in each rank's process, with `rank`... }
//
// A case passes if every rank returns, leaks nothing, and writes nothing to stdout or stderr. Only
// main.cc sees Google Test, which keeps these files quick to compile.
#ifndef TEST_HARNESS_CASE_H
#define TEST_HARNESS_CASE_H

#include "op.h"
#include "rank.h"

// How far the harness takes each rank before the body runs.
enum class Start {
    CLOSED,   // No UCP call has been made.
    MET,      // peer() exists but is unused.
    CONNECTED // peer() is on the row's lane.
};

struct Options {
    unsigned traits = 0;
    std::vector<Setting> settings;
    Start start = Start::CONNECTED;
    ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE;
    Clock::duration time_limit = 30s;
    bool may_log = false;
    bool has_victim = false;

    Options &on(unsigned needed_traits);
    Options &set(const char *name, const char *value);
    Options &from(Start point);
    Options &threads(ucs_thread_mode_t mode);
    Options &within(Clock::duration limit);
    // The library may write its own lines to stderr.
    Options &logs();
    // Rank 1 must end by SIGKILL.
    Options &with_victim();
};

struct Case {
    const char *name;
    Options (*options)();
    void (*body)(Rank &rank);
    Where where;
};

std::vector<Case> &all_cases();
bool add_case(const Case &added) noexcept;

#define CASE(name, ...)                                                                            \
    static void case_##name(Rank &rank);                                                           \
    static Options options_##name()                                                                \
    {                                                                                              \
        return __VA_ARGS__;                                                                        \
    }                                                                                              \
    static const bool added_##name = add_case({#name, options_##name, case_##name, Where()});      \
    static void case_##name([[maybe_unused]] Rank &rank)

#endif
