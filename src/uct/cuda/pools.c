/*
 * A pool is shared as a whole, and that is slow, so all of its buffers use one import. The exporter
 * names the pool in their tickets, and the importer finds it by that name.
 */
#include "internal.h"

#include <ucs/sys/host.h>

#include <stdlib.h>
#include <sys/queue.h>

/* Past this, a pool gets a new name, which only costs its peers another import. */
#define OWN_POOLS_MAX 64

typedef struct witness {
    CUdeviceptr base;
    unsigned long long id;
} witness_t;

/*
 * The driver has no id for a pool, and a destroyed one's handle may be given out again. So a name
 * holds only while a buffer that was exported under it is still allocated.
 */
typedef struct own_pool {
    CUmemoryPool handle;
    uint64_t name;
    witness_t oldest; /* lasts if the program keeps a buffer */
    witness_t newest; /* lasts if it frees them in order */
} own_pool_t;

struct uct_cuda_peer_pool {
    LIST_ENTRY(uct_cuda_peer_pool) link;
    const uct_gpu_home_t *home;
    uint64_t process;
    uint64_t name;
    CUmemoryPool handle;
    unsigned users;
};

static pthread_mutex_t own_pools_lock = PTHREAD_MUTEX_INITIALIZER;
static own_pool_t own_pools[OWN_POOLS_MAX];
static unsigned own_pools_met;

static pthread_mutex_t peer_pools_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, uct_cuda_peer_pool) peer_pools;

static own_pool_t *record_for(CUmemoryPool handle)
{
    own_pool_t *pool;

    for (pool = own_pools; pool < own_pools + OWN_POOLS_MAX; pool++) {
        if (pool->handle == handle) {
            return pool;
        }
    }
    pool = &own_pools[own_pools_met++ % OWN_POOLS_MAX];
    *pool = (own_pool_t){.handle = handle};
    return pool;
}

static bool is_still_in(const own_pool_t *pool, witness_t witness)
{
    uct_cuda_pointer_t pointer;

    if (witness.base == 0) {
        return false;
    }
    pointer = uct_cuda_describe(witness.base);
    return pointer.id == witness.id && pointer.pool == pool->handle;
}

static ucs_status_t renew(own_pool_t *pool, witness_t buffer, ucs_reason_t *why)
{
    ucs_status_t status;

    if (!is_still_in(pool, pool->oldest)) {
        if (is_still_in(pool, pool->newest)) {
            pool->oldest = pool->newest;
        } else {
            /* Random, so that only a peer that was given the name can use it. */
            status = ucs_random_bytes(&pool->name, sizeof(pool->name), why);
            if (status != UCS_OK) {
                return status;
            }
            pool->oldest = buffer;
        }
    }
    pool->newest = buffer;
    return UCS_OK;
}

ucs_status_t uct_cuda_name_pool(CUmemoryPool handle, uct_gpu_ticket_t *ticket, ucs_reason_t *why)
{
    ucs_status_t status;
    own_pool_t *pool;

    pthread_mutex_lock(&own_pools_lock);
    pool = record_for(handle);
    status = renew(pool, (witness_t){ticket->base, ticket->id}, why);
    ticket->pool = pool->name;
    pthread_mutex_unlock(&own_pools_lock);
    return status;
}

static uct_cuda_peer_pool_t *find_peer_pool(const uct_gpu_home_t *home,
                                            const uct_gpu_ticket_t *ticket)
{
    uct_cuda_peer_pool_t *pool;

    LIST_FOREACH (pool, &peer_pools, link) {
        if (pool->name == ticket->pool && pool->process == ticket->process && pool->home == home) {
            break;
        }
    }
    return pool;
}

bool uct_cuda_has_pool(const uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket)
{
    bool is_imported;

    pthread_mutex_lock(&peer_pools_lock);
    is_imported = find_peer_pool(home, ticket) != NULL;
    pthread_mutex_unlock(&peer_pools_lock);
    return is_imported;
}

uct_cuda_peer_pool_t *uct_cuda_hold_pool(const uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket)
{
    uct_cuda_peer_pool_t *pool;

    pthread_mutex_lock(&peer_pools_lock);
    pool = find_peer_pool(home, ticket);
    if (pool != NULL) {
        pool->users++;
    }
    pthread_mutex_unlock(&peer_pools_lock);
    return pool;
}

/* Two threads may both import a pool. The driver allows that, and each import is destroyed. */
ucs_status_t uct_cuda_import_pool(const uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket,
                                  int fd, uct_cuda_peer_pool_t **pool_p, ucs_reason_t *why)
{
    CUmemAccessDesc access = uct_cuda_access_for(home);
    uct_cuda_peer_pool_t *pool = malloc(sizeof(*pool));
    ucs_status_t status;

    if (pool == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    *pool = (uct_cuda_peer_pool_t){
        .home = home, .process = ticket->process, .name = ticket->pool, .users = 1};
    status = UCT_CUDA_TRY(why, cuMemPoolImportFromShareableHandle, &pool->handle,
                          (void *)(intptr_t)fd, UCT_CUDA_BY_DESCRIPTOR, 0);
    if (status == UCS_OK &&
        (status = UCT_CUDA_TRY(why, cuMemPoolSetAccess, pool->handle, &access, 1)) != UCS_OK) {
        uct_cuda.cuMemPoolDestroy(pool->handle);
    }
    if (status != UCS_OK) {
        free(pool);
        return status;
    }
    pthread_mutex_lock(&peer_pools_lock);
    LIST_INSERT_HEAD(&peer_pools, pool, link);
    pthread_mutex_unlock(&peer_pools_lock);
    *pool_p = pool;
    return UCS_OK;
}

CUmemoryPool uct_cuda_pool_handle(const uct_cuda_peer_pool_t *pool)
{
    return pool->handle;
}

void uct_cuda_release_pool(uct_cuda_peer_pool_t *pool)
{
    bool is_unused;

    pthread_mutex_lock(&peer_pools_lock);
    is_unused = --pool->users == 0;
    if (is_unused) {
        LIST_REMOVE(pool, link);
    }
    pthread_mutex_unlock(&peer_pools_lock);
    if (is_unused) {
        uct_cuda.cuMemPoolDestroy(pool->handle);
        free(pool);
    }
}
