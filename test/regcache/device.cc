#include "device.h"

#include <gtest/gtest.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace
{

constexpr unsigned SLOTS = 512;
constexpr size_t RING_BYTES = 4096;

} // namespace

const ucs_regcache_ops_t Device::ops = {
    [](void *device, void *address, size_t length, unsigned access) -> void * {
        return static_cast<Device *>(device)->pin(
            {static_cast<char *>(address), length, access, 0});
    },
    [](void *device, void *handle) {
        static_cast<Device *>(device)->unpin(static_cast<Pin *>(handle));
    },
};

Device::Device() : ring_fd_(syscall(SYS_io_uring_setup, 1, &layout_))
{
    const std::vector<iovec> empty(SLOTS);
    auto map = [this](off_t part) {
        return mmap(nullptr, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, ring_fd_, part);
    };

    if (ring_fd_ < 0 || syscall(SYS_io_uring_register, ring_fd_, IORING_REGISTER_BUFFERS,
                                empty.data(), SLOTS) != 0) {
        return;
    }
    EXPECT_EQ(pipe2(pipe_, O_NONBLOCK), 0);
    rings_ = static_cast<char *>(map(IORING_OFF_SQ_RING));
    requests_ = static_cast<io_uring_sqe *>(map(IORING_OFF_SQES));
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        free_slots_.push_back(slot);
    }
}

Device::~Device()
{
    if (works()) {
        munmap(rings_, RING_BYTES);
        munmap(requests_, RING_BYTES);
        close(pipe_[0]);
        close(pipe_[1]);
    }
    if (ring_fd_ >= 0) {
        close(ring_fd_);
    }
}

bool Device::set_slot(unsigned slot, void *address, size_t length) const
{
    iovec buffer = {address, length};
    io_uring_rsrc_update2 update = {};

    update.offset = slot;
    update.data = reinterpret_cast<uintptr_t>(&buffer);
    update.nr = 1;
    return syscall(SYS_io_uring_register, ring_fd_, IORING_REGISTER_BUFFERS_UPDATE, &update,
                   sizeof(update)) == 1;
}

Pin *Device::pin(Pin wanted)
{
    int error = refuse ? refuse(wanted) : 0;

    if (error == 0 && !only_counts) {
        const std::lock_guard<std::mutex> guard(lock_);

        if (free_slots_.empty()) {
            error = ENOMEM;
        } else if (!set_slot(free_slots_.back(), wanted.address, wanted.length)) {
            error = errno;
        } else {
            wanted.slot = free_slots_.back();
            free_slots_.pop_back();
        }
    }
    if (error != 0) {
        errno = error;
        return nullptr;
    }
    pins++;
    pinned++;
    pinned_bytes += wanted.length;
    if (after_pin) {
        after_pin();
    }
    return new Pin(wanted);
}

void Device::unpin(Pin *pin)
{
    if (!only_counts) {
        const std::lock_guard<std::mutex> guard(lock_);

        EXPECT_TRUE(set_slot(pin->slot, nullptr, 0));
        free_slots_.push_back(pin->slot);
    }
    pinned--;
    pinned_bytes -= pin->length;
    delete pin;
    if (after_unpin) {
        after_unpin();
    }
}

uint64_t Device::read(const Pin &pin, const void *address)
{
    const std::lock_guard<std::mutex> guard(lock_);
    auto advance = [this](unsigned offset) {
        __atomic_fetch_add(reinterpret_cast<unsigned *>(rings_ + offset), 1, __ATOMIC_RELEASE);
    };
    uint64_t word = 0;

    memset(requests_, 0, sizeof(*requests_));
    requests_->opcode = IORING_OP_WRITE_FIXED;
    requests_->fd = pipe_[1];
    requests_->addr = reinterpret_cast<uintptr_t>(address);
    requests_->len = sizeof(word);
    requests_->buf_index = pin.slot;
    advance(layout_.sq_off.tail);
    EXPECT_EQ(syscall(SYS_io_uring_enter, ring_fd_, 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0), 1);
    advance(layout_.cq_off.head);
    EXPECT_EQ(::read(pipe_[0], &word, sizeof(word)), 8) << "the pin does not cover the address";
    return word;
}
