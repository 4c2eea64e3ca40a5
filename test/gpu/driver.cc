#include "driver.h"

#include "harness/lanes.h"

#include <climits>
#include <dlfcn.h>
#include <unistd.h>

namespace
{

void *library;
CUdevice device;
CUcontext context;

} // namespace

// Every test program is in a folder beside test/gpu.
std::string path_of_double()
{
    char program[PATH_MAX] = "";
    CHECK(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
    const std::string path = program;
    return path.substr(0, path.rfind('/')) + "/../gpu/double/.libs/libcuda.so.1";
}

bool gpu_is_real()
{
    return gpu_choice() == "real";
}

void load_driver()
{
    if (library == nullptr) {
        library = dlopen(gpu_is_real() ? "libcuda.so.1" : path_of_double().c_str(), RTLD_NOW);
    }
    if (library == nullptr) {
        fail(dlerror());
    }
}

void start_gpu(int ordinal)
{
    load_driver();
    CHECK_CUDA(cuInit, 0);
    CHECK_CUDA(cuDeviceGet, &device, ordinal);
    CHECK_CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CHECK_CUDA(cuCtxSetCurrent, context);
}

CUdevice own_device()
{
    return device;
}

void *driver_symbol(const char *name)
{
    check(library != nullptr, "the driver is loaded");
    void *symbol = dlsym(library, name);
    if (symbol == nullptr) {
        fail(std::string("the driver lacks ") + name);
    }
    return symbol;
}

void check_cuda(CUresult result, const char *call, Where where)
{
    const char *name = nullptr;
    if (result != CUDA_SUCCESS) {
        DRIVER(cuGetErrorName)(result, &name);
        fail(std::string(call) + " gave " + (name != nullptr ? name : "an unknown error"), where);
    }
}

CUcontext current_context()
{
    CUcontext current = nullptr;
    CHECK_CUDA(cuCtxGetCurrent, &current);
    return current;
}

InContext::InContext() : has_pushed_(current_context() == nullptr)
{
    if (has_pushed_) {
        CHECK_CUDA(cuCtxPushCurrent, context);
    }
}

InContext::~InContext()
{
    CUcontext popped = nullptr;
    if (has_pushed_) {
        CHECK_CUDA(cuCtxPopCurrent, &popped);
    }
}

unsigned memory_type_at(const void *address)
{
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void *value = &type;
    CHECK_CUDA(cuPointerGetAttributes, 1, &name, &value, on_device(address));
    return type;
}
