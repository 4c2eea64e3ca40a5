/* Finding the driver's calls, and putting its errors into words. */
#include "internal.h"

#include <ucs/sys/compiler.h>
#include <ucs/sys/host.h>

#include <dlfcn.h>
#include <unistd.h>

#define DRIVER_NAME "libcuda.so.1"

#define STRING_OF(token) #token
#define ENTRY_FOR(name)  {STRING_OF(name), (void **)&uct_cuda.name},

uct_cuda_driver_t uct_cuda;

static const struct {
    const char *name;
    void **pointer;
} calls[] = {UCT_CUDA_CALLS(ENTRY_FOR)};

/* A child may start CUDA if its parent has not, and must not pass for its parent or a sibling. */
static void rename_child(void)
{
    ucs_reason_t ignored;

    if (ucs_random_bytes(&uct_cuda.process, sizeof(uct_cuda.process), &ignored) != UCS_OK) {
        uct_cuda.process += (uint64_t)getpid();
    }
}

ucs_status_t uct_cuda_open(ucs_reason_t *why)
{
    void *driver = dlopen(DRIVER_NAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);

    if (driver == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_DEVICE, "there is no CUDA driver: %s", dlerror());
    }
    for (size_t i = 0; i < ucs_array_size(calls); i++) {
        *calls[i].pointer = dlsym(driver, calls[i].name);
        if (*calls[i].pointer == NULL) {
            return ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                                  "the CUDA driver lacks %s; it must be for CUDA 12.0 or later",
                                  calls[i].name);
        }
    }
    if (pthread_atfork(NULL, NULL, rename_child) != 0) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    return ucs_random_bytes(&uct_cuda.process, sizeof(uct_cuda.process), why);
}

ucs_status_t uct_cuda_check(CUresult result, const char *call, ucs_reason_t *why)
{
    const char *name = NULL;

    if (ucs_likely(result == CUDA_SUCCESS)) {
        return UCS_OK;
    }
    uct_cuda.cuGetErrorName(result, &name);
    ucs_reason_format(why, "%s failed with %s (%d)", call, name != NULL ? name : "an unknown error",
                      (int)result);
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return UCS_ERR_NO_MEMORY;
    case CUDA_ERROR_ALREADY_MAPPED:
        return UCS_ERR_BUSY;
    case CUDA_ERROR_NO_DEVICE:
        return UCS_ERR_NO_DEVICE;
    default:
        return UCS_ERR_IO_ERROR;
    }
}
