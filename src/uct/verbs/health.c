#include "health.h"

#include "cm.h"
#include "rc.h"
#include "ud.h"

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <net/if.h>

/* Nothing announces a device's return. The delay between looks doubles. */
#define REPAIR_DELAY_MIN (10 * UCS_MSEC)
#define REPAIR_DELAY_MAX UCS_SEC

/* Dials and calls look at a door that is out of order no more often than this. */
#define REVIEW_INTERVAL (100 * UCS_MSEC)

#define PORT_IS_DOWN "the port is down"
#define LID_CHANGED  "the port's LID has changed, and peers know only the old one"
#define GID_IS_GONE  "the port no longer has this address (GID)"
#define GID_MOVED    "its address (GID) has moved in the port's table"
#define NO_QUEUES    "the device's queues cannot be made again (LOG_LEVEL=info says why)"

/* The station's door after @a door, or its first for NULL. */
static uct_verbs_door_t *next_door(const uct_verbs_station_t *station, uct_verbs_door_t *door)
{
    do {
        door = door != NULL ? door->next : station->iface->doors;
    } while (door != NULL && door->station != station);
    return door;
}

static void report(uct_verbs_door_t *door, const char *outage)
{
    uct_host_t *host = door->station->iface->iface.host;

    if (door->outage != outage) {
        door->outage = outage;
        host->device_changed(host, door->device, outage);
    }
}

static void report_all(uct_verbs_station_t *station, const char *outage)
{
    for (uct_verbs_door_t *door = NULL; (door = next_door(station, door)) != NULL;) {
        report(door, outage);
    }
}

/* GIDs. */

/* A VLAN shares an address with its parent. An interface that was made again has a new index. */
static bool is_entry_of(const uct_verbs_door_t *door, const struct ibv_gid_entry *entry)
{
    unsigned own = door->device->interface_index;
    char name[IF_NAMESIZE];

    return entry->gid_type == door->source.gid_type &&
           memcmp(&entry->gid, &door->source.gid, sizeof(entry->gid)) == 0 &&
           (own == 0 || entry->ndev_ifindex == own || if_indextoname(own, name) == NULL);
}

/* A slot that cannot be read proves nothing. iWARP's addresses are in no table. */
static bool gid_is_in_place(const uct_verbs_door_t *door)
{
    struct ibv_gid_entry entry;
    int error;

    if (door->source.port->link == UCT_VERBS_IWARP) {
        return true;
    }
    error = uct_verbs_read_gid(door->source.port, door->source.gid_index, &entry);
    return error == 0 ? is_entry_of(door, &entry) : error != ENODATA;
}

/* Several interfaces of a port may have the same address, so the door's own comes first. */
static void take_entry(uct_verbs_door_t *door, const struct ibv_gid_entry *entry, bool *is_found)
{
    if (is_entry_of(door, entry) &&
        (!*is_found || entry->ndev_ifindex == door->device->interface_index)) {
        door->source.gid_index = (uint8_t)entry->gid_index;
        *is_found = true;
    }
}

static bool find_gid(uct_verbs_door_t *door, unsigned table_length)
{
    struct ibv_gid_entry entry;
    bool is_found = false;

    for (unsigned i = 0; i < ucs_min(table_length, UCT_VERBS_GIDS_MAX); i++) {
        if (uct_verbs_read_gid(door->source.port, i, &entry) == 0) {
            take_entry(door, &entry, &is_found);
        }
    }
    return is_found;
}

/* Whatever names a deleted entry is useless, and keeps the kernel from reusing its slot. */
static void follow_gid(uct_verbs_door_t *door, unsigned table_length)
{
    uct_verbs_station_t *station = door->station;
    bool has_left = !door->has_lost_gid && !gid_is_in_place(door);
    unsigned old_index = door->source.gid_index;
    uct_verbs_conn_t *conn;

    if (has_left || door->has_lost_gid) {
        door->has_lost_gid = !find_gid(door, table_length);
    }
    if (!has_left) {
        return;
    }
    TAILQ_FOREACH (conn, &station->conns, station_link) {
        if (conn->door == door) {
            uct_verbs_conn_fail(conn, UCS_ERR_IO_ERROR,
                                door->has_lost_gid ? GID_IS_GONE : GID_MOVED);
        }
    }
    if (door->device->transport->lane == UCS_LANE_UD) {
        uct_ud_drop_routes(station, old_index);
    }
    if (station->lookout_door == door) {
        uct_verbs_cm_drop_lookout(station);
    }
}

/* The port. */

static const char *outage_of(const uct_verbs_door_t *door, const struct ibv_port_attr *attr)
{
    const uct_verbs_port_t *port = door->source.port;

    if (attr->state != IBV_PORT_ACTIVE && attr->state != IBV_PORT_ACTIVE_DEFER) {
        return PORT_IS_DOWN;
    }
    if (port->link == UCT_VERBS_INFINIBAND && attr->lid != port->lid) {
        return LID_CHANGED;
    }
    return door->has_lost_gid ? GID_IS_GONE : NULL;
}

static void review_doors(uct_verbs_station_t *station)
{
    const uct_verbs_port_t *port = station->port;
    struct ibv_port_attr attr = {0};

    if (ibv_query_port(port->adapter->context, port->number, &attr) != 0) {
        return;
    }
    for (uct_verbs_door_t *door = NULL; (door = next_door(station, door)) != NULL;) {
        follow_gid(door, (unsigned)attr.gid_tbl_len);
        if (!door->has_lost_gid) {
            uct_verbs_cm_resume(door);
        }
        report(door, outage_of(door, &attr));
    }
}

/* Rebuilding. */

ucs_status_t uct_verbs_open_queue(const uct_verbs_door_t *door, ucs_reason_t *why)
{
    switch (door->device->transport->lane) {
    case UCS_LANE_RC:
        return uct_rc_open_srq(door->station, why);
    case UCS_LANE_UD:
        return uct_ud_queue_open(door->station, why);
    default:
        return UCS_OK;
    }
}

void uct_verbs_rebuild(uct_verbs_station_t *station, const char *why)
{
    if (station->state == UCT_VERBS_OPEN) {
        ucs_info("%s:%u starts over: %s", station->port->adapter->name, station->port->number, why);
        station->state = UCT_VERBS_CLEARING;
        station->repair_delay = REPAIR_DELAY_MIN;
        uct_verbs_fail_all(station, NULL, why);
        ucs_timer_start(station->loop, &station->repair, REPAIR_DELAY_MIN);
    }
}

static bool must_leave(const uct_verbs_station_t *station)
{
    return station->tenant.has_joined && station->port->adapter->is_gone;
}

/* For a shut station. */
static void reopen(uct_verbs_station_t *station)
{
    ucs_status_t status;
    ucs_reason_t why;

    if (must_leave(station)) {
        uct_verbs_cm_suspend(station);
        uct_verbs_events_close(station);
    }
    if (!station->tenant.has_joined) {
        uct_verbs_cm_refresh(station);
    }
    status = uct_verbs_station_open(station, &why);
    for (uct_verbs_door_t *door = NULL; (door = next_door(station, door)) != NULL;) {
        status = status == UCS_OK ? uct_verbs_open_queue(door, &why) : status;
    }
    if (status == UCS_OK) {
        ucs_timer_stop(station->loop, &station->repair);
        review_doors(station);
        return;
    }

    if (station->tenant.has_joined) {
        ucs_info("%s cannot start over: %s", station->port->adapter->name, why.text);
    }
    report_all(station, station->tenant.has_joined ? NO_QUEUES : UCT_VERBS_GONE);
    /* This may be another station's poll, during which no poller may be stopped. */
    if (station->state == UCT_VERBS_OPEN) {
        station->state = UCT_VERBS_CLEARING;
    }
}

static void repair(ucs_timer_t *timer)
{
    uct_verbs_station_t *station = ucs_container_of(timer, uct_verbs_station_t, repair);

    if (!TAILQ_EMPTY(&station->conns)) {
        ucs_timer_start(station->loop, timer, REPAIR_DELAY_MIN);
        return;
    }
    station->repair_delay = ucs_min(2 * station->repair_delay, REPAIR_DELAY_MAX);
    ucs_timer_start(station->loop, timer, station->repair_delay);
    uct_verbs_station_shut(station);
    reopen(station);
}

void uct_verbs_health_init(uct_verbs_station_t *station)
{
    station->repair.expired = repair;
}

void uct_verbs_review(uct_verbs_station_t *station)
{
    if (station->iface->is_ending) {
        return;
    }
    if (must_leave(station)) {
        report_all(station, UCT_VERBS_GONE);
        uct_verbs_rebuild(station, UCT_VERBS_GONE);
    } else if (station->state == UCT_VERBS_OPEN) {
        review_doors(station);
    } else if (station->state == UCT_VERBS_SHUT) {
        reopen(station);
    }
    station->reviewed_at = ucs_loop_now(station->loop);
}

bool uct_verbs_door_is_ready(const uct_verbs_door_t *door, ucs_reason_t *why)
{
    uct_verbs_station_t *station = door->station;
    bool was_in_order = station->state == UCT_VERBS_OPEN && door->outage == NULL;

    if (was_in_order ? must_leave(station) || !gid_is_in_place(door)
                     : ucs_loop_now(station->loop) - station->reviewed_at >= REVIEW_INTERVAL) {
        uct_verbs_review(station);
    }
    if (door->outage != NULL || station->state != UCT_VERBS_OPEN) {
        ucs_reason_format(why, "%s",
                          door->outage != NULL ? door->outage : UCT_VERBS_LOST_COMPLETIONS);
        return false;
    }
    return true;
}
