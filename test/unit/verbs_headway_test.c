/* When a send queue counts as stalled. */
#include "c_case.h"

#include <uct/verbs/headway.h>

#define START UCS_SEC
#define LOOK  (10 * UCS_MSEC)

typedef struct watch {
    uct_verbs_headway_t headway;
    uint32_t steps;
    uint64_t now;
} watch_t;

/* Returns the stall at the last look before the answer. */
static uint64_t await_answer(watch_t *watch, uint64_t duration)
{
    uint64_t end = watch->now + duration;
    uint64_t stall = 0;

    for (; watch->now <= end; watch->now += LOOK) {
        stall = uct_verbs_headway_stall(&watch->headway, watch->steps, true, watch->now);
    }
    watch->steps++;
    return stall;
}

CASE(Headway, CountsFromTheFirstLookAtWhatIsOwed)
{
    watch_t watch = {.now = START};

    REQUIRE_EQ(uct_verbs_headway_stall(&watch.headway, 0, false, watch.now), 0);
    watch.now += 60 * UCS_SEC;
    REQUIRE_EQ(await_answer(&watch, 400 * UCS_MSEC), 400 * UCS_MSEC);
}

CASE(Headway, LearnsASlowPathAndForgetsIt)
{
    watch_t watch = {.now = START};

    await_answer(&watch, UCS_SEC);
    for (int i = 0; i < 10; i++) {
        REQUIRE_EQ(await_answer(&watch, UCS_SEC), 0);
    }
    REQUIRE_EQ(await_answer(&watch, 60 * UCS_SEC), 59 * UCS_SEC);
    REQUIRE_EQ(await_answer(&watch, 60 * UCS_SEC), 60 * UCS_SEC - UCT_VERBS_PACE_MAX);

    for (int i = 0; i < 10; i++) {
        await_answer(&watch, 0);
    }
    REQUIRE(await_answer(&watch, 400 * UCS_MSEC) > 390 * UCS_MSEC);
}

CASE(Headway, ProbesOnlyAfterAQuietSpellWithNothingOwed)
{
    uct_verbs_headway_t headway = {0};

    uct_verbs_headway_stall(&headway, 1, false, START);
    REQUIRE(!uct_verbs_headway_wants_probe(&headway, START + UCT_VERBS_QUIET - 1));
    REQUIRE(uct_verbs_headway_wants_probe(&headway, START + UCT_VERBS_QUIET));
    uct_verbs_headway_stall(&headway, 1, true, START + UCT_VERBS_QUIET);
    REQUIRE(!uct_verbs_headway_wants_probe(&headway, START + UCS_SEC));
}
