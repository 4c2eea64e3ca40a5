#include "case.h"

Options &Options::on(unsigned needed_traits)
{
    traits |= needed_traits;
    return *this;
}

Options &Options::set(const char *name, const char *value)
{
    settings.push_back({name, value});
    return *this;
}

Options &Options::from(Start point)
{
    start = point;
    return *this;
}

Options &Options::threads(ucs_thread_mode_t mode)
{
    thread_mode = mode;
    return *this;
}

Options &Options::within(Clock::duration limit)
{
    time_limit = limit;
    return *this;
}

Options &Options::logs()
{
    may_log = true;
    return *this;
}

Options &Options::with_victim()
{
    has_victim = true;
    return *this;
}

std::vector<Case> &all_cases()
{
    static std::vector<Case> cases;
    return cases;
}

bool add_case(const Case &added) noexcept
{
    all_cases().push_back(added);
    return true;
}
