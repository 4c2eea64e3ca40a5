#include "loop.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <poll.h>

/* A timer that is later than this was held up by our own pause, which no peer should pay for. */
#define LATENESS_MAX (50 * UCS_MSEC)

/* A deadline that wrapped around would look overdue, and set the loop's clock back. */
#define DELAY_MAX (UCS_TIME_NEVER / 4)

ucs_status_t ucs_loop_init(ucs_loop_t *loop, ucs_reason_t *why)
{
    *loop = (ucs_loop_t){.epoll_fd = ucs_fd_own(epoll_create1(EPOLL_CLOEXEC))};
    if (loop->epoll_fd < 0) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "epoll_create failed: %m%s",
                              ucs_fd_limit_hint(errno));
    }
    TAILQ_INIT(&loop->pollers);
    TAILQ_INIT(&loop->timers);
    ucs_bell_init(&loop->bell, loop->epoll_fd);
    return UCS_OK;
}

void ucs_loop_cleanup(ucs_loop_t *loop)
{
    ucs_bell_cleanup(&loop->bell);
    ucs_fd_close(loop->epoll_fd);
}

static int control(ucs_loop_t *loop, int operation, ucs_watch_t *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    return epoll_ctl(loop->epoll_fd, operation, watch->fd, &event);
}

ucs_status_t ucs_loop_watch(ucs_loop_t *loop, ucs_watch_t *watch, uint32_t events,
                            ucs_reason_t *why)
{
    if (control(loop, EPOLL_CTL_ADD, watch, events) != 0) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "epoll_ctl failed: %m");
    }
    return UCS_OK;
}

/* Changing or removing an entry allocates nothing, so neither can fail. */
void ucs_loop_rewatch(ucs_loop_t *loop, ucs_watch_t *watch, uint32_t events)
{
    control(loop, EPOLL_CTL_MOD, watch, events);
}

void ucs_loop_unwatch(ucs_loop_t *loop, ucs_watch_t *watch)
{
    control(loop, EPOLL_CTL_DEL, watch, 0);
    for (int i = 0; i < loop->batch_size; i++) {
        if (loop->batch[i].data.ptr == watch) {
            loop->batch[i].data.ptr = NULL;
        }
    }
}

uint64_t ucs_loop_now(ucs_loop_t *loop)
{
    const ucs_timer_t *earliest = TAILQ_FIRST(&loop->timers);
    uint64_t now = ucs_time_now() - loop->time_paused;

    if (earliest != NULL && now > earliest->deadline + LATENESS_MAX) {
        loop->time_paused += now - (earliest->deadline + LATENESS_MAX);
        now = earliest->deadline + LATENESS_MAX;
    }
    return now;
}

/* Timers come in a few fixed lengths, so a new one belongs near one end of the list. */
static void insert_timer(ucs_loop_t *loop, ucs_timer_t *timer)
{
    ucs_timer_t *front = TAILQ_FIRST(&loop->timers);
    ucs_timer_t *back = TAILQ_LAST(&loop->timers, ucs_timer_list);

    if (front == NULL) {
        TAILQ_INSERT_HEAD(&loop->timers, timer, link);
        return;
    }
    while (back->deadline > timer->deadline) {
        if (front->deadline > timer->deadline) {
            TAILQ_INSERT_BEFORE(front, timer, link);
            return;
        }
        front = TAILQ_NEXT(front, link);
        back = TAILQ_PREV(back, ucs_timer_list, link);
    }
    TAILQ_INSERT_AFTER(&loop->timers, back, timer, link);
}

void ucs_timer_start(ucs_loop_t *loop, ucs_timer_t *timer, uint64_t delay)
{
    ucs_timer_stop(loop, timer);
    timer->deadline = ucs_loop_now(loop) + ucs_min(ucs_max(delay, 1), DELAY_MAX);
    insert_timer(loop, timer);
}

void ucs_timer_stop(ucs_loop_t *loop, ucs_timer_t *timer)
{
    if (ucs_timer_running(timer)) {
        TAILQ_REMOVE(&loop->timers, timer, link);
        timer->deadline = 0;
    }
}

void ucs_poller_start(ucs_loop_t *loop, ucs_poller_t *poller)
{
    if (!poller->started) {
        TAILQ_INSERT_TAIL(&loop->pollers, poller, link);
        poller->started = true;
    }
}

void ucs_poller_stop(ucs_loop_t *loop, ucs_poller_t *poller)
{
    if (poller->started) {
        TAILQ_REMOVE(&loop->pollers, poller, link);
        poller->started = false;
    }
}

static void fire_timers(ucs_loop_t *loop)
{
    uint64_t now = ucs_loop_now(loop);
    ucs_timer_t *timer;

    while ((timer = TAILQ_FIRST(&loop->timers)) != NULL && timer->deadline <= now) {
        ucs_timer_stop(loop, timer);
        timer->expired(timer);
    }
}

unsigned ucs_loop_check(ucs_loop_t *loop)
{
    int count;

    atomic_store_explicit(&loop->check_requested, false, memory_order_relaxed);
    loop->idle_turns = 0;
    loop->turns_since_check = 0;

    /* Descriptors go first: an answer that has arrived must beat its timeout. */
    count = epoll_wait(loop->epoll_fd, loop->batch, UCS_LOOP_BATCH, 0);
    loop->batch_size = count;
    for (int i = 0; i < count; i++) {
        ucs_watch_t *watch = loop->batch[i].data.ptr;

        if (watch != NULL) {
            watch->ready(watch, loop->batch[i].events);
        }
    }
    loop->batch_size = 0;

    if (!TAILQ_EMPTY(&loop->timers)) {
        fire_timers(loop);
    }
    if (count == UCS_LOOP_BATCH) {
        ucs_loop_request_check(loop);
    }
    return count > 0 ? (unsigned)count : 0;
}

bool ucs_loop_arm(ucs_loop_t *loop)
{
    ucs_poller_t *poller;

    TAILQ_FOREACH (poller, &loop->pollers, link) {
        if (!poller->prepare_sleep(poller)) {
            return false;
        }
    }
    return true;
}

uint64_t ucs_loop_prepare_sleep(ucs_loop_t *loop)
{
    const ucs_timer_t *earliest;
    uint64_t now;

    ucs_loop_request_check(loop);
    if (!ucs_loop_arm(loop)) {
        return 0;
    }

    earliest = TAILQ_FIRST(&loop->timers);
    if (earliest == NULL) {
        return UCS_TIME_NEVER;
    }
    now = ucs_loop_now(loop);
    return earliest->deadline > now ? earliest->deadline - now : 0;
}

void ucs_loop_sleep(ucs_loop_t *loop, uint64_t limit)
{
    struct timespec timeout = ucs_time_to_timespec(ucs_min(ucs_loop_prepare_sleep(loop), limit));
    struct pollfd ready = {.fd = loop->epoll_fd, .events = POLLIN};

    ppoll(&ready, 1, &timeout, NULL);
}
