// Checked payloads of each datatype.
#ifndef TEST_HARNESS_PAYLOAD_H
#define TEST_HARNESS_PAYLOAD_H

#include "buffer.h"
#include "node.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>

// `size` bytes of a pattern, in one of the layouts.
class Payload
{
  public:
    virtual ~Payload() = default;
    virtual Data data() = 0;
    virtual void check(uint64_t seed) const = 0;
    // What must hold after any operation, even one that failed.
    virtual void check_intact() const = 0;
};

class Contiguous : public Payload
{
  public:
    Contiguous(size_t size, uint64_t seed) : buffer_(size, seed)
    {
    }
    Data data() override
    {
        const size_t element = buffer_.size() % 4 == 0 ? 4 : 1;
        return {buffer_.bytes(), buffer_.size() / element, ucp_dt_make_contig(element)};
    }
    void check(uint64_t seed) const override
    {
        buffer_.check(seed);
    }
    void check_intact() const override
    {
        buffer_.check_guards();
    }

  private:
    Buffer buffer_;
};

// Pieces of very different lengths, with empty ones at the start, inside and at the end.
class Scattered : public Payload
{
  public:
    Scattered(size_t size, uint64_t seed)
    {
        const size_t lengths[] = {0, 3, 1, 0, 250, 17, 9000, 64, 70001};
        size_t offset = 0;
        for (size_t i = seed == BLANK ? 3 : 0; offset < size; ++i) {
            const Buffer &piece =
                pieces_.emplace_back(std::min(lengths[i % std::size(lengths)], size - offset));
            fill_pattern(piece.bytes(), piece.size(), seed, offset);
            iov_.push_back({piece.bytes(), piece.size()});
            offset += piece.size();
        }
        iov_.push_back({nullptr, 0});
    }
    Data data() override
    {
        return {iov_.data(), iov_.size(), ucp_dt_make_iov()};
    }
    void check(uint64_t seed) const override
    {
        size_t offset = 0;
        for (const Buffer &piece : pieces_) {
            check_pattern(piece.bytes(), piece.size(), seed, offset);
            offset += piece.size();
        }
        check_intact();
    }
    void check_intact() const override
    {
        for (const Buffer &piece : pieces_) {
            piece.check_guards();
        }
    }

  private:
    std::deque<Buffer> pieces_;
    std::vector<ucp_dt_iov_t> iov_;
};

// Packs whole elements, often fewer than would fit, and insists on whole elements when it unpacks.
class Generic : public Payload
{
  public:
    Generic(size_t size, uint64_t seed, size_t element = 1) : bytes_(size), element_(element)
    {
        fill_pattern(bytes_.data(), size, seed);
        ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size, pack, unpack, finish};
        CHECK_OK(ucp_dt_create_generic(&ops, this, &type_));
        // The library must have its own copy of the table.
        explicit_bzero(&ops, sizeof(ops));
    }
    ~Generic() override
    {
        ucp_dt_destroy(type_);
    }
    Data data() override
    {
        return {&bytes_, COUNT, type_};
    }
    void check(uint64_t seed) const override
    {
        check_pattern(bytes_.data(), bytes_.size(), seed);
        CHECK_EQ(unpacked, bytes_.size());
        check_intact();
    }
    void check_intact() const override
    {
        CHECK_EQ(finishes_, starts_);
    }

    ucs_status_t unpack_status = UCS_OK;
    std::atomic<size_t> unpacked{0};

  private:
    static constexpr size_t COUNT = 5;

    static Generic &running(void *state)
    {
        auto &self = *static_cast<Generic *>(state);
        check_user_thread();
        CHECK(self.starts_ > self.finishes_);
        return self;
    }
    static void *start_pack(void *context, const void *buffer, size_t count)
    {
        auto &self = *static_cast<Generic *>(context);
        CHECK(buffer == &self.bytes_ && count == COUNT);
        ++self.starts_;
        return &running(context);
    }
    static void *start_unpack(void *context, void *buffer, size_t count)
    {
        return start_pack(context, buffer, count);
    }
    static size_t packed_size(void *state)
    {
        return running(state).bytes_.size();
    }
    static size_t pack(void *state, size_t offset, void *to, size_t max_length)
    {
        Generic &self = running(state);
        CHECK(offset <= self.bytes_.size() && offset % self.element_ == 0);
        const size_t limits[] = {5000, max_length, 40, max_length};
        size_t length = std::min(
            {limits[self.packs_++ % std::size(limits)], max_length, self.bytes_.size() - offset});
        length -= length % self.element_;
        std::copy_n(self.bytes_.data() + offset, length, static_cast<char *>(to));
        return length;
    }
    static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length)
    {
        Generic &self = running(state);
        CHECK(offset + length <= self.bytes_.size());
        CHECK(offset % self.element_ == 0 && length % self.element_ == 0);
        std::copy_n(static_cast<const char *>(from), length, self.bytes_.data() + offset);
        self.unpacked += length;
        return self.unpack_status;
    }
    static void finish(void *state)
    {
        ++running(state).finishes_;
    }

    std::vector<char> bytes_;
    size_t element_;
    ucp_datatype_t type_ = 0;
    unsigned starts_ = 0;
    unsigned finishes_ = 0;
    unsigned packs_ = 0;
};

struct Layout {
    const char *name;
    std::unique_ptr<Payload> (*make)(size_t size, uint64_t seed);
};

template <typename T> std::unique_ptr<Payload> make(size_t size, uint64_t seed)
{
    return std::make_unique<T>(size, seed);
}

constexpr Layout CONTIGUOUS = {"contiguous", make<Contiguous>};
constexpr Layout IOV = {"IOV", make<Scattered>};
constexpr Layout GENERIC = {"generic", make<Generic>};

#endif
