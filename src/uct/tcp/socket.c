/* Sockets at addresses that the user names. */
#include "internal.h"

#include <uct/api/socket.h>

#include <ucs/sys/fd.h>

#include <errno.h>
#include <string.h>

const uct_transport_t *const uct_socket_transport = &uct_tcp_transport;

/* For a local address that the worker has no device for. */
static const uct_device_t unlisted_device = {.transport = &uct_tcp_transport, .name = "socket"};

ucs_status_t uct_socket_parse(const ucs_sock_addr_t *given, uct_ip_t *address, ucs_reason_t *why)
{
    memset(address, 0, sizeof(*address));
    if (given->addr == NULL || given->addrlen < sizeof(sa_family_t)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "the socket address is empty");
    }
    address->any.sa_family = given->addr->sa_family;
    if (address->any.sa_family != AF_INET && address->any.sa_family != AF_INET6) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "the socket address is of family %d, and not IPv4 or IPv6",
                              address->any.sa_family);
    }
    if (given->addrlen < uct_ip_length(address)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "the socket address has %u bytes, and its family needs %u",
                              given->addrlen, uct_ip_length(address));
    }
    memcpy(address, given->addr, uct_ip_length(address));
    return UCS_OK;
}

void uct_socket_text(const uct_ip_t *address, char text[UCT_ADDRESS_TEXT_MAX])
{
    uct_tcp_address_text(address, text);
}

void uct_socket_export(const uct_ip_t *address, struct sockaddr_storage *to)
{
    memset(to, 0, sizeof(*to));
    memcpy(to, address, uct_ip_length(address));
}

static ucs_status_t explain_bind_failure(const uct_ip_t *address, ucs_reason_t *why)
{
    ucs_status_t status = errno == EADDRINUSE      ? UCS_ERR_BUSY
                          : errno == EADDRNOTAVAIL ? UCS_ERR_INVALID_ADDR
                                                   : UCS_ERR_IO_ERROR;
    char text[UCT_ADDRESS_TEXT_MAX];
    int error = errno;

    uct_socket_text(address, text);
    errno = error;
    return ucs_reason_set(why, status, "cannot bind to %s: %m", text);
}

/* A fixed port must not sit out the TIME_WAIT of its last connections. */
static int bind_reusing(int fd, const uct_ip_t *address)
{
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return bind(fd, &address->any, uct_ip_length(address));
}

ucs_status_t uct_socket_listen(uct_ip_t *address, int *fd, ucs_reason_t *why)
{
    socklen_t length = sizeof(*address);

    *fd = uct_socket_create(address->any.sa_family, SOCK_STREAM, why);
    if (*fd < 0) {
        return UCS_ERR_IO_ERROR;
    }
    if (bind_reusing(*fd, address) != 0 || listen(*fd, SOMAXCONN) != 0 ||
        getsockname(*fd, &address->any, &length) != 0) {
        ucs_fd_close(*fd);
        return explain_bind_failure(address, why);
    }
    return UCS_OK;
}

ucs_status_t uct_socket_connect(const uct_ip_t *to, const uct_ip_t *from, int *fd,
                                ucs_reason_t *why)
{
    *fd = uct_socket_create(to->any.sa_family, SOCK_STREAM, why);
    if (*fd < 0) {
        return UCS_ERR_IO_ERROR;
    }
    if (from != NULL && bind_reusing(*fd, from) != 0) {
        ucs_fd_close(*fd);
        return explain_bind_failure(from, why);
    }
    if (connect(*fd, &to->any, uct_ip_length(to)) != 0 && errno != EINPROGRESS) {
        ucs_fd_close(*fd);
        return ucs_reason_set(why,
                              errno == ECONNREFUSED ? UCS_ERR_NOT_CONNECTED : UCS_ERR_UNREACHABLE,
                              "cannot connect: %m");
    }
    return UCS_OK;
}

static bool unmap(uct_ip_t *address)
{
    if (!uct_ip_is_v4(address) && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port};

        memcpy(&v4.sin_addr, &address->v6.sin6_addr.s6_addr32[3], sizeof(v4.sin_addr));
        address->v4 = v4;
    }
    return true;
}

bool uct_socket_local_address(int fd, uct_ip_t *address)
{
    memset(address, 0, sizeof(*address));
    return getsockname(fd, &address->any, &(socklen_t){sizeof(*address)}) == 0 && unmap(address);
}

bool uct_socket_remote_address(int fd, uct_ip_t *address)
{
    memset(address, 0, sizeof(*address));
    return getpeername(fd, &address->any, &(socklen_t){sizeof(*address)}) == 0 && unmap(address);
}

/* Loopback answers at a whole range of addresses, and lists one. */
static bool has_address(const uct_device_t *device, const uct_ip_t *address)
{
    uct_ip_t own;

    if (device->transport != &uct_tcp_transport ||
        uct_tcp_address_unpack(&device->address, device, &own) == 0 ||
        !uct_ip_are_related(&own, address)) {
        return false;
    }
    return uct_ip_is_loopback(&own) ||
           (uct_ip_equal(&own, address) &&
            (uct_ip_is_v4(&own) || own.v6.sin6_scope_id == address->v6.sin6_scope_id));
}

static const uct_device_t *device_of(int fd, const uct_device_list_t *list)
{
    uct_ip_t local;

    if (uct_socket_local_address(fd, &local)) {
        for (size_t i = 0; i < list->count; i++) {
            if (has_address(&list->devices[i], &local)) {
                return &list->devices[i];
            }
        }
    }
    return &unlisted_device;
}

uct_conn_t *uct_socket_adopt(uct_iface_t *iface, const uct_device_list_t *devices, int fd,
                             const uct_ip_t *remote, bool connected, ucs_reason_t *why)
{
    return uct_tcp_conn_create((uct_tcp_iface_t *)iface, device_of(fd, devices), fd, remote,
                               connected, why);
}
