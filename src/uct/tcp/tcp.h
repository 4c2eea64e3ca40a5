/* The TCP lane. Every IPv4 and IPv6 address of every interface is a device. */
#ifndef UCT_TCP_H
#define UCT_TCP_H

#include <uct/api/transport.h>

extern const uct_transport_t uct_tcp_transport;

#endif
