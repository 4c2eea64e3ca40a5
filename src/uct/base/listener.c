#include "listener.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <sys/socket.h>

#define ACCEPTS_PER_EVENT 16
#define PAUSE_TIME        (50 * UCS_MSEC)

int uct_socket_create(int family, int type, ucs_reason_t *why)
{
    int fd = ucs_fd_own(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (fd < 0) {
        ucs_reason_format(why, "cannot make a socket: %m%s", ucs_fd_limit_hint(errno));
    }
    return fd;
}

static void resume_listening(ucs_timer_t *timer)
{
    uct_listener_t *listener = ucs_container_of(timer, uct_listener_t, resume);

    ucs_loop_rewatch(listener->iface->host->loop, &listener->watch, EPOLLIN);
}

/* The caller stays in the backlog, so the socket stays ready and would make the loop spin. */
static void pause_listening(uct_listener_t *listener)
{
    const uct_device_t *device = listener->device;
    ucs_loop_t *loop = listener->iface->host->loop;

    if (!listener->warned) {
        if (device != NULL) {
            ucs_warn("%s/%s cannot accept connections for now: %m%s",
                     ucs_lane_name(device->transport->lane), device->name,
                     ucs_fd_limit_hint(errno));
        } else {
            ucs_warn("a listener cannot accept connections for now: %m%s",
                     ucs_fd_limit_hint(errno));
        }
        listener->warned = true;
    }
    ucs_loop_rewatch(loop, &listener->watch, 0);
    ucs_timer_start(loop, &listener->resume, PAUSE_TIME);
}

void uct_listener_accept(uct_listener_t *listener, unsigned limit)
{
    for (unsigned i = 0; i < limit; i++) {
        int fd = ucs_fd_own(accept4(listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

        if (fd < 0) {
            if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
                pause_listening(listener);
            }
            return;
        }
        listener->accepted(listener, fd);
    }
}

static void accept_callers(ucs_watch_t *watch, UCS_UNUSED uint32_t events)
{
    uct_listener_accept(ucs_container_of(watch, uct_listener_t, watch), ACCEPTS_PER_EVENT);
}

ucs_status_t uct_listener_start(uct_listener_t *listener, int fd, ucs_reason_t *why)
{
    ucs_status_t status;

    listener->watch = (ucs_watch_t){.fd = fd, .ready = accept_callers};
    listener->resume = (ucs_timer_t){.expired = resume_listening};

    if (listen(fd, SOMAXCONN) != 0) {
        status = ucs_reason_set(why, UCS_ERR_IO_ERROR, "listen failed: %m");
    } else {
        status = ucs_loop_watch(listener->iface->host->loop, &listener->watch, EPOLLIN, why);
    }
    if (status != UCS_OK) {
        ucs_fd_close(fd);
    }
    return status;
}

void uct_listener_stop(uct_listener_t *listener)
{
    ucs_loop_t *loop = listener->iface->host->loop;

    ucs_timer_stop(loop, &listener->resume);
    ucs_loop_unwatch(loop, &listener->watch);
    ucs_fd_close(listener->watch.fd);
}
