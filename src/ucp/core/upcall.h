/*
 * Work that runs the user's code, and so waits for the next progress call. Upcalls run in the order
 * in which they were scheduled, after that call's completions.
 */
#ifndef UCP_UPCALL_H
#define UCP_UPCALL_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

typedef struct ucp_upcall ucp_upcall_t;
struct ucp_upcall {
    TAILQ_ENTRY(ucp_upcall) link;
    bool scheduled;
    void (*run)(ucp_upcall_t *upcall); /* may free it, or schedule it again */
};

typedef struct ucp_upcalls {
    TAILQ_HEAD(, ucp_upcall) list;
    size_t count;
} ucp_upcalls_t;

/** One that is scheduled already keeps its place. */
static inline void ucp_upcall_schedule(ucp_upcalls_t *upcalls, ucp_upcall_t *upcall)
{
    if (!upcall->scheduled) {
        upcall->scheduled = true;
        TAILQ_INSERT_TAIL(&upcalls->list, upcall, link);
        upcalls->count++;
    }
}

static inline void ucp_upcall_cancel(ucp_upcalls_t *upcalls, ucp_upcall_t *upcall)
{
    if (upcall->scheduled) {
        upcall->scheduled = false;
        TAILQ_REMOVE(&upcalls->list, upcall, link);
        upcalls->count--;
    }
}

static inline void ucp_upcalls_run_next(ucp_upcalls_t *upcalls)
{
    ucp_upcall_t *upcall = TAILQ_FIRST(&upcalls->list);

    ucp_upcall_cancel(upcalls, upcall);
    upcall->run(upcall);
}

#endif
