/*
 * RC: one queue pair per peer. The stream travels as sends of up to a slot, and bulk payloads as
 * RDMA reads and writes.
 *
 * Every message of the stream spends a credit, which comes back once its receive is posted again.
 * So an end with a ring of its own is never overrun, and neither end needs to know whether the
 * other has a ring or a shared receive queue.
 */
#ifndef UCT_VERBS_RC_H
#define UCT_VERBS_RC_H

#include "headway.h"
#include "meeting.h"

/* Not 7, which Soft-RoCE takes for "for ever". */
#define UCT_RC_RETRIES           6
#define UCT_RC_RNR_RETRY_FOREVER 7

/* Receives that need no credit: two for credits, as each returns half the window, and a goodbye. */
#define UCT_RC_SPARE_RECEIVES 3

/* Entries of the send queue that are kept for a probe and a goodbye. */
#define UCT_RC_SPARE_SENDS 2

typedef enum uct_rc_message_type {
    UCT_RC_DATA,
    UCT_RC_CREDITS,
    UCT_RC_GOODBYE
} uct_rc_message_type_t;

/* Starts every send. Immediate data would do, but iWARP has none. */
typedef struct uct_rc_header {
    uint8_t type;
    uint8_t number; /* a gap shows that a completion was lost; no window is this large */
    uint16_t credits;
} uct_rc_header_t;

typedef TAILQ_HEAD(, uct_rc_transfer) uct_rc_transfer_list_t;

typedef struct uct_rc_conn {
    uct_verbs_conn_t base;
    uct_verbs_sendq_t sendq;
    bool is_connected;
    bool is_open; /* to the owner's writes */

    unsigned credits;
    unsigned credits_pending; /* those in spare receives count once these are posted again */
    unsigned spent;           /* the peer's credits, until those receives are posted again... */
    unsigned owed;            /* ...and until a message returns them */
    uct_verbs_stock_t ring;   /* its depth is 0 on the shared queue */
    uct_verbs_slot_t **ring_slots;
    uint8_t next_sent; /* numbers of messages */
    uint8_t next_received;

    uct_rc_transfer_list_t transfers;
    struct uct_rc_transfer *unposted;
    uint32_t succeeded; /* requests up to the last good completion */
    uint32_t confirmed; /* up to the last that shows that the peer has them */
    uint8_t read_depth;
    uct_verbs_slot_t *stamp; /* `revocations`, for the peer to read; NULL if it makes no offers */

    uint32_t silent_at; /* the count of completions that has not changed... */
    uint64_t silent_since;
    unsigned nudges;
    uint32_t probed; /* requests up to the last probe */
    uint32_t steps;  /* completions that show the path to be moving */
    uct_verbs_headway_t headway;

    /* Ending. */
    atomic_uint events;  /* a bit for each ibv_event_type, from any thread */
    bool is_broken;      /* nothing more may be posted */
    bool is_stopped;     /* the queue pair is in the error state */
    uint64_t wait_until; /* for the rest of the flush, for our goodbye, or for the last receive */
    bool peer_has_left;
    bool is_garbled; /* so nothing more is delivered */
    bool has_last_receive;
    unsigned drains; /* of its completion queue, when that was heard of */
    bool is_disconnected;
    unsigned flushed;
    unsigned error_events;

    uct_rc_card_t card;
    uct_rc_card_t peer_card;
    bool is_prepared;
    bool may_receive; /* even if connecting has failed half-way */
    bool is_introducing;
    bool is_requesting; /* on iWARP: to destroy the id would block until rdma_cm has an answer */
    uct_verbs_cq_t *cq;
    unsigned cq_entries;
    uint32_t qpn; /* its key, once it is in the station's table */
    UT_hash_handle hh;
} uct_rc_conn_t;

extern const uct_verbs_kind_t uct_rc_kind;

static inline bool uct_rc_is_iwarp(const uct_rc_conn_t *rc)
{
    return rc->base.station->port->link == UCT_VERBS_IWARP;
}

/* rc_queue.c */

ucs_status_t uct_rc_open_srq(uct_verbs_station_t *station, ucs_reason_t *why);

/** Makes the queue pair and its buffers, and fills in the card. */
ucs_status_t uct_rc_create_queues(uct_rc_conn_t *rc, ucs_reason_t *why);

/** Posts the receives, unless that is done. These two fail the connection and return false. */
bool uct_rc_prepare(uct_rc_conn_t *rc);

/** Aims the prepared queue pair at the peer's. */
bool uct_rc_connect(uct_rc_conn_t *rc, const uct_rc_card_t *peer_card);

/** Stops the device from touching any buffer of the connection. Returns false if it will not. */
bool uct_rc_break(uct_rc_conn_t *rc);

/** The last resort for that. Afterwards the connection can only be freed. */
void uct_rc_destroy_queue_pair(uct_rc_conn_t *rc);

void uct_rc_cleanup(uct_verbs_conn_t *conn);

/* rc_setup.c */

ucs_status_t uct_rc_dial(uct_iface_t *iface, const uct_device_t *device,
                         const uct_address_t *remote, uct_proximity_t proximity, uct_conn_t **conn,
                         ucs_reason_t *why);
void uct_rc_call(uct_verbs_conn_t *conn, uint64_t now);
bool uct_rc_question(uct_conn_t *conn, uct_note_t *note);
void uct_rc_answered(uct_conn_t *conn, const uct_note_t *note);
uct_rc_request_t uct_rc_request_of(const uct_rc_conn_t *rc);
void uct_rc_take_answer(uct_rc_conn_t *rc, const uct_verbs_answer_t *answer);

void uct_rc_answer(uct_verbs_iface_t *iface, const uct_verbs_question_t *question,
                   uct_verbs_answer_t *answer);

/** Returns a connected queue pair, which owns @a cm_id; or NULL, with a refusal in @a answer. */
uct_rc_conn_t *uct_rc_accept(const uct_verbs_door_t *door, const uct_verbs_address_t *from,
                             const uct_rc_request_t *request, struct rdma_cm_id *cm_id,
                             uct_verbs_answer_t *answer);

/* rc_stream.c */

void uct_rc_take_completion(uct_verbs_station_t *station, const struct ibv_wc *completion);

/** Sends a message with no payload, and asks for its completion. False if there is no slot. */
bool uct_rc_send_bare(uct_rc_conn_t *rc, uct_rc_message_type_t type);

/** Posts @a batch, and fails the connection if the device refuses it. */
void uct_rc_post(uct_rc_conn_t *rc, uct_verbs_batch_t *batch);

/* rc_ending.c */

void uct_rc_take_error(uct_rc_conn_t *rc, const struct ibv_wc *completion,
                       const uct_verbs_sent_t *sent);
void uct_rc_take_events(uct_rc_conn_t *rc, unsigned events);
void uct_rc_take_disconnect(uct_rc_conn_t *rc);
void uct_rc_take_lost_completions(uct_rc_conn_t *rc);

/** For a connection that is ending: returns true once its error can be reported. */
bool uct_rc_conclude(uct_rc_conn_t *rc);

void uct_rc_drain(uct_conn_t *conn);
void uct_rc_destroy(uct_conn_t *conn);
bool uct_rc_retire(uct_verbs_conn_t *conn);

/* rc_transfer.c */

ucs_status_t uct_rc_transfer(uct_conn_t *conn, const uct_transfer_t *order, ucs_reason_t *why);
ucs_status_t uct_rc_offer(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                          ucs_reason_t *why);
ucs_status_t uct_rc_pin(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                        ucs_reason_t *why);
ucs_status_t uct_rc_expose(uct_conn_t *conn, void *address, size_t length, bool readable,
                           bool writable, uct_memory_t *memory, ucs_reason_t *why);
void uct_rc_revoke(uct_conn_t *conn);

/** Reports the transfers that are over, and posts more. */
void uct_rc_advance_transfers(uct_rc_conn_t *rc);
void uct_rc_drop_transfers(uct_rc_conn_t *rc);

/* rc_gpu.c */

ucs_status_t uct_rc_open_gpu(uct_conn_t *conn, const uct_gpu_range_t *range, uct_memory_t *memory,
                             ucs_reason_t *why);

#endif
