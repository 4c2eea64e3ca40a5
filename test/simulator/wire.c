/*
 * A reliable connection, as TCP in a kernel or RC in an adapter keeps one: numbered packets, a
 * window, and a timer that sends everything again.
 *
 * They differ in how they end. TCP sends what it holds for long after a close, and answers for a
 * dead connection with a reset. RC stops at once, is silent when dead, and may give up by itself.
 */
#include "faults.h"
#include "node.h"

#define TCP_CONNECT_RETRY  UCS_SEC /* doubled each time, like TCP's other retries */
#define TCP_DOUBLINGS_MAX  6
#define TCP_ORPHAN_RETRIES 8
#define KEEPALIVE_PROBES   3 /* in the second half of the limit */

#define RC_CONNECT_RETRY   (250 * UCS_MSEC)
#define RC_RETRIES         7
#define RC_GOODBYE_RETRIES 2

static void tell_owner(const end_t *end)
{
    node_wake(&nodes[end->side]);
}

packet_t *wire_queue(end_t *end, packet_kind_t kind, size_t length)
{
    packet_t *packet = scratch_take(sizeof(*packet));

    *packet = (packet_t){.kind = kind, .number = end->queued_count++, .length = length};
    if (end->unacked == NULL) {
        end->unacked = packet;
        end->timer = 0;
        end->retries = 0;
    } else {
        end->newest->next = packet;
    }
    end->newest = packet;
    if (end->unsent == NULL) {
        end->unsent = packet;
    }
    network.has_work = true;
    return packet;
}

static void stop(end_t *end)
{
    end->state = END_DEAD;
    end->timer = 0;
}

static void note_error(end_t *end, ucs_status_t status, const char *cause)
{
    if (end->error == UCS_OK) {
        end->error = status;
        end->cause = cause;
        end->failed_at = world.now;
        tell_owner(end);
    }
}

void wire_fail(end_t *end, ucs_status_t status, const char *cause)
{
    if (end->state == END_UNBORN || end->state == END_DEAD) {
        return;
    }
    note_error(end, end->state == END_DIALLING ? UCS_ERR_UNREACHABLE : status, cause);
    stop(end);
}

static void reset(end_t *end)
{
    stop(end);
    network_send(end, FLIGHT_RESET, NULL);
}

void wire_close(end_t *end)
{
    bool has_unread = end->unread != NULL;

    end->awaits_accept = false;
    end->unread = NULL;
    if (end->state == END_CLOSING) {
        return;
    }
    if (end->state != END_OPEN || end->transfers != NULL) {
        stop(end);
    } else if (has_unread && !end->link->is_rdma) {
        reset(end);
    } else {
        end->state = END_CLOSING;
        wire_queue(end, PACKET_GOODBYE, 0);
    }
}

static bool awaits_replies(const end_t *end)
{
    const transfer_t *transfer = end->transfers;

    while (transfer != NULL &&
           (transfer->order.kind == UCT_TRANSFER_WRITE || transfer->has_all_replies)) {
        transfer = transfer->next;
    }
    return transfer != NULL;
}

bool wire_is_owed_answer(const end_t *end)
{
    if (end->link->is_rdma) {
        return end->queued_count > end->completed_count ||
               (end->is_wedged ? end->transfers != NULL : awaits_replies(end));
    }
    return end->sent_count > end->acked_count || end->retries >= 2;
}

static bool is_idle(const end_t *end)
{
    return end->unacked == NULL && !awaits_replies(end);
}

static void start_timer(end_t *end)
{
    const link_t *link = end->link;
    bool is_dialling = end->state == END_DIALLING;

    if (link->is_rdma) {
        end->timer =
            is_idle(end) ? 0 : world.now + (is_dialling ? RC_CONNECT_RETRY : link->retry_time);
    } else if (is_idle(end)) {
        end->timer = world.now + end->idle_limit / 2 / (end->retries == 0 ? 1 : KEEPALIVE_PROBES);
    } else {
        end->timer = world.now + ((is_dialling ? TCP_CONNECT_RETRY : link->retry_time)
                                  << ucs_min(end->retries, TCP_DOUBLINGS_MAX));
    }
}

static unsigned retries_max(const end_t *end)
{
    if (end->state == END_CLOSING) {
        return end->link->is_rdma ? RC_GOODBYE_RETRIES : TCP_ORPHAN_RETRIES;
    }
    if (end->link->is_rdma) {
        return end->link->judges_loss && end->state == END_OPEN && !end->is_wedged ? RC_RETRIES
                                                                                   : UINT32_MAX;
    }
    return is_idle(end) ? KEEPALIVE_PROBES : UINT32_MAX;
}

static void time_out(end_t *end)
{
    if (end->retries++ >= retries_max(end)) {
        wire_fail(end, UCS_ERR_ENDPOINT_TIMEOUT, "the peer's host stopped answering");
        return;
    }
    if (end->sent_count > end->acked_count) {
        end->unsent = end->unacked;
        end->flying_bytes = 0;
    } else {
        network_send(end, FLIGHT_PROBE, NULL);
    }
    if (end->state == END_DIALLING) {
        tell_owner(end);
    }
    start_timer(end);
}

static bool may_send(const end_t *end, const packet_t *packet)
{
    return packet != NULL && end->state != END_DEAD && packet->stream_end <= end->window_end &&
           end->flying_bytes < end->link->window;
}

void wire_run(end_t *end)
{
    if (end->silent_until > world.now) {
        end->timer = end->silent_until;
        return;
    }
    if (end->silent_until != 0) {
        end->silent_until = 0;
        end->timer = 0;
    }
    if (end->timer != 0 && end->timer <= world.now) {
        time_out(end);
    }

    while (may_send(end, end->unsent)) {
        packet_t *packet = end->unsent;

        if (packet->number == end->sent_count) {
            device_fetch(end, packet);
            if (end->state == END_DEAD) {
                return;
            }
            if (end->sent_count++ == end->acked_count) {
                end->retries = 0;
                end->timer = 0;
            }
            if (packet->length != 0) {
                faults_note(end->is_rail ? MOMENT_RAIL : MOMENT_PACKET, end->side, end);
            }
        }
        network_send(end, FLIGHT_PACKET, packet);
        end->flying_bytes += packet->length;
        end->unsent = packet->next;
    }
    if (end->timer == 0 && end->state != END_DEAD) {
        start_timer(end);
    }
}

static void note_headway(end_t *end)
{
    end->headway += !end->is_wedged;
    end->retries = 0;
    end->timer = 0;
}

static void take_ack(end_t *end, uint64_t ack)
{
    if (ack <= end->acked_count) {
        return;
    }
    while (end->unacked != NULL && end->unacked->number < ack) {
        const packet_t *packet = end->unacked;

        end->flying_bytes -= ucs_min(end->flying_bytes, packet->length);
        end->acked_bytes = ucs_max(end->acked_bytes, packet->stream_end);
        end->unacked = packet->next;
        if (end->unsent == packet) {
            end->unsent = packet->next;
        }
    }
    end->acked_count = ack;
    if (!end->is_wedged) {
        end->completed_count = ack;
    }
    note_headway(end);
    tell_owner(end);

    if (end->state == END_DIALLING) {
        end->state = END_OPEN;
    } else if (end->state == END_CLOSING && end->unacked == NULL) {
        stop(end);
    }
}

void wire_answer(end_t *end)
{
    if (end->state == END_UNBORN) {
        TAILQ_INSERT_TAIL(&network.ends, end, network_link);
    }
    end->state = END_OPEN;
    end->awaits_accept = true;
}

static void take_call(end_t *end)
{
    if (end->link->ports[end->side].device == NULL || network.is_killed[end->side]) {
        network_send(end, FLIGHT_RESET, NULL);
        return;
    }
    wire_answer(end);
    if (end->link->is_rdma) {
        end->state = END_RINGING;
    }
    tell_owner(end);
}

static void take_packet(end_t *end, packet_t *packet)
{
    end->received_count++;
    switch (packet->kind) {
    case PACKET_BYTES:
        *(end->unread != NULL ? &end->last_unread->next_unread : &end->unread) = packet;
        end->last_unread = packet;
        tell_owner(end);
        break;
    case PACKET_GOODBYE:
        note_error(end, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
        break;
    case PACKET_READ_REPLY:
        note_headway(end);
        tell_owner(end);
        device_take(end, packet);
        break;
    case PACKET_WRITE:
    case PACKET_READ:
        device_take(end, packet);
        break;
    default:
        break;
    }
}

static void receive(end_t *end, packet_t *packet)
{
    if (end->state == END_CLOSING && end->link->is_rdma) {
        return;
    }
    if (packet->number == end->received_count) {
        if (end->state == END_CLOSING && packet->kind == PACKET_BYTES) {
            reset(end);
            return;
        }
        take_packet(end, packet);
    }
    if (end->state != END_DEAD) {
        network_send(end, FLIGHT_ACK, NULL);
    }
}

void wire_arrive(const flight_t *flight)
{
    end_t *end = flight->to;

    if (flight->kind == FLIGHT_RESET) {
        end->is_refused |= end->state == END_DIALLING;
        wire_fail(end, UCS_ERR_CONNECTION_RESET,
                  end->is_refused ? "cannot connect: Connection refused" : UCT_PEER_CLOSED);
        return;
    }
    if (end->state == END_UNBORN) {
        take_call(end);
    } else if (end->state == END_DEAD && !end->link->is_rdma) {
        network_send(end, FLIGHT_RESET, NULL);
    }
    if (end->state == END_UNBORN || end->state == END_RINGING || end->state == END_DEAD) {
        return;
    }

    if (flight->window_end > end->window_end) {
        end->window_end = flight->window_end;
        tell_owner(end);
    }
    take_ack(end, flight->ack);
    if (end->sent_count == end->acked_count &&
        (flight->kind == FLIGHT_PROBE_ANSWER || is_idle(end))) {
        end->headway += !end->link->is_rdma;
        if (!end->link->is_rdma && end->lane != NULL && flight->kind == FLIGHT_PACKET) {
            network.kept_alive_at[end->side] = world.now;
        }
        end->retries = 0;
        end->timer = 0;
    }
    if (flight->kind == FLIGHT_PACKET && end->state != END_DEAD) {
        receive(end, flight->packet);
    } else if (flight->kind == FLIGHT_PROBE && (end->state == END_OPEN || !end->link->is_rdma)) {
        network_send(end, FLIGHT_PROBE_ANSWER, NULL);
    }
}

void wire_consume(end_t *end, size_t length)
{
    end->consumed += length;
    end->unread_offset += length;
    if (end->unread_offset == end->unread->length) {
        end->unread = end->unread->next_unread;
        end->unread_offset = 0;
    }
    if (end->state != END_OPEN || end->consumed - end->announced < end->link->window / 4) {
        return;
    }
    end->announced = end->consumed;
    if (end->link->is_rdma) {
        wire_queue(end, PACKET_BARE, 0);
    } else {
        network_send(end, FLIGHT_ACK, NULL);
    }
}
