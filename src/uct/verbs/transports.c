/* The three lanes' tables, and the life of the interface that they share. */
#include "transports.h"

#include "cm.h"
#include "health.h"
#include "rc.h"
#include "ud.h"

#include <ucs/sys/time.h>

#include <stdlib.h>

/* How long an ending worker waits for its goodbyes, and then again for its devices. */
#define PARTING_TIME (200 * UCS_MSEC)
#define PARTING_NAP  (100 * UCS_USEC)

const uct_verbs_door_t *uct_verbs_door_of(const uct_verbs_iface_t *iface,
                                          const uct_device_t *device)
{
    const uct_verbs_door_t *door = iface->doors;

    while (door != NULL && door->device != device) {
        door = door->next;
    }
    return door;
}

const uct_verbs_door_t *uct_verbs_door_at(const uct_verbs_iface_t *iface,
                                          const uct_verbs_address_t *address,
                                          const uct_verbs_address_t *from)
{
    const uct_verbs_door_t *door = iface->doors;

    if (!uct_verbs_address_is_valid(from) || from->link != address->link ||
        from->gid_type != address->gid_type) {
        return NULL;
    }
    while (door != NULL && memcmp(door->device->address.bytes, address, sizeof(*address)) != 0) {
        door = door->next;
    }
    return door;
}

static bool has_rc_door(const uct_verbs_iface_t *iface, const uct_verbs_source_t *source)
{
    for (const uct_verbs_door_t *door = iface->doors; door != NULL; door = door->next) {
        if (door->device->state == source && door->device->transport->lane == UCS_LANE_RC) {
            return true;
        }
    }
    return false;
}

/* Only iWARP cannot do without rdma_cm, and InfiniBand has no address for it. */
static ucs_status_t listen_for_rc(uct_verbs_door_t *door, uct_verbs_address_t *address,
                                  ucs_reason_t *why)
{
    uct_verbs_station_t *station = door->station;

    if (uct_verbs_link_has_ip(station->port->link)) {
        address->cm_port = uct_verbs_cm_listen(station->iface, door, why);
    }
    return address->cm_port != 0 || station->port->link != UCT_VERBS_IWARP ? UCS_OK
                                                                           : UCS_ERR_IO_ERROR;
}

static ucs_status_t open_door(uct_verbs_door_t *door, uct_verbs_address_t *address,
                              ucs_reason_t *why)
{
    ucs_status_t status = uct_verbs_open_queue(door, why);

    if (status != UCS_OK) {
        return status;
    }
    if (door->device->transport->lane != UCS_LANE_UD) {
        return listen_for_rc(door, address, why);
    }
    address->ud_qpn = door->station->ud->sendq.qp->qp_num;
    return UCS_OK;
}

/* Either end may dial, so one without the settings learns them from the address. */
static void offer_marking(const ucs_settings_t *settings, uct_verbs_address_t *address)
{
    if (settings->ib_traffic_class >= 0) {
        address->traffic_class = (uint8_t)settings->ib_traffic_class;
    }
    if (settings->ib_sl >= 0) {
        address->flags |= (uint8_t)(settings->ib_sl << UCT_VERBS_SERVICE_LEVEL_SHIFT);
    }
}

static ucs_status_t verbs_listen(uct_iface_t *base, uct_device_t *device)
{
    uct_verbs_iface_t *iface = (uct_verbs_iface_t *)base;
    const uct_verbs_source_t *source = device->state;
    ucs_status_t status = UCS_ERR_IO_ERROR;
    ucs_lane_t lane = device->transport->lane;
    uct_verbs_address_t address;
    uct_verbs_door_t *door;
    ucs_reason_t why;

    if (lane == UCS_LANE_RC_NOSRQ && has_rc_door(iface, source)) {
        return ucs_reason_set(&device->reason, UCS_ERR_ALREADY_EXISTS,
                              "not needed, since rc works and talks to rc_nosrq too");
    }
    door = calloc(1, sizeof(*door));
    if (door == NULL) {
        return ucs_reason_set(&device->reason, UCS_ERR_NO_MEMORY, "out of memory");
    }
    uct_verbs_address_of(source, &address);
    address.cookie = iface->cookie;
    offer_marking(iface->iface.host->settings, &address);
    door->device = device;
    door->source = *source;
    door->station = uct_verbs_station_get(iface, source->port, &why);
    if (door->station != NULL) {
        status = open_door(door, &address, &why);
    }
    if (status != UCS_OK) {
        device->reason = why;
        free(door);
        return status;
    }

    door->next = iface->doors;
    iface->doors = door;
    uct_verbs_address_pack(&address, &device->address);
    uct_verbs_cm_resume(door);
    return UCS_OK;
}

static void verbs_init(uct_iface_t *base)
{
    ((uct_verbs_iface_t *)base)->cookie = (uint32_t)base->host->worker_id;
}

static bool is_parting(const uct_verbs_iface_t *iface)
{
    for (const uct_verbs_station_t *station = iface->stations; station != NULL;
         station = station->next) {
        if (!TAILQ_EMPTY(&station->conns) ||
            (station->ud != NULL && uct_verbs_sendq_awaits(&station->ud->sendq))) {
            return true;
        }
    }
    return false;
}

/* Not through the worker's loop, whose other listeners would take callers that nobody drops. */
static void end_connections(uct_verbs_iface_t *iface)
{
    const struct timespec nap = ucs_time_to_timespec(PARTING_NAP);
    uint64_t deadline = ucs_time_now() + PARTING_TIME;
    uct_verbs_station_t *station;

    for (station = iface->stations; station != NULL; station = station->next) {
        uct_verbs_fail_all(station, NULL, "the worker is ending");
    }
    while (is_parting(iface) && ucs_time_now() < deadline) {
        unsigned count = 0;

        uct_verbs_events_poll(iface);
        for (station = iface->stations; station != NULL; station = station->next) {
            count += station->poller.poll(&station->poller);
        }
        if (count == 0) {
            nanosleep(&nap, NULL);
        }
    }
}

static void verbs_cleanup(uct_iface_t *base)
{
    uct_verbs_iface_t *iface = (uct_verbs_iface_t *)base;

    iface->is_ending = true;
    end_connections(iface);
    iface->is_impatient = true;
    end_connections(iface);

    while (iface->stations != NULL) {
        uct_verbs_station_t *station = iface->stations;

        iface->stations = station->next;
        uct_verbs_station_destroy(station);
    }
    uct_verbs_cm_close(iface);
    uct_verbs_mailbox_close(iface);
    while (iface->doors != NULL) {
        uct_verbs_door_t *door = iface->doors;

        iface->doors = door->next;
        free(door);
    }
    ucs_buffers_cleanup(&iface->buffers);
}

#define SHARED_OPERATIONS                                                                          \
    .iface_owner = &uct_verbs_rc_transport, .iface_size = sizeof(uct_verbs_iface_t),               \
    .needs_sideline = true, .release = uct_verbs_release, .init = verbs_init,                      \
    .cleanup = verbs_cleanup, .listen = verbs_listen, .route = uct_verbs_route,                    \
    .answer = uct_verbs_answer

const uct_transport_t uct_verbs_rc_transport = {
    .lane = UCS_LANE_RC,
    .partners = 1U << UCS_LANE_RC_NOSRQ,
    .dial = uct_rc_dial,
    SHARED_OPERATIONS,
};

const uct_transport_t uct_verbs_rc_nosrq_transport = {
    .lane = UCS_LANE_RC_NOSRQ,
    .partners = 1U << UCS_LANE_RC,
    .dial = uct_rc_dial,
    SHARED_OPERATIONS,
};

const uct_transport_t uct_verbs_ud_transport = {
    .lane = UCS_LANE_UD,
    .can_be_sideline = true,
    .dial = uct_ud_dial,
    SHARED_OPERATIONS,
};
