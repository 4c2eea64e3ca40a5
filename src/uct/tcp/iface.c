/* Listening and dialling. Each socket is bound to one address, so NET_DEVICES holds strictly. */
#include "internal.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <string.h>

static void tcp_accepted(uct_listener_t *listener, int fd)
{
    uct_host_t *host = listener->iface->host;
    uct_ip_t remote = {0};
    socklen_t length = sizeof(remote);
    ucs_reason_t why;
    uct_conn_t *conn;

    if (getpeername(fd, &remote.any, &length) != 0) {
        ucs_fd_close(fd);
        return;
    }
    conn = uct_tcp_conn_create((uct_tcp_iface_t *)listener->iface, listener->device, fd, &remote,
                               true, &why);
    if (conn == NULL) {
        ucs_info("tcp: dropped a caller: %s", why.text);
        return;
    }
    host->accepted(host, conn);
    ucs_loop_request_check(host->loop); /* its greeting is most likely waiting already */
}

/* Returns a listening socket on @a port, or -1 with errno set. */
static int listen_on_port(uct_device_t *device, uint16_t port)
{
    uct_ip_t address;
    socklen_t length = uct_tcp_address_unpack(&device->address, device, &address);
    int fd = uct_socket_create(address.any.sa_family, SOCK_STREAM, &device->reason);

    if (fd < 0) {
        return -1;
    }
    /* A port from a small range must not sit out the last job's TIME_WAIT. */
    if (port != 0) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    }
    /* A new IPv6 address refuses binding for the second or so that its duplicate check takes. */
    if (address.any.sa_family == AF_INET6) {
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int));
    }

    /* Two processes can both bind a reusable port; only listen() tells who has it. */
    uct_tcp_set_port(&address, port);
    if (bind(fd, &address.any, length) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address.any, &length) != 0) {
        ucs_reason_format(&device->reason, "cannot listen on %s: %m%s", device->address_text,
                          port != 0 ? " (see TCP_PORT_RANGE)" : "");
        ucs_fd_close(fd);
        return -1;
    }
    uct_tcp_address_pack(&address, &device->address);
    return fd;
}

static ucs_status_t tcp_listen(uct_iface_t *base, uct_device_t *device)
{
    const ucs_settings_t *settings = base->host->settings;
    uct_tcp_iface_t *iface = (uct_tcp_iface_t *)base;
    uint16_t port = settings->tcp_port_first;
    char text[UCT_ADDRESS_TEXT_MAX];
    uct_ip_t address;
    uct_listener_t *listener;
    ucs_status_t status;
    int fd;

    if (iface->listener_count == UCT_TCP_DEVICES_MAX) {
        return ucs_reason_set(&device->reason, UCS_ERR_EXCEEDS_LIMIT,
                              "a worker uses only the best %d addresses; choose with NET_DEVICES",
                              UCT_TCP_DEVICES_MAX);
    }
    while ((fd = listen_on_port(device, port)) < 0) {
        if (errno != EADDRINUSE || port >= settings->tcp_port_last) {
            return UCS_ERR_IO_ERROR;
        }
        port++;
    }

    listener = &iface->listeners[iface->listener_count];
    *listener = (uct_listener_t){.iface = base, .device = device, .accepted = tcp_accepted};
    status = uct_listener_start(listener, fd, &device->reason);
    if (status != UCS_OK) {
        return status;
    }
    iface->listener_count++;

    uct_tcp_address_unpack(&device->address, device, &address);
    uct_tcp_address_text(&address, text);
    return ucs_reason_set(&device->reason, UCS_OK, "listening on %s", text);
}

static int bind_to_device(int fd, const uct_device_t *device, uct_proximity_t proximity)
{
    uct_ip_t address;
    socklen_t length = uct_tcp_address_unpack(&device->address, device, &address);

    /*
     * The source address alone does not pick the outgoing link. Kernels before 5.7 refuse this to
     * ordinary users, and the routing table then decides.
     */
    if (device->has_own_link && proximity == UCT_PEER_ELSEWHERE) {
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device->name, (socklen_t)strlen(device->name));
    }
    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    uct_tcp_set_port(&address, 0);
    return bind(fd, &address.any, length);
}

static ucs_status_t tcp_dial(uct_iface_t *iface, const uct_device_t *device,
                             const uct_address_t *remote, uct_proximity_t proximity,
                             uct_conn_t **conn, ucs_reason_t *why)
{
    uct_ip_t to;
    socklen_t length = uct_tcp_address_unpack(remote, device, &to);
    int fd = uct_socket_create(to.any.sa_family, SOCK_STREAM, why);

    if (fd < 0) {
        return UCS_ERR_IO_ERROR;
    }
    if (bind_to_device(fd, device, proximity) != 0) {
        ucs_fd_close(fd);
        /* An IPv6 address becomes available when its duplicate check ends. */
        return ucs_reason_set(why, errno == EADDRNOTAVAIL ? UCS_ERR_NO_RESOURCE : UCS_ERR_IO_ERROR,
                              "cannot bind to %s: %m", device->address_text);
    }
    if (connect(fd, &to.any, length) != 0 && errno != EINPROGRESS) {
        ucs_fd_close(fd);
        return ucs_reason_set(why, UCS_ERR_UNREACHABLE, "cannot connect: %m");
    }

    *conn = uct_tcp_conn_create((uct_tcp_iface_t *)iface, device, fd, &to, false, why);
    return *conn != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static void tcp_init(uct_iface_t *iface)
{
    uct_tcp_polling_init((uct_tcp_iface_t *)iface);
}

static void tcp_cleanup(uct_iface_t *base)
{
    uct_tcp_iface_t *iface = (uct_tcp_iface_t *)base;

    for (unsigned i = 0; i < iface->listener_count; i++) {
        uct_listener_stop(&iface->listeners[i]);
    }
    ucs_poller_stop(base->host->loop, &iface->poller);
}

const uct_transport_t uct_tcp_transport = {
    .lane = UCS_LANE_TCP,
    .iface_size = sizeof(uct_tcp_iface_t),
    .can_be_sideline = true,
    .query = uct_tcp_query,
    .init = tcp_init,
    .cleanup = tcp_cleanup,
    .listen = tcp_listen,
    .route = uct_tcp_route,
    .dial = tcp_dial,
};
