#include "buffer.h"

#include <algorithm>
#include <cstring>
#include <memory>

namespace
{

constexpr size_t GUARD_SIZE = 64;
constexpr size_t HOST_PIECE_SIZE = 16 * KIB;
// Each copy to or from a GPU may have to wait for another process's turn on it.
constexpr size_t GPU_PIECE_SIZE = 4 * MIB;
constexpr size_t WORD = sizeof(uint64_t);

const Memory *payload_memory;

// Host memory for one piece of `total` bytes. For host payloads, it allocates nothing.
class Piece
{
  public:
    explicit Piece(size_t total)
    {
        if (total > size && payload_memory->type != UCS_MEMORY_TYPE_HOST) {
            size = std::min(total, GPU_PIECE_SIZE);
            large_.reset(new uint64_t[size / WORD + 2]);
        }
    }
    uint64_t *words()
    {
        return large_ ? large_.get() : small_;
    }

    // Returns `length` bytes of a pattern, which last until the next call.
    const char *make(size_t length, uint64_t seed, size_t offset)
    {
        constexpr uint64_t MULTIPLIER = 0x9e3779b97f4a7c15;
        constexpr uint64_t BLANK_WORD = 0xa5a5a5a5a5a5a5a5;
        uint64_t *to = words();
        for (size_t i = 0; i < length / WORD + 2; ++i) {
            const uint64_t mixed = ((seed << 32) + seed + offset / WORD + i + 1) * MULTIPLIER;
            to[i] = seed == BLANK ? BLANK_WORD : mixed ^ (mixed >> 29);
        }
        return reinterpret_cast<const char *>(to) + offset % WORD;
    }

    size_t size = HOST_PIECE_SIZE;

  private:
    uint64_t small_[HOST_PIECE_SIZE / WORD + 2];
    std::unique_ptr<uint64_t[]> large_;
};

} // namespace

void use_memory(const Memory *memory)
{
    payload_memory = memory;
}

const Memory &memory_in_use()
{
    return *payload_memory;
}

void fill_pattern(void *bytes, size_t size, uint64_t seed, size_t offset)
{
    Piece piece(size);
    for (size_t done = 0; done < size; done += piece.size) {
        const size_t length = std::min(piece.size, size - done);
        payload_memory->copy(static_cast<char *>(bytes) + done,
                             piece.make(length, seed, offset + done), length);
    }
}

void check_pattern(const void *bytes, size_t size, uint64_t seed, size_t offset, Where where)
{
    Piece pattern(size);
    Piece copy(size);
    char *actual = reinterpret_cast<char *>(copy.words());
    for (size_t done = 0; done < size; done += copy.size) {
        const size_t length = std::min(copy.size, size - done);
        const char *expected = pattern.make(length, seed, offset + done);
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

Buffer::Buffer(size_t size, uint64_t seed, const Memory &memory)
    : memory_(memory), size_(size), lead_(GUARD_SIZE + size % WORD),
      start_(static_cast<char *>(memory.allocate(lead_ + size + GUARD_SIZE)))
{
    CHECK(start_ != nullptr);
    if (seed == BLANK) {
        fill_pattern(start_, lead_ + size + GUARD_SIZE, BLANK);
        return;
    }
    fill_pattern(start_, lead_, BLANK);
    fill(seed);
    fill_pattern(bytes() + size_, GUARD_SIZE, BLANK);
}

Buffer::~Buffer()
{
    memory_.release(start_);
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
