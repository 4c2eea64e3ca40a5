/* The driver's calls are declared here, so that the benchmark builds without CUDA's headers. */
#include "gpu.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#define STREAM_NON_BLOCKING 1U
#define LAZY_PEER_ACCESS    1U
#define EVENT_UNTIMED       2U

/* Calls the driver's function @a name, whose parameters have the @a types in parentheses. */
#define CALL(name, types, ...)                                                                     \
    do {                                                                                           \
        static int(*function) types; /* NOLINT(bugprone-macro-parentheses) */                      \
        if (function == NULL) {                                                                    \
            *(void **)&function = find(#name);                                                     \
        }                                                                                          \
        check(function(__VA_ARGS__), #name);                                                       \
    } while (0)

static void *driver;
static void *stream;

static void *find(const char *name)
{
    void *function = dlsym(driver, name);

    if (function == NULL) {
        errx(EXIT_FAILURE, "the CUDA driver lacks %s", name);
    }
    return function;
}

static void check(int result, const char *name)
{
    if (result != 0) {
        errx(EXIT_FAILURE, "%s failed with CUDA error %d", name, result);
    }
}

void gpu_open(void)
{
    void *context;
    int device;

    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver == NULL) {
        errx(EXIT_FAILURE, "there is no CUDA driver: %s", dlerror());
    }
    CALL(cuInit, (unsigned), 0);
    CALL(cuDeviceGet, (int *, int), &device, 0);
    CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    CALL(cuCtxSetCurrent, (void *), context);
    CALL(cuStreamCreate, (void **, unsigned), &stream, STREAM_NON_BLOCKING);
}

void *gpu_allocate(size_t size)
{
    void *memory;

    CALL(cuMemAlloc_v2, (void **, size_t), &memory, size);
    return memory;
}

void gpu_free(void *memory)
{
    CALL(cuMemFree_v2, (void *), memory);
}

void gpu_start_copy(void *to, const void *from, size_t size)
{
    CALL(cuMemcpyAsync, (void *, const void *, size_t, void *), to, from, size, stream);
}

void gpu_finish_copies(void)
{
    CALL(cuStreamSynchronize, (void *), stream);
}

void gpu_pin(void *memory, size_t size)
{
    CALL(cuMemHostRegister_v2, (void *, size_t, unsigned), memory, size, 0);
}

void *gpu_create_event(void)
{
    void *event;

    CALL(cuEventCreate, (void **, unsigned), &event, EVENT_UNTIMED);
    return event;
}

void gpu_record_event(void *event)
{
    CALL(cuEventRecord, (void *, void *), event, stream);
}

void gpu_await_event(void *event)
{
    CALL(cuEventSynchronize, (void *), event);
}

gpu_handle_t gpu_export(void *memory)
{
    gpu_handle_t handle;

    CALL(cuIpcGetMemHandle, (gpu_handle_t *, void *), &handle, memory);
    return handle;
}

void *gpu_import(gpu_handle_t handle)
{
    void *memory;

    CALL(cuIpcOpenMemHandle_v2, (void **, gpu_handle_t, unsigned), &memory, handle,
         LAZY_PEER_ACCESS);
    return memory;
}

void gpu_close_import(void *memory)
{
    CALL(cuIpcCloseMemHandle, (void *), memory);
}
