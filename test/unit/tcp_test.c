/* A TCP connection's end, drain, stall and polling, on real sockets. */
#include "c_case.h"

#include <uct/api/socket.h>
#include <uct/tcp/internal.h>

#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BACKLOG 40000 /* more than one read takes, and less than a new socket's window */

typedef struct bench {
    ucs_loop_t loop;
    ucs_settings_t settings;
    uct_host_t host;
    uct_iface_t *iface;
    uct_conn_t *old;
    int old_fd;
    int old_peer;
    uint8_t sent[BACKLOG];
    size_t drained;
    bool closes_early;
    bool is_over;
} bench_t;

static void bench_open(bench_t *bench)
{
    ucs_reason_t why;

    bench->settings.peer_timeout_ns = 3600 * UCS_SEC;
    REQUIRE_EQ(ucs_loop_init(&bench->loop, &why), UCS_OK);
    bench->host = (uct_host_t){.loop = &bench->loop, .settings = &bench->settings};
    bench->iface = calloc(1, uct_socket_transport->iface_size);
    REQUIRE(bench->iface != NULL);
    bench->iface->host = &bench->host;
    uct_socket_transport->init(bench->iface);
}

static void bench_close(bench_t *bench)
{
    uct_socket_transport->cleanup(bench->iface);
    free(bench->iface);
    ucs_loop_cleanup(&bench->loop);
}

/* The other end goes to *peer, and this end's descriptor to *own. */
static uct_conn_t *make_conn(bench_t *bench, const uct_conn_events_t *events, int *own, int *peer)
{
    uct_ip_t address = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    ucs_reason_t why;
    uct_conn_t *conn;
    int listener;

    REQUIRE_EQ(uct_socket_listen(&address, &listener, &why), UCS_OK);
    *peer = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(*peer >= 0 && connect(*peer, &address.any, sizeof(address.v4)) == 0);
    REQUIRE_EQ(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 20000), 1);
    *own = ucs_fd_own(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    ucs_fd_close(listener);
    conn = uct_socket_adopt(bench->iface, &(uct_device_list_t){0}, *own, &address, true, &why);
    REQUIRE(conn != NULL);
    conn->events = events;
    conn->owner = bench;
    return conn;
}

static void failed_by_reset(uct_conn_t *conn, ucs_status_t status,
                            UCS_UNUSED const ucs_reason_t *why)
{
    REQUIRE_EQ(status, UCS_ERR_CONNECTION_RESET);
    ((bench_t *)conn->owner)->is_over = true;
}

/* As when the peer's process is ending. A dialler tries such a path again at once. */
CASE(tcp_dial, that_is_reset_unseen_is_not_unreachable)
{
    static const uct_conn_events_t events = {.failed = failed_by_reset};
    uct_ip_t address = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    bench_t bench = {0};
    ucs_reason_t why;
    uct_conn_t *conn;
    int listener;
    int fd;

    bench_open(&bench);
    REQUIRE_EQ(uct_socket_listen(&address, &listener, &why), UCS_OK);
    REQUIRE_EQ(uct_socket_connect(&address, NULL, &fd, &why), UCS_OK);
    conn = uct_socket_adopt(bench.iface, &(uct_device_list_t){0}, fd, &address, false, &why);
    REQUIRE(conn != NULL);
    conn->events = &events;
    conn->owner = &bench;

    REQUIRE_EQ(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 20000), 1);
    ucs_fd_close(listener);
    REQUIRE_EQ(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 20000), 1);
    ucs_loop_check(&bench.loop);
    REQUIRE(bench.is_over);
    uct_conn_close(conn);
    bench_close(&bench);
}

/* The peer goes on sending, which must not prolong the drain. */
static void old_received(uct_conn_t *conn, const void *data, size_t length)
{
    bench_t *bench = conn->owner;

    REQUIRE(!conn->closed && bench->drained + length <= BACKLOG);
    REQUIRE(memcmp(data, bench->sent + bench->drained, length) == 0);
    bench->drained += length;
    REQUIRE_EQ(write(bench->old_peer, "late", 4), 4);
    if (bench->closes_early) {
        uct_conn_close(conn);
    }
}

static void new_received(uct_conn_t *conn, const void *data, size_t length)
{
    uint64_t deadline = ucs_time_now() + 20 * UCS_SEC;
    bench_t *bench = conn->owner;

    REQUIRE_EQ(write(bench->old_peer, bench->sent, BACKLOG), BACKLOG);
    for (int queued = 0; queued < BACKLOG;) {
        REQUIRE(ioctl(bench->old_fd, FIONREAD, &queued) == 0 && ucs_time_now() < deadline);
    }
    bench->old->ops->drain(bench->old);
    if (!bench->closes_early) {
        REQUIRE_EQ(bench->drained, BACKLOG);
        uct_conn_close(bench->old);
    }
    REQUIRE(bench->drained > 0 && length == 6 && memcmp(data, "select", 6) == 0);
    bench->is_over = true;
}

static void drain_from_a_handler(bool closes_early)
{
    static const uct_conn_events_t old_events = {.received = old_received};
    static const uct_conn_events_t new_events = {.received = new_received};
    uint64_t deadline = ucs_time_now() + 20 * UCS_SEC;
    bench_t bench = {.closes_early = closes_early};
    uct_conn_t *new;
    int new_peer;
    int new_fd;

    random_fill(bench.sent, BACKLOG);
    bench_open(&bench);
    bench.old = make_conn(&bench, &old_events, &bench.old_fd, &bench.old_peer);
    new = make_conn(&bench, &new_events, &new_fd, &new_peer);

    REQUIRE_EQ(write(new_peer, "select", 6), 6);
    while (!bench.is_over) {
        REQUIRE(ucs_time_now() < deadline);
        ucs_loop_check(&bench.loop);
    }

    uct_conn_close(new);
    close(new_peer);
    close(bench.old_peer);
    bench_close(&bench);
}

CASE(tcp_drain, takes_what_was_queued_and_spares_the_callers_bytes)
{
    drain_from_a_handler(false);
}

CASE(tcp_drain, stops_when_its_handler_closes)
{
    drain_from_a_handler(true);
}

/* Looks twice, ten seconds apart by the caller's clock, and far sooner by the kernel's. */
static bool stalls(uct_conn_t *conn)
{
    uint64_t now = ucs_time_now();

    conn->ops->stall(conn, now);
    return conn->ops->stall(conn, now + 10 * UCS_SEC) > 5 * UCS_SEC;
}

static void drop_arrivals(int fd)
{
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog program = {1, &drop};

    REQUIRE(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) == 0);
}

static void with_connection(void (*body)(bench_t *bench))
{
    static const uct_conn_events_t no_events;
    bench_t bench = {0};

    bench_open(&bench);
    bench.old = make_conn(&bench, &no_events, &bench.old_fd, &bench.old_peer);
    REQUIRE(!stalls(bench.old));
    body(&bench);
    uct_conn_close(bench.old);
    close(bench.old_peer);
    bench_close(&bench);
}

static void lose_bytes(bench_t *bench)
{
    drop_arrivals(bench->old_peer);
    REQUIRE_EQ(bench->old->ops->write(bench->old, &(struct iovec){bench->sent, 1}, 1), 1);
    REQUIRE(stalls(bench->old));
}

/* MSG_MORE keeps them on this host for a while, as a filter or a lost route does. */
static void hold_bytes(bench_t *bench)
{
    int unsent = 0;

    while (unsent == 0) {
        bool has_stalled;

        REQUIRE_EQ(send(bench->old_fd, bench->sent, 1, MSG_MORE), 1);
        has_stalled = stalls(bench->old);
        REQUIRE(ioctl(bench->old_fd, SIOCOUTQNSD, &unsent) == 0);
        REQUIRE(has_stalled || unsent == 0);
    }
}

static bool is_window_closed(int fd)
{
    struct tcp_info info = {0};

    REQUIRE(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0);
    return info.tcpi_snd_wnd == 0 && info.tcpi_unacked == 0 && info.tcpi_probes == 0;
}

static void close_window(bench_t *bench)
{
    uint64_t deadline = ucs_time_now() + 30 * UCS_SEC;

    while (send(bench->old_fd, bench->sent, BACKLOG, 0) > 0 || !is_window_closed(bench->old_fd)) {
        REQUIRE(ucs_time_now() < deadline);
        usleep(100);
    }
    REQUIRE(!stalls(bench->old) && !bench->old->ops->delivered(bench->old));
    drop_arrivals(bench->old_peer);
    while (!stalls(bench->old)) {
        REQUIRE(ucs_time_now() < deadline);
        usleep(1000);
    }
}

CASE(tcp_stall, counts_bytes_that_get_no_answer)
{
    with_connection(lose_bytes);
}

CASE(tcp_stall, counts_unsent_bytes_that_the_peer_has_room_for)
{
    with_connection(hold_bytes);
}

CASE(tcp_stall, counts_a_closed_window_only_once_its_probes_get_no_answer)
{
    with_connection(close_window);
}

static void count_received(uct_conn_t *conn, UCS_UNUSED const void *data, size_t length)
{
    ((bench_t *)conn->owner)->drained += length;
}

static void turn_until_received(bench_t *bench, int peer)
{
    uint64_t deadline = ucs_time_now() + 20 * UCS_SEC;

    bench->drained = 0;
    REQUIRE_EQ(write(peer, "note", 4), 4);
    while (bench->drained < 4) {
        REQUIRE(ucs_time_now() < deadline);
        ucs_loop_turn(&bench->loop);
    }
}

CASE(tcp_aside, is_not_polled_and_is_still_heard)
{
    static const uct_conn_events_t events = {.received = count_received};
    bench_t bench = {0};
    uct_conn_t *conn;
    int peer;
    int fd;

    bench_open(&bench);
    conn = make_conn(&bench, &events, &fd, &peer);
    turn_until_received(&bench, peer);

    uct_conn_set_aside(conn, true);
    turn_until_received(&bench, peer);
    REQUIRE(TAILQ_EMPTY(&bench.loop.pollers));

    uct_conn_set_aside(conn, false);
    turn_until_received(&bench, peer);
    REQUIRE(!TAILQ_EMPTY(&bench.loop.pollers));

    uct_conn_close(conn);
    close(peer);
    bench_close(&bench);
}

#define PIECE   (16 * UCS_KIB)
#define PAYLOAD (8 * PIECE)

static uint8_t landing[PAYLOAD];

static size_t offer_landing(uct_conn_t *conn, void **target)
{
    const bench_t *bench = conn->owner;

    *target = landing + bench->drained;
    return PAYLOAD - bench->drained;
}

static void count_landed(uct_conn_t *conn, size_t length)
{
    ((bench_t *)conn->owner)->drained += length;
}

CASE(tcp_bulk, is_left_to_epoll_until_little_is_to_come)
{
    static const uct_conn_events_t events = {
        .received = count_received, .landing_space = offer_landing, .landed = count_landed};
    uint64_t deadline = ucs_time_now() + 20 * UCS_SEC;
    bench_t bench = {0};
    uct_conn_t *conn;
    int peer;
    int fd;

    random_fill(bench.sent, PIECE);
    bench_open(&bench);
    conn = make_conn(&bench, &events, &fd, &peer);
    for (size_t sent = PIECE; sent < PAYLOAD; sent += PIECE) {
        REQUIRE_EQ(write(peer, bench.sent, PIECE), PIECE);
        while (bench.drained < sent) {
            REQUIRE(ucs_time_now() < deadline);
            ucs_loop_turn(&bench.loop);
        }
        REQUIRE(memcmp(landing + sent - PIECE, bench.sent, PIECE) == 0);
        REQUIRE_EQ(((uct_tcp_conn_t *)conn)->awaits_bulk, PAYLOAD - sent >= 64 * UCS_KIB);
    }

    uct_conn_close(conn);
    close(peer);
    bench_close(&bench);
}
