// Checked payloads. A seed names an endless pattern, so two ranks agree on bytes without sending
// them.
#ifndef TEST_HARNESS_BUFFER_H
#define TEST_HARNESS_BUFFER_H

#include "check.h"
#include "lanes.h"

// The seed whose bytes mean "never written".
constexpr uint64_t BLANK = UINT64_MAX;

// Chooses the memory of every later Buffer in this process.
void use_memory(const Memory *memory);
const Memory &memory_in_use();

// `offset` is the position of the first byte within the pattern.
void fill_pattern(void *bytes, size_t size, uint64_t seed, size_t offset = 0);
void check_pattern(const void *bytes, size_t size, uint64_t seed, size_t offset = 0,
                   Where where = Where());

// The buffer, count and datatype of a UCP call.
struct Data {
    void *buffer = nullptr;
    size_t count = 0;
    ucp_datatype_t type = ucp_dt_make_contig(1);

    template <typename T> static Data of(T &value)
    {
        return {&value, sizeof(value)};
    }
};

// Bytes between two guards. Most sizes start at an unaligned address.
class Buffer
{
  public:
    // The `copy` of the memory in use must reach `memory` too.
    explicit Buffer(size_t size, uint64_t seed = BLANK, const Memory &memory = memory_in_use());
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;
    ~Buffer();

    char *bytes() const
    {
        return start_ + lead_;
    }
    size_t size() const
    {
        return size_;
    }
    operator Data() const
    {
        return {bytes(), size_};
    }

    void fill(uint64_t seed) const;
    // The whole buffer holds the pattern, and the guards are intact.
    void check(uint64_t seed, Where where = Where()) const;
    // The first `length` bytes hold the pattern, and everything else is untouched.
    void check_start(size_t length, uint64_t seed, Where where = Where()) const;
    void check_guards(Where where = Where()) const;

  private:
    const Memory &memory_;
    size_t size_;
    size_t lead_;
    char *start_;
};

#endif
