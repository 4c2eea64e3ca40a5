/* Mapping another process's buffer. The driver, and not the ticket, says how large it is. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct uct_gpu_import {
    uct_gpu_home_t *home;
    uct_gpu_ticket_t ticket;
    CUdeviceptr base;      /* 0 while it is not mapped */
    unsigned long long id; /* of the mapping, here */
    uct_cuda_peer_pool_t *pool;
    bool has_leaked; /* a pointer that could not be freed, which its pool must outlast */
    unsigned borrowers;
    LIST_ENTRY(uct_gpu_import) link; /* while it is mapped from a pool */
};

/*
 * The driver gives all who import one pointer of a pool the same mapping, and does not count them.
 * So the last to leave frees it, and the lock covers the driver's calls too.
 */
static pthread_mutex_t pool_mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, uct_gpu_import) pool_mappings;

static bool is_own(const uct_gpu_ticket_t *ticket)
{
    return ticket->process == uct_cuda.process;
}

bool uct_cuda_needs_descriptor(const uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket)
{
    return !is_own(ticket) && (ticket->kind == UCT_GPU_VMM ||
                               (ticket->kind == UCT_GPU_POOL && !uct_cuda_has_pool(home, ticket)));
}

static ucs_status_t lack_descriptor(ucs_reason_t *why)
{
    return ucs_reason_set(why, UCS_ERR_NO_ELEM, "its descriptor did not arrive (see ulimit -n)");
}

static ucs_status_t check_size(uct_gpu_import_t *import, ucs_reason_t *why)
{
    uct_cuda_pointer_t pointer = uct_cuda_describe(import->base);

    import->id = pointer.id;
    if (pointer.memory_type != CU_MEMORYTYPE_DEVICE ||
        import->ticket.size > pointer.range_base + pointer.range_size - import->base) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "the mapping is not what its ticket says");
    }
    return UCS_OK;
}

static ucs_status_t open_plain(uct_gpu_import_t *import, ucs_reason_t *why)
{
    CUipcMemHandle handle;
    ucs_status_t status;
    CUdeviceptr base;

    memcpy(&handle, import->ticket.handle, sizeof(handle));
    status =
        UCT_CUDA_TRY(why, cuIpcOpenMemHandle, &base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (status != UCS_OK) {
        return status;
    }
    import->base = base;
    return check_size(import, why);
}

static ucs_status_t open_pool(uct_gpu_import_t *import, int fd, ucs_reason_t *why)
{
    import->pool = uct_cuda_hold_pool(import->home, &import->ticket);
    if (import->pool != NULL) {
        return UCS_OK;
    }
    return fd >= 0 ? uct_cuda_import_pool(import->home, &import->ticket, fd, &import->pool, why)
                   : lack_descriptor(why);
}

static ucs_status_t open_vmm(uct_gpu_import_t *import, int fd, ucs_reason_t *why)
{
    CUmemAccessDesc access = uct_cuda_access_for(import->home);
    CUmemGenericAllocationHandle allocation;
    size_t size = import->ticket.size;
    CUdeviceptr base;
    ucs_status_t status = UCT_CUDA_TRY(why, cuMemImportFromShareableHandle, &allocation,
                                       (void *)(intptr_t)fd, UCT_CUDA_BY_DESCRIPTOR);

    if (status != UCS_OK) {
        return status;
    }
    status = UCT_CUDA_TRY(why, cuMemAddressReserve, &base, size, 0, 0, 0);
    if (status == UCS_OK &&
        (status = UCT_CUDA_TRY(why, cuMemMap, base, size, 0, allocation, 0)) != UCS_OK) {
        uct_cuda.cuMemAddressFree(base, size);
    }
    uct_cuda.cuMemRelease(allocation);
    if (status != UCS_OK) {
        return status;
    }
    import->base = base;
    return UCT_CUDA_TRY(why, cuMemSetAccess, base, size, &access, 1);
}

static ucs_status_t open_any(uct_gpu_import_t *import, int fd, ucs_reason_t *why)
{
    if (is_own(&import->ticket)) {
        return UCS_OK;
    }
    switch (import->ticket.kind) {
    case UCT_GPU_PLAIN:
        return open_plain(import, why);
    case UCT_GPU_POOL:
        return open_pool(import, fd, why);
    case UCT_GPU_VMM:
        return fd >= 0 ? open_vmm(import, fd, why) : lack_descriptor(why);
    default:
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "the peer's kind of memory is unknown");
    }
}

ucs_status_t uct_cuda_import(uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket, int fd,
                             uct_gpu_import_t **import_p, ucs_reason_t *why)
{
    uct_gpu_import_t *import = malloc(sizeof(*import));
    uct_cuda_visit_t visit;
    ucs_status_t status;

    if (import == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    *import = (uct_gpu_import_t){.home = home, .ticket = *ticket};
    visit = uct_cuda_enter(home);
    status = open_any(import, fd, why);
    uct_cuda_leave(visit);
    if (status != UCS_OK && import->base == 0) {
        uct_cuda_close_import(import);
    } else {
        *import_p = import;
    }
    return status;
}

static bool is_mapped_from_pool(CUdeviceptr base)
{
    const uct_gpu_import_t *import;

    LIST_FOREACH (import, &pool_mappings, link) {
        if (import->base == base) {
            return true;
        }
    }
    return false;
}

/* The exporter may free a pool's allocation only after every importer has, so none is kept. */
static void unmap_from_pool(uct_gpu_import_t *import)
{
    uct_cuda_visit_t visit = uct_cuda_enter(import->home);

    pthread_mutex_lock(&pool_mappings_lock);
    LIST_REMOVE(import, link);
    if (!is_mapped_from_pool(import->base) && uct_cuda.cuMemFree(import->base) != CUDA_SUCCESS) {
        import->has_leaked = true;
    }
    pthread_mutex_unlock(&pool_mappings_lock);
    uct_cuda_leave(visit);
    import->base = 0;
}

static ucs_status_t map_from_pool(uct_gpu_import_t *import, ucs_reason_t *why)
{
    uct_cuda_visit_t visit = uct_cuda_enter(import->home);
    CUmemPoolPtrExportData data;
    ucs_status_t status;
    CUdeviceptr base;

    memcpy(&data, import->ticket.handle, sizeof(data));
    pthread_mutex_lock(&pool_mappings_lock);
    status =
        UCT_CUDA_TRY(why, cuMemPoolImportPointer, &base, uct_cuda_pool_handle(import->pool), &data);
    if (status == UCS_OK) {
        import->base = base;
        LIST_INSERT_HEAD(&pool_mappings, import, link);
    }
    pthread_mutex_unlock(&pool_mappings_lock);
    uct_cuda_leave(visit);
    if (status != UCS_OK) {
        return status;
    }
    status = check_size(import, why);
    if (status != UCS_OK) {
        unmap_from_pool(import);
    }
    return status;
}

static ucs_status_t find_own(const uct_gpu_ticket_t *ticket, char **base, ucs_reason_t *why)
{
    uct_gpu_buffer_t buffer;

    *base = (char *)(uintptr_t)ticket->base;
    if (!uct_cuda_identify(*base, &buffer) || buffer.id != ticket->id ||
        buffer.base != ticket->base || buffer.size != ticket->size) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "the buffer has been freed");
    }
    return UCS_OK;
}

ucs_status_t uct_cuda_borrow(uct_gpu_import_t *import, char **base, ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;

    if (is_own(&import->ticket)) {
        return find_own(&import->ticket, base, why);
    }
    if (import->base == 0) {
        status = map_from_pool(import, why);
    }
    import->borrowers += status == UCS_OK;
    *base = (char *)(uintptr_t)import->base;
    return status;
}

void uct_cuda_give_back(uct_gpu_import_t *import)
{
    if (import->pool != NULL && --import->borrowers == 0) {
        unmap_from_pool(import);
    }
}

void uct_cuda_close_import(uct_gpu_import_t *import)
{
    if (import->pool != NULL) {
        if (!import->has_leaked) {
            uct_cuda_release_pool(import->pool);
        }
    } else if (import->base != 0 && import->ticket.kind == UCT_GPU_VMM) {
        uct_cuda.cuMemUnmap(import->base, import->ticket.size);
        uct_cuda.cuMemAddressFree(import->base, import->ticket.size);
    } else if (import->base != 0 && uct_cuda_describe(import->base).id == import->id) {
        /* Otherwise it has gone with its context. */
        uct_cuda_visit_t visit = uct_cuda_enter(import->home);

        uct_cuda.cuIpcCloseMemHandle(import->base);
        uct_cuda_leave(visit);
    }
    free(import);
}
