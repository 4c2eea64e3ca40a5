/* Memory that is read at random, where a miss of the TLB would cost more than one of the cache. */
#ifndef UCS_HUGE_PAGES_H
#define UCS_HUGE_PAGES_H

#include "compiler.h"

#include <stdlib.h>
#include <sys/mman.h>

#define UCS_HUGE_PAGE (2 * UCS_MIB)

/** Aligned to a cache line, and on huge pages if it is that large and the kernel has some. For
 * free(). */
static inline void *ucs_allocate_table(size_t size)
{
    size_t alignment = size < UCS_HUGE_PAGE ? UCS_CACHE_LINE : UCS_HUGE_PAGE;
    void *memory = aligned_alloc(alignment, ucs_align_up(size, alignment));

    if (memory != NULL && alignment == UCS_HUGE_PAGE) {
        madvise(memory, size, MADV_HUGEPAGE);
    }
    return memory;
}

#endif
