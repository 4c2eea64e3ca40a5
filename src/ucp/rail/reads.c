/* Pieces that a rail's device reads out of the peer's memory, with a key for that very device. */
#include "internal.h"

#include <ucp/rma/region.h>

static ucp_haul_access_t *access_of(const ucp_own_rail_t *own, ucp_haul_t *haul)
{
    return &haul->access[own - own->rail.channel.peer->rails.puller->rails];
}

void ucp_read_release(ucp_haul_access_t *access)
{
    if (access->sink.release != NULL) {
        access->sink.release(access->sink.handle);
    }
    *access = (ucp_haul_access_t){0};
}

static void find_key(ucp_own_rail_t *own, const ucp_haul_t *haul, ucp_haul_access_t *access)
{
    const ucp_source_t *source = &haul->order.source;
    ucp_source_ask_frame_t header = {ucp_frame(UCP_FRAME_SOURCE_ASK, 0, 0), *source, haul->number};
    size_t slot = source->id % UCP_RAIL_REGION_KEYS;

    ucp_read_release(access);
    access->connection = own->dials;
    if (source->kind == UCP_SOURCE_REGION && own->region_keys[slot].is_known &&
        own->region_keys[slot].region == source->id) {
        access->is_answered = true;
        access->source = (ucp_source_key_t){source->address, own->region_keys[slot].key, 0};
    } else {
        ucp_channel_queue(&own->rail.channel, &header.frame, sizeof(header), NULL);
    }
}

ucp_piece_way_t ucp_read_prepare(ucp_own_rail_t *own, const ucp_piece_t *piece)
{
    ucp_haul_t *haul = ucp_haul_of(piece->job);
    ucp_haul_access_t *access;

    if (haul == NULL || haul->is_framed || own->rail.conn->ops->pin == NULL) {
        return UCP_PIECE_BY_FRAME;
    }
    access = access_of(own, haul);
    if (access->connection != own->dials) {
        find_key(own, haul, access);
    }
    if (!access->is_answered) {
        return UCP_PIECE_AWAITS_KEY;
    }
    return access->source.address != 0 ? UCP_PIECE_BY_READ : UCP_PIECE_BY_FRAME;
}

static ucp_haul_t *find_haul(const ucp_puller_t *puller, uint64_t number)
{
    ucp_job_t *job = TAILQ_FIRST(&puller->schedule.jobs);

    while (job != NULL && ucp_haul_of(job)->number < number) {
        job = TAILQ_NEXT(job, link);
    }
    return job != NULL && ucp_haul_of(job)->number == number ? ucp_haul_of(job) : NULL;
}

void ucp_read_handle_key(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload)
{
    const ucp_source_key_frame_t *answer = &frame->source_key;
    ucp_own_rail_t *own = ucp_own_rail_of(peer->rails.speaking);
    const ucp_source_t *source;
    ucp_haul_access_t *access;
    ucp_haul_t *haul;

    if (own->rail.is_served) {
        ucp_rails_handle_stray(peer, frame, payload);
        return;
    }
    haul = find_haul(peer->rails.puller, answer->haul);
    if (haul == NULL || (access = access_of(own, haul))->connection != own->dials) {
        return;
    }
    access->is_answered = true;
    access->source = (ucp_source_key_t){answer->address, answer->key, answer->stamp};

    source = &haul->order.source;
    if (source->kind == UCP_SOURCE_REGION && answer->address != 0) {
        size_t slot = source->id % UCP_RAIL_REGION_KEYS;

        own->region_keys[slot].region = source->id;
        own->region_keys[slot].key = answer->key;
        own->region_keys[slot].is_known = true;
    }
}

/*
 * A region can be unmapped at any time, by any thread. So it is written through its own exposure,
 * which ends with it, and a late read fails.
 */
static ucs_status_t read_into_region(uct_conn_t *conn, ucp_worker_t *worker, uint64_t id,
                                     uct_transfer_t *transfer, ucs_reason_t *why)
{
    bool was_locked = worker->holds_regions_lock;
    ucp_region_t *region = ucp_region_find(worker, id);
    ucs_status_t status = UCS_ERR_CANCELED;
    uct_memory_t sink;

    if (region != NULL && (status = ucp_region_expose(region, NULL, conn, &sink, why)) == UCS_OK) {
        transfer->local_memory = &sink;
        status = conn->ops->transfer(conn, transfer, why);
        transfer->local_memory = NULL;
    }
    if (!was_locked) {
        ucp_regions_unlock(worker);
    }
    return status;
}

/* The whole buffer is pinned once: pieces fall differently each time, and would defeat the cache.
 */
static ucs_status_t read_into_buffer(uct_conn_t *conn, const ucp_haul_order_t *order,
                                     uct_memory_t *sink, uct_transfer_t *transfer,
                                     ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;

    if (sink->release == NULL) {
        status = conn->ops->pin(conn, order->request->data.bytes, order->length, sink, why);
    }
    transfer->local_memory = sink;
    return status == UCS_OK ? conn->ops->transfer(conn, transfer, why) : status;
}

bool ucp_read_start(ucp_own_rail_t *own, const ucp_piece_t *piece)
{
    ucp_haul_t *haul = ucp_haul_of(piece->job);
    const ucp_haul_order_t *order = &haul->order;
    ucp_haul_access_t *access = access_of(own, haul);
    ucp_worker_t *worker = own->rail.channel.peer->worker;
    uct_conn_t *conn = own->rail.conn;
    uct_transfer_t transfer = {
        .kind =
            order->source.kind == UCP_SOURCE_REGION ? UCT_TRANSFER_READ : UCT_TRANSFER_READ_OFFER,
        .length = piece->length,
        .remote = access->source.address + piece->offset,
        .key = access->source.key,
        .stamp = access->source.stamp,
    };
    ucs_status_t status;
    ucs_reason_t why;

    if (order->request != NULL) {
        transfer.local = order->request->data.bytes + piece->offset;
        status = read_into_buffer(conn, order, &access->sink, &transfer, &why);
    } else {
        transfer.local = (char *)(uintptr_t)order->address + piece->offset;
        status = read_into_region(conn, worker, order->region, &transfer, &why);
    }
    if (status != UCS_OK && status != UCS_ERR_CANCELED) {
        ucp_direct_warn_of_copying(worker, conn, &why);
    }
    haul->is_framed = status != UCS_OK;
    return status == UCS_OK;
}

void ucp_read_done(uct_conn_t *conn, UCS_UNUSED void *tag, bool is_void)
{
    ucp_own_rail_t *own = conn->owner;
    const ucp_piece_t *piece = &own->track->pieces[0];
    ucp_peer_t *peer = own->rail.channel.peer;

    /* A haul that ends, or is taken off this rail, closes it. So the piece has its job. */
    ucp_haul_of(piece->job)->is_framed |= is_void;
    ucp_rail_count(&own->rail, 0, piece->length);
    ucp_haul_finish_piece(peer, own->track, is_void);
}
