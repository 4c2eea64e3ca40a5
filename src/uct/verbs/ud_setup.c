/* How the two ends of a UD connection meet, and part. */
#include "health.h"
#include "ud.h"

#include <ucs/debug/log.h>
#include <ucs/sys/host.h>
#include <ucs/sys/time.h>

/* A dial takes steps at least this far apart, and repeats its call at each. */
#define CALL_INTERVAL_MIN (5 * UCS_MSEC)

void uct_ud_send_control(uct_ud_conn_t *ud, uct_ud_control_type_t type)
{
    uct_verbs_conn_t *conn = &ud->base;
    uct_ud_control_t control = {
        .call = conn->call,
        .receiver_id = ud->peer_id,
        .sender_id = ud->id,
        .token = ud->token,
        .type = type,
        .wish = uct_verbs_conn_wish(conn),
        .to = conn->remote,
    };

    uct_verbs_address_unpack(&conn->conn.device->address, &control.from);
    control.from.ud_qpn = conn->station->ud->sendq.qp->qp_num;
    /* A worker that is ending waits for the completion, or the goodbye might never leave. */
    if (uct_ud_send(ud, 0, &control, sizeof(control), NULL, 0)) {
        conn->station->ud->batch.wants_completion = true;
    }
    uct_ud_post(conn->station);
}

static ucs_status_t set_up(uct_ud_conn_t *ud, ucs_reason_t *why)
{
    ucs_status_t status = ucs_random_bytes(&ud->token, sizeof(ud->token), why);

    ud->peer_qpn = ud->base.remote.ud_qpn;
    return status == UCS_OK ? uct_ud_join(ud, why) : status;
}

ucs_status_t uct_ud_dial(uct_iface_t *iface, const uct_device_t *device,
                         const uct_address_t *remote, UCS_UNUSED uct_proximity_t proximity,
                         uct_conn_t **conn_p, ucs_reason_t *why)
{
    uct_verbs_conn_t *conn = uct_verbs_dial_create(&uct_ud_kind, iface, device, remote, why);
    ucs_status_t status;

    if (conn == NULL) {
        return UCS_ERR_IO_ERROR;
    }
    status = set_up((uct_ud_conn_t *)conn, why);
    if (status != UCS_OK) {
        uct_verbs_conn_free(conn);
        return status;
    }
    *conn_p = &conn->conn;
    return UCS_OK;
}

void uct_ud_call(uct_verbs_conn_t *conn, uint64_t now)
{
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;
    ucs_reason_t why;

    if (ud->engine != NULL || (ud->calls != 0 && now - ud->called_at < CALL_INTERVAL_MIN)) {
        return;
    }
    if (ud->ah == NULL && !uct_ud_find_route(ud, &why)) {
        uct_verbs_conn_fail_path(conn, UCS_ERR_UNREACHABLE, why.text);
        return;
    }
    if (ud->calls != 0) {
        uct_ud_doubt_queue(conn->station);
    }
    uct_ud_send_control(ud, UCT_UD_CALL);
    ud->called_at = ucs_loop_now(conn->station->loop);
    ud->calls++;
    uct_verbs_dial_step(conn, UCT_VERBS_CALLED);
}

uint32_t uct_ud_take_inquiry(const uct_verbs_door_t *door)
{
    ucs_reason_t ignored;

    if (door == NULL || door->device->transport->lane != UCS_LANE_UD ||
        !uct_verbs_door_is_ready(door, &ignored)) {
        return 0;
    }
    uct_ud_doubt_receives(door->station);
    return door->station->ud->sendq.qp->qp_num;
}

void uct_ud_answered(uct_conn_t *conn, const uct_note_t *note)
{
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;
    uct_verbs_answer_t answer = {0};

    if (note != NULL) {
        memcpy(&answer, note, sizeof(answer));
    }
    /* The calls so far went astray, which says nothing of the path. A dial is redirected once. */
    if (answer.ud_qpn != 0 && answer.ud_qpn != ud->peer_qpn && answer.ud_qpn <= UCT_VERBS_QPN_MAX &&
        ud->peer_qpn == ud->base.remote.ud_qpn && ud->engine == NULL && ud->base.dial != NULL) {
        ud->peer_qpn = answer.ud_qpn;
        ud->base.dial->evidence.stepped_at = ucs_loop_now(ud->base.station->loop);
        uct_verbs_conn_touch(&ud->base);
    } else {
        uct_verbs_inquiry_answered(conn, note);
    }
}

/* A device that refuses our traffic class can still say so without it. */
static ucs_status_t find_route_back(uct_ud_conn_t *ud, ucs_reason_t *why)
{
    ucs_reason_t ignored;

    if (uct_ud_find_route(ud, why)) {
        return UCS_OK;
    }
    if (ud->base.marking.traffic_class != 0) {
        ud->base.marking.traffic_class = 0;
        if (uct_ud_find_route(ud, &ignored)) {
            uct_ud_send_control(ud, UCT_UD_REFUSE_MARKING);
        }
    }
    return UCS_ERR_UNREACHABLE;
}

static uct_ud_conn_t *accept_call(const uct_verbs_door_t *door, const uct_ud_control_t *call)
{
    ucs_reason_t why = {"out of memory"};
    uct_verbs_conn_t *conn = uct_verbs_conn_create(&uct_ud_kind, door, &call->from, &why);
    uct_ud_conn_t *ud = (uct_ud_conn_t *)conn;

    if (conn != NULL) {
        ud->peer_id = call->sender_id;
        uct_verbs_conn_mark(conn, &call->wish);
        if (uct_verbs_conn_list(conn, call->call, &why) == UCS_OK && set_up(ud, &why) == UCS_OK &&
            find_route_back(ud, &why) == UCS_OK && uct_ud_start(ud, call, 0)) {
            return ud;
        }
        uct_verbs_conn_free(conn);
    }
    ucs_info("%s refused a UD caller: %s", door->device->name, why.text);
    return NULL;
}

static void take_call(uct_verbs_station_t *station, const uct_ud_control_t *call)
{
    const uct_verbs_door_t *door = uct_verbs_door_at(station->iface, &call->to, &call->from);
    uct_verbs_conn_t *conn = uct_verbs_find_caller(station->iface, call->call);

    if (door == NULL || door->station != station || door->device->transport->lane != UCS_LANE_UD) {
        return;
    }
    if (conn == NULL) {
        conn = (uct_verbs_conn_t *)accept_call(door, call);
    } else {
        uct_ud_doubt_queue(station); /* our last answer has not arrived */
    }
    if (conn != NULL && conn->kind == &uct_ud_kind && !conn->conn.closed && conn->error == UCS_OK) {
        uct_ud_send_control((uct_ud_conn_t *)conn, UCT_UD_ACCEPT);
    }
}

void uct_ud_take_control(uct_verbs_station_t *station, const uct_ud_control_t *control)
{
    uct_ud_conn_t *ud = ucs_id_table_find(&station->ud->conns, control->receiver_id);

    if (control->type == UCT_UD_CALL) {
        take_call(station, control);
        return;
    }
    if (ud == NULL || ud->base.call != control->call || ud->base.conn.closed) {
        return;
    }

    if (control->type == UCT_UD_ACCEPT && ud->engine == NULL && ud->calls != 0) {
        /* After a repeat, there is no telling which call this answers. */
        uct_ud_start(ud, control, ud->calls == 1 ? ucs_loop_now(station->loop) - ud->called_at : 0);
    } else if (control->type == UCT_UD_REFUSE_MARKING && ud->engine == NULL) {
        uct_verbs_conn_fail(&ud->base, UCT_ERR_MARKING, "the peer's device refused it");
    } else if (control->type == UCT_UD_GOODBYE &&
               (ud->engine == NULL || control->sender_id == ud->peer_id)) {
        uct_verbs_conn_fail(&ud->base, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    }
}
