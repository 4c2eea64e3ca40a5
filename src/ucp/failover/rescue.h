/* The search for another lane, as rescue.c runs it and verdict.c judges it. */
#ifndef UCP_RESCUE_H
#define UCP_RESCUE_H

#include "failover.h"

typedef struct ucp_rescue {
    ucp_peer_t *peer;
    ucs_timer_t timer;
    uint64_t since;    /* the lane's last sign of life */
    uint64_t deadline; /* for a channel without a lane */
    uint64_t next_round;
    bool failed_unwatched; /* the lane timed out unsuspected, so `since` may be far too late */
    bool blames_path;      /* and not a key that a device refused */

    /* Signs that the peer's process has ended. */
    uint64_t reset_at;  /* or 0 */
    bool reset_is_news; /* no move explains it */
    bool has_lost_tether;
    bool has_redialled; /* the path that was reset */

    ucs_status_t status; /* the lane's error, which stands if no other lane comes */
    ucs_reason_t cause;
} ucp_rescue_t;

#endif
