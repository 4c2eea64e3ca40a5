#include "fill.h"

#ifdef __x86_64__

#include <immintrin.h>

#define STEP ((size_t)2 * UCS_CACHE_LINE)

static size_t bytes_before_line(const void *address)
{
    return -(uintptr_t)address % UCS_CACHE_LINE;
}

/*
 * Stores take their lines one after another, and these hints take them together. Asking for lines
 * just past the end does not pay: the reader's processor reads ahead into them, and takes them
 * back.
 */
__attribute__((target("avx2"))) static void copy_and_claim(char *to, const char *from,
                                                           size_t length)
{
    memcpy(to, from, UCS_CACHE_LINE);
    for (size_t at = bytes_before_line(to); at + STEP <= length; at += STEP) {
        ucs_prefetch_for_write(to + at);
        ucs_prefetch_for_write(to + at + UCS_CACHE_LINE);
#pragma GCC unroll 4
        for (size_t i = at; i < at + STEP; i += sizeof(__m256i)) {
            _mm256_store_si256((void *)(to + i), _mm256_loadu_si256((const void *)(from + i)));
        }
    }
    memcpy(to + length - STEP, from + length - STEP, STEP);
}

void uct_shm_fill_claiming_long(void *to, const void *from, size_t length)
{
    if (__builtin_cpu_supports("avx2")) {
        copy_and_claim(to, from, length);
    } else {
        memcpy(to, from, length);
    }
}

void uct_shm_fill_memory(void *destination, const void *source, size_t length)
{
    size_t at = bytes_before_line(destination);
    const char *from = source;
    char *to = destination;

    if (length < UCT_SHM_FILL_LONG_MIN) {
        ucs_copy(to, from, length);
        return;
    }
    memcpy(to, from, at);
    for (; at + UCS_CACHE_LINE <= length; at += UCS_CACHE_LINE) {
#pragma GCC unroll 4
        for (size_t i = 0; i < UCS_CACHE_LINE; i += sizeof(__m128i)) {
            _mm_stream_si128((void *)(to + at + i), _mm_loadu_si128((const void *)(from + at + i)));
        }
    }
    memcpy(to + at, from + at, length - at);
    _mm_sfence();
}

#else

void uct_shm_fill_claiming_long(void *to, const void *from, size_t length)
{
    memcpy(to, from, length);
}

void uct_shm_fill_memory(void *destination, const void *source, size_t length)
{
    ucs_copy(destination, source, length);
}

#endif
