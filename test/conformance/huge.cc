// One message past 4 GiB, where a 32-bit length or offset would show.
#include "harness/case.h"

#include <fstream>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

namespace
{

constexpr size_t WINDOW = 2 * MIB;
constexpr size_t WINDOWS = 4 * GIB / WINDOW + 2;
constexpr size_t SIZE = WINDOWS * WINDOW - 4093;

// Most windows repeat with this period, which no power of two is a multiple of. Landmarks are
// unique: the windows on both sides of each 256 MiB boundary, and the last.
constexpr size_t PERIOD = 7;

bool is_landmark(size_t window)
{
    return (window + 1) % (256 * MIB / WINDOW) < 2 || window == WINDOWS - 1;
}

uint64_t seed_of(size_t window)
{
    return is_landmark(window) ? PERIOD + window : window % PERIOD;
}

class HugeBuffer
{
  public:
    // With `folded`, the windows that repeat share their memory.
    explicit HugeBuffer(bool folded)
        : bytes(static_cast<char *>(mmap(nullptr, WINDOWS * WINDOW, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)))
    {
        CHECK(bytes != MAP_FAILED);
        madvise(bytes, WINDOWS * WINDOW, MADV_HUGEPAGE);
        if (!folded) {
            return;
        }
        const int fd = memfd_create("windows", MFD_CLOEXEC);
        CHECK(fd >= 0 && ftruncate(fd, PERIOD * WINDOW) == 0);
        for (size_t window = 0; window < WINDOWS; ++window) {
            CHECK(is_landmark(window) ||
                  mmap(bytes + window * WINDOW, WINDOW, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd,
                       static_cast<off_t>(window % PERIOD * WINDOW)) != MAP_FAILED);
        }
        close(fd);
    }
    HugeBuffer(const HugeBuffer &) = delete;
    HugeBuffer &operator=(const HugeBuffer &) = delete;
    ~HugeBuffer()
    {
        munmap(bytes, WINDOWS * WINDOW);
    }

    char *bytes;
};

bool memory_is_plentiful()
{
    struct sysinfo info {
    };
    size_t container_limit = 0;
    if (std::ifstream("/sys/fs/cgroup/memory.max") >> container_limit &&
        container_limit <= 3 * SIZE) {
        return false;
    }
    return sysinfo(&info) == 0 && info.freeram * info.mem_unit > 3 * SIZE;
}

} // namespace

CASE(tag_past_4_gib, Options().on(BULK).within(300s))
{
    std::optional<HugeBuffer> sent;
    Op send;
    if (rank.is(0)) {
        sent.emplace(true);
        for (size_t window = 0; window < WINDOWS; ++window) {
            if (is_landmark(window) || window <= PERIOD) {
                fill_pattern(sent->bytes + window * WINDOW, WINDOW, seed_of(window));
            }
        }
        send.send(rank.peer(), {sent->bytes, SIZE}, 1);
    }
    if (rank.is(1)) {
        // A small machine folds the destination too, and then checks only the last write to each
        // repeating window.
        const HugeBuffer received(!memory_is_plentiful());
        const size_t spare = WINDOWS * WINDOW - SIZE;
        fill_pattern(received.bytes + SIZE, spare, BLANK);
        Op().recv(rank, {received.bytes, SIZE + spare}, 1).receives(1, SIZE);
        for (size_t window = 0; window < WINDOWS; ++window) {
            note("window " + std::to_string(window));
            check_pattern(received.bytes + window * WINDOW,
                          std::min(WINDOW, SIZE - window * WINDOW), seed_of(window));
        }
        check_pattern(received.bytes + SIZE, spare, BLANK);
    }
    if (rank.is(0)) {
        send.succeeds();
    }
}
