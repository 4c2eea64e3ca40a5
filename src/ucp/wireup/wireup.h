/*
 * Finding, proving and choosing the lane between two workers.
 *
 * Either side may dial, and both may at once. The worker with the lower id commits each move of
 * the channel, or the client of a listener does; the other only asks. So they always end up on the
 * same connection.
 */
#ifndef UCP_WIREUP_H
#define UCP_WIREUP_H

#include "address.h"
#include "dial.h"

#include <ucp/connect/listeners.h>
#include <ucp/core/types.h>

typedef TAILQ_HEAD(ucp_caller_list, ucp_caller) ucp_caller_list_t;

enum {
    UCP_WARNED_OF_FAILURE = 1 << 0,
    UCP_WARNED_OF_MARKING = 1 << 1
};

typedef struct ucp_worker_wireup {
    uct_host_t host;
    ucp_identity_t identity;
    uct_device_list_t devices; /* fixed once the worker exists */
    uct_iface_t *ifaces[UCS_LANE_COUNT];
    uint8_t *warned; /* by device: the warnings that it has had */
    uint64_t incarnations;
    unsigned unanswered_dials;

    /* Incoming connections that are not yet a lane, oldest first: before and after their HELLO. */
    ucp_caller_list_t callers[2];
    unsigned caller_counts[2];

    ucp_listeners_t listeners;
} ucp_worker_wireup_t;

typedef struct ucp_peer_wireup {
    bool started; /* by either side */
    bool warned_of_wait;
    uct_proximity_t proximity;
    uint64_t own_id; /* in handshakes: the two workers' ids, or a connection's aliases */
    uint64_t remote_id;
    uint8_t secret[UCP_SECRET_SIZE];
    uct_address_t *remotes; /* NULL until an endpoint brings the peer's address */
    unsigned remote_count;
    ucp_dialler_t lanes;           /* its candidates are made on first need */
    struct ucp_sideline *sideline; /* NULL unless a lane has needed one */
    uint64_t incarnation;
    uint64_t remote_incarnation; /* 0 until the first lane */
    uint64_t epoch;
    uint64_t dialled_at;
} ucp_peer_wireup_t;

/* local.c */

/** Gives the worker its identity and tries each device. Fails, and logs why, if none works. */
ucs_status_t ucp_wireup_open(ucp_worker_t *worker);
void ucp_wireup_close(ucp_worker_t *worker);

uct_iface_t *ucp_wireup_iface(const ucp_worker_wireup_t *wireup, const uct_transport_t *transport);

/** The same, but makes it if no device has. Returns NULL when out of memory. */
uct_iface_t *ucp_wireup_open_iface(ucp_worker_wireup_t *wireup, const uct_transport_t *transport);

void ucp_wireup_own_address(const ucp_worker_t *worker, bool network_only,
                            ucp_peer_address_t *address);

/** Fails, naming both sides' lanes, if the worker can use none of those in @a address. */
ucs_status_t ucp_wireup_check_common_lane(const ucp_worker_t *worker,
                                          const ucp_peer_address_t *address, ucs_reason_t *why);

/* candidates.c */

ucs_status_t ucp_wireup_learn_address(ucp_peer_t *peer, const ucp_peer_address_t *address);

/** Pairs and ranks the candidates, unless that is done. Returns false when out of memory. */
bool ucp_wireup_make_candidates(ucp_peer_t *peer);

/** The same, for the paths that could be a sideline. */
bool ucp_wireup_make_sideline_candidates(ucp_dialler_t *dialler);

void ucp_wireup_free_candidates(ucp_dialler_t *dialler);

/** The candidate that an incoming connection corresponds to, or NULL. */
ucp_candidate_t *ucp_wireup_candidate_of(const ucp_peer_t *peer, const uct_conn_t *conn);

void ucp_candidate_explain(ucp_candidate_t *candidate, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/** False only if the lane to @a peer, chosen or not, is sure to be unable to map its memory. */
bool ucp_wireup_may_share_memory(const ucp_peer_t *peer);

void ucp_wireup_peer_cleanup(ucp_peer_t *peer);

/* choose.c */

void ucp_wireup_peer_init(ucp_peer_t *peer);

/** Starts the race. It ends with the channel attached, or the peer broken. */
void ucp_wireup_dial(ucp_peer_t *peer);

/** The same for a peer that has lost its lane. Without its address, it is for the peer to dial. */
void ucp_wireup_dial_again(ucp_peer_t *peer);

/** Ends the race, if there is one, and closes its connections. */
void ucp_wireup_peer_stop(ucp_peer_t *peer);

/** Whether this side commits the channel's moves. */
bool ucp_wireup_leads(const ucp_peer_t *peer);

/** Whether this side has sent a SELECT that is not answered yet. */
bool ucp_wireup_has_selected(const ucp_peer_t *peer);

/* accept.c */

void ucp_wireup_accept(uct_host_t *host, uct_conn_t *conn);
void ucp_wireup_drop_callers(ucp_worker_t *worker);

/** Whether to accept the peer's @a select. If so, fills in the fields of the ACCEPT. */
bool ucp_wireup_judge_select(const ucp_peer_t *peer, const ucp_greeting_t *select,
                             ucp_greeting_t *accept);

/** Carries out a SELECT that has been accepted. */
void ucp_wireup_move_channel(ucp_peer_t *peer, uct_conn_t *conn, const ucp_greeting_t *select,
                             uint64_t epoch);

/* explain.c */

/** Breaks the peer with an error that names each path and why it failed. */
void ucp_wireup_give_up(ucp_peer_t *peer);

/** Says that the far kernel took the connection of @a candidate, and no worker has answered. */
void ucp_wireup_warn_of_wait(const ucp_peer_t *peer, const ucp_candidate_t *candidate);

/** Warns, once per device, that @a used works only without its traffic class. */
void ucp_wireup_warn_of_unmarked(ucp_peer_t *peer, const ucp_candidate_t *used);

/** Warns, once per device, if a better path than @a used was tried and failed. */
void ucp_wireup_warn_of_downgrade(ucp_peer_t *peer, const ucp_candidate_t *used);

#endif
