/* What the host and the kernels of kernels.cu share. */
#ifndef PERF_KERNELS_H
#define PERF_KERNELS_H

#include <laneway_gpu.h>

#define PERF_KERNEL_MAX_THREADS 1024

/* In host memory, where the host watches it. */
typedef struct perf_kernel_outcome {
    uint64_t done; /* iterations before this one are complete */
    int status;    /* what stopped the kernel early */
} perf_kernel_outcome_t;

typedef struct perf_kernel_job {
    laneway_gpu_window_t *window;
    const uint8_t *sources;
    const uint8_t *sinks;
    uint64_t remote_sinks;
    uint64_t size;
    uint64_t stride;
    uint64_t signal_offset; /* in the first sink */
    uint64_t batch;
    uint64_t first; /* the iterations to do, up to but without the end */
    uint64_t end;
    perf_kernel_outcome_t *outcome;
} perf_kernel_job_t;

/* kernels.cu as nvcc compiled it; NULL if there was no nvcc. */
extern const unsigned char *const perf_kernel_image;

#endif
