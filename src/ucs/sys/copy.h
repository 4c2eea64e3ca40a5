/* Copying payloads: a short one without the cost of a call, a long one around a slow case. */
#ifndef UCS_COPY_H
#define UCS_COPY_H

#include "compiler.h"

#include <stdbool.h>
#include <string.h>

#define UCS_COPY_SHORT_MAX ((size_t)128)

/* Past this, libc may copy with the string instruction of x86, as the kernel always does. */
#define UCS_COPY_BY_VECTORS_MAX (2 * UCS_KIB)

/**
 * On AMD's Zen 3, that instruction is up to 30 times slower if the destination is 1 to 31 bytes
 * further into its 4 KiB page than the source.
 */
static inline bool ucs_copy_would_crawl(uintptr_t destination, const void *source)
{
#ifdef __x86_64__
    return (destination - (uintptr_t)source - 1) % (4 * UCS_KIB) < 31;
#else
    (void)destination;
    (void)source;
    return false;
#endif
}

/** memcpy, in pieces if it would crawl. */
void ucs_copy_long(void *destination, const void *source, size_t length);

/* At -O1, GCC sees a constant NULL source without seeing the length of 0, and warns. */
#ifdef __clang__
#define ucs_is_constant_null(pointer) 0
#else
#define ucs_is_constant_null(pointer) (__builtin_constant_p((pointer) == NULL) && (pointer) == NULL)
#endif

/* For a length from one @a unit to two. */
static UCS_ALWAYS_INLINE void ucs_copy_ends(char *to, const char *from, size_t length, size_t unit)
{
    memcpy(to, from, unit);
    memcpy(to + length - unit, from + length - unit, unit);
}

/** As ucs_copy(), for at most UCS_COPY_SHORT_MAX bytes. It makes no call. */
static UCS_ALWAYS_INLINE void ucs_copy_short(void *to, const void *from, size_t length)
{
    if (ucs_is_constant_null(from)) {
        return;
    }
    if (length >= 8 && length <= 16) {
        ucs_copy_ends(to, from, length, 8);
    } else if (length > 64) {
        ucs_copy_ends(to, from, length, 64);
    } else if (length > 32) {
        ucs_copy_ends(to, from, length, 32);
    } else if (length > 16) {
        ucs_copy_ends(to, from, length, 16);
    } else if (length >= 4) {
        ucs_copy_ends(to, from, length, 4);
    } else if (length >= 2) {
        ucs_copy_ends(to, from, length, 2);
    } else if (length == 1) {
        memcpy(to, from, 1);
    }
}

/** Like memcpy, but the pointers may be NULL when @a length is 0. May store a byte twice. */
static UCS_ALWAYS_INLINE void ucs_copy(void *destination, const void *source, size_t length)
{
    char *to = destination;
    const char *from = source;

    if (ucs_is_constant_null(source)) {
        return;
    }
    if (length >= 8 && length <= 16) {
        ucs_copy_ends(to, from, length, 8);
    } else if (length > 16 && length <= 32) {
        ucs_copy_ends(to, from, length, 16);
    } else if (length > UCS_COPY_BY_VECTORS_MAX) {
        ucs_copy_long(to, from, length);
    } else if (length != 0) {
        memcpy(to, from, length);
    }
}

/**
 * Copies a few words one by one, and reads each only once, even if a peer is rewriting it. For
 * words that were just computed, a wider load would wait for their stores to reach the cache.
 */
static UCS_ALWAYS_INLINE void ucs_copy_words(void *destination, const void *source, size_t length)
{
#pragma GCC unroll 16
    for (size_t offset = 0; offset < length; offset += sizeof(uint64_t)) {
        uint64_t word;

        memcpy(&word, (const char *)source + offset, sizeof(word));
        __asm__("" : "+r"(word));
        memcpy((char *)destination + offset, &word, sizeof(word));
    }
}

/** The same, for a length that is not a constant. */
static UCS_ALWAYS_INLINE void ucs_copy_some_words(void *destination, const void *source,
                                                  size_t length)
{
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        ucs_copy_words((char *)destination + at, (const char *)source + at, sizeof(uint64_t));
    }
}

#endif
