/* The driver's contexts that the library has met, and working in one of them. */
#include "internal.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define DEVICES_MAX 256

static pthread_mutex_t homes_lock = PTHREAD_MUTEX_INITIALIZER;
static uct_gpu_home_t *_Atomic homes; /* only grows, so it is read without the lock */
static CUcontext _Atomic primaries[DEVICES_MAX];

uct_cuda_visit_t uct_cuda_enter(const uct_gpu_home_t *home)
{
    /* In any other mode, our calls would ruin a graph that another thread is capturing. */
    uct_cuda_visit_t visit = {.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    CUcontext current = NULL;

    uct_cuda.cuThreadExchangeStreamCaptureMode(&visit.capture_mode);
    uct_cuda.cuCtxGetCurrent(&current);
    visit.has_pushed =
        current != home->context && uct_cuda.cuCtxPushCurrent(home->context) == CUDA_SUCCESS;
    return visit;
}

void uct_cuda_leave(uct_cuda_visit_t visit)
{
    CUcontext popped;

    if (visit.has_pushed) {
        uct_cuda.cuCtxPopCurrent(&popped);
    }
    uct_cuda.cuThreadExchangeStreamCaptureMode(&visit.capture_mode);
}

static uct_gpu_home_t *find_home(unsigned long long context_id)
{
    uct_gpu_home_t *home = atomic_load(&homes);

    while (home != NULL && home->context_id != context_id) {
        home = home->next;
    }
    return home;
}

static int attribute_of(const uct_gpu_home_t *home, CUdevice_attribute attribute)
{
    int value = 0;

    uct_cuda.cuDeviceGetAttribute(&value, attribute, home->device);
    return value;
}

static ucs_status_t describe_device(uct_gpu_home_t *home, ucs_reason_t *why)
{
    uct_cuda_visit_t visit = uct_cuda_enter(home);
    ucs_status_t status = UCT_CUDA_TRY(why, cuCtxGetDevice, &home->device);
    CUuuid uuid;

    uct_cuda_leave(visit);
    if (status != UCS_OK ||
        (status = UCT_CUDA_TRY(why, cuDeviceGetUuid_v2, &uuid, home->device)) != UCS_OK) {
        return status;
    }
    home->place.process = uct_cuda.process;
    memcpy(home->place.device, uuid.bytes, sizeof(home->place.device));
    home->needs_flush =
        attribute_of(home, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
            CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER &&
        (attribute_of(home, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
         CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST);
    return UCS_OK;
}

static uct_gpu_home_t *add_home(CUcontext context, unsigned long long context_id, ucs_reason_t *why)
{
    uct_gpu_home_t *home = calloc(1, sizeof(*home));

    if (home == NULL) {
        ucs_reason_format(why, "out of memory");
        return NULL;
    }
    home->context = context;
    home->context_id = context_id;
    if (describe_device(home, why) != UCS_OK) {
        free(home);
        return NULL;
    }
    pthread_mutex_init(&home->lock, NULL);
    home->next = atomic_load(&homes);
    atomic_store(&homes, home);
    return home;
}

/* A reset of the device keeps the handle, but it has no id until it is retained again. */
static ucs_status_t find_primary(int ordinal, CUcontext *context, ucs_reason_t *why)
{
    unsigned long long id;
    ucs_status_t status;
    CUdevice device;

    if (ordinal < 0 || ordinal >= DEVICES_MAX) {
        return ucs_reason_set(why, UCS_ERR_NO_DEVICE, "there is no GPU number %d", ordinal);
    }
    *context = atomic_load(&primaries[ordinal]);
    if (*context != NULL && uct_cuda.cuCtxGetId(*context, &id) == CUDA_SUCCESS) {
        return UCS_OK;
    }
    status = UCT_CUDA_TRY(why, cuDeviceGet, &device, ordinal);
    if (status == UCS_OK &&
        (status = UCT_CUDA_TRY(why, cuDevicePrimaryCtxRetain, context, device)) == UCS_OK) {
        atomic_store(&primaries[ordinal], *context);
    }
    return status;
}

uct_gpu_home_t *uct_cuda_home(CUcontext context, int ordinal, ucs_reason_t *why)
{
    unsigned long long id;
    uct_gpu_home_t *home;

    if ((context == NULL && find_primary(ordinal, &context, why) != UCS_OK) ||
        UCT_CUDA_TRY(why, cuCtxGetId, context, &id) != UCS_OK) {
        return NULL;
    }
    home = find_home(id);
    if (home != NULL) {
        return home;
    }
    pthread_mutex_lock(&homes_lock);
    home = find_home(id);
    if (home == NULL) {
        home = add_home(context, id, why);
    }
    pthread_mutex_unlock(&homes_lock);
    return home;
}

ucs_status_t uct_cuda_current_home(uct_gpu_home_t **home, ucs_reason_t *why)
{
    ucs_status_t status = UCT_CUDA_TRY(why, cuInit, 0);
    CUcontext context = NULL;

    if (status != UCS_OK) {
        return status;
    }
    uct_cuda.cuCtxGetCurrent(&context);
    *home = uct_cuda_home(context, 0, why);
    return *home != NULL ? UCS_OK : UCS_ERR_NO_DEVICE;
}
