#include "chunks.h"

#include <ucs/debug/log.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define SLAB_CHUNKS 16
#define SLAB_SIZE   (SLAB_CHUNKS * UCP_GPU_CHUNK_SIZE)
#define SLABS_MAX   64

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, ucp_gpu_chunk) spares = STAILQ_HEAD_INITIALIZER(spares);
static ucp_gpu_chunk_t slabs[SLABS_MAX][SLAB_CHUNKS];
static unsigned slab_count;

void ucp_gpu_pin_for_staging(uct_gpu_home_t *home, void *memory, size_t size)
{
    static atomic_bool has_warned;
    ucs_reason_t why;
    void *alias;

    if (uct_gpu->pin(home, memory, size, &alias, &why) != UCS_OK &&
        !atomic_exchange(&has_warned, true)) {
        ucs_warn("GPU memory is staged through pageable memory, which is slower: %s", why.text);
    }
}

static void add_slab(uct_gpu_home_t *home)
{
    char *memory =
        mmap(NULL, SLAB_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED) {
        return;
    }
    ucp_gpu_pin_for_staging(home, memory, SLAB_SIZE);
    for (unsigned i = 0; i < SLAB_CHUNKS; i++) {
        ucp_gpu_chunk_t *chunk = &slabs[slab_count][i];

        *chunk = (ucp_gpu_chunk_t){.bytes = memory + i * UCP_GPU_CHUNK_SIZE, .is_pooled = true};
        STAILQ_INSERT_TAIL(&spares, chunk, link);
    }
    slab_count++;
}

ucp_gpu_chunk_t *ucp_gpu_chunk_get(uct_gpu_home_t *home)
{
    ucp_gpu_chunk_t *chunk;

    pthread_mutex_lock(&lock);
    if (STAILQ_EMPTY(&spares) && slab_count < SLABS_MAX) {
        add_slab(home);
    }
    chunk = STAILQ_FIRST(&spares);
    if (chunk != NULL) {
        STAILQ_REMOVE_HEAD(&spares, link);
    }
    pthread_mutex_unlock(&lock);

    if (chunk == NULL && (chunk = malloc(sizeof(*chunk) + UCP_GPU_CHUNK_SIZE)) != NULL) {
        *chunk = (ucp_gpu_chunk_t){.bytes = (char *)(chunk + 1)};
    }
    return chunk;
}

void ucp_gpu_chunk_put(ucp_gpu_chunk_t *chunk)
{
    if (chunk == NULL || !chunk->is_pooled) {
        free(chunk);
        return;
    }
    pthread_mutex_lock(&lock);
    STAILQ_INSERT_HEAD(&spares, chunk, link);
    pthread_mutex_unlock(&lock);
}
