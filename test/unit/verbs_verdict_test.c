/* What an RDMA dial concludes from its evidence. */
#include "c_case.h"

#include <uct/verbs/verdict.h>

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#include <string.h>

#define START  UCS_SEC
#define HOUR   (3600 * UCS_SEC)
#define CALLED (UCT_VERBS_RESOLVED | UCT_VERBS_CALLED)

static uct_verbs_evidence_t evidence_of(unsigned steps)
{
    return (uct_verbs_evidence_t){.steps = steps, .stepped_at = START};
}

/* The peer answers every question at once, with no news. Returns when @a outlook is reached. */
static uint64_t inquire_until(uct_verbs_evidence_t *evidence, uct_outlook_t outlook)
{
    uint64_t now = START;

    for (; uct_verbs_judge(evidence, false, now).outlook != outlook; now += UCS_MSEC) {
        REQUIRE(now < START + HOUR);
        if (uct_verbs_should_inquire(evidence, now)) {
            evidence->confirmed_at = now;
        }
    }
    return now;
}

CASE(Verdict, NamesTheDirectionAndTheSizeOfWhatIsLost)
{
    static const struct {
        unsigned steps;
        const char *words;
    } losses[] = {
        {0, "RDMA packets from here to the peer"},
        {UCT_VERBS_PEER_GOT_SMALL, "RDMA packets from the peer to here"},
        {UCT_VERBS_PEER_GOT_SMALL | UCT_VERBS_PEER_GOT_FULL, "RDMA packets from the peer to here"},
        {UCT_VERBS_GOT_SMALL, "full-size packets from here to the peer"},
        {UCT_VERBS_GOT_SMALL | UCT_VERBS_PEER_GOT_SMALL, "full-size packets from here to the peer"},
        {UCT_VERBS_GOT_SMALL | UCT_VERBS_PEER_GOT_SMALL | UCT_VERBS_PEER_GOT_FULL,
         "full-size packets from the peer to here"},
    };

    for (size_t i = 0; i < ucs_array_size(losses); i++) {
        uct_verbs_evidence_t evidence = evidence_of(CALLED | losses[i].steps);
        uint64_t now = inquire_until(&evidence, UCT_OUTLOOK_HOPELESS);
        uct_verbs_verdict_t verdict = uct_verbs_judge(&evidence, false, now);

        REQUIRE(now - START < 300 * UCS_MSEC);
        REQUIRE(verdict.blames_path && !verdict.is_final);
        REQUIRE(strstr(verdict.trouble, losses[i].words) == verdict.trouble);
    }
}

CASE(Verdict, APeerThatIsNotRunningConvictsNoPath)
{
    uct_verbs_evidence_t evidence = evidence_of(CALLED);

    REQUIRE_EQ(uct_verbs_judge(&evidence, false, START + HOUR).outlook, UCT_OUTLOOK_PROMISING);

    /* Its late answer to an early question says nothing of the time in between. */
    evidence.confirmed_at = START + 50 * UCS_MSEC;
    REQUIRE_EQ(uct_verbs_judge(&evidence, false, START + HOUR).outlook, UCT_OUTLOOK_DOUBTFUL);
    REQUIRE(!uct_verbs_judge(&evidence, false, START + HOUR).blames_path);
}

CASE(Verdict, NewsRestoresHope)
{
    uct_verbs_evidence_t evidence = evidence_of(CALLED);
    uint64_t now = inquire_until(&evidence, UCT_OUTLOOK_HOPELESS);

    uct_verbs_evidence_add(&evidence, UCT_VERBS_CALLED, now);
    REQUIRE_EQ(uct_verbs_judge(&evidence, false, now).outlook, UCT_OUTLOOK_HOPELESS);
    uct_verbs_evidence_add(&evidence, UCT_VERBS_GOT_SMALL, now);
    REQUIRE_EQ(uct_verbs_judge(&evidence, false, now).outlook, UCT_OUTLOOK_PROMISING);
    REQUIRE(uct_verbs_judge(&evidence, false, now).trouble == NULL);
}

CASE(Verdict, OnlyThePeersWordEndsADial)
{
    uct_verbs_evidence_t unresolved = evidence_of(0);
    uct_verbs_evidence_t evidence = evidence_of(CALLED);
    uct_verbs_verdict_t verdict = uct_verbs_judge(&unresolved, false, START + HOUR);

    REQUIRE(verdict.outlook == UCT_OUTLOOK_HOPELESS && !verdict.blames_path && !verdict.is_final);
    REQUIRE(!uct_verbs_should_inquire(&unresolved, START + HOUR));

    verdict = uct_verbs_judge(&evidence, true, START + HOUR);
    REQUIRE(verdict.outlook == UCT_OUTLOOK_UNKNOWN && !verdict.is_final);
    REQUIRE(strstr(verdict.trouble, "no TCP path") != NULL);

    evidence.confirmed_at = START + 10 * UCS_SEC;
    REQUIRE(uct_verbs_judge(&evidence, false, evidence.confirmed_at).is_final);
}
