/* Applying an access to memory that its owner may be watching. The same on either side. */
#ifndef UCP_ACCESS_H
#define UCP_ACCESS_H

#include <ucp/api/ucp.h>

#include <ucs/sys/compiler.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

/* A put up to this size is applied in one go, never as its pieces arrive. */
#define UCP_PUT_WHOLE_MAX 256

/*
 * A word is written by one store: memcpy may store it twice, and so set a flag again after the
 * application has cleared it. Earlier puts become visible first.
 */
static UCS_ALWAYS_INLINE void ucp_apply_put(void *target, const void *source, size_t length)
{
    atomic_thread_fence(memory_order_release);
    switch (length) {
    case sizeof(uint64_t):
        memcpy(target, source, sizeof(uint64_t));
        break;
    case sizeof(uint32_t):
        memcpy(target, source, sizeof(uint32_t));
        break;
    case sizeof(uint16_t):
        memcpy(target, source, sizeof(uint16_t));
        break;
    case sizeof(uint8_t):
        memcpy(target, source, sizeof(uint8_t));
        break;
    default:
        memmove(target, source, length);
        break;
    }
}

/* An operand or a result, in its first 4 or 8 bytes. */
typedef union ucp_word {
    uint32_t narrow;
    uint64_t wide;
} ucp_word_t;

static inline ucp_word_t ucp_word_load(const void *source, size_t size)
{
    ucp_word_t word = {.wide = 0};

    if (size == sizeof(word.narrow)) {
        memcpy(&word.narrow, source, sizeof(word.narrow));
    } else {
        memcpy(&word.wide, source, sizeof(word.wide));
    }
    return word;
}

static inline bool ucp_atomic_is_valid(uint64_t operation, uint64_t size)
{
    return operation < UCP_ATOMIC_OP_LAST && (size == sizeof(uint32_t) || size == sizeof(uint64_t));
}

/** Returns the old value. A compare-and-swap writes @a swap if it finds @a operand. */
ucp_word_t ucp_apply_atomic(void *target, size_t size, ucp_atomic_op_t operation,
                            ucp_word_t operand, ucp_word_t swap);

#endif
