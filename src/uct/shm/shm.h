/* The shared-memory lane: a memfd per pair of workers, passed over a Unix socket. */
#ifndef UCT_SHM_H
#define UCT_SHM_H

#include <uct/api/transport.h>

extern const uct_transport_t uct_shm_transport;

#endif
