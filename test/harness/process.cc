#include "process.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <dirent.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" size_t __sanitizer_get_current_allocated_bytes();
#endif

pid_t other_pid(Rank &rank)
{
    return static_cast<pid_t>(rank.exchange(getpid()));
}

std::vector<int> numbered_entries(const std::string &folder)
{
    DIR *listing = opendir(folder.c_str());
    if (listing == nullptr) {
        fail("cannot list " + folder);
    }
    std::vector<int> numbers;
    while (const dirent *entry = readdir(listing)) {
        if (entry->d_name[0] != '.') {
            numbers.push_back(std::stoi(entry->d_name));
        }
    }
    closedir(listing);
    return numbers;
}

// The listing's own has gone. So will that of a getifaddrs() on the library's service thread, which
// is a netlink socket that subscribes to nothing.
static bool is_passing(int fd)
{
    sockaddr_nl name{};
    socklen_t length = sizeof(name);
    if (getsockname(fd, reinterpret_cast<sockaddr *>(&name), &length) != 0) {
        return errno == EBADF;
    }
    return name.nl_family == AF_NETLINK && name.nl_groups == 0;
}

std::vector<int> open_descriptors()
{
    std::vector<int> fds = numbered_entries("/proc/self/fd");
    fds.erase(std::remove_if(fds.begin(), fds.end(), is_passing), fds.end());
    return fds;
}

std::string status_field(const std::string &folder, const std::string &field)
{
    const int fd = open((folder + "/status").c_str(), O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0);
    const std::string text = read_all(fd);
    close(fd);
    const std::string label = "\n" + field + ":";
    check_contains(text, label);
    const size_t start = text.find_first_not_of(" \t", text.find(label) + label.size());
    return text.substr(start, text.find('\n', start) - start);
}

bool is_stopped(pid_t pid)
{
    const std::string tasks = "/proc/" + std::to_string(pid) + "/task/";
    const std::vector<int> threads = numbered_entries(tasks);
    return std::all_of(threads.begin(), threads.end(), [&](int thread) {
        return status_field(tasks + std::to_string(thread), "State")[0] == 'T';
    });
}

void stop(pid_t pid)
{
    CHECK(kill(pid, SIGSTOP) == 0);
    for (Patience patience; !is_stopped(pid);) {
        patience.pause(false);
    }
}

size_t peak_resident_bytes()
{
    return std::stoul(status_field("/proc/self", "VmHWM")) * KIB;
}

size_t heap_bytes()
{
#ifdef __SANITIZE_ADDRESS__
    return __sanitizer_get_current_allocated_bytes();
#else
    const struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
#endif
}

void need_ipv6()
{
    if (access("/proc/net/if_inet6", F_OK) != 0) {
        skip("this kernel has no IPv6");
    }
}

void limit_descriptors(rlim_t count)
{
    rlimit limit{};
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = std::min(count, limit.rlim_max);
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

Clock::duration processor_time()
{
    timespec used{};
    CHECK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0);
    return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

void mount_privately(const char *type, const char *path, unsigned long flags, const char *options)
{
    if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount(type, path, type, flags, options) != 0) {
        skip(std::string("a private ") + path + " cannot be mounted");
    }
}
