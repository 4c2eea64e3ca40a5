/* The copies into the byte ring, at every alignment. Which of them real traffic takes is timed. */
#include "c_case.h"

#include <uct/shm/fill.h>

#include <stdalign.h>
#include <stdlib.h>

#define LENGTH_MAX ((size_t)1 << 15)
#define MARGIN     ((size_t)2 * UCS_CACHE_LINE)

static void check_fill(void (*fill)(void *to, const void *from, size_t length), size_t length)
{
    static alignas(UCS_CACHE_LINE) char ring[LENGTH_MAX + 3 * MARGIN];
    static char expected[sizeof(ring)];
    size_t lead = random_below(UCS_CACHE_LINE);
    size_t span = length + 3 * MARGIN;
    /* It ends with the payload, so that the sanitizer sees a read past that. */
    char *source = malloc(lead + length);

    REQUIRE(source != NULL);
    random_fill(source, lead + length);
    for (size_t at = MARGIN; at < MARGIN + UCS_CACHE_LINE; at++) {
        memset(ring, 0xa5, span);
        memset(expected, 0xa5, span);
        memcpy(expected + at, source + lead, length);
        fill(ring + at, source + lead, length);
        if (memcmp(ring, expected, span) != 0) {
            break;
        }
    }
    free(source);
    REQUIRE(memcmp(ring, expected, span) == 0);
}

static void fill_claiming(void *to, const void *from, size_t length)
{
    uct_shm_fill_claiming(to, from, length);
}

SEEDED_CASE(ShmFill, WritesItsBytesAndNoOthers, 200)
{
    const size_t lengths[] = {random_size(15), UCT_SHM_FILL_LONG_MIN - 1 + random_below(MARGIN)};

    for (size_t i = 0; i < ucs_array_size(lengths); i++) {
        check_fill(fill_claiming, lengths[i]);
        check_fill(uct_shm_fill_memory, lengths[i]);
    }
}
