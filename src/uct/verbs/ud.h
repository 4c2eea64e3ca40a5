/*
 * UD: one queue pair per port for all peers, and an engine per connection that makes it reliable.
 *
 * Each datagram begins with the receiver's id for its connection. With an id of 0, a
 * uct_ud_control_t follows instead of the engine's bytes.
 */
#ifndef UCT_VERBS_UD_H
#define UCT_VERBS_UD_H

#include "headway.h"
#include "meeting.h"

#include <uct/datagram/engine.h>

#include <ucs/datastruct/id_table.h>

typedef enum uct_ud_control_type {
    UCT_UD_CALL = 1,
    UCT_UD_ACCEPT,
    UCT_UD_REFUSE_MARKING,
    UCT_UD_GOODBYE
} uct_ud_control_type_t;

typedef struct uct_ud_control {
    uint64_t call; /* which a stale or stray one does not know */
    uint64_t receiver_id;
    uint64_t sender_id;
    uint32_t token;
    uint32_t type;

    /* CALL */
    uct_verbs_wish_t wish;
    uint32_t reserved;
    uct_verbs_address_t from;
    uct_verbs_address_t to;
} uct_ud_control_t;

typedef struct uct_ud_conn {
    uct_verbs_conn_t base;
    uct_datagram_t *engine; /* NULL until the two ends have met */
    struct ibv_ah *ah;
    uint64_t id;
    uint64_t peer_id;
    uint32_t peer_qpn;
    uint64_t deadline; /* 0 unless it is among the timed */
    TAILQ_ENTRY(uct_ud_conn) timed_link;
    unsigned period; /* the last in which it sent to us */
    uint32_t token;
    unsigned calls;
    uint64_t called_at;
    uint64_t heard_at;
} uct_ud_conn_t;

typedef struct uct_ud_queue {
    uct_verbs_station_t *station;
    uct_verbs_sendq_t sendq;
    uct_verbs_batch_t batch; /* posted before control returns to the owner */
    uct_verbs_stock_t stock;
    unsigned receives_posted;
    bool is_broken; /* an error has stopped the queue pair */
    bool is_flushing;
    bool has_given_up; /* on restarting it, until the next connection or doubt */
    bool has_warned;
    ucs_timer_t watchdog; /* runs while completions that are due are in doubt... */
    unsigned completions;
    unsigned watched_completions; /* ...and expects more than these */
    uint32_t watched_sends;
    bool watches_sends; /* some awaited their completions when it started */
    uint64_t restarted_at;
    bool may_be_deaf;
    ucs_id_table_t conns;
    unsigned conn_count;
    struct uct_ud_route *routes;

    /* The engines' deadlines are too many and too fine for the loop's timers. */
    TAILQ_HEAD(, uct_ud_conn) timed;
    uint64_t earliest; /* no later than any of them */
    ucs_timer_t alarm;
    uint64_t polled_at; /* the clock is read once for a poll's datagrams; 0 between polls */

    /* The receives are shared among those who have sent in this period or the last. */
    unsigned period;
    uint64_t period_end;
    unsigned senders[2];
    unsigned arrivals; /* in this period */
} uct_ud_queue_t;

extern const uct_verbs_kind_t uct_ud_kind;

/** Only between a poll's first completion and its tending. */
static inline uint64_t uct_ud_poll_time(uct_ud_queue_t *queue)
{
    if (queue->polled_at == 0) {
        queue->polled_at = ucs_loop_now(queue->station->loop);
    }
    return queue->polled_at;
}

/* ud_queue.c */

/** Makes the station's queue pair, unless that is done. */
ucs_status_t uct_ud_queue_open(uct_verbs_station_t *station, ucs_reason_t *why);
void uct_ud_queue_close(uct_verbs_station_t *station);

/** Gives a new connection its id, and the queue more receives. */
ucs_status_t uct_ud_join(uct_ud_conn_t *ud, ucs_reason_t *why);

/** For a connection that hears nothing: sees to it that the queue pair itself is not stuck. */
void uct_ud_doubt_queue(uct_verbs_station_t *station);

/** The same, when a peer says that its calls go unanswered. */
void uct_ud_doubt_receives(uct_verbs_station_t *station);

/**
 * Adds a datagram to the batch, or posts a short one that has none before it. Returns false, and
 * has the connection wait, if there is no room.
 */
bool uct_ud_send(uct_ud_conn_t *ud, uint64_t receiver_id, const void *header, size_t header_length,
                 const void *payload, size_t payload_length);

/** Posts the batch. What the device refuses counts as lost. */
void uct_ud_post(uct_verbs_station_t *station);

void uct_ud_take_completion(uct_verbs_station_t *station, const struct ibv_wc *completion);

static inline bool uct_ud_needs_tending(const uct_ud_queue_t *queue)
{
    return queue->earliest != UCS_TIME_NEVER || queue->polled_at != 0 || queue->is_broken ||
           uct_verbs_stock_is_due(&queue->stock);
}

/** At the end of a poll: posts receives, mends the queue pair, and touches what is due. */
void uct_ud_tend(uct_verbs_station_t *station);

/* ud_routes.c */

/** Finds the connection its address handle. Returns false, and says why, on failure. */
bool uct_ud_find_route(uct_ud_conn_t *ud, ucs_reason_t *why);

/** Frees the address handles from that GID, whose connections must have failed. */
void uct_ud_drop_routes(uct_verbs_station_t *station, unsigned gid_index);

/** These two free handles, so the queue pair must hold no send. */
void uct_ud_free_stale_routes(const uct_ud_queue_t *queue);
void uct_ud_close_routes(uct_ud_queue_t *queue);

/* ud_stream.c */

/** Starts the engine. Returns false, having failed the connection, when out of memory. */
bool uct_ud_start(uct_ud_conn_t *ud, const uct_ud_control_t *peer, uint64_t round_trip);

void uct_ud_take_datagram(uct_ud_conn_t *ud, const void *datagram, size_t length);
void uct_ud_touch_due(uct_verbs_station_t *station);

/** Makes the next deadline wake a sleeping worker. */
void uct_ud_set_alarm(uct_verbs_station_t *station);

/* ud_setup.c */

ucs_status_t uct_ud_dial(uct_iface_t *iface, const uct_device_t *device,
                         const uct_address_t *remote, uct_proximity_t proximity, uct_conn_t **conn,
                         ucs_reason_t *why);
void uct_ud_call(uct_verbs_conn_t *conn, uint64_t now);
void uct_ud_answered(uct_conn_t *conn, const uct_note_t *note);

/** For a call that has not arrived at @a door, which may be NULL. Returns its queue pair, or 0. */
uint32_t uct_ud_take_inquiry(const uct_verbs_door_t *door);
void uct_ud_send_control(uct_ud_conn_t *ud, uct_ud_control_type_t type);
void uct_ud_take_control(uct_verbs_station_t *station, const uct_ud_control_t *control);

#endif
