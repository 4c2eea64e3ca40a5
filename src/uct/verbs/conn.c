#include "conn.h"

#include "cm.h"
#include "health.h"

#include <ucs/sys/time.h>

#include <stdlib.h>

/* Only a holder of the worker's address gets this far, but it has yet to prove the secret. */
#define UNOWNED_MAX      4096
#define UNOWNED_TIME_MAX (10 * UCS_SEC)

static void leave_list(uct_verbs_conn_t *conn)
{
    if (conn->waiting_list != NULL) {
        TAILQ_REMOVE(conn->waiting_list, conn, waiting_link);
        conn->waiting_list = NULL;
    }
}

static void join_list(uct_verbs_conn_t *conn, uct_verbs_conn_list_t *list)
{
    conn->waiting_list = list;
    TAILQ_INSERT_TAIL(list, conn, waiting_link);
}

void uct_verbs_conn_touch(uct_verbs_conn_t *conn)
{
    if (conn->waiting_list != &conn->station->touched) {
        leave_list(conn);
        join_list(conn, &conn->station->touched);
    }
}

void uct_verbs_conn_starve(uct_verbs_conn_t *conn)
{
    if (conn->waiting_list == NULL) {
        join_list(conn, &conn->station->starved);
    }
}

static bool has_owner(const uct_verbs_conn_t *conn)
{
    return conn->conn.events != NULL;
}

static void timer_expired(ucs_timer_t *timer)
{
    uct_verbs_conn_t *conn = ucs_container_of(timer, uct_verbs_conn_t, timer);

    if (!has_owner(conn)) {
        uct_verbs_conn_fail(conn, UCS_ERR_TIMED_OUT, "the caller never spoke");
    }
    uct_verbs_conn_touch(conn);
}

uct_verbs_conn_t *uct_verbs_conn_create(const uct_verbs_kind_t *kind, const uct_verbs_door_t *door,
                                        const uct_verbs_address_t *remote, ucs_reason_t *why)
{
    uct_verbs_station_t *station = door->station;
    uct_verbs_conn_t *conn;

    if (!uct_verbs_door_is_ready(door, why) || uct_verbs_prepare_sending(station, why) != UCS_OK) {
        return NULL;
    }
    conn = calloc(1, kind->size);
    if (conn == NULL) {
        ucs_reason_format(why, "out of memory");
        return NULL;
    }
    conn->kind = kind;
    conn->station = station;
    conn->door = door;
    conn->remote = *remote;
    conn->mtu = ucs_min(station->port->mtu, remote->mtu);
    conn->timer.expired = timer_expired;

    conn->conn.ops = kind->ops;
    conn->conn.device = door->device;
    conn->conn.domain = station->port->adapter->domain;
    conn->conn.caps =
        (uct_caps_t){.can_fail_alone = true, .costly_writes = true, .probe_size = conn->mtu};
    uct_verbs_address_text(remote, conn->conn.remote);

    TAILQ_INSERT_TAIL(&station->conns, conn, station_link);
    ucs_poller_start(station->loop, &station->poller);
    return conn;
}

void uct_verbs_conn_free(uct_verbs_conn_t *conn)
{
    uct_verbs_station_t *station = conn->station;

    conn->kind->cleanup(conn);
    uct_verbs_cm_release(conn);
    if (conn->is_caller) {
        HASH_DELETE(hh, station->iface->callers, conn);
        station->iface->unowned_count -= !has_owner(conn);
    }
    leave_list(conn);
    TAILQ_REMOVE(&station->conns, conn, station_link);
    ucs_timer_stop(station->loop, &conn->timer);
    station->has_new_room = true;
    free(conn->dial);
    free(conn->failure);
    free(conn);
}

uct_verbs_conn_t *uct_verbs_find_caller(const uct_verbs_iface_t *iface, uint64_t call)
{
    uct_verbs_conn_t *conn;

    HASH_FIND(hh, iface->callers, &call, sizeof(call), conn);
    return conn;
}

ucs_status_t uct_verbs_conn_list(uct_verbs_conn_t *conn, uint64_t call, ucs_reason_t *why)
{
    uct_verbs_iface_t *iface = conn->station->iface;

    if (iface->unowned_count == UNOWNED_MAX || iface->is_ending) {
        return ucs_reason_set(why, UCS_ERR_CONNECTION_RESET, "too many calls are under way");
    }
    conn->call = call;
    HASH_ADD(hh, iface->callers, call, sizeof(conn->call), conn);
    if (ucs_hash_add_failed(conn)) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    conn->is_caller = true;
    conn->conn.reached = true;
    iface->unowned_count++;
    ucs_timer_start(conn->station->loop, &conn->timer, UNOWNED_TIME_MAX);
    return UCS_OK;
}

void uct_verbs_conn_mark(uct_verbs_conn_t *conn, const uct_verbs_wish_t *wish)
{
    const ucs_settings_t *settings = conn->station->iface->iface.host->settings;

    conn->marking = wish->marking;
    if (settings->ib_sl >= 0) {
        conn->marking.service_level = (uint8_t)settings->ib_sl;
    }
    if (settings->ib_traffic_class >= 0) {
        conn->marking.traffic_class = (uint8_t)settings->ib_traffic_class;
    }
    if (wish->unmarked || !uct_verbs_carries_class(conn->conn.device->state, &conn->remote)) {
        conn->marking.traffic_class = 0;
    }
}

uct_verbs_wish_t uct_verbs_conn_wish(const uct_verbs_conn_t *conn)
{
    return (uct_verbs_wish_t){.marking = conn->marking, .unmarked = conn->conn.unmarked};
}

bool uct_verbs_conn_is_marked(const uct_verbs_conn_t *conn)
{
    return conn->marking.traffic_class != 0 || (conn->dial != NULL && conn->dial->peer_marks);
}

void uct_verbs_conn_path(const uct_verbs_conn_t *conn, uint32_t flow, struct ibv_ah_attr *path)
{
    uct_verbs_path(&conn->door->source, &conn->remote, conn->marking, flow, path);
}

void uct_verbs_conn_find_owner(uct_verbs_conn_t *conn)
{
    uct_verbs_iface_t *iface = conn->station->iface;

    if (conn->error == UCS_OK && !conn->conn.closed) {
        ucs_timer_stop(conn->station->loop, &conn->timer);
        iface->iface.host->accepted(iface->iface.host, &conn->conn);
        iface->unowned_count -= has_owner(conn);
    }
}

void uct_verbs_conn_unblock(uct_verbs_conn_t *conn)
{
    if (conn->is_blocked && !conn->conn.closed) {
        conn->is_blocked = false;
        conn->conn.events->writable(&conn->conn);
    }
}

void uct_verbs_conn_fail(uct_verbs_conn_t *conn, ucs_status_t status, const char *why)
{
    if (conn->error == UCS_OK) {
        conn->error = status;
        conn->failure = malloc(sizeof(*conn->failure));
        if (conn->failure != NULL) {
            ucs_reason_format(conn->failure, "%s", why);
        }
    }
    uct_verbs_conn_touch(conn);
}

void uct_verbs_conn_fail_path(uct_verbs_conn_t *conn, ucs_status_t status, const char *why)
{
    bool is_meeting = conn->dial != NULL || !has_owner(conn);

    /* The dial knows the direction, which the device's own timeout does not. */
    if (status == UCS_ERR_ENDPOINT_TIMEOUT && conn->conn.trouble != NULL) {
        why = conn->conn.trouble;
    }
    uct_verbs_conn_fail(
        conn, is_meeting && uct_verbs_conn_is_marked(conn) ? UCT_ERR_MARKING : status, why);
}

void uct_verbs_fail_all(uct_verbs_station_t *station, const uct_verbs_kind_t *kind, const char *why)
{
    uct_verbs_conn_t *conn;

    TAILQ_FOREACH (conn, &station->conns, station_link) {
        if (kind == NULL || conn->kind == kind) {
            uct_verbs_conn_fail(conn, UCS_ERR_IO_ERROR, why);
        }
    }
}

static void report_failure(uct_verbs_conn_t *conn)
{
    static const ucs_reason_t unknown = {"it failed, and there is no memory to say why"};

    if (has_owner(conn)) {
        uct_conn_fail(&conn->conn, conn->error, conn->failure != NULL ? conn->failure : &unknown);
    } else {
        uct_conn_close(&conn->conn);
    }
}

void uct_verbs_conn_settle(uct_verbs_conn_t *conn)
{
    leave_list(conn);
    if (conn->conn.closed) {
        if (conn->kind->retire(conn)) {
            uct_verbs_conn_free(conn);
        }
        return;
    }

    uct_conn_pin(&conn->conn);
    if (ucs_unlikely(conn->dial != NULL) && conn->error == UCS_OK) {
        uct_verbs_dial_advance(conn);
    }
    if (!conn->conn.closed && conn->kind->advance(conn) && ucs_unlikely(conn->error != UCS_OK)) {
        report_failure(conn);
    }
    uct_conn_unpin(&conn->conn);
}
