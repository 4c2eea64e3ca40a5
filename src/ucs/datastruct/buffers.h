/*
 * Buffers of any size up to UCS_BUFFER_MAX, recycled by size class. A class holds a power of two
 * plus room for a header, so that round payloads waste nothing. Not thread-safe.
 */
#ifndef UCS_BUFFERS_H
#define UCS_BUFFERS_H

#include "free_list.h"

#include <ucs/sys/compiler.h>

#define UCS_BUFFER_HEADROOM  ((size_t)96)
#define UCS_BUFFER_MIN_SHIFT 5
#define UCS_BUFFER_CLASSES   14
#define UCS_BUFFER_MAX       (UCS_BUFFER_HEADROOM + 256 * UCS_KIB)

/* All zeroes is an empty cache. */
typedef struct ucs_buffers {
    ucs_free_block_t *unused[UCS_BUFFER_CLASSES];
    size_t unused_bytes[UCS_BUFFER_CLASSES];
    size_t total_unused_bytes;
} ucs_buffers_t;

/** The size of the buffer that a request for @a size bytes gets. */
static inline size_t ucs_buffer_footprint(size_t size)
{
    size_t body = (size_t)1 << UCS_BUFFER_MIN_SHIFT;

    if (size > UCS_BUFFER_HEADROOM + body) {
        body = (size_t)1 << (64 - __builtin_clzll(size - UCS_BUFFER_HEADROOM - 1));
    }
    return UCS_BUFFER_HEADROOM + body;
}

/** Returns NULL when out of memory. */
void *ucs_buffer_get(ucs_buffers_t *buffers, size_t size);

/** @a size is what was asked for, or its footprint. */
void ucs_buffer_put(ucs_buffers_t *buffers, void *buffer, size_t size);

void ucs_buffers_cleanup(ucs_buffers_t *buffers);

#endif
