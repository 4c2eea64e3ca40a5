/* The choice between two ways to copy, fed with modelled times. */
#include "c_case.h"

#include <ucs/datastruct/choice.h>

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#define PAYLOADS 20000

enum {
    FIRST,
    SECOND
};

/* Returns the percentage of payloads that took the faster way. Every fifth one is preempted. */
static unsigned run(ucs_choice_t *choice, unsigned faster, unsigned factor)
{
    unsigned fast_payloads = 0;

    for (unsigned i = 0; i < PAYLOADS; i++) {
        unsigned method = ucs_choice_method(choice);
        size_t length = 64 * UCS_KIB * random_size(6);
        uint64_t time = length / 8 * (method == faster ? 1 : factor);

        ucs_choice_record(choice, method, length, i % 5 == 0 ? time + 10 * UCS_MSEC : time);
        fast_payloads += method == faster;
    }
    return 100 * fast_payloads / PAYLOADS;
}

SEEDED_CASE(Choice, FollowsTheFasterMethodAsThatChanges, 20)
{
    ucs_choice_t choice = {0};
    unsigned first = random_below(UCS_CHOICE_METHODS);
    unsigned factor = 2 + random_below(8);

    for (unsigned phase = first; phase < first + 3; phase++) {
        REQUIRE(run(&choice, phase % UCS_CHOICE_METHODS, factor) >= 95);
    }
}

CASE(Choice, NoticesThatTheOtherMethodHasImproved)
{
    ucs_choice_t choice = {0};

    /* The method in use keeps its speed, so only a trial can tell. */
    for (unsigned i = 0; i < 2 * PAYLOADS; i++) {
        unsigned method = ucs_choice_method(&choice);
        uint64_t second_time = i < PAYLOADS ? UCS_SEC : 50 * UCS_USEC;

        ucs_choice_record(&choice, method, UCS_MIB,
                          method == SECOND ? second_time : 100 * UCS_USEC);
    }
    REQUIRE_EQ(choice.cost[SECOND] / UCS_USEC, 50);
}

CASE(Choice, IgnoresPayloadsOfTheMethodNotInUse)
{
    ucs_choice_t choice = {0};

    for (unsigned i = 0; i < 100; i++) {
        ucs_choice_record(&choice, SECOND, UCS_MIB, 1);
        REQUIRE_EQ(ucs_choice_method(&choice), FIRST);
    }
    REQUIRE_EQ(choice.cost[SECOND], 0);
}

CASE(Choice, CopesWithTimesOfZeroAndOfAges)
{
    ucs_choice_t choice = {0};

    for (unsigned i = 0; i < 100; i++) {
        unsigned method = ucs_choice_method(&choice);

        ucs_choice_record(&choice, method, 1, method == SECOND ? 0 : UINT64_MAX);
    }
    REQUIRE_EQ(ucs_choice_method(&choice), SECOND);
}
