/* Telling what an address is, and allocating, pinning and exporting memory. */
#include "internal.h"

#include <ucs/debug/log.h>
#include <ucs/sys/compiler.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

#include <fcntl.h>

/* Enough for a copy to land, even behind another process's turn on the GPU. */
#define LANDING_TIME (5 * UCS_MSEC)

uct_cuda_pointer_t uct_cuda_describe(CUdeviceptr address)
{
    uct_cuda_pointer_t pointer = {0};
    CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
    };
    void *values[] = {
        &pointer.memory_type,  &pointer.is_managed, &pointer.has_legacy_handle,
        &pointer.syncs_copies, &pointer.ordinal,    &pointer.context,
        &pointer.pool,         &pointer.id,         &pointer.handle_types,
        &pointer.range_base,   &pointer.range_size, &pointer.mapping_base,
        &pointer.mapping_size,
    };

    if (uct_cuda.cuPointerGetAttributes(ucs_array_size(names), names, values, address) !=
        CUDA_SUCCESS) {
        return (uct_cuda_pointer_t){0};
    }
    return pointer;
}

static uct_gpu_kind_t kind_of(const uct_cuda_pointer_t *pointer)
{
    if (pointer->is_managed) {
        return UCT_GPU_MANAGED;
    }
    if (pointer->pool != NULL) {
        return UCT_GPU_POOL;
    }
    return pointer->context != NULL ? UCT_GPU_PLAIN : UCT_GPU_VMM;
}

/* Where no home can be had, the buffer has none, and its copies fail. */
static bool fill_buffer(const uct_cuda_pointer_t *pointer, uct_gpu_buffer_t *buffer)
{
    uct_gpu_kind_t kind = kind_of(pointer);
    ucs_reason_t why;

    if (pointer->memory_type != CU_MEMORYTYPE_DEVICE && !pointer->is_managed) {
        return false;
    }
    *buffer = (uct_gpu_buffer_t){
        .home = uct_cuda_home(pointer->context, pointer->ordinal > 0 ? pointer->ordinal : 0, &why),
        .kind = kind,
        .id = pointer->id,
        .base = kind == UCT_GPU_VMM ? pointer->mapping_base : pointer->range_base,
        .size = kind == UCT_GPU_VMM ? pointer->mapping_size : pointer->range_size,
    };
    if (buffer->home == NULL) {
        ucs_error("GPU %d cannot be used: %s", pointer->ordinal, why.text);
    }
    return true;
}

bool uct_cuda_identify(const void *address, uct_gpu_buffer_t *buffer)
{
    uct_cuda_pointer_t pointer = uct_cuda_describe((uintptr_t)address);

    return fill_buffer(&pointer, buffer);
}

/*
 * cudaMemcpy() may return before its bytes have landed, and programs send right after it. The
 * attribute makes later ones wait. An earlier one is waited for here, but not for long, because the
 * same stream may be running a kernel that needs this very message.
 */
static void make_copies_synchronous(const uct_gpu_buffer_t *buffer)
{
    uct_cuda_visit_t visit = uct_cuda_enter(buffer->home);
    uint64_t deadline = ucs_time_now() + LANDING_TIME;
    unsigned yes = 1;

    if (uct_cuda.cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, buffer->base) ==
        CUDA_SUCCESS) {
        while (uct_cuda.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY &&
               ucs_time_now() < deadline) {
        }
    }
    uct_cuda_leave(visit);
}

bool uct_cuda_adopt(const void *address, uct_gpu_buffer_t *buffer)
{
    uct_cuda_pointer_t pointer = uct_cuda_describe((uintptr_t)address);

    if (!fill_buffer(&pointer, buffer)) {
        return false;
    }
    if (buffer->kind == UCT_GPU_PLAIN && !pointer.syncs_copies && buffer->home != NULL) {
        make_copies_synchronous(buffer);
    }
    return true;
}

bool uct_cuda_is_pinned(const void *address, size_t length)
{
    return uct_cuda_describe((uintptr_t)address).memory_type == CU_MEMORYTYPE_HOST &&
           uct_cuda_describe((uintptr_t)address + length - 1).memory_type == CU_MEMORYTYPE_HOST;
}

ucs_status_t uct_cuda_allocate(uct_gpu_home_t *home, size_t size, bool managed, void **address,
                               ucs_reason_t *why)
{
    uct_cuda_visit_t visit = uct_cuda_enter(home);
    CUdeviceptr memory = 0;
    ucs_status_t status =
        managed ? UCT_CUDA_TRY(why, cuMemAllocManaged, &memory, size, CU_MEM_ATTACH_GLOBAL)
                : UCT_CUDA_TRY(why, cuMemAlloc, &memory, size);

    uct_cuda_leave(visit);
    *address = (void *)(uintptr_t)memory;
    return status;
}

/* NULL if the memory has gone with its context. */
static const uct_gpu_home_t *living_home_of(const void *address)
{
    uct_cuda_pointer_t pointer = uct_cuda_describe((uintptr_t)address);
    ucs_reason_t why;

    return pointer.context != NULL ? uct_cuda_home(pointer.context, 0, &why) : NULL;
}

void uct_cuda_release(void *address)
{
    const uct_gpu_home_t *home = living_home_of(address);

    if (home != NULL) {
        uct_cuda_visit_t visit = uct_cuda_enter(home);

        uct_cuda.cuMemFree((uintptr_t)address);
        uct_cuda_leave(visit);
    }
}

ucs_status_t uct_cuda_pin(uct_gpu_home_t *home, void *address, size_t size, void **alias,
                          ucs_reason_t *why)
{
    uct_cuda_visit_t visit = uct_cuda_enter(home);
    CUdeviceptr in_kernels = (uintptr_t)address;
    ucs_status_t status = UCT_CUDA_TRY(why, cuMemHostRegister, address, size,
                                       CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);

    if (status == UCS_OK) {
        uct_cuda.cuMemHostGetDevicePointer(&in_kernels, address, 0);
    }
    uct_cuda_leave(visit);
    *alias = (void *)(uintptr_t)in_kernels;
    return status;
}

void uct_cuda_unpin(void *address)
{
    const uct_gpu_home_t *home = living_home_of(address);

    if (home != NULL) {
        uct_cuda_visit_t visit = uct_cuda_enter(home);

        uct_cuda.cuMemHostUnregister(address);
        uct_cuda_leave(visit);
    }
}

ucs_status_t uct_cuda_export_dmabuf(uct_gpu_home_t *home, uintptr_t address, size_t length, int *fd,
                                    ucs_reason_t *why)
{
    uct_cuda_visit_t visit;
    ucs_status_t status;
    int is_supported = 0;

    uct_cuda.cuDeviceGetAttribute(&is_supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED,
                                  home->device);
    if (!is_supported) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "the GPU or its driver has no dmabuf");
    }
    visit = uct_cuda_enter(home);
    status = UCT_CUDA_TRY(why, cuMemGetHandleForAddressRange, fd, address, length,
                          CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    uct_cuda_leave(visit);
    if (status == UCS_OK) {
        fcntl(*fd, F_SETFD, FD_CLOEXEC);
        ucs_fd_adopt(*fd);
    }
    return status;
}

void uct_cuda_flush_writes(uct_gpu_home_t *home)
{
    if (home->needs_flush) {
        uct_cuda_visit_t visit = uct_cuda_enter(home);

        uct_cuda.cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                            CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
        uct_cuda_leave(visit);
    }
}
