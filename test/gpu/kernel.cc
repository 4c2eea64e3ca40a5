#include "kernel.h"

#include "allocators.h"
#include "driver.h"
#include "host_kernels.h"

#include <algorithm>

extern "C" const void *const kernel_image;

namespace
{

constexpr unsigned HOST_THREADS_MAX = 4;

// The tests' own copies must not wait behind a kernel.
CUstream kernel_stream()
{
    static CUstream stream;
    if (stream == nullptr) {
        CHECK_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    }
    return stream;
}

void launch_on_gpu(Job job)
{
    static CUfunction function;
    if (function == nullptr) {
        CUmodule module = nullptr;
        check(kernel_image != nullptr, "the tests were built with nvcc");
        CHECK_CUDA(cuModuleLoadData, &module, kernel_image);
        CHECK_CUDA(cuModuleGetFunction, &function, module, "run_job");
    }
    void *arguments[] = {&job};
    CHECK_CUDA(cuLaunchKernel, function, 1, 1, 1, job.threads, 1, 1, 0, kernel_stream(), arguments,
               nullptr);
}

} // namespace

Kernel::Kernel(const Job &job) : job_(job)
{
    job_.threads = gpu_is_real() ? job.threads : std::min(job.threads, HOST_THREADS_MAX);
    job_.statuses = static_cast<int *>(pinned_memory.allocate(job_.threads * sizeof(int)));
    std::fill_n(job_.statuses, job_.threads, UCS_INPROGRESS);
    if (gpu_is_real()) {
        launch_on_gpu(job_);
        return;
    }
    DRIVER(cuda_double_begin_kernel)();
    on_host_ = std::thread([this] {
        run_on_host(job_);
        DRIVER(cuda_double_end_kernel)();
        has_ended_on_host_ = true;
    });
}

Kernel::~Kernel()
{
    check(done(), "the kernel has ended when the case drops it");
    if (on_host_.joinable()) {
        on_host_.join();
    }
    pinned_memory.release(job_.statuses);
}

bool Kernel::done() const
{
    if (!gpu_is_real()) {
        return has_ended_on_host_;
    }
    const CUresult result = DRIVER(cuStreamQuery)(kernel_stream());
    check_cuda(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "the kernel");
    return result == CUDA_SUCCESS;
}

ucs_status_t Kernel::wait(const Node &node, Where where) const
{
    node.progress_until([this] { return done(); }, where);
    return wait_without_progress(where);
}

ucs_status_t Kernel::wait_without_progress(Where where) const
{
    for (Patience patience(where); !done(); patience.pause(false)) {
        sleep_for(100us);
    }
    int *end = job_.statuses + job_.threads;
    const int *error =
        std::find_if(job_.statuses, end, [](int status) { return status != UCS_OK; });
    return error != end ? static_cast<ucs_status_t>(*error) : UCS_OK;
}
