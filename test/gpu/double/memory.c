/* Plain, managed and pinned memory. */
#include "internal.h"

#include <sys/mman.h>

#define ALLOCATION_MAX ((size_t)16 << 30)

static mapping_t *add_for_the_cpu(kind_t kind, void *address, size_t size)
{
    return mapping_add((mapping_t){.base = (uintptr_t)address,
                                   .size = size,
                                   .kind = kind,
                                   .context = current_context(),
                                   .is_accessible = true});
}

static CUresult remove_host_memory(void *address, kind_t kind)
{
    mapping_t *mapping;

    wait_for_device();
    mapping = mapping_at((uintptr_t)address);
    REQUIRE(mapping != NULL && mapping->base == (uintptr_t)address && mapping->kind == kind,
            HOST_MEMORY_NOT_REGISTERED);
    mapping_remove(mapping);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    mapping_t model = {.size = bytesize, .kind = KIND_PLAIN, .context = current_context()};

    CALL(NEEDS_CONTEXT);
    REQUIRE(bytesize != 0, INVALID_VALUE);
    REQUIRE(bytesize <= ALLOCATION_MAX, OUT_OF_MEMORY);
    model.store = store_create(bytesize, model.context->device);
    *dptr = mapping_place(model)->base;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    mapping_t model = {
        .size = bytesize, .kind = KIND_MANAGED, .context = current_context(), .is_exposed = true};

    CALL(NEEDS_CONTEXT);
    REQUIRE(bytesize != 0 && flags != 0, INVALID_VALUE);
    REQUIRE(bytesize <= ALLOCATION_MAX, OUT_OF_MEMORY);
    *dptr = mapping_place(model)->base;
    insist(mprotect((void *)(uintptr_t)*dptr, bytesize, PROT_READ | PROT_WRITE) == 0,
           "out of memory");
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    mapping_t *mapping;

    CALL(NEEDS_CONTEXT);
    mapping = mapping_at(dptr);
    if (mapping != NULL && mapping->kind != KIND_POOL) {
        wait_for_device();
        mapping = mapping_at(dptr);
    }
    REQUIRE(mapping != NULL && mapping->base == dptr && mapping->opens == 0, INVALID_VALUE);
    REQUIRE(mapping->kind != KIND_VMM && mapping->kind < KIND_PINNED, INVALID_VALUE);
    mapping_remove(mapping);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    CALL(NEEDS_CONTEXT);
    (void)Flags;
    REQUIRE(bytesize != 0, INVALID_VALUE);
    *pp = must_allocate(bytesize);
    add_for_the_cpu(KIND_PINNED, *pp, bytesize);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p)
{
    CALL(NEEDS_CONTEXT);
    return remove_host_memory(p, KIND_PINNED);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    const mapping_t *next;

    CALL(NEEDS_CONTEXT);
    (void)Flags;
    REQUIRE(p != NULL && bytesize != 0 && !is_device_address((uintptr_t)p), INVALID_VALUE);
    next = mapping_from((uintptr_t)p);
    REQUIRE(next == NULL || next->base >= (uintptr_t)p + bytesize, HOST_MEMORY_ALREADY_REGISTERED);
    add_for_the_cpu(KIND_REGISTERED, p, bytesize);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
    CALL(NEEDS_CONTEXT);
    return remove_host_memory(p, KIND_REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
    const mapping_t *mapping;

    CALL(NEEDS_CONTEXT);
    mapping = mapping_at((uintptr_t)p);
    REQUIRE(mapping != NULL && mapping->kind >= KIND_PINNED && Flags == 0, INVALID_VALUE);
    *pdptr = (uintptr_t)p;
    return CUDA_SUCCESS;
}
