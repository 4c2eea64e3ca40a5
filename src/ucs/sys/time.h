/* Times are nanoseconds on the monotonic clock. */
#ifndef UCS_TIME_H
#define UCS_TIME_H

#include <stdint.h>
#include <time.h>

#define UCS_USEC       ((uint64_t)1000)
#define UCS_MSEC       (1000 * UCS_USEC)
#define UCS_SEC        (1000 * UCS_MSEC)
#define UCS_TIME_NEVER UINT64_MAX

static inline uint64_t ucs_time_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * UCS_SEC + (uint64_t)now.tv_nsec;
}

static inline struct timespec ucs_time_to_timespec(uint64_t time)
{
    return (struct timespec){.tv_sec = (time_t)(time / UCS_SEC), .tv_nsec = (long)(time % UCS_SEC)};
}

static inline double ucs_time_to_seconds(uint64_t time)
{
    return (double)time / (double)UCS_SEC;
}

#endif
