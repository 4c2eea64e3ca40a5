// Host threads in place of a kernel, so that the device header and the queue run without a GPU.
#ifndef TEST_GPU_HOST_KERNELS_H
#define TEST_GPU_HOST_KERNELS_H

#include "job.h"

// Returns when all the job's threads have ended.
void run_on_host(const Job &job);

#endif
