/* What the kernel says of a worker's devices, passed on to the peers that it concerns. */
#ifndef UCP_OUTAGES_H
#define UCP_OUTAGES_H

#include <ucp/core/types.h>

#include <uct/base/link_watch.h>

typedef struct ucp_outages {
    uct_link_watch_t links;
    ucs_timer_t timer; /* runs while some device has changed */
} ucp_outages_t;

/** Starts to watch the network interfaces, if the worker could fail over from one. */
void ucp_outages_watch(ucp_worker_t *worker);

/** The host's `device_changed`. */
void ucp_outages_note(uct_host_t *host, const uct_device_t *device, const char *outage);

void ucp_outages_stop(ucp_worker_t *worker);

#endif
