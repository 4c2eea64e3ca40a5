/*
 * RDMA reads and writes on users' buffers.
 *
 * A sender that takes an offered buffer back cannot deregister it, or a late read would end the
 * connection. It advances its revocation count instead, which the reader fetches after the payload:
 * a device serves reads in order.
 */
#include "pins.h"
#include "rc.h"

#include <errno.h>

/* The stream shares the queue pair, so transfers leave it half the queue, and take short turns. */
#define PIECE_MAX (256 * UCS_KIB)

/* An offer whose stamp is further than this from the first was made on another connection. */
#define STAMP_RANGE (1U << 24)

typedef struct uct_rc_transfer {
    TAILQ_ENTRY(uct_rc_transfer) link;
    uct_transfer_t order;
    size_t posted;
    uint32_t end; /* the send queue's count after its last request */
    uint32_t local_key;
    ucs_registration_t *registration; /* NULL if the order brought its own */
    uct_verbs_slot_t *stamp;          /* where the peer's count is read to, if it is */
} uct_rc_transfer_t;

static const struct ibv_mr *mr_of(const ucs_registration_t *registration)
{
    const uct_verbs_pin_t *pin = ucs_registration_handle(registration);

    return pin->mr;
}

static ucs_status_t check_user_memory(const uct_rc_conn_t *rc, ucs_reason_t *why)
{
    const uct_verbs_adapter_t *adapter = rc->base.station->port->adapter;

    if (adapter->cache == NULL) {
        *why = adapter->no_cache;
        return UCS_ERR_UNSUPPORTED;
    }
    if (adapter->is_tight) {
        return ucs_reason_set(why, UCS_ERR_EXCEEDS_LIMIT,
                              "the memlock limit is too low for them (see ulimit -l)");
    }
    return UCS_OK;
}

static ucs_registration_t *register_buffer(const uct_rc_conn_t *rc, void *address, size_t length,
                                           unsigned access, ucs_reason_t *why)
{
    ucs_registration_t *registration;

    if (check_user_memory(rc, why) != UCS_OK) {
        return NULL;
    }
    registration = uct_verbs_pin_cached(rc->base.station->port->adapter, address, length, access);
    if (registration == NULL) {
        uct_verbs_cannot("register a buffer", errno, why);
    }
    return registration;
}

static void put_registration(void *registration)
{
    ucs_regcache_put(registration);
}

static ucs_status_t open_buffer(uct_conn_t *conn, void *address, size_t length, unsigned access,
                                uct_memory_t *memory, ucs_reason_t *why)
{
    ucs_registration_t *registration =
        register_buffer((uct_rc_conn_t *)conn, address, length, access, why);

    if (registration == NULL) {
        return UCS_ERR_IO_ERROR;
    }
    *memory = (uct_memory_t){mr_of(registration)->rkey, mr_of(registration)->lkey, registration,
                             put_registration};
    return UCS_OK;
}

ucs_status_t uct_rc_offer(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                          ucs_reason_t *why)
{
    return open_buffer(conn, address, length, IBV_ACCESS_REMOTE_READ, memory, why);
}

ucs_status_t uct_rc_pin(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                        ucs_reason_t *why)
{
    unsigned access = uct_verbs_sink_access(((uct_rc_conn_t *)conn)->base.station->port);

    return open_buffer(conn, address, length, access, memory, why);
}

ucs_status_t uct_rc_expose(uct_conn_t *conn, void *address, size_t length, bool readable,
                           bool writable, uct_memory_t *memory, ucs_reason_t *why)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    unsigned access = (readable ? IBV_ACCESS_REMOTE_READ : 0) |
                      (writable ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0);
    ucs_status_t status = check_user_memory(rc, why);
    uct_verbs_pin_t *pin;

    if (status != UCS_OK) {
        return status;
    }
    pin = uct_verbs_pin(rc->base.station->port->adapter, address, length, access);
    if (pin == NULL) {
        return uct_verbs_cannot("register a region", errno, why);
    }
    *memory = (uct_memory_t){pin->mr->rkey, pin->mr->lkey, pin, uct_verbs_unpin};
    return UCS_OK;
}

void uct_rc_revoke(uct_conn_t *conn)
{
    const uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;

    conn->revocations++;
    if (rc->stamp != NULL) {
        atomic_store((_Atomic uint32_t *)rc->stamp->bytes, conn->revocations);
        /* The device must see this before the buffers' next contents. */
        ucs_weak_order_fence();
    }
}

/* Returns true if that was the transfer's last request. */
static bool add_request(uct_rc_conn_t *rc, uct_rc_transfer_t *transfer, uct_verbs_batch_t *batch)
{
    const uct_transfer_t *order = &transfer->order;
    size_t piece_max =
        ucs_min(ucs_min(rc->card.transfer_max, rc->peer_card.transfer_max), PIECE_MAX);
    size_t length = ucs_min(order->length - transfer->posted, piece_max);
    struct ibv_send_wr *request;

    if (length == 0) {
        request = uct_verbs_batch_add(batch, IBV_WR_RDMA_READ, transfer->stamp->bytes,
                                      sizeof(order->stamp), transfer->stamp->lkey);
        request->wr.rdma.remote_addr = rc->peer_card.stamp_address;
        request->wr.rdma.rkey = rc->peer_card.stamp_key;
        return true;
    }
    request = uct_verbs_batch_add(
        batch, order->kind == UCT_TRANSFER_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
        (char *)order->local + transfer->posted, length, transfer->local_key);
    request->wr.rdma.remote_addr = order->remote + transfer->posted;
    request->wr.rdma.rkey = order->key;
    transfer->posted += length;
    return transfer->posted == order->length && transfer->stamp == NULL;
}

static void post_more(uct_rc_conn_t *rc)
{
    uct_verbs_batch_t batch;

    uct_verbs_batch_init(&batch, &rc->sendq);
    while (rc->unposted != NULL && rc->is_open && rc->sendq.error == 0 &&
           uct_verbs_sendq_outstanding(&rc->sendq) < rc->sendq.depth / 2) {
        if (add_request(rc, rc->unposted, &batch)) {
            rc->unposted->end = rc->sendq.posted;
            rc->unposted = TAILQ_NEXT(rc->unposted, link);
        }
        batch.wants_completion = true;
    }
    uct_rc_post(rc, &batch);
}

static void free_transfer(uct_rc_conn_t *rc, uct_rc_transfer_t *transfer)
{
    uct_verbs_station_t *station = rc->base.station;

    if (transfer->registration != NULL) {
        ucs_regcache_put(transfer->registration);
    }
    if (transfer->stamp != NULL) {
        uct_verbs_slot_put(&station->words, transfer->stamp);
    }
    ucs_buffer_put(&station->iface->buffers, transfer, sizeof(*transfer));
}

/* On iWARP, only a read that follows a write shows that the write has arrived. */
static bool ends_with_stamp(const uct_rc_conn_t *rc, uct_transfer_kind_t kind)
{
    return kind == UCT_TRANSFER_READ_OFFER || (kind == UCT_TRANSFER_WRITE && uct_rc_is_iwarp(rc));
}

static bool acquire(uct_rc_conn_t *rc, uct_rc_transfer_t *transfer, ucs_reason_t *why)
{
    uct_verbs_station_t *station = rc->base.station;
    const uct_transfer_t *order = &transfer->order;
    unsigned access = order->kind == UCT_TRANSFER_WRITE ? 0 : uct_verbs_sink_access(station->port);

    if (order->local_memory != NULL) {
        transfer->local_key = order->local_memory->local_key;
    } else {
        transfer->registration = register_buffer(rc, order->local, order->length, access, why);
        if (transfer->registration == NULL) {
            return false;
        }
        transfer->local_key = mr_of(transfer->registration)->lkey;
    }
    return !ends_with_stamp(rc, order->kind) ||
           (transfer->stamp = uct_verbs_slot_get(&station->words, why)) != NULL;
}

ucs_status_t uct_rc_transfer(uct_conn_t *conn, const uct_transfer_t *order, ucs_reason_t *why)
{
    uct_rc_conn_t *rc = (uct_rc_conn_t *)conn;
    uct_rc_transfer_t *transfer;

    if (order->kind == UCT_TRANSFER_READ_OFFER &&
        (rc->peer_card.stamp_address == 0 ||
         order->stamp - rc->peer_card.first_stamp >= STAMP_RANGE)) {
        return UCS_ERR_CANCELED;
    }
    if (order->kind != UCT_TRANSFER_WRITE && rc->read_depth == 0) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "one of the devices has no RDMA read");
    }
    transfer = ucs_buffer_get(&rc->base.station->iface->buffers, sizeof(*transfer));
    if (transfer == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    *transfer = (uct_rc_transfer_t){.order = *order};
    if (!acquire(rc, transfer, why)) {
        free_transfer(rc, transfer);
        return UCS_ERR_IO_ERROR;
    }

    TAILQ_INSERT_TAIL(&rc->transfers, transfer, link);
    if (rc->unposted == NULL) {
        rc->unposted = transfer;
    }
    /*
     * The first of a burst leaves at once. The rest share a doorbell, at the next poll, unless
     * their key may be gone by then.
     */
    if (transfer == TAILQ_FIRST(&rc->transfers) || order->local_memory != NULL) {
        post_more(rc);
    } else {
        uct_verbs_conn_touch(&rc->base);
    }
    return UCS_OK;
}

void uct_rc_advance_transfers(uct_rc_conn_t *rc)
{
    uct_conn_t *conn = &rc->base.conn;
    uct_rc_transfer_t *transfer;

    /* After a refused post, the counts no longer say which requests the device took. */
    while ((transfer = TAILQ_FIRST(&rc->transfers)) != NULL && transfer != rc->unposted &&
           (int32_t)(rc->succeeded - transfer->end) >= 0 && rc->sendq.error == 0 && !conn->closed) {
        void *tag = transfer->order.tag;
        bool is_void = transfer->order.kind == UCT_TRANSFER_READ_OFFER &&
                       memcmp(transfer->stamp->bytes, &transfer->order.stamp,
                              sizeof(transfer->order.stamp)) != 0;

        TAILQ_REMOVE(&rc->transfers, transfer, link);
        free_transfer(rc, transfer);
        conn->events->transferred(conn, tag, is_void);
    }
    post_more(rc);
}

void uct_rc_drop_transfers(uct_rc_conn_t *rc)
{
    uct_rc_transfer_t *next;

    for (uct_rc_transfer_t *transfer = TAILQ_FIRST(&rc->transfers); transfer != NULL;
         transfer = next) {
        next = TAILQ_NEXT(transfer, link);
        free_transfer(rc, transfer);
    }
}
