/*
 * Objects of one size, recycled without allocation. Each is a head, which is ours, and a tail,
 * which keeps its contents from one use to the next. Not thread-safe.
 */
#ifndef UCS_POOL_H
#define UCS_POOL_H

#include "free_list.h"

#include <ucs/sys/compiler.h>

#include <stdbool.h>

typedef void (*ucs_pool_hook_t)(void *tail);

typedef struct ucs_pool {
    ucs_free_block_t *unused;
    struct ucs_pool_chunk *chunks;
    size_t head_size;
    size_t stride;
    ucs_pool_hook_t init_tail;    /* once per object, when the pool grows; may be NULL */
    ucs_pool_hook_t cleanup_tail; /* once per object, when the pool ends; may be NULL */
} ucs_pool_t;

void ucs_pool_init(ucs_pool_t *pool, size_t head_size, size_t tail_size, ucs_pool_hook_t init_tail,
                   ucs_pool_hook_t cleanup_tail);

/** Frees every object, in use or not. */
void ucs_pool_cleanup(ucs_pool_t *pool);

bool ucs_pool_grow(ucs_pool_t *pool);

static inline bool ucs_pool_is_empty(const ucs_pool_t *pool)
{
    return pool->unused == NULL;
}

/** Returns NULL when out of memory. */
static inline void *ucs_pool_get(ucs_pool_t *pool)
{
    if (ucs_unlikely(ucs_pool_is_empty(pool)) && !ucs_pool_grow(pool)) {
        return NULL;
    }
    return ucs_free_list_pop(&pool->unused, pool->head_size);
}

static inline void ucs_pool_put(ucs_pool_t *pool, void *object)
{
    ucs_free_list_push(&pool->unused, object, pool->head_size);
}

#endif
