/* A simulated connection as the library sees it. It takes every liberty that conn.h allows. */
#include "node.h"

#include <uct/base/gather.h>

#include <stdlib.h>

/* The handshake relies on room for its short messages, so writes are cut only after this much. */
#define UNCUT_BYTES (4 * UCS_KIB)

#define READS_PER_POLL 4

/* A dial that has tried this often is not worth waiting for. */
#define HOPELESS_RETRIES 1

/* On the heap, unlike its end, so that a use after the close shows. */
typedef struct lane {
    uct_conn_t conn;
    end_t *end;
    bool is_blocked;
    bool has_asked;
    uint64_t silent_since; /* on the owner's clock; 0 if no answer is owed */
    uint64_t headway;      /* the end's, at that time */
} lane_t;

end_t *lane_end(const uct_conn_t *conn)
{
    return ((const lane_t *)conn)->end;
}

/* TCP has a send buffer. RC has only the credits that its peer gave. */
static size_t write_room(const end_t *end)
{
    if (end->state != END_OPEN || end->error != UCS_OK) {
        return 0;
    }
    return (end->link->is_rdma ? end->window_end : end->acked_bytes + end->link->window) -
           end->written;
}

static size_t cut_somewhere(size_t length)
{
    return length > 1 && one_in(8) ? 1 + random_below(length - 1) : length;
}

static size_t lane_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    size_t total = uct_iov_length(iov, count);
    uct_gather_t source = {.iov = iov};
    end_t *end = lane_end(conn);
    size_t taken = ucs_min(total, write_room(end));

    require(!conn->closed && count <= UCT_IOV_MAX, "a write to %s breaks the rules", end->name);
    if (end->written > UNCUT_BYTES && one_in(2)) {
        taken = cut_somewhere(taken);
    }
    for (size_t left = taken; left > 0;) {
        packet_t *packet =
            wire_queue(end, PACKET_BYTES, cut_somewhere(ucs_min(left, end->link->packet_max)));

        packet->bytes = scratch_take(packet->length);
        uct_gather_copy(&source, packet->bytes, packet->length);
        packet->stream_end = end->written += packet->length;
        left -= packet->length;
    }
    if (taken < total) {
        ((lane_t *)conn)->is_blocked = true;
        if (write_room(end) != 0) {
            node_wake(&nodes[end->side]);
        }
    }
    return taken;
}

static void lane_destroy(uct_conn_t *conn)
{
    end_t *end = lane_end(conn);

    trace(end->side, "%s: closes", end->name);
    world.covered[COVERED_TRANSFERS_CUT] += end->transfers != NULL;
    end->left_unread_at = end->unread != NULL ? world.now : 0;
    wire_close(end);
    end->lane = NULL;
    network.lane_count--;
    free(conn);
}

static bool lane_delivered(uct_conn_t *conn)
{
    const end_t *end = lane_end(conn);

    return end->completed_count == end->queued_count;
}

static uint64_t lane_silence(uct_conn_t *conn, uint64_t now)
{
    lane_t *lane = (lane_t *)conn;

    if (!wire_is_owed_answer(lane->end)) {
        lane->silent_since = 0;
        return 0;
    }
    if (lane->silent_since == 0 || lane->headway != lane->end->headway) {
        lane->silent_since = now;
        lane->headway = lane->end->headway;
    }
    return now - lane->silent_since;
}

static uint64_t lane_stall(uct_conn_t *conn, uint64_t now)
{
    uint64_t silence = lane_silence(conn, now);

    return silence - ucs_min(silence, 2 * lane_end(conn)->link->delay);
}

static void deliver_some(end_t *end)
{
    uct_conn_t *conn = &end->lane->conn;
    const char *bytes = end->unread->bytes + end->unread_offset;
    size_t length = cut_somewhere(end->unread->length - end->unread_offset);
    size_t space = 0;
    void *target;

    if (!end->link->is_rdma && conn->events->landing_space != NULL && !one_in(4)) {
        space = conn->events->landing_space(conn, &target);
    }
    if (space == 0) {
        wire_consume(end, length);
        conn->events->received(conn, bytes, length);
    } else {
        length = ucs_min(length, space);
        memcpy(target, bytes, length);
        wire_consume(end, length);
        conn->events->landed(conn, length);
    }
}

static void lane_drain(uct_conn_t *conn)
{
    end_t *end = lane_end(conn);

    world.covered[COVERED_DRAINS] += end->unread != NULL;
    uct_conn_pin(conn);
    while (end->unread != NULL && !conn->closed) {
        deliver_some(end);
    }
    uct_conn_unpin(conn);
}

static void lane_probe(uct_conn_t *conn)
{
    end_t *end = lane_end(conn);

    if (end->state == END_OPEN && !wire_is_owed_answer(end)) {
        wire_queue(end, PACKET_BARE, 0);
    }
}

static uint64_t lane_limit_idle_silence(uct_conn_t *conn, uint64_t limit)
{
    end_t *end = lane_end(conn);

    end->idle_limit = limit;
    if (end->unacked == NULL) {
        end->timer = 0;
        network.has_work = true;
    }
    return limit;
}

/* The note names the end that is to answer. */
static bool lane_question(uct_conn_t *conn, uct_note_t *question)
{
    lane_t *lane = (lane_t *)conn;
    uintptr_t far = (uintptr_t)lane->end->far;

    if (lane->has_asked || lane->end->state != END_DIALLING) {
        return false;
    }
    lane->has_asked = true;
    memcpy(question, &far, sizeof(far));
    return true;
}

static void lane_answered(uct_conn_t *conn, const uct_note_t *answer)
{
    lane_t *lane = (lane_t *)conn;

    lane->has_asked = answer != NULL;
    if (answer != NULL && lane->end->silent_until != 0) {
        lane->end->silent_until = world.now;
        network.has_work = true;
    }
}

static ucs_status_t lane_transfer(uct_conn_t *conn, const uct_transfer_t *transfer,
                                  UCS_UNUSED ucs_reason_t *why)
{
    return device_start(lane_end(conn), transfer);
}

static ucs_status_t lane_offer(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                               UCS_UNUSED ucs_reason_t *why)
{
    device_register(lane_end(conn), address, length, true, false, true, memory);
    return UCS_OK;
}

static ucs_status_t lane_expose(uct_conn_t *conn, void *address, size_t length, bool readable,
                                bool writable, uct_memory_t *memory, UCS_UNUSED ucs_reason_t *why)
{
    device_register(lane_end(conn), address, length, readable, writable, false, memory);
    return UCS_OK;
}

static ucs_status_t lane_pin(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                             UCS_UNUSED ucs_reason_t *why)
{
    device_register(lane_end(conn), address, length, false, false, false, memory);
    return UCS_OK;
}

static void lane_revoke(uct_conn_t *conn)
{
    lane_end(conn)->stamp = ++conn->revocations;
}

#define STREAM_OPS                                                                                 \
    .write = lane_write, .destroy = lane_destroy, .delivered = lane_delivered,                     \
    .silence = lane_silence, .stall = lane_stall, .drain = lane_drain

#define RDMA_OPS                                                                                   \
    .probe = lane_probe, .transfer = lane_transfer, .offer = lane_offer, .expose = lane_expose,    \
    .pin = lane_pin, .revoke = lane_revoke

static const uct_conn_ops_t tcp_ops = {STREAM_OPS, .limit_idle_silence = lane_limit_idle_silence};
static const uct_conn_ops_t rc_ops = {STREAM_OPS, RDMA_OPS};
static const uct_conn_ops_t aided_rc_ops = {STREAM_OPS, RDMA_OPS, .question = lane_question,
                                            .answered = lane_answered};

uct_conn_t *lane_create(end_t *end)
{
    const link_t *link = end->link;
    const port_t *port = &link->ports[end->side];
    lane_t *lane = calloc(1, sizeof(*lane));

    require(lane != NULL, "out of memory");
    lane->conn = (uct_conn_t){
        .ops = link->is_rdma ? (network.uses_sidelines ? &aided_rc_ops : &rc_ops) : &tcp_ops,
        .caps = {.can_fail_alone = true,
                 .costly_writes = true,
                 .judges_loss = link->judges_loss,
                 .eager_limit = (link->is_rdma ? 32 : 256) * UCS_KIB,
                 .probe_size = port->device->mtu},
        .reached = end->state != END_DIALLING,
        .revocations = end->stamp,
        .domain = link->is_rdma ? port : NULL,
        .device = port->device,
    };
    transports_address_text(link, !end->side, lane->conn.remote);
    if (end->side == network.shut_in_side && !link->is_rdma && lane->conn.reached) {
        lane->conn.remote[0] = 'N'; /* the address of the NAT */
    }
    lane->end = end;
    end->lane = lane;
    network.lane_count++;
    return &lane->conn;
}

/* Returns whether the owner should hear of it. */
static bool follow_dial(lane_t *lane)
{
    uct_conn_t *conn = &lane->conn;
    end_t *end = lane->end;

    if (conn->reached) {
        return false;
    }
    if (end->acked_count != 0) {
        conn->reached = true;
        conn->outlook = UCT_OUTLOOK_UNKNOWN;
        return true;
    }
    if (conn->unaided && end->silent_until > world.now) {
        end->silent_until = world.now;
        network.has_work = true;
    }
    if (conn->outlook == UCT_OUTLOOK_PROMISING && end->retries >= HOPELESS_RETRIES) {
        conn->outlook = UCT_OUTLOOK_HOPELESS;
        return true;
    }
    return false;
}

static void report_failure(lane_t *lane)
{
    const end_t *end = lane->end;
    const end_t *active = nodes[end->side].active;
    ucs_reason_t why;

    trace(end->side, "%s: fails: %s", end->name, end->cause);
    ucs_reason_format(&why, "%s", end->cause);
    if (end->error == UCS_ERR_ENDPOINT_TIMEOUT && !end->link->is_rdma && active != NULL &&
        active->link->is_rdma) {
        network.tether_lost_at[end->side] = world.now;
    }
    lane->conn.refused = end->is_refused;
    lane->conn.may_be_refusal = end->may_be_refusal;
    uct_conn_fail(&lane->conn, end->error, &why);
    require(lane->conn.closed, "%s failed, and %c did not close it", end->name,
            side_name(end->side));
}

unsigned lane_poll(end_t *end)
{
    lane_t *lane = end->lane;
    uct_conn_t *conn = &lane->conn;
    const transfer_t *transfer;
    unsigned count = 0;

    uct_conn_pin(conn);
    if (follow_dial(lane) || (lane->is_blocked && write_room(end) != 0)) {
        lane->is_blocked &= write_room(end) == 0;
        conn->events->writable(conn);
        count++;
    }
    for (; count < READS_PER_POLL && end->unread != NULL && !conn->closed; count++) {
        end->knows_peer_moved |= end->attached_as != 0;
        deliver_some(end);
    }
    for (; !conn->closed && (transfer = device_next_completion(end)) != NULL; count++) {
        conn->events->transferred(conn, transfer->order.tag,
                                  transfer->order.kind == UCT_TRANSFER_READ_OFFER &&
                                      transfer->stamp_read != transfer->order.stamp);
    }
    if (end->error != UCS_OK && end->unread == NULL && !conn->closed) {
        report_failure(lane);
        count++;
    }
    uct_conn_unpin(conn);
    return count;
}
