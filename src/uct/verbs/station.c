#include "station.h"

#include "cm.h"
#include "health.h"
#include "ud.h"

#include <ucs/sys/fd.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>

#define SLOT_HEADROOM 128
#define WORDS_A_CHUNK 256
#define CQ_GROWTH     4

/* Less than this share of a queue's receives wait to be posted again. */
#define WAITING_SHARE 4

static const uct_verbs_sizes_t roomy_sizes = {
    .slot_size = 4096 + SLOT_HEADROOM,
    .chunk_slots = 32,
    .send_slots_max = 4096,
    .rc_send_depth = 128,
    .rc_window = 48,
    .ring_slots = 32,
    .srq_depth = 1023, /* devices keep one entry spare, and round up to a power of two */
    .ud_send_depth = 256,
    .ud_receive_depth = 1408, /* enough for one peer to have the largest window */
    .first_cq_depth = 4095,
};

/* Two pages to a chunk. With one lane's first connection, all of it fits a limit of 64 KiB. */
static const uct_verbs_sizes_t tight_sizes = {
    .slot_size = UCT_VERBS_TIGHT_MTU + SLOT_HEADROOM,
    .chunk_slots = 7,
    .send_slots_max = 7,
    .rc_send_depth = 16,
    .rc_window = 6,
    .ring_slots = 7,
    .srq_depth = 7,
    .ud_send_depth = 8,
    .ud_receive_depth = 7,
    .first_cq_depth = 63,
};

static uct_verbs_sizes_t sizes_for(const uct_verbs_adapter_t *adapter)
{
    uct_verbs_sizes_t sizes = adapter->is_tight ? tight_sizes : roomy_sizes;
    unsigned depth_max = ucs_min(adapter->attr.max_qp_wr, adapter->attr.max_cqe / 4);

    sizes.rc_send_depth = ucs_min(sizes.rc_send_depth, depth_max);
    sizes.ring_slots = ucs_min(sizes.ring_slots, depth_max);
    sizes.srq_depth = ucs_min(sizes.srq_depth, ucs_min(adapter->attr.max_srq_wr, depth_max));
    sizes.ud_send_depth = ucs_min(sizes.ud_send_depth, depth_max);
    sizes.ud_receive_depth = ucs_min(sizes.ud_receive_depth, depth_max);
    return sizes;
}

static void init_slots(uct_verbs_station_t *station)
{
    uct_verbs_adapter_t *adapter = station->port->adapter;
    const uct_verbs_sizes_t *sizes = &station->sizes;
    unsigned word_access = IBV_ACCESS_REMOTE_READ | uct_verbs_sink_access(station->port);

    uct_verbs_short_send_init(&station->short_send);
    station->send_slots = (uct_verbs_slots_t){
        .adapter = adapter,
        .slot_size = sizes->slot_size,
        .chunk_slots = sizes->chunk_slots,
        .slots_max = sizes->send_slots_max,
        .access = IBV_ACCESS_LOCAL_WRITE,
    };
    station->receive_slots = station->send_slots;
    station->receive_slots.slots_max = UINT_MAX;
    station->words = (uct_verbs_slots_t){
        .adapter = adapter,
        .slot_size = UCT_VERBS_WORD_SIZE,
        .chunk_slots = WORDS_A_CHUNK,
        .slots_max = UINT_MAX,
        .access = word_access,
    };
}

static void close_channel(uct_verbs_station_t *station)
{
    ucs_fd_disown(station->channel->fd);
    ibv_destroy_comp_channel(station->channel);
}

static ucs_status_t open_channel(uct_verbs_station_t *station, ucs_reason_t *why)
{
    ucs_status_t status;

    station->channel = ibv_create_comp_channel(station->port->adapter->context);
    if (station->channel == NULL) {
        return uct_verbs_cannot("create a completion channel", errno, why);
    }
    ucs_fd_adopt(station->channel->fd);
    station->channel_watch.fd = station->channel->fd;

    if (fcntl(station->channel->fd, F_SETFL, O_NONBLOCK) != 0) {
        status = uct_verbs_cannot("set up a completion channel", errno, why);
    } else {
        status = ucs_loop_watch(station->loop, &station->channel_watch, EPOLLIN, why);
    }
    if (status != UCS_OK) {
        close_channel(station);
    }
    return status;
}

ucs_status_t uct_verbs_station_open(uct_verbs_station_t *station, ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;

    if (!station->tenant.has_joined) {
        status = uct_verbs_events_open(station, why);
    }
    if (status == UCS_OK && (status = open_channel(station, why)) == UCS_OK) {
        init_slots(station);
        station->state = UCT_VERBS_OPEN;
    }
    return status;
}

static uct_verbs_station_t *station_create(uct_verbs_iface_t *iface, const uct_verbs_port_t *port,
                                           ucs_reason_t *why)
{
    uct_verbs_station_t *station = calloc(1, sizeof(*station));

    if (station == NULL || !uct_verbs_polling_init(station)) {
        ucs_reason_format(why, "out of memory");
        free(station);
        return NULL;
    }
    station->iface = iface;
    station->loop = iface->iface.host->loop;
    station->port = port;
    station->sizes = sizes_for(port->adapter);
    station->rc_turn = (unsigned)iface->iface.host->worker_id;
    TAILQ_INIT(&station->conns);
    TAILQ_INIT(&station->touched);
    TAILQ_INIT(&station->starved);
    uct_verbs_health_init(station);

    if (uct_verbs_station_open(station, why) != UCS_OK) {
        uct_verbs_station_destroy(station);
        return NULL;
    }
    return station;
}

uct_verbs_station_t *uct_verbs_station_get(uct_verbs_iface_t *iface, const uct_verbs_port_t *port,
                                           ucs_reason_t *why)
{
    uct_verbs_station_t **station = &iface->stations;

    while (*station != NULL && (*station)->port != port) {
        station = &(*station)->next;
    }
    if (*station == NULL) {
        *station = station_create(iface, port, why);
    }
    return *station;
}

void uct_verbs_station_shut(uct_verbs_station_t *station)
{
    if (station->state == UCT_VERBS_SHUT) {
        return;
    }
    uct_ud_queue_close(station);
    if (station->srq != NULL) {
        ibv_destroy_srq(station->srq);
        station->srq = NULL;
        station->srq_stock = (uct_verbs_stock_t){0};
    }
    while (station->cqs != NULL) {
        uct_verbs_cq_t *cq = station->cqs;

        station->cqs = cq->next;
        ibv_destroy_cq(cq->cq);
        free(cq);
    }
    uct_verbs_slots_cleanup(&station->send_slots);
    uct_verbs_slots_cleanup(&station->receive_slots);
    uct_verbs_slots_cleanup(&station->words);

    ucs_timer_stop(station->loop, &station->rearm);
    ucs_poller_stop(station->loop, &station->poller);
    ucs_loop_unwatch(station->loop, &station->channel_watch);
    close_channel(station);
    station->polled.next = station->polled.count = 0;
    station->state = UCT_VERBS_SHUT;
}

void uct_verbs_station_destroy(uct_verbs_station_t *station)
{
    while (!TAILQ_EMPTY(&station->conns)) {
        uct_verbs_conn_free(TAILQ_FIRST(&station->conns));
    }
    uct_verbs_station_shut(station);
    uct_verbs_cm_drop_lookout(station);
    uct_verbs_events_close(station);
    ucs_timer_stop(station->loop, &station->repair);
    free(station->polled.entries);
    free(station);
}

/* Each is larger than the last, so few are polled however many peers there are. */
static uct_verbs_cq_t *cq_create(uct_verbs_station_t *station, unsigned depth, ucs_reason_t *why)
{
    const uct_verbs_adapter_t *adapter = station->port->adapter;
    uct_verbs_cq_t *cq = calloc(1, sizeof(*cq));

    if (cq == NULL) {
        ucs_reason_format(why, "out of memory");
        return NULL;
    }
    depth = ucs_min(depth, adapter->attr.max_cqe);
    cq->cq = ibv_create_cq(adapter->context, (int)depth, cq, station->channel, 0);
    if (cq->cq == NULL) {
        uct_verbs_cannot("create a completion queue", errno, why);
        free(cq);
        return NULL;
    }
    /* Any queue pair on the shared receive queue can complete all of it here. */
    cq->room = depth - station->sizes.srq_depth;
    ucs_poller_start(station->loop, &station->poller);
    return cq;
}

uct_verbs_cq_t *uct_verbs_reserve_cq(uct_verbs_station_t *station, unsigned entries,
                                     ucs_reason_t *why)
{
    size_t growth = station->port->adapter->is_tight ? 1 : CQ_GROWTH;
    size_t size = station->sizes.first_cq_depth + 1;
    uct_verbs_cq_t **cq = &station->cqs;

    for (; *cq != NULL && (*cq)->room < entries; cq = &(*cq)->next) {
        size = ucs_min(size * growth, INT_MAX);
    }
    if (*cq == NULL && (*cq = cq_create(station, (unsigned)size - 1, why)) == NULL) {
        return NULL;
    }
    (*cq)->room -= entries;
    return *cq;
}

void uct_verbs_stock_up(uct_verbs_station_t *station, uct_verbs_stock_t *stock, unsigned wanted,
                        ucs_reason_t *why)
{
    uct_verbs_slot_t *slot;

    while (stock->count < ucs_min(wanted + stock->written_off, stock->depth) &&
           (slot = uct_verbs_slot_get(&station->receive_slots, why)) != NULL) {
        uct_verbs_stock_return(stock, slot);
        stock->count++;
        stock->patience = -1;
    }
}

unsigned uct_verbs_stock_post(const uct_verbs_station_t *station, uct_verbs_stock_t *stock,
                              struct ibv_qp *qp, struct ibv_srq *srq)
{
    unsigned count = uct_verbs_post_receives(qp, srq, &stock->spent, station->sizes.slot_size);
    unsigned batch = ucs_min(ucs_max(stock->count / WAITING_SHARE, 1), UCT_VERBS_BATCH);

    stock->patience = stock->spent != NULL ? -1 : (int)batch - 1;
    return count;
}

ucs_status_t uct_verbs_prepare_sending(uct_verbs_station_t *station, ucs_reason_t *why)
{
    uct_verbs_slots_t *slots = &station->send_slots;

    slots->slots_max = station->sizes.send_slots_max;
    return slots->slot_count != 0 ? UCS_OK : uct_verbs_slots_grow(slots, why);
}

uct_verbs_slot_t *uct_verbs_send_slot(uct_verbs_station_t *station)
{
    uct_verbs_slots_t *slots = &station->send_slots;
    uct_verbs_slot_t *slot;
    ucs_reason_t why;

    if (ucs_unlikely(slots->unused == NULL) && slots->slot_count >= slots->slots_max) {
        return NULL;
    }
    slot = uct_verbs_slot_get(slots, &why);
    if (ucs_unlikely(slot == NULL)) {
        /* Failing is slow, so make do until the next connection. */
        slots->slots_max = slots->slot_count;
    }
    return slot;
}
