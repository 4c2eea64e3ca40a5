/* getifaddrs() needs netlink, which a service's sandbox often refuses. This does without. */
#ifndef UCT_TCP_INTERFACES_H
#define UCT_TCP_INTERFACES_H

#include <ifaddrs.h>
#include <stdbool.h>

/**
 * Lists the interfaces that have an IP address, in getifaddrs()' form: an entry for each interface
 * comes before those of its addresses. Returns false, with errno set, if it finds none.
 */
bool uct_tcp_list_without_netlink(struct ifaddrs **list);

void uct_tcp_free_list(struct ifaddrs *list);

#endif
