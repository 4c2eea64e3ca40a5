/* Counting the heap, so that a leak is blamed on its own schedule. */
#include "simulator.h"

#ifdef SANITIZED

size_t __sanitizer_get_current_allocated_bytes(void);

size_t allocations_in_use(void)
{
    return __sanitizer_get_current_allocated_bytes();
}

#else

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

/* The start of each block is overwritten, so that stale and unset fields do harm at once. */
#define JUNK       0xa5
#define JUNK_BYTES 2048

/* Above any one schedule's needs. Otherwise most of the time would go to page faults. */
#define HEAP_KEPT  (32 * UCS_MIB)

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static size_t block_count;

static __attribute__((constructor)) void keep_heap(void)
{
    mallopt(M_MMAP_THRESHOLD, HEAP_KEPT);
    mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
}

size_t allocations_in_use(void)
{
    return block_count;
}

static void *counted(void *block)
{
    block_count += block != NULL;
    return block;
}

static void *junked(void *block)
{
    return block != NULL ? memset(block, JUNK, ucs_min(malloc_usable_size(block), JUNK_BYTES))
                         : NULL;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */

void *malloc(size_t size)
{
    return counted(junked(__libc_malloc(size)));
}

void *calloc(size_t count, size_t size)
{
    return counted(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    block_count -= block != NULL;
    return counted(__libc_realloc(block, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return counted(__libc_memalign(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = aligned_alloc(alignment, size);
    return *block != NULL ? 0 : ENOMEM;
}

void free(void *block)
{
    block_count -= block != NULL;
    __libc_free(junked(block));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
