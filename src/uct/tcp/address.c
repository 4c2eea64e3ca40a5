/* IP addresses, and what a pair of them promises. */
#include "internal.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define PORT_SIZE sizeof(in_port_t)

static in_port_t raw_port(const uct_ip_t *address)
{
    return uct_ip_is_v4(address) ? address->v4.sin_port : address->v6.sin6_port;
}

void uct_tcp_set_port(uct_ip_t *address, uint16_t port)
{
    *(uct_ip_is_v4(address) ? &address->v4.sin_port : &address->v6.sin6_port) = htons(port);
}

void uct_tcp_address_pack(const uct_ip_t *from, uct_address_t *address)
{
    in_port_t port = raw_port(from);

    memcpy(address->bytes, &port, PORT_SIZE);
    memcpy(address->bytes + PORT_SIZE, uct_ip_bytes(from), uct_ip_size(from));
    address->length = (uint8_t)(PORT_SIZE + uct_ip_size(from));
}

socklen_t uct_tcp_address_unpack(const uct_address_t *address, const uct_device_t *device,
                                 uct_ip_t *to)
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
        to->v6.sin6_scope_id = uct_ip_is_link_local(to) ? device->interface_index : 0;
        return sizeof(to->v6);
    }
    return 0;
}

void uct_tcp_address_text(const uct_ip_t *address, char text[UCT_ADDRESS_TEXT_MAX])
{
    char ip[INET6_ADDRSTRLEN] = "";

    inet_ntop(address->any.sa_family, uct_ip_bytes(address), ip, sizeof(ip));
    if (raw_port(address) == 0) {
        snprintf(text, UCT_ADDRESS_TEXT_MAX, "%s", ip);
    } else {
        snprintf(text, UCT_ADDRESS_TEXT_MAX, uct_ip_is_v4(address) ? "%s:%u" : "[%s]:%u", ip,
                 ntohs(raw_port(address)));
    }
}

uct_route_t uct_tcp_route(const uct_device_t *device, const uct_address_t *remote,
                          uct_proximity_t proximity, char remote_text[UCT_ADDRESS_TEXT_MAX],
                          ucs_reason_t *why)
{
    uct_ip_t from;
    uct_ip_t to;

    if (uct_tcp_address_unpack(remote, device, &to) == 0 ||
        uct_tcp_address_unpack(&device->address, device, &from) == 0 ||
        !uct_ip_are_related(&from, &to)) {
        return UCT_ROUTE_UNRELATED;
    }
    uct_tcp_address_text(&to, remote_text);
    return uct_ip_route(&from, device->prefix_length, &to, proximity, why);
}
