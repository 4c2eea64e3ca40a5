/* The latest address ranges that changed. It has one writer, which never waits for its readers. */
#ifndef UCS_CHANGE_LOG_H
#define UCS_CHANGE_LOG_H

#include "ranges.h"

#include <stdatomic.h>
#include <stdbool.h>

#define UCS_CHANGE_LOG_SIZE 4096

typedef struct ucs_change_log {
    _Atomic uint64_t count; /* Of all changes ever written */
    struct {
        atomic_uintptr_t start;
        atomic_uintptr_t end;
    } slots[UCS_CHANGE_LOG_SIZE];
} ucs_change_log_t;

static inline void ucs_change_log_write(ucs_change_log_t *log, ucs_range_t range)
{
    uint64_t count = atomic_load(&log->count);

    atomic_store(&log->slots[count % UCS_CHANGE_LOG_SIZE].start, range.start);
    atomic_store(&log->slots[count % UCS_CHANGE_LOG_SIZE].end, range.end);
    atomic_store(&log->count, count + 1);
}

/** Takes the change at @a position, if any. A reader that was lapped is told that all changed. */
static inline bool ucs_change_log_read(ucs_change_log_t *log, uint64_t *position,
                                       ucs_range_t *range)
{
    uint64_t count;

    if (*position == atomic_load(&log->count)) {
        return false;
    }
    range->start = atomic_load(&log->slots[*position % UCS_CHANGE_LOG_SIZE].start);
    range->end = atomic_load(&log->slots[*position % UCS_CHANGE_LOG_SIZE].end);

    count = atomic_load(&log->count);
    if (count - *position < UCS_CHANGE_LOG_SIZE) {
        ++*position;
    } else {
        *range = (ucs_range_t){0, UINTPTR_MAX};
        *position = count;
    }
    return true;
}

#endif
