/* The shared rings on their own: one connection writes to another, in this thread. */
#include "c_case.h"

#include <uct/shm/fill.h>
#include <uct/shm/internal.h>

#include <stdlib.h>
#include <string.h>

#define STREAM_BYTES ((size_t)8 * UCT_SHM_RING_BYTES)
#define WHOLE_LENGTH (4 * UCS_KIB)
#define CUT_LENGTH   (16 * UCS_KIB)

typedef struct ring {
    uct_shm_conn_t writer;
    uct_shm_conn_t reader;
    char *stream;
    size_t written;
    size_t read;
    unsigned gaps;
    bool has_failed;
} ring_t;

static void take_all(uct_conn_t *conn, const void *data, size_t length)
{
    ring_t *ring = conn->owner;

    REQUIRE(length <= ring->written - ring->read);
    REQUIRE(memcmp(data, ring->stream + ring->read, length) == 0);
    ring->read += length;
}

static size_t take_some(uct_conn_t *conn, const struct iovec *iov, unsigned count, bool *enough)
{
    size_t taken = 0;

    *enough = false;
    for (unsigned i = 0; i < count && !*enough; i++) {
        size_t length;

        *enough = ONE_IN(8);
        length = *enough ? random_below(iov[i].iov_len + 1) : iov[i].iov_len;
        take_all(conn, iov[i].iov_base, length);
        taken += length;
    }
    return taken;
}

static void note_failure(uct_conn_t *conn, UCS_UNUSED ucs_status_t status,
                         UCS_UNUSED const ucs_reason_t *why)
{
    ((ring_t *)conn->owner)->has_failed = true;
}

/* Often just before the counts wrap. */
static uint32_t random_start(void)
{
    return (uint32_t)(-random_size(24) * UCT_SHM_UNIT);
}

static void ring_init(ring_t *ring, bool skips_gaps, uint32_t start)
{
    static const uct_conn_events_t events = {
        .received = take_all, .offered = take_some, .failed = note_failure};
    uct_shm_segment_t *segment = aligned_alloc(UCT_SHM_UNIT, sizeof(*segment));

    REQUIRE(segment != NULL);
    memset(segment, 0, sizeof(*segment));
    segment->to_listener.skips_gaps = skips_gaps;
    segment->to_listener.bytes_consumed = start;
    *ring = (ring_t){
        .writer = {.segment = segment,
                   .in = &segment->to_dialer,
                   .out = &segment->to_listener,
                   .bytes_written = start,
                   .bytes_freed = start,
                   .polled = true},
        .reader = {.conn = {.events = &events, .owner = ring},
                   .in = &segment->to_listener,
                   .out = &segment->to_dialer,
                   .bytes_read = start},
        .stream = malloc(STREAM_BYTES),
    };
    REQUIRE(ring->stream != NULL);
    random_fill(ring->stream, STREAM_BYTES);
}

static void ring_cleanup(ring_t *ring)
{
    free(ring->writer.segment);
    free(ring->stream);
}

static void write_some(ring_t *ring, size_t length)
{
    uct_shm_conn_t *writer = &ring->writer;
    size_t head = ucs_min(length, sizeof(uint64_t) * random_below(4));
    const struct iovec iov[] = {{ring->stream + ring->written, head},
                                {ring->stream + ring->written + head, length - head}};
    uint32_t slot = writer->slots_written;

    ring->written += uct_shm_write(&writer->conn, iov, 2);
    for (; slot != writer->slots_written; slot++) {
        ring->gaps += (writer->out->slots[slot % UCT_SHM_SLOTS].length & UCT_SHM_GAP_FOLLOWS) != 0;
    }
    REQUIRE(writer->bytes_written - ring->reader.bytes_read <= UCT_SHM_RING_BYTES);
}

/* Returns how many gaps the writer left. */
static unsigned carry_stream(bool skips_gaps)
{
    /* With a lazy reader the ring is most often full. */
    unsigned laziness = 2 + random_size(6);
    ring_t ring;

    ring_init(&ring, skips_gaps, random_start());
    while (ring.read < STREAM_BYTES) {
        if (ring.written < STREAM_BYTES) {
            write_some(&ring, ucs_min(random_size(15), STREAM_BYTES - ring.written));
        }
        if (ONE_IN(laziness) && uct_shm_has_data(&ring.reader)) {
            ring.reader.quiet = ONE_IN(2);
            uct_shm_read(&ring.reader);
        }
        REQUIRE(!ring.has_failed);
    }
    REQUIRE_EQ(ring.reader.bytes_read, ring.writer.bytes_written);
    ring_cleanup(&ring);
    return ring.gaps;
}

SEEDED_CASE(ShmRing, CarriesEveryByteAcrossItsGaps, 50)
{
    REQUIRE(carry_stream(true) != 0);
}

SEEDED_CASE(ShmRing, LeavesNoGapForAReaderThatKnowsOfNone, 10)
{
    REQUIRE_EQ(carry_stream(false), 0);
}

/* The bytes are checked as they are read, whichever way they were written. */
static void carry_one(ring_t *ring, size_t length)
{
    REQUIRE(length <= STREAM_BYTES - ring->written);
    write_some(ring, length);
    while (uct_shm_has_data(&ring->reader)) {
        uct_shm_read(&ring->reader);
        REQUIRE(!ring->has_failed);
    }
    REQUIRE_EQ(ring->read, ring->written);
}

static unsigned count_timed_fills(const uct_shm_filler_t *filler)
{
    unsigned count = 0;

    for (unsigned i = 0; i < UCS_CHOICE_METHODS_MAX; i++) {
        count += filler->choice.cost[i] != 0;
    }
    return count;
}

SEEDED_CASE(ShmRing, TriesEveryFillButNotOnItsFirstLap, 10)
{
    ring_t ring;

    ring_init(&ring, true, 0);
    while (ring.writer.bytes_written < UCT_SHM_RING_BYTES) {
        carry_one(&ring, ONE_IN(2) ? WHOLE_LENGTH : CUT_LENGTH);
    }
    REQUIRE_EQ(count_timed_fills(&ring.writer.whole_filler), 0);
    REQUIRE_EQ(count_timed_fills(&ring.writer.cut_filler), 0);

    for (unsigned i = 0; i < 8 * UCS_CHOICE_SAMPLE_SIZE; i++) {
        carry_one(&ring, WHOLE_LENGTH);
        carry_one(&ring, CUT_LENGTH);
    }
    REQUIRE_EQ(count_timed_fills(&ring.writer.whole_filler), UCT_SHM_FILLS_DIFFER ? 2 : 0);
    REQUIRE_EQ(count_timed_fills(&ring.writer.cut_filler), UCT_SHM_FILLS_DIFFER ? 3 : 0);
    ring_cleanup(&ring);
}

SEEDED_CASE(ShmRing, KeepsTimingShortWritesAmongLongOnes, 2)
{
    /* It stays with the first method, so each new sample ages the second's cost. */
    const ucs_choice_t settled = {.cost = {1, UINT32_MAX}, .is_settled = true};
    ring_t ring;

    ring_init(&ring, true, UCT_SHM_RING_BYTES);
    ring.writer.whole_filler.choice = settled;
    for (unsigned i = 0; i < 100; i++) {
        carry_one(&ring, WHOLE_LENGTH);
        carry_one(&ring, CUT_LENGTH);
    }
    REQUIRE_EQ(ring.writer.whole_filler.choice.age[1] != 0, UCT_SHM_FILLS_DIFFER);
    ring_cleanup(&ring);
}

SEEDED_CASE(ShmRing, RefusesALengthThatRunsPastItsEnd, 20)
{
    uct_shm_slot_t *slot;
    ring_t ring;

    ring_init(&ring, true, random_start());
    slot = &ring.reader.in->slots[0];
    slot->length = (UCT_SHM_RING_BYTES - ring.reader.bytes_read % UCT_SHM_RING_BYTES + 1) |
                   (ONE_IN(2) ? UCT_SHM_GAP_FOLLOWS : 0);
    slot->sequence = 1;
    uct_shm_read(&ring.reader);
    REQUIRE(ring.has_failed);
    ring_cleanup(&ring);
}
