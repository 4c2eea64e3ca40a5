/*
 * Receives a session's active messages. The callbacks run in whichever thread progresses the
 * worker, one at a time; the session's own thread reads only the count of whole messages.
 */
#ifndef PERF_INBOX_H
#define PERF_INBOX_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct perf_session;

/* The counts never restart, because a message may arrive before the loop that awaits it. */
typedef struct perf_inbox {
    uint64_t announced;              /* calls of the handler */
    _Atomic uint64_t received;       /* messages whose data has landed */
    uint64_t awaited;                /* messages that the session's thread has waited for */
    LIST_HEAD(, perf_fetch) fetches; /* rendezvous in progress */
} perf_inbox_t;

/** Sets the handler for the session's id, which is the number of its thread. */
bool perf_inbox_open(struct perf_session *session);

/** Waits for @a count more messages. */
bool perf_inbox_await(struct perf_session *session, uint64_t count);

/** Frees what a failed run left. The worker must be gone. */
void perf_inbox_release(perf_inbox_t *inbox);

#endif
