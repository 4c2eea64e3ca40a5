/*
 * Keeping a peer's channel on the best lane that works. Set-up, failover and failback are one
 * mechanism, a race of the candidates and then a move; this folder decides when to race.
 */
#ifndef UCP_FAILOVER_H
#define UCP_FAILOVER_H

#include "paths.h"

#include <ucp/channel/frame.h>
#include <ucp/wireup/address.h>
#include <ucp/wireup/candidate.h>

typedef struct ucp_failback {
    ucs_timer_t timer;
    bool is_dormant;      /* a try is due, once there is traffic to gain from it */
    uint64_t since;       /* the backoff grows with the time from here; 0 if the peer is to try */
    uint64_t returned_at; /* the last failback, or 0 */
    unsigned flaps;       /* failbacks in a row that did not last */
} ucp_failback_t;

typedef struct ucp_contact {
    bool has_lent; /* the peer has been sent our address, with this secret in place of ours */
    uint8_t lent_secret[UCP_SECRET_SIZE];
    bool has_asked_for_watch;
    bool has_heard_goodbye;
    ucs_timer_t heartbeat;
    uint64_t bytes; /* of the frames that did this, which are not the program's traffic */
} ucp_contact_t;

typedef struct ucp_peer_failover {
    struct ucp_rescue *rescue; /* while the lane is suspected or gone */
    ucp_failback_t failback;
    ucp_contact_t contact;
    ucp_path_name_t lane; /* the channel's, or its last */
    ucp_path_t *path;     /* that lane's counters, or NULL */
    uint64_t idle_limit;  /* the silence after which that lane ends by itself while idle */
    bool has_undelivered; /* that lane was lost with bytes that the peer's host had not taken */
    ucp_path_marks_t marks;
    ucp_path_t *paths;
} ucp_peer_failover_t;

typedef enum ucp_move_kind {
    UCP_MOVE_FIRST,
    UCP_MOVE_AWAY, /* from a lane that has failed */
    UCP_MOVE_BACK  /* from one that works, to a better one */
} ucp_move_kind_t;

typedef struct ucp_move {
    ucp_move_kind_t kind;
    uct_conn_t *conn;
    ucp_candidate_t *winner; /* NULL if the peer dialled */
    uint64_t own_resume;     /* as for ucp_channel_attach() */
    uint64_t peer_resume;
} ucp_move_t;

/* failover.c */

void ucp_failover_init(ucp_peer_t *peer);

/** Closes the old lane, attaches the new, and says so. The race has stopped. */
void ucp_failover_move(ucp_peer_t *peer, const ucp_move_t *move);

/** The lane is about to be lost: notes whether that loses bytes too, unless another follows. */
void ucp_failover_note_undelivered(ucp_peer_t *peer);

/** Breaks a channel that the peer has given up. */
void ucp_failover_take_abandonment(ucp_peer_t *peer, const char *why);

/** For a peer that is ending, before its lane is closed. */
void ucp_failover_stop(ucp_peer_t *peer);

/* rescue.c: finding another lane. These may break the peer, but do not end it. */

/** Call it regularly while the lane has work outstanding. Starts a rescue if it has stalled. */
void ucp_rescue_check_lane(ucp_peer_t *peer);

/** For a lane that has failed: closes it and seeks another, or returns false if we may not. */
bool ucp_rescue_replace(ucp_peer_t *peer, ucs_status_t status, const char *cause);

void ucp_rescue_note_outage(ucp_peer_t *peer, const uct_device_t *device);
void ucp_rescue_note_return(ucp_peer_t *peer, const uct_device_t *device);

/** The peer has answered a dial, or is stopped, so a reset that came before was not its end. */
void ucp_rescue_note_life(ucp_peer_t *peer);

/** The last tether of a channel that has no lane has ended with @a status. */
void ucp_rescue_note_lost_tether(ucp_peer_t *peer, ucs_status_t status);

/** Ends the rescue and its race if the suspected lane works again. Returns whether it did. */
bool ucp_rescue_call_off(ucp_peer_t *peer);

/* These two only during a rescue: what is wrong with the lane, and for how long it has been. */
const char *ucp_rescue_cause(const ucp_peer_t *peer);
uint64_t ucp_rescue_age(const ucp_peer_t *peer);

void ucp_rescue_stop(ucp_peer_t *peer);

/* verdict.c */

/** During a rescue: breaks the peer if there is cause enough by now. */
void ucp_rescue_weigh(ucp_peer_t *peer);

/* failback.c: trying better paths again. The end that dialled the lane does that. */

void ucp_failback_timer_expired(ucs_timer_t *timer);
void ucp_failback_note_move(ucp_peer_t *peer, const ucp_move_t *move);

/** Sets the time of the next try, if some path is worth one. */
void ucp_failback_plan(ucp_peer_t *peer);

void ucp_failback_note_traffic(ucp_peer_t *peer);
void ucp_failback_note_return(ucp_peer_t *peer, const uct_device_t *device);
void ucp_failback_stop(ucp_peer_t *peer);

/* contact.c: what the two ends tell each other so that either can find the other again. */

void ucp_contact_send_address(ucp_peer_t *peer);

/** For a lane that the peer dialled: asks it to watch the lane if we could not dial back. */
void ucp_contact_check_way_back(ucp_peer_t *peer);

void ucp_contact_beat(ucs_timer_t *timer);

/** Tells the peer, if that is easy, that the end of the lane is the end of the channel. */
void ucp_contact_say_goodbye(ucp_peer_t *peer);

void ucp_contact_handle_address(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                const void *payload);
void ucp_contact_handle_watch(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_contact_handle_goodbye(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                const void *payload);

#endif
