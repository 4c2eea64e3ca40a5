/* The simulated links as the library's devices. An address is the index of a link. */
#include "node.h"

#include <stdio.h>
#include <string.h>

/* For how long an RDMA dial waits for its sideline before it calls by itself, as by rdma_cm. */
#define INTRODUCTION_WAIT (300 * UCS_MSEC)

typedef struct iface {
    uct_iface_t base;
    ucs_poller_t poller;
    int side;
    bool is_rdma;
} iface_t;

void transports_address_text(const link_t *link, int side, char text[UCT_ADDRESS_TEXT_MAX])
{
    snprintf(text, UCT_ADDRESS_TEXT_MAX, "%c-%s:1", side_name(side), link->name);
}

static bool serves(const iface_t *iface, const end_t *end)
{
    return end->side == iface->side && end->link->is_rdma == iface->is_rdma;
}

static unsigned report_outages(const iface_t *iface)
{
    uct_host_t *host = iface->base.host;
    unsigned count = 0;

    for (unsigned i = 0; i < network.link_count; i++) {
        port_t *port = &network.links[i].ports[iface->side];

        if (port->has_news && network.links[i].is_rdma == iface->is_rdma) {
            port->has_news = false;
            host->device_changed(host, port->device,
                                 port->outages != 0 ? "the link is down" : NULL);
            count++;
        }
    }
    return count;
}

/* An RDMA caller is handed over with its first bytes. */
static unsigned poll_caller(const iface_t *iface, end_t *end)
{
    if (end->state == END_RINGING) {
        wire_answer(end);
        end->received_count = 1;
        network_send(end, FLIGHT_ACK, NULL);
        return 1;
    }
    if (iface->is_rdma && end->unread == NULL) {
        if (end->error != UCS_OK) {
            wire_close(end);
        }
        return 0;
    }
    end->awaits_accept = false;
    iface->base.host->accepted(iface->base.host, lane_create(end));
    return 1;
}

static unsigned poll_iface(ucs_poller_t *poller)
{
    const iface_t *iface = ucs_container_of(poller, iface_t, poller);
    unsigned count = report_outages(iface);
    end_t *end;

    TAILQ_FOREACH (end, &network.ends, network_link) {
        if (!serves(iface, end)) {
            continue;
        }
        if (end->unread != NULL && one_in(4)) {
            count++; /* left for a later turn, so that connections are read in any order */
        } else if (end->awaits_accept) {
            count += poll_caller(iface, end);
        } else if (end->lane != NULL) {
            count += lane_poll(end);
        }
    }
    return count;
}

/* The network wakes the node. */
static bool prepare_sleep(UCS_UNUSED ucs_poller_t *poller)
{
    return true;
}

static void init(uct_iface_t *base)
{
    iface_t *iface = (iface_t *)base;

    iface->side = world.running_side;
    iface->poller = (ucs_poller_t){.poll = poll_iface, .prepare_sleep = prepare_sleep};
    ucs_poller_start(base->host->loop, &iface->poller);
}

static void cleanup(uct_iface_t *base)
{
    iface_t *iface = (iface_t *)base;
    end_t *end;

    ucs_poller_stop(base->host->loop, &iface->poller);
    for (unsigned i = 0; i < network.link_count; i++) {
        if (network.links[i].is_rdma == iface->is_rdma) {
            network.links[i].ports[iface->side].device = NULL;
        }
    }
    TAILQ_FOREACH (end, &network.ends, network_link) {
        if (serves(iface, end) && end->awaits_accept) {
            wire_close(end);
        }
    }
}

static ucs_status_t listen_on(uct_iface_t *base, uct_device_t *device)
{
    iface_t *iface = (iface_t *)base;
    link_t *link = device->state;

    iface->is_rdma = link->is_rdma;
    link->ports[iface->side].device = device;
    return ucs_reason_set(&device->reason, UCS_OK, "it is simulated");
}

static uct_route_t route(const uct_device_t *device, const uct_address_t *remote,
                         UCS_UNUSED uct_proximity_t proximity,
                         char remote_text[UCT_ADDRESS_TEXT_MAX], UCS_UNUSED ucs_reason_t *why)
{
    require(remote->length == 1 && remote->bytes[0] < network.link_count, "an address is damaged");
    transports_address_text(&network.links[remote->bytes[0]], !world.running_side, remote_text);
    return remote->bytes[0] == device->address.bytes[0] ? UCT_ROUTE_DIRECT : UCT_ROUTE_UNRELATED;
}

static ucs_status_t dial(uct_iface_t *base, const uct_device_t *device,
                         UCS_UNUSED const uct_address_t *remote,
                         UCS_UNUSED uct_proximity_t proximity, uct_conn_t **conn, ucs_reason_t *why)
{
    int side = ((iface_t *)base)->side;
    link_t *link = device->state;
    end_t *end;

    if (link->ports[side].outages != 0 || network.is_killed[side]) {
        trace(side, "%s: cannot dial", link->name);
        return ucs_reason_set(why, UCS_ERR_UNREACHABLE, "cannot connect: Network is unreachable");
    }
    end = network_connect(link, side);
    *conn = lane_create(end);
    trace(side, "%s: dials", end->name);
    if (device->transport->needs_sideline) {
        end->silent_until = world.now + INTRODUCTION_WAIT;
        (*conn)->outlook = UCT_OUTLOOK_PROMISING;
        node_wake(&nodes[side]);
    }
    return UCS_OK;
}

static void answer(UCS_UNUSED uct_iface_t *base, const uct_note_t *question,
                   UCS_UNUSED uct_note_t *reply)
{
    uintptr_t named;
    end_t *end;

    memcpy(&named, question, sizeof(named));
    end = (end_t *)named;
    if (end->state == END_UNBORN) {
        wire_answer(end);
    }
}

#define TRANSPORT_OPS                                                                              \
    .iface_size = sizeof(iface_t), .init = init, .cleanup = cleanup, .listen = listen_on,          \
    .route = route, .dial = dial

static const uct_transport_t tcp = {TRANSPORT_OPS, .lane = UCS_LANE_TCP, .can_be_sideline = true};
static const uct_transport_t rc = {TRANSPORT_OPS, .lane = UCS_LANE_RC};
static const uct_transport_t aided_rc = {TRANSPORT_OPS, .lane = UCS_LANE_RC, .needs_sideline = true,
                                         .answer = answer};

void transports_list_devices(uct_device_list_t *list)
{
    const uct_transport_t *rdma = network.uses_sidelines ? &aided_rc : &rc;

    *list = (uct_device_list_t){0};
    for (unsigned i = 0; i < network.link_count; i++) {
        link_t *link = &network.links[i];
        uct_device_t *device = uct_device_add(list, link->is_rdma ? rdma : &tcp, link->name);

        require(device != NULL, "out of memory");
        device->state = link;
        device->mtu = 1500;
        device->interface_index = i + 1;
        device->has_own_link = true;
        device->address.megabits = link->megabits;
        device->address.length = 1;
        device->address.bytes[0] = (uint8_t)i;
        transports_address_text(link, world.running_side, device->address_text);
    }
}
