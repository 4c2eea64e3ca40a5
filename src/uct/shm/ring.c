/* Writing and reading the rings. No allocation, lock or system call, unless the peer sleeps. */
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
 * A long write goes through our cache or past it, whichever has been timed faster. The clock does
 * not see that the reader then has to fetch from memory, so that method has a handicap. That lies
 * between its lead where the cores share a cache (up to 1.5) and where they do not (from 2.3). It
 * ends each chunk with a wait, so its chunks are larger.
 */
#define LONG_WRITE_MIN          (12 * UCS_KIB)
#define LONG_WRITES_PER_TIMING  4
#define MEMORY_HANDICAP_PERCENT 180
#define MEMORY_CHUNK_MIN        (16 * UCS_KIB + UCT_SHM_UNIT)

enum {
    FILL_CACHE,
    FILL_MEMORY
};

/*
 * Of a chunk that ends a pause, this much is on its way while the reader makes sense of the first
 * line. In a stream the processor is ahead by itself, and asking as well only slows it.
 */
#define PREFETCH_MAX (UCS_KIB + UCT_SHM_UNIT)

/* Slots read in one turn, so that one busy peer cannot keep the caller from the others. */
#define READ_BATCH 32

/*
 * Nothing orders this load after the stores that precede it, because a fence would stall every
 * send. The sleeper makes up for that by taking a second look (see polling.c). Only a peer that
 * has slept lately gets the fence.
 */
static UCS_ALWAYS_INLINE void wake_peer(uct_shm_conn_t *shm, uint32_t event)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (ucs_unlikely(atomic_load_explicit(&shm->out->wake_for, memory_order_relaxed) &
                     (event | UCT_SHM_WAKE_RECENT))) {
        uct_shm_ring_doorbell(shm, event);
    }
}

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
    wake_peer(shm, UCT_SHM_WAKE_FOR_DATA);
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
    } else {
        uct_gather_copy_by(uct_shm_fill_cache, source, to, length);
    }
}

static UCS_NOINLINE size_t write_chunks(uct_shm_conn_t *shm, const struct iovec *iov, size_t total,
                                        unsigned fill)
{
    size_t chunk_min = fill == FILL_MEMORY ? MEMORY_CHUNK_MIN : CHUNK_MIN;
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

static UCS_NOINLINE size_t write_long(uct_shm_conn_t *shm, const struct iovec *iov, size_t total)
{
    unsigned fill = ucs_choice_method(&shm->fill);
    uint64_t time;
    size_t written;

    if (!ucs_choice_is_on_trial(&shm->fill) && ++shm->long_writes % LONG_WRITES_PER_TIMING != 0) {
        return write_chunks(shm, iov, total, fill);
    }
    time = ucs_time_now();
    written = write_chunks(shm, iov, total, fill);
    time = ucs_time_now() - time;
    if (written >= LONG_WRITE_MIN) {
        time = fill == FILL_MEMORY ? time * MEMORY_HANDICAP_PERCENT / 100 : time;
        ucs_choice_record(&shm->fill, fill, written, time);
    }
    return written;
}

/* For a write that is not cut, and has its slot and its bytes. */
static UCS_ALWAYS_INLINE void write_whole(uct_shm_conn_t *shm, const struct iovec *iov,
                                          unsigned count, size_t total)
{
    bool leaves_gap = atomic_load_explicit(&shm->out->skips_gaps, memory_order_relaxed) != 0 &&
                      has_free_bytes(shm, total + UCT_SHM_GAP);

    if (uct_shm_would_answer(shm)) {
        uct_shm_note_long_answer(shm, total);
    }
    ucs_prefetch_for_write(next_slot(shm)); /* or its miss would follow those of the bytes */
    uct_gather_all_by(uct_shm_fill_cache, shm->out->bytes + shm->bytes_written % UCT_SHM_RING_BYTES,
                      iov, count);
    shm->bytes_written += ucs_align_up(total, UCT_SHM_UNIT) + (leaves_gap ? UCT_SHM_GAP : 0);
    publish(shm, next_slot(shm), total | (leaves_gap ? UCT_SHM_GAP_FOLLOWS : 0));
    if (leaves_gap) {
        uct_shm_claim_next_bytes(shm, total);
    }
}

size_t uct_shm_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    uct_shm_conn_t *shm = (uct_shm_conn_t *)conn;
    size_t total = uct_iov_length(iov, count);
    size_t offset = shm->bytes_written % UCT_SHM_RING_BYTES;

    if (total <= UCT_SHM_INLINE_MAX || total > ucs_min(UNCUT_MAX, UCT_SHM_RING_BYTES - offset) ||
        !has_free_slot(shm) || !has_free_bytes(shm, total)) {
        return UCT_SHM_CAN_FILL_MEMORY && total >= LONG_WRITE_MIN
                   ? write_long(shm, iov, total)
                   : write_chunks(shm, iov, total, FILL_CACHE);
    }
    write_whole(shm, iov, count, total);
    return total;
}

/* Returns true if the owner has had enough for this turn. */
static UCS_ALWAYS_INLINE bool read_slot(uct_shm_conn_t *shm, bool may_pause, size_t prefetch)
{
    static const ucs_reason_t impossible = {"the peer wrote an impossible length to the ring"};
    uct_conn_t *conn = &shm->conn;
    uct_shm_slot_t *slot = &shm->in->slots[shm->slots_read % UCT_SHM_SLOTS];
    uint32_t marked_length = atomic_load_explicit(&slot->length, memory_order_relaxed);
    size_t length = marked_length & ~UCT_SHM_GAP_FOLLOWS;
    size_t offset = shm->bytes_read % UCT_SHM_RING_BYTES;
    bool is_inline = length <= UCT_SHM_INLINE_MAX;
    const char *data = is_inline ? slot->data : shm->in->bytes + offset;
    size_t taken = shm->slot_bytes_taken;
    bool enough = false;

    if (ucs_unlikely(taken > length || (!is_inline && length > UCT_SHM_RING_BYTES - offset))) {
        uct_conn_fail(conn, UCS_ERR_IO_ERROR, &impossible);
        return true;
    }
    for (size_t at = UCS_CACHE_LINE; at < ucs_min(length, prefetch); at += UCS_CACHE_LINE) {
        __builtin_prefetch(data + at);
    }
    if (ucs_likely(may_pause && conn->events->offered != NULL)) {
        struct iovec rest = {(void *)(data + taken), length - taken};

        taken += conn->events->offered(conn, &rest, 1, &enough);
        if (taken < length) {
            shm->slot_bytes_taken = (uint32_t)taken;
            return true;
        }
    } else {
        conn->events->received(conn, data + taken, length - taken);
    }

    shm->slot_bytes_taken = 0;
    shm->slots_read++;
    if (!is_inline) {
        shm->bytes_read += ucs_align_up(length, UCT_SHM_UNIT) +
                           ((marked_length & UCT_SHM_GAP_FOLLOWS) ? UCT_SHM_GAP : 0);
        atomic_store_explicit(&shm->in->bytes_consumed, shm->bytes_read, memory_order_release);
    }
    return enough;
}

/* Lists the short writes that are next, of which there may be none. */
static UCS_ALWAYS_INLINE unsigned gather_short(const uct_shm_conn_t *shm,
                                               struct iovec iov[READ_BATCH], size_t *total)
{
    uct_shm_half_t *in = shm->in;
    uint32_t first = shm->slots_read;
    unsigned count = 0;

    do {
        uct_shm_slot_t *slot = &in->slots[(first + count) % UCT_SHM_SLOTS];
        size_t length = atomic_load_explicit(&slot->length, memory_order_relaxed);

        if (length > UCT_SHM_INLINE_MAX) {
            break;
        }
        iov[count++] = (struct iovec){slot->data, length};
        *total += length;
    } while (count < READ_BATCH && uct_shm_is_written(in, first + count));
    return count;
}

/* Offers them together, so that their cache misses overlap. Returns false if there are none. */
static UCS_NOINLINE bool read_short_slots(uct_shm_conn_t *shm)
{
    uct_conn_t *conn = &shm->conn;
    struct iovec iov[READ_BATCH];
    size_t total = 0;
    unsigned count;
    size_t taken;
    bool enough;

    if (ucs_unlikely(shm->slot_bytes_taken != 0 || conn->events->offered == NULL) ||
        (count = gather_short(shm, iov, &total)) == 0) {
        return false;
    }
    taken = conn->events->offered(conn, iov, count, &enough);
    if (ucs_likely(taken == total)) {
        shm->slots_read += count;
        return true;
    }
    for (unsigned i = 0; i < count && taken >= iov[i].iov_len; i++) {
        taken -= iov[i].iov_len;
        shm->slots_read++;
    }
    shm->slot_bytes_taken = (uint32_t)taken;
    return true;
}

static UCS_NOINLINE void read_slot_by_slot(uct_shm_conn_t *shm)
{
    uint32_t first_slot = shm->slots_read;
    uint32_t first_byte = shm->bytes_read;

    while (!read_slot(shm, true, 0) && shm->slots_read - first_slot < READ_BATCH &&
           shm->bytes_read - first_byte < UCT_SHM_RING_BYTES && !shm->conn.closed &&
           uct_shm_has_data(shm)) {
    }
}

/*
 * A write that ends a pause is most often alone and awaited. Looking past it would cost a cache
 * miss before its owner sees it, so that is left to the next turn.
 */
void uct_shm_read(uct_shm_conn_t *shm)
{
    bool ends_pause = shm->quiet;

    shm->quiet = false;
    if (ends_pause) {
        bool was_answered = uct_shm_note_asked(shm);

        read_slot(shm, true, PREFETCH_MAX);
        if (was_answered) {
            uct_shm_claim_for_answer(shm);
        }
        __builtin_prefetch(&shm->in->slots[shm->slots_read % UCT_SHM_SLOTS]);
    } else if (!read_short_slots(shm)) {
        read_slot_by_slot(shm);
    }
    atomic_store_explicit(&shm->in->slots_consumed, shm->slots_read, memory_order_release);
    wake_peer(shm, UCT_SHM_WAKE_FOR_ROOM);
}

void uct_shm_read_rest(uct_shm_conn_t *shm)
{
    for (unsigned i = 0; i < UCT_SHM_SLOTS && !shm->conn.closed && uct_shm_has_data(shm); i++) {
        read_slot(shm, false, 0);
    }
}
