/* The subnet of each port, by which the doctor tells the pairs that are meant to meet. */
#include "host.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>

static const uint8_t *bytes_of(const struct sockaddr *address, int family)
{
    return family == AF_INET ? (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr
                             : ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
}

static void note_subnet(doctor_host_t *host, const struct ifaddrs *entry)
{
    int family = entry->ifa_addr->sa_family;
    const uint8_t *bytes = bytes_of(entry->ifa_addr, family);
    const uint8_t *mask = bytes_of(entry->ifa_netmask, family);
    uint8_t masked[sizeof(struct in6_addr)];
    char address[INET6_ADDRSTRLEN] = "";
    char subnet[INET6_ADDRSTRLEN] = "";
    unsigned prefix_length = 0;

    for (size_t i = 0; i < (family == AF_INET ? sizeof(struct in_addr) : sizeof(masked)); i++) {
        masked[i] = bytes[i] & mask[i];
        prefix_length += (unsigned)__builtin_popcount(mask[i]);
    }
    inet_ntop(family, bytes, address, sizeof(address));
    inet_ntop(family, masked, subnet, sizeof(subnet));

    /* Every link has these two. */
    if (strcmp(subnet, "fe80::") == 0 || strcmp(subnet, "169.254.0.0") == 0) {
        return;
    }
    for (doctor_port_t *port = host->ports; port < host->ports + host->port_count; port++) {
        if (strcmp(port->address, address) == 0) {
            snprintf(port->network, sizeof(port->network), "%s/%u", subnet, prefix_length);
        }
    }
}

void doctor_find_networks(doctor_host_t *host)
{
    struct ifaddrs *entries;

    if (getifaddrs(&entries) != 0) {
        return;
    }
    for (const struct ifaddrs *entry = entries; entry != NULL; entry = entry->ifa_next) {
        if (entry->ifa_addr != NULL && entry->ifa_netmask != NULL &&
            (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6)) {
            note_subnet(host, entry);
        }
    }
    freeifaddrs(entries);
}
