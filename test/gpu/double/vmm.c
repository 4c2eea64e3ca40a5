/* Virtual memory management: reservations, and the allocations that are mapped into them. */
#include "internal.h"

#include <stdlib.h>

#define GRANULARITY ((size_t)2 << 20)

typedef struct reservation {
    struct reservation *next;
    CUdeviceptr base;
    size_t size;
} reservation_t;

static reservation_t *reservations;

static store_t *store_of(CUmemGenericAllocationHandle handle)
{
    return (store_t *)(uintptr_t)handle;
}

static bool is_granular(size_t size)
{
    return size != 0 && size % GRANULARITY == 0;
}

static bool is_unmapped(CUdeviceptr base, size_t size)
{
    const mapping_t *next = mapping_from(base);

    return next == NULL || next->base >= base + size;
}

static bool is_whole_mappings(CUdeviceptr base, size_t size)
{
    CUdeviceptr at = base;

    while (at < base + size) {
        const mapping_t *mapping = mapping_at(at);

        if (mapping == NULL || mapping->kind != KIND_VMM || mapping->base != at) {
            return false;
        }
        at += mapping->size;
    }
    return at == base + size;
}

bool find_reservation(CUdeviceptr address, CUdeviceptr *base, size_t *size)
{
    for (const reservation_t *range = reservations; range != NULL; range = range->next) {
        if (address - range->base < range->size) {
            *base = range->base;
            *size = range->size;
            return true;
        }
    }
    return false;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option)
{
    CALL(NEEDS_INIT);
    (void)prop;
    (void)option;
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    reservation_t *range;

    CALL(NEEDS_INIT);
    (void)addr;
    REQUIRE(is_granular(size) && alignment <= GRANULARITY && flags == 0, INVALID_VALUE);
    range = must_allocate(sizeof(*range));
    *range = (reservation_t){reservations, take_addresses(size), size};
    reservations = range;
    *ptr = range->base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    reservation_t **link = &reservations;
    reservation_t *range;

    CALL(NEEDS_INIT);
    while (*link != NULL && (*link)->base != ptr) {
        link = &(*link)->next;
    }
    range = *link;
    REQUIRE(range != NULL && range->size == size && is_unmapped(ptr, size), INVALID_VALUE);
    *link = range->next;
    free(range);
    return_addresses(ptr, size);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    store_t *store;

    CALL(NEEDS_INIT);
    REQUIRE(is_granular(size) && flags == 0, INVALID_VALUE);
    store = store_create(size, prop->location.id);
    store->handle_types = prop->requestedHandleTypes;
    *handle = (uintptr_t)store;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    CALL(NEEDS_INIT);
    store_release(store_of(handle));
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    store_t *store = store_of(handle);
    CUdeviceptr base;
    size_t reserved;

    CALL(NEEDS_INIT);
    REQUIRE(find_reservation(ptr, &base, &reserved) && size <= base + reserved - ptr &&
                is_unmapped(ptr, size) && flags == 0,
            INVALID_VALUE);
    REQUIRE(offset == 0 && size == store->size, NOT_SUPPORTED);
    store->users++;
    mapping_add((mapping_t){.base = ptr, .size = size, .kind = KIND_VMM, .store = store});
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    CALL(NEEDS_INIT);
    REQUIRE(is_whole_mappings(ptr, size) && count == 1, INVALID_VALUE);
    for (CUdeviceptr at = ptr; at < ptr + size; at += mapping_at(at)->size) {
        mapping_at(at)->is_accessible = desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    CALL(NEEDS_INIT);
    REQUIRE(is_whole_mappings(ptr, size), INVALID_VALUE);
    while (!is_unmapped(ptr, size)) {
        mapping_remove(mapping_from(ptr));
    }
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *addr)
{
    const mapping_t *mapping;

    CALL(NEEDS_INIT);
    mapping = mapping_at((uintptr_t)addr);
    REQUIRE(mapping != NULL && mapping->kind == KIND_VMM, INVALID_VALUE);
    mapping->store->users++;
    *handle = (uintptr_t)mapping->store;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType,
                                      unsigned long long flags)
{
    store_t *store = store_of(handle);

    CALL(NEEDS_INIT);
    REQUIRE(handleType == BY_DESCRIPTOR && (store->handle_types & BY_DESCRIPTOR) && flags == 0,
            INVALID_VALUE);
    return handle_to_descriptor((handle_t){.type = HANDLE_VMM, .segment = store_share(store)},
                                shareableHandle);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType)
{
    handle_t contents;
    store_t *store;

    CALL(NEEDS_INIT);
    REQUIRE(shHandleType == BY_DESCRIPTOR &&
                handle_from_descriptor((int)(intptr_t)osHandle, HANDLE_VMM, &contents),
            INVALID_VALUE);
    store = store_attach(contents.segment, 0);
    REQUIRE(store != NULL, INVALID_VALUE);
    *handle = (uintptr_t)store;
    return CUDA_SUCCESS;
}
