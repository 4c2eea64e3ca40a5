/* Stands for gpu.c in a build without CUDA. Nothing gets past perf_gpu_open(). */
#include "gpu.h"

#include <tools/error.h>

#include <stdlib.h>

bool perf_gpu_open(void)
{
    return tool_fail("GPU memory needs CUDA, and this laneway was built without it");
}

void *perf_gpu_allocate(size_t size, bool managed)
{
    (void)size;
    (void)managed;
    abort();
}

void perf_gpu_free(void *memory)
{
    (void)memory;
    abort();
}

bool perf_gpu_copy(void *to, const void *from, size_t size)
{
    (void)to;
    (void)from;
    (void)size;
    abort();
}

perf_launcher_t *perf_launcher_create(const char *kernel)
{
    (void)kernel;
    abort();
}

const volatile perf_kernel_outcome_t *perf_launcher_start(perf_launcher_t *launcher,
                                                          perf_kernel_job_t *job, unsigned threads)
{
    (void)launcher;
    (void)job;
    (void)threads;
    abort();
}

bool perf_launcher_poll(perf_launcher_t *launcher, bool *ended)
{
    (void)launcher;
    (void)ended;
    abort();
}

void perf_launcher_destroy(perf_launcher_t *launcher)
{
    (void)launcher;
}
