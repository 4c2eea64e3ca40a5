#include "region_memory.h"

#include <ucp/gpu/gpu.h>

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/shared_memory.h>

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each shared region holds a descriptor. They may take this fraction of the process's. */
#define DESCRIPTOR_SHARE 4

static atomic_size_t shared_region_count;

static void stop_sharing(ucp_region_t *region)
{
    if (region->shared_fd >= 0) {
        ucs_fd_close(region->shared_fd);
        region->shared_fd = -1;
        atomic_fetch_sub(&shared_region_count, 1);
    }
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
    uct_gpu_buffer_t buffer;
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
    uct_gpu_holds(address, &buffer); /* has the program's own copies to it wait */
    return UCS_OK;
}

/* What the driver says of the memory counts for more than what the caller does. */
static ucs_status_t find_memory_type(const ucp_context_t *context, ucp_region_t *region,
                                     ucs_memory_type_t type, ucs_reason_t *why)
{
    ucs_status_t status = ucp_is_gpu_type(type) ? ucp_context_require_gpu(context, why) : UCS_OK;
    uct_gpu_buffer_t buffer;

    if (status != UCS_OK || region->window.length == 0 ||
        !uct_gpu_holds(ucp_region_start(region), &buffer)) {
        return status;
    }
    if (buffer.home == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_DEVICE, "its GPU cannot be used");
    }
    note_gpu_memory(region, &buffer);
    return UCS_OK;
}

ucs_status_t ucp_region_acquire_memory(ucp_context_t *context, ucp_region_t *region,
                                       ucs_memory_type_t type, unsigned flags, ucs_reason_t *why)
{
    size_t length = region->window.length;
    ucs_status_t status;

    if (!(flags & UCP_MEM_MAP_ALLOCATE)) {
        return find_memory_type(context, region, type, why);
    }
    if (ucp_is_gpu_type(type)) {
        return allocate_on_gpu(context, region, type, flags, why);
    }
    if (length == 0) {
        return UCS_OK;
    }
    status = allocate(context, region,
                      (flags & UCP_MEM_MAP_FIXED) ? ucp_region_start(region) : NULL, why);
    /* By its number, because the sanitizers turn mlock() into nothing. */
    if (status == UCS_OK && (flags & UCP_MEM_MAP_LOCK) &&
        syscall(SYS_mlock, ucp_region_start(region), length) != 0) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "cannot lock %zu bytes (see ulimit -l): %m",
                              length);
    }
    return status;
}

void ucp_region_release_memory(ucp_region_t *region)
{
    uct_gpu_buffer_t buffer;

    /* No more copies start on it, but the last may be running, unless its context is gone. */
    if (region->home != NULL && uct_gpu->identify(ucp_region_start(region), &buffer) &&
        buffer.home == region->home) {
        ucp_gpu_recall(ucp_region_start(region), region->window.length);
        uct_gpu->settle(region->home);
        if (region->allocated) {
            uct_gpu->release(ucp_region_start(region));
        }
    }
    if (region->allocated && region->home == NULL) {
        munmap(ucp_region_start(region), region->window.length);
    }
    stop_sharing(region);
}
