/* The course of a dial on either kind of lane, and the listener's answers to its questions. */
#include "cm.h"
#include "rc.h"
#include "ud.h"

#include <ucs/sys/host.h>
#include <ucs/sys/time.h>

#include <stdio.h>
#include <stdlib.h>

/* Time between a dial's steps, which grows with its age. */
#define TICK_MIN   (10 * UCS_MSEC)
#define TICK_MAX   (50 * UCS_MSEC)
#define TICK_SHARE 16

static uint64_t now_of(const uct_verbs_conn_t *conn)
{
    return ucs_loop_now(conn->station->loop);
}

uct_verbs_conn_t *uct_verbs_dial_create(const uct_verbs_kind_t *kind, uct_iface_t *iface,
                                        const uct_device_t *device, const uct_address_t *remote,
                                        ucs_reason_t *why)
{
    const uct_verbs_door_t *door = uct_verbs_door_of((uct_verbs_iface_t *)iface, device);
    uct_verbs_address_t address;
    uct_verbs_conn_t *conn;

    uct_verbs_address_unpack(remote, &address);
    conn = uct_verbs_conn_create(kind, door, &address, why);
    if (conn == NULL) {
        return NULL;
    }
    ucs_reason_format(why, "out of memory");
    conn->dial = calloc(1, sizeof(*conn->dial));
    if (conn->dial == NULL || ucs_random_bytes(&conn->call, sizeof(conn->call), why) != UCS_OK) {
        uct_verbs_conn_free(conn);
        return NULL;
    }
    conn->conn.outlook = UCT_OUTLOOK_PROMISING;
    uct_verbs_conn_touch(conn);
    return conn;
}

void uct_verbs_dial_step(uct_verbs_conn_t *conn, unsigned steps)
{
    if (conn->dial != NULL) {
        uct_verbs_evidence_add(&conn->dial->evidence, steps, now_of(conn));
        uct_verbs_conn_touch(conn);
    }
}

static void begin(uct_verbs_conn_t *conn)
{
    uct_verbs_wish_t wish = {
        .marking = {.traffic_class = conn->remote.traffic_class,
                    .service_level = conn->remote.flags >> UCT_VERBS_SERVICE_LEVEL_SHIFT},
        .unmarked = conn->conn.unmarked,
    };

    conn->dial->begun_at = now_of(conn);
    conn->dial->evidence.stepped_at = conn->dial->begun_at;
    uct_verbs_conn_mark(conn, &wish);
    uct_verbs_cm_resolve(conn);
}

static void finish(uct_verbs_conn_t *conn)
{
    free(conn->dial);
    conn->dial = NULL;
    conn->conn.trouble = NULL;
    ucs_timer_stop(conn->station->loop, &conn->timer);
    if (!conn->uses_cm) {
        uct_verbs_cm_release(conn);
    }
}

static void judge(uct_verbs_conn_t *conn, uint64_t now)
{
    uct_verbs_dial_t *dial = conn->dial;
    uct_verbs_verdict_t verdict = uct_verbs_judge(&dial->evidence, conn->conn.unaided, now);

    conn->conn.outlook = verdict.outlook;
    conn->conn.trouble = verdict.trouble;
    if (verdict.is_final || (verdict.blames_path && uct_verbs_conn_is_marked(conn))) {
        uct_verbs_conn_fail_path(conn, UCS_ERR_UNREACHABLE, verdict.trouble);
    }
}

void uct_verbs_dial_advance(uct_verbs_conn_t *conn)
{
    uct_verbs_dial_t *dial = conn->dial;
    uint64_t now;

    if (dial->begun_at == 0) {
        begin(conn);
    }
    conn->conn.reached = conn->seen != 0;
    if (conn->seen & UCT_VERBS_GOT_FULL) {
        conn->conn.outlook = UCT_OUTLOOK_UNKNOWN;
        finish(conn);
        return;
    }
    if ((dial->evidence.steps & UCT_VERBS_RESOLVED) && conn->error == UCS_OK) {
        conn->kind->call(conn, now_of(conn));
    }

    now = now_of(conn);
    uct_verbs_evidence_add(&dial->evidence, conn->seen, now);
    judge(conn, now);
    if (conn->error == UCS_OK) {
        uint64_t tick = ucs_min(ucs_max((now - dial->begun_at) / TICK_SHARE, TICK_MIN), TICK_MAX);

        ucs_timer_start(conn->station->loop, &conn->timer, tick);
        conn->conn.events->writable(&conn->conn);
    }
}

bool uct_verbs_inquire(uct_conn_t *base, uct_note_t *note)
{
    uct_verbs_conn_t *conn = (uct_verbs_conn_t *)base;
    uct_verbs_question_t question = {.type = UCT_VERBS_INQUIRY, .request.call = conn->call};

    if (conn->dial == NULL || !uct_verbs_should_inquire(&conn->dial->evidence, now_of(conn))) {
        return false;
    }
    conn->dial->asked_at = now_of(conn);
    question.to = conn->remote;
    uct_verbs_address_unpack(&base->device->address, &question.from);
    memcpy(note, &question, sizeof(question));
    return true;
}

void uct_verbs_inquiry_answered(uct_conn_t *base, const uct_note_t *note)
{
    uct_verbs_conn_t *conn = (uct_verbs_conn_t *)base;
    uct_verbs_dial_t *dial = conn->dial;
    uct_verbs_answer_t answer;
    unsigned steps = 0;

    if (dial == NULL || note == NULL) {
        return;
    }
    memcpy(&answer, note, sizeof(answer));
    if (dial->was_known && !answer.is_known) {
        uct_verbs_conn_fail(conn, UCS_ERR_CONNECTION_RESET, "the peer has dropped the call");
    }
    dial->was_known |= answer.is_known != 0;
    dial->peer_marks |= answer.marks != 0;
    dial->evidence.confirmed_at = dial->asked_at;
    steps |= (answer.seen & UCT_VERBS_GOT_SMALL) ? UCT_VERBS_PEER_GOT_SMALL : 0;
    steps |= (answer.seen & UCT_VERBS_GOT_FULL) ? UCT_VERBS_PEER_GOT_FULL : 0;
    uct_verbs_dial_step(conn, steps);
}

void uct_verbs_refuse(uct_verbs_answer_t *answer, ucs_status_t status, const char *why)
{
    answer->status = status;
    snprintf(answer->refusal, sizeof(answer->refusal), "%.*s", (int)sizeof(answer->refusal) - 1,
             why);
}

void uct_verbs_take_refusal(uct_verbs_conn_t *conn, const uct_verbs_answer_t *answer)
{
    bool is_transient =
        answer->status == UCT_ERR_MARKING || answer->status == UCS_ERR_CONNECTION_RESET;
    char text[sizeof(answer->refusal)] = "";
    ucs_reason_t why;

    /* A peer's text must not be able to drive a terminal. */
    for (size_t i = 0; i + 1 < sizeof(text) && answer->refusal[i] != '\0'; i++) {
        text[i] = answer->refusal[i] >= ' ' && answer->refusal[i] <= '~' ? answer->refusal[i] : '?';
    }
    ucs_reason_format(&why, "at the peer: %s", text);
    uct_verbs_conn_fail(conn, is_transient ? (ucs_status_t)answer->status : UCS_ERR_UNREACHABLE,
                        why.text);
}

void uct_verbs_answer(uct_iface_t *base, const uct_note_t *note, uct_note_t *reply)
{
    uct_verbs_iface_t *iface = (uct_verbs_iface_t *)base;
    uct_verbs_answer_t answer = {0};
    uct_verbs_question_t question;
    const uct_verbs_conn_t *conn;

    memcpy(&question, note, sizeof(question));
    if (question.type == UCT_VERBS_INTRODUCTION) {
        uct_rc_answer(iface, &question, &answer);
    } else if ((conn = uct_verbs_find_caller(iface, question.request.call)) != NULL) {
        answer.is_known = !conn->conn.closed;
        answer.seen = (uint8_t)conn->seen;
        answer.marks = conn->marking.traffic_class != 0;
    } else {
        answer.ud_qpn = uct_ud_take_inquiry(uct_verbs_door_at(iface, &question.to, &question.from));
    }
    memcpy(reply, &answer, sizeof(answer));
}
