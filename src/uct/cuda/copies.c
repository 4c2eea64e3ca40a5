/* Copies, on streams of our own that wait for none of the program's. */
#include "internal.h"

#include <ucs/sys/compiler.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* From this size on, the driver gives a copy from the host to a copy engine by itself. */
#define ENGINE_SIZE (32 * UCS_KIB)

struct uct_gpu_copy {
    uct_gpu_copy_t *next;
    uct_gpu_home_t *home;
    CUevent event;
};

/* The statics below run inside the home's context. */

static ucs_status_t stream_for(uct_gpu_home_t *home, uct_gpu_way_t way, CUstream *stream,
                               ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;

    *stream = atomic_load(&home->streams[way]);
    if (ucs_likely(*stream != NULL)) {
        return UCS_OK;
    }
    pthread_mutex_lock(&home->lock);
    *stream = atomic_load(&home->streams[way]);
    if (*stream == NULL &&
        (status = UCT_CUDA_TRY(why, cuStreamCreate, stream, CU_STREAM_NON_BLOCKING)) == UCS_OK) {
        atomic_store(&home->streams[way], *stream);
    }
    pthread_mutex_unlock(&home->lock);
    return status;
}

static ucs_status_t get_copy(uct_gpu_home_t *home, uct_gpu_copy_t **copy_p, ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;
    uct_gpu_copy_t *copy;

    pthread_mutex_lock(&home->lock);
    copy = home->spare_copies;
    if (copy != NULL) {
        home->spare_copies = copy->next;
    }
    pthread_mutex_unlock(&home->lock);

    if (copy == NULL) {
        copy = malloc(sizeof(*copy));
        if (copy == NULL) {
            return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
        }
        copy->home = home;
        status = UCT_CUDA_TRY(why, cuEventCreate, &copy->event, CU_EVENT_DISABLE_TIMING);
    }
    if (status != UCS_OK) {
        free(copy);
        return status;
    }
    *copy_p = copy;
    return UCS_OK;
}

static void put_copy(uct_gpu_copy_t *copy)
{
    uct_gpu_home_t *home = copy->home;

    pthread_mutex_lock(&home->lock);
    copy->next = home->spare_copies;
    home->spare_copies = copy;
    pthread_mutex_unlock(&home->lock);
}

static bool copy_as_two_rows(CUdeviceptr to, CUdeviceptr from, size_t row, CUstream stream)
{
    CUDA_MEMCPY2D copy = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = from,
        .srcPitch = row,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = to,
        .dstPitch = row,
        .WidthInBytes = row,
        .Height = 2,
    };

    return uct_cuda.cuMemcpy2DAsync(&copy, stream) == CUDA_SUCCESS;
}

/*
 * The driver makes a short copy from the host on the compute engine, which processes that share a
 * GPU must take in turns, at some 150 us a turn. A copy with rows goes to a copy engine instead.
 * A single byte has no such way.
 */
static bool copy_by_engine(CUdeviceptr to, CUdeviceptr from, size_t length, CUstream stream)
{
    return length >= 2 && copy_as_two_rows(to, from, length / 2, stream) &&
           (length % 2 == 0 || copy_as_two_rows(to + length - 2, from + length - 2, 1, stream));
}

static ucs_status_t enqueue(const uct_gpu_copy_t *copy, uct_gpu_way_t way, CUdeviceptr to,
                            CUdeviceptr from, size_t length, ucs_reason_t *why)
{
    CUstream stream;
    ucs_status_t status = stream_for(copy->home, way, &stream, why);

    if (status != UCS_OK) {
        return status;
    }
    if (way != UCT_GPU_FROM_HOST || length >= ENGINE_SIZE ||
        !copy_by_engine(to, from, length, stream)) {
        status = UCT_CUDA_TRY(why, cuMemcpyAsync, to, from, length, stream);
    }
    if (status == UCS_OK) {
        status = UCT_CUDA_TRY(why, cuEventRecord, copy->event, stream);
    }
    /* The caller is about to give the buffers back. */
    if (status != UCS_OK) {
        uct_cuda.cuStreamSynchronize(stream);
    }
    return status;
}

ucs_status_t uct_cuda_start_copy(uct_gpu_home_t *home, uct_gpu_way_t way, void *to,
                                 const void *from, size_t length, uct_gpu_copy_t **copy,
                                 ucs_reason_t *why)
{
    uct_cuda_visit_t visit = uct_cuda_enter(home);
    ucs_status_t status = get_copy(home, copy, why);

    if (status == UCS_OK &&
        (status = enqueue(*copy, way, (uintptr_t)to, (uintptr_t)from, length, why)) != UCS_OK) {
        put_copy(*copy);
    }
    uct_cuda_leave(visit);
    return status;
}

ucs_status_t uct_cuda_end_copy(uct_gpu_copy_t *copy, bool wait, ucs_reason_t *why)
{
    uct_cuda_visit_t visit = uct_cuda_enter(copy->home);
    CUresult result =
        wait ? uct_cuda.cuEventSynchronize(copy->event) : uct_cuda.cuEventQuery(copy->event);

    uct_cuda_leave(visit);
    if (result == CUDA_ERROR_NOT_READY) {
        return UCS_INPROGRESS;
    }
    put_copy(copy);
    return uct_cuda_check(result, "a copy", why);
}

static CUresult write_word(CUstream stream, CUdeviceptr to, const void *from, size_t size)
{
    uint32_t narrow;
    uint64_t wide;

    if (size == sizeof(narrow)) {
        memcpy(&narrow, from, sizeof(narrow));
        return uct_cuda.cuStreamWriteValue32(stream, to, narrow, CU_STREAM_WRITE_VALUE_DEFAULT);
    }
    memcpy(&wide, from, sizeof(wide));
    return uct_cuda.cuStreamWriteValue64(stream, to, wide, CU_STREAM_WRITE_VALUE_DEFAULT);
}

ucs_status_t uct_cuda_store(uct_gpu_home_t *home, void *to, const void *from, size_t size,
                            ucs_reason_t *why)
{
    uct_cuda_visit_t visit = uct_cuda_enter(home);
    CUstream stream;
    ucs_status_t status = stream_for(home, UCT_GPU_FROM_HOST, &stream, why);

    /* Streams cannot write to managed memory. A plain copy of one word is one store as well. */
    if (status == UCS_OK && write_word(stream, (uintptr_t)to, from, size) != CUDA_SUCCESS) {
        status = UCT_CUDA_TRY(why, cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from, size, stream);
    }
    if (status == UCS_OK) {
        status = UCT_CUDA_TRY(why, cuStreamSynchronize, stream);
    }
    uct_cuda_leave(visit);
    return status;
}

void uct_cuda_settle(uct_gpu_home_t *home)
{
    uct_cuda_visit_t visit = uct_cuda_enter(home);

    for (unsigned way = 0; way < UCT_GPU_WAY_COUNT; way++) {
        CUstream stream = atomic_load(&home->streams[way]);

        if (stream != NULL) {
            uct_cuda.cuStreamSynchronize(stream);
        }
    }
    uct_cuda_leave(visit);
}
