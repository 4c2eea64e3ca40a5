/*
 * What the monitor asks of userfaultfd. Ranges are watched in write-protect mode and never
 * protected, so no page fault is ever ours to serve: only changes to the mappings are reported.
 */
#ifndef UCS_USERFAULT_H
#define UCS_USERFAULT_H

#include "change_log.h"

#include <ucs/debug/reason.h>

typedef enum ucs_watch_state {
    UCS_WATCH_INTACT,  /* Watched, and every event so far has been read */
    UCS_WATCH_MISSING, /* At least one page is not watched */
    UCS_WATCH_UNKNOWN  /* Events, which may be about any range, keep being in flight */
} ucs_watch_state_t;

/** Returns a descriptor to close with ucs_fd_close, or -1 if this kernel cannot vouch for pages. */
int ucs_userfault_open(ucs_reason_t *why);

/** From here on, a thread that unmaps, moves or discards these pages waits for its event's read. */
bool ucs_userfault_watch(int fd, ucs_range_t pages);
void ucs_userfault_unwatch(int fd, ucs_range_t pages);

/** For private anonymous memory only. Another descriptor's watch counts too. Changes nothing. */
ucs_watch_state_t ucs_userfault_check(int fd, ucs_range_t pages);

/** Moves some waiting events to @a log, without blocking. Returns false if @a fd is broken. */
bool ucs_userfault_read(int fd, ucs_change_log_t *log);

#endif
