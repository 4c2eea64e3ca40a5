/*
 * Host memory that copies pass through. One pool serves the process, and keeps what it has pinned,
 * because unpinning waits for the program's kernels. Any thread may call these.
 */
#ifndef UCP_GPU_CHUNKS_H
#define UCP_GPU_CHUNKS_H

#include <ucp/channel/frame.h>

#include <uct/base/gpu_driver.h>

#include <sys/queue.h>

#define UCP_GPU_CHUNK_SIZE UCP_FRAME_PAYLOAD_MAX

typedef struct ucp_gpu_chunk {
    STAILQ_ENTRY(ucp_gpu_chunk) link;
    char *bytes;
    bool is_pooled;
    uint64_t position; /* for its holder */
} ucp_gpu_chunk_t;

/** Copies work without it too, so a failure only warns, once. */
void ucp_gpu_pin_for_staging(uct_gpu_home_t *home, void *memory, size_t size);

/** Past the pool's limit, it is ordinary memory. Returns NULL when out of memory. */
ucp_gpu_chunk_t *ucp_gpu_chunk_get(uct_gpu_home_t *home);

/** Ignores NULL. */
void ucp_gpu_chunk_put(ucp_gpu_chunk_t *chunk);

#endif
