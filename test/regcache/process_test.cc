// The cache as a guest in a process: what the application can notice, forks and refusals.
#include "fixture.h"

#include <csignal>
#include <filesystem>
#include <fstream>

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

namespace
{

constexpr uid_t NOBODY = 65534;

size_t descriptors()
{
    return count_entries("/proc/self/fd");
}

size_t mappings()
{
    return count_lines("/proc/self/maps");
}

// The blocked signals of each monitor thread.
std::vector<uint64_t> monitor_threads()
{
    std::vector<uint64_t> masks;

    for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::ifstream status(task.path() / "status");
        std::string line;

        if (std::getline(status, line) && line == "Name:\tlaneway-memory") {
            while (std::getline(status, line)) {
                if (line.rfind("SigBlk:", 0) == 0) {
                    masks.push_back(std::stoull(line.substr(7), nullptr, 16));
                }
            }
        }
    }
    return masks;
}

// Returns the descriptor of a watch like one that the application might have, or -1.
int watch_as_application(const Area &area)
{
    const int fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    uffdio_api api = {UFFD_API, 0, 0};
    uffdio_register request = {
        {reinterpret_cast<uintptr_t>(area.start), area.length}, UFFDIO_REGISTER_MODE_WP, 0};

    if (ioctl(fd, UFFDIO_API, &api) != 0 || ioctl(fd, UFFDIO_REGISTER, &request) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

TEST_F(Regcache, OneMonitorServesAllCachesFromFirstUseToTheLastDestroy)
{
    const Area area(1);
    const size_t before = descriptors();
    ucs_regcache_t *other = ucs_regcache_create(&Device::ops, device.get(), SIZE_MAX);

    EXPECT_EQ(descriptors(), before);
    for (int round = 0; round < 2; round++) {
        for (int turn = 0; turn < 2; turn++) {
            EXPECT_EQ(pins_for(area.start, area.length), 1U);
            EXPECT_EQ(pins_for(area.start, area.length), 0U);
            std::swap(cache, other);
        }
        ASSERT_EQ(madvise(area.start, area.length, MADV_DONTNEED), 0);
    }
    ucs_regcache_destroy(other);

    const std::vector<uint64_t> masks = monitor_threads();
    ASSERT_EQ(masks.size(), 1U);
    for (int number : {SIGINT, SIGTERM, SIGALRM, SIGUSR1, SIGCHLD}) {
        EXPECT_NE(masks[0] & (uint64_t{1} << (number - 1)), 0U) << number;
    }

    destroy();
    EXPECT_EQ(descriptors(), before);
    while (!monitor_threads().empty()) { // A joined thread stays listed for a moment
        usleep(1000);
    }
}

TEST_F(Regcache, WatchingSplitsNoMappingSoMremapStillWorks)
{
    const Area area(64);
    const Area target(128);

    transfer(target.start, pages(1));
    for (size_t index = 1; index < 64; index += 2) {
        transfer(area.page(index), pages(1));
    }
    ASSERT_EQ(
        mremap(area.start, area.length, target.length, MREMAP_MAYMOVE | MREMAP_FIXED, target.start),
        target.start);
    map_at(area.start, area.length);
    EXPECT_EQ(pins_for(target.start, pages(1)), 1U);
    EXPECT_EQ(pins_for(area.page(1), pages(1)), 1U);
}

TEST_F(Regcache, WatchesCannotExhaustTheMappingLimit)
{
    const Area early(2);
    const Area crowd(16000);
    const Area growing(3000);

    device->only_counts = true;
    for (size_t index = 0; index < 16000; index += 2) {
        ASSERT_EQ(mprotect(crowd.page(index), pages(1), PROT_NONE), 0);
    }
    transfer(early.page(0), pages(1));

    // Left alone, these would merge into one mapping.
    ASSERT_EQ(mprotect(growing.start, growing.length, PROT_NONE), 0);
    for (size_t index = 0; index < 3000; index++) {
        map_at(growing.page(index), pages(1));
        transfer(growing.page(index), pages(1));
    }
    EXPECT_LT(mappings(), 16384U + 1024 + 16);
    EXPECT_EQ(pins_for(growing.page(2999), pages(1)), 1U);
    transfer(early.page(1), pages(1));
    EXPECT_EQ(pins_for(early.page(1), pages(1)), 0U) << "an existing watch still serves";
}

TEST_F(Regcache, TheKernelStillFaultsPagesInForAnUnprivilegedUser)
{
    destroy();
    in_child([this] {
        const Area area(8);
        ucs_reason_t evidence;
        int ends[2];

        if (geteuid() == 0 && setuid(NOBODY) != 0) {
            ASSERT_EQ(errno, EINVAL) << "only a user namespace's root has nobody else to become";
        }
        EXPECT_TRUE(ucs_regcache_can_reuse(&evidence)) << evidence.text;
        transfer(area.start, pages(1));
        EXPECT_EQ(pins_for(area.start, pages(1)), 0U);

        ASSERT_EQ(pipe(ends), 0);
        ASSERT_EQ(write(ends[1], "x", 1), 1);
        EXPECT_EQ(read(ends[0], area.page(2), 1), 1);
        EXPECT_EQ(*area.page(2), 'x');
        ucs_registration_t *untouched = ucs_regcache_get(cache, area.page(4), pages(4), 1);
        ASSERT_NE(untouched, nullptr);
        ucs_regcache_put(untouched);

        map_at(area.start, area.length);
        EXPECT_EQ(pins_for(area.start, pages(1)), 1U);
    });
}

TEST_F(Regcache, MemoryWithAnotherWatcherIsNotCachedAndKeepsThatWatch)
{
    const Area area(2);
    const int fd = watch_as_application(area);

    ASSERT_GE(fd, 0);
    transfer(area.start, area.length);
    EXPECT_EQ(device->pinned, 0U);
    destroy();
    EXPECT_EQ(watch_as_application(area), -1);
    close(fd);
}

TEST_F(Regcache, WithoutUserfaultfdEachUseIsPinnedAfresh)
{
    const std::function<void()> refusals[] = {
        [] { forbid_system_call(SYS_userfaultfd, ENOSYS); },
        [] { forbid_system_call(SYS_userfaultfd, EPERM); },
        [] { forbid_ioctl_type(UFFDIO, EINVAL); },
    };

    destroy();
    for (const auto &refuse : refusals) {
        in_child([&] {
            const Area area(1);
            ucs_reason_t evidence;

            refuse();
            EXPECT_FALSE(ucs_regcache_can_reuse(&evidence));
            EXPECT_PRED_FORMAT2(testing::IsSubstring, "userfaultfd", evidence.text);
            EXPECT_EQ(pins_for(area.start, area.length), 1U);
            EXPECT_EQ(device->pinned, 0U);
        });
    }
}

TEST_F(Regcache, AForkLeavesTheParentsRegistrationsValid)
{
    const Area area(4);
    const size_t before = descriptors();
    int status = -1;
    int ends[2];
    char byte;

    transfer(area.start, area.length);
    ASSERT_EQ(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        // While the child lives, pages that it shared would be copied on the parent's next write.
        const bool waited = read(ends[0], &byte, 1) == 0;
        _exit(!waited || munmap(area.start, area.length) != 0 || descriptors() != before + 1);
    }
    EXPECT_EQ(pins_for(area.start, area.length), 0U);
    close(ends[0]);
    close(ends[1]);
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(pins_for(area.start, area.length), 0U);
}

TEST_F(Regcache, AChildMakesItsOwnCache)
{
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer allows no new thread in the child of a threaded process";
#endif
    const Area area(4);

    transfer(area.start, area.length);
    in_child([&] {
        for (int round = 0; round < 2; round++) {
            EXPECT_EQ(pins_for(area.start, area.length), 1U);
            EXPECT_EQ(pins_for(area.start, area.length), 0U);
            ASSERT_EQ(madvise(area.start, area.length, MADV_DONTNEED), 0);
        }
    });
    EXPECT_EQ(pins_for(area.start, area.length), 0U);
}

TEST_F(Regcache, AChildThatKeepsTheDescriptorCannotBlockTheParentLater)
{
    const Area area(1);

    transfer(area.start, area.length);
    const pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
        for (;;) {
            syscall(SYS_ppoll, nullptr, 0, nullptr, nullptr, 0);
        }
    }
    ASSERT_GT(child, 0);
    destroy();
    EXPECT_EQ(madvise(area.start, area.length, MADV_DONTNEED), 0);
    kill(child, SIGKILL);
    EXPECT_EQ(waitpid(child, nullptr, 0), child);
}

} // namespace
