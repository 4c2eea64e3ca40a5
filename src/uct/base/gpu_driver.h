/*
 * Whether this process has GPU memory. The driver is never loaded or initialised just to find out:
 * a program that has none of it in its address space has no such memory. Any thread may call these.
 */
#ifndef UCT_GPU_DRIVER_H
#define UCT_GPU_DRIVER_H

#include <uct/api/gpu.h>

#include <ucs/sys/compiler.h>

#include <stdatomic.h>

/* Set once the driver has been found in the process, or uct_gpu_require() has succeeded. */
extern const uct_gpu_ops_t *_Atomic uct_gpu __attribute__((visibility("hidden")));

extern atomic_bool uct_gpu_is_watched __attribute__((visibility("hidden")));

/** For each new context that may use a GPU. Returns whether this host has a driver for one. */
bool uct_gpu_watch(void);

/** Loads the driver, for a program that has asked for GPU memory by name. */
ucs_status_t uct_gpu_require(ucs_reason_t *why);

/** For a process that is not watched. */
void uct_gpu_explain_absence(ucs_reason_t *why);

/** The table, if @a address could be the GPU's; else NULL. */
const uct_gpu_ops_t *uct_gpu_for(const void *address);

/** If not, no memory is the GPU's. On a host without a driver, this is all that a call pays. */
static UCS_ALWAYS_INLINE bool uct_gpu_is_watching(void)
{
    return atomic_load_explicit(&uct_gpu_is_watched, memory_order_relaxed);
}

/** As the table's `adopt`. */
static inline bool uct_gpu_holds(const void *address, uct_gpu_buffer_t *buffer)
{
    const uct_gpu_ops_t *gpu = uct_gpu_is_watching() ? uct_gpu_for(address) : NULL;

    return gpu != NULL && gpu->adopt(address, buffer);
}

#endif
