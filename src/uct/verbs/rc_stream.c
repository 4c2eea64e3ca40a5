/* Moving the stream over an RC queue pair. */
#include "health.h"
#include "rc.h"

#include <uct/base/gather.h>

#include <ucs/sys/time.h>

#include <errno.h>

/*
 * A device repeats a lost last packet only after a seventh of PEER_TIMEOUT, but at once if a later
 * one shows the gap. So silence is met with a few probes, each after four times as long.
 */
#define FIRST_NUDGE (15 * UCS_MSEC)
#define NUDGES_MAX  4

static bool has_send_room(const uct_rc_conn_t *rc)
{
    return uct_verbs_sendq_outstanding(&rc->sendq) + UCT_RC_SPARE_SENDS < rc->sendq.depth;
}

static bool may_write(const uct_rc_conn_t *rc)
{
    return rc->credits != 0 && has_send_room(rc) && rc->is_open && rc->sendq.error == 0;
}

/* Some devices take no request once a refusal has broken the queue pair. */
static void fail_posting(uct_rc_conn_t *rc, const char *step, int error)
{
    ucs_reason_t why;

    rc->is_open = false;
    rc->base.conn.may_be_refusal |= rc->base.error == UCS_OK;
    uct_verbs_conn_fail(&rc->base, uct_verbs_cannot(step, error, &why), why.text);
}

void uct_rc_post(uct_rc_conn_t *rc, uct_verbs_batch_t *batch)
{
    uct_verbs_batch_post(batch);
    if (ucs_unlikely(rc->sendq.error != 0)) {
        fail_posting(rc, "post a request", rc->sendq.error);
    }
}

/* Returns a slot that begins with a header, or NULL. */
static uct_verbs_slot_t *begin_message(uct_rc_conn_t *rc, uct_rc_message_type_t type)
{
    uct_verbs_slot_t *slot = uct_verbs_send_slot(rc->base.station);
    uct_rc_header_t header = {type, rc->next_sent, (uint16_t)rc->owed};

    if (ucs_unlikely(slot == NULL)) {
        uct_verbs_conn_starve(&rc->base);
        return NULL;
    }
    memcpy(slot->bytes, &header, sizeof(header));
    rc->next_sent++;
    rc->owed = 0;
    rc->credits -= type == UCT_RC_DATA;
    return slot;
}

bool uct_rc_send_bare(uct_rc_conn_t *rc, uct_rc_message_type_t type)
{
    uct_verbs_slot_t *slot = begin_message(rc, type);
    uct_verbs_batch_t batch;

    if (slot == NULL) {
        return false;
    }
    uct_verbs_batch_init(&batch, &rc->sendq);
    uct_verbs_batch_send(&batch, slot, sizeof(uct_rc_header_t), 0);
    batch.wants_completion |= type != UCT_RC_CREDITS;
    uct_rc_post(rc, &batch);
    return true;
}

static size_t rc_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    size_t message_max = ucs_min(rc->card.message_max, rc->peer_card.message_max);
    size_t total = uct_iov_length(iov, count);
    uct_gather_t source = {.iov = iov};
    uct_verbs_batch_t batch;
    uct_verbs_slot_t *slot;
    size_t written = 0;

    uct_verbs_batch_init(&batch, &rc->sendq);
    while (written < total && may_write(rc) && (slot = begin_message(rc, UCT_RC_DATA)) != NULL) {
        size_t length = ucs_min(total - written, message_max - sizeof(uct_rc_header_t));

        uct_gather_copy(&source, slot->bytes + sizeof(uct_rc_header_t), length);
        uct_verbs_batch_send(&batch, slot, sizeof(uct_rc_header_t) + length, 0);
        written += length;
    }
    uct_rc_post(rc, &batch);
    rc->base.is_blocked |= written < total;
    return written;
}

static void take_message(uct_rc_conn_t *rc, const char *bytes, size_t length)
{
    uct_verbs_conn_t *conn = &rc->base;
    uct_rc_header_t header;

    memcpy(&header, bytes, sizeof(header));
    rc->credits_pending += header.credits;
    if (ucs_unlikely(length < sizeof(header) || header.type > UCT_RC_GOODBYE ||
                     rc->credits + rc->credits_pending > rc->peer_card.window)) {
        rc->is_garbled = true;
        uct_verbs_conn_fail(conn, UCS_ERR_IO_ERROR, "the peer sent a malformed message");
        return;
    }
    if (ucs_unlikely(header.number != rc->next_received++)) {
        rc->is_garbled = true;
        /* A stranger must not be able to have the queues rebuilt under every other peer. */
        if (conn->conn.is_trusted) {
            uct_rc_take_lost_completions(rc);
        } else {
            uct_verbs_conn_fail(conn, UCS_ERR_IO_ERROR, UCT_VERBS_LOST_COMPLETIONS);
        }
        return;
    }
    conn->seen |= UCT_VERBS_GOT_SMALL | (length >= conn->mtu ? UCT_VERBS_GOT_FULL : 0);

    if (ucs_unlikely(header.type == UCT_RC_GOODBYE)) {
        rc->peer_has_left = true;
        uct_verbs_conn_fail(conn, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    } else if (header.type == UCT_RC_DATA) {
        rc->spent++;
        if (length > sizeof(header) && !conn->conn.closed) {
            uct_conn_pin(&conn->conn);
            uct_verbs_conn_deliver(conn, bytes + sizeof(header), length - sizeof(header));
            uct_conn_unpin(&conn->conn);
        }
    }
}

/* On iWARP, a send or a write completes once the local stack has it. Only a read comes back. */
static bool probes_by_reading(const uct_rc_conn_t *rc)
{
    return rc->base.station->port->link == UCT_VERBS_IWARP;
}

static void take_send_completion(uct_rc_conn_t *rc, const struct ibv_wc *completion)
{
    const uct_verbs_sent_t *sent = uct_verbs_sendq_complete(&rc->sendq, completion->wr_id);

    if (ucs_unlikely(completion->status != IBV_WC_SUCCESS)) {
        uct_rc_take_error(rc, completion, sent);
        return;
    }
    rc->succeeded = rc->sendq.completed;
    if (!probes_by_reading(rc) || (sent != NULL && sent->opcode == IBV_WR_RDMA_READ)) {
        rc->confirmed = rc->succeeded;
    }
    /* A stack that takes a whole piece of a transfer has made room for it. */
    rc->steps += rc->confirmed == rc->succeeded || (sent != NULL && sent->opcode != IBV_WR_SEND);
    rc->base.seen |= UCT_VERBS_GOT_SMALL;
}

void uct_rc_take_completion(uct_verbs_station_t *station, const struct ibv_wc *completion)
{
    unsigned kind = completion->wr_id % UCT_VERBS_WR_KINDS;
    uct_verbs_slot_t *slot = uct_verbs_received_slot(completion);
    uct_rc_conn_t *rc = station->rc_recent;

    if (rc == NULL || rc->qpn != completion->qp_num) {
        HASH_FIND(hh, station->rc_conns, &completion->qp_num, sizeof(completion->qp_num), rc);
        station->rc_recent = rc;
    }

    /* Of a queue pair that has gone, only the shared receives are still ours. */
    if (rc != NULL && kind == UCT_VERBS_WR_SEND) {
        take_send_completion(rc, completion);
    } else if (rc != NULL && ucs_unlikely(completion->status != IBV_WC_SUCCESS)) {
        uct_rc_take_error(rc, completion, NULL);
    } else if (rc != NULL && !rc->is_garbled) {
        take_message(rc, slot->bytes, completion->byte_len);
    }

    if (kind == UCT_VERBS_WR_SHARED_RECEIVE) {
        uct_verbs_stock_return(&station->srq_stock, slot);
    } else if (rc != NULL && kind == UCT_VERBS_WR_RECEIVE) {
        uct_verbs_stock_return(&rc->ring, slot);
    }
    if (rc != NULL) {
        uct_verbs_conn_touch(&rc->base);
    }
}

static bool restock(uct_rc_conn_t *rc)
{
    if (rc->ring.spent != NULL && rc->is_prepared) {
        uct_verbs_post_receives(rc->sendq.qp, NULL, &rc->ring.spent,
                                rc->base.station->sizes.slot_size);
        if (rc->ring.spent != NULL) {
            fail_posting(rc, "post a receive", errno);
            return false;
        }
    }
    rc->owed += rc->spent;
    rc->spent = 0;
    rc->credits += rc->credits_pending;
    rc->credits_pending = 0;
    return true;
}

static bool rc_advance(uct_verbs_conn_t *conn)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;

    if (!TAILQ_EMPTY(&rc->transfers)) {
        uct_rc_advance_transfers(rc);
    }
    if (ucs_unlikely(conn->error != UCS_OK || rc->is_broken || rc->is_disconnected) ||
        !restock(rc)) {
        return uct_rc_conclude(rc);
    }

    if (may_write(rc)) {
        uct_verbs_conn_unblock(conn);
    }
    if (2 * rc->owed >= rc->card.window && has_send_room(rc) && rc->is_open && !conn->conn.closed) {
        uct_rc_send_bare(rc, UCT_RC_CREDITS);
    }
    return false;
}

/* The peer's device answers either kind, and neither takes a receive. */
static void post_probe(uct_rc_conn_t *rc)
{
    struct ibv_send_wr *request;
    uct_verbs_batch_t batch;

    uct_verbs_batch_init(&batch, &rc->sendq);
    request = probes_by_reading(rc)
                  ? uct_verbs_batch_add(&batch, IBV_WR_RDMA_READ,
                                        rc->stamp->bytes + UCT_VERBS_WORD_SIZE / 2,
                                        sizeof(rc->card.first_stamp), rc->stamp->lkey)
                  : uct_verbs_batch_add(&batch, IBV_WR_RDMA_WRITE, NULL, 0, 0);
    request->wr.rdma.remote_addr = rc->peer_card.stamp_address;
    request->wr.rdma.rkey = rc->peer_card.stamp_key;
    batch.wants_completion = true;
    rc->probed = rc->sendq.posted;
    uct_rc_post(rc, &batch);
}

static void rc_probe(uct_conn_t *conn)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;

    if (rc->is_open && !uct_verbs_sendq_awaits(&rc->sendq)) {
        post_probe(rc);
    }
}

static bool rc_delivered(uct_conn_t *conn)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;

    if (rc->confirmed != rc->sendq.posted) {
        rc_probe(conn);
        return false;
    }
    return rc->sendq.error == 0;
}

static uint64_t rc_silence(uct_conn_t *conn, uint64_t now)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;

    if (!uct_verbs_sendq_awaits(&rc->sendq)) {
        rc->silent_since = 0;
        return 0;
    }
    if (rc->silent_since == 0 || rc->silent_at != rc->sendq.completed) {
        rc->silent_since = now;
        rc->silent_at = rc->sendq.completed;
        rc->nudges = 0;
    }
    if (rc->nudges < NUDGES_MAX && now - rc->silent_since >= FIRST_NUDGE << 2 * rc->nudges &&
        rc->is_open && has_send_room(rc) && conn->caps.judges_loss) {
        rc->nudges++;
        post_probe(rc);
    }
    return now - rc->silent_since;
}

static bool is_owed_an_answer(const uct_rc_conn_t *rc)
{
    if (!probes_by_reading(rc)) {
        return uct_verbs_sendq_awaits(&rc->sendq);
    }
    /* A probe is among the outstanding requests, or there is no room for one. */
    return rc->probed - rc->sendq.completed - 1 < uct_verbs_sendq_outstanding(&rc->sendq) ||
           !has_send_room(rc);
}

/* A probe needs no credit, so a peer that is only slow to receive never shows here. */
static uint64_t rc_stall(uct_conn_t *conn, uint64_t now)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    uint64_t stall = uct_verbs_headway_stall(&rc->headway, rc->steps, is_owed_an_answer(rc), now);

    if (uct_verbs_headway_wants_probe(&rc->headway, now) && rc->is_open) {
        post_probe(rc);
        uct_verbs_headway_stall(&rc->headway, rc->steps, true, now);
    }
    rc_silence(conn, now); /* for its nudges */
    return stall;
}

static const uct_conn_ops_t rc_ops = {
    .write = rc_write,
    .destroy = uct_rc_destroy,
    .delivered = rc_delivered,
    .silence = rc_silence,
    .stall = rc_stall,
    .drain = uct_rc_drain,
    .probe = rc_probe,
    .question = uct_rc_question,
    .answered = uct_rc_answered,
    .transfer = uct_rc_transfer,
    .offer = uct_rc_offer,
    .expose = uct_rc_expose,
    .pin = uct_rc_pin,
    .open_gpu = uct_rc_open_gpu,
    .revoke = uct_rc_revoke,
};

const uct_verbs_kind_t uct_rc_kind = {
    .ops = &rc_ops,
    .size = sizeof(uct_rc_conn_t),
    .call = uct_rc_call,
    .advance = rc_advance,
    .retire = uct_rc_retire,
    .cleanup = uct_rc_cleanup,
};
