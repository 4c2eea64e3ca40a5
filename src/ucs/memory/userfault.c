#include "userfault.h"

#include <ucs/sys/compiler.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* For kernel headers that are older than the kernel. */
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif
#ifndef UFFDIO_REGISTER_MODE_WP
#define UFFDIO_REGISTER_MODE_WP 2
#endif
#ifndef UFFD_FEATURE_EXACT_ADDRESS
#define UFFD_FEATURE_EXACT_ADDRESS (1 << 11)
#endif
#ifndef UFFDIO_CONTINUE
struct uffdio_continue {
    struct uffdio_range range;
    __u64 mode;
    __s64 mapped;
};
#define UFFDIO_CONTINUE _IOWR(UFFDIO, 7, struct uffdio_continue)
#endif

/* An event is in flight for a few context switches. Pinning afresh beats waiting for longer. */
#define CHECK_TRIES 64

#define EVENTS_PER_READ 16

static struct uffdio_range kernel_range(ucs_range_t pages)
{
    return (struct uffdio_range){.start = pages.start, .len = pages.end - pages.start};
}

bool ucs_userfault_watch(int fd, ucs_range_t pages)
{
    struct uffdio_register request = {.range = kernel_range(pages),
                                      .mode = UFFDIO_REGISTER_MODE_WP};

    return ioctl(fd, UFFDIO_REGISTER, &request) == 0;
}

void ucs_userfault_unwatch(int fd, ucs_range_t pages)
{
    struct uffdio_range range = kernel_range(pages);

    /* Most kernels would as readily end another descriptor's watch, but refuse to take it over. */
    if (ucs_userfault_watch(fd, pages)) {
        ioctl(fd, UFFDIO_UNREGISTER, &range);
    }
}

/*
 * UFFDIO_CONTINUE does not apply to anonymous memory, and how it fails tells all: EAGAIN while an
 * event is in flight, ENOENT unless one watched mapping holds the range, and otherwise EINVAL.
 * Unlike UFFDIO_WRITEPROTECT, it neither walks page tables nor splits huge pages.
 */
static int probe(int fd, ucs_range_t pages)
{
    struct uffdio_continue request = {.range = kernel_range(pages)};

    return ioctl(fd, UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
}

ucs_watch_state_t ucs_userfault_check(int fd, ucs_range_t pages)
{
    int error = probe(fd, pages);
    ucs_watch_state_t state;
    uintptr_t middle;

    for (unsigned tries = 1; error == EAGAIN; tries++) {
        if (tries == CHECK_TRIES) {
            return UCS_WATCH_UNKNOWN;
        }
        sched_yield();
        error = probe(fd, pages);
    }
    if (error == EINVAL) {
        return UCS_WATCH_INTACT;
    }

    /* The range may span several mappings, all of them watched. */
    middle = ucs_align_up(pages.start + (pages.end - pages.start) / 2, (uint64_t)getpagesize());
    if (error != ENOENT || middle == pages.end) {
        return UCS_WATCH_MISSING;
    }
    state = ucs_userfault_check(fd, (ucs_range_t){pages.start, middle});
    return state == UCS_WATCH_INTACT ? ucs_userfault_check(fd, (ucs_range_t){middle, pages.end})
                                     : state;
}

bool ucs_userfault_read(int fd, ucs_change_log_t *log)
{
    struct uffd_msg events[EVENTS_PER_READ];
    ssize_t bytes = read(fd, events, sizeof(events));

    if (bytes < 0) {
        return errno == EAGAIN || errno == EINTR;
    }
    for (size_t i = 0; i < (size_t)bytes / sizeof(events[0]); i++) {
        const struct uffd_msg *event = &events[i];

        if (event->event == UFFD_EVENT_REMAP) {
            ucs_change_log_write(log, (ucs_range_t){event->arg.remap.from,
                                                    event->arg.remap.from + event->arg.remap.len});
        } else {
            ucs_change_log_write(log,
                                 (ucs_range_t){event->arg.remove.start, event->arg.remove.end});
        }
    }
    return bytes > 0;
}

/*
 * Before Linux 5.15, the end of one event hid the others in flight. Vendors' kernels with an older
 * number show their age by a later feature. All of these also keep pinned pages with the parent
 * across a fork.
 */
static bool is_recent_kernel(uint64_t features)
{
    struct utsname system;

    return (features & UFFD_FEATURE_EXACT_ADDRESS) != 0 ||
           (uname(&system) == 0 && strverscmp(system.release, "5.15") >= 0);
}

/* Tries the watch and the probe on a page of our own. */
static ucs_status_t try_out(int fd, ucs_reason_t *why)
{
    size_t size = (size_t)getpagesize();
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucs_range_t page = {(uintptr_t)memory, (uintptr_t)memory + size};
    struct uffdio_range range = kernel_range(page);
    ucs_status_t status = UCS_OK;
    int before;

    if (memory == MAP_FAILED) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "mmap failed: %m");
    }
    before = probe(fd, page);
    if (!ucs_userfault_watch(fd, page)) {
        status =
            ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "userfaultfd refuses write-protect mode: %m");
    } else {
        if (before != ENOENT || probe(fd, page) != EINVAL) {
            status = ucs_reason_set(why, UCS_ERR_UNSUPPORTED,
                                    "userfaultfd does not tell which pages are watched");
        }
        /* Nobody reads events yet, so unmapping a watched page would wait forever. */
        if (ioctl(fd, UFFDIO_UNREGISTER, &range) != 0) {
            return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "userfaultfd cannot end a watch: %m");
        }
    }
    munmap(memory, size);
    return status;
}

int ucs_userfault_open(ucs_reason_t *why)
{
    struct uffdio_api api = {
        .api = UFFD_API,
        .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP,
    };
    int fd =
        ucs_fd_own((int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY));

    if (fd < 0) {
        ucs_reason_format(why, "userfaultfd failed: %m%s",
                          errno == EMFILE || errno == ENFILE
                              ? ucs_fd_limit_hint(errno)
                              : " (it takes Linux 5.15, and no seccomp rule against it)");
        return -1;
    }
    if (ioctl(fd, UFFDIO_API, &api) != 0) {
        ucs_reason_format(why, "userfaultfd does not report unmapping: %m");
    } else if (!is_recent_kernel(api.features)) {
        ucs_reason_format(why, "userfaultfd can hide an unmapping before Linux 5.15");
    } else if (try_out(fd, why) == UCS_OK) {
        return fd;
    }
    ucs_fd_close(fd);
    return -1;
}
