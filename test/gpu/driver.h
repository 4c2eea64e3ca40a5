// The CUDA driver as a program uses it: the double, or with LANEWAY_TEST_GPU=real the system's.
// CUDA does not survive a fork, so only ranks may call any of this.
#ifndef TEST_GPU_DRIVER_H
#define TEST_GPU_DRIVER_H

#include "gpu/double/controls.h"
#include "harness/check.h"

#include <cuda.h>

bool gpu_is_real();
std::string path_of_double();

// Loads the driver and does not initialise it.
void load_driver();
// Also makes the primary context of that GPU the tests' own, and this thread's current one.
void start_gpu(int ordinal = 0);
CUdevice own_device();

void *driver_symbol(const char *name);
void check_cuda(CUresult result, const char *call, Where where = Where());

// cuda.h turns some names into those of later versions, which the indirection preserves.
#define DRIVER_NAME_OF(name) #name
#define DRIVER(name)                                                                               \
    ([] {                                                                                          \
        static const auto driver_call =                                                            \
            reinterpret_cast<decltype(&(name))>(driver_symbol(DRIVER_NAME_OF(name)));              \
        return driver_call;                                                                        \
    }())
#define CHECK_CUDA(name, ...) check_cuda(DRIVER(name)(__VA_ARGS__), #name)

// Makes the tests' context current while it exists, unless this thread has one.
class InContext
{
  public:
    InContext();
    InContext(const InContext &) = delete;
    InContext &operator=(const InContext &) = delete;
    ~InContext();

  private:
    bool has_pushed_;
};

CUcontext current_context();

// A CUmemorytype, or 0 for memory that the driver does not know.
unsigned memory_type_at(const void *address);

inline CUdeviceptr on_device(const void *address)
{
    return reinterpret_cast<uintptr_t>(address);
}

inline cuda_double_counts_t driver_counts()
{
    return DRIVER(cuda_double_count)();
}

#endif
