/*
 * A test double of the CUDA driver, built as test/gpu/double/.libs/libcuda.so.1. It has two GPUs.
 *
 * It is stricter than the driver. The CPU faults on device memory, a copy happens only when it is
 * waited for or has been asked about three times, and a freed address is the next one given out.
 * So is a destroyed pool's handle. What would corrupt memory on a GPU prints a line that starts
 * with "cuda double:", and aborts.
 *
 * Find the calls below with dlsym(). Any thread may use them.
 */
#ifndef TEST_GPU_DOUBLE_CONTROLS_H
#define TEST_GPU_DOUBLE_CONTROLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cuda_double_counts {
    uint64_t calls;
    uint64_t faults_fired;
    uint64_t imports_made; /* mappings of another process's memory */
    uint64_t imports_open; /* those, and imported pools */
    uint64_t pool_exports;
    uint64_t pool_imports;
    uint64_t pool_pointer_exports;
    uint64_t copies_waiting;
    uint64_t write_flushes;
    const char *last_fault; /* the call's name, or NULL */
} cuda_double_counts_t;

cuda_double_counts_t cuda_double_count(void);

/**
 * Lets @a spared calls of that name pass, and fails the next @a count. The name has no version
 * suffix. "copy" means a copy that has been accepted, whose failure shows when it is waited for.
 * It replaces the earlier fault; NULL only ends that.
 */
void cuda_double_fail(const char *call, unsigned spared, unsigned count);

/**
 * The same for whichever name is the next to be called after @a spared different ones. The calls
 * that only read or restore state, or drop a reference, are left out: no GPU can make them fail.
 */
void cuda_double_fail_in_turn(unsigned spared, unsigned count);

/** While it is on, only waiting for a copy makes it happen. */
void cuda_double_hold_copies(bool hold);

/** Sets a CUdevice_attribute of both GPUs. */
void cuda_double_set_attribute(int attribute, int value);

/* For host threads that stand in for kernels. */

/** Lets the CPU use the allocation at @a address, until it is freed. */
void cuda_double_expose(const void *address);

/** Between these two, the calls that wait for kernels do so. */
void cuda_double_begin_kernel(void);
void cuda_double_end_kernel(void);

/* For a stand-in for a NIC. */

/** A new mapping, for munmap(), of whole pages of device memory. NULL for anything else. */
void *cuda_double_map_pages(uintptr_t address, size_t length);

/** The range of a dmabuf descriptor. False if it is none, or its memory has been freed. */
bool cuda_double_read_dmabuf(int fd, uintptr_t *address, size_t *length);

#ifdef __cplusplus
}
#endif

#endif
