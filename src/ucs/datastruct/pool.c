#include "pool.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#define OBJECTS_PER_CHUNK 64

typedef struct ucs_pool_chunk {
    struct ucs_pool_chunk *next;
    alignas(UCS_CACHE_LINE) char objects[];
} ucs_pool_chunk_t;

void ucs_pool_init(ucs_pool_t *pool, size_t head_size, size_t tail_size, ucs_pool_hook_t init_tail,
                   ucs_pool_hook_t cleanup_tail)
{
    *pool = (ucs_pool_t){
        .head_size = head_size,
        .stride = ucs_align_up(head_size + tail_size, UCS_CACHE_LINE),
        .init_tail = init_tail,
        .cleanup_tail = cleanup_tail,
    };
}

bool ucs_pool_grow(ucs_pool_t *pool)
{
    size_t size = sizeof(ucs_pool_chunk_t) + OBJECTS_PER_CHUNK * pool->stride;
    ucs_pool_chunk_t *chunk = aligned_alloc(UCS_CACHE_LINE, size);

    if (chunk == NULL) {
        return false;
    }
    memset(chunk, 0, size);
    chunk->next = pool->chunks;
    pool->chunks = chunk;

    for (size_t i = OBJECTS_PER_CHUNK; i > 0; i--) {
        char *object = chunk->objects + (i - 1) * pool->stride;

        if (pool->init_tail != NULL) {
            pool->init_tail(object + pool->head_size);
        }
        ucs_pool_put(pool, object);
    }
    return true;
}

void ucs_pool_cleanup(ucs_pool_t *pool)
{
    while (pool->chunks != NULL) {
        ucs_pool_chunk_t *chunk = pool->chunks;

        for (size_t i = 0; pool->cleanup_tail != NULL && i < OBJECTS_PER_CHUNK; i++) {
            pool->cleanup_tail(chunk->objects + i * pool->stride + pool->head_size);
        }
        pool->chunks = chunk->next;
        free(chunk);
    }
    pool->unused = NULL;
}
