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

static UCS_ALWAYS_INLINE void check_posting(uct_rc_conn_t *rc)
{
    if (ucs_unlikely(rc->sendq.error != 0)) {
        fail_posting(rc, "post a request", rc->sendq.error);
    }
}

void uct_rc_post(uct_rc_conn_t *rc, uct_verbs_batch_t *batch)
{
    uct_verbs_batch_post(batch);
    check_posting(rc);
}

static UCS_ALWAYS_INLINE void write_header(uct_rc_conn_t *rc, uct_rc_message_type_t type, char *to)
{
    const uct_rc_header_t header = {type, rc->next_sent, (uint16_t)rc->owed};

    rc->next_sent++;
    rc->owed = 0;
    rc->credits -= type == UCT_RC_DATA;
    memcpy(to, &header, sizeof(header));
}

/* Returns a slot that begins with a header, or NULL. */
static uct_verbs_slot_t *begin_message(uct_rc_conn_t *rc, uct_rc_message_type_t type)
{
    uct_verbs_slot_t *slot = uct_verbs_send_slot(rc->base.station);

    if (ucs_unlikely(slot == NULL)) {
        uct_verbs_conn_starve(&rc->base);
        return NULL;
    }
    write_header(rc, type, slot->bytes);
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

static UCS_NOINLINE size_t write_in_slots(uct_rc_conn_t *rc, const struct iovec *iov,
                                          unsigned count)
{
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

static size_t rc_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    uct_verbs_short_send_t *send = &rc->base.station->short_send;
    char *payload = send->bytes + sizeof(uct_rc_header_t);
    size_t length = 0;

    for (const struct iovec *part = iov; part != iov + count; part++) {
        if (part->iov_len > conn->caps.inline_size - length) {
            return write_in_slots(rc, iov, count);
        }
        ucs_copy(payload + length, part->iov_base, part->iov_len);
        length += part->iov_len;
    }
    if (ucs_unlikely(length == 0 || !may_write(rc))) {
        return write_in_slots(rc, iov, count);
    }
    write_header(rc, UCT_RC_DATA, send->bytes);
    uct_verbs_short_send_post(send, &rc->sendq, sizeof(uct_rc_header_t) + length, 0);
    check_posting(rc);
    return length;
}

static void take_message(uct_rc_conn_t *rc, const char *bytes, size_t length)
{
    uct_verbs_conn_t *conn = &rc->base;
    uct_rc_header_t header;

    memcpy(&header, bytes, sizeof(header));
    if (ucs_unlikely(length < sizeof(header) || header.type > UCT_RC_GOODBYE ||
                     rc->credits + rc->credits_pending + header.credits > rc->peer_card.window)) {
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

    if (ucs_likely(header.type == UCT_RC_DATA)) {
        rc->credits += header.credits;
        rc->spent++;
        /* Unpinning a closed connection would destroy it again, and cut its goodbye short. */
        if (ucs_likely(length > sizeof(header) && !conn->conn.closed)) {
            uct_conn_pin(&conn->conn);
            uct_verbs_conn_deliver(conn, bytes + sizeof(header), length - sizeof(header));
            uct_conn_unpin(&conn->conn);
        }
    } else if (header.type == UCT_RC_CREDITS) {
        rc->credits_pending += header.credits;
    } else {
        rc->peer_has_left = true;
        uct_verbs_conn_fail(conn, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    }
}

/* On iWARP, a send or a write completes once the local stack has it. Only a read comes back. */
static bool probes_by_reading(const uct_rc_conn_t *rc)
{
    return uct_rc_is_iwarp(rc);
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

static UCS_NOINLINE uct_rc_conn_t *find_conn(const uct_verbs_station_t *station, uint32_t qpn)
{
    uct_rc_conn_t *rc;

    HASH_FIND(hh, station->rc_conns, &qpn, sizeof(qpn), rc);
    return rc;
}

/* One message before its credits would need a message of their own, so that data may carry them. */
static bool is_restock_due(const uct_rc_conn_t *rc)
{
    return 2 * (rc->owed + rc->spent + 1) >= rc->card.window || rc->credits_pending != 0;
}

static bool is_ending(const uct_rc_conn_t *rc)
{
    return rc->base.error != UCS_OK || rc->is_broken;
}

void uct_rc_take_completion(uct_verbs_station_t *station, const struct ibv_wc *completion)
{
    unsigned kind = completion->wr_id % UCT_VERBS_WR_KINDS;
    uct_verbs_slot_t *slot = uct_verbs_received_slot(completion);
    uct_rc_conn_t *rc = station->rc_recent;

    if (rc == NULL || rc->qpn != completion->qp_num) {
        station->rc_recent = rc = find_conn(station, completion->qp_num);
    }

    if (kind == UCT_VERBS_WR_SEND) {
        station->has_new_room = true;
        if (rc != NULL) {
            take_send_completion(rc, completion);
            uct_verbs_conn_touch(&rc->base);
        }
        return;
    }
    /* Of a queue pair that has gone, only the shared receives are still ours. */
    if (ucs_unlikely(rc == NULL)) {
        if (kind == UCT_VERBS_WR_SHARED_RECEIVE) {
            uct_verbs_stock_return(&station->srq_stock, slot);
        }
        return;
    }

    if (ucs_unlikely(completion->status != IBV_WC_SUCCESS)) {
        uct_rc_take_error(rc, completion, NULL);
    } else if (ucs_likely(!rc->is_garbled)) {
        take_message(rc, slot->bytes, completion->byte_len);
    }
    uct_verbs_stock_return(kind == UCT_VERBS_WR_RECEIVE ? &rc->ring : &station->srq_stock, slot);
    if (is_restock_due(rc) || !uct_verbs_conn_is_steady(&rc->base) || is_ending(rc)) {
        uct_verbs_conn_touch(&rc->base);
    }
}

static bool restock(uct_rc_conn_t *rc)
{
    if (rc->ring.spent != NULL && rc->is_prepared) {
        uct_verbs_stock_post(rc->base.station, &rc->ring, rc->sendq.qp, NULL);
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
    if (ucs_unlikely(is_ending(rc)) || (is_restock_due(rc) && !restock(rc))) {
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
