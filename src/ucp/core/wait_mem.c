/*
 * Resting while a word of memory stays the same. A peer's store to shared memory, or its device's,
 * wakes nobody, and may have landed just before the call. So each rest is a small share of the time
 * that the caller has waited so far: a short wait stays quick, and a long one costs little.
 */
#include "worker.h"

#include <ucp/dt/data.h>

#include <ucs/sys/time.h>

#include <poll.h>

#define REST_SHARE 8
#define NAP_MIN    (50 * UCS_USEC) /* the kernel's timers are no finer */
#define NAP_MAX    UCS_MSEC

/* A caller that stays away this long has done something else, and begins a new wait. */
#define AWAY_MAX (200 * UCS_USEC)

/* One thread's run of ucp_worker_wait_mem() calls that have found the same word at the same
 * address. */
typedef struct ucp_memory_watch {
    const void *address;
    uint64_t word;
    uint64_t since;
    uint64_t last_return;
} ucp_memory_watch_t;

static _Thread_local ucp_memory_watch_t memory_watch;

/* The whole aligned word, which cannot cross a page but may reach past the caller's object. */
static __attribute__((no_sanitize("address", "thread"))) uint64_t word_around(const void *address)
{
    return *(const volatile uint64_t *)((uintptr_t)address & ~(uintptr_t)(sizeof(uint64_t) - 1));
}

/* Returns how long to sleep on the loop's descriptor. */
static uint64_t plan_nap(ucp_worker_t *worker, const void *address)
{
    ucp_memory_watch_t *watch = &memory_watch;
    /* A GPU's word is not worth a copy, so its rests just keep growing. */
    uint64_t word = ucp_memory_is_host(address, UCS_MEMORY_TYPE_UNKNOWN) ? word_around(address) : 0;
    uint64_t now = ucs_time_now();
    uint64_t nap;

    if (address != watch->address || word != watch->word || now > watch->last_return + AWAY_MAX) {
        *watch = (ucp_memory_watch_t){.address = address, .word = word, .since = now};
    }
    nap = ucs_min((now - watch->since) / REST_SHARE, NAP_MAX);
    if (nap < NAP_MIN || ucs_token_is_nested(&worker->token) || ucp_worker_needs_progress(worker) ||
        ucs_loop_prepare_sleep(&worker->loop) == 0) {
        nap = 0;
    }
    return nap;
}

void ucp_worker_wait_mem(ucp_worker_h worker, void *address)
{
    struct pollfd loop = {.fd = worker->loop.epoll_fd, .events = POLLIN};
    struct timespec nap;

    if (!ucp_worker_enter(worker)) {
        return;
    }
    nap = ucs_time_to_timespec(plan_nap(worker, address));
    ucp_worker_leave(worker);
    if (nap.tv_nsec != 0) {
        ppoll(&loop, 1, &nap, NULL);
    }
    memory_watch.last_return = ucs_time_now(); /* a nap may last much longer than was asked */
}
