/* Writing the rings. No allocation, lock or system call, unless the peer sleeps. */
#include "claims.h"
#include "fill.h"
#include "internal.h"

#include <uct/base/gather.h>

#include <ucs/sys/time.h>

/*
 * The reader cannot start on a chunk until it is whole, and each chunk costs a cache miss on its
 * slot. So a write is cut into a few chunks, within these bounds. One that is cut also takes the
 * reader's longer path, so a write that is not much above the least stays whole.
 */
#define CHUNKS_PER_WRITE 4
#define CHUNK_MIN        (4 * UCS_KIB)
#define CHUNK_MAX        (32 * UCS_KIB)
#define UNCUT_MAX        (2 * CHUNK_MIN + UCT_SHM_UNIT)

_Static_assert(UNCUT_MAX <= UINT16_MAX, "the claims count an answer's bytes in 16 bits");

/*
 * How to fill the byte ring. Which is fastest depends on the processor and on the caches that the
 * two cores share, so some of the writes are timed. A write that is not cut has the first two.
 */
enum {
    FILL_CLAIMING, /* asks for the lines ahead of its stores */
    FILL_PLAIN,    /* libc's copy, for which some processors do not fetch the lines at all */
    FILL_MEMORY    /* past the caches */
};

#define WHOLE_FILLS 2
#define CUT_FILLS   3

/* Up to here, libc's copy is like any other. The 64 are for a header. */
#define ALWAYS_CLAIM_MAX (UCS_COPY_BY_VECTORS_MAX + 64)

#define WHOLE_WRITES_PER_TIMING 16
#define CUT_WRITES_PER_TIMING   4
#define CUT_TIMED_MIN           (12 * UCS_KIB)

/*
 * The clock does not see that the reader then has to fetch from memory, so that method has a
 * handicap. It lies between the method's lead where the cores share a cache (up to 1.5) and where
 * they do not (from 2.3).
 */
#define MEMORY_HANDICAP_PERCENT 180

/* The plain copy is slow to start, and the one to memory ends with a wait. */
static const size_t least_chunk[] = {
    [FILL_CLAIMING] = CHUNK_MIN,
    [FILL_PLAIN] = 2 * CHUNK_MIN + UCT_SHM_UNIT,
    [FILL_MEMORY] = 4 * CHUNK_MIN + UCT_SHM_UNIT,
};

static UCS_ALWAYS_INLINE bool has_free_slot(uct_shm_conn_t *shm)
{
    if (ucs_unlikely(shm->slots_written - shm->slots_freed >= UCT_SHM_SLOTS)) {
        shm->slots_freed = atomic_load_explicit(&shm->out->slots_consumed, memory_order_acquire);
        return shm->slots_written - shm->slots_freed < UCT_SHM_SLOTS;
    }
    return true;
}

static UCS_ALWAYS_INLINE bool has_free_bytes(uct_shm_conn_t *shm, size_t length)
{
    if (shm->bytes_written - shm->bytes_freed > UCT_SHM_RING_BYTES - length) {
        shm->bytes_freed = atomic_load_explicit(&shm->out->bytes_consumed, memory_order_acquire);
        return shm->bytes_written - shm->bytes_freed <= UCT_SHM_RING_BYTES - length;
    }
    return true;
}

bool uct_shm_has_room(uct_shm_conn_t *shm)
{
    return has_free_slot(shm) && has_free_bytes(shm, CHUNK_MAX);
}

static UCS_ALWAYS_INLINE uct_shm_slot_t *next_slot(const uct_shm_conn_t *shm)
{
    return &shm->out->slots[shm->slots_written % UCT_SHM_SLOTS];
}

static UCS_ALWAYS_INLINE void publish(uct_shm_conn_t *shm, uct_shm_slot_t *slot, size_t length)
{
    atomic_store_explicit(&slot->length, (uint32_t)length, memory_order_relaxed);
    atomic_store_explicit(&slot->sequence, ++shm->slots_written, memory_order_release);
    uct_shm_claim_for_stream(shm, length);
    shm->conn.room = has_free_slot(shm) ? next_slot(shm)->data : NULL;
    uct_shm_wake_peer(shm, UCT_SHM_WAKE_FOR_DATA);
}

void uct_shm_commit(uct_conn_t *conn, size_t length)
{
    publish((uct_shm_conn_t *)conn, ucs_container_of(conn->room, uct_shm_slot_t, data), length);
}

static UCS_ALWAYS_INLINE void fill_ring(char *to, uct_gather_t *source, size_t length,
                                        unsigned fill)
{
    if (fill == FILL_MEMORY) {
        uct_gather_copy_by(uct_shm_fill_memory, source, to, length);
    } else if (fill == FILL_PLAIN) {
        uct_gather_copy(source, to, length);
    } else {
        uct_gather_copy_by(uct_shm_fill_claiming, source, to, length);
    }
}

static UCS_NOINLINE size_t write_chunks(uct_shm_conn_t *shm, const struct iovec *iov, size_t total,
                                        unsigned fill)
{
    size_t chunk_min = least_chunk[fill];
    size_t chunk_size = ucs_align_up(total / CHUNKS_PER_WRITE + 1, UCT_SHM_UNIT);
    uct_gather_t source = {.iov = iov};
    size_t written = 0;

    chunk_size = total <= UNCUT_MAX ? total : ucs_min(ucs_max(chunk_size, chunk_min), CHUNK_MAX);
    while (written < total && has_free_slot(shm)) {
        size_t offset = shm->bytes_written % UCT_SHM_RING_BYTES;
        size_t length = ucs_min(ucs_min(total - written, chunk_size), UCT_SHM_RING_BYTES - offset);
        uct_shm_slot_t *slot = next_slot(shm);

        if (length <= UCT_SHM_INLINE_MAX) {
            uct_gather_copy(&source, slot->data, length);
        } else if (has_free_bytes(shm, length)) {
            fill_ring(shm->out->bytes + offset, &source, length, fill);
            shm->bytes_written += ucs_align_up(length, UCT_SHM_UNIT);
        } else {
            break;
        }
        publish(shm, slot, length);
        written += length;
    }

    if (written < total) {
        shm->blocked = true;
        uct_shm_start_polling(shm);
    }
    return written;
}

/*
 * Two kinds of write would mislead: those of the ring's first lap, which take its page faults, and
 * the first after a change of method, which finds the lines as the last method left them.
 */
static UCS_ALWAYS_INLINE bool should_time(const uct_shm_conn_t *shm, uct_shm_filler_t *filler,
                                          unsigned writes_per_timing)
{
    unsigned fill = ucs_choice_method(&filler->choice);

    if (shm->bytes_written < UCT_SHM_RING_BYTES || fill != filler->last_fill) {
        filler->last_fill = (uint8_t)fill;
        return false;
    }
    if (ucs_choice_is_on_trial(&filler->choice) || ++filler->untimed_writes >= writes_per_timing) {
        filler->untimed_writes = 0;
        return true;
    }
    return false;
}

static UCS_NOINLINE size_t write_cut(uct_shm_conn_t *shm, const struct iovec *iov, size_t total)
{
    unsigned fill = ucs_choice_method(&shm->cut_filler.choice);
    uint64_t time;
    size_t written;

    if (!should_time(shm, &shm->cut_filler, CUT_WRITES_PER_TIMING)) {
        return write_chunks(shm, iov, total, fill);
    }
    time = ucs_time_now();
    written = write_chunks(shm, iov, total, fill);
    time = ucs_time_now() - time;
    if (written >= CUT_TIMED_MIN) {
        time = fill == FILL_MEMORY ? time * MEMORY_HANDICAP_PERCENT / 100 : time;
        ucs_choice_record(&shm->cut_filler.choice, CUT_FILLS, fill, written, time);
    }
    return written;
}

/* For a write that is not cut, and has its slot and its bytes. */
static UCS_ALWAYS_INLINE void write_whole(uct_shm_conn_t *shm, const struct iovec *iov,
                                          unsigned count, size_t total, unsigned fill)
{
    bool leaves_gap = atomic_load_explicit(&shm->out->skips_gaps, memory_order_relaxed) != 0 &&
                      has_free_bytes(shm, total + UCT_SHM_GAP);
    char *to = shm->out->bytes + shm->bytes_written % UCT_SHM_RING_BYTES;

    ucs_prefetch_for_write(next_slot(shm)); /* or its miss would follow those of the bytes */
    if (fill == FILL_CLAIMING) {
        uct_gather_all_by(uct_shm_fill_claiming, to, iov, count);
    } else {
        uct_gather_all_by(ucs_copy, to, iov, count);
    }
    shm->bytes_written += ucs_align_up(total, UCT_SHM_UNIT) + (leaves_gap ? UCT_SHM_GAP : 0);
    publish(shm, next_slot(shm), total | (leaves_gap ? UCT_SHM_GAP_FOLLOWS : 0));
    if (leaves_gap && fill == FILL_CLAIMING) {
        uct_shm_claim_next_bytes(shm, total);
    }
}

static UCS_NOINLINE void write_whole_by_choice(uct_shm_conn_t *shm, const struct iovec *iov,
                                               unsigned count, size_t total)
{
    unsigned fill = ucs_choice_method(&shm->whole_filler.choice);
    bool is_timed = should_time(shm, &shm->whole_filler, WHOLE_WRITES_PER_TIMING);
    uint64_t start = is_timed ? ucs_time_now() : 0;

    write_whole(shm, iov, count, total, fill);
    if (is_timed) {
        ucs_choice_record(&shm->whole_filler.choice, WHOLE_FILLS, fill, total,
                          ucs_time_now() - start);
    }
}

size_t uct_shm_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    uct_shm_conn_t *shm = (uct_shm_conn_t *)conn;
    size_t total = uct_iov_length(iov, count);
    size_t offset = shm->bytes_written % UCT_SHM_RING_BYTES;

    if (total <= UCT_SHM_INLINE_MAX || total > ucs_min(UNCUT_MAX, UCT_SHM_RING_BYTES - offset) ||
        !has_free_slot(shm) || !has_free_bytes(shm, total)) {
        return UCT_SHM_FILLS_DIFFER && total >= CUT_TIMED_MIN
                   ? write_cut(shm, iov, total)
                   : write_chunks(shm, iov, total, FILL_CLAIMING);
    }
    if (uct_shm_would_answer(shm)) {
        uct_shm_note_long_answer(shm, total); /* its lines were claimed while it was awaited */
    } else if (UCT_SHM_FILLS_DIFFER && total > ALWAYS_CLAIM_MAX) {
        write_whole_by_choice(shm, iov, count, total);
        return total;
    }
    write_whole(shm, iov, count, total, FILL_CLAIMING);
    return total;
}
