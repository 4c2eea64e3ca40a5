#include "ip.h"

#include "listener.h"

#include <ucs/sys/fd.h>

#include <string.h>

bool uct_ip_is_loopback(const uct_ip_t *ip)
{
    return uct_ip_is_v4(ip) ? uct_ip_bytes(ip)[0] == IN_LOOPBACKNET
                            : IN6_IS_ADDR_LOOPBACK(&ip->v6.sin6_addr);
}

bool uct_ip_is_link_local(const uct_ip_t *ip)
{
    return uct_ip_is_v4(ip) ? uct_ip_bytes(ip)[0] == 169 && uct_ip_bytes(ip)[1] == 254
                            : IN6_IS_ADDR_LINKLOCAL(&ip->v6.sin6_addr);
}

static bool share_prefix(const uct_ip_t *a, const uct_ip_t *b, size_t bits)
{
    const uint8_t *left = uct_ip_bytes(a);
    const uint8_t *right = uct_ip_bytes(b);
    size_t bytes = bits / 8;

    return memcmp(left, right, bytes) == 0 &&
           (bits % 8 == 0 || (left[bytes] ^ right[bytes]) >> (8 - bits % 8) == 0);
}

bool uct_ip_equal(const uct_ip_t *a, const uct_ip_t *b)
{
    return a->any.sa_family == b->any.sa_family && share_prefix(a, b, 8 * uct_ip_size(a));
}

bool uct_ip_is_in_entry(const struct ifaddrs *entry)
{
    return entry->ifa_addr != NULL &&
           (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6);
}

static void copy_sockaddr(const struct sockaddr *from, sa_family_t family, uct_ip_t *to)
{
    memset(to, 0, sizeof(*to));
    memcpy(to, from, family == AF_INET ? sizeof(to->v4) : sizeof(to->v6));
    to->any.sa_family = family;
}

unsigned uct_ip_of_entry(const struct ifaddrs *entry, uct_ip_t *ip)
{
    uct_ip_t netmask;
    unsigned bits = 0;

    copy_sockaddr(entry->ifa_addr, entry->ifa_addr->sa_family, ip);
    if (entry->ifa_netmask == NULL) {
        return 0;
    }
    copy_sockaddr(entry->ifa_netmask, entry->ifa_addr->sa_family, &netmask);
    for (size_t i = 0; i < uct_ip_size(&netmask); i++) {
        bits += (unsigned)__builtin_popcount(uct_ip_bytes(&netmask)[i]);
    }
    return bits;
}

size_t uct_ip_interface_length(const char *label)
{
    return strcspn(label, ":");
}

bool uct_ip_label_is_of(const char *label, const char *interface)
{
    size_t length = uct_ip_interface_length(label);

    return strlen(interface) == length && memcmp(label, interface, length) == 0;
}

bool uct_ip_are_related(const uct_ip_t *a, const uct_ip_t *b)
{
    return a->any.sa_family == b->any.sa_family && uct_ip_is_loopback(a) == uct_ip_is_loopback(b) &&
           (uct_ip_is_v4(a) || uct_ip_is_link_local(a) == uct_ip_is_link_local(b));
}

/* Connecting a datagram socket sends nothing, and reveals the source that routing would pick. */
static bool kernel_routes_from(const uct_ip_t *local, const uct_ip_t *remote)
{
    socklen_t length = uct_ip_length(remote);
    uct_ip_t source = {0};
    ucs_reason_t ignored;
    int fd = uct_socket_create(remote->any.sa_family, SOCK_DGRAM, &ignored);
    bool routed = fd >= 0 && connect(fd, &remote->any, length) == 0 &&
                  getsockname(fd, &source.any, &length) == 0 && uct_ip_equal(local, &source);

    ucs_fd_close(fd);
    return routed;
}

uct_route_t uct_ip_route(const uct_ip_t *from, unsigned prefix_length, const uct_ip_t *to,
                         uct_proximity_t proximity, ucs_reason_t *why)
{
    /* Loopback, or a container bridge that has the same address on every host. */
    if (uct_ip_is_loopback(to) || uct_ip_equal(from, to)) {
        if (proximity == UCT_PEER_ELSEWHERE) {
            ucs_reason_format(why, "that address leads back here, and the peer is elsewhere");
            return UCT_ROUTE_RULED_OUT;
        }
        return proximity == UCT_PEER_UNKNOWN ? UCT_ROUTE_UNLIKELY : UCT_ROUTE_DIRECT;
    }
    if (share_prefix(from, to, prefix_length)) {
        return UCT_ROUTE_DIRECT;
    }
    return kernel_routes_from(from, to) ? UCT_ROUTE_ROUTED : UCT_ROUTE_UNLIKELY;
}
