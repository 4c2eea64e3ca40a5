/* The memory behind a region: the program's own or newly allocated, on the host or on a GPU. */
#ifndef UCP_REGION_MEMORY_H
#define UCP_REGION_MEMORY_H

#include "region.h"

static inline void *ucp_region_start(const ucp_region_t *region)
{
    return (void *)(uintptr_t)region->window.address;
}

static inline bool ucp_is_gpu_type(ucs_memory_type_t type)
{
    return type == UCS_MEMORY_TYPE_CUDA || type == UCS_MEMORY_TYPE_CUDA_MANAGED;
}

/**
 * Allocates the region's window, or finds out what memory it is in, as ucp_mem_map()'s @a flags
 * say. It must be released even if this fails.
 */
ucs_status_t ucp_region_acquire_memory(ucp_context_t *context, ucp_region_t *region,
                                       ucs_memory_type_t type, unsigned flags, ucs_reason_t *why);
void ucp_region_release_memory(ucp_region_t *region);

#endif
