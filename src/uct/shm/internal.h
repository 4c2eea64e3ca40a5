/* State shared by the files of the shared-memory lane. */
#ifndef UCT_SHM_INTERNAL_H
#define UCT_SHM_INTERNAL_H

#include "segment.h"
#include "shm.h"

#include <uct/base/fd_queue.h>
#include <uct/base/listener.h>

#include <ucs/datastruct/choice.h>

#include <sys/types.h>

/* What a connection expects to write next: see claims.h. */
typedef struct uct_shm_claims {
    uint32_t slots_written_when_asked;
    uint16_t answer_bytes; /* that the last answer took of the byte ring */
    uint16_t bytes_left;   /* of those, in this pass */
    uint8_t passes_left;
} uct_shm_claims_t;

/* How one kind of write fills the byte ring: see writing.c. */
typedef struct uct_shm_filler {
    ucs_choice_t choice;
    uint8_t last_fill;
    uint8_t untimed_writes;
} uct_shm_filler_t;

typedef struct uct_shm_conn {
    uct_conn_t conn;
    TAILQ_ENTRY(uct_shm_conn) polled_link;
    struct uct_shm_iface *iface;
    uct_shm_half_t *in; /* NULL until the dialer's segment has arrived */
    uct_shm_half_t *out;

    /* Running counts, which wrap. */
    uint32_t slots_read;
    uint32_t bytes_read;
    uint32_t slots_written;
    uint32_t bytes_written;
    uint32_t slots_freed; /* out->slots_consumed when last read */
    uint32_t bytes_freed;
    uint32_t slots_read_at_sweep;

    uint32_t slot_bytes_taken; /* of the next slot, if the owner paused within it */

    uct_shm_claims_t claims;

    bool blocked; /* a write was short, and `writable` is owed */
    bool quiet;   /* the last poll found nothing */
    bool polled;
    bool drowsy; /* it asked to be rung at the last sweep, and nothing came */

    uct_shm_filler_t whole_filler;
    uct_shm_filler_t cut_filler;

    ucs_watch_t socket; /* carries descriptors and doorbells, and shows the peer's death */
    uct_shm_segment_t *segment;
    unsigned fences_in_vain;    /* since the doorbell last rang */
    ucs_timer_t doorbell_timer; /* runs after it has failed to ring */
    uct_fd_queue_t received_fds;
    pid_t peer_pid; /* in our PID namespace */
} uct_shm_conn_t;

typedef struct uct_shm_iface {
    uct_iface_t iface;
    ucs_poller_t poller;
    TAILQ_HEAD(, uct_shm_conn) polled;
    unsigned polled_count;
    unsigned conn_count;
    ucs_timer_t sweep;
    ucs_timer_t second_look;
    uct_listener_t listener;
    bool listening;
} uct_shm_iface_t;

/* writing.c */

void uct_shm_commit(uct_conn_t *conn, size_t length);
size_t uct_shm_write(uct_conn_t *conn, const struct iovec *iov, unsigned count);
bool uct_shm_has_room(uct_shm_conn_t *shm);

/* reading.c */

/** Delivers a batch from a pinned connection that has data. */
void uct_shm_read(uct_shm_conn_t *shm);

/** Delivers all that is left from a pinned connection whose peer has gone. */
void uct_shm_read_rest(uct_shm_conn_t *shm);

/** Whether the slot that follows the first @a count has been written. */
static inline bool uct_shm_is_written(const uct_shm_half_t *half, uint32_t count)
{
    const uct_shm_slot_t *slot = &half->slots[count % UCT_SHM_SLOTS];

    return atomic_load_explicit(&slot->sequence, memory_order_acquire) == count + 1;
}

static inline bool uct_shm_has_data(const uct_shm_conn_t *shm)
{
    return uct_shm_is_written(shm->in, shm->slots_read);
}

/* polling.c */

void uct_shm_polling_init(uct_shm_iface_t *iface);
void uct_shm_polling_cleanup(uct_shm_iface_t *iface);
void uct_shm_start_polling(uct_shm_conn_t *shm);
void uct_shm_stop_polling(uct_shm_conn_t *shm);

/* conn.c */

/** Wraps a connected socket, and owns it even on failure. Returns NULL and says why on failure. */
uct_shm_conn_t *uct_shm_conn_create(uct_shm_iface_t *iface, const uct_device_t *device, int fd,
                                    ucs_reason_t *why);

/** The dialer's first step: makes the segment and sends it. */
ucs_status_t uct_shm_conn_offer_segment(uct_shm_conn_t *shm, ucs_reason_t *why);

/** Rings if the peer has asked to be woken for @a event. */
void uct_shm_ring_doorbell(uct_shm_conn_t *shm, uint32_t event);

/*
 * Nothing orders this load after the stores that precede it, because a fence would stall every
 * send. The sleeper makes up for that by taking a second look (see polling.c). Only a peer that
 * has slept lately gets the fence.
 */
static UCS_ALWAYS_INLINE void uct_shm_wake_peer(uct_shm_conn_t *shm, uint32_t event)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (ucs_unlikely(atomic_load_explicit(&shm->out->wake_for, memory_order_relaxed) &
                     (event | UCT_SHM_WAKE_RECENT))) {
        uct_shm_ring_doorbell(shm, event);
    }
}

/* cross_memory.c */

/** Whether this process may use cross-memory attach at all. A peer can still refuse. */
bool uct_shm_cross_memory_exists(void);

ucs_status_t uct_shm_read_peer(uct_conn_t *conn, void *to, uint64_t from, size_t length,
                               uint32_t stamp, ucs_reason_t *why);
void uct_shm_revoke(uct_conn_t *conn);
bool uct_shm_is_revoked(uct_conn_t *conn, uint32_t stamp);

#endif
