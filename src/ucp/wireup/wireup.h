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
#include "order.h"

#include <ucp/connect/listeners.h>
#include <ucp/core/types.h>

/* Longer than TCP takes to repair one lost packet. A connection that stalls for it is suspect. */
#define UCP_STALL_MAX (400 * UCS_MSEC)

/* A worker that has this many takes no new one from a caller. */
#define UCP_PEERS_MAX 262144

typedef TAILQ_HEAD(ucp_caller_list, ucp_caller) ucp_caller_list_t;

enum {
    UCP_WARNED_OF_FAILURE = 1 << 0,
    UCP_WARNED_OF_MARKING = 1 << 1,
    UCP_WARNED_OF_OUTAGE = 1 << 2, /* until traffic returns to it */
    UCP_WARNED_OF_BREAK = 1 << 3   /* of a connection that was replaced on the same device */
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
    bool has_lent_secret;   /* it came in an ADDRESS frame, and opens only this channel */
    uct_address_t *remotes; /* NULL until an endpoint or that frame brings the peer's address */
    unsigned remote_count;
    ucp_dialler_t lanes;           /* its candidates are made on first need */
    struct ucp_sideline *sideline; /* NULL unless a lane has needed one */
    uint64_t incarnation;
    uint64_t remote_incarnation; /* 0 until the first lane */
    ucp_order_t order;
    uint64_t moves_paid_until; /* each of the peer's moves takes an interval, from now at least */
    uint64_t dialled_at;
    uint64_t welcomed_at; /* the last answer of its worker to a dial */

    /* Known from the first lane on. Neither holds for a memory lane, or for a worker itself. */
    bool can_move;   /* the peer takes the later frames and greetings */
    bool fails_over; /* and FAILOVER is on at both ends */

    bool takes_gpu_frames; /* known from the first lane on */

    bool has_dialled;   /* with success, so that a refusal is no firewall's */
    bool is_returning;  /* our last SELECT was a RETURN */
    uint64_t shared_at; /* receiving this much shows that the peer has moved to our lane */
} ucp_peer_wireup_t;

/* local.c */

/** Gives the worker its identity and tries each device. Fails, and logs why, if none works. */
ucs_status_t ucp_wireup_open(ucp_worker_t *worker);
void ucp_wireup_close(ucp_worker_t *worker);

/** What this worker says of itself in a greeting. */
uint64_t ucp_wireup_own_flags(const ucp_worker_t *worker);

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

/** The candidate that a connection, dialled by either end, corresponds to; or NULL. */
ucp_candidate_t *ucp_wireup_find_candidate(const ucp_peer_t *peer, const uct_device_t *device,
                                           const char *remote);

/** That of the channel's lane, or if it has none now, of its last. */
ucp_candidate_t *ucp_wireup_last_candidate(const ucp_peer_t *peer);

/** The same, but NULL if it has none now. */
ucp_candidate_t *ucp_wireup_active_candidate(const ucp_peer_t *peer);

void ucp_candidate_explain(ucp_candidate_t *candidate, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/** False only if the lane to @a peer, chosen or not, is sure to be unable to map its memory. */
bool ucp_wireup_may_share_memory(const ucp_peer_t *peer);

void ucp_wireup_peer_cleanup(ucp_peer_t *peer);

/* choose.c */

void ucp_wireup_peer_init(ucp_peer_t *peer);

/** Starts the race. It ends with the channel attached, or the peer broken. */
void ucp_wireup_dial(ucp_peer_t *peer);

/** Ends the race, if there is one, and closes its connections. */
void ucp_wireup_peer_stop(ucp_peer_t *peer);

/** Whether this side commits the channel's moves. */
bool ucp_wireup_leads(const ucp_peer_t *peer);

/** Whether this side has sent a SELECT that is not answered yet. */
bool ucp_wireup_has_selected(const ucp_peer_t *peer);

/* accept.c */

void ucp_wireup_accept(uct_host_t *host, uct_conn_t *conn);
void ucp_wireup_drop_callers(ucp_worker_t *worker);

/* move.c */

/** Whether to accept the peer's @a select. If so, fills in the fields of the ACCEPT. */
bool ucp_wireup_judge_select(ucp_peer_t *peer, const ucp_greeting_t *select,
                             ucp_greeting_t *accept);

/** Carries out a SELECT that we have accepted. @a peer_flags are those of its HELLO. */
void ucp_wireup_move_for_peer(ucp_peer_t *peer, uct_conn_t *conn, const ucp_greeting_t *select,
                              const ucp_greeting_t *accept, uint64_t peer_flags);

/** The same for one of ours, whose ACCEPT and the @a frames after it @a attempt has received. */
void ucp_wireup_move_for_us(ucp_attempt_t *attempt, const char *frames, size_t length);

/** Takes in what has arrived on a lane that is about to be closed. */
void ucp_wireup_drain_lane(ucp_peer_t *peer);

/** Whether the channel has a lane, and the peer is known to have moved there too. */
bool ucp_wireup_has_shared_lane(const ucp_peer_t *peer);

/* explain.c */

/** Breaks the peer with an error that says @a preface, and then why each path failed. */
void ucp_wireup_give_up(ucp_peer_t *peer, ucs_status_t status, const char *preface);

/** The level for a line on @a topic of @a device: a warning only the first time. */
ucs_log_level_t ucp_wireup_warn_once(ucp_worker_t *worker, const uct_device_t *device,
                                     unsigned topic);
void ucp_wireup_warn_again(ucp_worker_t *worker, const uct_device_t *device, unsigned topic);

/** Says that the far kernel took the connection of @a candidate, and no worker has answered. */
void ucp_wireup_warn_of_wait(const ucp_peer_t *peer, const ucp_candidate_t *candidate);

/** Warns, once per device, that @a used works only without its traffic class. */
void ucp_wireup_warn_of_unmarked(ucp_peer_t *peer, const ucp_candidate_t *used);

/** Warns, once per device, if a better path than @a used was tried and failed. */
void ucp_wireup_warn_of_downgrade(ucp_peer_t *peer, const ucp_candidate_t *used);

#endif
