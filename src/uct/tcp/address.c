/* IP addresses, and what a pair of them promises. */
#include "internal.h"

#include <ucs/sys/fd.h>

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define PORT_SIZE sizeof(in_port_t)

static bool is_v4(const uct_tcp_sockaddr_t *address)
{
    return address->any.sa_family == AF_INET;
}

static const uint8_t *ip_bytes(const uct_tcp_sockaddr_t *address)
{
    return is_v4(address) ? (const uint8_t *)&address->v4.sin_addr : address->v6.sin6_addr.s6_addr;
}

static size_t ip_size(const uct_tcp_sockaddr_t *address)
{
    return is_v4(address) ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static in_port_t raw_port(const uct_tcp_sockaddr_t *address)
{
    return is_v4(address) ? address->v4.sin_port : address->v6.sin6_port;
}

void uct_tcp_set_port(uct_tcp_sockaddr_t *address, uint16_t port)
{
    *(is_v4(address) ? &address->v4.sin_port : &address->v6.sin6_port) = htons(port);
}

bool uct_tcp_is_loopback(const uct_tcp_sockaddr_t *address)
{
    return is_v4(address) ? ip_bytes(address)[0] == IN_LOOPBACKNET
                          : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool uct_tcp_is_link_local(const uct_tcp_sockaddr_t *address)
{
    return is_v4(address) ? ip_bytes(address)[0] == 169 && ip_bytes(address)[1] == 254
                          : IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

void uct_tcp_address_pack(const uct_tcp_sockaddr_t *from, uct_address_t *address)
{
    in_port_t port = raw_port(from);

    memcpy(address->bytes, &port, PORT_SIZE);
    memcpy(address->bytes + PORT_SIZE, ip_bytes(from), ip_size(from));
    address->length = (uint8_t)(PORT_SIZE + ip_size(from));
}

socklen_t uct_tcp_address_unpack(const uct_address_t *address, const uct_device_t *device,
                                 uct_tcp_sockaddr_t *to)
{
    memset(to, 0, sizeof(*to));
    if (address->length == PORT_SIZE + sizeof(to->v4.sin_addr)) {
        to->v4.sin_family = AF_INET;
        memcpy(&to->v4.sin_port, address->bytes, PORT_SIZE);
        memcpy(&to->v4.sin_addr, address->bytes + PORT_SIZE, sizeof(to->v4.sin_addr));
        return sizeof(to->v4);
    }
    if (address->length == PORT_SIZE + sizeof(to->v6.sin6_addr)) {
        to->v6.sin6_family = AF_INET6;
        memcpy(&to->v6.sin6_port, address->bytes, PORT_SIZE);
        memcpy(&to->v6.sin6_addr, address->bytes + PORT_SIZE, sizeof(to->v6.sin6_addr));
        to->v6.sin6_scope_id = uct_tcp_is_link_local(to) ? device->interface_index : 0;
        return sizeof(to->v6);
    }
    return 0;
}

void uct_tcp_address_text(const uct_tcp_sockaddr_t *address, char text[UCT_ADDRESS_TEXT_MAX])
{
    char ip[INET6_ADDRSTRLEN] = "";

    inet_ntop(address->any.sa_family, ip_bytes(address), ip, sizeof(ip));
    if (raw_port(address) == 0) {
        snprintf(text, UCT_ADDRESS_TEXT_MAX, "%s", ip);
    } else {
        snprintf(text, UCT_ADDRESS_TEXT_MAX, is_v4(address) ? "%s:%u" : "[%s]:%u", ip,
                 ntohs(raw_port(address)));
    }
}

static bool share_prefix(const uct_tcp_sockaddr_t *a, const uct_tcp_sockaddr_t *b, size_t bits)
{
    size_t bytes = bits / 8;

    return memcmp(ip_bytes(a), ip_bytes(b), bytes) == 0 &&
           (bits % 8 == 0 || (ip_bytes(a)[bytes] ^ ip_bytes(b)[bytes]) >> (8 - bits % 8) == 0);
}

static bool same_ip(const uct_tcp_sockaddr_t *a, const uct_tcp_sockaddr_t *b)
{
    return share_prefix(a, b, 8 * ip_size(a));
}

/* Connecting a datagram socket sends nothing, and reveals the source that routing would pick. */
static bool kernel_routes_from(const uct_tcp_sockaddr_t *local, const uct_tcp_sockaddr_t *remote,
                               socklen_t length)
{
    uct_tcp_sockaddr_t source = {0};
    ucs_reason_t ignored;
    int fd = uct_socket_create(remote->any.sa_family, SOCK_DGRAM, &ignored);
    bool routed = fd >= 0 && connect(fd, &remote->any, length) == 0 &&
                  getsockname(fd, &source.any, &length) == 0 && same_ip(local, &source);

    ucs_fd_close(fd);
    return routed;
}

uct_route_t uct_tcp_route(const uct_device_t *device, const uct_address_t *remote,
                          uct_proximity_t proximity, char remote_text[UCT_ADDRESS_TEXT_MAX],
                          ucs_reason_t *why)
{
    uct_tcp_sockaddr_t from;
    uct_tcp_sockaddr_t to;
    socklen_t length = uct_tcp_address_unpack(remote, device, &to);

    if (length != uct_tcp_address_unpack(&device->address, device, &from) ||
        uct_tcp_is_loopback(&from) != uct_tcp_is_loopback(&to) ||
        (!is_v4(&to) && uct_tcp_is_link_local(&from) != uct_tcp_is_link_local(&to))) {
        return UCT_ROUTE_UNRELATED;
    }
    uct_tcp_address_text(&to, remote_text);

    /* Loopback, or a container bridge that has the same address on every host. */
    if (uct_tcp_is_loopback(&to) || same_ip(&from, &to)) {
        if (proximity == UCT_PEER_ELSEWHERE) {
            ucs_reason_format(why, "that address leads back here, and the peer is elsewhere");
            return UCT_ROUTE_RULED_OUT;
        }
        return proximity == UCT_PEER_UNKNOWN ? UCT_ROUTE_UNLIKELY : UCT_ROUTE_DIRECT;
    }
    if (share_prefix(&from, &to, device->prefix_length)) {
        return UCT_ROUTE_DIRECT;
    }
    return kernel_routes_from(&from, &to, length) ? UCT_ROUTE_ROUTED : UCT_ROUTE_UNLIKELY;
}
