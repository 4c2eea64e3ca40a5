#include "slots.h"

#include <ucs/sys/numa.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef struct uct_verbs_chunk {
    struct uct_verbs_chunk *next;
    struct ibv_mr *mr;
    uct_verbs_slot_t slots[];
} uct_verbs_chunk_t;

struct ibv_mr *uct_verbs_register(uct_verbs_adapter_t *adapter, void *address, size_t length,
                                  unsigned access)
{
    struct ibv_mr *mr = ibv_reg_mr(adapter->pd, address, length, access);
    int error = errno;

    if (mr == NULL && error == ENOMEM && adapter->cache != NULL &&
        ucs_regcache_shrink(adapter->cache)) {
        return ibv_reg_mr(adapter->pd, address, length, access);
    }
    errno = error;
    return mr;
}

static size_t chunk_size(const uct_verbs_slots_t *slots)
{
    return (size_t)slots->slot_size * slots->chunk_slots;
}

static struct ibv_mr *map_chunk(const uct_verbs_slots_t *slots, ucs_reason_t *why)
{
    size_t size = chunk_size(slots);
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr *mr;

    if (bytes == MAP_FAILED) {
        ucs_reason_format(why, "out of memory");
        return NULL;
    }
    /* A child has no use for these pages, and must never come to own them. */
    madvise(bytes, size, MADV_DONTFORK);
    ucs_numa_prefer(bytes, size, slots->adapter->numa_node);

    mr = uct_verbs_register(slots->adapter, bytes, size, slots->access);
    if (mr == NULL) {
        uct_verbs_cannot("register buffers", errno, why);
        munmap(bytes, size);
    }
    return mr;
}

ucs_status_t uct_verbs_slots_grow(uct_verbs_slots_t *slots, ucs_reason_t *why)
{
    uct_verbs_chunk_t *chunk;

    if (slots->slot_count >= slots->slots_max) {
        return ucs_reason_set(why, UCS_ERR_EXCEEDS_LIMIT, "all buffers are in use");
    }
    chunk = malloc(sizeof(*chunk) + slots->chunk_slots * sizeof(*chunk->slots));
    if (chunk == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    chunk->mr = map_chunk(slots, why);
    if (chunk->mr == NULL) {
        free(chunk);
        return UCS_ERR_NO_MEMORY;
    }

    for (unsigned i = 0; i < slots->chunk_slots; i++) {
        chunk->slots[i] = (uct_verbs_slot_t){
            .bytes = (char *)chunk->mr->addr + (size_t)i * slots->slot_size,
            .lkey = chunk->mr->lkey,
            .rkey = chunk->mr->rkey,
        };
        uct_verbs_slot_put(slots, &chunk->slots[i]);
    }
    chunk->next = slots->chunks;
    slots->chunks = chunk;
    slots->slot_count += slots->chunk_slots;
    return UCS_OK;
}

void uct_verbs_slots_cleanup(uct_verbs_slots_t *slots)
{
    while (slots->chunks != NULL) {
        uct_verbs_chunk_t *chunk = slots->chunks;
        void *bytes = chunk->mr->addr;

        slots->chunks = chunk->next;
        ibv_dereg_mr(chunk->mr);
        munmap(bytes, chunk_size(slots));
        free(chunk);
    }
}
