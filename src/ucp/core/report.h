/* Telling what each peer's lanes have carried: in the log, or in the report of REPORT. */
#ifndef UCP_REPORT_H
#define UCP_REPORT_H

#include "types.h"

#include <ucs/config/settings.h>

/** If @a settings ask for the report, the process will warn at exit unless it has had traffic. */
void ucp_report_begin(const ucs_settings_t *settings);

/** For a peer that is about to end, and still has its lane. */
void ucp_report_peer(ucp_peer_t *peer);

/** For a worker that is alive when the process exits. Its peers may yet end. */
void ucp_report_at_exit(ucp_worker_t *worker);

/** For one that is in use then: nobody can say that nothing went through. */
void ucp_report_worker_skipped(void);

#endif
