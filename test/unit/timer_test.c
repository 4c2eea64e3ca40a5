/* The loop's timers. Nothing here depends on this process being scheduled in time. */
#include "c_case.h"

#include <ucs/async/loop.h>
#include <ucs/sys/time.h>

#define TIMERS 200

typedef struct bench {
    ucs_loop_t loop;
    uint64_t last_deadline;
} bench_t;

typedef struct probe {
    ucs_timer_t timer;
    bench_t *bench;
    uint64_t deadline;
    uint64_t earliest; /* on the real clock */
    unsigned firings_due;
} probe_t;

static void start(probe_t *probe, uint64_t delay);

static void expired(ucs_timer_t *timer)
{
    probe_t *probe = ucs_container_of(timer, probe_t, timer);

    REQUIRE(probe->firings_due > 0 && !ucs_timer_running(timer));
    REQUIRE(ucs_time_now() >= probe->earliest);
    REQUIRE(probe->deadline >= probe->bench->last_deadline);
    probe->bench->last_deadline = probe->deadline;
    if (--probe->firings_due > 0) {
        start(probe, 0);
    }
}

static void start(probe_t *probe, uint64_t delay)
{
    probe->timer.expired = expired;
    probe->earliest = ucs_time_now() + delay;
    ucs_timer_start(&probe->bench->loop, &probe->timer, delay);
    probe->deadline = probe->timer.deadline;
}

static void bench_init(bench_t *bench)
{
    ucs_reason_t why;

    bench->last_deadline = 0;
    REQUIRE_EQ(ucs_loop_init(&bench->loop, &why), UCS_OK);
}

static void bench_finish(bench_t *bench)
{
    while (ucs_loop_prepare_sleep(&bench->loop) != UCS_TIME_NEVER) {
        ucs_loop_sleep(&bench->loop, UCS_SEC);
        ucs_loop_turn(&bench->loop);
    }
    ucs_loop_cleanup(&bench->loop);
}

SEEDED_CASE(Timers, FireInOrderNeverEarlyAndNotOnceStopped, 10)
{
    probe_t probes[TIMERS] = {0};
    bench_t bench;

    bench_init(&bench);
    for (unsigned step = 0; step < 3 * TIMERS; step++) {
        probe_t *probe = &probes[random_below(TIMERS)];

        probe->bench = &bench;
        probe->firings_due = random_below(3);
        if (probe->firings_due == 0) {
            ucs_timer_stop(&bench.loop, &probe->timer);
        } else {
            start(probe, random_below(5 * UCS_MSEC));
        }
    }
    bench_finish(&bench);
    for (unsigned i = 0; i < TIMERS; i++) {
        REQUIRE_EQ(probes[i].firings_due, 0);
    }
}

CASE(Timers, OurOwnPauseIsDiscounted)
{
    struct timespec pause = ucs_time_to_timespec(200 * UCS_MSEC);
    bench_t bench;
    probe_t tick = {.bench = &bench, .firings_due = 1};
    probe_t timeout = {.bench = &bench, .firings_due = 1};

    bench_init(&bench);
    start(&tick, UCS_MSEC);
    start(&timeout, 120 * UCS_MSEC);
    REQUIRE_EQ(nanosleep(&pause, NULL), 0);

    ucs_loop_check(&bench.loop);
    REQUIRE_EQ(tick.firings_due, 0);
    REQUIRE_EQ(timeout.firings_due, 1);
    bench_finish(&bench);
    REQUIRE_EQ(timeout.firings_due, 0);
}

CASE(Timers, AnEndlessDelayLeavesTheClockAlone)
{
    bench_t bench;
    probe_t endless = {.bench = &bench};
    uint64_t before;

    bench_init(&bench);
    before = ucs_loop_now(&bench.loop);
    start(&endless, UCS_TIME_NEVER - before);
    ucs_loop_check(&bench.loop);
    REQUIRE(ucs_loop_now(&bench.loop) >= before && ucs_timer_running(&endless.timer));
    ucs_timer_stop(&bench.loop, &endless.timer);
    bench_finish(&bench);
}
