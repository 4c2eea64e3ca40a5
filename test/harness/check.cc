#include "check.h"

#include <cstdio>
#include <sched.h>
#include <thread>
#include <unistd.h>

static thread_local std::string latest_note;
static Clock::time_point case_deadline = Clock::time_point::max();

void fail(const std::string &text, Where where)
{
    fprintf(stderr, "%s:%d: %s\n", where.file, where.line, text.c_str());
    if (!latest_note.empty()) {
        fprintf(stderr, "  during: %s\n", latest_note.c_str());
    }
    _exit(1);
}

void skip(const std::string &reason)
{
    fprintf(stderr, "%s\n", reason.c_str());
    _exit(SKIP_STATUS);
}

void note(const std::string &text)
{
    latest_note = text;
}

void check(bool holds, const char *text, Where where)
{
    if (!holds) {
        fail(std::string("expected: ") + text, where);
    }
}

void check_equal(uint64_t actual, uint64_t expected, const char *text, Where where)
{
    if (actual != expected) {
        fail(text + (" is " + std::to_string(actual)) + ", not " + std::to_string(expected), where);
    }
}

void check_below(uint64_t actual, uint64_t limit, const char *text, Where where)
{
    if (actual >= limit) {
        fail(text + (" is " + std::to_string(actual)) + ", not below " + std::to_string(limit),
             where);
    }
}

void check_status(ucs_status_t actual, ucs_status_t expected, const char *text, Where where)
{
    if (actual != expected) {
        fail(std::string(text) + " gave '" + ucs_status_string(actual) + "', not '" +
                 ucs_status_string(expected) + "'",
             where);
    }
}

void check_contains(const std::string &text, const std::string &part, Where where)
{
    if (text.find(part) == std::string::npos) {
        fail("'" + part + "' is missing from '" + text + "'", where);
    }
}

void Patience::pause(bool made_progress)
{
    idle_rounds_ = made_progress ? 0 : idle_rounds_ + 1;
    if (++rounds_ % 32 != 0) {
        return;
    }
    if (Clock::now() > case_deadline) {
        fail("still waiting at the deadline", where_);
    }
    if (idle_rounds_ > 4096) {
        sleep_for(50us);
    } else if (idle_rounds_ >= 32) {
        sched_yield();
    }
}

void set_deadline(Clock::time_point deadline)
{
    case_deadline = deadline;
}

void sleep_for(Clock::duration duration)
{
    std::this_thread::sleep_for(duration);
}

uint64_t milliseconds(Clock::duration duration)
{
    return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}
