#include "payload.h"

#include <tools/error.h>

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#define WORD sizeof(uint64_t)

static uint8_t byte_at(uint64_t number, size_t offset)
{
    return (uint8_t)(perf_payload_word(number, offset / WORD) >> (offset % WORD * 8));
}

void perf_payload_fill(uint8_t *buffer, size_t size, uint64_t number)
{
    size_t offset = 0;

    for (; offset + WORD <= size; offset += WORD) {
        uint64_t word = htole64(perf_payload_word(number, offset / WORD));
        memcpy(buffer + offset, &word, WORD);
    }
    for (; offset < size; offset++) {
        buffer[offset] = byte_at(number, offset);
    }
}

bool perf_payload_check(const uint8_t *buffer, size_t size, uint64_t number)
{
    size_t offset = 0;

    for (; offset + WORD <= size; offset += WORD) {
        uint64_t word = htole64(perf_payload_word(number, offset / WORD));
        if (memcmp(buffer + offset, &word, WORD) != 0) {
            break;
        }
    }

    /* The tail, or the word that differed. */
    for (; offset < size; offset++) {
        if (buffer[offset] != byte_at(number, offset)) {
            return tool_fail("verification failed: byte %zu of %zu in payload %" PRIu64
                             " is 0x%02x, not 0x%02x",
                             offset, size, number, buffer[offset], byte_at(number, offset));
        }
    }
    return true;
}
