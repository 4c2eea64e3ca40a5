/* Telling what each peer's lanes have carried. */
#ifndef UCP_REPORT_H
#define UCP_REPORT_H

#include "types.h"

/** For a peer that is about to end, and still has its lane. */
void ucp_report_peer(ucp_peer_t *peer);

/** For a worker that is alive when the process exits. Its peers may yet end. */
void ucp_report_at_exit(ucp_worker_t *worker);

#endif
