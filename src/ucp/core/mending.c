/*
 * Replacing a lane that broke although its path is sound. A device that refuses one access ends the
 * whole connection, and a refusal must cost the program no more than that access. So the channel
 * moves to a new connection, and what the device was doing goes as frames, which the target judges
 * one by one.
 */
#include "peer.h"

#include <ucp/wireup/sideline.h>

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#include <inttypes.h>

/* For both ends to notice the break, and to free the queues that a new connection may need. */
#define DIAL_DELAY (100 * UCS_MSEC)

/* Looks at the deadline, per PEER_TIMEOUT. */
#define LOOKS 16

typedef struct ucp_mending {
    ucp_peer_t *peer;
    ucs_timer_t timer;
    uint64_t since;
    bool has_dialled;
    ucs_status_t status; /* the lane's error, which stands if no other lane comes */
    char cause[UCP_LANE_FAILURE_MAX];
} ucp_mending_t;

void ucp_peer_stop_mending(ucp_peer_t *peer)
{
    if (peer->mending != NULL) {
        ucs_timer_stop(&peer->worker->loop, &peer->mending->timer);
        free(peer->mending);
        peer->mending = NULL;
    }
}

void ucp_peer_give_up_mending(ucp_peer_t *peer)
{
    ucp_peer_break(peer, peer->mending->status, "%s", peer->mending->cause);
}

static void look(ucs_timer_t *timer)
{
    ucp_mending_t *mending = ucs_container_of(timer, ucp_mending_t, timer);
    ucp_peer_t *peer = mending->peer;
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;
    ucs_loop_t *loop = &peer->worker->loop;

    if (!mending->has_dialled) {
        mending->has_dialled = true;
        ucp_wireup_dial_again(peer);
    }
    if (ucp_sideline_excuse(peer, ucs_loop_now(loop) - mending->since) >= timeout) {
        ucp_peer_give_up_mending(peer);
    } else {
        ucs_timer_start(loop, timer, timeout / LOOKS);
    }
}

bool ucp_peer_mend(ucp_peer_t *peer, ucs_status_t status, const char *cause)
{
    ucp_mending_t *mending;

    if (!peer->conn->may_be_refusal || !peer->direct.has_keys || peer->channel.error != UCS_OK ||
        peer->suspicion.status != UCS_OK || (mending = malloc(sizeof(*mending))) == NULL) {
        return false;
    }
    *mending = (ucp_mending_t){
        .peer = peer,
        .timer.expired = look,
        .since = ucs_loop_now(&peer->worker->loop),
        .status = status,
    };
    ucp_peer_describe_failure(peer, cause, mending->cause);
    /* The other end knows only that the connection broke. */
    ucs_log(status == UCS_ERR_INVALID_ADDR ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_INFO,
            "peer %016" PRIx64 ": %s; connecting again", peer->key.worker_id, mending->cause);

    peer->mending = mending;
    ucp_peer_detach(peer);
    ucp_wireup_free_candidates(&peer->wireup.lanes);
    ucs_timer_start(&peer->worker->loop, &mending->timer, DIAL_DELAY);
    return true;
}
