#include "copy.h"

void ucs_copy_long(void *destination, const void *source, size_t length)
{
    size_t piece =
        ucs_copy_would_crawl((uintptr_t)destination, source) ? UCS_COPY_BY_VECTORS_MAX : length;

    /* A compiler that knew the bound might expand the call to the very instruction to avoid. */
    __asm__("" : "+r"(piece));
    for (size_t at = 0; at < length; at += piece) {
        memcpy((char *)destination + at, (const char *)source + at, ucs_min(length - at, piece));
    }
}
