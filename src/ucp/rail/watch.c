/* Noticing a rail that is late, crawling or dead. */
#include "internal.h"

#include <ucs/sys/time.h>

/* How much later than another rail one must be. A read can be called off only by hanging up. */
#define MARGIN_FOR_FRAMES (3 * UCS_MSEC)
#define MARGIN_FOR_READS  (200 * UCS_MSEC)

/* A rail that would need longer for bytes that nobody wants only clogs its link. */
#define BACKLOG_MAX UCS_SEC

/* A quiet rail is made to owe an answer, so that its lane can tell whether it has stalled. */
#define PING_INTERVAL (100 * UCS_MSEC)

#define TICK_MIN (2 * UCS_MSEC)
#define TICK_MAX (25 * UCS_MSEC)

void ucp_watch_lateness(ucp_puller_t *puller, uint64_t now)
{
    ucp_schedule_t *schedule = &puller->schedule;

    if (ucp_schedule_is_late(schedule, ucp_channel_track(puller), MARGIN_FOR_FRAMES, now)) {
        ucp_schedule_take_back(schedule, ucp_channel_track(puller));
    }
    for (ucp_own_rail_t *own = puller->rails; own < puller->rails + UCS_RAILS_MAX; own++) {
        if (own->state != UCP_RAIL_UP) {
            continue;
        }
        if (own->is_reading && own->track->issued != 0) {
            if (ucp_schedule_is_late(schedule, own->track, MARGIN_FOR_READS, now)) {
                ucp_own_rail_drop(own, UCS_ERR_TIMED_OUT, "it held a transfer back");
            }
        } else if (ucp_schedule_is_late(schedule, own->track, MARGIN_FOR_FRAMES, now)) {
            ucp_schedule_take_back(schedule, own->track);
        }
    }
}

static bool is_clogged(const ucp_track_t *track)
{
    for (unsigned i = 0; i < track->count; i++) {
        if (track->pieces[i].job != NULL) {
            return false;
        }
    }
    return track->pending > 2 * UCP_PIECE_PROBE && ucp_track_backlog(track) > BACKLOG_MAX;
}

static void ping(ucp_own_rail_t *own, uint64_t now)
{
    ucp_peer_t *peer = own->rail.channel.peer;

    if (own->pinged_at <= own->track->heard_at) {
        own->acked_before = peer->channel.acked;
    }
    own->pinged_at = now;
    /* The channel is idle during a transfer, and may have lost the same link. */
    if (ucp_peer_has_delivered(peer, peer->channel.queued)) {
        ucp_channel_queue_ack(&peer->channel, true);
    }
    if (ucp_channel_backlog(&own->rail.channel) == 0) {
        ucp_channel_queue_ack(&own->rail.channel, false);
        ucp_rail_flush(&own->rail);
    }
}

/* A stopped peer silences some lanes. So the path is to blame only if the peer answers elsewhere.
 */
static ucs_status_t verdict_on_silence(const ucp_own_rail_t *own)
{
    return own->pinged_at > own->track->heard_at &&
                   own->rail.channel.peer->channel.acked > own->acked_before
               ? UCS_ERR_ENDPOINT_TIMEOUT
               : UCS_ERR_TIMED_OUT;
}

static void look_at(ucp_own_rail_t *own, uint64_t now)
{
    const ucp_track_t *track = own->track;

    if (own->state != UCP_RAIL_UP) {
        if (own->state == UCP_RAIL_CALLING && now >= own->due) {
            ucp_own_rail_drop(own, UCS_ERR_TIMED_OUT, "the peer has not admitted it");
        }
    } else if (is_clogged(track)) {
        ucp_own_rail_drop(own, UCS_ERR_TIMED_OUT, "it has slowed to a crawl");
    } else if (track->count != 0 && now - track->heard_at >= TICK_MAX) {
        if (ucs_min(uct_conn_stall(own->rail.conn, now), now - track->heard_at) >= UCP_STALL_MAX) {
            ucp_own_rail_drop(own, verdict_on_silence(own), "it has gone silent");
        } else if (now - ucs_max(track->heard_at, own->pinged_at) >= PING_INTERVAL) {
            ping(own, now);
        }
    }
}

void ucp_watch_start(ucp_puller_t *puller, uint64_t now)
{
    bool has_hauls = !TAILQ_EMPTY(&puller->schedule.jobs);
    uint64_t heard_at = ucp_channel_track(puller)->heard_at;
    bool is_needed = has_hauls;

    if (ucs_timer_running(&puller->timer) &&
        (!has_hauls || puller->timer.deadline <= now + TICK_MIN)) {
        return;
    }
    for (const ucp_own_rail_t *own = puller->rails; own < puller->rails + UCS_RAILS_MAX; own++) {
        heard_at = ucs_max(heard_at, own->track->heard_at);
        is_needed |= own->track->count != 0 || own->state == UCP_RAIL_CALLING;
    }
    /* While every rail is quiet, none is late. */
    if (has_hauls && now - heard_at < TICK_MAX) {
        ucs_timer_start(&puller->peer->worker->loop, &puller->timer, TICK_MIN);
    } else if (is_needed && !ucs_timer_running(&puller->timer)) {
        ucs_timer_start(&puller->peer->worker->loop, &puller->timer, TICK_MAX);
    }
}

void ucp_watch_expired(ucs_timer_t *timer)
{
    ucp_puller_t *puller = ucs_container_of(timer, ucp_puller_t, timer);
    uint64_t now = ucp_rails_now(puller->peer);

    ucp_pieces_note_progress(puller, now);
    for (unsigned i = 0; i < UCS_RAILS_MAX; i++) {
        look_at(&puller->rails[i], now);
    }
    if (!TAILQ_EMPTY(&puller->schedule.jobs)) {
        ucp_puller_dial(puller, now);
    }
    ucp_watch_start(puller, now);
    ucp_peer_activate(puller->peer);
}
