// The rows whose payloads are in CUDA's memory, named gpu_ALLOCATOR_PATH.
#ifndef TEST_GPU_ROWS_H
#define TEST_GPU_ROWS_H

#include "harness/lanes.h"

// Their ranks start the GPU before anything else.
std::vector<Lane> gpu_rows();

#endif
