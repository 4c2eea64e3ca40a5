#include "still_clock.h"

#include <ctime>
#include <dlfcn.h>

static thread_local bool is_still;
static thread_local timespec stopped_at;

// The library's calls bind to the program's definition.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec *now) noexcept
{
    static const auto real =
        reinterpret_cast<int (*)(clockid_t, timespec *)>(dlsym(RTLD_NEXT, "clock_gettime"));
    if (is_still && clock == CLOCK_MONOTONIC) {
        *now = stopped_at;
        return 0;
    }
    return real(clock, now);
}

StillClock::StillClock()
{
    clock_gettime(CLOCK_MONOTONIC, &stopped_at);
    is_still = true;
}

StillClock::~StillClock()
{
    is_still = false;
}
