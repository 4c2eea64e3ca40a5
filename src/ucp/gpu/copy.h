/* Copies to and from GPU memory that are over on return. They log why they fail. */
#ifndef UCP_GPU_COPY_H
#define UCP_GPU_COPY_H

#include <ucp/rma/access.h>

#include <uct/base/gpu_driver.h>

ucs_status_t ucp_gpu_read(uct_gpu_home_t *home, void *to, const void *from, size_t length);

/** An aligned word is written by one store, because a kernel may be watching it. */
ucs_status_t ucp_gpu_write(uct_gpu_home_t *home, void *to, const void *from, size_t length);

/** As ucp_apply_atomic(). It excludes the library's other atomics, but not a kernel's. */
ucs_status_t ucp_gpu_apply_atomic(uct_gpu_home_t *home, void *target, size_t size,
                                  ucp_atomic_op_t operation, ucp_word_t operand, ucp_word_t swap,
                                  ucp_word_t *old);

/** Logs that a copy has failed, and yields the status for its operation. */
ucs_status_t ucp_gpu_copy_failed(size_t length, const ucs_reason_t *why);

#endif
