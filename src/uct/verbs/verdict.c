#include "verdict.h"

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#define INQUIRY_INTERVAL (40 * UCS_MSEC)

/* Time without a step, as the peer confirmed it. The last outlasts several of a device's repeats.
 */
#define HOPELESS_AFTER (200 * UCS_MSEC)
#define FINAL_AFTER    (5 * UCS_SEC)

/* Time without a step, by the clock. */
#define DOUBTFUL_AFTER   (100 * UCS_MSEC)
#define UNRESOLVED_AFTER (400 * UCS_MSEC)
#define UNAIDED_AFTER    UCS_SEC

void uct_verbs_evidence_add(uct_verbs_evidence_t *evidence, unsigned steps, uint64_t now)
{
    if (steps & ~evidence->steps) {
        evidence->steps |= steps;
        evidence->stepped_at = now;
    }
}

bool uct_verbs_should_inquire(const uct_verbs_evidence_t *evidence, uint64_t now)
{
    return (evidence->steps & UCT_VERBS_CALLED) &&
           now >= ucs_max(evidence->stepped_at, evidence->confirmed_at) + INQUIRY_INTERVAL;
}

static const char *what_is_lost(unsigned steps)
{
    if (!(steps & (UCT_VERBS_PEER_GOT_SMALL | UCT_VERBS_GOT_SMALL))) {
        return "RDMA packets from here to the peer are lost (check the firewall and the switch)";
    }
    if (!(steps & UCT_VERBS_GOT_SMALL)) {
        return "RDMA packets from the peer to here are lost, though ours arrive (check the "
               "firewall and the switch)";
    }
    if (!(steps & UCT_VERBS_PEER_GOT_FULL)) {
        return "full-size packets from here to the peer are lost, though small ones arrive (check "
               "the MTU along the path)";
    }
    return "full-size packets from the peer to here are lost, though small ones arrive (check the "
           "MTU along the path)";
}

static const char *what_seems_lost(unsigned steps)
{
    if (!(steps & UCT_VERBS_CALLED)) {
        return "it needs TCP, UD or rdma_cm to be set up, and none of them reaches the peer";
    }
    if (!(steps & UCT_VERBS_GOT_SMALL)) {
        return "nothing answered, and no TCP path reaches the peer to ask which way packets are "
               "lost";
    }
    return "small packets pass, but a full-size one had no answer (check the MTU along the path)";
}

uct_verbs_verdict_t uct_verbs_judge(const uct_verbs_evidence_t *evidence, bool unaided,
                                    uint64_t now)
{
    uint64_t waited = now - evidence->stepped_at;
    uint64_t confirmed =
        ucs_max(evidence->confirmed_at, evidence->stepped_at) - evidence->stepped_at;
    uct_verbs_verdict_t verdict = {.outlook = UCT_OUTLOOK_PROMISING};

    if (!(evidence->steps & UCT_VERBS_RESOLVED)) {
        if (waited >= DOUBTFUL_AFTER) {
            verdict.outlook =
                waited < UNRESOLVED_AFTER ? UCT_OUTLOOK_DOUBTFUL : UCT_OUTLOOK_HOPELESS;
            verdict.trouble = UCT_VERBS_UNRESOLVED;
        }
    } else if (confirmed != 0 && (!unaided || confirmed >= HOPELESS_AFTER)) {
        verdict.blames_path = confirmed >= HOPELESS_AFTER;
        verdict.is_final = confirmed >= FINAL_AFTER;
        verdict.outlook = verdict.blames_path ? UCT_OUTLOOK_HOPELESS : UCT_OUTLOOK_DOUBTFUL;
        verdict.trouble = what_is_lost(evidence->steps);
    } else if (unaided && waited >= DOUBTFUL_AFTER) {
        verdict.blames_path = waited >= UNAIDED_AFTER && (evidence->steps & UCT_VERBS_CALLED);
        verdict.outlook = waited < UNAIDED_AFTER ? UCT_OUTLOOK_DOUBTFUL : UCT_OUTLOOK_UNKNOWN;
        verdict.trouble = what_seems_lost(evidence->steps);
    }
    return verdict;
}
