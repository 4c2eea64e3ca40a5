/* The side whose memory is read. It answers each question as it comes, and decides nothing. */
#include "internal.h"

#include <ucp/rma/region.h>

#include <ucs/sys/time.h>

/* Buffers that are open to the device of one rail. Further ones go as frames. */
#define LOANS_MAX 256

/* A peer that keeps to its window never gets near this. */
#define BACKLOG_MAX (UCP_TRACK_BYTES_MAX + UCS_MIB)

#define INVITE_INTERVAL (250 * UCS_MSEC)

typedef struct ucp_served_rail {
    ucp_rail_t rail;
    uint64_t number;
    ucp_loan_list_t loans;
    unsigned loan_count;
} ucp_served_rail_t;

typedef struct ucp_server {
    ucp_channel_group_t group;
    unsigned open_count;
    bool has_spread; /* two rails have been open at once */
    ucp_served_rail_t rails[UCS_RAILS_MAX];
} ucp_server_t;

static char filler[UCP_PIECE_PROBE]; /* never written */

static void end_loan(ucp_served_rail_t *served, ucp_loan_t *loan)
{
    served->loan_count--;
    ucp_loan_end(served->rail.channel.peer, &served->loans, loan);
}

/* It is the other end that warns of it, and dials again. */
static void lose_rail(ucp_rail_t *rail, ucs_status_t status, const char *why)
{
    ucp_served_rail_t *served = (ucp_served_rail_t *)rail;

    if (served->loan_count != 0) {
        rail->conn->ops->revoke(rail->conn);
    }
    ucp_rail_close(rail, status, why);
    ucp_rail_unreserve();
    while (served->loan_count != 0) {
        end_loan(served, TAILQ_FIRST(&served->loans));
    }
    rail->channel.peer->rails.server->open_count--;
}

/*
 * A plain close may let the device serve reads a little longer. Not from the rail's own events
 * while it has loans.
 */
static void close_rail(ucp_served_rail_t *served, ucs_status_t status, const char *why)
{
    uct_conn_t *conn = served->rail.conn;

    if (conn == NULL) {
        return;
    }
    if (served->loan_count != 0 && conn->ops->drain != NULL) {
        served->rail.is_deaf = true;
        conn->ops->drain(conn);
    }
    lose_rail(&served->rail, status, why);
}

/* For when the close itself may not reach the peer. */
static void evict(ucp_served_rail_t *served, ucs_status_t status, const char *why)
{
    close_rail(served, status, why);
    ucp_peer_reply_id(served->rail.channel.peer, UCP_FRAME_RAIL_EVICTED, served->number);
}

static ucp_server_t *server_for(ucp_peer_t *peer)
{
    ucp_server_t **server = &peer->rails.server;

    if (*server == NULL && (*server = calloc(1, sizeof(**server))) != NULL) {
        ucp_rail_init_group(&(*server)->group, peer->worker);
    }
    return *server;
}

bool ucp_rails_accept(ucp_peer_t *peer, uct_conn_t *conn, uint64_t number)
{
    unsigned index = number % UCS_RAILS_MAX;
    unsigned allowed = peer->worker->context->settings.max_rails;
    ucp_served_rail_t *served;
    ucp_server_t *server;

    if (allowed < 2 || index >= allowed || !conn->caps.can_fail_alone ||
        (server = server_for(peer)) == NULL || number <= server->rails[index].number) {
        return false;
    }
    served = &server->rails[index];
    close_rail(served, UCS_OK, "the peer has replaced it");
    if (!ucp_rail_reserve()) {
        return false;
    }

    *served = (ucp_served_rail_t){.rail = {.is_served = true, .lost = lose_rail}, .number = number};
    TAILQ_INIT(&served->loans);
    ucp_rail_open(&served->rail, &server->group, peer, conn);
    ucp_rail_enter_path(&served->rail);
    server->has_spread |= ++server->open_count >= 2;
    /* Any frame tells the peer that it is admitted. */
    ucp_channel_queue_ack(&served->rail.channel, false);
    ucp_rail_flush(&served->rail);
    return true;
}

/* A dead link does not carry the peer's hanging up. */
void ucp_rails_handle_dropped(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                              UCS_UNUSED const void *payload)
{
    ucp_server_t *server = peer->rails.server;
    unsigned index = frame->named.id % UCS_RAILS_MAX;

    if (server != NULL && server->rails[index].number == frame->named.id) {
        close_rail(&server->rails[index], UCS_OK, "the peer has given it up");
    }
}

/* Where only large packets are lost, the peer's questions and their acknowledgements still pass. */
void ucp_serve_handle_ping(ucp_peer_t *peer, UCS_UNUSED const ucp_any_frame_t *frame,
                           UCS_UNUSED const void *payload)
{
    ucp_served_rail_t *served = (ucp_served_rail_t *)peer->rails.speaking;
    uct_conn_t *conn = peer->rails.speaking->conn;

    if (peer->rails.speaking->is_served && !conn->caps.judges_loss && served->loan_count == 0 &&
        uct_conn_stall(conn, ucp_rails_now(peer)) >= UCP_STALL_MAX) {
        evict(served, UCS_ERR_ENDPOINT_TIMEOUT, "its pieces do not get through");
    }
}

bool ucp_rails_would_be_pulled(ucp_peer_t *peer)
{
    ucp_frame_t invite = ucp_frame(UCP_FRAME_RAIL_INVITE, 0, 0);
    ucp_peer_rails_t *rails = &peer->rails;
    uint64_t now;

    if (ucp_rails_plan(peer) < 2) {
        return false;
    }
    /* The first put may be the only one, and huge. */
    if (!rails->has_put ||
        (rails->server != NULL && rails->server->has_spread && rails->server->open_count != 0)) {
        return true;
    }
    now = ucp_rails_now(peer);
    if (now - rails->invited_at >= INVITE_INTERVAL) {
        rails->invited_at = now;
        ucp_peer_reply(peer, &invite, sizeof(invite), NULL);
    }
    return false;
}

/* NULL if it has ended, or is not one that may be read in pieces. */
static ucp_request_t *find_lender(const ucp_peer_t *peer, uint64_t id)
{
    ucp_request_t *request = ucp_request_find(peer, id);

    if (request == NULL || !ucp_request_may_be_pulled(request) ||
        !ucp_data_is_contiguous(&request->data)) {
        return NULL;
    }
    request->flags |= UCP_REQUEST_STRIPED;
    return request;
}

static ucs_status_t find_region(ucp_peer_t *peer, const ucp_source_t *source, ucp_region_t **region)
{
    /* GPU memory is pulled over the channel alone. */
    *region = ucp_region_find(peer->worker, source->id);
    return *region != NULL && (*region)->home == NULL
               ? ucp_window_check(&(*region)->window, source->address, source->length,
                                  UCP_RIGHT_READ)
               : UCS_ERR_INVALID_ADDR;
}

static bool fits(const ucp_piece_ask_frame_t *ask, uint64_t length)
{
    return ask->length <= length && ask->offset <= length - ask->length;
}

/* These return UCS_ERR_INVALID_PARAM for a question that no honest peer asks. */

static ucs_status_t lend_piece(ucp_peer_t *peer, ucp_channel_t *channel,
                               const ucp_piece_ask_frame_t *ask, ucp_frame_t *header)
{
    ucp_request_t *request = find_lender(peer, ask->source.id);

    if (request == NULL) {
        return UCS_ERR_CANCELED;
    }
    if (!fits(ask, request->data.length)) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (channel == &peer->channel) {
        request->flags |= UCP_REQUEST_LENT;
    }
    ucp_channel_lend(channel, header, sizeof(*header), request->data.bytes + ask->offset, request,
                     false);
    return UCS_OK;
}

static ucs_status_t copy_piece(ucp_peer_t *peer, ucp_channel_t *channel,
                               const ucp_piece_ask_frame_t *ask, ucp_frame_t *header)
{
    ucp_region_t *region;
    ucs_status_t status = find_region(peer, &ask->source, &region);

    if (!fits(ask, ask->source.length)) {
        return UCS_ERR_INVALID_PARAM;
    }
    /* The bytes are read now, so no unmapping can affect them. */
    if (status == UCS_OK) {
        ucp_channel_send(channel, header, sizeof(*header),
                         (const char *)(uintptr_t)ask->source.address + ask->offset);
    }
    return status;
}

static ucs_status_t send_piece(ucp_peer_t *peer, ucp_channel_t *channel,
                               const ucp_piece_ask_frame_t *ask)
{
    ucp_frame_t header = ucp_frame(UCP_FRAME_PIECE, 0, ask->length);

    if (ask->length == 0 || ask->length > UCP_PIECE_MAX) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (ask->source.kind == UCP_SOURCE_REQUEST) {
        return lend_piece(peer, channel, ask, &header);
    }
    if (ask->source.kind == UCP_SOURCE_REGION) {
        return copy_piece(peer, channel, ask, &header);
    }
    if (ask->source.kind != UCP_SOURCE_FILLER || !fits(ask, sizeof(filler))) {
        return UCS_ERR_INVALID_PARAM;
    }
    ucp_channel_lend(channel, &header, sizeof(header), filler, filler, false);
    return UCS_OK;
}

/* Breaks the peer if not. */
static bool may_answer_on(ucp_peer_t *peer, const ucp_rail_t *rail)
{
    if (!rail->is_served) {
        ucp_rails_handle_stray(peer, NULL, NULL);
    } else if (ucp_channel_backlog(&rail->channel) > BACKLOG_MAX) {
        ucp_peer_break(peer, UCS_ERR_EXCEEDS_LIMIT,
                       "the peer asked for over %zu MiB on one rail without reading them",
                       BACKLOG_MAX / UCS_MIB);
    }
    return peer->channel.error == UCS_OK;
}

void ucp_piece_handle_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                          UCS_UNUSED const void *payload)
{
    ucp_rail_t *rail = peer->rails.speaking;
    ucp_channel_t *channel = rail != NULL ? &rail->channel : &peer->channel;
    ucp_reply_frame_t refusal = {
        .frame = ucp_frame(UCP_FRAME_PIECE_REFUSED, 0, 0),
        .length = (uint32_t)frame->piece_ask.length,
    };

    if (rail == NULL) {
        ucp_peer_activate(peer);
    } else if (!may_answer_on(peer, rail)) {
        return;
    }
    refusal.status = send_piece(peer, channel, &frame->piece_ask);
    if (refusal.status == UCS_ERR_INVALID_PARAM) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer asked for an impossible piece");
    } else if (refusal.status != UCS_OK) {
        ucp_channel_queue(channel, &refusal.frame, sizeof(refusal), NULL);
    }
}

static void open_buffer(ucp_served_rail_t *served, uint64_t id, ucp_source_key_frame_t *answer)
{
    const ucp_request_t *request = find_lender(served->rail.channel.peer, id);
    uct_conn_t *conn = served->rail.conn;
    const ucp_loan_t *loan;

    if (request == NULL || request->data.length == 0 || served->loan_count == LOANS_MAX) {
        return;
    }
    loan = ucp_loan_find(&served->loans, id);
    if (loan == NULL && (loan = ucp_loan_open(request, conn, &served->loans)) != NULL) {
        served->loan_count++;
    }
    if (loan != NULL) {
        answer->address = (uintptr_t)request->data.bytes;
        answer->key = loan->memory.key;
        answer->stamp = conn->revocations;
    }
}

static void open_region(ucp_rail_t *rail, const ucp_source_t *source,
                        ucp_source_key_frame_t *answer)
{
    ucp_peer_t *peer = rail->channel.peer;
    ucp_region_t *region;
    uct_memory_t memory;
    ucs_reason_t why;

    if (source->length == 0 || find_region(peer, source, &region) != UCS_OK) {
        return;
    }
    if (ucp_region_expose(region, NULL, rail->conn, &memory, &why) != UCS_OK) {
        ucp_direct_warn_of_copying(peer->worker, rail->conn, &why);
        return;
    }
    answer->address = source->address;
    answer->key = memory.key;
}

/* Without a key the pieces are asked for as frames, which are served or refused one by one. */
void ucp_serve_handle_key_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                              UCS_UNUSED const void *payload)
{
    const ucp_source_t *source = &frame->source_ask.source;
    ucp_rail_t *rail = peer->rails.speaking;
    ucp_source_key_frame_t answer = {
        .frame = ucp_frame(UCP_FRAME_SOURCE_KEY, 0, 0),
        .haul = frame->source_ask.haul,
    };

    if (!may_answer_on(peer, rail)) {
        return;
    }
    if (rail->conn->ops->offer != NULL && source->kind == UCP_SOURCE_REQUEST) {
        open_buffer((ucp_served_rail_t *)rail, source->id, &answer);
    } else if (rail->conn->ops->expose != NULL && source->kind == UCP_SOURCE_REGION) {
        open_region(rail, source, &answer);
    }
    ucp_channel_queue(&rail->channel, &answer.frame, sizeof(answer), NULL);
}

void ucp_rails_close_loans(ucp_peer_t *peer, uint64_t id)
{
    ucp_server_t *server = peer->rails.server;

    for (unsigned i = 0; server != NULL && i < UCS_RAILS_MAX; i++) {
        ucp_loan_t *loan = ucp_loan_find(&server->rails[i].loans, id);

        if (loan != NULL) {
            end_loan(&server->rails[i], loan);
        }
    }
}

void ucp_serve_withdraw(const ucp_request_t *request)
{
    ucp_server_t *server = request->peer->rails.server;

    for (unsigned i = 0; server != NULL && i < UCS_RAILS_MAX; i++) {
        ucp_served_rail_t *served = &server->rails[i];

        if (served->rail.conn == NULL) {
            continue;
        }
        if (ucp_loan_find(&served->loans, request->id) != NULL) {
            /* A void read has landed all the same. A receive then fails, but a region keeps it. */
            if (request->kind == UCP_REQUEST_PUT) {
                evict(served, UCS_OK, "a put that it was reading has ended");
                continue;
            }
            served->rail.conn->ops->revoke(served->rail.conn);
        }
        ucp_channel_recall(&served->rail.channel, request);
        if (served->rail.channel.error != UCS_OK) {
            evict(served, UCS_OK, served->rail.channel.error_text);
        }
    }
}

void ucp_serve_note_outage(ucp_peer_t *peer, const uct_device_t *device)
{
    ucp_server_t *server = peer->rails.server;

    for (unsigned i = 0; server != NULL && i < UCS_RAILS_MAX; i++) {
        const uct_conn_t *conn = server->rails[i].rail.conn;

        if (conn != NULL && conn->device == device) {
            close_rail(&server->rails[i], UCS_ERR_UNREACHABLE, device->outage);
        }
    }
}

void ucp_serve_follow_lane(ucp_peer_t *peer)
{
    ucp_server_t *server = peer->rails.server;

    for (unsigned i = 0; server != NULL && i < UCS_RAILS_MAX; i++) {
        const uct_conn_t *conn = server->rails[i].rail.conn;

        if (conn != NULL && !ucp_rail_suits_lane(peer, conn->device)) {
            close_rail(&server->rails[i], UCS_OK, UCP_RAIL_OTHER_KIND);
        }
    }
}

void ucp_serve_close(ucp_peer_t *peer)
{
    ucp_server_t *server = peer->rails.server;

    for (unsigned i = 0; server != NULL && i < UCS_RAILS_MAX; i++) {
        close_rail(&server->rails[i], UCS_OK, "the peer has ended");
    }
    free(server);
    peer->rails.server = NULL;
}
