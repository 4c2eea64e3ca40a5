/* A rail's connection, at either end. It borrows the channel's framing, but keeps nothing sent. */
#include "internal.h"

#include <ucs/debug/log.h>

#include <sys/resource.h>

/* Rails are a luxury: in one process, at most so many, and this fraction of its descriptors. */
#define RAILS_MAX        1024
#define DESCRIPTOR_SHARE 8

static atomic_size_t rail_count;
static atomic_bool warned_of_limit;

void ucp_rails_handle_stray(ucp_peer_t *peer, UCS_UNUSED const ucp_any_frame_t *frame,
                            UCS_UNUSED const void *payload)
{
    ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent a frame on the wrong connection");
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverride-init"
static const ucp_frame_handler_t handlers[UCP_FRAME_TYPE_COUNT] = {
    [0 ... UCP_FRAME_TYPE_COUNT - 1] = {sizeof(ucp_frame_t), .handle = ucp_rails_handle_stray},
    [UCP_FRAME_ACK] = {sizeof(ucp_frame_t), .handle = ucp_serve_handle_ping},
    [UCP_FRAME_PIECE_ASK] = {sizeof(ucp_piece_ask_frame_t), .handle = ucp_piece_handle_ask},
    [UCP_FRAME_PIECE] = {sizeof(ucp_frame_t), UCP_PIECE_MAX, .handle = ucp_piece_handle,
                         .begin = ucp_piece_begin, .place = ucp_piece_place, .end = ucp_piece_end},
    [UCP_FRAME_PIECE_REFUSED] = {sizeof(ucp_reply_frame_t), .handle = ucp_piece_handle_refused},
    [UCP_FRAME_SOURCE_ASK] = {sizeof(ucp_source_ask_frame_t), .handle = ucp_serve_handle_key_ask},
    [UCP_FRAME_SOURCE_KEY] = {sizeof(ucp_source_key_frame_t), .handle = ucp_read_handle_key},
};
#pragma GCC diagnostic pop

/* No payload is lent as the last of its lender, so none is ever `returned`. */
void ucp_rail_init_group(ucp_channel_group_t *group, ucp_worker_t *worker)
{
    *group = (ucp_channel_group_t){.handlers = handlers, .buffers = &worker->buffers};
}

bool ucp_rail_reserve(void)
{
    struct rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};
    size_t limit;

    getrlimit(RLIMIT_NOFILE, &descriptors);
    limit = ucs_min(descriptors.rlim_cur / DESCRIPTOR_SHARE, RAILS_MAX);
    if (atomic_fetch_add(&rail_count, 1) < limit) {
        return true;
    }
    ucp_rail_unreserve();
    if (!atomic_exchange(&warned_of_limit, true)) {
        ucs_warn("this process has its %zu rails (see ulimit -n); large transfers with further "
                 "peers use one link",
                 limit);
    }
    return false;
}

void ucp_rail_unreserve(void)
{
    atomic_fetch_sub(&rail_count, 1);
}

bool ucp_rail_suits_lane(const ucp_peer_t *peer, const uct_device_t *device)
{
    return uct_transport_pairs_with(peer->conn->device->transport, device->transport->lane);
}

void ucp_rail_count(const ucp_rail_t *rail, uint64_t out, uint64_t in)
{
    rail->channel.peer->rails.bytes_out += out;
    rail->channel.peer->rails.bytes_in += in;
    if (rail->path != NULL) {
        rail->path->bytes_sent += out;
        rail->path->bytes_received += in;
    }
}

static void count_bytes(ucp_rail_t *rail)
{
    ucp_rail_count(rail, rail->channel.written - rail->counted_out,
                   rail->channel.received - rail->counted_in);
    rail->counted_out = rail->channel.written;
    rail->counted_in = rail->channel.received;
}

void ucp_rail_flush(ucp_rail_t *rail)
{
    ucp_channel_t *channel = &rail->channel;

    ucp_channel_pump(channel);
    count_bytes(rail);
    if (channel->error == UCS_OK) {
        return;
    }
    if (channel->error != UCS_ERR_NO_MEMORY) {
        ucp_peer_break(channel->peer, channel->error, "on a rail, %s", channel->error_text);
    }
    rail->lost(rail, channel->error, channel->error_text);
}

/* Returns false if the rail or its peer is past hearing anything. */
static bool begin_event(ucp_rail_t *rail)
{
    ucp_peer_t *peer = rail->channel.peer;

    if (peer->channel.error != UCS_OK || rail->is_deaf) {
        return false;
    }
    peer->rails.speaking = rail;
    return true;
}

static void end_event(ucp_rail_t *rail)
{
    rail->channel.peer->rails.speaking = NULL;
    if (rail->conn == NULL) {
        ucp_channel_cleanup(&rail->channel);
        return;
    }
    if (rail->heard != NULL) {
        rail->heard(rail);
    }
    ucp_rail_flush(rail);
}

static void rail_received(uct_conn_t *conn, const void *data, size_t length)
{
    ucp_rail_t *rail = conn->owner;

    if (begin_event(rail)) {
        ucp_channel_receive(&rail->channel, data, length);
        end_event(rail);
    }
}

static size_t rail_landing_space(uct_conn_t *conn, void **target)
{
    ucp_rail_t *rail = conn->owner;
    size_t space = 0;

    if (begin_event(rail)) {
        space = ucp_channel_landing_space(&rail->channel, target);
        rail->channel.peer->rails.speaking = NULL;
    }
    return space;
}

static void rail_landed(uct_conn_t *conn, size_t length)
{
    ucp_rail_t *rail = conn->owner;

    if (begin_event(rail)) {
        ucp_channel_landed(&rail->channel, length);
        end_event(rail);
    }
}

static void rail_writable(uct_conn_t *conn)
{
    ucp_rail_flush(conn->owner);
}

static void rail_failed(uct_conn_t *conn, ucs_status_t status, const ucs_reason_t *why)
{
    ucp_rail_t *rail = conn->owner;

    rail->lost(rail, status, why->text);
}

static const uct_conn_events_t rail_events = {
    .received = rail_received,
    .landing_space = rail_landing_space,
    .landed = rail_landed,
    .writable = rail_writable,
    .transferred = ucp_read_done,
    .failed = rail_failed,
};

void ucp_rail_open(ucp_rail_t *rail, ucp_channel_group_t *group, ucp_peer_t *peer, uct_conn_t *conn)
{
    rail->conn = conn;
    rail->path = NULL;
    rail->counted_out = rail->counted_in = 0;
    conn->owner = rail;
    conn->events = &rail_events;
    ucp_channel_init(&rail->channel, group, peer);
    ucp_channel_attach(&rail->channel, conn, 0, 0);
    rail->channel.retains = false;
}

static void raise_event(const ucp_rail_t *rail, laneway_event_type_t type, const char *why)
{
    ucp_event_t event = {.type = type, .lane = ucp_path_name_of(rail->conn)};

    ucp_event_raise(rail->channel.peer, &event, why);
}

/* The user is told of paths, each of which may have a rail in either direction, and the lane. */
void ucp_rail_enter_path(ucp_rail_t *rail)
{
    ucp_peer_t *peer = rail->channel.peer;
    ucp_path_t *path = ucp_path_find(peer, rail->conn->device, rail->conn->remote);

    rail->joined_lane = path == peer->failover.path;
    rail->path = path != NULL && (path->rails != 0 || rail->joined_lane)
                     ? path
                     : ucp_path_use(peer, rail->conn);
    if (rail->path != NULL && rail->path->rails++ == 0) {
        raise_event(rail, LANEWAY_EVENT_RAIL_UP, "proven for large transfers");
    }
}

static void leave_path(const ucp_rail_t *rail, ucs_status_t status, const char *why)
{
    const ucp_peer_t *peer = rail->channel.peer;
    ucp_path_t *path = rail->path;

    if (path == NULL || --path->rails != 0 || peer->channel.error != UCS_OK) {
        return;
    }
    /* The lane counts its own failure. */
    path->failures +=
        ucp_rail_is_fault(status) && !rail->joined_lane && path != peer->failover.path;
    raise_event(rail, LANEWAY_EVENT_RAIL_DOWN, why);
}

void ucp_rail_close(ucp_rail_t *rail, ucs_status_t status, const char *why)
{
    if (rail->conn == NULL) {
        return;
    }
    count_bytes(rail);
    leave_path(rail, status, why);
    uct_conn_close(rail->conn);
    rail->conn = NULL;
    ucp_channel_break(&rail->channel, UCS_ERR_CANCELED, "the rail is closed");
    /* Otherwise the channel is still at work, further up the stack. */
    if (rail->channel.peer->rails.speaking != rail) {
        ucp_channel_cleanup(&rail->channel);
    }
}
