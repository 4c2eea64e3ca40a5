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

void gpu_pin(void *memory, size_t size);

/* An event marks the copies that have been started. Waiting for it spins. */
void *gpu_create_event(void);
void gpu_record_event(void *event);
void gpu_await_event(void *event);

/* CUDA IPC */
gpu_handle_t gpu_export(void *memory);
void *gpu_import(gpu_handle_t handle);
void gpu_close_import(void *memory);

#endif
