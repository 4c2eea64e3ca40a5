/* Payloads that differ by message and by offset, so that stale or misplaced bytes show. */
#ifndef PERF_PAYLOAD_H
#define PERF_PAYLOAD_H

#include <tools/error.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** The 64-bit word at @a index of payload @a number. */
static inline uint64_t perf_payload_word(uint64_t number, uint64_t index)
{
    /* Odd multipliers: even the lowest byte changes from one number or index to the next. */
    return (number + 1) * UINT64_C(0x9e3779b97f4a7c15) + index * UINT64_C(0x2545f4914f6cdd1d);
}

void perf_payload_fill(uint8_t *buffer, size_t size, uint64_t number);

/** Whether @a buffer holds payload @a number. If not, records the first wrong byte. */
bool perf_payload_check(const uint8_t *buffer, size_t size, uint64_t number);

static inline bool perf_check_length(size_t actual, size_t expected)
{
    return actual == expected ||
           tool_fail("verification failed: received %zu bytes, not %zu", actual, expected);
}

#endif
