/*
 * A worker's event loop: memory that is polled on every turn, and descriptors and timers that are
 * checked only as often as they need, because that takes a system call.
 *
 * Only the holder of the worker's token may call these, except ucs_loop_request_check().
 */
#ifndef UCS_LOOP_H
#define UCS_LOOP_H

#include "bell.h"

#include <ucs/debug/reason.h>
#include <ucs/sys/compiler.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#define UCS_LOOP_BATCH 32

/* Fruitless turns between two checks: some microseconds, of which the check takes a few percent. */
#define UCS_LOOP_IDLE_TURNS 2048

typedef struct ucs_watch ucs_watch_t;
struct ucs_watch {
    int fd;
    void (*ready)(ucs_watch_t *watch, uint32_t events); /* level-triggered epoll events */
};

typedef struct ucs_timer ucs_timer_t;
struct ucs_timer {
    TAILQ_ENTRY(ucs_timer) link;
    uint64_t deadline; /* 0 while stopped */
    void (*expired)(ucs_timer_t *timer);
};

typedef struct ucs_poller ucs_poller_t;
struct ucs_poller {
    TAILQ_ENTRY(ucs_poller) link;
    bool started;
    /** Returns the number of events that it handled. */
    unsigned (*poll)(ucs_poller_t *poller);
    /** Makes the next event wake a descriptor or timer. Returns false if one is waiting now. */
    bool (*prepare_sleep)(ucs_poller_t *poller);
};

typedef struct ucs_loop {
    TAILQ_HEAD(, ucs_poller) pollers;
    unsigned idle_turns;
    unsigned turns_since_check;
    atomic_bool check_requested;
    int epoll_fd;                                 /* readable when a watched descriptor is ready */
    TAILQ_HEAD(ucs_timer_list, ucs_timer) timers; /* earliest first */
    uint64_t time_paused;
    int batch_size;
    struct epoll_event batch[UCS_LOOP_BATCH];
    ucs_bell_t bell; /* for the application; closed unless that asks for wakeups */
} ucs_loop_t;

ucs_status_t ucs_loop_init(ucs_loop_t *loop, ucs_reason_t *why);
void ucs_loop_cleanup(ucs_loop_t *loop);

ucs_status_t ucs_loop_watch(ucs_loop_t *loop, ucs_watch_t *watch, uint32_t events,
                            ucs_reason_t *why);
void ucs_loop_rewatch(ucs_loop_t *loop, ucs_watch_t *watch, uint32_t events);

/** No callback follows, so @a watch may be freed at once. Leaves its descriptor open. */
void ucs_loop_unwatch(ucs_loop_t *loop, ucs_watch_t *watch);

/** The loop's clock. It stands still while this process is stopped with a timer overdue. */
uint64_t ucs_loop_now(ucs_loop_t *loop);

/** Starts or restarts @a timer, which then fires once. */
void ucs_timer_start(ucs_loop_t *loop, ucs_timer_t *timer, uint64_t delay);
void ucs_timer_stop(ucs_loop_t *loop, ucs_timer_t *timer);

static inline bool ucs_timer_running(const ucs_timer_t *timer)
{
    return timer->deadline != 0;
}

void ucs_poller_start(ucs_loop_t *loop, ucs_poller_t *poller);

/** During a turn, a poller may stop itself but no other. */
void ucs_poller_stop(ucs_loop_t *loop, ucs_poller_t *poller);

/** Handles ready descriptors and due timers now. Returns the number of ready descriptors. */
unsigned ucs_loop_check(ucs_loop_t *loop);

/** Makes the next turn include a check. Any thread may call this. */
static inline void ucs_loop_request_check(ucs_loop_t *loop)
{
    atomic_store_explicit(&loop->check_requested, true, memory_order_relaxed);
}

/** For a poller, on each turn: let no more than @a turns pass between two checks. */
static inline void ucs_loop_check_every(ucs_loop_t *loop, unsigned turns)
{
    if (loop->turns_since_check >= turns) {
        ucs_loop_request_check(loop);
    }
}

/** One turn. Returns the number of events handled. */
static inline unsigned ucs_loop_turn(ucs_loop_t *loop)
{
    ucs_poller_t *next;
    unsigned count = 0;

    loop->turns_since_check++;
    for (ucs_poller_t *poller = TAILQ_FIRST(&loop->pollers); poller != NULL; poller = next) {
        next = TAILQ_NEXT(poller, link);
        count += poller->poll(poller);
    }

    loop->idle_turns = count == 0 ? loop->idle_turns + 1 : 0;
    if (ucs_unlikely(loop->idle_turns >= UCS_LOOP_IDLE_TURNS ||
                     atomic_load_explicit(&loop->check_requested, memory_order_relaxed))) {
        count += ucs_loop_check(loop);
    }
    return count;
}

/** Makes each poller's next event wake a descriptor or timer. Returns false if one is waiting. */
bool ucs_loop_arm(ucs_loop_t *loop);

/**
 * Arms, and returns how long the caller may sleep on the loop's descriptor: 0 if there is work now,
 * UCS_TIME_NEVER if no timer runs.
 */
uint64_t ucs_loop_prepare_sleep(ucs_loop_t *loop);

/** Sleeps until the loop may have work, for at most @a limit. */
void ucs_loop_sleep(ucs_loop_t *loop, uint64_t limit);

#endif
