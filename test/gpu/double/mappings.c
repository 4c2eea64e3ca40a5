/* Every range of addresses that the driver knows, and what it says of a pointer. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MAPPINGS_MAX 262144
#define NO_ORDINAL   (-2)

static mapping_t *table[MAPPINGS_MAX]; /* by address */
static size_t table_size;
static unsigned long long last_id;

static size_t index_from(CUdeviceptr address)
{
    size_t low = 0;

    for (size_t high = table_size; low < high;) {
        size_t middle = (low + high) / 2;

        if (table[middle]->base + table[middle]->size <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

mapping_t *mapping_from(CUdeviceptr address)
{
    size_t index = index_from(address);

    return index < table_size ? table[index] : NULL;
}

mapping_t *mapping_at(CUdeviceptr address)
{
    mapping_t *mapping = mapping_from(address);

    return mapping != NULL && mapping->base <= address ? mapping : NULL;
}

bool mapping_is_imported(const mapping_t *mapping)
{
    return mapping->store != NULL && mapping->store->is_imported;
}

mapping_t *mapping_add(mapping_t model)
{
    mapping_t *mapping = must_allocate(sizeof(*mapping));
    size_t index = index_from(model.base);

    insist(table_size < MAPPINGS_MAX, "there are too many allocations");
    *mapping = model;
    mapping->id = ++last_id;
    memmove(&table[index + 1], &table[index], (table_size++ - index) * sizeof(mapping_t *));
    table[index] = mapping;
    counts.imports_open += mapping_is_imported(mapping);
    counts.imports_made += mapping_is_imported(mapping);
    return mapping;
}

mapping_t *mapping_place(mapping_t model)
{
    model.base = take_addresses(model.size);
    model.is_accessible = true;
    return mapping_add(model);
}

void mapping_remove(mapping_t *mapping)
{
    void *address = (void *)(uintptr_t)mapping->base;
    size_t index = index_from(mapping->base);

    memmove(&table[index], &table[index + 1], (--table_size - index) * sizeof(mapping_t *));
    counts.imports_open -= mapping_is_imported(mapping);
    if (mapping->is_exposed) {
        insist(mmap(address, mapping->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                    0) == address,
               "an address cannot be protected again");
    }
    if (mapping->store != NULL) {
        store_release(mapping->store);
    }
    if (mapping->kind == KIND_PINNED) {
        free(address);
    } else if (mapping->kind != KIND_VMM && mapping->kind != KIND_REGISTERED) {
        return_addresses(mapping->base, mapping->size);
    }
    free(mapping);
}

void cuda_double_expose(const void *address)
{
    mapping_t *mapping;

    lock();
    mapping = mapping_at((uintptr_t)address);
    if (mapping != NULL && mapping->store != NULL && !mapping->is_exposed) {
        store_alias(mapping->store, 0, whole_pages(mapping->size),
                    (void *)(uintptr_t)mapping->base);
        mapping->is_exposed = true;
    }
    unlock();
}

static int ordinal_of(const mapping_t *mapping)
{
    if (mapping->store != NULL) {
        return mapping->store->device;
    }
    return mapping->context != NULL ? mapping->context->device : NO_ORDINAL;
}

static unsigned memory_type_of(const mapping_t *mapping)
{
    if (mapping->size == 0) {
        return 0;
    }
    return mapping->kind < KIND_PINNED ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

#define ANSWER(attribute, type, value)                                                             \
    case CU_POINTER_ATTRIBUTE_##attribute:                                                         \
        memcpy(data, &(type){value}, sizeof(type));                                                \
        return true

/* NOLINTBEGIN(bugprone-sizeof-expression): two of the answers are pointers. */
static bool answer(const mapping_t *mapping, CUpointer_attribute attribute, void *data)
{
    CUdeviceptr range_base = mapping->base;
    size_t range_size = mapping->size;

    if (mapping->kind == KIND_VMM) {
        find_reservation(mapping->base, &range_base, &range_size);
    }
    switch (attribute) {
        ANSWER(MEMORY_TYPE, unsigned, memory_type_of(mapping));
        ANSWER(IS_MANAGED, unsigned, mapping->kind == KIND_MANAGED);
        ANSWER(IS_LEGACY_CUDA_IPC_CAPABLE, bool,
               mapping->kind == KIND_PLAIN && mapping->size != 0 && !mapping_is_imported(mapping));
        ANSWER(SYNC_MEMOPS, bool, mapping->syncs_copies);
        ANSWER(DEVICE_ORDINAL, int, ordinal_of(mapping));
        ANSWER(CONTEXT, CUcontext, mapping->context);
        ANSWER(MEMPOOL_HANDLE, CUmemoryPool, mapping->pool);
        ANSWER(BUFFER_ID, uint64_t, mapping->id);
        ANSWER(ALLOWED_HANDLE_TYPES, uint64_t,
               mapping->store != NULL ? mapping->store->handle_types : 0);
        ANSWER(RANGE_START_ADDR, CUdeviceptr, range_base);
        ANSWER(RANGE_SIZE, size_t, range_size);
        ANSWER(MAPPING_BASE_ADDR, CUdeviceptr, mapping->base);
        ANSWER(MAPPING_SIZE, size_t, mapping->size);
    default:
        return false;
    }
}
/* NOLINTEND(bugprone-sizeof-expression) */

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    static const mapping_t unknown;
    const mapping_t *mapping;

    CALL(NEEDS_INIT);
    mapping = mapping_at(ptr);
    for (unsigned i = 0; i < numAttributes; i++) {
        REQUIRE(answer(mapping != NULL ? mapping : &unknown, attributes[i], data[i]),
                INVALID_VALUE);
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    mapping_t *mapping;

    CALL(NEEDS_INIT);
    mapping = mapping_at(ptr);
    REQUIRE(mapping != NULL && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, INVALID_VALUE);
    REQUIRE(mapping->kind != KIND_VMM, NOT_SUPPORTED);
    mapping->syncs_copies = *(const unsigned *)value != 0;
    return CUDA_SUCCESS;
}
