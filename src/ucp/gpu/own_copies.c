/*
 * Copies between workers of one process. Their tickets are bare addresses, so no mapping keeps the
 * source in being. Before the program gets such a buffer back, its owner *recalls* it: that waits
 * for the copies from it, and voids the tickets that are still on their way.
 */
#include "internal.h"

/* A ticket that has been on its way for more recalls than this is taken to be void. */
#define RECALLS_KEPT 64

typedef struct range {
    uintptr_t start;
    size_t length;
} range_t;

/* Held while a copy starts, and while a recall waits. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, ucp_gpu_step) copying;
static range_t recalls[RECALLS_KEPT];
static _Atomic uint64_t recall_count;

static bool overlaps(range_t range, const ucp_gpu_step_t *step)
{
    uintptr_t from = (uintptr_t)step->own.from;

    return from - range.start < range.length || range.start - from < step->length;
}

void ucp_gpu_date_own_ticket(uct_gpu_ticket_t *ticket)
{
    uint64_t count = atomic_load(&recall_count);

    memcpy(ticket->handle, &count, sizeof(count));
}

static bool is_void(const uct_gpu_ticket_t *ticket, const ucp_gpu_step_t *step)
{
    uint64_t count = atomic_load(&recall_count);
    uint64_t seen;

    memcpy(&seen, ticket->handle, sizeof(seen));
    if (count - seen > RECALLS_KEPT) {
        return true;
    }
    while (seen != count && !overlaps(recalls[seen % RECALLS_KEPT], step)) {
        seen++;
    }
    return seen != count;
}

ucs_status_t ucp_gpu_start_own_copy(ucp_gpu_step_t *step, const uct_gpu_ticket_t *ticket,
                                    uct_gpu_home_t *home, char *to, const char *from,
                                    ucs_reason_t *why)
{
    ucs_status_t status = UCS_ERR_CANCELED;

    step->own.from = from;
    pthread_mutex_lock(&lock);
    if (!is_void(ticket, step)) {
        status =
            uct_gpu->start_copy(home, UCT_GPU_WITHIN, to, from, step->length, &step->copy, why);
    }
    if (status == UCS_OK) {
        step->own.home = home;
        LIST_INSERT_HEAD(&copying, step, own.link);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void ucp_gpu_forget_own_copy(ucp_gpu_step_t *step)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(step, own.link);
    pthread_mutex_unlock(&lock);
}

void ucp_gpu_recall(const void *start, size_t length)
{
    range_t range = {(uintptr_t)start, length};
    const ucp_gpu_step_t *step;

    pthread_mutex_lock(&lock);
    recalls[atomic_fetch_add(&recall_count, 1) % RECALLS_KEPT] = range;
    LIST_FOREACH (step, &copying, own.link) {
        if (overlaps(range, step)) {
            uct_gpu->settle(step->own.home);
        }
    }
    pthread_mutex_unlock(&lock);
}
