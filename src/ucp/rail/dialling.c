/* The rails that we dial: on which paths, and when. */
#include "internal.h"

#include <ucp/wireup/sideline.h>

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#include <inttypes.h>

/* Between two dials. A path that has never worked is most likely no path at all. */
#define BACKOFF_MIN          (250 * UCS_MSEC)
#define BACKOFF_MAX          (2 * UCS_SEC)
#define BACKOFF_MAX_UNPROVEN (64 * UCS_SEC)

/* A rail that has lasted this long starts its backoff afresh. */
#define STEADY_TIME (4 * UCS_SEC)

/* For the peer to admit a proven rail. */
#define CALL_TIME (2 * UCS_SEC)

/* With this many of the worker's dials unanswered, the rest of its budget is left to lanes. */
#define UNANSWERED_DIALS_MAX 64

static bool may_be_rail(const ucp_peer_t *peer, const ucp_candidate_t *candidate)
{
    return candidate->remote != NULL && !candidate->last_resort &&
           candidate->state != UCP_CANDIDATE_RULED_OUT &&
           ucp_rail_suits_lane(peer, candidate->device);
}

/* A link's entries, one for each of its addresses, have the same name. */
static bool overlap(const ucp_candidate_t *a, const ucp_candidate_t *b)
{
    return strcmp(a->device->name, b->device->name) == 0 ||
           strcmp(a->remote_text, b->remote_text) == 0;
}

static unsigned count_separate_paths(const ucp_peer_t *peer)
{
    const ucp_dialler_t *lanes = &peer->wireup.lanes;
    const ucp_candidate_t *chosen[UCS_RAILS_MAX];
    unsigned count = 0;

    for (unsigned i = 0; i < lanes->count && count < peer->worker->context->settings.max_rails;
         i++) {
        bool is_separate = may_be_rail(peer, &lanes->candidates[i]);

        for (unsigned j = 0; j < count && is_separate; j++) {
            is_separate = !overlap(chosen[j], &lanes->candidates[i]);
        }
        if (is_separate) {
            chosen[count++] = &lanes->candidates[i];
        }
    }
    return count;
}

/* Within one network stack, every path is the same memory. */
static bool may_have_rails(const ucp_peer_t *peer)
{
    return peer->worker->context->settings.max_rails > 1 && peer->wireup.fails_over &&
           peer->wireup.remotes != NULL && peer->wireup.proximity > UCT_PEER_ON_THIS_STACK;
}

static void start_afresh(ucp_own_rail_t *own)
{
    own->due = own->backoff = 0;
    own->first_choice = 0;
    own->has_worked = false;
}

static void follow_lane(ucp_puller_t *puller)
{
    for (ucp_own_rail_t *own = puller->rails; own < puller->rails + UCS_RAILS_MAX; own++) {
        if (own->dials != 0 && !ucp_rail_suits_lane(puller->peer, own->candidate.device)) {
            ucp_own_rail_drop(own, UCS_OK, UCP_RAIL_OTHER_KIND);
            start_afresh(own);
        }
    }
}

unsigned ucp_rails_plan(ucp_peer_t *peer)
{
    ucp_peer_rails_t *rails = &peer->rails;

    if (peer->conn == NULL || rails->planned_serial == peer->lane_serial) {
        return rails->width;
    }
    rails->width = 0;
    /* If not, that may change under this lane: the peer's address follows the handshake. */
    if (may_have_rails(peer) && ucp_wireup_make_candidates(peer)) {
        rails->planned_serial = peer->lane_serial;
        rails->width = count_separate_paths(peer);
    }
    ucp_serve_follow_lane(peer);
    if (rails->puller != NULL) {
        follow_lane(rails->puller);
    }
    return rails->width;
}

static uint64_t number_of(const ucp_own_rail_t *own)
{
    return own->dials * UCS_RAILS_MAX + (uint64_t)(own - own->dialler.peer->rails.puller->rails);
}

static void report_down(const ucp_own_rail_t *own, ucs_status_t status, const char *why)
{
    ucp_path_name_t name = ucp_path_name_of(own->rail.conn);
    ucs_log_level_t level = UCS_LOG_LEVEL_INFO;
    ucp_peer_t *peer = own->dialler.peer;
    char text[UCP_PATH_TEXT_MAX];

    if (peer->channel.error != UCS_OK) {
        return;
    }
    /* Of the lane's own link, the failover warns. */
    if (ucp_rail_is_fault(status) && own->rail.path != peer->failover.path) {
        level = ucp_wireup_warn_once(peer->worker, name.device, UCP_WARNED_OF_OUTAGE);
    }
    ucs_log(level, "peer %016" PRIx64 ": large transfers do without %s for now: %s",
            peer->key.worker_id, ucp_path_text(&name, text), why);
    /* An idle rail times out at both ends. A frame would give a dead lane its whole time anew. */
    if (own->track->count != 0 || status != UCS_ERR_ENDPOINT_TIMEOUT) {
        ucp_peer_reply_id(peer, UCP_FRAME_RAIL_DROPPED, number_of(own));
    }
}

void ucp_own_rail_drop(ucp_own_rail_t *own, ucs_status_t status, const char *why)
{
    ucp_peer_t *peer = own->dialler.peer;
    ucp_puller_t *puller = peer->rails.puller;
    uint64_t now = ucp_rails_now(peer);

    if (own->state == UCP_RAIL_RESTING) {
        return;
    }
    if (own->state == UCP_RAIL_UP) {
        report_down(own, status, why);
        puller->up_count--;
        if (status == UCS_OK || now - own->due >= STEADY_TIME) {
            own->backoff = 0;
        }
    } else {
        own->first_choice++;
    }
    ucp_dialler_stop(&own->dialler);
    free(own->candidate.reason);
    own->candidate.reason = NULL;
    ucp_rail_close(&own->rail, status, why);
    ucp_rail_unreserve();
    ucp_schedule_reset(&puller->schedule, own->track);

    own->state = UCP_RAIL_RESTING;
    own->backoff = ucs_min(ucs_max(2 * own->backoff, BACKOFF_MIN),
                           own->has_worked ? BACKOFF_MAX : BACKOFF_MAX_UNPROVEN);
    own->due = now + own->backoff;
    ucp_peer_activate(peer);
}

static void lose_rail(ucp_rail_t *rail, ucs_status_t status, const char *why)
{
    ucp_own_rail_drop(ucp_own_rail_of(rail), status, why);
}

static void hear_rail(ucp_rail_t *rail)
{
    ucp_own_rail_t *own = ucp_own_rail_of(rail);
    ucp_peer_t *peer = own->dialler.peer;
    ucp_puller_t *puller = peer->rails.puller;

    if (own->state == UCP_RAIL_CALLING) {
        own->state = UCP_RAIL_UP;
        own->due = ucp_rails_now(peer);
        if (own->has_worked) {
            ucp_wireup_warn_again(peer->worker, rail->conn->device, UCP_WARNED_OF_OUTAGE);
        }
        own->has_worked = true;
        own->track->is_open = true;
        puller->has_spread |= ++puller->up_count >= 2;
        ucp_rail_enter_path(rail);
    }
    ucp_peer_activate(peer);
}

static void select_rail(ucp_dialler_t *dialler, ucp_candidate_t *candidate)
{
    ucp_own_rail_t *own = ucs_container_of(dialler, ucp_own_rail_t, dialler);
    ucp_peer_t *peer = dialler->peer;
    ucp_puller_t *puller = peer->rails.puller;
    ucp_greeting_t fields = {
        .incarnation = peer->wireup.incarnation,
        .peer_incarnation = peer->wireup.remote_incarnation,
        .epoch = number_of(own),
    };

    /* The listener has read all that we wrote, so only a dying connection lacks the room. */
    if (!ucp_candidate_greet(candidate, UCP_GREETING_RAIL, &fields)) {
        ucp_candidate_end(candidate, UCP_CANDIDATE_FAILED);
        return;
    }
    own->state = UCP_RAIL_CALLING;
    own->due = ucp_rails_now(peer) + CALL_TIME;
    memset(own->region_keys, 0, sizeof(own->region_keys));
    ucp_rail_open(&own->rail, &puller->group, peer, ucp_candidate_take(candidate));
    ucp_watch_start(puller, ucp_rails_now(peer));
}

/* No warning: two hosts' other links often do not lead to each other. */
static void give_up(ucp_dialler_t *dialler)
{
    const ucp_candidate_t *candidate = dialler->candidates;
    const char *why = candidate->reason != NULL ? candidate->reason : "the dial has failed";

    ucs_info("peer %016" PRIx64 ": no rail on %s/%s to %s: %s", dialler->peer->key.worker_id,
             ucs_lane_name(candidate->lane), candidate->device->name, candidate->remote_text, why);
    ucp_own_rail_drop(ucs_container_of(dialler, ucp_own_rail_t, dialler), UCS_ERR_UNREACHABLE,
                      NULL);
}

static const ucp_dial_goal_t rail_goal = {
    .select = select_rail,
    .give_up = give_up,
    .assist = ucp_sideline_assist,
};

static bool is_free(const ucp_puller_t *puller, const ucp_candidate_t *candidate)
{
    for (const ucp_own_rail_t *own = puller->rails; own < puller->rails + UCS_RAILS_MAX; own++) {
        if (own->state != UCP_RAIL_RESTING && overlap(&own->candidate, candidate)) {
            return false;
        }
    }
    return may_be_rail(puller->peer, candidate) && candidate->device->outage == NULL;
}

/* The active lane's path is known to work. Of the others, each failure moves on to the next. */
static const ucp_candidate_t *choose_path(const ucp_puller_t *puller, ucp_own_rail_t *own)
{
    const ucp_peer_t *peer = puller->peer;
    const ucp_candidate_t *active = ucp_wireup_active_candidate(peer);
    const ucp_dialler_t *lanes = &peer->wireup.lanes;

    if (active != NULL && is_free(puller, active)) {
        return active;
    }
    for (unsigned i = 0; i < lanes->count; i++) {
        unsigned index = (own->first_choice + i) % lanes->count;

        if (is_free(puller, &lanes->candidates[index])) {
            own->first_choice = index;
            return &lanes->candidates[index];
        }
    }
    return NULL;
}

static void dial(ucp_puller_t *puller, ucp_own_rail_t *own, uint64_t now)
{
    const ucp_candidate_t *path = choose_path(puller, own);

    if (path == NULL || puller->peer->worker->wireup.unanswered_dials >= UNANSWERED_DIALS_MAX ||
        !ucp_rail_reserve()) {
        own->due = now + BACKOFF_MIN;
        return;
    }
    /* A copy, since the peer's candidates belong to the lane's own races. */
    own->remote = *path->remote;
    own->candidate = (ucp_candidate_t){
        .lane = path->lane,
        .unmarked = path->unmarked,
        .device = path->device,
        .remote = &own->remote,
    };
    memcpy(own->candidate.remote_text, path->remote_text, sizeof(path->remote_text));
    own->state = UCP_RAIL_DIALLING;
    own->dials++;
    ucp_dialler_start(&own->dialler);
}

void ucp_puller_dial(ucp_puller_t *puller, uint64_t now)
{
    ucp_peer_t *peer = puller->peer;
    unsigned width = ucp_rails_plan(peer);

    if (width < 2 || peer->conn == NULL || peer->channel.error != UCS_OK) {
        return;
    }
    for (ucp_own_rail_t *own = puller->rails; own < puller->rails + width; own++) {
        if (own->state == UCP_RAIL_RESTING && now >= own->due) {
            dial(puller, own, now);
        }
    }
}

bool ucp_puller_needs_channel(const ucp_puller_t *puller)
{
    const ucp_peer_t *peer = puller->peer;

    if (puller->up_count == 0) {
        return true;
    }
    if (peer->conn == NULL || puller->up_count >= peer->rails.width) {
        return false;
    }
    for (const ucp_own_rail_t *own = puller->rails; own < puller->rails + UCS_RAILS_MAX; own++) {
        if (own->state == UCP_RAIL_UP &&
            strcmp(own->candidate.device->name, peer->conn->device->name) == 0) {
            return false;
        }
    }
    return true;
}

ucp_puller_t *ucp_puller_get(ucp_peer_t *peer)
{
    ucp_puller_t *puller = peer->rails.puller;

    if (puller != NULL || (puller = calloc(1, sizeof(*puller))) == NULL) {
        return puller;
    }
    puller->peer = peer;
    puller->timer.expired = ucp_watch_expired;
    ucp_rail_init_group(&puller->group, peer->worker);
    ucp_schedule_init(&puller->schedule);
    for (unsigned i = 0; i < UCS_RAILS_MAX; i++) {
        ucp_own_rail_t *own = &puller->rails[i];

        own->rail = (ucp_rail_t){.heard = hear_rail, .lost = lose_rail};
        own->track = &puller->schedule.tracks[i];
        ucp_dialler_init(&own->dialler, peer, &rail_goal);
        own->dialler.candidates = &own->candidate;
        own->dialler.count = 1;
    }
    return peer->rails.puller = puller;
}

/* The first transfer may be the only one, and huge. Rails join it as they come. */
static bool awaits_first_dial(const ucp_puller_t *puller)
{
    for (const ucp_own_rail_t *own = puller->rails; own < puller->rails + UCS_RAILS_MAX; own++) {
        if (own->backoff == 0 &&
            (own->state == UCP_RAIL_DIALLING || own->state == UCP_RAIL_CALLING)) {
            return true;
        }
    }
    return false;
}

bool ucp_rails_would_pull(ucp_peer_t *peer)
{
    ucp_puller_t *puller;

    if (ucp_rails_plan(peer) < 2 || (puller = ucp_puller_get(peer)) == NULL) {
        return false;
    }
    ucp_puller_dial(puller, ucp_rails_now(peer));
    return (puller->has_spread && puller->up_count != 0) || awaits_first_dial(puller);
}

void ucp_rails_note_device(ucp_peer_t *peer, const uct_device_t *device)
{
    ucp_puller_t *puller = peer->rails.puller;

    if (device->outage != NULL) {
        ucp_serve_note_outage(peer, device);
    }
    for (unsigned i = 0; puller != NULL && i < UCS_RAILS_MAX; i++) {
        ucp_own_rail_t *own = &puller->rails[i];

        if (device->outage != NULL && own->candidate.device == device) {
            ucp_own_rail_drop(own, UCS_ERR_UNREACHABLE, device->outage);
        } else if (device->outage == NULL && own->state == UCP_RAIL_RESTING && !own->has_worked) {
            own->due = 0;
        }
    }
}

void ucp_rails_handle_evicted(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                              UCS_UNUSED const void *payload)
{
    ucp_puller_t *puller = peer->rails.puller;
    unsigned index = frame->named.id % UCS_RAILS_MAX;

    if (puller != NULL && number_of(&puller->rails[index]) == frame->named.id) {
        ucp_own_rail_drop(&puller->rails[index], UCS_ERR_CONNECTION_RESET,
                          "the peer has closed it");
    }
}

void ucp_rails_handle_invite(ucp_peer_t *peer, UCS_UNUSED const ucp_any_frame_t *frame,
                             UCS_UNUSED const void *payload)
{
    ucp_rails_would_pull(peer);
}
