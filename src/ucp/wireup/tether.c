/* The line that stays beside a lane, and what it tells of a silent peer. */
#include "sideline_state.h"
#include "wireup.h"

#include <ucp/core/peer.h>

#include <ucs/debug/log.h>

#include <sys/resource.h>

/* Tethers may take this fraction of the process's descriptors. */
#define DESCRIPTOR_SHARE 4

/* Shares of PEER_TIMEOUT: between looks at unacknowledged bytes, and left for the lane. */
#define SENT_LOOKS  32
#define SENT_MARGIN 16

static atomic_size_t tether_count;
static atomic_bool warned_of_tethers;

/* @a sideline may be NULL. */
static ucp_line_t *tether_of(const ucp_sideline_t *sideline)
{
    for (unsigned i = 0; sideline != NULL && i < UCP_LINE_COUNT; i++) {
        if (ucp_line_is_tether(sideline->lines[i])) {
            return sideline->lines[i];
        }
    }
    return NULL;
}

bool ucp_sideline_is_tethered(const ucp_peer_t *peer)
{
    return tether_of(peer->wireup.sideline) != NULL;
}

static bool count_tether(ucp_sideline_t *sideline)
{
    struct rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(RLIMIT_NOFILE, &descriptors);
    if (!sideline->counted &&
        atomic_load(&tether_count) < descriptors.rlim_cur / DESCRIPTOR_SHARE) {
        sideline->counted = true;
        atomic_fetch_add(&tether_count, 1);
    }
    if (!sideline->counted && !atomic_exchange(&warned_of_tethers, true)) {
        ucs_warn("%zu RDMA peers already hold a descriptor each (see ulimit -n); for further ones, "
                 "only PEER_TIMEOUT tells that their process has ended",
                 atomic_load(&tether_count));
    }
    return sideline->counted;
}

void ucp_tether_uncount(ucp_sideline_t *sideline)
{
    if (sideline->counted && tether_of(sideline) == NULL) {
        sideline->counted = false;
        atomic_fetch_sub(&tether_count, 1);
    }
}

void ucp_sideline_settle(ucp_peer_t *peer)
{
    ucp_sideline_t *sideline = peer->wireup.sideline;
    bool wants_tether;

    if (sideline == NULL || peer->conn == NULL) {
        return;
    }
    ucs_timer_stop(&peer->worker->loop, &sideline->idle_timer);
    wants_tether =
        peer->conn->ops->probe != NULL && (tether_of(sideline) == NULL || count_tether(sideline));
    if (!wants_tether) {
        ucp_dialler_stop(&sideline->dialler);
    }
    for (unsigned i = 0; i < UCP_LINE_COUNT; i++) {
        if (!wants_tether || !ucp_line_is_tether(sideline->lines[i])) {
            ucp_sideline_dismiss(sideline, sideline->lines[i]);
        } else {
            uct_conn_set_aside(sideline->lines[i]->conn, true);
        }
    }
    /* Of two tethers, the leader's stays. */
    if (sideline->lines[UCP_LINE_ACCEPTED] != NULL && !ucp_wireup_leads(peer)) {
        ucp_sideline_dismiss(sideline, sideline->lines[UCP_LINE_DIALLED]);
    }
}

/* A kernel probes only an idle connection. With bytes to send again, it tries for many minutes. */
void ucp_tether_watch_sent(ucp_sideline_t *sideline)
{
    ucp_worker_t *worker = sideline->dialler.peer->worker;

    if (!ucs_timer_running(&sideline->sent_timer)) {
        ucs_timer_start(&worker->loop, &sideline->sent_timer,
                        worker->context->settings.peer_timeout_ns / SENT_LOOKS);
    }
}

void ucp_tether_sent_timer_expired(ucs_timer_t *timer)
{
    ucp_sideline_t *sideline = ucs_container_of(timer, ucp_sideline_t, sent_timer);
    ucp_peer_t *peer = sideline->dialler.peer;
    uint64_t timeout = peer->worker->context->settings.peer_timeout_ns;

    for (unsigned i = 0; i < UCP_LINE_COUNT; i++) {
        ucp_line_t *line = sideline->lines[i];

        if (!ucp_line_is_tether(line) || line->conn->ops->delivered(line->conn)) {
            continue;
        }
        ucp_tether_watch_sent(sideline);
        if (line->conn->ops->silence(line->conn, ucs_loop_now(&peer->worker->loop)) >=
            timeout - timeout / SENT_MARGIN) {
            ucp_sideline_lose(line, UCS_ERR_ENDPOINT_TIMEOUT);
            return;
        }
    }
}

/* A worker answers a ping within milliseconds. For a stopped one, only its kernel does. */
static bool is_stopped(ucp_sideline_t *sideline, uint64_t interval, uint64_t now)
{
    ucp_line_t *tether = tether_of(sideline);

    if (tether == NULL) {
        return ucp_sideline_taken_call_time(sideline, now) != 0;
    }
    if (now - sideline->pinged_at < interval) {
        return false;
    }
    if (sideline->ping_open) {
        return tether->conn->ops->delivered(tether->conn);
    }
    sideline->ping_open = ucp_line_send(tether, &(ucp_note_t){.type = UCP_NOTE_PING});
    sideline->pinged_at = now;
    ucp_tether_watch_sent(sideline);
    return false;
}

uint64_t ucp_sideline_excuse(ucp_peer_t *peer, uint64_t silence)
{
    uint64_t interval = peer->worker->context->settings.peer_timeout_ns / 4;
    ucp_sideline_t *sideline = peer->wireup.sideline;
    uint64_t now = ucs_loop_now(&peer->worker->loop);

    if (sideline == NULL || silence < interval) {
        return silence;
    }
    /* A later call is soon given up and made anew, so it shows life only at its start. */
    if (sideline->is_later && tether_of(sideline) == NULL) {
        sideline->excused_at =
            ucs_max(sideline->excused_at, ucp_sideline_taken_call_time(sideline, now));
    } else if (is_stopped(sideline, interval, now)) {
        sideline->excused_at = now;
    }
    return ucs_min(silence, now - sideline->excused_at);
}
