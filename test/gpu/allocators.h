// Each of CUDA's allocators as a Memory. They work once start_gpu() has run.
#ifndef TEST_GPU_ALLOCATORS_H
#define TEST_GPU_ALLOCATORS_H

#include "harness/lanes.h"

#include <cuda.h>

extern const Memory plain_memory;
extern const Memory pool_memory;
// A large allocation spans several mappings, and small ones share one.
extern const Memory vmm_memory;
extern const Memory managed_memory;
extern const Memory pinned_memory;

// Another process cannot map these two.
extern const Memory default_pool_memory;
extern const Memory private_vmm_memory;

// malloc(), with a `copy` that reaches all of the above.
extern const Memory pageable_memory;

// For a case with pools of its own. pool_memory releases what they allocate.
CUmemoryPool make_shareable_pool();
void *allocate_from_pool(CUmemoryPool pool, size_t size);

#endif
