/*
 * Judging a dial from what each end has seen. No I/O.
 *
 * Time alone convicts nothing, because the peer may just not be running. A path is dead when the
 * peer's worker, asked over the sideline, says that nothing more has arrived.
 */
#ifndef UCT_VERBS_VERDICT_H
#define UCT_VERBS_VERDICT_H

#include <uct/api/conn.h>

#define UCT_VERBS_UNRESOLVED                                                                       \
    "nothing answers ARP or neighbour discovery for that address, so the link is down or loses "   \
    "all packets in at least one direction"

/* The steps of a dial, in order. */
enum {
    UCT_VERBS_RESOLVED = 1 << 0, /* the next hop's link address is known */
    UCT_VERBS_CALLED = 1 << 1,   /* our first packet is on its way */
    UCT_VERBS_PEER_GOT_SMALL = 1 << 2,
    UCT_VERBS_GOT_SMALL = 1 << 3,
    UCT_VERBS_PEER_GOT_FULL = 1 << 4,
    UCT_VERBS_GOT_FULL = 1 << 5
};

typedef struct uct_verbs_evidence {
    unsigned steps;
    uint64_t stepped_at;   /* the last step, or the start */
    uint64_t confirmed_at; /* when the last question that brought no news was asked */
} uct_verbs_evidence_t;

typedef struct uct_verbs_verdict {
    uct_outlook_t outlook;
    const char *trouble; /* NULL while it is promising */
    bool blames_path;    /* so a traffic class may be the cause */
    bool is_final;
} uct_verbs_verdict_t;

void uct_verbs_evidence_add(uct_verbs_evidence_t *evidence, unsigned steps, uint64_t now);

/** Whether it is time to ask the peer what it has seen. */
bool uct_verbs_should_inquire(const uct_verbs_evidence_t *evidence, uint64_t now);

/** @a unaided: there is no way to ask the peer. */
uct_verbs_verdict_t uct_verbs_judge(const uct_verbs_evidence_t *evidence, bool unaided,
                                    uint64_t now);

#endif
