/* How the two ends of an RC connection learn of each other's queue pair. */
#include "cm.h"
#include "rc.h"

#include <ucs/debug/log.h>

ucs_status_t uct_rc_dial(uct_iface_t *iface, const uct_device_t *device,
                         const uct_address_t *remote, UCS_UNUSED uct_proximity_t proximity,
                         uct_conn_t **conn_p, ucs_reason_t *why)
{
    uct_verbs_conn_t *conn = uct_verbs_dial_create(&uct_rc_kind, iface, device, remote, why);
    ucs_status_t status;

    if (conn == NULL) {
        return UCS_ERR_IO_ERROR;
    }
    status = uct_rc_create_queues((uct_rc_conn_t *)conn, why);
    if (status != UCS_OK) {
        uct_verbs_conn_free(conn);
        return status;
    }
    *conn_p = &conn->conn;
    return UCS_OK;
}

uct_rc_request_t uct_rc_request_of(const uct_rc_conn_t *rc)
{
    uct_rc_request_t request = {rc->base.call, rc->card, rc->base.remote.cookie, 0};

    request.card.wish = uct_verbs_conn_wish(&rc->base);
    return request;
}

static bool is_unplaced(const uct_rc_conn_t *rc)
{
    return !rc->is_connected && !rc->is_introducing && !rc->base.uses_cm;
}

/* A sideline comes first: rdma_cm may be absent from a container, and waits long for a loss. */
void uct_rc_call(uct_verbs_conn_t *conn, UCS_UNUSED uint64_t now)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    bool needs_cm = uct_rc_is_iwarp(rc);

    if (!uct_rc_prepare(rc)) {
        return;
    }
    if (is_unplaced(rc) && (needs_cm || conn->conn.unaided) && conn->cm_id != NULL &&
        conn->remote.cm_port != 0) {
        conn->call++; /* the peer may have answered an introduction that was lost */
        uct_verbs_cm_connect(conn);
    }

    /* A small packet goes before the owner's full-size one, to tell the two kinds of loss apart. */
    if (rc->is_connected && !rc->is_open && !rc->is_broken && uct_rc_send_bare(rc, UCT_RC_DATA)) {
        rc->is_open = true;
        uct_verbs_dial_step(conn, UCT_VERBS_CALLED);
    }
}

bool uct_rc_question(uct_conn_t *conn, uct_note_t *note)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    uct_verbs_question_t question = {.type = UCT_VERBS_INTRODUCTION};

    if (!rc->is_prepared || !is_unplaced(rc) || uct_rc_is_iwarp(rc)) {
        return uct_verbs_inquire(conn, note);
    }
    question.request = uct_rc_request_of(rc);
    question.to = rc->base.remote;
    uct_verbs_address_unpack(&conn->device->address, &question.from);
    memcpy(note, &question, sizeof(question));
    rc->is_introducing = true;
    return true;
}

void uct_rc_take_answer(uct_rc_conn_t *rc, const uct_verbs_answer_t *answer)
{
    uct_verbs_conn_t *conn = &rc->base;

    if (answer->status != UCS_OK) {
        uct_verbs_take_refusal(conn, answer);
    } else if (conn->dial != NULL && conn->error == UCS_OK) {
        conn->dial->was_known = true;
        conn->dial->peer_marks = answer->marks != 0;
        uct_rc_connect(rc, &answer->card);
    }
    uct_verbs_conn_touch(conn);
}

void uct_rc_answered(uct_conn_t *conn, const uct_note_t *note)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    uct_verbs_answer_t answer;

    if (!rc->is_introducing) {
        uct_verbs_inquiry_answered(conn, note);
        return;
    }
    rc->is_introducing = false;
    if (note != NULL) {
        memcpy(&answer, note, sizeof(answer));
        uct_rc_take_answer(rc, &answer);
    }
}

static void describe(const uct_rc_conn_t *rc, uct_verbs_answer_t *answer)
{
    answer->is_known = true;
    answer->marks = rc->base.marking.traffic_class != 0;
    answer->card = rc->card;
}

static ucs_status_t set_up_caller(uct_rc_conn_t *rc, const uct_rc_request_t *request,
                                  ucs_reason_t *why)
{
    uct_verbs_conn_t *conn = &rc->base;
    ucs_status_t status = uct_verbs_conn_list(conn, request->call, why);

    if (status != UCS_OK || (status = uct_rc_create_queues(rc, why)) != UCS_OK) {
        return status;
    }
    uct_verbs_conn_mark(conn, &request->card.wish);
    rc->is_open = uct_rc_prepare(rc) && uct_rc_connect(rc, &request->card);
    if (conn->failure != NULL) {
        *why = *conn->failure;
    }
    return conn->error;
}

uct_rc_conn_t *uct_rc_accept(const uct_verbs_door_t *door, const uct_verbs_address_t *from,
                             const uct_rc_request_t *request, struct rdma_cm_id *cm_id,
                             uct_verbs_answer_t *answer)
{
    ucs_reason_t why = {"the caller's address is malformed"};
    ucs_status_t status = UCS_ERR_IO_ERROR;
    uct_verbs_conn_t *conn = NULL;

    if (uct_verbs_address_is_valid(from)) {
        conn = uct_verbs_conn_create(&uct_rc_kind, door, from, &why);
    }
    if (conn != NULL) {
        conn->cm_id = cm_id;
        conn->uses_cm = cm_id != NULL;
        status = set_up_caller((uct_rc_conn_t *)conn, request, &why);
        if (status == UCS_OK) {
            describe((uct_rc_conn_t *)conn, answer);
            return (uct_rc_conn_t *)conn;
        }
        conn->cm_id = NULL;
        uct_conn_close(&conn->conn);
    }
    ucs_info("%s refused an RC caller: %s", door->device->name, why.text);
    uct_verbs_refuse(answer, status, why.text);
    return NULL;
}

void uct_rc_answer(uct_verbs_iface_t *iface, const uct_verbs_question_t *question,
                   uct_verbs_answer_t *answer)
{
    const uct_verbs_conn_t *known = uct_verbs_find_caller(iface, question->request.call);
    const uct_verbs_door_t *door = uct_verbs_door_at(iface, &question->to, &question->from);

    if (known != NULL && known->kind == &uct_rc_kind) {
        describe((const uct_rc_conn_t *)known, answer);
    } else if (known != NULL || door == NULL || door->device->transport->lane == UCS_LANE_UD ||
               door->station->port->link == UCT_VERBS_IWARP) {
        uct_verbs_refuse(answer, UCS_ERR_UNREACHABLE, "it has no such RC device");
    } else {
        uct_rc_accept(door, &question->from, &question->request, NULL, answer);
    }
}
