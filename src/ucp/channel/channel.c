#include "channel.h"

/* A short backlog keeps a small frame from waiting behind bulk; a costly write wants more. */
#define BACKLOG_MAX        (256 * UCS_KIB)
#define BACKLOG_MAX_COSTLY UCS_MIB

void ucp_channel_init(ucp_channel_t *channel, ucp_channel_group_t *group, struct ucp_peer *peer)
{
    *channel = (ucp_channel_t){.peer = peer, .group = group, .backlog_max = BACKLOG_MAX};
}

void ucp_channel_cleanup(ucp_channel_t *channel)
{
    ucp_channel_break(channel, UCS_ERR_CANCELED, "the channel is closed");
    ucp_channel_drop_queue(channel);
    ucp_channel_drop_partial(channel);
}

void ucp_channel_break(ucp_channel_t *channel, ucs_status_t status, const char *text)
{
    if (channel->error == UCS_OK) {
        channel->error = status;
        channel->error_text = text;
        channel->lane = NULL;
        channel->backlog_max = 0;
        channel->inline_size = 0;
    }
}

void ucp_channel_attach(ucp_channel_t *channel, uct_conn_t *lane, uint64_t own_resume,
                        uint64_t peer_resume)
{
    channel->replay_end = ucs_max(channel->replay_end, channel->written);
    if (own_resume != ucp_channel_resume_point(channel, own_resume) ||
        own_resume > channel->replay_end || peer_resume > channel->received) {
        ucp_channel_break(channel, UCS_ERR_CONNECTION_RESET,
                          "the peer asked to resume at a point that cannot be replayed");
    }
    if (channel->error != UCS_OK) {
        return;
    }

    channel->lane = lane;
    channel->duplicates = channel->received - peer_resume;
    channel->retains = lane->caps.can_fail_alone;
    channel->backlog_max = lane->caps.costly_writes ? BACKLOG_MAX_COSTLY : BACKLOG_MAX;
    channel->inline_size =
        lane->ops->commit != NULL ? ucs_min(lane->caps.inline_size, UCS_COPY_SHORT_MAX) : 0;
    /* Not `acked`: that means "applied", and must not overtake a refusal that is yet to be
     * replayed. */
    ucp_channel_release(channel, own_resume);
    ucp_channel_rewind(channel, own_resume);
}

void ucp_channel_detach(ucp_channel_t *channel)
{
    channel->lane = NULL;
    channel->inline_size = 0;
}

void ucp_channel_queue_ack(ucp_channel_t *channel, bool ask)
{
    ucp_frame_t frame = ucp_ack_frame(ask);

    ucp_channel_queue(channel, &frame, sizeof(frame), NULL);
}
