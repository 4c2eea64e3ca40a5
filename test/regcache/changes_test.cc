// Every way in which the pages behind an address change. Raw system calls leave nothing to hook.
#include "fixture.h"

#include <malloc.h>
#include <sys/shm.h>

namespace
{

char *remap(char *from, size_t length, size_t new_length, int flags = 0, char *to = nullptr)
{
    return reinterpret_cast<char *>(syscall(SYS_mremap, from, length, new_length, flags, to));
}

void unmap_and_map(char *address, size_t length)
{
    ASSERT_EQ(syscall(SYS_munmap, address, length), 0);
    map_at(address, length);
}

void discard(char *address, size_t length)
{
    ASSERT_EQ(syscall(SYS_madvise, address, length, MADV_DONTNEED), 0);
}

void discard_lazily(char *address, size_t length)
{
    ASSERT_EQ(syscall(SYS_madvise, address, length, MADV_FREE), 0);
}

void move_away(char *address, size_t length)
{
    const Area other(length / pages(1));

    ASSERT_EQ(remap(address, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, other.start),
              other.start);
    map_at(address, length);
}

// The mapping stays, without its pages.
void move_pages_away(char *address, size_t length)
{
    char *moved = remap(address, length, length, MREMAP_MAYMOVE | MREMAP_DONTUNMAP);

    ASSERT_NE(moved, MAP_FAILED);
    munmap(moved, length);
}

void move_onto(char *address, size_t length)
{
    const Area other(length / pages(1));

    ASSERT_EQ(remap(other.start, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, address), address);
}

void attach_segment(char *address, size_t length)
{
    const int id = shmget(IPC_PRIVATE, length, 0600);

    EXPECT_EQ(shmat(id, address, SHM_REMAP), address);
    shmctl(id, IPC_RMID, nullptr);
}

// The kernel reports neither step.
void attach_and_detach_segment(char *address, size_t length)
{
    attach_segment(address, length);
    ASSERT_EQ(syscall(SYS_shmdt, address), 0);
    map_at(address, length);
}

struct Change {
    const char *name;
    void (*apply)(char *address, size_t length);
};

class Changes : public Regcache, public testing::WithParamInterface<Change>
{
};

const Change CHANGES[] = {
    {"munmap", unmap_and_map},  {"map_fixed", map_at},
    {"dontneed", discard},      {"free", discard_lazily},
    {"mremap_from", move_away}, {"mremap_dontunmap", move_pages_away},
    {"mremap_to", move_onto},   {"shmdt", attach_and_detach_segment},
};

INSTANTIATE_TEST_SUITE_P(Regcache, Changes, testing::ValuesIn(CHANGES),
                         [](const auto &each) { return each.param.name; });

TEST_P(Changes, OfTheWholeRange)
{
    const Area area(4);

    for (int round = 0; round < 3; round++) {
        EXPECT_EQ(pins_for(area.start, area.length), 1U);
        EXPECT_EQ(pins_for(area.start, area.length), 0U);
        EXPECT_EQ(device->pinned, 1U);
        GetParam().apply(area.start, area.length);
    }
}

TEST_P(Changes, OfOnePage)
{
    for (size_t index = 0; index < 3; index++) {
        const Area area(3);

        transfer(area.start, area.length);
        GetParam().apply(area.page(index), pages(1));
        EXPECT_EQ(pins_for(area.start, area.length), 1U);
        EXPECT_EQ(pins_for(area.start, area.length), 0U);
    }
}

TEST_P(Changes, FollowedByANewWatchForANeighbour)
{
    const Area area(4);

    transfer(area.page(0), pages(1));
    GetParam().apply(area.start, area.length);
    transfer(area.page(3), pages(1));
    EXPECT_EQ(pins_for(area.page(0), pages(1)), 1U);
}

TEST_P(Changes, SpareTheNeighbours)
{
    const Area area(3);

    transfer(area.page(0), pages(1));
    transfer(area.page(2), pages(1));
    GetParam().apply(area.page(1), pages(1));
    EXPECT_EQ(pins_for(area.page(0), pages(1)), 0U);
    EXPECT_EQ(pins_for(area.page(2), pages(1)), 0U);
}

TEST_P(Changes, LeaveARegistrationInUseValidUntilItsPut)
{
    const Area area(1);

    area.start[0] = 'x';
    ucs_registration_t *held = ucs_regcache_get(cache, area.start, area.length, 1);
    ASSERT_NE(held, nullptr);
    const uint64_t word = device->read(pin_of(held), area.start);

    GetParam().apply(area.start, area.length);
    EXPECT_EQ(device->read(pin_of(held), area.start), word);
    EXPECT_EQ(pins_for(area.start, area.length), 1U);
    EXPECT_EQ(device->pinned, 2U);
    ucs_regcache_put(held);
    EXPECT_EQ(device->pinned, 1U);
}

TEST_P(Changes, DuringThePin)
{
    const Area area(2);

    device->after_pin = [&] { GetParam().apply(area.start, area.length); };
    ucs_regcache_put(ucs_regcache_get(cache, area.start, area.length, 1));
    device->after_pin = nullptr;
    EXPECT_EQ(pins_for(area.start, area.length), 1U);
}

TEST_P(Changes, BetweenTheWatchAndThePin)
{
    const Area area(2);

    device->refuse = [&](const Pin &) {
        GetParam().apply(area.start, area.length);
        return 0;
    };
    ucs_regcache_put(ucs_regcache_get(cache, area.start, area.length, 1));
    device->refuse = nullptr;
    discard(area.start, area.length); // Unreported, if the change ended the watch
    EXPECT_EQ(pins_for(area.start, area.length), 1U);
}

TEST_F(Regcache, TheDeviceKeepsReadingThePagesThatItPinned)
{
    const Area area(1);
    auto *word = reinterpret_cast<uint64_t *>(area.start);
    void *handle = Device::ops.pin(device.get(), area.start, area.length, 1);

    *word = 1;
    discard(area.start, area.length);
    *word = 2;
    EXPECT_EQ(device->read(*static_cast<Pin *>(handle), word), 1U);
    Device::ops.unpin(device.get(), handle);
}

TEST_F(Regcache, MremapShrinksAndGrowsInPlace)
{
    const Area area(4);

    transfer(area.start, area.length);
    ASSERT_EQ(remap(area.start, pages(4), pages(2)), area.start);
    ASSERT_EQ(remap(area.start, pages(2), pages(4)), area.start);
    EXPECT_EQ(pins_for(area.start, area.length), 1U);
    discard(area.page(3), pages(1));
    EXPECT_EQ(pins_for(area.start, area.length), 1U);
}

TEST_F(Regcache, TheBreakShrinksAndGrows)
{
    in_child([this] {
        transfer(Area(1).start, pages(1)); // Starts the monitor, which allocates
        char *old_break = static_cast<char *>(sbrk(0));
        char *start = old_break + (-reinterpret_cast<uintptr_t>(old_break) & (pages(1) - 1));
        char *end = start + pages(4);

        for (int round = 0; round < 3; round++) {
            ASSERT_EQ(brk(end), 0);
            EXPECT_EQ(pins_for(start, pages(4)), 1U);
            EXPECT_EQ(pins_for(start, pages(4)), 0U);
            ASSERT_EQ(sbrk(0), end);
            syscall(SYS_brk, start + pages(1));
        }
        ASSERT_EQ(brk(end), 0);
    });
}

TEST_F(Regcache, MallocTrimsReallocatesAndFrees)
{
    for (size_t size : {pages(16), pages(64)}) {
        for (int round = 0; round < 4; round++) {
            char *block = static_cast<char *>(malloc(size));

            transfer(block + pages(1), pages(2));
            EXPECT_EQ(pins_for(block + pages(1), pages(2)), 0U);
            block = static_cast<char *>(
                realloc(block, 2 * size)); // NOLINT(bugprone-suspicious-realloc-usage)
            transfer(block, size);
            free(block);
            malloc_trim(0);
        }
    }
}

TEST_F(Regcache, MoreChangesThanTheLogHolds)
{
    const Area area(2);

    transfer(area.page(0), pages(1));
    discard(area.page(0), pages(1));
    for (int round = 0; round < 5000; round++) {
        discard(area.page(1), pages(1));
    }
    EXPECT_EQ(pins_for(area.page(0), pages(1)), 1U);
    EXPECT_EQ(pins_for(area.page(0), pages(1)), 0U);
}

TEST_F(Regcache, ASegmentIsNotCachedEvenOverCachedPages)
{
    const Area area(4);

    transfer(area.start, area.length);
    for (int round = 0; round < 2; round++) {
        attach_segment(area.page(2), pages(1));
        EXPECT_EQ(pins_for(area.start, area.length), 1U);
        EXPECT_EQ(device->pinned, 0U);
    }
}

TEST_F(Regcache, SharedAndFileMappingsAreNotCached)
{
    auto check = [this] {
        const int file = memfd_create("regcache", 0);

        for (int flags : {MAP_SHARED, MAP_PRIVATE, MAP_SHARED | MAP_ANONYMOUS}) {
            const Area area(3);

            ASSERT_EQ(ftruncate(file, pages(1)), 0);
            ASSERT_EQ(
                mmap(area.page(1), pages(1), PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, 0),
                area.page(1));
            EXPECT_EQ(pins_for(area.start, area.length), 1U);
            ASSERT_EQ(ftruncate(file, 0), 0);
            ASSERT_EQ(ftruncate(file, pages(1)), 0);
            EXPECT_EQ(pins_for(area.start, area.length), 1U);
            if (flags != MAP_PRIVATE) {
                ASSERT_EQ(syscall(SYS_madvise, area.page(1), pages(1), MADV_REMOVE), 0);
            }
            EXPECT_EQ(pins_for(area.page(1), pages(1)), 1U);
            EXPECT_EQ(pins_for(area.page(2), pages(1)), 1U);
            EXPECT_EQ(pins_for(area.page(2), pages(1)), 0U);
        }
        close(file);
    };

    check();
    destroy();
    in_child([&] {
        forbid_ioctl_type('f', ENOTTY); // As on a kernel that lists mappings only as text
        check();
    });
}

} // namespace
