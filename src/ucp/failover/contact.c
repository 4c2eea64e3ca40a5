/*
 * Only the end that has work outstanding notices a silent lane, so either must be able to dial. A
 * dialler therefore sends its address if the listener has none. Its own secret never travels: the
 * address carries one that opens only this channel.
 */
#include "failover.h"

#include <ucp/core/ep.h>

#include <ucs/sys/host.h>

/* With the time that it takes to notice a stall, this keeps the pause under a second. */
#define HEARTBEAT (400 * UCS_MSEC)

/* Each of these frames is acknowledged by a bare one. */
static void count_frame(ucp_peer_t *peer, const ucp_frame_t *frame)
{
    peer->failover.contact.bytes += 2 * sizeof(*frame) + ucp_frame_length(frame);
}

static void send_frame(ucp_peer_t *peer, ucp_frame_type_t type, const void *payload, size_t length)
{
    ucp_frame_t frame = ucp_frame(type, 0, length);

    count_frame(peer, &frame);
    ucp_peer_reply(peer, &frame, sizeof(frame), payload);
}

void ucp_contact_send_address(ucp_peer_t *peer)
{
    ucp_contact_t *contact = &peer->failover.contact;
    char packed[UCP_ADDRESS_SIZE_MAX];
    ucp_peer_address_t address;
    ucs_reason_t why;

    if (!peer->wireup.can_move || contact->has_lent ||
        ucs_random_bytes(contact->lent_secret, UCP_SECRET_SIZE, &why) != UCS_OK) {
        return;
    }
    contact->has_lent = true;
    ucp_wireup_own_address(peer->worker, false, &address);
    memcpy(address.identity.secret, contact->lent_secret, UCP_SECRET_SIZE);
    send_frame(peer, UCP_FRAME_ADDRESS, packed, ucp_address_write(&address, packed));
}

void ucp_contact_handle_address(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    ucp_peer_address_t address;

    /* On a memory lane, the peer could also change the payload while it is read. */
    if (!peer->wireup.can_move ||
        !ucp_address_read(payload, ucp_frame_length(&frame->frame), &address) ||
        address.identity.worker_id != peer->wireup.remote_id) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent an address that is not its own");
        return;
    }
    count_frame(peer, &frame->frame);
    if (peer->wireup.remotes == NULL && ucp_wireup_learn_address(peer, &address) == UCS_OK &&
        peer->wireup.remotes != NULL) {
        peer->wireup.has_lent_secret = true;
        ucp_contact_check_way_back(peer);
    }
}

static bool comes_from_listed_address(const ucp_peer_t *peer)
{
    const ucp_path_name_t *lane = &peer->failover.lane;

    for (unsigned i = 0; i < peer->wireup.lanes.count; i++) {
        if (ucp_is_same_remote(lane->device, lane->remote,
                               peer->wireup.lanes.candidates[i].remote_text)) {
            return true;
        }
    }
    return false;
}

/* A peer that comes from an address that it does not list is behind NAT. */
void ucp_contact_check_way_back(ucp_peer_t *peer)
{
    const ucp_peer_wireup_t *wireup = &peer->wireup;
    ucp_contact_t *contact = &peer->failover.contact;

    if (wireup->fails_over && !contact->has_asked_for_watch && wireup->remotes != NULL &&
        wireup->proximity != UCT_PEER_ON_THIS_STACK &&
        !peer->failover.lane.device->transport->needs_sideline &&
        ucp_wireup_make_candidates(peer) && !comes_from_listed_address(peer)) {
        contact->has_asked_for_watch = true;
        send_frame(peer, UCP_FRAME_WATCH, NULL, 0);
    }
}

void ucp_contact_handle_watch(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                              UCS_UNUSED const void *payload)
{
    count_frame(peer, &frame->frame);
    if (peer->wireup.fails_over) {
        ucs_timer_start(&peer->worker->loop, &peer->failover.contact.heartbeat, HEARTBEAT);
    }
}

void ucp_contact_beat(ucs_timer_t *timer)
{
    ucp_peer_t *peer = ucs_container_of(timer, ucp_peer_t, failover.contact.heartbeat);
    uct_conn_t *lane = peer->channel.lane;

    ucs_timer_start(&peer->worker->loop, timer, HEARTBEAT);
    /* Also while a SELECT is open, whose answer may never come. */
    if (lane != NULL && ucp_channel_backlog(&peer->channel) == 0 && lane->ops->delivered(lane)) {
        peer->failover.contact.bytes += 2 * sizeof(ucp_frame_t);
        ucp_channel_queue_ack(&peer->channel, true);
        ucp_peer_activate(peer);
    }
}

/* Without it the peer finds out by dialling. After any other error, a frame may be half written. */
void ucp_contact_say_goodbye(ucp_peer_t *peer)
{
    ucp_frame_t goodbye = ucp_frame(UCP_FRAME_GOODBYE, 0, 0);
    const ucp_channel_t *channel = &peer->channel;

    if (peer->wireup.can_move && peer->conn != NULL && !peer->failover.contact.has_heard_goodbye &&
        ucp_channel_backlog(channel) == 0 &&
        (channel->error == UCS_ERR_CANCELED || channel->error == UCS_ERR_CONNECTION_RESET)) {
        peer->conn->ops->write(peer->conn, &(struct iovec){&goodbye, sizeof(goodbye)}, 1);
    }
}

void ucp_contact_handle_goodbye(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                UCS_UNUSED const void *payload)
{
    peer->failover.contact.has_heard_goodbye = true;
    peer->failover.contact.bytes += sizeof(frame->frame);
    /* The same read may have brought what a flush or close was waiting for. */
    ucp_eps_finish_flushes(peer);
    ucp_peer_lane_failed(peer, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
}
