/* Small helpers that every layer uses. */
#ifndef UCS_COMPILER_H
#define UCS_COMPILER_H

#include <stddef.h>
#include <stdint.h>

#define UCS_CACHE_LINE 64
#define UCS_KIB        ((size_t)1024)
#define UCS_MIB        (1024 * UCS_KIB)

#define ucs_likely(condition)   __builtin_expect(!!(condition), 1)
#define ucs_unlikely(condition) __builtin_expect(!!(condition), 0)

#define UCS_ALWAYS_INLINE inline __attribute__((always_inline))
#define UCS_NOINLINE      __attribute__((noinline))
#define UCS_UNUSED        __attribute__((unused))

#define ucs_array_size(array) (sizeof(array) / sizeof((array)[0]))

#define ucs_container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/** Takes a cache line away from other cores ahead of a store. */
static UCS_ALWAYS_INLINE void ucs_prefetch_for_write(const void *address)
{
#ifdef __x86_64__
    /* The builtin would only read, unless the build were for newer processors alone. */
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/** Keeps the order of accesses, as cores and devices see it, that x86 keeps by itself. */
static UCS_ALWAYS_INLINE void ucs_weak_order_fence(void)
{
#if defined(__x86_64__)
    __asm__ volatile("" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dmb osh" ::: "memory");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

static inline uint64_t ucs_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t ucs_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/** @a alignment is a power of two. */
static inline uint64_t ucs_align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

#endif
