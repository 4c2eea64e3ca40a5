/*
 * Credits: the bound on what a worker holds for messages that have no receive yet. No I/O.
 *
 * A message costs the memory that it would take if it were unexpected. The receiver keeps a window
 * of credit ahead of the sender, and says so when its budget forbids more. So a sender that is out
 * of credit knows whether more is on its way.
 */
#ifndef UCP_CREDIT_H
#define UCP_CREDIT_H

#include <ucs/datastruct/buffers.h>

#include <stdbool.h>

/* Every sender starts with this much, and a receiver that holds less of it always grants more. */
#define UCP_CREDIT_WINDOW_MIN (64 * UCS_KIB)
#define UCP_CREDIT_WINDOW_MAX (4 * UCS_MIB)

/* Each has a budget of its own, so that one kind of unread traffic cannot starve another. */
typedef enum ucp_account {
    UCP_ACCOUNT_PAYLOAD,
    UCP_ACCOUNT_ANNOUNCEMENT,
    UCP_ACCOUNT_AM,
    UCP_ACCOUNT_STREAM,
    UCP_ACCOUNT_COUNT
} ucp_account_t;

/* One account, as either end knows it. */
typedef struct ucp_credit {
    uint64_t spent;
    uint64_t limit;
    uint32_t window;
    bool refused;
} ucp_credit_t;

/* One account of all the worker's peers. */
typedef struct ucp_budget {
    size_t size;
    size_t committed; /* held, or granted and not yet spent */
} ucp_budget_t;

static inline size_t ucp_credit_cost(size_t payload_length)
{
    return ucs_buffer_footprint(UCS_BUFFER_HEADROOM + payload_length);
}

static inline ucp_credit_t ucp_credit_initial(void)
{
    return (ucp_credit_t){.limit = UCP_CREDIT_WINDOW_MIN, .window = UCP_CREDIT_WINDOW_MIN};
}

static inline bool ucp_credit_covers(const ucp_credit_t *credit, size_t cost)
{
    return credit->limit - credit->spent >= cost;
}

/** For a sender that lacks @a cost: whether the receiver is bound to send word. */
static inline bool ucp_credit_is_coming(const ucp_credit_t *credit, size_t cost)
{
    return !credit->refused && cost <= credit->window / 2;
}

static inline bool ucp_credit_runs_low(const ucp_credit_t *credit)
{
    return !ucp_credit_covers(credit, credit->window / 2);
}

static inline bool ucp_budget_has_room(const ucp_budget_t *budget)
{
    return budget->committed + UCP_CREDIT_WINDOW_MIN <= budget->size;
}

/**
 * The receiver's decision on one sender, for which it holds @a held bytes. Returns true if
 * @a credit changed, and must be sent.
 */
bool ucp_credit_review(ucp_credit_t *credit, size_t held, ucp_budget_t *budget, size_t peer_count);

#endif
