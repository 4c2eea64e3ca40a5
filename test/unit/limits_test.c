/* The limits of docs/limits.md that no other case reaches. */
#include "c_case.h"

#include <ucp/core/peer.h>

#include <string.h>

#define UNMADE_EPS    1024
#define REPLY_BACKLOG (256 * UCS_MIB)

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
