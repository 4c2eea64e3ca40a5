#include "region.h"

#include <ucp/dt/data.h>

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/host.h>
#include <ucs/sys/shared_memory.h>

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KNOWN_FLAGS                                                                                \
    (UCP_MEM_MAP_NONBLOCK | UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED |                             \
     UCP_MEM_MAP_SYMMETRIC_RKEY | UCP_MEM_MAP_LOCK)

/* Each shared region holds a descriptor. They may take this fraction of the process's. */
#define DESCRIPTOR_SHARE 4

typedef struct ucp_exposure {
    struct ucp_exposure *next;
    const void *domain;
    uct_memory_t memory;
} ucp_exposure_t;

static atomic_size_t shared_region_count;

void ucp_regions_init(ucp_context_t *context)
{
    pthread_rwlockattr_t attributes;

    /* Busy workers would otherwise keep an unmapping thread out for good. */
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&context->regions_lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
}

static void *start_of(const ucp_region_t *region)
{
    return (void *)(uintptr_t)region->window.address;
}

static void stop_sharing(ucp_region_t *region)
{
    if (region->shared_fd >= 0) {
        ucs_fd_close(region->shared_fd);
        region->shared_fd = -1;
        atomic_fetch_sub(&shared_region_count, 1);
    }
}

static ucs_status_t add_exposure(ucp_region_t *region, ucp_peer_t *peer, uct_conn_t *conn,
                                 ucs_reason_t *why)
{
    ucp_exposure_t *exposure = malloc(sizeof(*exposure));
    uint32_t rights = region->window.rights;
    ucs_status_t status;

    if (exposure == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    if (region->home != NULL) {
        status = ucp_gpu_open_region(peer, region, &exposure->memory) ? UCS_OK : UCS_ERR_IO_ERROR;
    } else {
        status = conn->ops->expose(conn, start_of(region), region->window.length,
                                   rights & UCP_RIGHT_READ, rights & UCP_RIGHT_WRITE,
                                   &exposure->memory, why);
    }
    if (status != UCS_OK) {
        free(exposure);
        return status;
    }
    exposure->domain = conn->domain;
    exposure->next = region->exposures;
    region->exposures = exposure;
    return UCS_OK;
}

ucs_status_t ucp_region_expose(ucp_region_t *region, ucp_peer_t *peer, uct_conn_t *conn,
                               uct_memory_t *memory, ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;
    ucp_exposure_t *exposure;

    pthread_mutex_lock(&region->exposures_lock);
    exposure = region->exposures;
    while (exposure != NULL && exposure->domain != conn->domain) {
        exposure = exposure->next;
    }
    if (exposure == NULL && (status = add_exposure(region, peer, conn, why)) == UCS_OK) {
        exposure = region->exposures;
    }
    if (exposure != NULL) {
        *memory = exposure->memory;
    }
    pthread_mutex_unlock(&region->exposures_lock);
    return status;
}

static void region_free(ucp_region_t *region)
{
    uct_gpu_buffer_t buffer;

    while (region->exposures != NULL) {
        ucp_exposure_t *exposure = region->exposures;

        region->exposures = exposure->next;
        exposure->memory.release(exposure->memory.handle);
        free(exposure);
    }
    pthread_mutex_destroy(&region->exposures_lock);
    /* Workers start no more copies on it, but the last may be running, unless its context is gone.
     */
    if (region->home != NULL && uct_gpu->identify(start_of(region), &buffer) &&
        buffer.home == region->home) {
        uct_gpu->settle(region->home);
        if (region->allocated) {
            uct_gpu->release(start_of(region));
        }
    }
    if (region->allocated && region->home == NULL) {
        munmap(start_of(region), region->window.length);
    }
    stop_sharing(region);
    free(region);
}

static void region_remove(ucp_context_t *context, ucp_region_t *region)
{
    pthread_rwlock_wrlock(&context->regions_lock);
    HASH_DELETE(hh, context->regions, region);
    pthread_rwlock_unlock(&context->regions_lock);
    region_free(region);
}

void ucp_regions_cleanup(ucp_context_t *context)
{
    ucp_region_t *region = context->regions;

    HASH_CLEAR(hh, context->regions);
    while (region != NULL) {
        ucp_region_t *next = region->hh.next;

        region_free(region);
        region = next;
    }
    pthread_rwlock_destroy(&context->regions_lock);
}

ucp_region_t *ucp_region_find(ucp_worker_t *worker, uint64_t id)
{
    ucp_region_t *region;

    if (!worker->holds_regions_lock) {
        pthread_rwlock_rdlock(&worker->context->regions_lock);
        worker->holds_regions_lock = true;
    }
    HASH_FIND(hh, worker->context->regions, &id, sizeof(id), region);
    return region;
}

void ucp_regions_unlock(ucp_worker_t *worker)
{
    worker->holds_regions_lock = false;
    pthread_rwlock_unlock(&worker->context->regions_lock);
}

static ucs_status_t start_sharing(ucp_region_t *region, ucs_reason_t *why)
{
    size_t count = atomic_load(&shared_region_count);
    struct rlimit descriptors;
    ucs_status_t status;

    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0 &&
        count >= descriptors.rlim_cur / DESCRIPTOR_SHARE) {
        return ucs_reason_set(why, UCS_ERR_EXCEEDS_LIMIT,
                              "%zu regions already hold a descriptor each (see ulimit -n)", count);
    }
    status =
        ucs_shared_memory_create("laneway-region", region->window.length, &region->shared_fd, why);
    if (status == UCS_OK) {
        atomic_fetch_add(&shared_region_count, 1);
    }
    return status;
}

/* A peer that maps the memory can do anything to it, so only memory with every right is shared. */
static bool allocate_shared(ucp_context_t *context, ucp_region_t *region, void **address)
{
    unsigned sharing_lanes = 1U << UCS_LANE_SHM | 1U << UCS_LANE_SELF;
    ucs_reason_t why;

    if (!(context->settings.lanes & sharing_lanes) || region->window.rights != UCP_RIGHTS_ALL) {
        return false;
    }
    if (start_sharing(region, &why) != UCS_OK) {
        if (!atomic_exchange(&context->warned_of_private_memory, true)) {
            ucs_warn("peers on this host cannot access new memory directly: %s", why.text);
        }
        return false;
    }
    if (ucs_shared_memory_map(region->shared_fd, region->window.length, address, &why) != UCS_OK) {
        stop_sharing(region);
        return false;
    }
    return true;
}

/* @a address is where it must go, or NULL. */
static ucs_status_t allocate(ucp_context_t *context, ucp_region_t *region, void *address,
                             ucs_reason_t *why)
{
    if (!allocate_shared(context, region, &address)) {
        address = mmap(address, region->window.length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address != NULL ? MAP_FIXED : 0), -1, 0);
        if (address == MAP_FAILED) {
            return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "cannot allocate %zu bytes: %m",
                                  (size_t)region->window.length);
        }
    }
    region->window.address = (uintptr_t)address;
    region->allocated = true;
    return UCS_OK;
}

static bool is_gpu_type(ucs_memory_type_t type)
{
    return type == UCS_MEMORY_TYPE_CUDA || type == UCS_MEMORY_TYPE_CUDA_MANAGED;
}

static ucs_memory_type_t memory_type_of(const ucp_mem_map_params_t *params)
{
    return (params->field_mask & UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE) ? params->memory_type
                                                                      : UCS_MEMORY_TYPE_UNKNOWN;
}

static void note_gpu_memory(ucp_region_t *region, const uct_gpu_buffer_t *buffer)
{
    region->home = buffer->home;
    region->type =
        buffer->kind == UCT_GPU_MANAGED ? UCS_MEMORY_TYPE_CUDA_MANAGED : UCS_MEMORY_TYPE_CUDA;
}

static ucs_status_t allocate_on_gpu(const ucp_context_t *context, ucp_region_t *region,
                                    ucs_memory_type_t type, unsigned flags, ucs_reason_t *why)
{
    ucs_status_t status = ucp_context_require_gpu(context, why);
    uct_gpu_home_t *home;
    void *address;

    if (status != UCS_OK) {
        return status;
    }
    if (flags & (UCP_MEM_MAP_FIXED | UCP_MEM_MAP_LOCK)) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                              "UCP_MEM_MAP_FIXED and UCP_MEM_MAP_LOCK are for host memory");
    }
    if (region->window.length == 0 || (status = uct_gpu->current_home(&home, why)) != UCS_OK ||
        (status = uct_gpu->allocate(home, region->window.length,
                                    type == UCS_MEMORY_TYPE_CUDA_MANAGED, &address, why)) !=
            UCS_OK) {
        return status;
    }
    region->window.address = (uintptr_t)address;
    region->allocated = true;
    region->home = home;
    region->type = type;
    ucp_memory_may_be_gpu(address); /* has the program's own copies to it wait */
    return UCS_OK;
}

/* What the driver says of the memory counts for more than what the caller does. */
static ucs_status_t find_memory_type(const ucp_context_t *context, ucp_region_t *region,
                                     ucs_memory_type_t type, ucs_reason_t *why)
{
    ucs_status_t status = is_gpu_type(type) ? ucp_context_require_gpu(context, why) : UCS_OK;
    uct_gpu_buffer_t buffer;

    if (status != UCS_OK || region->window.length == 0 ||
        !uct_gpu_holds(start_of(region), &buffer)) {
        return status;
    }
    if (buffer.home == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_DEVICE, "its GPU cannot be used");
    }
    note_gpu_memory(region, &buffer);
    return UCS_OK;
}

static ucs_status_t check_params(const ucp_mem_map_params_t *params, const void *address,
                                 unsigned flags, ucs_reason_t *why)
{
    ucs_memory_type_t type = memory_type_of(params);

    if (params->field_mask & UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "exported handles are not supported");
    }
    if (flags & ~KNOWN_FLAGS) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "flags 0x%x are not supported",
                              flags & ~KNOWN_FLAGS);
    }
    if ((flags & UCP_MEM_MAP_LOCK) && (flags & UCP_MEM_MAP_NONBLOCK)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "UCP_MEM_MAP_LOCK contradicts UCP_MEM_MAP_NONBLOCK");
    }
    /* Locks do not nest: undoing ours would undo the program's own. */
    if ((flags & UCP_MEM_MAP_LOCK) && !(flags & UCP_MEM_MAP_ALLOCATE)) {
        return ucs_reason_set(
            why, UCS_ERR_UNSUPPORTED,
            "UCP_MEM_MAP_LOCK is not supported on the program's own memory; use mlock()");
    }
    if (type != UCS_MEMORY_TYPE_HOST && type != UCS_MEMORY_TYPE_UNKNOWN && !is_gpu_type(type)) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "only host and CUDA memory are supported");
    }
    if (!(params->field_mask & UCP_MEM_MAP_PARAM_FIELD_LENGTH)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "the length is not set");
    }
    if ((flags & UCP_MEM_MAP_FIXED) && (!(flags & UCP_MEM_MAP_ALLOCATE) || address == NULL ||
                                        (uintptr_t)address % (size_t)getpagesize() != 0)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and a page's address");
    }
    if (!(flags & UCP_MEM_MAP_ALLOCATE) && address == NULL && params->length != 0) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "give an address, or ask for UCP_MEM_MAP_ALLOCATE");
    }
    if (params->length > (size_t)PTRDIFF_MAX ||
        (uintptr_t)address + params->length < params->length) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "%zu bytes do not fit the address space",
                              params->length);
    }
    return UCS_OK;
}

static ucs_status_t region_fill(ucp_context_t *context, ucp_region_t *region,
                                const ucp_mem_map_params_t *params, ucs_reason_t *why)
{
    uint64_t fields = params->field_mask;
    void *address = (fields & UCP_MEM_MAP_PARAM_FIELD_ADDRESS) ? params->address : NULL;
    unsigned flags = (fields & UCP_MEM_MAP_PARAM_FIELD_FLAGS) ? params->flags : 0;
    ucs_status_t status = check_params(params, address, flags, why);

    if (status == UCS_OK) {
        status = ucs_random_bytes(&region->window.id, sizeof(region->window.id), why);
    }
    if (status != UCS_OK) {
        return status;
    }
    region->window.address = (uintptr_t)address;
    region->window.length = params->length;
    region->window.rights =
        (fields & UCP_MEM_MAP_PARAM_FIELD_PROT) ? params->prot & UCP_RIGHTS_ALL : UCP_RIGHTS_ALL;

    if (!(flags & UCP_MEM_MAP_ALLOCATE)) {
        return find_memory_type(context, region, memory_type_of(params), why);
    }
    if (is_gpu_type(memory_type_of(params))) {
        return allocate_on_gpu(context, region, memory_type_of(params), flags, why);
    }
    if (params->length == 0) {
        return UCS_OK;
    }
    status = allocate(context, region, (flags & UCP_MEM_MAP_FIXED) ? address : NULL, why);
    /* By its number, because the sanitizers turn mlock() into nothing. */
    if (status == UCS_OK && (flags & UCP_MEM_MAP_LOCK) &&
        syscall(SYS_mlock, start_of(region), params->length) != 0) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "cannot lock %zu bytes (see ulimit -l): %m",
                              params->length);
    }
    return status;
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p)
{
    ucp_region_t *region;
    ucs_status_t status;
    ucs_reason_t why;
    bool added;

    if (ucp_context_is_inherited(context)) {
        return UCP_ERR_FORKED;
    }
    region = calloc(1, sizeof(*region));
    if (region == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    region->shared_fd = -1;
    pthread_mutex_init(&region->exposures_lock, NULL);
    status = region_fill(context, region, params, &why);
    if (status != UCS_OK) {
        region_free(region);
        return ucs_refuse(status, "ucp_mem_map: %s", why.text);
    }

    pthread_rwlock_wrlock(&context->regions_lock);
    HASH_ADD(hh, context->regions, window.id, sizeof(region->window.id), region);
    added = !ucs_hash_add_failed(region);
    pthread_rwlock_unlock(&context->regions_lock);
    if (!added) {
        region_free(region);
        return UCS_ERR_NO_MEMORY;
    }
    *memh_p = region;
    return UCS_OK;
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh)
{
    if (ucp_context_is_inherited(context)) {
        return UCP_ERR_FORKED;
    }
    if (memh == NULL) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "ucp_mem_unmap: the handle is NULL");
    }
    region_remove(context, memh);
    return UCS_OK;
}

ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t *attr)
{
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_ADDRESS) {
        attr->address = start_of(memh);
    }
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_LENGTH) {
        attr->length = memh->window.length;
    }
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = memh->type;
    }
    return UCS_OK;
}

ucs_status_t ucp_mem_advise(UCS_UNUSED ucp_context_h context, ucp_mem_h memh,
                            ucp_mem_advise_params_t *params)
{
    uint64_t needed = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS | UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                      UCP_MEM_ADVISE_PARAM_FIELD_ADVICE;
    size_t into_page;

    if ((params->field_mask & needed) != needed ||
        (params->advice != UCP_MADV_NORMAL && params->advice != UCP_MADV_WILLNEED) ||
        ucp_window_check(&memh->window, (uintptr_t)params->address, params->length, 0) != UCS_OK) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM,
                          "ucp_mem_advise: give known advice and a range inside the region");
    }
    if (params->advice == UCP_MADV_WILLNEED && params->length != 0 && memh->home == NULL) {
        /* Advice: the kernel is free to decline. */
        into_page = (uintptr_t)params->address % (size_t)getpagesize();
        madvise((char *)params->address - into_page, params->length + into_page, MADV_WILLNEED);
    }
    return UCS_OK;
}
