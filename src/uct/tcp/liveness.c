/*
 * What the peer's kernel has acknowledged. It answers for a process that is stopped or busy, so
 * only its silence counts. TCP_USER_TIMEOUT will not do: it also ends a connection whose reader
 * has merely let the window close.
 */
#include "internal.h"

#include <ucs/sys/time.h>

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

#define KEEPALIVE_PROBES      3
#define KEEPALIVE_SECONDS_MAX 32767

/* The kernel counts in seconds. Returns the time that it was given. */
static uint64_t set_seconds(int fd, int option, uint64_t time)
{
    int seconds = (int)ucs_min(ucs_max(time / UCS_SEC, 1), KEEPALIVE_SECONDS_MAX);

    setsockopt(fd, IPPROTO_TCP, option, &seconds, sizeof(seconds));
    return (uint64_t)seconds * UCS_SEC;
}

/* Returns after how much silence the connection ends. */
static uint64_t set_probes(int fd, uint64_t timeout, unsigned probes)
{
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){(int)probes}, sizeof(int));
    return set_seconds(fd, TCP_KEEPIDLE, timeout / 2) +
           probes * set_seconds(fd, TCP_KEEPINTVL, timeout / 2 / probes);
}

void uct_tcp_keep_alive(int fd, uint64_t timeout)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    set_probes(fd, timeout, KEEPALIVE_PROBES);
}

/* A lane that ends too soon is only replaced, so a short limit can do with fewer probes. */
uint64_t uct_tcp_limit_idle_silence(uct_conn_t *conn, uint64_t limit)
{
    unsigned probes = (unsigned)ucs_min(ucs_max(limit / 2 / UCS_SEC, 1), KEEPALIVE_PROBES);

    return set_probes(((uct_tcp_conn_t *)conn)->socket.fd, limit, probes);
}

bool uct_tcp_delivered(uct_conn_t *conn)
{
    int unacknowledged;

    return ioctl(((uct_tcp_conn_t *)conn)->socket.fd, SIOCOUTQ, &unacknowledged) == 0 &&
           unacknowledged == 0;
}

/* A live kernel limits its answers to probes, and may skip one; never two in a row. */
static bool ignores_probes(const struct tcp_info *info)
{
    return info->tcpi_probes >= 2;
}

static bool owes_answer(const struct tcp_info *info)
{
    return ignores_probes(info) ||
           (info->tcpi_unacked > 0 && info->tcpi_last_data_sent < info->tcpi_last_ack_recv);
}

uint64_t uct_tcp_silence(uct_conn_t *conn, uint64_t now)
{
    uct_tcp_conn_t *tcp = (uct_tcp_conn_t *)conn;
    struct tcp_info info = {0};
    socklen_t length = sizeof(info);

    if (getsockopt(tcp->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0 ||
        !owes_answer(&info)) {
        tcp->unanswered_since = 0;
        return 0;
    }
    if (tcp->unanswered_since == 0) {
        tcp->unanswered_since = now;
    }
    return ucs_min(now - tcp->unanswered_since, info.tcpi_last_ack_recv * UCS_MSEC);
}

/*
 * Bytes that stay unsent although the peer has room are held up on this host, by a filter or a lost
 * route. A peer with no room owes only answers. Kernels before 5.4 do not tell its window, which
 * then reads as closed.
 */
static bool owes_headway(const struct tcp_info *info)
{
    if (info->tcpi_snd_wnd < info->tcpi_snd_mss) {
        return owes_answer(info);
    }
    return info->tcpi_unacked > 0 || info->tcpi_notsent_bytes > 0 || ignores_probes(info);
}

uint64_t uct_tcp_stall(uct_conn_t *conn, uint64_t now)
{
    uct_tcp_conn_t *tcp = (uct_tcp_conn_t *)conn;
    struct tcp_info info = {0};
    socklen_t length = sizeof(info);
    uint64_t allowance;
    uint64_t stall;

    if (getsockopt(tcp->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0 ||
        !owes_headway(&info)) {
        tcp->stalled_since = 0;
        return 0;
    }
    if (tcp->stalled_since == 0 || tcp->acked_bytes != info.tcpi_bytes_acked) {
        /* What is in flight has waited at least since the last packet in either direction. */
        uint32_t quiet =
            info.tcpi_unacked > 0 ? ucs_min(info.tcpi_last_data_sent, info.tcpi_last_ack_recv) : 0;

        tcp->stalled_since = now - ucs_min(quiet * UCS_MSEC, now - 1);
        tcp->acked_bytes = info.tcpi_bytes_acked;
    }

    allowance = 2 * (uint64_t)info.tcpi_rtt * UCS_USEC;
    stall = now - tcp->stalled_since;
    if (stall <= allowance) {
        return 0;
    }
    /* The latest probe has had its time too, so the path has been dead since the last answer. */
    if (ignores_probes(&info)) {
        stall = ucs_max(stall, info.tcpi_last_ack_recv * UCS_MSEC);
    }
    return stall - allowance;
}
