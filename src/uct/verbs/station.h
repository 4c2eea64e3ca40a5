/*
 * One worker's queues on one port, and the polling of them.
 *
 * Completions, timers and callbacks only note what happened and touch the connection. At the end
 * of the poll each touched one is settled, once: that posts receives and raises its events.
 */
#ifndef UCT_VERBS_STATION_H
#define UCT_VERBS_STATION_H

#include "iface.h"
#include "queues.h"
#include "tenancy.h"

/* A revocation count, and a place that a probe may read to. */
#define UCT_VERBS_WORD_SIZE 16

typedef TAILQ_HEAD(uct_verbs_conn_list, uct_verbs_conn) uct_verbs_conn_list_t;

typedef struct uct_verbs_sizes {
    unsigned slot_size; /* holds a full packet and its routing header */
    unsigned chunk_slots;
    unsigned send_slots_max;
    unsigned rc_send_depth;
    unsigned rc_window;  /* messages that one peer may have on the shared receive queue */
    unsigned ring_slots; /* of a peer's own ring, while the budget is plentiful */
    unsigned srq_depth;
    unsigned ud_send_depth;
    unsigned ud_receive_depth;
    unsigned first_cq_depth;
} uct_verbs_sizes_t;

/* A completion queue never overruns: each queue pair reserves an entry for every request. */
typedef struct uct_verbs_cq {
    struct uct_verbs_cq *next;
    struct ibv_cq *cq;
    unsigned room;
    unsigned freed;  /* room again, once what is left of its queue pairs has been polled */
    unsigned drains; /* polls that have emptied it */
    bool is_armed;
} uct_verbs_cq_t;

/* Receives that go back to their queue. They wait for each other, since a post is costly. */
typedef struct uct_verbs_stock {
    uct_verbs_slot_t *spent;
    int patience;         /* on a shared queue: how many more may be spent before they are posted */
    unsigned count;       /* posted or spent */
    unsigned depth;       /* of the queue */
    unsigned written_off; /* of the count: the device may have lost their completions */
} uct_verbs_stock_t;

/* Completions that have been polled. Those from `next` on have yet to be dispatched. */
typedef struct uct_verbs_polled {
    struct ibv_wc *entries;
    unsigned next;
    unsigned count;
    unsigned capacity;
} uct_verbs_polled_t;

typedef enum uct_verbs_station_state {
    UCT_VERBS_SHUT, /* it has no queues, and its doors wait for them */
    UCT_VERBS_OPEN,
    UCT_VERBS_CLEARING /* to be shut once its connections have gone */
} uct_verbs_station_state_t;

struct uct_verbs_station {
    uct_verbs_station_t *next;
    uct_verbs_iface_t *iface;
    ucs_loop_t *loop;
    const uct_verbs_port_t *port;
    uct_verbs_sizes_t sizes;

    uct_verbs_station_state_t state;
    uct_verbs_tenant_t tenant;
    ucs_timer_t repair; /* runs while it is not open */
    uint64_t repair_delay;
    uint64_t reviewed_at;
    struct rdma_cm_id *lookout; /* hears of the device's removal, or is NULL */
    const uct_verbs_door_t *lookout_door;

    ucs_poller_t poller; /* runs while there are connections; else the channel wakes it */
    struct ibv_comp_channel *channel;
    ucs_watch_t channel_watch;
    ucs_watch_t events_watch; /* its `ready` is NULL if this station does not watch */
    uct_verbs_cq_t *cqs;
    uct_verbs_polled_t polled;
    ucs_timer_t rearm; /* stands in for the channel while a queue cannot be armed */

    uct_verbs_short_send_t short_send;
    uct_verbs_slots_t send_slots;
    uct_verbs_slots_t receive_slots;
    uct_verbs_slots_t words; /* revocation counts, and where a peer's are read to */

    uct_verbs_conn_list_t conns;
    uct_verbs_conn_list_t touched;
    uct_verbs_conn_list_t starved; /* they wait for a send slot, or for room in the UD queue */
    bool has_new_room;
    bool is_quiet; /* a poll since the last arming found nothing */

    struct ibv_srq *srq;
    uct_verbs_stock_t srq_stock;
    struct uct_rc_conn *rc_conns;  /* by queue pair number */
    struct uct_rc_conn *rc_recent; /* the last that had a completion, or NULL */
    unsigned rc_count;
    unsigned rc_turn;

    struct uct_ud_queue *ud;
};

/** Finds the worker's station on @a port, or makes it. Returns NULL, and says why, on failure. */
uct_verbs_station_t *uct_verbs_station_get(uct_verbs_iface_t *iface, const uct_verbs_port_t *port,
                                           ucs_reason_t *why);

/** Opens a shut station. Its doors' queues come afterwards. */
ucs_status_t uct_verbs_station_open(uct_verbs_station_t *station, ucs_reason_t *why);

/** Frees the queues and buffers of a station that has no connection. Not during a poll. */
void uct_verbs_station_shut(uct_verbs_station_t *station);

/** Discards what connections are left. */
void uct_verbs_station_destroy(uct_verbs_station_t *station);

/** Returns a completion queue that has set @a entries aside, or NULL. */
uct_verbs_cq_t *uct_verbs_reserve_cq(uct_verbs_station_t *station, unsigned entries,
                                     ucs_reason_t *why);

/** Adds spent slots until @a stock has @a wanted, or as many as can be had. */
void uct_verbs_stock_up(uct_verbs_station_t *station, uct_verbs_stock_t *stock, unsigned wanted,
                        ucs_reason_t *why);

static inline void uct_verbs_stock_return(uct_verbs_stock_t *stock, uct_verbs_slot_t *slot)
{
    slot->next = stock->spent;
    stock->spent = slot;
    stock->patience--;
}

static inline bool uct_verbs_stock_is_due(const uct_verbs_stock_t *stock)
{
    return stock->patience < 0;
}

/** Posts the spent slots, as uct_verbs_post_receives() does. */
unsigned uct_verbs_stock_post(const uct_verbs_station_t *station, uct_verbs_stock_t *stock,
                              struct ibv_qp *qp, struct ibv_srq *srq);

/** Returns NULL if all are in use, and then at least one will come back. */
uct_verbs_slot_t *uct_verbs_send_slot(uct_verbs_station_t *station);

/** Makes sure of that promise, for a connection that is about to be made. */
ucs_status_t uct_verbs_prepare_sending(uct_verbs_station_t *station, ucs_reason_t *why);

/* polling.c */

/** Returns false when out of memory. */
bool uct_verbs_polling_init(uct_verbs_station_t *station);

/** Dispatches one queue pair's completions out of turn, even from inside a poll. The rest wait. */
void uct_verbs_poll_for(uct_verbs_station_t *station, uct_verbs_cq_t *cq, uint32_t qpn);

#endif
