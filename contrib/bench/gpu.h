/* The few CUDA calls that ucp_bench needs. Each ends the program if it fails. */
#ifndef BENCH_GPU_H
#define BENCH_GPU_H

#include <stddef.h>

typedef struct gpu_handle {
    char bytes[64];
} gpu_handle_t;

/** Loads the driver, and makes the first GPU's primary context current. */
void gpu_open(void);

void *gpu_allocate(size_t size);
void gpu_free(void *memory);

/** Copies between any two kinds of memory, after all earlier copies. */
void gpu_start_copy(void *to, const void *from, size_t size);
void gpu_finish_copies(void);

/* CUDA IPC */
gpu_handle_t gpu_export(void *memory);
void *gpu_import(gpu_handle_t handle);
void gpu_close_import(void *memory);

#endif
