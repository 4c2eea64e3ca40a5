/* Stream-ordered pools. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

static struct CUmemPoolHandle_st default_pools[DEVICE_COUNT];
static CUmemoryPool last_destroyed; /* its handle is the next one given out */

static CUmemoryPool make_pool(struct CUmemPoolHandle_st model)
{
    CUmemoryPool pool = last_destroyed != NULL ? last_destroyed : must_allocate(sizeof(*pool));

    last_destroyed = NULL;
    *pool = model;
    counts.imports_open += pool->is_imported;
    counts.pool_imports += pool->is_imported;
    return pool;
}

static CUdeviceptr place_in(CUmemoryPool pool, store_t *store)
{
    mapping_t *mapping = mapping_place(
        (mapping_t){.size = store->size, .kind = KIND_POOL, .store = store, .pool = pool});

    store->handle_types = pool->handle_types;
    mapping->is_accessible = pool->is_accessible;
    return mapping->base;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool_out, CUdevice dev)
{
    CALL(NEEDS_INIT);
    REQUIRE(dev >= 0 && dev < DEVICE_COUNT, INVALID_DEVICE);
    default_pools[dev] = (struct CUmemPoolHandle_st){.device = dev, .is_accessible = true};
    *pool_out = &default_pools[dev];
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *poolProps)
{
    CALL(NEEDS_INIT);
    *pool = make_pool((struct CUmemPoolHandle_st){random_name(), poolProps->location.id,
                                                  poolProps->handleTypes, false, true, false});
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    CALL(NEEDS_INIT);
    REQUIRE(pool != NULL && pool->name != 0, INVALID_VALUE);
    for (mapping_t *mapping = mapping_from(0); mapping != NULL;
         mapping = mapping_from(mapping->base + mapping->size)) {
        insist(mapping->pool != pool, "a pool is destroyed before its allocations are freed");
    }
    counts.imports_open -= pool->is_imported;
    *pool = (struct CUmemPoolHandle_st){0};
    free(last_destroyed);
    last_destroyed = pool;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *map, size_t count)
{
    CALL(NEEDS_INIT);
    REQUIRE(pool != NULL && count == 1 && map->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
            INVALID_VALUE);
    pool->is_accessible = true;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *dptr, size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream)
{
    CALL(NEEDS_CONTEXT);
    (void)hStream;
    REQUIRE(bytesize != 0 && !pool->is_imported, INVALID_VALUE);
    *dptr = place_in(pool, store_create(bytesize, pool->device));
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
    mapping_t *mapping;

    CALL(NEEDS_CONTEXT);
    mapping = mapping_at(dptr);
    REQUIRE(mapping != NULL && mapping->base == dptr && mapping->kind == KIND_POOL, INVALID_VALUE);
    finish_stream(hStream);
    mapping_remove(mapping);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolExportToShareableHandle(void *handle_out, CUmemoryPool pool,
                                          CUmemAllocationHandleType handleType,
                                          unsigned long long flags)
{
    CALL(NEEDS_INIT);
    REQUIRE(handleType == BY_DESCRIPTOR && (pool->handle_types & BY_DESCRIPTOR) && flags == 0 &&
                !pool->is_imported,
            INVALID_VALUE);
    pool->is_exported = true;
    counts.pool_exports++;
    return handle_to_descriptor((handle_t){.type = HANDLE_POOL, .owner = pool->name}, handle_out);
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool_out, void *handle,
                                            CUmemAllocationHandleType handleType,
                                            unsigned long long flags)
{
    handle_t contents;

    CALL(NEEDS_INIT);
    REQUIRE(handleType == BY_DESCRIPTOR && flags == 0 &&
                handle_from_descriptor((int)(intptr_t)handle, HANDLE_POOL, &contents),
            INVALID_VALUE);
    *pool_out = make_pool((struct CUmemPoolHandle_st){.name = contents.owner, .is_imported = true});
    return CUDA_SUCCESS;
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *shareData_out, CUdeviceptr ptr)
{
    const mapping_t *mapping;
    handle_t handle;

    CALL(NEEDS_INIT);
    mapping = mapping_at(ptr);
    REQUIRE(mapping != NULL && mapping->pool != NULL && mapping->pool->is_exported, INVALID_VALUE);
    counts.pool_pointer_exports++;
    handle = (handle_t){HANDLE_POOL_POINTER, store_share(mapping->store),
                        mapping->pool->name, mapping->base,
                        mapping->size,       0};
    memset(shareData_out, 0, sizeof(*shareData_out));
    memcpy(shareData_out, &handle, sizeof(handle));
    return CUDA_SUCCESS;
}

CUresult cuMemPoolImportPointer(CUdeviceptr *ptr_out, CUmemoryPool pool,
                                CUmemPoolPtrExportData *shareData)
{
    handle_t handle;
    store_t *store;

    CALL(NEEDS_INIT);
    memcpy(&handle, shareData, sizeof(handle));
    REQUIRE(pool != NULL && pool->is_imported && handle.type == HANDLE_POOL_POINTER &&
                handle.owner == pool->name,
            INVALID_VALUE);
    /* The driver does not count these: one free ends the mapping for all who asked. */
    for (const mapping_t *mapping = mapping_from(0); mapping != NULL;
         mapping = mapping_from(mapping->base + mapping->size)) {
        if (mapping->pool == pool && mapping->store->segment == handle.segment) {
            *ptr_out = mapping->base;
            return CUDA_SUCCESS;
        }
    }
    store = store_attach(handle.segment, pool->device);
    REQUIRE(store != NULL, INVALID_VALUE);
    *ptr_out = place_in(pool, store);
    return CUDA_SUCCESS;
}
