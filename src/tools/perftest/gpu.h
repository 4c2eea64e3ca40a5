/*
 * What perftest needs of the CUDA driver, which it loads only for a run that uses a GPU. Any thread
 * may make these calls. All that return false have recorded the error.
 */
#ifndef PERF_GPU_H
#define PERF_GPU_H

#include "kernels.h"

#include <stdbool.h>
#include <stddef.h>

/** Loads the driver, and makes the first GPU's primary context the calling thread's. */
bool perf_gpu_open(void);

/** Returns NULL on failure. */
void *perf_gpu_allocate(size_t size, bool managed);
void perf_gpu_free(void *memory);

/** Copies between any two kinds of memory, and waits for the end. */
bool perf_gpu_copy(void *to, const void *from, size_t size);

/* Runs one of the kernels at a time. */
typedef struct perf_launcher perf_launcher_t;

/** Returns NULL on failure. */
perf_launcher_t *perf_launcher_create(const char *kernel);

/** Starts the kernel as one block. Fills in job->outcome, and returns the host's view of it. */
const volatile perf_kernel_outcome_t *perf_launcher_start(perf_launcher_t *launcher,
                                                          perf_kernel_job_t *job, unsigned threads);

/** Tells whether the kernel has ended. Fails if it has crashed. */
bool perf_launcher_poll(perf_launcher_t *launcher, bool *ended);

/** Waits for the kernel first. Accepts NULL. */
void perf_launcher_destroy(perf_launcher_t *launcher);

#endif
