/* IP addresses, and what a pair of them promises. TCP, RoCE and iWARP share this. */
#ifndef UCT_IP_H
#define UCT_IP_H

#include <uct/api/transport.h>

#include <ifaddrs.h>
#include <netinet/in.h>

typedef union uct_ip {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} uct_ip_t;

static inline bool uct_ip_is_v4(const uct_ip_t *ip)
{
    return ip->any.sa_family == AF_INET;
}

static inline const uint8_t *uct_ip_bytes(const uct_ip_t *ip)
{
    return uct_ip_is_v4(ip) ? (const uint8_t *)&ip->v4.sin_addr : ip->v6.sin6_addr.s6_addr;
}

static inline size_t uct_ip_size(const uct_ip_t *ip)
{
    return uct_ip_is_v4(ip) ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

/** Of the whole socket address. */
static inline socklen_t uct_ip_length(const uct_ip_t *ip)
{
    return uct_ip_is_v4(ip) ? sizeof(ip->v4) : sizeof(ip->v6);
}

bool uct_ip_is_loopback(const uct_ip_t *ip);
bool uct_ip_is_link_local(const uct_ip_t *ip);

/** Ignores ports and scopes. */
bool uct_ip_equal(const uct_ip_t *a, const uct_ip_t *b);

/** Whether an entry from getifaddrs() holds an IP address. */
bool uct_ip_is_in_entry(const struct ifaddrs *entry);

/** Copies that address, and returns the length of its subnet's prefix. */
unsigned uct_ip_of_entry(const struct ifaddrs *entry, uct_ip_t *ip);

/** The length of the interface's name in @a label: an IPv4 alias, such as eth0:1, is eth0's. */
size_t uct_ip_interface_length(const char *label);
bool uct_ip_label_is_of(const char *label, const char *interface);

/** Whether the two are of one family and scope. */
bool uct_ip_are_related(const uct_ip_t *a, const uct_ip_t *b);

/** Judges a related pair. It may ask the kernel for a route, but sends nothing. */
uct_route_t uct_ip_route(const uct_ip_t *from, unsigned prefix_length, const uct_ip_t *to,
                         uct_proximity_t proximity, ucs_reason_t *why);

#endif
