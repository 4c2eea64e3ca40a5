/* Registered buffers of one size. The pool grows on demand and never shrinks. Not thread-safe. */
#ifndef UCT_VERBS_SLOTS_H
#define UCT_VERBS_SLOTS_H

#include "adapter.h"

typedef struct uct_verbs_slot {
    struct uct_verbs_slot *next; /* for whoever holds it */
    char *bytes;
    uint32_t lkey;
    uint32_t rkey;
} uct_verbs_slot_t;

typedef struct uct_verbs_slots {
    /* The owner sets these, and zeroes the rest. */
    uct_verbs_adapter_t *adapter;
    unsigned slot_size;
    unsigned chunk_slots;
    unsigned slots_max;
    unsigned access;

    unsigned slot_count;
    uct_verbs_slot_t *unused;
    struct uct_verbs_chunk *chunks;
} uct_verbs_slots_t;

ucs_status_t uct_verbs_slots_grow(uct_verbs_slots_t *slots, ucs_reason_t *why);

/** Frees every slot. No queue may refer to any. */
void uct_verbs_slots_cleanup(uct_verbs_slots_t *slots);

/** Returns NULL, and says why, if the pool cannot grow. */
static inline uct_verbs_slot_t *uct_verbs_slot_get(uct_verbs_slots_t *slots, ucs_reason_t *why)
{
    uct_verbs_slot_t *slot;

    if (ucs_unlikely(slots->unused == NULL) && uct_verbs_slots_grow(slots, why) != UCS_OK) {
        return NULL;
    }
    slot = slots->unused;
    slots->unused = slot->next;
    return slot;
}

static inline void uct_verbs_slot_put(uct_verbs_slots_t *slots, uct_verbs_slot_t *slot)
{
    slot->next = slots->unused;
    slots->unused = slot;
}

/** Registers memory outside the cache, which makes way if it must. NULL comes with errno. */
struct ibv_mr *uct_verbs_register(uct_verbs_adapter_t *adapter, void *address, size_t length,
                                  unsigned access);

#endif
