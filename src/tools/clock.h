#ifndef TOOLS_CLOCK_H
#define TOOLS_CLOCK_H

#include <stdint.h>
#include <time.h>

#define TOOL_NS_PER_MS     UINT64_C(1000000)
#define TOOL_NS_PER_SECOND UINT64_C(1000000000)

/** Monotonic time. */
static inline uint64_t tool_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * TOOL_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

#endif
