/* What a NIC needs: dmabuf descriptors, and the pages behind device addresses. */
#include "internal.h"

#include <sys/mman.h>

/* The length of the whole pages from @a address on that one mapping of device memory has. */
static size_t pages_at(CUdeviceptr address, size_t length)
{
    const mapping_t *mapping = mapping_at(address);
    size_t left;

    if (mapping == NULL || mapping->store == NULL) {
        return 0;
    }
    left = mapping->base + whole_pages(mapping->size) - address;
    return left < length ? left : length;
}

static bool is_device_pages(CUdeviceptr address, size_t length)
{
    size_t done = 0;

    while (done < length && pages_at(address + done, length - done) != 0) {
        done += pages_at(address + done, length - done);
    }
    return length != 0 && done == length && (address | length) % PAGE == 0;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr dptr, size_t size,
                                       CUmemRangeHandleType handleType, unsigned long long flags)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(attribute_value(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED), NOT_SUPPORTED);
    REQUIRE(handleType == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags == 0 &&
                is_device_pages(dptr, size),
            INVALID_VALUE);
    return handle_to_descriptor((handle_t){HANDLE_DMABUF, -1, mapping_at(dptr)->id, dptr, size, 0},
                                handle);
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope)
{
    CALL(NEEDS_CONTEXT);
    (void)target;
    (void)scope;
    counts.write_flushes++;
    return CUDA_SUCCESS;
}

bool cuda_double_read_dmabuf(int fd, uintptr_t *address, size_t *length)
{
    const mapping_t *mapping;
    handle_t handle;
    bool is_alive;

    if (!handle_from_descriptor(fd, HANDLE_DMABUF, &handle)) {
        return false;
    }
    lock();
    mapping = mapping_at(handle.address);
    is_alive = mapping != NULL && mapping->id == handle.owner;
    unlock();
    *address = handle.address;
    *length = handle.size;
    return is_alive;
}

void *cuda_double_map_pages(uintptr_t address, size_t length)
{
    char *pages = NULL;

    lock();
    if (is_device_pages(address, length)) {
        pages = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        insist(pages != MAP_FAILED, "no address space can be reserved");
        for (size_t done = 0, piece; done < length; done += piece) {
            const mapping_t *mapping = mapping_at(address + done);

            piece = pages_at(address + done, length - done);
            store_alias(mapping->store, address + done - mapping->base, piece, pages + done);
        }
    }
    unlock();
    return pages;
}
