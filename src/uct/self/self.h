/* The lane from a worker to itself. */
#ifndef UCT_SELF_H
#define UCT_SELF_H

#include <uct/api/transport.h>

extern const uct_transport_t uct_self_transport;

#endif
