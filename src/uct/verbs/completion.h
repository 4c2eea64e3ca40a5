/* A device's errors in words. */
#ifndef UCT_VERBS_COMPLETION_H
#define UCT_VERBS_COMPLETION_H

#include "queues.h"

/** Says what failed, why, and what to check. @a sent is NULL for a receive. */
ucs_status_t uct_verbs_explain_completion(const struct ibv_wc *completion,
                                          const uct_verbs_sent_t *sent, ucs_reason_t *why);

/** The same for an event that ends a queue pair. */
ucs_status_t uct_verbs_explain_event(enum ibv_event_type event, ucs_reason_t *why);

#endif
