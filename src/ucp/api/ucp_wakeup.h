/*
 * Sleeping until a worker has something for its user. All but ucp_worker_wait_mem() need
 * UCP_FEATURE_WAKEUP.
 *
 *     while (!done()) {
 *         if (ucp_worker_progress(worker) == 0 && ucp_worker_arm(worker) == UCS_OK) {
 *             poll(&descriptor, 1, -1);
 *         }
 *     }
 *
 * A worker has either one thread that sleeps on its descriptor, or any number in ucp_worker_wait().
 * A wakeup does not promise that anything has completed.
 */
#ifndef UCP_API_WAKEUP_H
#define UCP_API_WAKEUP_H

#include <ucp/api/ucp_request.h>

UCS_API_BEGIN

/**
 * The descriptor to poll for reading. It belongs to @a worker: do not read or close it. Fails with
 * UCS_ERR_UNSUPPORTED if the worker reports to an event_fd of the user's.
 */
ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd);

/**
 * Makes the next event wake the descriptor. UCS_ERR_BUSY means that something has happened
 * already: look for it, progress, and arm again.
 */
ucs_status_t ucp_worker_arm(ucp_worker_h worker);

/** Arms and sleeps; returns at once if something has happened already. Runs no callback. */
ucs_status_t ucp_worker_wait(ucp_worker_h worker);

/**
 * Rests within a loop that progresses and watches @a address. Returns when that memory changes or
 * the worker has work, and in any case within about a millisecond.
 */
void ucp_worker_wait_mem(ucp_worker_h worker, void *address);

/**
 * Ends the current sleep, or else prevents the next. Never blocks. Any thread and any signal
 * handler may call it, whatever the thread mode.
 */
ucs_status_t ucp_worker_signal(ucp_worker_h worker);

UCS_API_END

#endif
