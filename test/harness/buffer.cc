#include "buffer.h"

#include <algorithm>
#include <cstring>

namespace
{

constexpr size_t GUARD_SIZE = 64;
constexpr size_t PIECE_SIZE = 16 * KIB;
constexpr size_t WORD = sizeof(uint64_t);

const Memory *payload_memory;

// Returns up to PIECE_SIZE bytes of a pattern in host memory, which last until the next call.
const char *make_piece(size_t size, uint64_t seed, size_t offset)
{
    constexpr uint64_t MULTIPLIER = 0x9e3779b97f4a7c15;
    constexpr uint64_t BLANK_WORD = 0xa5a5a5a5a5a5a5a5;
    static thread_local uint64_t words[PIECE_SIZE / WORD + 2];
    for (size_t i = 0; i < size / WORD + 2; ++i) {
        const uint64_t mixed = ((seed << 32) + seed + offset / WORD + i + 1) * MULTIPLIER;
        words[i] = seed == BLANK ? BLANK_WORD : mixed ^ (mixed >> 29);
    }
    return reinterpret_cast<const char *>(words) + offset % WORD;
}

} // namespace

void use_memory(const Memory *memory)
{
    payload_memory = memory;
}

void fill_pattern(void *bytes, size_t size, uint64_t seed, size_t offset)
{
    for (size_t done = 0; done < size; done += PIECE_SIZE) {
        const size_t length = std::min(PIECE_SIZE, size - done);
        payload_memory->copy(static_cast<char *>(bytes) + done,
                             make_piece(length, seed, offset + done), length);
    }
}

void check_pattern(const void *bytes, size_t size, uint64_t seed, size_t offset, Where where)
{
    char actual[PIECE_SIZE];
    for (size_t done = 0; done < size; done += PIECE_SIZE) {
        const size_t length = std::min(PIECE_SIZE, size - done);
        const char *expected = make_piece(length, seed, offset + done);
        payload_memory->copy(actual, static_cast<const char *>(bytes) + done, length);
        if (memcmp(actual, expected, length) != 0) {
            const size_t at =
                done + (std::mismatch(actual, actual + length, expected).first - actual);
            fail("byte " + std::to_string(at) + " of " + std::to_string(size) +
                     (seed == BLANK ? " should be untouched" : " is wrong"),
                 where);
        }
    }
}

Buffer::Buffer(size_t size, uint64_t seed)
    : size_(size), lead_(GUARD_SIZE + size % WORD),
      start_(static_cast<char *>(payload_memory->allocate(lead_ + size + GUARD_SIZE)))
{
    CHECK(start_ != nullptr);
    fill_pattern(start_, lead_, BLANK);
    fill(seed);
    fill_pattern(bytes() + size_, GUARD_SIZE, BLANK);
}

Buffer::~Buffer()
{
    payload_memory->release(start_);
}

void Buffer::fill(uint64_t seed) const
{
    fill_pattern(bytes(), size_, seed);
}

void Buffer::check(uint64_t seed, Where where) const
{
    check_start(size_, seed, where);
}

void Buffer::check_start(size_t length, uint64_t seed, Where where) const
{
    check_pattern(bytes(), length, seed, 0, where);
    check_pattern(bytes() + length, size_ - length, BLANK, 0, where);
    check_guards(where);
}

void Buffer::check_guards(Where where) const
{
    check_pattern(start_, lead_, BLANK, 0, where);
    check_pattern(bytes() + size_, GUARD_SIZE, BLANK, 0, where);
}
