#include "fixture.h"

#include <filesystem>
#include <fstream>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

namespace
{

// A deadlock ends the process instead of hanging the suite.
constexpr unsigned DEADLINE_SECONDS = 60;

// Asks the kernel, not the cache, so that a cache that wrongly gives up fails its tests.
bool kernel_can_watch()
{
    int fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    uffdio_api api = {UFFD_API, 0, 0};
    utsname system = {};

    if (fd >= 0) {
        syscall(SYS_ioctl, fd, UFFDIO_API, &api);
        close(fd);
    }
    uname(&system);
    return (api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) != 0 &&
           strverscmp(system.release, "5.15") >= 0;
}

void forbid(unsigned number, uint32_t mask, uint32_t second_argument, int error)
{
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second_argument, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<unsigned>(error)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sock_fprog program = {std::size(rules), rules};

    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

char *reserve(size_t length)
{
    return static_cast<char *>(
        mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

} // namespace

void map_at(char *address, size_t length)
{
    ASSERT_EQ(mmap(address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                   -1, 0),
              address);
}

Area::Area(size_t page_count)
    : length(pages(page_count)), start(reserve(length + pages(2)) + pages(1))
{
    map_at(start, length);
}

Area::~Area()
{
    munmap(start - pages(1), length + pages(2));
}

const Pin &pin_of(const ucs_registration_t *registration)
{
    return *static_cast<const Pin *>(ucs_registration_handle(registration));
}

void forbid_system_call(unsigned number, int error)
{
    forbid(number, 0, 0, error);
}

void forbid_ioctl_type(unsigned char type, int error)
{
    forbid(SYS_ioctl, 0xff00, type << 8, error);
}

size_t count_lines(const char *path)
{
    std::ifstream file(path);

    return std::count(std::istreambuf_iterator<char>(file), {}, '\n');
}

size_t count_entries(const char *path)
{
    return std::distance(std::filesystem::directory_iterator(path), {});
}

void Regcache::SetUp()
{
    if (!kernel_can_watch() || !device->works()) {
        GTEST_SKIP() << "needs io_uring, and userfaultfd with write protection on Linux 5.15";
    }
    alarm(DEADLINE_SECONDS);
    renew();
}

void Regcache::TearDown()
{
    destroy();
    alarm(0);
}

void Regcache::renew(size_t idle_bytes_max)
{
    destroy();
    cache = ucs_regcache_create(&Device::ops, device.get(), idle_bytes_max);
    ASSERT_NE(cache, nullptr);
}

void Regcache::destroy()
{
    if (cache != nullptr) {
        ucs_regcache_destroy(cache);
        cache = nullptr;
    }
    EXPECT_EQ(device->pinned, 0U);
}

void Regcache::transfer(char *address, size_t length, unsigned access)
{
    static std::atomic<uint64_t> last_word;
    const uint64_t word = ++last_word;
    ucs_registration_t *registration;

    for (size_t offset = 0; offset < length; offset += pages(1)) {
        memcpy(address + offset, &word, sizeof(word));
    }
    registration = ucs_regcache_get(cache, address, length, access);
    ASSERT_NE(registration, nullptr) << strerror(errno);
    EXPECT_EQ(pin_of(registration).access & access, access);
    for (size_t offset = 0; offset < length && !device->only_counts; offset += pages(1)) {
        EXPECT_EQ(device->read(pin_of(registration), address + offset), word)
            << "stale at offset " << offset;
    }
    ucs_regcache_put(registration);
}

unsigned Regcache::pins_for(char *address, size_t length, unsigned access)
{
    const unsigned before = device->pins;

    transfer(address, length, access);
    return device->pins - before;
}

void Regcache::in_child(const std::function<void()> &body)
{
    int status = -1;

    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        alarm(DEADLINE_SECONDS);
        device = std::make_unique<Device>();
        cache = nullptr;
        renew();
        body();
        destroy();
        fflush(stdout);
        _exit(HasFailure());
    }
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}
