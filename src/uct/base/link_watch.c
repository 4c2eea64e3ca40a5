/*
 * A message from the kernel is only a cue to look at the interfaces as they are now. So lost,
 * late and forged messages all come to the same.
 */
#include "link_watch.h"

#include "ip.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

#include <arpa/inet.h>
#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define READS_PER_EVENT 64
#define RETRY_DELAY     UCS_SEC

static const char is_gone[] = "its interface is gone";
static const char is_down[] = "its interface is down";
static const char has_no_carrier[] = "its link has no carrier";
static const char has_no_address[] = "its interface has lost the address";

/* What is known of one device's interface. */
struct uct_link {
    char name[IF_NAMESIZE];
    uct_ip_t address;
    bool needs_address; /* a RoCE port may have a GID that no IP address stands behind */
    const char *outage; /* as last reported */
};

static bool is_watched(const uct_device_t *device)
{
    return device->interface_index != 0 && (device->usable || device->setup_only);
}

/* Any socket answers for its own network namespace. */
static bool ask(const uct_link_watch_t *watch, unsigned long question, struct ifreq *request)
{
    return ioctl(watch->socket.fd, question, request) == 0;
}

/* Follows a renamed interface by its index, and one that was made again by its name. */
static bool find_interface(const uct_link_watch_t *watch, struct uct_link *link, unsigned *index)
{
    struct ifreq request = {.ifr_ifindex = (int)*index};

    if (ask(watch, SIOCGIFNAME, &request)) {
        memcpy(link->name, request.ifr_name, sizeof(link->name));
        return true;
    }
    memcpy(request.ifr_name, link->name, sizeof(link->name));
    if (!ask(watch, SIOCGIFINDEX, &request)) {
        return false;
    }
    *index = (unsigned)request.ifr_ifindex;
    return true;
}

static const char *judge(struct uct_link *link, const struct ifaddrs *entries)
{
    const struct ifaddrs *found = NULL;
    bool has_address = false;
    uct_ip_t address;

    for (const struct ifaddrs *entry = entries; entry != NULL; entry = entry->ifa_next) {
        if (!uct_ip_label_is_of(entry->ifa_name, link->name)) {
            continue;
        }
        found = entry;
        if (uct_ip_is_in_entry(entry)) {
            uct_ip_of_entry(entry, &address);
            has_address |= uct_ip_equal(&address, &link->address);
        }
    }
    link->needs_address |= has_address;

    if (found == NULL) {
        return is_gone;
    }
    if (!(found->ifa_flags & IFF_UP)) {
        return is_down;
    }
    if (!(found->ifa_flags & IFF_RUNNING)) {
        return has_no_carrier;
    }
    return link->needs_address && !has_address ? has_no_address : NULL;
}

static void report(uct_link_watch_t *watch, size_t i, const char *outage)
{
    if (watch->links[i].outage != outage) {
        watch->links[i].outage = outage;
        watch->host->device_changed(watch->host, &watch->devices->devices[i], outage);
    }
}

static void look(ucs_timer_t *timer)
{
    uct_link_watch_t *watch = ucs_container_of(timer, uct_link_watch_t, look);
    struct ifaddrs *entries;

    if (getifaddrs(&entries) != 0) {
        ucs_info("cannot list the interfaces: %m");
        ucs_timer_start(watch->host->loop, timer, RETRY_DELAY);
        return;
    }
    for (size_t i = 0; i < watch->devices->count; i++) {
        uct_device_t *device = &watch->devices->devices[i];
        unsigned old_index = device->interface_index;
        bool exists;

        if (!is_watched(device)) {
            continue;
        }
        exists = find_interface(watch, &watch->links[i], &device->interface_index);
        if (!exists || device->interface_index != old_index) {
            report(watch, i, is_gone);
        }
        if (exists) {
            report(watch, i, judge(&watch->links[i], entries));
        }
    }
    freeifaddrs(entries);
}

/* A host of containers has many interfaces that come and go, and a look lists them all. */
static bool concerns_us(const uct_link_watch_t *watch, const struct nlmsghdr *message)
{
    bool is_link = message->nlmsg_type == RTM_NEWLINK || message->nlmsg_type == RTM_DELLINK;
    unsigned index = is_link ? (unsigned)((const struct ifinfomsg *)NLMSG_DATA(message))->ifi_index
                             : ((const struct ifaddrmsg *)NLMSG_DATA(message))->ifa_index;

    for (size_t i = 0; i < watch->devices->count; i++) {
        const uct_device_t *device = &watch->devices->devices[i];

        if (is_watched(device) &&
            (device->interface_index == index || (is_link && watch->links[i].outage == is_gone))) {
            return true;
        }
    }
    return false;
}

/* Each notification is a datagram of its own, and only its head is read. */
static void socket_ready(ucs_watch_t *socket, UCS_UNUSED uint32_t events)
{
    uct_link_watch_t *watch = ucs_container_of(socket, uct_link_watch_t, socket);
    bool is_stale = false;

    for (unsigned i = 0; i < READS_PER_EVENT; i++) {
        struct {
            struct nlmsghdr header;
            struct ifinfomsg body; /* longer than an ifaddrmsg */
        } head = {0};

        if (recv(socket->fd, &head, sizeof(head), 0) >= 0) {
            is_stale = is_stale || concerns_us(watch, &head.header);
        } else if (errno == ENOBUFS) {
            is_stale = true;
        } else {
            break;
        }
    }
    if (is_stale) {
        ucs_timer_stop(watch->host->loop, &watch->look);
        look(&watch->look);
    }
}

/* The name comes from a TCP device, in case the interface is gone by the first look. */
static void describe(struct uct_link *link, const uct_device_t *device,
                     const uct_device_list_t *list)
{
    if (inet_pton(AF_INET, device->address_text, &link->address.v4.sin_addr) == 1) {
        link->address.any.sa_family = AF_INET;
    } else if (inet_pton(AF_INET6, device->address_text, &link->address.v6.sin6_addr) == 1) {
        link->address.any.sa_family = AF_INET6;
    }
    link->needs_address = device->transport->lane == UCS_LANE_TCP;

    for (size_t i = 0; i < list->count; i++) {
        const uct_device_t *other = &list->devices[i];

        if (other->transport->lane == UCS_LANE_TCP &&
            other->interface_index == device->interface_index) {
            snprintf(link->name, sizeof(link->name), "%.*s", IF_NAMESIZE - 1, other->name);
        }
    }
}

static int subscribe(ucs_reason_t *why)
{
    struct sockaddr_nl groups = {
        .nl_family = AF_NETLINK,
        .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
    };
    int fd = ucs_fd_own(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));

    if (fd < 0 || bind(fd, (struct sockaddr *)&groups, sizeof(groups)) != 0) {
        ucs_reason_format(why, "cannot open a netlink socket: %m%s", ucs_fd_limit_hint(errno));
        ucs_fd_close(fd);
        return -1;
    }
    return fd;
}

ucs_status_t uct_link_watch_start(uct_link_watch_t *watch, uct_host_t *host,
                                  uct_device_list_t *devices, ucs_reason_t *why)
{
    struct uct_link *links;
    ucs_status_t status;

    if (watch->links != NULL) {
        return UCS_OK;
    }
    links = calloc(devices->count, sizeof(*links));
    if (links == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    *watch = (uct_link_watch_t){
        .host = host,
        .devices = devices,
        .socket = {.fd = subscribe(why), .ready = socket_ready},
        .look = {.expired = look},
    };
    status = watch->socket.fd < 0 ? UCS_ERR_IO_ERROR
                                  : ucs_loop_watch(host->loop, &watch->socket, EPOLLIN, why);
    if (status != UCS_OK) {
        ucs_fd_close(watch->socket.fd);
        free(links);
        return status;
    }

    for (size_t i = 0; i < devices->count; i++) {
        describe(&links[i], &devices->devices[i], devices);
    }
    watch->links = links;
    ucs_timer_start(host->loop, &watch->look, 0);
    return UCS_OK;
}

void uct_link_watch_stop(uct_link_watch_t *watch)
{
    if (watch->links == NULL) {
        return;
    }
    ucs_timer_stop(watch->host->loop, &watch->look);
    ucs_loop_unwatch(watch->host->loop, &watch->socket);
    ucs_fd_close(watch->socket.fd);
    free(watch->links);
    watch->links = NULL;
}
