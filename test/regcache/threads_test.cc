// Races between threads, and the waits that could become deadlocks.
#include "fixture.h"

#include <random>
#include <thread>

namespace
{

// One thread replaces the pages. The other sees that as soon as the kernel has done it, which is
// before the event is read, and at once asks for the same address.
TEST_F(Regcache, AnAddressInNewHandsBeforeItsEventIsRead)
{
    constexpr int ROUNDS = 500;
    const Area area(2);
    const Area watched(2);
    std::atomic<int> started{0};
    std::atomic<int> finished{0};

    std::thread replacer([&] {
        for (int round = 1; round <= ROUNDS; round++) {
            while (started != round) {
                std::this_thread::yield();
            }
            // The new mapping is watched too, so only the event tells it from the old one.
            EXPECT_NE(syscall(SYS_mremap, watched.start, watched.length, area.length,
                              MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, area.start),
                      -1);
            finished = round;
        }
    });
    for (int round = 1; round <= ROUNDS; round++) {
        transfer(watched.start, watched.length);
        transfer(area.start, area.length);
        const char old_byte = *area.start;

        started = round;
        while (*static_cast<volatile char *>(area.start) == old_byte) {
            std::this_thread::yield();
        }
        EXPECT_EQ(pins_for(area.start, area.length), 1U);
        while (finished != round) {
            std::this_thread::yield();
        }
    }
    replacer.join();
}

TEST_F(Regcache, ThreadsReuseEachOthersAddresses)
{
    const Area common(8);
    std::vector<std::thread> threads;
    auto work = [&](unsigned seed) {
        std::mt19937 random(seed);

        for (int round = 0; round < 400 && !HasFailure(); round++) {
            auto *block = static_cast<char *>(mmap(nullptr, pages(8), PROT_READ | PROT_WRITE,
                                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

            for (int use = 0; use < 4; use++) {
                transfer(block + pages(random() % 4), pages(1 + random() % 4), 1 + random() % 3);
                if (random() % 4 == 0) {
                    madvise(block + pages(random() % 8), pages(1), MADV_DONTNEED);
                }
            }
            transfer(common.page(seed) + 64, pages(1));
            if (random() % 64 == 0) {
                ucs_regcache_shrink(cache);
            }
            munmap(block, pages(8));
        }
    };

    renew(pages(48));
    for (unsigned seed = 0; seed < 4; seed++) {
        threads.emplace_back(work, seed);
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}

TEST_F(Regcache, TheDeviceMayUnmapWatchedMemoryWhilePinningAndUnpinning)
{
    const Area area(2);
    auto discard = [&] { EXPECT_EQ(madvise(area.page(1), pages(1), MADV_DONTNEED), 0); };

    device->after_pin = discard;
    device->after_unpin = discard;
    transfer(area.start, pages(1));
    map_at(area.start, pages(1));
    EXPECT_EQ(device->pinned, 1U) << "the monitor itself unpins nothing";
    EXPECT_EQ(pins_for(area.start, pages(1)), 1U);
    destroy();
}

TEST_F(Regcache, TheMonitorStartsAndStopsWhileWatchedMemoryChanges)
{
    const Area area(2);
    std::atomic<bool> done{false};
    std::thread discarder([&] {
        while (!done) {
            EXPECT_EQ(madvise(area.page(1), pages(1), MADV_DONTNEED), 0);
            std::this_thread::yield();
        }
    });

    for (int round = 0; round < 30; round++) {
        transfer(area.start, pages(1));
        renew();
    }
    done = true;
    discarder.join();
}

} // namespace
