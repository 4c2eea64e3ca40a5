#include "bell.h"

#include <ucs/sys/fd.h>

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* What each adds to the eventfd, so that its count tells whether there was a signal. */
#define RING   1
#define SIGNAL 2

void ucs_bell_init(ucs_bell_t *bell, int loop_fd)
{
    *bell = (ucs_bell_t){.loop_fd = loop_fd, .event_fd = -1, .joint_fd = -1, .foreign_fd = -1};
}

void ucs_bell_cleanup(ucs_bell_t *bell)
{
    /* Closing is not enough while a child that is about to exec holds a copy. */
    if (bell->foreign_fd >= 0) {
        epoll_ctl(bell->foreign_fd, EPOLL_CTL_DEL, bell->joint_fd, NULL);
    }
    ucs_fd_close(bell->joint_fd);
    ucs_fd_close(bell->event_fd);
    ucs_bell_init(bell, -1);
}

ucs_status_t ucs_bell_open(ucs_bell_t *bell, bool is_edge_triggered, void *user_data,
                           ucs_reason_t *why)
{
    bell->is_edge_triggered = is_edge_triggered;
    bell->user_data = user_data;
    bell->event_fd = ucs_fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (bell->event_fd < 0) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "eventfd failed: %m%s",
                              ucs_fd_limit_hint(errno));
    }
    return UCS_OK;
}

static bool add_to(const ucs_bell_t *bell, int epoll_fd, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | (bell->is_edge_triggered ? EPOLLET : 0),
                                .data.ptr = bell->user_data};

    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

ucs_status_t ucs_bell_join(ucs_bell_t *bell, ucs_reason_t *why)
{
    int fd;

    if (bell->joint_fd >= 0) {
        return UCS_OK;
    }
    fd = ucs_fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (fd < 0 || !add_to(bell, fd, bell->loop_fd) || !add_to(bell, fd, bell->event_fd)) {
        ucs_fd_close(fd);
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "cannot make an epoll descriptor: %m%s",
                              ucs_fd_limit_hint(errno));
    }
    bell->joint_fd = fd;
    return UCS_OK;
}

ucs_status_t ucs_bell_report_to(ucs_bell_t *bell, int epoll_fd, ucs_reason_t *why)
{
    ucs_status_t status = ucs_bell_join(bell, why);

    if (status != UCS_OK) {
        return status;
    }
    if (!add_to(bell, epoll_fd, bell->joint_fd)) {
        return errno == EBADF || errno == EINVAL || errno == ELOOP
                   ? ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                                    "event_fd %d is not an epoll descriptor that can be used: %m",
                                    epoll_fd)
                   : ucs_reason_set(why, UCS_ERR_IO_ERROR, "cannot add to event_fd %d: %m",
                                    epoll_fd);
    }
    bell->foreign_fd = epoll_fd;
    return UCS_OK;
}

void ucs_bell_ring(const ucs_bell_t *bell)
{
    eventfd_write(bell->event_fd, RING);
}

/* The write fails only if the count is full, and then the bell is ringing already. */
void ucs_bell_signal(const ucs_bell_t *bell)
{
    int callers_errno = errno;

    eventfd_write(bell->event_fd, SIGNAL);
    errno = callers_errno;
}

/* If the kernel cannot tell, both count as ready: the caller then looks for itself. */
static void look(const ucs_bell_t *bell, int timeout, bool *rings, bool *loop_is_ready)
{
    struct pollfd fds[] = {{.fd = bell->event_fd, .events = POLLIN},
                           {.fd = bell->loop_fd, .events = POLLIN}};
    int count;

    do {
        count = poll(fds, 2, timeout);
    } while (count < 0 && errno == EINTR);
    *rings = count < 0 || fds[0].revents != 0;
    *loop_is_ready = count < 0 || fds[1].revents != 0;
}

bool ucs_bell_silence(const ucs_bell_t *bell)
{
    eventfd_t count = 0;
    bool loop_is_ready;
    bool rings;

    look(bell, 0, &rings, &loop_is_ready);
    if (rings) {
        eventfd_read(bell->event_fd, &count);
    }
    return count >= SIGNAL || loop_is_ready;
}

bool ucs_bell_wait(const ucs_bell_t *bell)
{
    bool loop_is_ready;
    bool rings;

    look(bell, -1, &rings, &loop_is_ready);
    return rings;
}
