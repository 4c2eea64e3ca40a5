/* The choice between ways to copy, fed with modelled times. */
#include "c_case.h"

#include <ucs/datastruct/choice.h>

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#define PAYLOADS 20000

enum {
    FIRST,
    SECOND,
    THIRD
};

/* Returns the percentage of payloads that took the faster way. Every fifth one is preempted. */
static unsigned run(ucs_choice_t *choice, unsigned count, unsigned faster, unsigned factor)
{
    unsigned fast_payloads = 0;

    for (unsigned i = 0; i < PAYLOADS; i++) {
        unsigned method = ucs_choice_method(choice);
        size_t length = 64 * UCS_KIB * random_size(6);
        uint64_t time = length / 8 * (method == faster ? 1 : factor);

        REQUIRE(method < count);
        ucs_choice_record(choice, count, method, length, i % 5 == 0 ? time + 10 * UCS_MSEC : time);
        fast_payloads += method == faster;
    }
    return 100 * fast_payloads / PAYLOADS;
}

SEEDED_CASE(Choice, FollowsTheFasterMethodAsThatChanges, 20)
{
    ucs_choice_t choice = {0};
    unsigned count = 2 + random_below(UCS_CHOICE_METHODS_MAX - 1);
    unsigned first = random_below(count);
    unsigned factor = 2 + random_below(8);

    for (unsigned phase = first; phase <= first + count; phase++) {
        REQUIRE(run(&choice, count, phase % count, factor) >= 95);
    }
}

static void check_notices_improvement(unsigned count, unsigned improved)
{
    ucs_choice_t choice = {0};

    /* The method in use keeps its speed, so only a trial can tell. */
    for (unsigned i = 0; i < 2 * PAYLOADS; i++) {
        unsigned method = ucs_choice_method(&choice);
        uint64_t time = method == FIRST ? 100 * UCS_USEC : UCS_SEC;

        if (method == improved && i >= PAYLOADS) {
            time = 50 * UCS_USEC;
        }
        ucs_choice_record(&choice, count, method, UCS_MIB, time);
    }
    REQUIRE_EQ(choice.cost[improved] / UCS_USEC, 50);
}

CASE(Choice, NoticesThatAnotherMethodHasImproved)
{
    check_notices_improvement(2, SECOND);
    check_notices_improvement(3, SECOND);
    check_notices_improvement(3, THIRD);
}

CASE(Choice, TriesEachMethodInOrderAndThenSettles)
{
    static const unsigned order[] = {FIRST, SECOND, THIRD, SECOND};
    static const uint64_t times[] = {[FIRST] = 300, [SECOND] = 100, [THIRD] = 200};
    ucs_choice_t choice = {0};

    for (unsigned i = 0; i < ucs_array_size(order) * UCS_CHOICE_SAMPLE_SIZE; i++) {
        unsigned method = ucs_choice_method(&choice);

        REQUIRE_EQ(method, order[i / UCS_CHOICE_SAMPLE_SIZE]);
        REQUIRE(ucs_choice_is_on_trial(&choice));
        ucs_choice_record(&choice, 3, method, UCS_MIB, times[method]);
    }
    REQUIRE_EQ(ucs_choice_method(&choice), SECOND);
    REQUIRE(!ucs_choice_is_on_trial(&choice));
}

CASE(Choice, IgnoresPayloadsOfTheMethodNotInUse)
{
    ucs_choice_t choice = {0};

    for (unsigned i = 0; i < 100; i++) {
        ucs_choice_record(&choice, 2, SECOND, UCS_MIB, 1);
        REQUIRE_EQ(ucs_choice_method(&choice), FIRST);
    }
    REQUIRE_EQ(choice.cost[SECOND], 0);
}

CASE(Choice, CopesWithTimesOfZeroAndOfAges)
{
    ucs_choice_t choice = {0};

    for (unsigned i = 0; i < 100; i++) {
        unsigned method = ucs_choice_method(&choice);

        ucs_choice_record(&choice, 2, method, 1, method == SECOND ? 0 : UINT64_MAX);
    }
    REQUIRE_EQ(ucs_choice_method(&choice), SECOND);
}
