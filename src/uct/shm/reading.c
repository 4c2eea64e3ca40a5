/* Reading the rings. No allocation, lock or system call, unless the peer sleeps. */
#include "claims.h"
#include "internal.h"

/*
 * Of a chunk that ends a pause, this much is on its way while the reader makes sense of the first
 * line. In a stream the processor is ahead by itself, and asking as well only slows it.
 */
#define PREFETCH_MAX (UCS_KIB + UCT_SHM_UNIT)

/* Slots read in one turn, so that one busy peer cannot keep the caller from the others. */
#define READ_BATCH 32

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
    uct_shm_wake_peer(shm, UCT_SHM_WAKE_FOR_ROOM);
}

void uct_shm_read_rest(uct_shm_conn_t *shm)
{
    for (unsigned i = 0; i < UCT_SHM_SLOTS && !shm->conn.closed && uct_shm_has_data(shm); i++) {
        read_slot(shm, false, 0);
    }
}
