/* Finding the interfaces and their addresses. */
#include "interfaces.h"
#include "internal.h"

#include <uct/base/devices.h>

#include <ucs/sys/host.h>

#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LOOPBACK_MEGABITS 40000
#define ASSUMED_MEGABITS  1000 /* low, so that a link of unknown speed never beats a known one */

/* Asked through a socket, because sysfs may show another network namespace's interfaces. */
static bool ask_interface(int fd, const char *name, unsigned long question, struct ifreq *request)
{
    snprintf(request->ifr_name, sizeof(request->ifr_name), "%.*s", IF_NAMESIZE - 1, name);
    return ioctl(fd, question, request) == 0;
}

static uint32_t link_megabits(int fd, const char *name)
{
    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
    struct ifreq request = {.ifr_data = (char *)&link};
    bool is_known = ask_interface(fd, name, SIOCETHTOOL, &request);
    /* Not ethtool_cmd_speed(), whose shift overflows for an unknown speed. */
    uint32_t speed = is_known ? (uint32_t)link.speed_hi << 16 | link.speed : 0;

    return speed == 0 || speed == (uint32_t)SPEED_UNKNOWN ? ASSUMED_MEGABITS : speed;
}

static bool is_bridge(int fd, const char *name)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request = {.ifr_data = (char *)&info};

    return ask_interface(fd, name, SIOCETHTOOL, &request) && strcmp(info.driver, "bridge") == 0;
}

static void describe_link(uct_device_t *device, const struct ifaddrs *entry, int fd)
{
    struct ifreq request = {0};
    char node[16];

    if (ask_interface(fd, device->name, SIOCGIFINDEX, &request)) {
        device->interface_index = (unsigned)request.ifr_ifindex;
    }
    if (ask_interface(fd, device->name, SIOCGIFMTU, &request)) {
        device->mtu = (unsigned)request.ifr_mtu;
    }
    device->has_own_link = !(entry->ifa_flags & (IFF_LOOPBACK | IFF_NOARP));

    if (entry->ifa_flags & IFF_LOOPBACK) {
        device->address.megabits = LOOPBACK_MEGABITS;
        uct_device_add_trait(device, "loopback", 0);
        return;
    }
    device->address.megabits = link_megabits(fd, device->name);
    if (is_bridge(fd, device->name)) {
        uct_device_add_trait(device, "bridge", UCT_ADDRESS_LAST_RESORT);
    }
    if (ucs_read_text(node, sizeof(node), "/sys/class/net/%s/device/numa_node", device->name)) {
        device->numa_node = (int)strtol(node, NULL, 10);
    }
}

static void describe_address(uct_device_t *device, const struct ifaddrs *entry)
{
    uct_ip_t address;

    device->prefix_length = uct_ip_of_entry(entry, &address);
    uct_tcp_address_pack(&address, &device->address);
    uct_tcp_address_text(&address, device->address_text);
    uct_device_add_trait(device, address.any.sa_family == AF_INET ? "ipv4" : "ipv6", 0);
    if (uct_ip_is_link_local(&address)) {
        uct_device_add_trait(device, "link_local", UCT_ADDRESS_LAST_RESORT);
    }
}

static void interface_name(const struct ifaddrs *entry, char name[IF_NAMESIZE])
{
    snprintf(name, IF_NAMESIZE, "%.*s", (int)uct_ip_interface_length(entry->ifa_name),
             entry->ifa_name);
}

/* Adds a device per address of the interface @a link, or one unusable device if it has none. */
static ucs_status_t add_interface(uct_device_list_t *list, const struct ifaddrs *link, int fd)
{
    size_t first = list->count;
    char name[IF_NAMESIZE];
    uct_device_t *device;

    for (const struct ifaddrs *entry = link; entry != NULL; entry = entry->ifa_next) {
        interface_name(entry, name);
        if (!uct_ip_is_in_entry(entry) || strcmp(name, link->ifa_name) != 0) {
            continue;
        }
        device = uct_device_add(list, &uct_tcp_transport, name);
        if (device == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
        describe_address(device, entry);
        describe_link(device, entry, fd);
        /* One without a carrier stays: it may come up, and proving it costs little. */
        if (!(entry->ifa_flags & IFF_UP)) {
            device->usable = false;
            ucs_reason_format(&device->reason, "the interface is down");
        }
    }

    if (list->count == first) {
        device = uct_device_add(list, &uct_tcp_transport, link->ifa_name);
        if (device == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
        device->usable = false;
        ucs_reason_format(&device->reason, "the interface has no IP address");
    }
    return UCS_OK;
}

static ucs_status_t add_unlisted(uct_device_list_t *list, int error)
{
    uct_device_t *device = uct_device_add(list, &uct_tcp_transport, "unknown");

    if (device == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    device->usable = false;
    errno = error;
    return ucs_reason_set(&device->reason, UCS_OK, "cannot list the interfaces: %m");
}

ucs_status_t uct_tcp_query(uct_device_list_t *list)
{
    ucs_status_t status = UCS_OK;
    struct ifaddrs *entries;
    bool has_netlink = getifaddrs(&entries) == 0;
    int fd;

    if (!has_netlink && !uct_tcp_list_without_netlink(&entries)) {
        return add_unlisted(list, errno);
    }

    /* Any socket serves for the questions, but a sandbox may refuse any family. */
    fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    }

    /* The list has one entry per interface, and then one per address. */
    for (const struct ifaddrs *entry = entries; entry != NULL && status == UCS_OK;
         entry = entry->ifa_next) {
        if (!uct_ip_is_in_entry(entry)) {
            status = add_interface(list, entry, fd);
        }
    }

    if (fd >= 0) {
        close(fd);
    }
    (has_netlink ? freeifaddrs : uct_tcp_free_list)(entries);
    return status;
}
