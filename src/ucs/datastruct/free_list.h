/* A stack of unused blocks, linked through their first word. */
#ifndef UCS_FREE_LIST_H
#define UCS_FREE_LIST_H

#include <stddef.h>

/* Tell AddressSanitizer which blocks are free, or recycling would hide a use after free. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define ucs_mark_free(address, size) ASAN_POISON_MEMORY_REGION(address, size)
#define ucs_mark_used(address, size) ASAN_UNPOISON_MEMORY_REGION(address, size)
#else
#define ucs_mark_free(address, size) ((void)(address), (void)(size))
#define ucs_mark_used(address, size) ((void)(address), (void)(size))
#endif

typedef struct ucs_free_block {
    struct ucs_free_block *next;
} ucs_free_block_t;

static inline void ucs_free_list_push(ucs_free_block_t **list, void *memory, size_t size)
{
    ucs_free_block_t *block = memory;

    block->next = *list;
    *list = block;
    ucs_mark_free(block + 1, size - sizeof(*block));
}

/** The list must not be empty. */
static inline void *ucs_free_list_pop(ucs_free_block_t **list, size_t size)
{
    ucs_free_block_t *block = *list;

    ucs_mark_used(block, size);
    *list = block->next;
    return block;
}

#endif
