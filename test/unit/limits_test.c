/* The limits of docs/limits.md that no other case reaches. */
#include "c_case.h"

#include <ucp/core/ep.h>

#include <string.h>

#define MOVES_AT_ONCE  64
#define MOVES_A_SECOND 10
#define UNMADE_EPS     1024
#define REPLY_BACKLOG  (256 * UCS_MIB)

CASE(Limits, APeerThatNeverReadsItsRepliesIsEnded)
{
    static const char payload[UCP_FRAME_PAYLOAD_MAX];
    ucs_buffers_t buffers = {0};
    ucp_channel_group_t group = {.handlers = ucp_frame_handlers, .buffers = &buffers};
    ucp_channel_t channel;

    ucp_channel_init(&channel, &group, NULL);
    while (channel.error == UCS_OK) {
        ucp_reply_frame_t reply = {.frame = ucp_frame(UCP_FRAME_RMA_REPLY, 0, sizeof(payload))};

        REQUIRE(channel.queued <= REPLY_BACKLOG + 2 * sizeof(payload));
        ucp_channel_queue(&channel, &reply.frame, sizeof(reply), payload);
    }
    REQUIRE_EQ(channel.error, UCS_ERR_EXCEEDS_LIMIT);
    REQUIRE(channel.queued >= REPLY_BACKLOG);
    ucp_channel_cleanup(&channel);
    REQUIRE_EQ(buffers.used_bytes, 0);
    ucs_buffers_cleanup(&buffers);
}

static ucp_ep_h connect_to(ucp_worker_h from, ucp_worker_h to)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_address_t *address;
    size_t length;
    ucp_ep_h ep;

    REQUIRE_EQ(ucp_worker_get_address(to, &address, &length), UCS_OK);
    params.address = address;
    REQUIRE_EQ(ucp_ep_create(from, &params, &ep), UCS_OK);
    ucp_worker_release_address(to, address);
    return ep;
}

/* The receiver's service thread takes it in. */
static ucs_status_t stream_on_new_ep(ucp_worker_h from, ucp_worker_h to, bool waits)
{
    const ucp_request_param_t none = {0};
    ucp_ep_h ep = connect_to(from, to);
    ucs_status_t status = ucp_worker_await(from, ucp_stream_send_nbx(ep, "x", 1, &none));

    return waits ? ucp_worker_await(from, ucp_tag_send_sync_nbx(ep, NULL, 0, 0, &none)) : status;
}

CASE(Limits, APeerThatStreamsToTooManyUnmadeEndpointsIsEnded)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_STREAM | UCP_FEATURE_TAG};
    ucp_worker_h sender, receiver;
    ucp_context_h context;
    char cause[256];
    ucp_ep_h back;

    REQUIRE_EQ(ucp_init(&params, NULL, &context), UCS_OK);
    REQUIRE_EQ(ucp_worker_create(context, &(ucp_worker_params_t){0}, &sender), UCS_OK);
    REQUIRE_EQ(ucp_worker_create(context, &(ucp_worker_params_t){0}, &receiver), UCS_OK);
    back = connect_to(receiver, sender);
    ucp_request_free(ucp_tag_recv_nbx(receiver, NULL, 0, 0, 0, &(ucp_request_param_t){0}));

    /* The first has its partner. */
    for (unsigned i = 0; i <= UNMADE_EPS; i++) {
        REQUIRE_EQ(stream_on_new_ep(sender, receiver, i == UNMADE_EPS), UCS_OK);
    }
    REQUIRE_EQ(stream_on_new_ep(sender, receiver, true), UCS_ERR_CONNECTION_RESET);
    REQUIRE_EQ(laneway_ep_error(back, cause, sizeof(cause)), UCS_ERR_EXCEEDS_LIMIT);
    REQUIRE(strstr(cause, "more than 1024 endpoints") != NULL);
    ucp_cleanup(context);
}

static ucp_context_h open_workers(ucp_worker_h *workers, unsigned count)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_config_t *config;

    REQUIRE_EQ(ucp_config_read(NULL, NULL, &config), UCS_OK);
    REQUIRE_EQ(ucp_config_modify(config, "TLS", "tcp"), UCS_OK);
    REQUIRE_EQ(ucp_init(&params, config, &context), UCS_OK);
    ucp_config_release(config);
    for (unsigned i = 0; i < count; i++) {
        REQUIRE_EQ(ucp_worker_create(context, &(ucp_worker_params_t){0}, &workers[i]), UCS_OK);
    }
    return context;
}

static ucs_status_t flush(ucp_ep_h ep)
{
    return ucp_worker_await(ep->worker, ucp_ep_flush_nbx(ep, &(ucp_request_param_t){0}));
}

static void add_to_peer_count(ucp_worker_h worker, ssize_t count)
{
    REQUIRE(ucp_worker_enter(worker));
    worker->peer_count += count;
    ucp_worker_leave(worker);
}

CASE(Limits, ACallerPastTheLastPeerIsTurnedAway)
{
    ucp_worker_h workers[3];
    ucp_context_h context = open_workers(workers, 3);

    add_to_peer_count(workers[0], UCP_PEERS_MAX - 1);
    REQUIRE_EQ(flush(connect_to(workers[1], workers[0])), UCS_OK);
    REQUIRE_EQ(flush(connect_to(workers[2], workers[0])), UCS_ERR_UNREACHABLE);
    add_to_peer_count(workers[0], -1);
    REQUIRE_EQ(flush(connect_to(workers[2], workers[0])), UCS_OK);
    ucp_cleanup(context);
}

CASE(Limits, ACallerThatHasAnUnusedEndpointHereIsNoNewPeer)
{
    ucp_worker_h workers[2];
    ucp_context_h context = open_workers(workers, 2);

    connect_to(workers[0], workers[1]);
    add_to_peer_count(workers[0], UCP_PEERS_MAX);
    REQUIRE_EQ(flush(connect_to(workers[1], workers[0])), UCS_OK);
    ucp_cleanup(context);
}

CASE(Limits, APeerThatKeepsMovingIsDeclined)
{
    ucp_worker_h workers[2];
    ucp_context_h context = open_workers(workers, 2);
    ucp_ep_h ep = connect_to(workers[0], workers[1]);
    ucp_greeting_t select, accept;
    unsigned accepted = 0;
    uint64_t start;

    REQUIRE_EQ(flush(ep), UCS_OK);
    REQUIRE(ucp_worker_enter(workers[0]));
    select = (ucp_greeting_t){.incarnation = ep->peer->wireup.remote_incarnation,
                              .epoch = ep->peer->wireup.order.epoch + 1};
    start = ucs_time_now();
    for (unsigned i = 0; i < 100 * MOVES_AT_ONCE; i++) {
        accepted += ucp_wireup_judge_select(ep->peer, &select, &accept);
    }
    REQUIRE(accepted >= MOVES_AT_ONCE);
    REQUIRE(accepted <= MOVES_AT_ONCE + 1 + (ucs_time_now() - start) * MOVES_A_SECOND / UCS_SEC);
    ucp_worker_leave(workers[0]);
    ucp_cleanup(context);
}
