/*
 * The memory that two workers share: one half for each to read.
 *
 * A half is a ring of slots and a ring of bytes. A short write sits in its slot, in the cache line
 * of the sequence number that publishes it. A long one goes to the byte ring in chunks, one slot
 * each, so that the reader copies one chunk out while the writer copies the next in. Pages of the
 * byte ring cost nothing until a long write touches them.
 *
 * The peer can write anywhere in the segment at any time: read each field once, and check it.
 */
#ifndef UCT_SHM_SEGMENT_H
#define UCT_SHM_SEGMENT_H

#include <ucs/sys/compiler.h>

#include <stdalign.h>
#include <stdatomic.h>

/* Two cache lines, because CPUs prefetch them in pairs. */
#define UCT_SHM_UNIT       ((size_t)2 * UCS_CACHE_LINE)
#define UCT_SHM_INLINE_MAX (UCT_SHM_UNIT - 8)
#define UCT_SHM_SLOTS      256U
#define UCT_SHM_RING_BYTES (256 * UCS_KIB)

/*
 * A processor reads ahead past the end of a message, into lines that the writer is filling. So a
 * writer may leave a gap there, and says so in the slot's length, if the reader `skips_gaps`.
 */
#define UCT_SHM_GAP         UCS_KIB
#define UCT_SHM_GAP_FOLLOWS (UINT32_C(1) << 31)

/* The largest page size in use, so that each half can sit on its reader's NUMA node. */
#define UCT_SHM_PAGE_MAX (64 * UCS_KIB)

/* Events for which a worker wants its socket rung, because it is not polling. */
enum {
    UCT_SHM_WAKE_FOR_DATA = 1 << 0,
    UCT_SHM_WAKE_FOR_ROOM = 1 << 1,
    UCT_SHM_WAKE_RECENT = 1 << 2 /* the ringer's own note: it has rung lately */
};

typedef struct uct_shm_slot {
    _Atomic uint32_t sequence; /* slots written so far, this one included; stored last */
    _Atomic uint32_t length; /* above UCT_SHM_INLINE_MAX, they are in the byte ring; see the gap */
    char data[UCT_SHM_INLINE_MAX];
} uct_shm_slot_t;

typedef struct uct_shm_half {
    /* Written by the reader as it goes; read by the writer only when it runs short of room. */
    _Atomic uint32_t slots_consumed;
    _Atomic uint32_t bytes_consumed;

    /* The reader's notices, which rarely change. */
    alignas(UCT_SHM_UNIT) _Atomic uint32_t wake_for; /* cleared by whoever rings */
    _Atomic uint32_t revocations;
    _Atomic uint64_t cookie_address; /* where the reader has `cookie` mapped */
    _Atomic uint64_t cookie;         /* random: proves that a process id still means the reader */
    _Atomic uint32_t skips_gaps;     /* 0 from a release that knows of none */

    alignas(UCT_SHM_UNIT) uct_shm_slot_t slots[UCT_SHM_SLOTS];
    char bytes[UCT_SHM_RING_BYTES];
} uct_shm_half_t;

typedef struct uct_shm_segment {
    uct_shm_half_t to_dialer;
    char padding[UCT_SHM_PAGE_MAX - sizeof(uct_shm_half_t) % UCT_SHM_PAGE_MAX];
    uct_shm_half_t to_listener;
} uct_shm_segment_t;

#endif
