/* The choice between two ways to copy, fed with modelled times. */
#include "c_case.h"

#include <ucp/proto/copy_choice.h>

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#define PAYLOADS 20000

/* Returns the percentage of payloads that took the faster way. Every fifth one is preempted. */
static unsigned run(ucp_copy_choice_t *choice, ucp_copy_method_t faster, unsigned factor)
{
    unsigned fast_payloads = 0;

    for (unsigned i = 0; i < PAYLOADS; i++) {
        ucp_copy_method_t method = ucp_copy_choose(choice);
        size_t length = 64 * UCS_KIB * random_size(6);
        uint64_t time = length / 8 * (method == faster ? 1 : factor);

        ucp_copy_record(choice, method, length, i % 5 == 0 ? time + 10 * UCS_MSEC : time);
        fast_payloads += method == faster;
    }
    return 100 * fast_payloads / PAYLOADS;
}

SEEDED_CASE(CopyChoice, FollowsTheFasterMethodAsThatChanges, 20)
{
    ucp_copy_choice_t choice = {0};
    unsigned first = random_below(UCP_COPY_METHOD_COUNT);
    unsigned factor = 2 + random_below(8);

    for (unsigned phase = first; phase < first + 3; phase++) {
        REQUIRE(run(&choice, phase % UCP_COPY_METHOD_COUNT, factor) >= 95);
    }
}

CASE(CopyChoice, NoticesThatTheOtherMethodHasImproved)
{
    ucp_copy_choice_t choice = {0};

    /* The method in use keeps its speed, so only a trial can tell. */
    for (unsigned i = 0; i < 2 * PAYLOADS; i++) {
        ucp_copy_method_t method = ucp_copy_choose(&choice);
        uint64_t frames_time = i < PAYLOADS ? UCS_SEC : 50 * UCS_USEC;

        ucp_copy_record(&choice, method, UCS_MIB,
                        method == UCP_COPY_BY_FRAMES ? frames_time : 100 * UCS_USEC);
    }
    REQUIRE_EQ(choice.cost[UCP_COPY_BY_FRAMES] / UCS_USEC, 50);
}

CASE(CopyChoice, IgnoresPayloadsOfTheMethodNotInUse)
{
    ucp_copy_choice_t choice = {0};

    for (unsigned i = 0; i < 100; i++) {
        ucp_copy_record(&choice, UCP_COPY_BY_FRAMES, UCS_MIB, 1);
        REQUIRE_EQ(ucp_copy_choose(&choice), UCP_COPY_BY_READING);
    }
    REQUIRE_EQ(choice.cost[UCP_COPY_BY_FRAMES], 0);
}

CASE(CopyChoice, CopesWithTimesOfZeroAndOfAges)
{
    ucp_copy_choice_t choice = {0};

    for (unsigned i = 0; i < 100; i++) {
        ucp_copy_method_t method = ucp_copy_choose(&choice);

        ucp_copy_record(&choice, method, 1, method == UCP_COPY_BY_FRAMES ? 0 : UINT64_MAX);
    }
    REQUIRE_EQ(ucp_copy_choose(&choice), UCP_COPY_BY_FRAMES);
}
