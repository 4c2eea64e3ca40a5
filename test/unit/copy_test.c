/* Copying a payload, at the lengths and distances where the method changes. */
#include "c_case.h"

#include <ucs/sys/copy.h>

#include <stdalign.h>

#define PAGE ((size_t)4096)
#define SPAN (4 * PAGE)

SEEDED_CASE(Copy, WritesItsBytesAndNoOthers, 200)
{
    static alignas(PAGE) char source[SPAN];
    static alignas(PAGE) char target[SPAN];
    static char expected[SPAN];
    size_t length = ONE_IN(2)
                        ? random_size(13)
                        : (1 + random_below(4)) * UCS_COPY_BY_VECTORS_MAX + random_below(3) - 1;
    size_t from = random_below(PAGE);

    random_fill(source, SPAN);
    for (size_t to = from; to < from + UCS_CACHE_LINE; to++) {
        memset(target, 0xa5, SPAN);
        memset(expected, 0xa5, SPAN);
        memcpy(expected + to, source + from, length);
        ucs_copy(target + to, source + from, length);
        REQUIRE(memcmp(target, expected, SPAN) == 0);
    }
}
