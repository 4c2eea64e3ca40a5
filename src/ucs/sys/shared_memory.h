/* Memory shared by passing a descriptor. It has no name, so nothing outlives its users. */
#ifndef UCS_SHARED_MEMORY_H
#define UCS_SHARED_MEMORY_H

#include <ucs/debug/reason.h>

#include <stddef.h>

/** Makes @a size zeroed bytes whose size nobody can change. Close *fd with ucs_fd_close(). */
ucs_status_t ucs_shared_memory_create(const char *label, size_t size, int *fd, ucs_reason_t *why);

/**
 * Maps the first @a size bytes of @a fd. The descriptor may come from a peer: one that could
 * shrink, and so fault our accesses, is refused.
 *
 * @param address  Where to map on entry (replacing what is there), or NULL; the result on return.
 */
ucs_status_t ucs_shared_memory_map(int fd, size_t size, void **address, ucs_reason_t *why);

#endif
