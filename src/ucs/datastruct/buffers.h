/*
 * Buffers of any size up to UCS_BUFFER_MAX, recycled by size class. A class holds a power of two
 * plus room for a header, so that round payloads waste nothing. Not thread-safe.
 *
 * They are cut from mapped slabs and not taken from malloc, which keeps an arena per thread: a
 * flood that the service thread took in and the application then took over would cost twice.
 */
#ifndef UCS_BUFFERS_H
#define UCS_BUFFERS_H

#include <ucs/sys/compiler.h>

#include <sys/queue.h>

#define UCS_BUFFER_HEADROOM  ((size_t)96)
#define UCS_BUFFER_MIN_SHIFT 5
#define UCS_BUFFER_CLASSES   14
#define UCS_BUFFER_MAX       (UCS_BUFFER_HEADROOM + 256 * UCS_KIB)

/* All zeroes is empty. */
typedef struct ucs_buffers {
    LIST_HEAD(, ucs_slab) open[UCS_BUFFER_CLASSES]; /* slabs with room */
    LIST_HEAD(, ucs_slab) idle;                     /* slabs that no class needs */
    size_t idle_count;
    size_t used_bytes;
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

/** Every buffer must have been put back. */
void ucs_buffers_cleanup(ucs_buffers_t *buffers);

#endif
