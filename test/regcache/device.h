// A stand-in for an adapter. It pins pages as io_uring's fixed buffers, so that, like DMA, it goes
// on reading the pages that it pinned whatever becomes of their addresses.
#ifndef TEST_REGCACHE_DEVICE_H
#define TEST_REGCACHE_DEVICE_H

extern "C" {
#include <ucs/memory/regcache.h>
}

#include <linux/io_uring.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

struct Pin {
    char *address;
    size_t length;
    unsigned access;
    unsigned slot;
};

class Device
{
  public:
    Device();
    ~Device();

    bool works() const
    {
        return requests_ != nullptr;
    }

    // Reads the eight bytes that were at @a address when @a pin was made.
    uint64_t read(const Pin &pin, const void *address);

    static const ucs_regcache_ops_t ops;

    std::atomic<unsigned> pins{0}; // ever
    std::atomic<unsigned> pinned{0};
    std::atomic<size_t> pinned_bytes{0};

    // Lets a case have more pins than the user's memlock limit allows. They cannot be read.
    bool only_counts = false;

    std::function<int(const Pin &)> refuse; // yields an errno value, or 0
    std::function<void()> after_pin;
    std::function<void()> after_unpin;

  private:
    Pin *pin(Pin wanted);
    void unpin(Pin *pin);
    bool set_slot(unsigned slot, void *address, size_t length) const;

    std::mutex lock_;
    std::vector<unsigned> free_slots_;
    io_uring_params layout_ = {};
    int ring_fd_;
    int pipe_[2] = {-1, -1};
    char *rings_ = nullptr;
    io_uring_sqe *requests_ = nullptr;
};

#endif
