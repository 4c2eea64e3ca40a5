// A cache over the stand-in device, and memory to try it on.
#ifndef TEST_REGCACHE_FIXTURE_H
#define TEST_REGCACHE_FIXTURE_H

#include "device.h"

#include <gtest/gtest.h>

#include <memory>

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

inline size_t pages(size_t count)
{
    return count * getpagesize();
}

// Puts fresh private anonymous pages at @a address.
void map_at(char *address, size_t length);

// Fresh pages between two guards, so that they are a mapping of their own.
class Area
{
  public:
    explicit Area(size_t page_count);
    Area(const Area &) = delete;
    ~Area();

    char *page(size_t index) const
    {
        return start + pages(index);
    }

    const size_t length;
    char *const start;
};

const Pin &pin_of(const ucs_registration_t *registration);

// Makes a system call fail with @a error for the rest of this thread's life.
void forbid_system_call(unsigned number, int error);
void forbid_ioctl_type(unsigned char type, int error);

// The number of lines in a file, or of entries in a folder.
size_t count_lines(const char *path);
size_t count_entries(const char *path);

class Regcache : public testing::Test
{
  protected:
    void SetUp() override;
    void TearDown() override;

    // Replaces the cache, which ends the monitor unless there is another cache.
    void renew(size_t idle_bytes_max = SIZE_MAX);
    void destroy();

    // Writes new words to the pages, and checks that the device reads them through the cache.
    void transfer(char *address, size_t length, unsigned access = 1);

    // The number of pins that a transfer takes.
    unsigned pins_for(char *address, size_t length, unsigned access = 1);

    // Runs @a body in a forked child with a device and a cache of its own.
    void in_child(const std::function<void()> &body);

    std::unique_ptr<Device> device = std::make_unique<Device>();
    ucs_regcache_t *cache = nullptr;
};

#endif
