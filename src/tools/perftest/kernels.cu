/* The loops of the tests whose puts a kernel starts. Each runs as one block. */
#include "kernels.h"

/* Tells the host how the iterations before @a done went. Returns whether to go on. */
__device__ static bool report(const perf_kernel_job_t &job, ucs_status_t status, uint64_t done)
{
    volatile perf_kernel_outcome_t *outcome = job.outcome;

    if (status == UCS_OK) {
        outcome->done = done;
    } else {
        outcome->status = status;
    }
    return status == UCS_OK;
}

/* The threads share the puts of a batch, and one flush follows them. */
extern "C" __global__ void __launch_bounds__(PERF_KERNEL_MAX_THREADS)
    put_batches(perf_kernel_job_t job)
{
    for (uint64_t done = job.first; done < job.end;) {
        const uint64_t puts = min(job.batch, job.end - done);

        /* A put that fails ends the window, so the flush reports it. */
        for (uint64_t slot = threadIdx.x; slot < puts; slot += blockDim.x) {
            laneway_gpu_put(job.window, job.sources + slot * job.stride, job.size,
                            job.remote_sinks + slot * job.stride);
        }
        done += puts;
        __syncthreads();
        if (__syncthreads_or(threadIdx.x == 0 &&
                             !report(job, laneway_gpu_flush(job.window), done))) {
            return;
        }
    }
}

__device__ static ucs_status_t send(const perf_kernel_job_t &job, uint64_t iteration)
{
    return laneway_gpu_put_signal(job.window, job.sources, job.size, job.remote_sinks,
                                  job.remote_sinks + job.signal_offset, iteration + 1);
}

__device__ static ucs_status_t receive(const perf_kernel_job_t &job, uint64_t iteration)
{
    return laneway_gpu_wait(job.window,
                            reinterpret_cast<const uint64_t *>(job.sinks + job.signal_offset),
                            iteration + 1);
}

extern "C" __global__ void ping(perf_kernel_job_t job)
{
    for (uint64_t i = job.first; i < job.end; i++) {
        const ucs_status_t status = send(job, i);

        if (!report(job, status == UCS_OK ? receive(job, i) : status, i + 1)) {
            return;
        }
    }
}

extern "C" __global__ void pong(perf_kernel_job_t job)
{
    ucs_status_t status = UCS_OK;

    for (uint64_t i = job.first; status == UCS_OK && i < job.end; i++) {
        status = receive(job, i);
        status = status == UCS_OK ? send(job, i) : status;
    }
    report(job, status == UCS_OK ? laneway_gpu_flush(job.window) : status, job.end);
}
