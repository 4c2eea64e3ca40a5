/*
 * Keeps a device's registrations of user buffers for reuse. One is reused only while the kernel
 * vouches that the pages behind it are the same; otherwise it lasts for one use.
 *
 * Only private anonymous memory is cached. Linux does not report MADV_GUARD_INSTALL, so pages that
 * it discards under a cached registration go unnoticed.
 *
 * Any thread may call these. A forked child must leave its parent's caches alone, and may make
 * its own.
 */
#ifndef UCS_REGCACHE_H
#define UCS_REGCACHE_H

#include <ucs/debug/reason.h>

#include <stdbool.h>
#include <stddef.h>

typedef struct ucs_regcache ucs_regcache_t;
typedef struct ucs_registration ucs_registration_t;

typedef struct ucs_regcache_ops {
    /** Registers whole pages. Returns NULL with errno set on failure. @a access is a bit mask. */
    void *(*pin)(void *device, void *address, size_t length, unsigned access);
    void (*unpin)(void *device, void *handle);
} ucs_regcache_ops_t;

/** Returns NULL when out of memory. Unused registrations may keep @a idle_bytes_max pinned. */
ucs_regcache_t *ucs_regcache_create(const ucs_regcache_ops_t *ops, void *device,
                                    size_t idle_bytes_max);

/** Every registration must have been put back. */
void ucs_regcache_destroy(ucs_regcache_t *cache);

/**
 * Returns a registration that covers the range with at least @a access, or NULL with errno set.
 * When the device is out of room, unused registrations make way. An empty range is EINVAL. No
 * other thread may discard these very pages (madvise) during the call.
 */
ucs_registration_t *ucs_regcache_get(ucs_regcache_t *cache, void *address, size_t length,
                                     unsigned access);
void ucs_regcache_put(ucs_registration_t *registration);

/** What `pin` returned. It stays valid until the put, even if the memory is unmapped. */
void *ucs_registration_handle(const ucs_registration_t *registration);

/** Unpins all that is unused. Returns whether there was any. */
bool ucs_regcache_shrink(ucs_regcache_t *cache);

/** Whether this process may reuse registrations at all. Writes the evidence either way. */
bool ucs_regcache_can_reuse(ucs_reason_t *evidence);

#endif
