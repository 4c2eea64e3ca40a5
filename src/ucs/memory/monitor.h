/*
 * Learns which of the process's pages were unmapped, moved or discarded. There is one monitor for
 * all readers, because a mapping can have only one watcher. Its thread starts on first use and
 * ends with the last reader. A forked child starts with no reader, thread or watch.
 *
 * Any thread may call these, but only one at a time for the same reader.
 */
#ifndef UCS_MONITOR_H
#define UCS_MONITOR_H

#include "userfault.h"

/* How far one user has read. */
typedef struct ucs_monitor_reader {
    uint64_t events;
    uint64_t new_watches;
} ucs_monitor_reader_t;

/** The other calls need a reader to be attached. */
void ucs_monitor_attach(ucs_monitor_reader_t *reader);
void ucs_monitor_detach(void);

/** Returns whether anything can be watched, and says why not. */
bool ucs_monitor_start(ucs_reason_t *why);

/** Returns whether changes to all of these pages will be reported from now on. */
bool ucs_monitor_watch(ucs_range_t pages);

/**
 * For pages that were watched once. After UCS_WATCH_INTACT, ucs_monitor_next_change knows of every
 * change to them, even if the thread that made it is still in its system call.
 */
ucs_watch_state_t ucs_monitor_check(ucs_range_t pages);

/** Takes the next range whose pages may have changed. Returns false when there is none. */
bool ucs_monitor_next_change(ucs_monitor_reader_t *reader, ucs_range_t *changed);

#endif
