/*
 * Hears from the kernel when a network interface loses or regains its link, its carrier or an
 * address, and tells the host of each device on it. It runs on the worker's loop.
 */
#ifndef UCT_LINK_WATCH_H
#define UCT_LINK_WATCH_H

#include <uct/api/transport.h>

typedef struct uct_link_watch {
    uct_host_t *host;
    uct_device_list_t *devices;
    struct uct_link *links; /* one for each device; NULL while stopped */
    ucs_watch_t socket;
    ucs_timer_t look;
} uct_link_watch_t;

/**
 * Starts a zeroed or stopped watch, and does nothing to a started one. Devices that are out of
 * order already are reported from the loop, like later changes. @a devices is the worker's own
 * list: an interface that is made again gets its new `interface_index` there.
 *
 * Failure costs only speed, since a dead link also shows as silence.
 */
ucs_status_t uct_link_watch_start(uct_link_watch_t *watch, uct_host_t *host,
                                  uct_device_list_t *devices, ucs_reason_t *why);

/** Does nothing to a watch that is not started. */
void uct_link_watch_stop(uct_link_watch_t *watch);

#endif
