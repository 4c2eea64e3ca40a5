/*
 * Closing a mapping, or unpinning memory, waits until the context's kernels have ended, and stops
 * every other call to the driver meanwhile. With a kernel that waits on a window, that would be a
 * deadlock. So such things wait here, for a progress call while no window is open.
 */
#include "internal.h"

#include <sys/mman.h>

/* Slots cost only host memory, so a few are not worth the wait. */
#define IDLE_SLOTS_MAX 8

typedef struct retired {
    struct retired *next;
    uct_gpu_import_t *mapping;
    char *slots;
} retired_t;

/* Held while closing too, so that no window opens meanwhile. */
static pthread_mutex_t closing_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int open_windows;
static retired_t *_Atomic retired;
static atomic_uint retired_slots;

/* Without memory for the record, it stays open until the process ends. */
static void retire(ucp_worker_t *worker, retired_t thing, bool is_urgent)
{
    retired_t *record = malloc(sizeof(*record));

    if (record == NULL) {
        return;
    }
    *record = thing;
    while (!atomic_compare_exchange_weak(&retired, &record->next, record)) {
    }
    if (is_urgent) {
        worker->gpu.has_retired = true;
        ucp_gpu_start_polling(worker);
    }
}

void ucp_gpu_retire_import(ucp_worker_t *worker, uct_gpu_import_t *mapping)
{
    retire(worker, (retired_t){.mapping = mapping}, true);
}

void ucp_gpu_retire_slots(ucp_worker_t *worker, char *bytes)
{
    retire(worker, (retired_t){.slots = bytes},
           atomic_fetch_add(&retired_slots, 1) >= IDLE_SLOTS_MAX);
}

static void close_all(retired_t *record)
{
    while (record != NULL) {
        retired_t *next = record->next;

        if (record->mapping != NULL) {
            uct_gpu->close_import(record->mapping);
        } else {
            uct_gpu->unpin(record->slots);
            munmap(record->slots, UCP_GPU_SLOTS_SIZE);
            atomic_fetch_sub(&retired_slots, 1);
        }
        free(record);
        record = next;
    }
}

bool ucp_gpu_close_retired(void)
{
    bool may_close;

    if (atomic_load(&retired) == NULL) {
        return true;
    }
    if (atomic_load(&open_windows) != 0 || pthread_mutex_trylock(&closing_lock) != 0) {
        return false;
    }
    may_close = atomic_load(&open_windows) == 0;
    if (may_close) {
        close_all(atomic_exchange(&retired, NULL));
    }
    pthread_mutex_unlock(&closing_lock);
    return may_close;
}

void ucp_gpu_count_window(int change)
{
    pthread_mutex_lock(&closing_lock);
    atomic_fetch_add(&open_windows, change);
    pthread_mutex_unlock(&closing_lock);
}

bool ucp_gpu_has_windows(void)
{
    return atomic_load(&open_windows) != 0;
}
