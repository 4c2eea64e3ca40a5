/*
 * The bytes behind device memory. Unlike a file or a path under /proc, a System V segment is found
 * from any PID or network namespace, and goes with its last user even if that one is killed.
 */
#include "internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

#define FRESH_BYTE 0xdd

static char *attach(int segment)
{
    void *bytes = shmat(segment, NULL, 0);

    return (intptr_t)bytes != -1 ? bytes : NULL;
}

store_t *store_create(size_t size, CUdevice device)
{
    store_t *store = must_allocate(sizeof(*store));

    *store = (store_t){.size = size, .segment = -1, .users = 1, .device = device};
    store->bytes = must_allocate(size);
    /* The driver does not clear memory either. */
    memset(store->bytes, FRESH_BYTE, size < PAGE ? size : PAGE);
    return store;
}

int store_share(store_t *store)
{
    char *shared;

    if (store->segment >= 0) {
        return store->segment;
    }
    store->segment = shmget(IPC_PRIVATE, store->size, 0600);
    shared = attach(store->segment);
    shmctl(store->segment, IPC_RMID, NULL);
    insist(shared != NULL, "no System V segment can be made");
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): insist() has ended the process.
    memcpy(shared, store->bytes, store->size);
    free(store->bytes);
    store->bytes = shared;
    return store->segment;
}

store_t *store_attach(int segment, CUdevice device)
{
    struct shmid_ds state;
    store_t *store;
    char *bytes;

    if (shmctl(segment, IPC_STAT, &state) != 0 || (bytes = attach(segment)) == NULL) {
        return NULL;
    }
    store = must_allocate(sizeof(*store));
    *store = (store_t){bytes, state.shm_segsz, segment, 1, device, 0, true};
    return store;
}

void store_release(store_t *store)
{
    if (--store->users > 0) {
        return;
    }
    if (store->segment >= 0) {
        shmdt(store->bytes);
    } else {
        free(store->bytes);
    }
    free(store);
}

void store_alias(store_t *store, size_t offset, size_t length, void *address)
{
    store_share(store);
    insist(mremap(store->bytes + offset, 0, length, MREMAP_MAYMOVE | MREMAP_FIXED, address) ==
               address,
           "a segment cannot be mapped twice");
}
