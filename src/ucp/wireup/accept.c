/* The listening side. A caller costs a small record until it has proven the secret, twice. */
#include "handshake.h"
#include "sideline.h"
#include "wireup.h"

#include <ucp/core/peer.h>

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#define HANDSHAKE_TIME_MAX (10 * UCS_SEC)

enum {
    STRANGER,
    GREETED /* its HELLO was authentic, though it may be a recording */
};

/* Past these, the oldest caller makes way. A real one dials again. */
static const unsigned callers_max[] = {[STRANGER] = 128, [GREETED] = 4096};

typedef struct ucp_caller {
    ucp_handshake_t handshake;
    ucp_worker_t *worker;
    TAILQ_ENTRY(ucp_caller) link;
    unsigned stage;
    ucs_timer_t deadline;
    uint8_t channel_secret[UCP_SECRET_SIZE]; /* a copy, since the channel may end first */
} ucp_caller_t;

static void leave_stage(ucp_caller_t *caller)
{
    ucp_worker_wireup_t *wireup = &caller->worker->wireup;

    TAILQ_REMOVE(&wireup->callers[caller->stage], caller, link);
    wireup->caller_counts[caller->stage]--;
}

/* Leaves the connection open. */
static void caller_free(ucp_caller_t *caller)
{
    leave_stage(caller);
    ucs_timer_stop(&caller->worker->loop, &caller->deadline);
    free(caller);
}

/* @a why is NULL if that is in the normal course of things. */
static void drop(ucp_caller_t *caller, const char *why)
{
    uct_conn_t *conn = caller->handshake.conn;

    if (why != NULL) {
        ucs_info("%s/%s dropped a caller%s%s: %s", ucs_lane_name(conn->device->transport->lane),
                 conn->device->name, conn->remote[0] != '\0' ? " from " : "", conn->remote, why);
    }
    uct_conn_close(conn);
    caller_free(caller);
}

static void enter_stage(ucp_caller_t *caller, unsigned stage)
{
    ucp_worker_wireup_t *wireup = &caller->worker->wireup;

    if (wireup->caller_counts[stage] == callers_max[stage]) {
        drop(TAILQ_FIRST(&wireup->callers[stage]), "too many handshakes are under way");
    }
    caller->stage = stage;
    TAILQ_INSERT_TAIL(&wireup->callers[stage], caller, link);
    wireup->caller_counts[stage]++;
}

/* The live connection that a greeting names by both its aliases, or NULL. */
static ucp_peer_t *connection_for(ucp_worker_t *worker, const ucp_greeting_t *greeting)
{
    ucp_peer_t *peer = ucp_peer_find(worker, (ucp_peer_key_t){greeting->receiver, false});

    return peer != NULL && peer->connection != NULL && peer->channel.error == UCS_OK &&
                   peer->wireup.remotes != NULL && peer->wireup.remote_id == greeting->sender
               ? peer
               : NULL;
}

/* The live channel whose peer has had our ADDRESS frame, and greets with its secret; or NULL. */
static ucp_peer_t *lender_for(ucp_worker_t *worker, const ucp_greeting_t *greeting)
{
    ucp_peer_t *peer = ucp_peer_find(worker, (ucp_peer_key_t){greeting->sender, false});

    return peer != NULL && peer->failover.contact.has_lent && peer->channel.error == UCS_OK ? peer
                                                                                            : NULL;
}

static void identify(ucp_handshake_t *handshake)
{
    ucp_caller_t *caller = ucs_container_of(handshake, ucp_caller_t, handshake);
    const ucp_peer_t *peer;

    if (caller->stage != STRANGER) {
        return;
    }
    if ((peer = connection_for(caller->worker, &handshake->in)) != NULL) {
        memcpy(caller->channel_secret, peer->wireup.secret, UCP_SECRET_SIZE);
        handshake->secret = caller->channel_secret;
        handshake->own_id = peer->wireup.own_id;
    } else if ((handshake->in.flags & UCP_GREETS_LENT_SECRET) &&
               (peer = lender_for(caller->worker, &handshake->in)) != NULL) {
        memcpy(caller->channel_secret, peer->failover.contact.lent_secret, UCP_SECRET_SIZE);
        handshake->secret = caller->channel_secret;
    }
}

static ucp_peer_key_t key_of(const ucp_caller_t *caller)
{
    uint64_t sender = caller->handshake.in.sender;

    return (ucp_peer_key_t){sender, sender == ucp_worker_id(caller->worker)};
}

/* The live channel that the caller has proven a right to, or NULL. */
static ucp_peer_t *channel_for(const ucp_caller_t *caller)
{
    const ucp_greeting_t *greeting = &caller->handshake.in;
    ucp_peer_t *peer;

    if (greeting->receiver != ucp_worker_id(caller->worker)) {
        return connection_for(caller->worker, greeting);
    }
    if (caller->handshake.secret == caller->channel_secret) {
        peer = lender_for(caller->worker, greeting);
        return peer != NULL && memcmp(peer->failover.contact.lent_secret, caller->channel_secret,
                                      UCP_SECRET_SIZE) == 0
                   ? peer
                   : NULL;
    }
    /* The worker's secret does not open a connection. */
    peer = ucp_peer_find(caller->worker, key_of(caller));
    return peer != NULL && peer->connection == NULL && peer->channel.error == UCS_OK ? peer : NULL;
}

/* The same, or else a new one. A channel that the other end has given up ends here first. */
static ucp_peer_t *peer_for(const ucp_caller_t *caller)
{
    ucp_peer_t *peer = ucp_peer_find(caller->worker, key_of(caller));

    if (caller->handshake.secret == caller->channel_secret ||
        (peer != NULL && peer->connection != NULL)) {
        return channel_for(caller);
    }
    if (peer != NULL && peer->wireup.remote_incarnation != 0 &&
        caller->handshake.in.incarnation > peer->wireup.remote_incarnation) {
        ucp_failover_take_abandonment(peer, "the peer gave up on us and started over");
    }
    if (peer != NULL && peer->channel.error != UCS_OK) {
        ucp_peer_end(peer);
    }
    if (caller->worker->peer_count >= UCP_PEERS_MAX && channel_for(caller) == NULL) {
        ucs_warn("a new peer is turned away: the worker has %d, counting those that have left "
                 "unreceived messages behind",
                 UCP_PEERS_MAX);
        return NULL;
    }
    return ucp_peer_get(caller->worker, key_of(caller));
}

/* The channel that a caller wants to go on with, if both its ends are still the same. */
static ucp_peer_t *resumed_peer_for(const ucp_caller_t *caller)
{
    const ucp_greeting_t *greeting = &caller->handshake.in;
    ucp_peer_t *peer = channel_for(caller);

    return peer != NULL && peer->wireup.incarnation == greeting->peer_incarnation &&
                   (peer->wireup.remote_incarnation == 0 ||
                    peer->wireup.remote_incarnation == greeting->incarnation)
               ? peer
               : NULL;
}

static void turn_away(ucp_caller_t *caller, ucp_greeting_type_t answer)
{
    ucs_reason_t why;

    ucp_handshake_send(&caller->handshake, answer, NULL, &why);
    drop(caller, NULL);
}

static void answer_select(ucp_caller_t *caller)
{
    ucp_handshake_t *handshake = &caller->handshake;
    const ucp_greeting_t *select = &handshake->in;
    bool resumes = select->peer_incarnation != 0;
    ucp_peer_t *peer = resumes ? resumed_peer_for(caller) : peer_for(caller);
    ucp_greeting_t accept;
    ucs_reason_t why;

    if (peer == NULL && resumes) {
        turn_away(caller, UCP_GREETING_GONE);
        return;
    }
    if (peer == NULL) {
        drop(caller, "its connection has ended, or there is no room for another peer");
        return;
    }
    if (!ucp_wireup_judge_select(peer, select, &accept)) {
        turn_away(caller, UCP_GREETING_DECLINE);
        ucp_peer_forget_if_unused(peer);
        return;
    }

    /* The dialer has read all that we wrote, so only a dying connection lacks the room. */
    if (ucp_handshake_send(handshake, UCP_GREETING_ACCEPT, &accept, &why) != UCS_OK) {
        drop(caller, "it went away");
        ucp_peer_forget_if_unused(peer);
        return;
    }
    ucp_wireup_move_for_peer(peer, handshake->conn, select, &accept, handshake->peer_flags);
    caller_free(caller);
}

/* The notes may have come along with the greeting. */
static void take_sideline(ucp_caller_t *caller, const char *notes, size_t length)
{
    ucp_peer_t *peer = peer_for(caller);
    bool is_later = caller->handshake.in.flags & UCP_GREETS_LATER_DIAL;
    uct_conn_t *conn = caller->handshake.conn;

    if (peer == NULL || !ucp_sideline_accept(peer, conn, is_later)) {
        drop(caller, "its connection has ended, or there is no room for another peer");
        if (peer != NULL) {
            ucp_peer_forget_if_unused(peer);
        }
        return;
    }
    caller_free(caller);
    if (length != 0 && !conn->closed) {
        conn->events->received(conn, notes, length);
    }
}

static void take_rail(ucp_caller_t *caller)
{
    ucp_peer_t *peer = resumed_peer_for(caller);

    if (peer != NULL && peer->wireup.fails_over &&
        ucp_rails_accept(peer, caller->handshake.conn, caller->handshake.in.epoch)) {
        caller_free(caller);
    } else {
        drop(caller, "its channel has ended, or takes no more rails (see MAX_RNDV_RAILS)");
    }
}

static void answer_hello(ucp_caller_t *caller)
{
    ucp_greeting_t welcome = {.flags = ucp_wireup_own_flags(caller->worker)};
    const ucp_peer_t *peer;
    ucs_reason_t why;

    /* It has proven the secret, and we have its address. Without memory, it counts as new. */
    if (ucp_dormant_exists(caller->worker, caller->handshake.in.sender)) {
        ucp_peer_get(caller->worker, key_of(caller));
    }
    peer = channel_for(caller);
    if (peer == NULL || peer->wireup.remotes == NULL) {
        welcome.flags |= UCP_GREETS_WANTS_ADDRESS;
    }
    leave_stage(caller);
    enter_stage(caller, GREETED);
    caller->handshake.peer_id = caller->handshake.in.sender;
    if (UCS_STATUS_IS_ERR(
            ucp_handshake_send(&caller->handshake, UCP_GREETING_WELCOME, &welcome, &why))) {
        drop(caller, why.text);
    }
}

static bool is_in_order(const ucp_caller_t *caller)
{
    unsigned type = caller->handshake.in.type;

    return caller->stage == STRANGER ? type == UCP_GREETING_HELLO
                                     : type == UCP_GREETING_SELECT || type == UCP_GREETING_RETURN ||
                                           type == UCP_GREETING_RAIL;
}

static void caller_received(uct_conn_t *conn, const void *data, size_t length)
{
    ucp_caller_t *caller = conn->owner;
    const char *rest = data;
    ucs_status_t status;
    ucs_reason_t why;

    status = ucp_handshake_receive(&caller->handshake, &rest, &length, &why);
    if (status == UCS_INPROGRESS) {
        return;
    }
    if (status != UCS_OK) {
        drop(caller, why.text);
    } else if (caller->stage == GREETED && caller->handshake.in.type == UCP_GREETING_ASSIST &&
               conn->device->transport->can_be_sideline) {
        take_sideline(caller, rest, length);
    } else if (!is_in_order(caller) || length != 0) {
        drop(caller, "it broke the order of the handshake");
    } else if (caller->stage == STRANGER) {
        answer_hello(caller);
    } else if (conn->device->setup_only) {
        drop(caller, "it chose a lane that TLS excludes");
    } else if (caller->handshake.in.type == UCP_GREETING_RAIL) {
        take_rail(caller);
    } else {
        answer_select(caller);
    }
}

static void caller_writable(uct_conn_t *conn)
{
    ucp_handshake_flush(&((ucp_caller_t *)conn->owner)->handshake);
}

/* A dialer hangs up on every lane but the winner. */
static void caller_failed(uct_conn_t *conn, ucs_status_t status, const ucs_reason_t *why)
{
    drop(conn->owner, status == UCS_ERR_CONNECTION_RESET ? NULL : why->text);
}

static void caller_timed_out(ucs_timer_t *timer)
{
    ucp_caller_t *caller = ucs_container_of(timer, ucp_caller_t, deadline);

    /* If the path loses our full-size answer, only a reset can end the caller's wait. */
    caller->handshake.conn->is_abandoned = true;
    drop(caller, "it did not finish the handshake in time");
}

static const uct_conn_events_t caller_events = {
    .received = caller_received,
    .writable = caller_writable,
    .failed = caller_failed,
};

void ucp_wireup_accept(uct_host_t *host, uct_conn_t *conn)
{
    ucp_worker_t *worker = ucs_container_of(host, ucp_worker_t, wireup.host);
    ucp_caller_t *caller = malloc(sizeof(*caller));

    if (caller == NULL) {
        uct_conn_close(conn);
        return;
    }
    *caller = (ucp_caller_t){
        .handshake = {.conn = conn,
                      .identify = identify,
                      .secret = worker->wireup.identity.secret,
                      .own_id = host->worker_id},
        .worker = worker,
        .deadline.expired = caller_timed_out,
    };
    conn->owner = caller;
    conn->events = &caller_events;
    enter_stage(caller, STRANGER);
    ucs_timer_start(&worker->loop, &caller->deadline,
                    ucs_min(host->settings->peer_timeout_ns, HANDSHAKE_TIME_MAX));
}

void ucp_wireup_drop_callers(ucp_worker_t *worker)
{
    for (unsigned stage = STRANGER; stage <= GREETED; stage++) {
        ucp_caller_t *next;

        for (ucp_caller_t *caller = TAILQ_FIRST(&worker->wireup.callers[stage]); caller != NULL;
             caller = next) {
            next = TAILQ_NEXT(caller, link);
            drop(caller, NULL);
        }
    }
}
