/* Which path is better. No I/O. */
#ifndef UCP_RANK_H
#define UCP_RANK_H

#include "candidate.h"

/** Sorts best first: by lane; last resorts last; then by bandwidth, route and NUMA distance. */
void ucp_rank_candidates(ucp_candidate_t *candidates, size_t count);

/** The same, but lanes whose kernel answers for the peer come first. */
void ucp_rank_sidelines(ucp_candidate_t *candidates, size_t count);

/** Whether using @a used instead of @a missed costs something that the user should hear of. */
bool ucp_rank_is_downgrade(const ucp_candidate_t *missed, const ucp_candidate_t *used);

/** Sorts in the same way, as far as one end can, and otherwise keeps the order. */
void ucp_rank_devices(uct_device_list_t *list);

#endif
