/* What moves a peer's channel: its lane's events, its timer, and the operations that wait on it. */
#include "ep.h"
#include "peer.h"

#include <ucp/connect/connection.h>
#include <ucp/rma/rkey.h>
#include <ucp/wireup/sideline.h>

#include <ucs/sys/time.h>

/* The longest that an acknowledgement waits for a frame to ride on. */
#define TICK (20 * UCS_MSEC)

/* Rounds of queueing and writing in one advance, so that one fast peer cannot hold a turn. */
#define ROUNDS_MAX 8

/* Sends closer together than this, with no progress call between them, are a burst. */
#define BURST_GAP      (20 * UCS_USEC)
#define BURST_LEAD_MAX 64

/* A few large sends are often meant to travel while their sender computes, so they never wait. */
#define BURST_LEAD_LARGE 8

/* A burst is written whenever this many frames like its last are waiting, within these bounds. */
#define BURST_FRAMES    8
#define BURST_BYTES_MIN (32 * UCS_KIB)
#define BURST_BYTES_MAX (512 * UCS_KIB)

static void set_bounds(ucp_peer_t *peer, size_t eager_limit)
{
    size_t threshold = peer->worker->context->settings.rndv_threshold;

    peer->eager_bound = threshold == UCS_SIZE_AUTO ? eager_limit + 1 : threshold;
    peer->eager_bound = ucs_min(peer->eager_bound, UCP_FRAME_PAYLOAD_MAX + 1);
    peer->small_bound = ucs_min(peer->eager_bound, UCP_FRAME_PAYLOAD_SMALL + 1);
    peer->copy_bound = peer->small_bound;
}

void ucp_peer_start_queueing(ucp_peer_t *peer)
{
    peer->wireup.started = true;
    set_bounds(peer, UCP_FRAME_PAYLOAD_SMALL);
}

void ucp_peer_start(ucp_peer_t *peer)
{
    if (ucp_peer_is_started(peer) || peer->ended) {
        return;
    }
    ucp_peer_start_queueing(peer);
    ucp_wireup_dial(peer);
    if (peer->channel.error != UCS_OK) {
        ucp_peer_end(peer);
    }
}

static bool owes_ack(const ucp_channel_t *channel)
{
    return channel->ack_owed > channel->ack_sent;
}

static void keep_timer_running(ucp_peer_t *peer)
{
    if (peer->channel.retains && !ucs_timer_running(&peer->timer) && peer->conn != NULL) {
        ucs_timer_start(&peer->worker->loop, &peer->timer, TICK);
    }
}

void ucp_peer_timer_expired(ucs_timer_t *timer)
{
    ucp_peer_t *peer = ucs_container_of(timer, ucp_peer_t, timer);

    ucp_peer_check_silence(peer);
    if (peer->channel.lane == NULL) {
        return;
    }

    ucp_failback_note_traffic(peer);
    peer->channel.ack_due |= owes_ack(&peer->channel);
    /* Once the peer's host has it all, the watch for an idle peer takes over. */
    if (!ucp_peer_has_delivered(peer, peer->channel.queued) || peer->direct.count != 0) {
        keep_timer_running(peer);
    }
    ucp_peer_activate(peer);
}

bool ucp_peer_has_delivered(const ucp_peer_t *peer, uint64_t position)
{
    const ucp_channel_t *channel = &peer->channel;

    /* A peer that accepts our SELECT closes the old lane, whatever its host takes meanwhile. */
    return channel->released >= position || channel->acked >= position ||
           (channel->retains && channel->lane != NULL && channel->written >= position &&
            !(peer->wireup.lanes.running && ucp_wireup_has_selected(peer)) &&
            channel->lane->ops->delivered(channel->lane));
}

static UCS_ALWAYS_INLINE bool has_waiters(const ucp_peer_t *peer)
{
    return !TAILQ_EMPTY(&peer->waiting_eps) || !TAILQ_EMPTY(&peer->rendezvous.sends) ||
           !TAILQ_EMPTY(&peer->rendezvous.pulls) || peer->parked.next_to_push != NULL ||
           peer->parting || (ucs_unlikely(peer->gpu != NULL) && ucp_gpu_awaits_ack(peer));
}

static UCS_ALWAYS_INLINE void after_receiving(ucp_peer_t *peer)
{
    if (peer->channel.ack_due || peer->channel.error != UCS_OK || has_waiters(peer)) {
        ucp_peer_activate(peer);
    }
    keep_timer_running(peer);
}

static void lane_received(uct_conn_t *conn, const void *data, size_t length)
{
    ucp_peer_t *peer = conn->owner;

    ucp_channel_receive(&peer->channel, data, length);
    after_receiving(peer);
}

static size_t lane_offered(uct_conn_t *conn, const struct iovec *iov, unsigned count, bool *enough)
{
    ucp_peer_t *peer = conn->owner;
    size_t taken = ucp_channel_receive_some(&peer->channel, iov, count);

    *enough = peer->channel.has_enough;
    /* The peer is waiting, and a write to memory is too cheap to be worth joining with another. */
    if (ucs_unlikely(peer->channel.ack_due) &&
        ucp_channel_can_inline(&peer->channel, sizeof(ucp_frame_t))) {
        ucp_channel_send_ack(&peer->channel, false);
    }
    after_receiving(peer);
    return taken;
}

static size_t lane_landing_space(uct_conn_t *conn, void **target)
{
    return ucp_channel_landing_space(&((ucp_peer_t *)conn->owner)->channel, target);
}

static void lane_landed(uct_conn_t *conn, size_t length)
{
    ucp_peer_t *peer = conn->owner;

    ucp_channel_landed(&peer->channel, length);
    after_receiving(peer);
}

static void lane_writable(uct_conn_t *conn)
{
    ucp_peer_activate(conn->owner);
}

static void lane_failed(uct_conn_t *conn, ucs_status_t status, const ucs_reason_t *why)
{
    ucp_peer_t *peer = conn->owner;

    /* The peer's last words may have finished something, such as a flush. */
    ucp_peer_ref(peer);
    ucp_eps_finish_flushes(peer);
    peer->direct.lane_has_failed = true;
    if (!ucp_rescue_replace(peer, status, why->text)) {
        ucp_peer_lane_failed(peer, status, why->text);
        ucp_peer_end(peer);
    }
    ucp_peer_unref(peer);
}

static const uct_conn_events_t lane_events = {
    .received = lane_received,
    .offered = lane_offered,
    .landing_space = lane_landing_space,
    .landed = lane_landed,
    .writable = lane_writable,
    .transferred = ucp_direct_transferred,
    .failed = lane_failed,
};

void ucp_peer_detach(ucp_peer_t *peer)
{
    ucp_paths_update(peer);
    uct_conn_close(peer->conn);
    peer->conn = NULL;
    peer->suspicion.status = UCS_OK;
    ucs_timer_stop(&peer->worker->loop, &peer->timer);
    ucs_timer_stop(&peer->worker->loop, &peer->watch_timer);
    ucp_channel_detach(&peer->channel);
    peer->copy_bound = peer->small_bound;
    ucp_direct_take_back(peer);
}

void ucp_peer_attach(ucp_peer_t *peer, uct_conn_t *conn, uint64_t own_resume, uint64_t peer_resume)
{
    peer->conn = conn;
    peer->lane_serial = ++peer->worker->lanes_attached;
    conn->owner = peer;
    conn->is_trusted = true;
    conn->events = &lane_events;

    ucp_channel_attach(&peer->channel, conn, own_resume, peer_resume);
    peer->writes_freely = !conn->caps.costly_writes && !conn->caps.can_fail_alone;
    set_bounds(peer, conn->caps.eager_limit);
    if (conn->caps.kernel_copies && conn->caps.can_fail_alone) {
        peer->copy_bound = peer->eager_bound;
    }
    ucp_sideline_settle(peer);
    ucp_peer_watch(peer, UCS_OK);
    ucp_peer_activate(peer);
}

void ucp_peer_reply_id(ucp_peer_t *peer, ucp_frame_type_t type, uint64_t id)
{
    ucp_id_frame_t header = {ucp_frame(type, 0, 0), id};

    ucp_peer_reply(peer, &header.frame, sizeof(header), NULL);
}

static bool joins_burst(ucp_peer_t *peer, size_t length)
{
    ucp_worker_t *worker = peer->worker;
    bool is_past_lead;

    if (!peer->joining &&
        (peer->burst_turn != worker->turns || ucs_time_now() - peer->burst_time > BURST_GAP)) {
        peer->burst_turn = worker->turns;
        peer->burst_length = 0;
        peer->burst_large = 0;
    }
    is_past_lead = peer->joining || peer->burst_length++ >= worker->burst_lead;
    if (length > UCP_FRAME_PAYLOAD_SMALL && peer->burst_large < BURST_LEAD_LARGE) {
        peer->burst_large++;
        return false;
    }
    return is_past_lead;
}

static size_t burst_bytes(size_t length)
{
    return ucs_min(ucs_max(BURST_FRAMES * length, BURST_BYTES_MIN), BURST_BYTES_MAX);
}

void ucp_peer_send_by_write(ucp_peer_t *peer, ucp_frame_t *frame, size_t header_size,
                            const void *payload)
{
    ucp_channel_t *channel = &peer->channel;

    if (peer->writes_freely) {
        ucp_channel_send(channel, frame, header_size, payload);
    } else if (ucp_peer_copies(peer, ucp_frame_length(frame)) &&
               joins_burst(peer, ucp_frame_length(frame))) {
        ucp_peer_reply(peer, frame, header_size, payload);
        peer->joining = true;
        if (ucp_channel_backlog(channel) >= burst_bytes(ucp_frame_length(frame))) {
            ucp_channel_pump(channel);
        }
    } else {
        ucp_channel_send(channel, frame, header_size, payload);
        peer->joining = false;
        peer->burst_time = ucs_time_now();
        keep_timer_running(peer);
    }
    if (channel->error != UCS_OK) {
        ucp_peer_activate(peer);
    }
}

/*
 * A burst that the service thread has to write was a millisecond late, because the application
 * went off to compute. Let more of its next bursts leave at once.
 */
static void end_burst(ucp_peer_t *peer)
{
    ucp_worker_t *worker = peer->worker;

    if (peer->joining && peer->channel.lane != NULL) {
        worker->burst_lead = worker->in_user_call ? ucs_max(worker->burst_lead - 1, 1)
                                                  : ucs_min(4 * worker->burst_lead, BURST_LEAD_MAX);
    }
    peer->joining = false;
}

/* Returns whether the channel moved. */
static bool run_round(ucp_peer_t *peer, bool *needs_user_call)
{
    ucp_channel_t *channel = &peer->channel;
    uint64_t before = channel->queued + channel->written;

    ucp_rkey_advance_attaching(peer);
    *needs_user_call = !ucp_eps_advance(peer);
    *needs_user_call |= !ucp_rendezvous_advance_sends(peer);
    if (ucs_unlikely(peer->parting)) {
        ucp_connection_part(peer->connection); /* may ask for the parked payloads to be pushed */
    }
    ucp_parked_advance(peer);
    if (ucs_unlikely(ucp_rails_exist(&peer->rails))) {
        ucp_rails_advance(peer);
    }
    if (ucs_unlikely(peer->gpu != NULL)) {
        ucp_gpu_advance(peer);
    }
    if (channel->ack_due) {
        ucp_channel_queue_ack(channel, false);
    }
    ucp_channel_pump(channel);
    return channel->queued + channel->written != before;
}

bool ucp_peer_advance(ucp_peer_t *peer)
{
    bool needs_user_call = false;
    bool unfinished = false;
    bool moved;

    if (peer->ended) {
        return false;
    }
    ucp_peer_ref(peer);
    end_burst(peer);

    moved = ucp_rendezvous_advance_pulls(peer);
    for (int round = 0; round < ROUNDS_MAX && peer->channel.error == UCS_OK; round++) {
        unfinished = run_round(peer, &needs_user_call);
        moved |= unfinished;
        unfinished &= has_waiters(peer);
        if (!unfinished) {
            break;
        }
    }
    peer->joining = false;

    ucp_peer_deactivate(peer);
    if (peer->channel.error != UCS_OK) {
        ucp_peer_end(peer);
        moved = true;
    } else if (unfinished || needs_user_call || ucp_rendezvous_can_pull(peer)) {
        ucp_peer_activate(peer);
    }
    if (moved || peer->direct.count != 0) {
        keep_timer_running(peer);
    }
    ucp_peer_unref(peer);
    return moved;
}
