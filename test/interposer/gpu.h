/* GPUDirect, for the memory of the CUDA driver's double. Both return NULL with errno set. */
#ifndef TEST_INTERPOSER_GPU_H
#define TEST_INTERPOSER_GPU_H

#include <infiniband/verbs.h>

struct ibv_mr *gpu_register(struct ibv_pd *pd, uintptr_t address, size_t length, uint64_t iova,
                            unsigned access);
struct ibv_mr *gpu_register_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                   int fd, unsigned access);

#endif
