#include "interfaces.h"

#include <uct/base/ip.h>

#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

typedef struct entry {
    struct ifaddrs listed;
    char name[IF_NAMESIZE];
    uct_ip_t address;
    uct_ip_t netmask;
} entry_t;

typedef struct listing {
    struct ifaddrs *first;
    struct ifaddrs **end;
    int fd; /* of either IP family */
} listing_t;

static entry_t *append(listing_t *listing, const char *name, size_t length)
{
    entry_t *entry = calloc(1, sizeof(*entry));
    struct ifreq request = {0};

    if (entry == NULL) {
        return NULL;
    }
    snprintf(entry->name, sizeof(entry->name), "%.*s", (int)length, name);
    memcpy(request.ifr_name, entry->name, sizeof(entry->name));
    entry->listed.ifa_name = entry->name;
    if (ioctl(listing->fd, SIOCGIFFLAGS, &request) == 0) {
        entry->listed.ifa_flags = (unsigned short)request.ifr_flags;
    }
    *listing->end = &entry->listed;
    listing->end = &entry->listed.ifa_next;
    return entry;
}

static bool add_address(listing_t *listing, const char *name, const uct_ip_t *address,
                        const uct_ip_t *netmask)
{
    const struct ifaddrs *known = listing->first;
    size_t length = uct_ip_interface_length(name);
    entry_t *entry;

    while (known != NULL && !uct_ip_label_is_of(name, known->ifa_name)) {
        known = known->ifa_next;
    }
    if ((known == NULL && append(listing, name, length) == NULL) ||
        (entry = append(listing, name, length)) == NULL) {
        return false;
    }
    entry->address = *address;
    entry->netmask = *netmask;
    entry->listed.ifa_addr = &entry->address.any;
    entry->listed.ifa_netmask = &entry->netmask.any;
    return true;
}

static bool add_ipv4(listing_t *listing)
{
    struct ifconf all = {0};
    bool has_memory;

    /* Without a buffer, the kernel tells the size. */
    if (ioctl(listing->fd, SIOCGIFCONF, &all) != 0 || all.ifc_len == 0) {
        return true;
    }
    all.ifc_req = calloc(1, (size_t)all.ifc_len);
    has_memory = all.ifc_req != NULL;
    if (has_memory && ioctl(listing->fd, SIOCGIFCONF, &all) != 0) {
        all.ifc_len = 0;
    }
    for (size_t i = 0; has_memory && i < (size_t)all.ifc_len / sizeof(struct ifreq); i++) {
        struct ifreq *request = &all.ifc_req[i];
        uct_ip_t address = {.any = request->ifr_addr};

        /* The request still holds the address, which picks among those of one interface. */
        if (ioctl(listing->fd, SIOCGIFNETMASK, request) == 0) {
            has_memory = add_address(listing, request->ifr_name, &address,
                                     &(uct_ip_t){.any = request->ifr_netmask});
        }
    }
    free(all.ifc_req);
    return has_memory;
}

static unsigned hex_byte(const char *digits)
{
    return (unsigned)strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16);
}

static bool add_ipv6(listing_t *listing)
{
    FILE *table = fopen("/proc/thread-self/net/if_inet6", "re");
    bool has_memory = true;
    char digits[33] = "";
    char prefix[3] = "";
    char name[IF_NAMESIZE];

    if (table == NULL) {
        return true;
    }
    while (has_memory && fscanf(table, "%32s %*s %2s %*s %*s %15s", digits, prefix, name) == 3) {
        uct_ip_t address = {.v6.sin6_family = AF_INET6};
        uct_ip_t netmask = address;

        for (size_t i = 0; i < sizeof(struct in6_addr); i++) {
            address.v6.sin6_addr.s6_addr[i] = (uint8_t)hex_byte(&digits[2 * i]);
        }
        for (unsigned bit = 0; bit < ucs_min(hex_byte(prefix), 128); bit++) {
            netmask.v6.sin6_addr.s6_addr[bit / 8] |= 0x80 >> bit % 8;
        }
        has_memory = add_address(listing, name, &address, &netmask);
    }
    fclose(table);
    return has_memory;
}

bool uct_tcp_list_without_netlink(struct ifaddrs **list)
{
    listing_t listing = {.end = &listing.first};
    bool has_memory;

    listing.fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (listing.fd < 0 && (listing.fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0) {
        return false;
    }
    has_memory = add_ipv4(&listing) && add_ipv6(&listing);
    close(listing.fd);
    if (!has_memory || listing.first == NULL) {
        uct_tcp_free_list(listing.first);
        errno = has_memory ? ENODEV : ENOMEM;
        return false;
    }
    *list = listing.first;
    return true;
}

void uct_tcp_free_list(struct ifaddrs *list)
{
    while (list != NULL) {
        struct ifaddrs *next = list->ifa_next;

        free(list);
        list = next;
    }
}
