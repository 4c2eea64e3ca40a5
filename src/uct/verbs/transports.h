/* The RDMA lanes. uct_verbs_query() lists the devices of all three. */
#ifndef UCT_VERBS_TRANSPORTS_H
#define UCT_VERBS_TRANSPORTS_H

#include <uct/api/transport.h>

extern const uct_transport_t uct_verbs_rc_transport;
extern const uct_transport_t uct_verbs_rc_nosrq_transport;
extern const uct_transport_t uct_verbs_ud_transport;

#endif
