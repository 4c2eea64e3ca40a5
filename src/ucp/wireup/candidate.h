/* A candidate: one local device paired with one address of the peer. */
#ifndef UCP_CANDIDATE_H
#define UCP_CANDIDATE_H

#include <uct/api/transport.h>

typedef enum ucp_candidate_state {
    UCP_CANDIDATE_UNTRIED,
    UCP_CANDIDATE_TRYING,
    UCP_CANDIDATE_RETRYING, /* between two tries */
    UCP_CANDIDATE_PROVEN,
    UCP_CANDIDATE_SELECTED, /* we asked the peer to move the channel here */
    UCP_CANDIDATE_ACTIVE,
    UCP_CANDIDATE_FAILED,
    UCP_CANDIDATE_RULED_OUT /* it could not have worked, so doing without is no downgrade */
} ucp_candidate_state_t;

typedef struct ucp_candidate {
    /* What ranks it. */
    ucs_lane_t lane;
    bool last_resort;
    uint32_t megabits; /* the slower end's */
    uct_route_t route;
    unsigned numa_distance;
    bool is_socket; /* a connection's own, which has no `remote`: see handover.h */
    unsigned order; /* of discovery, which breaks ties */

    /* Where it stands in the race. */
    ucp_candidate_state_t state;
    bool reached;
    bool refused;    /* its last try found the peer's host, and no worker of that address there */
    bool has_failed; /* since it last carried the channel */
    bool is_suspect; /* its link has just failed, so no other waits for it */
    bool unmarked;   /* it failed with a traffic class, and is being tried without */
    uct_outlook_t outlook;
    unsigned tries;
    uint64_t started_at;
    uint64_t proof_time;
    uint64_t ready_at; /* when it was proven or selected, or may be tried again */

    const uct_device_t *device;
    const uct_address_t *remote;
    struct ucp_attempt *attempt;
    char *reason; /* NULL if its state says it all */
    char remote_text[UCT_ADDRESS_TEXT_MAX];
} ucp_candidate_t;

#endif
