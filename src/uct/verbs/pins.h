/*
 * Registrations of user memory. Requests and regions hold them for as long as they like, but a
 * device that is being removed cannot wait. So the adapter lists them all, and can void them.
 */
#ifndef UCT_VERBS_PINS_H
#define UCT_VERBS_PINS_H

#include "adapter.h"

typedef struct uct_verbs_pin {
    uct_verbs_adapter_t *adapter;
    struct ibv_mr *_Atomic mr; /* NULL while it is void */
    void *address;
    size_t length;
    unsigned access;
    LIST_ENTRY(uct_verbs_pin) link;
} uct_verbs_pin_t;

/* For a cache whose device is the adapter. */
extern const ucs_regcache_ops_t uct_verbs_cache_ops;

/* Only a tenant may call these three. NULL comes with errno. */

/** Registers memory outside the cache. */
uct_verbs_pin_t *uct_verbs_pin(uct_verbs_adapter_t *adapter, void *address, size_t length,
                               unsigned access);

/** The same for GPU memory, by its descriptor. Its keys take the GPU's addresses. */
uct_verbs_pin_t *uct_verbs_pin_dmabuf(uct_verbs_adapter_t *adapter, const uct_gpu_range_t *range,
                                      unsigned access);

/** As ucs_regcache_get(), but the result is never void. */
ucs_registration_t *uct_verbs_pin_cached(uct_verbs_adapter_t *adapter, void *address, size_t length,
                                         unsigned access);

/** Frees a uct_verbs_pin_t, from any thread. */
void uct_verbs_unpin(void *handle);

/** Only while the adapter has no tenant. */
void uct_verbs_void_pins(uct_verbs_adapter_t *adapter);

#endif
