#include "pool.h"

#include <ucs/sys/huge_pages.h>

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#define OBJECTS_PER_CHUNK 64

typedef struct ucs_pool_chunk {
    struct ucs_pool_chunk *next;
    size_t count;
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

/* A pool that has outgrown a huge page goes on with whole ones. */
static size_t next_chunk_size(const ucs_pool_t *pool)
{
    size_t size = sizeof(ucs_pool_chunk_t) + OBJECTS_PER_CHUNK * pool->stride;

    return pool->size < UCS_HUGE_PAGE ? size : ucs_align_up(size, UCS_HUGE_PAGE);
}

bool ucs_pool_grow(ucs_pool_t *pool)
{
    size_t size = next_chunk_size(pool);
    ucs_pool_chunk_t *chunk = ucs_allocate_table(size);

    if (chunk == NULL) {
        return false;
    }
    memset(chunk, 0, size);
    chunk->next = pool->chunks;
    chunk->count = (size - sizeof(*chunk)) / pool->stride;
    pool->chunks = chunk;
    pool->size += size;

    for (size_t i = chunk->count; i > 0; i--) {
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

        for (size_t i = 0; pool->cleanup_tail != NULL && i < chunk->count; i++) {
            pool->cleanup_tail(chunk->objects + i * pool->stride + pool->head_size);
        }
        pool->chunks = chunk->next;
        free(chunk);
    }
    pool->unused = NULL;
    pool->size = 0;
}
