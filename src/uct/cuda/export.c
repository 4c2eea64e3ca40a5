/* Describing one of our buffers to another process. Each allocator has its own way. */
#include "internal.h"

#include <ucs/sys/fd.h>

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

_Static_assert(sizeof(CUipcMemHandle) == sizeof(((uct_gpu_ticket_t *)NULL)->handle) &&
                   sizeof(CUmemPoolPtrExportData) == sizeof(CUipcMemHandle),
               "a ticket holds either");

static ucs_status_t export_plain(const uct_cuda_pointer_t *pointer, uct_gpu_ticket_t *ticket,
                                 ucs_reason_t *why)
{
    CUipcMemHandle handle = {{0}};
    ucs_status_t status;

    if (!pointer->has_legacy_handle) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "the driver has no handle for this memory");
    }
    status = UCT_CUDA_TRY(why, cuIpcGetMemHandle, &handle, ticket->base);
    memcpy(ticket->handle, &handle, sizeof(handle));
    return status;
}

static ucs_status_t export_pool(const uct_cuda_pointer_t *pointer, uct_gpu_ticket_t *ticket,
                                int *fd, ucs_reason_t *why)
{
    CUmemPoolPtrExportData data = {{0}};
    ucs_status_t status = UCS_OK;
    int unwanted = -1;

    if (!(pointer->handle_types & UCT_CUDA_BY_DESCRIPTOR)) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                              "its pool cannot be exported; create one with the handle type "
                              "cudaMemHandleTypePosixFileDescriptor");
    }
    /* The driver exports a pointer only once its pool has been, even if nobody wants that yet. */
    if (fd != NULL || uct_cuda.cuMemPoolExportPointer(&data, ticket->base) != CUDA_SUCCESS) {
        status = UCT_CUDA_TRY(why, cuMemPoolExportToShareableHandle, fd != NULL ? fd : &unwanted,
                              pointer->pool, UCT_CUDA_BY_DESCRIPTOR, 0);
        if (status == UCS_OK) {
            status = UCT_CUDA_TRY(why, cuMemPoolExportPointer, &data, ticket->base);
        }
    }
    if (unwanted >= 0) {
        close(unwanted);
    }
    memcpy(ticket->handle, &data, sizeof(data));
    return status == UCS_OK ? uct_cuda_name_pool(pointer->pool, ticket, why) : status;
}

static ucs_status_t export_vmm(const uct_cuda_pointer_t *pointer, const uct_gpu_ticket_t *ticket,
                               int *fd, ucs_reason_t *why)
{
    CUmemGenericAllocationHandle allocation;
    ucs_status_t status;

    if (!(pointer->handle_types & UCT_CUDA_BY_DESCRIPTOR)) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                              "it cannot be exported; give cuMemCreate the handle type "
                              "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR");
    }
    if (fd == NULL) {
        return UCS_OK;
    }
    status = UCT_CUDA_TRY(why, cuMemRetainAllocationHandle, &allocation,
                          (void *)(uintptr_t)ticket->base);
    if (status == UCS_OK) {
        status = UCT_CUDA_TRY(why, cuMemExportToShareableHandle, fd, allocation,
                              UCT_CUDA_BY_DESCRIPTOR, 0);
        uct_cuda.cuMemRelease(allocation);
    }
    return status;
}

static ucs_status_t export_any(uct_gpu_ticket_t *ticket, int *fd, ucs_reason_t *why)
{
    uct_cuda_pointer_t pointer = uct_cuda_describe(ticket->base);

    switch (ticket->kind) {
    case UCT_GPU_PLAIN:
        return export_plain(&pointer, ticket, why);
    case UCT_GPU_POOL:
        return export_pool(&pointer, ticket, fd, why);
    case UCT_GPU_VMM:
        return export_vmm(&pointer, ticket, fd, why);
    default:
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "managed memory cannot be shared");
    }
}

ucs_status_t uct_cuda_issue_ticket(const uct_gpu_buffer_t *buffer, uct_gpu_ticket_t *ticket,
                                   int *fd, ucs_reason_t *why)
{
    uct_cuda_visit_t visit = uct_cuda_enter(buffer->home);
    ucs_status_t status;
    int made = -1;

    *ticket = (uct_gpu_ticket_t){
        .process = uct_cuda.process,
        .id = buffer->id,
        .base = buffer->base,
        .size = buffer->size,
        .kind = buffer->kind,
    };
    status = export_any(ticket, fd != NULL ? &made : NULL, why);
    uct_cuda_leave(visit);

    if (made >= 0) {
        fcntl(made, F_SETFD, FD_CLOEXEC);
        ucs_fd_adopt(made);
    }
    if (status != UCS_OK) {
        ucs_fd_close(made);
    } else if (fd != NULL) {
        *fd = made;
    }
    return status;
}
