/* Links, and the passage of packets over them. */
#include "node.h"

#include <inttypes.h>
#include <stdio.h>

#define HEADER_BYTES 64

network_t network;

static void create_link(link_t *link, unsigned index, bool is_rdma)
{
    static const uint32_t speeds[] = {1000, 10000, 10000, 25000, 100000};

    *link = (link_t){
        .is_rdma = is_rdma,
        .judges_loss = is_rdma && !one_in(4),
        .megabits = speeds[random_below(ucs_array_size(speeds))] / (one_in(8) ? 4 : 1),
        .delay = random_between(2 * UCS_USEC, one_in(4) ? 16 * UCS_MSEC : UCS_MSEC),
        .retry_time = is_rdma ? random_between(70 * UCS_MSEC, 560 * UCS_MSEC) : 200 * UCS_MSEC,
        .window = random_between(32 * UCS_KIB, 512 * UCS_KIB),
    };
    link->packet_max = link->window / (2 + random_below(4));
    snprintf(link->name, sizeof(link->name), "%s%c", is_rdma ? "ib" : "eth", (char)('0' + index));
    trace(NO_SIDE, "%s: %u Mbit/s, %" PRIu64 " us, window %zu, retries after %" PRIu64 " ms%s",
          link->name, link->megabits, link->delay / UCS_USEC, link->window,
          link->retry_time / UCS_MSEC, link->judges_loss ? " and then gives up" : "");
}

void network_create(void)
{
    network = (network_t){
        .link_count = 2 + random_below(LINKS_MAX - 1),
        .shut_in_side = one_in(6) ? (int)random_below(SIDES) : NO_SIDE,
        .uses_sidelines = !one_in(3),
    };
    TAILQ_INIT(&network.ends);
    for (unsigned i = 0; i < network.link_count; i++) {
        create_link(&network.links[i], i, one_in(2));
    }
    trace(NO_SIDE, "RDMA connects %s sidelines", network.uses_sidelines ? "over" : "without");
    if (network.shut_in_side != NO_SIDE) {
        trace(network.shut_in_side, "cannot dial over TCP");
    }
}

static end_t *create_end(link_t *link, int side, end_state_t state)
{
    end_t *end = scratch_take(sizeof(*end));

    *end = (end_t){.link = link, .side = side, .state = state, .window_end = link->window};
    end->idle_limit = PEER_TIMEOUT;
    end->stamp = end->first_stamp = (uint32_t)random_word();
    snprintf(end->name, sizeof(end->name), "%s#%u", link->name, network.connection_count);
    return end;
}

end_t *network_connect(link_t *link, int side)
{
    end_t *end;

    network.connection_count++;
    end = create_end(link, side, END_DIALLING);
    end->far = create_end(link, !side, END_UNBORN);
    end->far->far = end;
    end->is_severed = side == network.shut_in_side && !link->is_rdma;
    TAILQ_INSERT_TAIL(&network.ends, end, network_link);
    wire_queue(end, PACKET_CONNECT, 0);
    return end;
}

static void trace_flight(const end_t *end, const char *verb, const flight_t *flight)
{
    static const char *const flights[] = {"", "ack", "probe", "answer", "reset"};
    static const char *const packets[] = {"connect", "bytes", "goodbye", "bare",
                                          "write",   "read",  "reply"};
    const packet_t *packet = flight->packet;

    if (packet != NULL) {
        trace_packet(end->side, "%s: %s %s %" PRIu64 ", length %zu", end->name, verb,
                     packets[packet->kind], packet->number, packet->length);
    } else {
        trace_packet(end->side, "%s: %s %s %" PRIu64, end->name, verb, flights[flight->kind],
                     flight->ack);
    }
}

void network_send(end_t *from, flight_kind_t kind, packet_t *packet)
{
    link_t *link = from->link;
    way_t *way = &link->ways[from->side];
    uint64_t bits = 8 * (HEADER_BYTES + (packet != NULL ? packet->length : 0));
    flight_t *flight;

    if (way->losses != 0 || from->is_severed || from->far->is_severed) {
        trace_flight(from, "loses", &(flight_t){.kind = kind, .packet = packet});
        return;
    }
    way->busy_until = ucs_max(way->busy_until, world.now) + bits * UCS_USEC / link->megabits;
    flight = scratch_take(sizeof(*flight));
    *flight = (flight_t){
        .kind = kind,
        .arrival = way->busy_until + link->delay,
        .to = from->far,
        .packet = packet,
        .ack = from->received_count,
        .window_end = from->consumed + link->window,
    };
    *(way->first != NULL ? &way->last->next : &way->first) = flight;
    way->last = flight;
    trace_flight(from, "sends", flight);
}

static uint64_t next_arrival(const way_t *way)
{
    return way->first != NULL ? ucs_max(way->first->arrival, way->held_until) : UCS_TIME_NEVER;
}

uint64_t network_next_time(void)
{
    uint64_t next = network.has_work ? world.now : UCS_TIME_NEVER;
    const end_t *end;

    for (unsigned i = 0; i < network.link_count; i++) {
        for (int side = 0; side < SIDES; side++) {
            next = ucs_min(next, next_arrival(&network.links[i].ways[side]));
        }
    }
    TAILQ_FOREACH (end, &network.ends, network_link) {
        if (end->timer != 0) {
            next = ucs_min(next, end->timer);
        }
    }
    return next;
}

static void land(way_t *way)
{
    while (next_arrival(way) <= world.now) {
        const flight_t *flight = way->first;

        way->first = flight->next;
        trace_flight(flight->to, "gets", flight);
        wire_arrive(flight);
    }
}

void network_run(void)
{
    end_t *next;

    for (unsigned i = 0; i < network.link_count; i++) {
        for (int side = 0; side < SIDES; side++) {
            land(&network.links[i].ways[side]);
        }
    }
    network.has_work = false;
    for (end_t *end = TAILQ_FIRST(&network.ends); end != NULL; end = next) {
        next = TAILQ_NEXT(end, network_link);
        if (end->state != END_DEAD) {
            wire_run(end);
        } else if (end->lane == NULL && !end->awaits_accept) {
            TAILQ_REMOVE(&network.ends, end, network_link);
        }
    }
}

void network_kill(int side)
{
    end_t *end;

    network.is_killed[side] = true;
    TAILQ_FOREACH (end, &network.ends, network_link) {
        if (end->side != side) {
            continue;
        }
        if (end->link->is_rdma) {
            wire_fail(end, UCS_ERR_IO_ERROR, "the process is dead");
        }
        wire_close(end);
        end->error = UCS_ERR_IO_ERROR;
        end->cause = "the process is dead";
    }
}

void network_check_released(void)
{
    require(network.lane_count == 0, "%u connections were never closed", network.lane_count);
    device_check_released();
}
