/* Moving bytes over a socket. */
#include "internal.h"

#include <uct/base/gather.h>

#include <ucs/sys/fd.h>

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#define READS_PER_EVENT 4
#define FLATTEN_MAX     1024 /* up to here, a copy costs less than the kernel's walk of a list */
#define LANDING_MIN     (2 * UCS_KIB)
#define LANDING_TRAILER 256 /* read along with a landing payload: enough for the next header */

/* Turns between two epoll calls while the busy socket is read directly. */
#define TURNS_ALONE   64
#define TURNS_IN_PAIR 4

/*
 * While this much of a payload is still to come, epoll is asked instead. A read that finds nothing
 * holds the socket's lock, which the arriving packets need.
 */
#define BULK_MIN (64 * UCS_KIB)

/* A socket among several is the busy one after this many reads in a row. */
#define STREAK_MIN 16

static void set_blocked(uct_tcp_conn_t *tcp, bool blocked)
{
    if (tcp->blocked != blocked) {
        tcp->blocked = blocked;
        tcp->iface->blocked_count += blocked ? 1 : -1;
        ucs_loop_rewatch(tcp->iface->iface.host->loop, &tcp->socket,
                         blocked ? EPOLLIN | EPOLLOUT : EPOLLIN);
    }
}

static ssize_t send_ranges(int fd, const struct iovec *iov, unsigned count, size_t total)
{
    struct msghdr message = {.msg_iov = (struct iovec *)iov, .msg_iovlen = count};
    uct_gather_t source = {.iov = iov};
    char flat[FLATTEN_MAX];

    if (total > sizeof(flat)) {
        return sendmsg(fd, &message, MSG_NOSIGNAL);
    }
    uct_gather_copy(&source, flat, total);
    return send(fd, flat, total, MSG_NOSIGNAL);
}

static size_t tcp_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    uct_tcp_conn_t *tcp = (uct_tcp_conn_t *)conn;
    size_t total = uct_iov_length(iov, count);
    ssize_t written;

    if (tcp->blocked || tcp->write_error != 0) {
        return 0;
    }
    written = send_ranges(tcp->socket.fd, iov, count, total);
    if (ucs_likely(written == (ssize_t)total)) {
        return total;
    }

    if (written >= 0 || errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM) {
        set_blocked(tcp, true);
    } else {
        /* The reader reports it, after what has already arrived. */
        tcp->write_error = errno;
        shutdown(tcp->socket.fd, SHUT_RDWR);
    }
    return written > 0 ? (size_t)written : 0;
}

/* @a error is 0 for an orderly close. */
static void report_end(uct_tcp_conn_t *tcp, int error)
{
    ucs_status_t status = UCS_ERR_CONNECTION_RESET;
    ucs_reason_t why;

    errno = error != 0 ? error : tcp->write_error;
    /* These follow only a connection that was made, even one that ended before we saw it. */
    if (errno == 0 || errno == ECONNRESET || errno == EPIPE) {
        ucs_reason_format(&why, UCT_PEER_CLOSED);
    } else if (!tcp->conn.reached) {
        tcp->conn.refused = errno == ECONNREFUSED;
        status = ucs_reason_set(&why, UCS_ERR_UNREACHABLE, "cannot connect: %m");
    } else if (errno == ETIMEDOUT || errno == EHOSTUNREACH || errno == ENETUNREACH) {
        status =
            ucs_reason_set(&why, UCS_ERR_ENDPOINT_TIMEOUT, "the peer's host stopped answering: %m");
    } else {
        ucs_reason_format(&why, "the connection failed: %m");
    }
    uct_conn_fail(&tcp->conn, status, &why);
}

/* One read. Returns the result of the call; *drained tells whether more may be waiting. */
static ssize_t read_once(uct_tcp_conn_t *tcp, bool *drained)
{
    uct_conn_t *conn = &tcp->conn;
    struct iovec iov[] = {{NULL, 0}, {tcp->iface->staging, UCT_TCP_STAGING_SIZE}};
    ssize_t length;
    size_t landed;

    if (conn->events->landing_space != NULL) {
        iov[0].iov_len = conn->events->landing_space(conn, &iov[0].iov_base);
    }
    if (iov[0].iov_len >= LANDING_MIN) {
        iov[1].iov_len = LANDING_TRAILER;
        length = recvmsg(tcp->socket.fd, &(struct msghdr){.msg_iov = iov, .msg_iovlen = 2}, 0);
    } else {
        iov[0].iov_len = 0;
        length = recv(tcp->socket.fd, iov[1].iov_base, iov[1].iov_len, 0);
    }
    tcp->awaits_bulk = iov[0].iov_len >= BULK_MIN + (size_t)ucs_max(length, 0);
    if (length <= 0) {
        return length;
    }

    *drained = (size_t)length < iov[0].iov_len + iov[1].iov_len;
    landed = ucs_min((size_t)length, iov[0].iov_len);
    if (landed != 0) {
        conn->events->landed(conn, landed);
    }
    if ((size_t)length > landed && !conn->closed) {
        conn->events->received(conn, iov[1].iov_base, (size_t)length - landed);
    }
    return length;
}

/* The connection is pinned. Returns the number of events. */
static unsigned receive(uct_tcp_conn_t *tcp)
{
    bool drained = false;
    unsigned count = 0;

    while (count < READS_PER_EVENT && !drained && !tcp->conn.closed) {
        ssize_t length = read_once(tcp, &drained);

        if (length < 0 && (errno == EAGAIN || errno == EINTR)) {
            break;
        }
        if (length <= 0) {
            report_end(tcp, length == 0 ? 0 : errno);
            return count + 1;
        }
        if (!tcp->aside) {
            tcp->iface->streak = tcp->iface->busy == tcp ? tcp->iface->streak + 1 : 1;
            tcp->iface->busy = tcp;
        }
        count++;
    }
    return count;
}

/* The staging buffer is in use: it holds what the calling handler is reading. */
static void tcp_drain(uct_conn_t *conn)
{
    int fd = ((uct_tcp_conn_t *)conn)->socket.fd;
    char bytes[UCT_TCP_STAGING_SIZE];
    int left;

    if (ioctl(fd, FIONREAD, &left) != 0) {
        return;
    }
    uct_conn_pin(conn);
    while (left > 0 && !conn->closed) {
        ssize_t length = recv(fd, bytes, ucs_min((size_t)left, sizeof(bytes)), 0);

        if (length <= 0) {
            break;
        }
        left -= (int)length;
        conn->events->received(conn, bytes, (size_t)length);
    }
    uct_conn_unpin(conn);
}

static void socket_ready(ucs_watch_t *watch, uint32_t events)
{
    uct_tcp_conn_t *tcp = ucs_container_of(watch, uct_tcp_conn_t, socket);
    bool writable = (events & (EPOLLOUT | EPOLLERR | EPOLLHUP)) == EPOLLOUT;

    uct_conn_pin(&tcp->conn);
    if (writable) {
        tcp->conn.reached = true;
        set_blocked(tcp, false);
        tcp->conn.events->writable(&tcp->conn);
    }
    if (events & ~(uint32_t)EPOLLOUT) {
        receive(tcp);
    }
    uct_conn_unpin(&tcp->conn);
}

static unsigned poll_busy_socket(ucs_poller_t *poller)
{
    uct_tcp_iface_t *iface = ucs_container_of(poller, uct_tcp_iface_t, poller);
    ucs_loop_t *loop = iface->iface.host->loop;
    uct_tcp_conn_t *busy = iface->busy;
    unsigned count;

    if (iface->conn_count == 0) {
        ucs_poller_stop(loop, poller);
        return 0;
    }
    if (busy == NULL || busy->awaits_bulk || iface->blocked_count != 0 ||
        (iface->conn_count > 1 && iface->streak < STREAK_MIN)) {
        ucs_loop_request_check(loop);
        return 0;
    }

    ucs_loop_check_every(loop, iface->conn_count == 1 ? TURNS_ALONE : TURNS_IN_PAIR);
    uct_conn_pin(&busy->conn);
    count = receive(busy);
    uct_conn_unpin(&busy->conn);
    return count;
}

/* Every socket is watched all the time. */
static bool prepare_sleep(UCS_UNUSED ucs_poller_t *poller)
{
    return true;
}

void uct_tcp_polling_init(uct_tcp_iface_t *iface)
{
    iface->poller = (ucs_poller_t){.poll = poll_busy_socket, .prepare_sleep = prepare_sleep};
}

static void tcp_set_aside(uct_conn_t *conn, bool aside)
{
    uct_tcp_conn_t *tcp = (uct_tcp_conn_t *)conn;
    uct_tcp_iface_t *iface = tcp->iface;

    if (tcp->aside == aside) {
        return;
    }
    tcp->aside = aside;
    iface->conn_count += aside ? -1 : 1;
    if (!aside) {
        ucs_poller_start(iface->iface.host->loop, &iface->poller);
    } else if (iface->busy == tcp) {
        iface->busy = NULL;
    }
}

static void tcp_destroy(uct_conn_t *conn)
{
    uct_tcp_conn_t *tcp = (uct_tcp_conn_t *)conn;
    uct_tcp_iface_t *iface = tcp->iface;

    tcp_set_aside(conn, true);
    iface->blocked_count -= tcp->blocked;
    ucs_loop_unwatch(iface->iface.host->loop, &tcp->socket);
    if (conn->is_abandoned && !uct_tcp_delivered(conn)) {
        const struct linger reset = {.l_onoff = 1, .l_linger = 0};

        setsockopt(tcp->socket.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    }
    ucs_fd_close(tcp->socket.fd);
    free(tcp);
}

static const uct_conn_ops_t tcp_conn_ops = {
    .write = tcp_write,
    .destroy = tcp_destroy,
    .delivered = uct_tcp_delivered,
    .silence = uct_tcp_silence,
    .stall = uct_tcp_stall,
    .drain = tcp_drain,
    .set_aside = tcp_set_aside,
    .limit_idle_silence = uct_tcp_limit_idle_silence,
};

uct_conn_t *uct_tcp_conn_create(uct_tcp_iface_t *iface, const uct_device_t *device, int fd,
                                const uct_ip_t *remote, bool connected, ucs_reason_t *why)
{
    uct_host_t *host = iface->iface.host;
    uct_tcp_conn_t *tcp = malloc(sizeof(*tcp));

    if (tcp == NULL) {
        ucs_reason_format(why, "out of memory");
        goto err_close;
    }
    *tcp = (uct_tcp_conn_t){
        .conn = {.ops = &tcp_conn_ops,
                 .caps = {.can_fail_alone = true,
                          .costly_writes = true,
                          .kernel_copies = true,
                          .inline_size = FLATTEN_MAX,
                          .eager_limit = 256 * UCS_KIB,
                          .probe_size = device->mtu},
                 .reached = connected,
                 .device = device},
        .iface = iface,
        .socket = {.fd = fd, .ready = socket_ready},
        .blocked = !connected,
    };
    uct_tcp_address_text(remote, tcp->conn.remote);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    uct_tcp_keep_alive(fd, host->settings->peer_timeout_ns);

    if (ucs_loop_watch(host->loop, &tcp->socket, connected ? EPOLLIN : EPOLLIN | EPOLLOUT, why) !=
        UCS_OK) {
        goto err_close;
    }
    iface->conn_count++;
    iface->blocked_count += tcp->blocked;
    ucs_poller_start(host->loop, &iface->poller);
    return &tcp->conn;

err_close:
    free(tcp);
    ucs_fd_close(fd);
    return NULL;
}
