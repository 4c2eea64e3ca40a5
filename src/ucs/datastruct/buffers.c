#include "buffers.h"

#include <stdlib.h>

/* Enough for the windows of a few busy peers. A larger burst goes back to the allocator. */
#define UNUSED_BYTES_MAX (16 * UCS_MIB)

static unsigned class_of(size_t size)
{
    size_t body = ucs_buffer_footprint(size) - UCS_BUFFER_HEADROOM;

    return (unsigned)__builtin_ctzll(body) - UCS_BUFFER_MIN_SHIFT;
}

static size_t class_size(unsigned index)
{
    return UCS_BUFFER_HEADROOM + ((size_t)1 << (index + UCS_BUFFER_MIN_SHIFT));
}

static void *take_unused(ucs_buffers_t *buffers, unsigned index)
{
    buffers->unused_bytes[index] -= class_size(index);
    buffers->total_unused_bytes -= class_size(index);
    return ucs_free_list_pop(&buffers->unused[index], class_size(index));
}

/* Trimming the fullest class keeps a past burst of one size from crowding out today's sizes. */
static void trim_to(ucs_buffers_t *buffers, size_t bytes)
{
    while (buffers->total_unused_bytes > bytes) {
        unsigned fullest = 0;

        for (unsigned index = 1; index < UCS_BUFFER_CLASSES; index++) {
            if (buffers->unused_bytes[index] > buffers->unused_bytes[fullest]) {
                fullest = index;
            }
        }
        free(take_unused(buffers, fullest));
    }
}

void *ucs_buffer_get(ucs_buffers_t *buffers, size_t size)
{
    unsigned index = class_of(size);

    if (ucs_unlikely(buffers->unused[index] == NULL)) {
        return malloc(class_size(index));
    }
    return take_unused(buffers, index);
}

void ucs_buffer_put(ucs_buffers_t *buffers, void *buffer, size_t size)
{
    unsigned index = class_of(size);

    ucs_free_list_push(&buffers->unused[index], buffer, class_size(index));
    buffers->unused_bytes[index] += class_size(index);
    buffers->total_unused_bytes += class_size(index);
    trim_to(buffers, UNUSED_BYTES_MAX);
}

void ucs_buffers_cleanup(ucs_buffers_t *buffers)
{
    trim_to(buffers, 0);
}
