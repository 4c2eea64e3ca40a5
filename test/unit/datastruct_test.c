/* The id table and the buffer cache. */
#include "c_case.h"

#include <ucs/datastruct/buffers.h>
#include <ucs/datastruct/id_table.h>
#include <ucs/sys/copy.h>

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OBJECTS 500

SEEDED_CASE(IdTable, FindsLiveIdsAndNoOthers, 20)
{
    uint64_t ids[OBJECTS] = {0};
    uint64_t stale[OBJECTS] = {0};
    ucs_id_table_t table = {0};

    for (unsigned step = 0; step < 20 * OBJECTS; step++) {
        size_t i = random_below(OBJECTS);

        REQUIRE(ucs_id_table_find(&table, stale[i]) == NULL);
        REQUIRE(ucs_id_table_find(&table, random_word()) == NULL);
        REQUIRE(ucs_id_table_find(&table, i) == NULL);
        if (ids[i] == 0) {
            ids[i] = ucs_id_table_add(&table, &ids[i]);
            REQUIRE(ids[i] != 0);
        } else {
            REQUIRE(ucs_id_table_find(&table, ids[i]) == &ids[i]);
            ucs_id_table_remove(&table, ids[i]);
            stale[i] = ids[i];
            ids[i] = 0;
        }
    }
    REQUIRE(table.size < 2 * OBJECTS);
    ucs_id_table_cleanup(&table);
    REQUIRE(ucs_id_table_find(&table, stale[0]) == NULL);
}

CASE(Buffers, AFootprintHoldsItsSizeAndWastesLessThanHalf)
{
    for (size_t size = 0; size <= UCS_BUFFER_MAX; size++) {
        size_t footprint = ucs_buffer_footprint(size);

        REQUIRE(size <= footprint && footprint <= UCS_BUFFER_MAX);
        REQUIRE(footprint < 2 * size || footprint == ucs_buffer_footprint(0));
        REQUIRE_EQ(ucs_buffer_footprint(footprint), footprint);
    }
}

SEEDED_CASE(Buffers, NeverOverlapAndAllComeBack, 5)
{
    struct {
        uint8_t *bytes;
        size_t size;
    } live[64] = {0};
    ucs_buffers_t buffers = {0};

    for (unsigned step = 0; step < 2000; step++) {
        size_t i = random_below(ucs_array_size(live));
        uint8_t *bytes = live[i].bytes;
        size_t footprint = ucs_buffer_footprint(live[i].size);

        if (bytes != NULL) {
            REQUIRE(bytes[0] == i && memcmp(bytes, bytes + 1, footprint - 1) == 0);
            ucs_buffer_put(&buffers, bytes, ONE_IN(2) ? live[i].size : footprint);
        }
        live[i].size = ONE_IN(64) ? UCS_BUFFER_MAX : random_size(18);
        live[i].bytes = ucs_buffer_get(&buffers, live[i].size);
        REQUIRE(live[i].bytes != NULL);
        REQUIRE_EQ((uintptr_t)live[i].bytes % _Alignof(max_align_t), 0);
        memset(live[i].bytes, (int)i, ucs_buffer_footprint(live[i].size));
    }
    for (size_t i = 0; i < ucs_array_size(live); i++) {
        if (live[i].bytes != NULL) {
            ucs_buffer_put(&buffers, live[i].bytes, live[i].size);
        }
    }
    REQUIRE_EQ(buffers.used_bytes, 0);
    ucs_buffers_cleanup(&buffers);
}

static size_t count_mapped(char *const *buffers, size_t count)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    size_t mapped = 0;

    for (size_t i = 0; i < count; i++) {
        mapped += msync(buffers[i] - (uintptr_t)buffers[i] % page, page, MS_ASYNC) == 0;
    }
    return mapped;
}

CASE(Buffers, MostOfABurstGoesBackToTheSystemAndTheRestIsReused)
{
    ucs_buffers_t buffers = {0};
    char *burst[512];
    size_t count = ucs_array_size(burst);
    bool is_reused = false;
    char *next;

    for (size_t i = 0; i < count; i++) {
        burst[i] = ucs_buffer_get(&buffers, UCS_BUFFER_MAX);
        REQUIRE(burst[i] != NULL);
    }
    for (size_t i = 0; i < count; i++) {
        ucs_buffer_put(&buffers, burst[i], UCS_BUFFER_MAX);
    }
    REQUIRE(count_mapped(burst, count) > 0 && count_mapped(burst, count) < count / 4);

    next = ucs_buffer_get(&buffers, 1);
    for (size_t i = 0; i < count; i++) {
        is_reused |= next == burst[i];
    }
    REQUIRE(is_reused);
    ucs_buffer_put(&buffers, next, 1);
    ucs_buffers_cleanup(&buffers);
    REQUIRE_EQ(count_mapped(burst, count), 0);
}

CASE(Copy, EveryShortLengthMovesThoseBytesAndNoOthers)
{
    char from[UCS_COPY_SHORT_MAX];

    random_fill(from, sizeof(from));
    for (size_t length = 0; length <= UCS_COPY_SHORT_MAX; length++) {
        char expected[UCS_COPY_SHORT_MAX + 2] = {0};
        char to[sizeof(expected)] = {0};

        memcpy(expected + 1, from, length);
        ucs_copy_short(to + 1, from, length);
        REQUIRE(memcmp(to, expected, sizeof(to)) == 0);
    }
}
