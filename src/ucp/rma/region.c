#include "region.h"

#include "region_memory.h"

#include <ucs/debug/log.h>
#include <ucs/sys/host.h>

#include <sys/mman.h>
#include <unistd.h>

#define KNOWN_FLAGS                                                                                \
    (UCP_MEM_MAP_NONBLOCK | UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED |                             \
     UCP_MEM_MAP_SYMMETRIC_RKEY | UCP_MEM_MAP_LOCK)

typedef struct ucp_exposure {
    struct ucp_exposure *next;
    const void *domain;
    uct_memory_t memory;
} ucp_exposure_t;

void ucp_regions_init(ucp_context_t *context)
{
    pthread_rwlockattr_t attributes;

    /* Busy workers would otherwise keep an unmapping thread out for good. */
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&context->regions_lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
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
        status = conn->ops->expose(conn, ucp_region_start(region), region->window.length,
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
    while (region->exposures != NULL) {
        ucp_exposure_t *exposure = region->exposures;

        region->exposures = exposure->next;
        exposure->memory.release(exposure->memory.handle);
        free(exposure);
    }
    pthread_mutex_destroy(&region->exposures_lock);
    ucp_region_release_memory(region);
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
    /* Ids are random, so they are their own hashes. */
    HASH_FIND_BYHASHVALUE(hh, worker->context->regions, &id, sizeof(id), (unsigned)id, region);
    return region;
}

void ucp_regions_unlock(ucp_worker_t *worker)
{
    worker->holds_regions_lock = false;
    pthread_rwlock_unlock(&worker->context->regions_lock);
}

static ucs_memory_type_t memory_type_of(const ucp_mem_map_params_t *params)
{
    return (params->field_mask & UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE) ? params->memory_type
                                                                      : UCS_MEMORY_TYPE_UNKNOWN;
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
    if (type != UCS_MEMORY_TYPE_HOST && type != UCS_MEMORY_TYPE_UNKNOWN && !ucp_is_gpu_type(type)) {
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
    return ucp_region_acquire_memory(context, region, memory_type_of(params), flags, why);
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
    HASH_ADD_BYHASHVALUE(hh, context->regions, window.id, sizeof(region->window.id),
                         (unsigned)region->window.id, region);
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
        attr->address = ucp_region_start(memh);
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
