/*
 * Finding another lane for a channel whose own has stalled or broken: suspect early, convict late.
 *
 * A lane that has only stalled stays in use until another is proven, and stays for good if it
 * recovers first. The race takes the first path that works; failback finds the best one later.
 * Paths that fail are tried again, round after round, until the peer is judged dead.
 */
#include "rescue.h"

#include <ucp/core/peer.h>
#include <ucp/wireup/sideline.h>

#include <ucs/debug/log.h>

#include <inttypes.h>

#define LOOK_INTERVAL (25 * UCS_MSEC)

/* Between two rounds: a quarter of the rescue's age, within these. */
#define ROUND_MIN (100 * UCS_MSEC)
#define ROUND_MAX UCS_SEC

/* The longest that a path which is proven, or yet to be dialled, waits for a better one. */
#define HURRIED_WAIT (30 * UCS_MSEC)

/* A peer that was merely not running answers a new dial and its lane at about the same time. */
#define RECOVERY_WAIT (50 * UCS_MSEC)

/* After a refused key: for both ends to free the queues that a new connection may need. */
#define REFUSAL_DELAY (100 * UCS_MSEC)

/* For a lane that has timed out unwatched, and so has used up the peer's time already. */
#define LAST_CHANCE (500 * UCS_MSEC)

static uint64_t now_of(const ucp_peer_t *peer)
{
    return ucs_loop_now(&peer->worker->loop);
}

static uint64_t timeout_of(const ucp_peer_t *peer)
{
    return peer->worker->context->settings.peer_timeout_ns;
}

static uint64_t stall_limit(const ucp_peer_t *peer)
{
    return ucs_min(UCP_STALL_MAX, timeout_of(peer) / 2);
}

const char *ucp_rescue_cause(const ucp_peer_t *peer)
{
    return peer->failover.rescue->cause.text;
}

uint64_t ucp_rescue_age(const ucp_peer_t *peer)
{
    return now_of(peer) - peer->failover.rescue->since;
}

void ucp_rescue_stop(ucp_peer_t *peer)
{
    if (peer->failover.rescue != NULL) {
        ucs_timer_stop(&peer->worker->loop, &peer->failover.rescue->timer);
        free(peer->failover.rescue);
        peer->failover.rescue = NULL;
    }
}

static void tell(ucp_peer_t *peer, ucs_log_level_t level, laneway_event_type_t type,
                 const char *reason, const char *sequel)
{
    char lane[UCP_PATH_TEXT_MAX];

    ucs_log(level, "peer %016" PRIx64 ": %s: %s%s", peer->key.worker_id,
            ucp_path_text(&peer->failover.lane, lane), reason, sequel);
    ucp_event_raise(peer, &(ucp_event_t){.type = type, .lane = peer->failover.lane}, reason);
}

static bool shares_fate(const ucp_candidate_t *candidate, const uct_device_t *failed)
{
    return uct_transport_pairs_with(failed->transport, candidate->lane) &&
           strcmp(candidate->device->name, failed->name) == 0;
}

static void start_round(ucp_rescue_t *rescue, uint64_t now)
{
    ucp_peer_t *peer = rescue->peer;
    ucp_dialler_t *lanes = &peer->wireup.lanes;
    uint64_t longest = ucs_min(ROUND_MAX, timeout_of(peer) / 8);

    rescue->next_round = now + ucs_min(ucs_max((now - rescue->since) / 4, ROUND_MIN), longest);
    if (!ucp_wireup_make_candidates(peer)) {
        return;
    }
    for (unsigned i = 0; i < lanes->count; i++) {
        ucp_candidate_t *candidate = &lanes->candidates[i];

        candidate->is_suspect =
            candidate->device->outage != NULL ||
            (rescue->blames_path && shares_fate(candidate, peer->failover.lane.device));
        if (candidate->state == UCP_CANDIDATE_ACTIVE) {
            candidate->state = UCP_CANDIDATE_UNTRIED;
        }
    }
    lanes->excluded = 0;
    lanes->pace = (ucp_race_pace_t){
        .wait_max = rescue->blames_path ? HURRIED_WAIT : 0,
        .settle_min = peer->conn != NULL && peer->conn->device->outage == NULL ? RECOVERY_WAIT : 0,
    };
    ucp_dialler_revive(lanes);
    ucp_dialler_start(lanes);
}

bool ucp_rescue_call_off(ucp_peer_t *peer)
{
    ucp_candidate_t *active;

    if (peer->failover.rescue == NULL || peer->conn == NULL || ucp_wireup_has_selected(peer) ||
        peer->conn->device->outage != NULL ||
        uct_conn_stall(peer->conn, now_of(peer)) >= stall_limit(peer) / 2) {
        return false;
    }
    ucp_rescue_stop(peer);
    ucp_wireup_peer_stop(peer);
    if ((active = ucp_wireup_active_candidate(peer)) != NULL) {
        ucp_candidate_explain(active, "it was suspected, and works again");
        ucp_candidate_end(active, UCP_CANDIDATE_ACTIVE);
    }
    tell(peer, UCS_LOG_LEVEL_INFO, LANEWAY_EVENT_RECOVERED, "it works again", "");
    ucp_failback_plan(peer);
    return true;
}

/* A new dial is through before an old one has sent its first packet again. */
static bool drop_unanswered_dials(ucp_peer_t *peer, const uct_device_t *device)
{
    ucp_dialler_t *lanes = &peer->wireup.lanes;
    bool has_dropped = false;

    for (unsigned i = 0; i < lanes->count; i++) {
        ucp_candidate_t *candidate = &lanes->candidates[i];

        if (candidate->device == device && candidate->state == UCP_CANDIDATE_TRYING &&
            !candidate->reached) {
            ucp_candidate_give_up(candidate);
            has_dropped = true;
        }
    }
    return has_dropped;
}

/* The kernel of an ending process ignores a SYN that meets the listener just as that closes. */
static void redial_after_reset(ucp_rescue_t *rescue)
{
    const uct_device_t *device = rescue->peer->failover.lane.device;

    if (rescue->reset_is_news && !rescue->has_redialled &&
        device->transport->lane == UCS_LANE_TCP && drop_unanswered_dials(rescue->peer, device)) {
        rescue->has_redialled = true;
        rescue->next_round = 0;
    }
}

static void look(ucs_timer_t *timer)
{
    ucp_rescue_t *rescue = ucs_container_of(timer, ucp_rescue_t, timer);
    ucp_peer_t *peer = rescue->peer;
    uint64_t now = now_of(peer);

    if (peer->channel.error != UCS_OK || ucp_rescue_call_off(peer)) {
        return;
    }
    ucs_timer_start(&peer->worker->loop, timer, LOOK_INTERVAL);
    ucp_rescue_weigh(peer);
    if (peer->channel.error != UCS_OK) {
        return;
    }
    redial_after_reset(rescue);
    /* Last, since the race may call the rescue off. */
    if (now >= rescue->next_round) {
        start_round(rescue, now);
    }
}

static void look_soon(ucp_rescue_t *rescue)
{
    ucs_timer_start(&rescue->peer->worker->loop, &rescue->timer, 0);
    ucs_loop_request_check(&rescue->peer->worker->loop);
}

/* Returns NULL when out of memory. */
static ucp_rescue_t *begin(ucp_peer_t *peer, uint64_t stall)
{
    ucp_rescue_t *rescue = malloc(sizeof(*rescue));
    ucp_dialler_t *lanes = &peer->wireup.lanes;
    uint64_t since = now_of(peer) - stall;

    if (rescue == NULL) {
        return NULL;
    }
    *rescue = (ucp_rescue_t){
        .peer = peer,
        .timer.expired = look,
        .since = since,
        .deadline = now_of(peer) + timeout_of(peer) - ucp_peer_time_unheard(peer, stall),
        .blames_path = true,
    };
    peer->failover.rescue = rescue;
    ucp_failback_stop(peer);
    if (!ucp_wireup_has_selected(peer)) {
        ucp_wireup_peer_stop(peer);
        ucp_sideline_allow_dial(peer);
    }
    for (unsigned i = 0; i < lanes->count; i++) {
        lanes->candidates[i].refused = false;
    }
    look_soon(rescue);
    return rescue;
}

static void suspect(ucp_peer_t *peer, uint64_t stall, const char *cause)
{
    ucp_rescue_t *rescue = begin(peer, stall);

    if (rescue != NULL) {
        ucs_reason_format(&rescue->cause, "%s", cause);
        tell(peer, UCS_LOG_LEVEL_INFO, LANEWAY_EVENT_SUSPECTED, cause, "; trying other paths");
    }
}

void ucp_rescue_check_lane(ucp_peer_t *peer)
{
    ucs_reason_t cause;
    uint64_t stall;

    if (!peer->wireup.fails_over || peer->failover.rescue != NULL) {
        return;
    }
    stall = uct_conn_stall(peer->conn, now_of(peer));
    if (stall >= stall_limit(peer)) {
        ucs_reason_format(&cause, "nothing got through for %.0f ms",
                          1e3 * ucs_time_to_seconds(stall));
        suspect(peer, stall, cause.text);
    }
}

void ucp_rescue_note_outage(ucp_peer_t *peer, const uct_device_t *device)
{
    ucp_dialler_t *lanes = &peer->wireup.lanes;

    for (unsigned i = 0; i < lanes->count; i++) {
        if (lanes->candidates[i].device == device && lanes->candidates[i].attempt != NULL) {
            ucp_candidate_give_up(&lanes->candidates[i]);
        }
    }
    if (peer->conn != NULL && peer->conn->device == device && peer->failover.rescue == NULL) {
        suspect(peer, 0, device->outage);
        /* So that an idle lane, too, has a silence to be judged by. */
        ucp_channel_queue_ack(&peer->channel, true);
        ucp_peer_activate(peer);
    }
    ucp_dialler_run(lanes);
}

void ucp_rescue_note_return(ucp_peer_t *peer, const uct_device_t *device)
{
    drop_unanswered_dials(peer, device);
    ucp_sideline_allow_dial(peer);
    peer->failover.rescue->next_round = 0;
    look_soon(peer->failover.rescue);
}

static void note_reset(ucp_rescue_t *rescue, bool is_news)
{
    if (rescue->reset_at == 0) {
        rescue->reset_at = now_of(rescue->peer);
    }
    rescue->reset_is_news |= is_news;
}

void ucp_rescue_note_life(ucp_peer_t *peer)
{
    ucp_rescue_t *rescue = peer->failover.rescue;

    if (rescue != NULL) {
        rescue->reset_at = 0;
        rescue->reset_is_news = false;
        rescue->has_lost_tether = false;
    }
}

static void cut_deadline(ucp_rescue_t *rescue, uint64_t left)
{
    const ucp_peer_t *peer = rescue->peer;

    left = ucs_max(left, ucs_min(LAST_CHANCE, timeout_of(peer) / 2));
    rescue->deadline = ucs_min(rescue->deadline, now_of(peer) + left);
}

void ucp_rescue_note_lost_tether(ucp_peer_t *peer, ucs_status_t status)
{
    ucp_rescue_t *rescue = peer->failover.rescue;

    if (rescue != NULL && status == UCS_ERR_CONNECTION_RESET) {
        rescue->has_lost_tether = true;
        note_reset(rescue, false);
    } else if (rescue != NULL && status == UCS_ERR_ENDPOINT_TIMEOUT && rescue->failed_unwatched) {
        cut_deadline(rescue, 0);
    }
}

/* A device may give up on an idle lane's probe between two looks at it. */
static uint64_t time_since_lost_probe(const ucp_peer_t *peer, ucs_status_t status)
{
    uint64_t age = now_of(peer) - peer->probed_at;

    return status == UCS_ERR_ENDPOINT_TIMEOUT && peer->conn->caps.judges_loss &&
                   peer->probed_at != 0 && !ucp_sideline_is_tethered(peer) &&
                   age <= timeout_of(peer) / 2
               ? age
               : 0;
}

/* Whether the lane, or its tether, has ended because nothing answered for its `idle_limit`. */
static bool has_timed_out_unwatched(const ucp_peer_t *peer, ucs_status_t status, bool was_suspected)
{
    return peer->suspicion.status == UCS_ERR_ENDPOINT_TIMEOUT ||
           (status == UCS_ERR_ENDPOINT_TIMEOUT && !was_suspected && !peer->conn->caps.judges_loss);
}

bool ucp_rescue_replace(ucp_peer_t *peer, ucs_status_t status, const char *cause)
{
    /* A device that refuses an access ends the connection. That must cost only the access. */
    bool is_refusal = peer->conn->may_be_refusal && peer->direct.has_keys;
    bool has_lost_tether = peer->suspicion.status == UCS_ERR_CONNECTION_RESET;
    /* The peer closes the old lane when it accepts, and we may hear of that first. */
    bool is_expected = ucp_wireup_has_selected(peer);
    ucp_rescue_t *rescue = peer->failover.rescue;
    bool was_suspected = rescue != NULL;

    if (peer->channel.error != UCS_OK || !(peer->wireup.fails_over || is_refusal) ||
        (rescue == NULL && (rescue = begin(peer, time_since_lost_probe(peer, status))) == NULL)) {
        return false;
    }
    rescue->status = status;
    if (!was_suspected || !is_expected) {
        ucs_reason_format(&rescue->cause, "%s", cause);
    }
    if (status == UCS_ERR_CONNECTION_RESET || has_lost_tether) {
        note_reset(rescue, !was_suspected && !is_expected && ucp_wireup_has_shared_lane(peer));
        rescue->has_lost_tether = has_lost_tether;
    }
    if (has_timed_out_unwatched(peer, status, was_suspected)) {
        cut_deadline(rescue,
                     timeout_of(peer) - ucs_min(peer->failover.idle_limit, timeout_of(peer)));
    }
    rescue->failed_unwatched = status == UCS_ERR_ENDPOINT_TIMEOUT && !was_suspected;
    if (is_refusal && !was_suspected) {
        rescue->blames_path = false;
        rescue->next_round = rescue->since + REFUSAL_DELAY;
    }
    /* Only the end that used a bad key knows of it. */
    if (!is_expected) {
        tell(peer, status == UCS_ERR_INVALID_ADDR ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_INFO,
             LANEWAY_EVENT_BROKEN, cause, "; connecting again");
    }
    peer->wireup.lanes.pace.settle_min = 0;
    ucp_failover_note_undelivered(peer);
    ucp_peer_detach(peer);
    look_soon(rescue);
    return true;
}
