#include "gpu.h"

#include <tools/error.h>

#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>

/* cuda.h turns some of these names into those of later versions, here and in every use. */
#define MEMORY_CALLS(X)                                                                            \
    X(cuCtxSetCurrent)                                                                             \
    X(cuDeviceGet)                                                                                 \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuGetErrorName)                                                                              \
    X(cuInit)                                                                                      \
    X(cuMemAlloc)                                                                                  \
    X(cuMemAllocManaged)                                                                           \
    X(cuMemFree)                                                                                   \
    X(cuMemcpyAsync)                                                                               \
    X(cuStreamCreate)                                                                              \
    X(cuStreamSynchronize)

#define KERNEL_CALLS(X)                                                                            \
    X(cuModuleLoadData)                                                                            \
    X(cuLaunchKernel)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleUnload)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamQuery)

#define STRING_OF(token) #token
#define DECLARE(name)    __typeof__(name) *(name);
#define FIND(name)       &&find(STRING_OF(name), (void **)&driver.name)
#define CALL(name, ...)  check(driver.name(__VA_ARGS__), #name)

struct perf_launcher {
    CUmodule module;
    CUfunction kernel;
    CUstream stream;
    perf_kernel_outcome_t *outcome;
    CUdeviceptr outcome_on_gpu;
};

static struct {
    MEMORY_CALLS(DECLARE)
    KERNEL_CALLS(DECLARE)
} driver;

static void *library;
static CUcontext context;
static CUstream copies;

static bool find(const char *name, void **pointer)
{
    *pointer = dlsym(library, name);
    return *pointer != NULL || tool_fail("the CUDA driver lacks %s", name);
}

static bool check(CUresult result, const char *call)
{
    const char *name = NULL;

    if (result == CUDA_SUCCESS) {
        return true;
    }
    driver.cuGetErrorName(result, &name);
    return tool_fail("cannot use the GPU: %s failed with %s", call,
                     name != NULL ? name : "an unknown error");
}

static bool enter(void)
{
    return CALL(cuCtxSetCurrent, context);
}

bool perf_gpu_open(void)
{
    CUdevice device;

    library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return tool_fail("GPU memory needs the CUDA driver: %s", dlerror());
    }
    return true MEMORY_CALLS(FIND) && CALL(cuInit, 0) && CALL(cuDeviceGet, &device, 0) &&
           CALL(cuDevicePrimaryCtxRetain, &context, device) && enter() &&
           CALL(cuStreamCreate, &copies, CU_STREAM_NON_BLOCKING);
}

void *perf_gpu_allocate(size_t size, bool managed)
{
    CUdeviceptr memory = 0;
    bool ok = enter() && (managed ? CALL(cuMemAllocManaged, &memory, size, CU_MEM_ATTACH_GLOBAL)
                                  : CALL(cuMemAlloc, &memory, size));

    return ok ? (void *)memory : NULL;
}

void perf_gpu_free(void *memory)
{
    if (enter()) {
        driver.cuMemFree((CUdeviceptr)memory);
    }
}

bool perf_gpu_copy(void *to, const void *from, size_t size)
{
    return size == 0 ||
           (enter() && CALL(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, size, copies) &&
            CALL(cuStreamSynchronize, copies));
}

static bool load(perf_launcher_t *launcher, const char *kernel)
{
    return enter() && CALL(cuModuleLoadData, &launcher->module, perf_kernel_image) &&
           CALL(cuModuleGetFunction, &launcher->kernel, launcher->module, kernel) &&
           CALL(cuStreamCreate, &launcher->stream, CU_STREAM_NON_BLOCKING) &&
           CALL(cuMemHostAlloc, (void **)&launcher->outcome, sizeof(*launcher->outcome),
                CU_MEMHOSTALLOC_DEVICEMAP) &&
           CALL(cuMemHostGetDevicePointer, &launcher->outcome_on_gpu, launcher->outcome, 0);
}

perf_launcher_t *perf_launcher_create(const char *kernel)
{
    if (perf_kernel_image == NULL) {
        tool_set_error("this laneway has no kernels, because it was built without nvcc");
        return NULL;
    }
    if (!(true KERNEL_CALLS(FIND))) {
        return NULL;
    }

    perf_launcher_t *launcher = calloc(1, sizeof(*launcher));
    if (launcher == NULL) {
        tool_set_error("out of memory");
    } else if (!load(launcher, kernel)) {
        perf_launcher_destroy(launcher);
        return NULL;
    }
    return launcher;
}

const volatile perf_kernel_outcome_t *perf_launcher_start(perf_launcher_t *launcher,
                                                          perf_kernel_job_t *job, unsigned threads)
{
    void *arguments[] = {job};

    *launcher->outcome = (perf_kernel_outcome_t){.done = job->first};
    job->outcome = (perf_kernel_outcome_t *)launcher->outcome_on_gpu;

    bool ok = enter() && CALL(cuLaunchKernel, launcher->kernel, 1, 1, 1, threads, 1, 1, 0,
                              launcher->stream, arguments, NULL);
    return ok ? launcher->outcome : NULL;
}

bool perf_launcher_poll(perf_launcher_t *launcher, bool *ended)
{
    CUresult result = driver.cuStreamQuery(launcher->stream);

    *ended = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY || check(result, "the kernel");
}

void perf_launcher_destroy(perf_launcher_t *launcher)
{
    if (launcher == NULL) {
        return;
    }
    if (launcher->stream != NULL) {
        driver.cuStreamSynchronize(launcher->stream);
        driver.cuStreamDestroy(launcher->stream);
    }
    if (launcher->outcome != NULL) {
        driver.cuMemFreeHost(launcher->outcome);
    }
    if (launcher->module != NULL) {
        driver.cuModuleUnload(launcher->module);
    }
    free(launcher);
}
