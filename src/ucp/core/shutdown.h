/* Ending workers without losing completed sends: on destroy, and when the process exits. */
#ifndef UCP_SHUTDOWN_H
#define UCP_SHUTDOWN_H

#include "types.h"

/** Adds a new worker to those that linger at exit. */
void ucp_register_worker(ucp_worker_t *worker);

/** Destroys the workers that the application left in @a context. */
void ucp_destroy_workers_of(const ucp_context_t *context);

#endif
