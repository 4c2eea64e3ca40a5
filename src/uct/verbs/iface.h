/* What the three RDMA lanes share in one worker. */
#ifndef UCT_VERBS_IFACE_H
#define UCT_VERBS_IFACE_H

#include "address.h"

#include <ucs/datastruct/buffers.h>

typedef struct uct_verbs_station uct_verbs_station_t;
typedef struct uct_verbs_conn uct_verbs_conn_t;

/* A device that the worker listens on. */
typedef struct uct_verbs_door {
    struct uct_verbs_door *next;
    const uct_device_t *device;
    uct_verbs_station_t *station;
    struct rdma_cm_id *listener; /* if it has one of its own */
    uct_verbs_source_t source;   /* the device's, with the index that its GID has now... */
    bool has_lost_gid;           /* ...unless it has none */
    const char *outage;          /* as the worker was last told */
} uct_verbs_door_t;

typedef struct uct_verbs_iface {
    uct_iface_t iface;
    uint32_t cookie;
    uct_verbs_station_t *stations;
    uct_verbs_door_t *doors;
    uct_verbs_conn_t *callers; /* by call: those that a peer dialled */
    unsigned unowned_count;    /* those among them that have yet to send a byte */
    bool is_ending;
    bool is_impatient; /* it has waited long enough for its goodbyes */
    size_t ring_bytes;
    ucs_buffers_t buffers;
    ucs_watch_t mailbox; /* an eventfd: there is an event from another thread */

    struct rdma_event_channel *cm; /* NULL if rdma_cm does not work, and `no_cm` says why */
    ucs_watch_t cm_watch;
    struct rdma_cm_id *wildcard_listeners[2]; /* IPv4, IPv6 */
    ucs_reason_t no_cm;
} uct_verbs_iface_t;

/* transports.c */

const uct_verbs_door_t *uct_verbs_door_of(const uct_verbs_iface_t *iface,
                                          const uct_device_t *device);

/** The door that a caller means by @a address, or NULL. It must be able to talk to @a from. */
const uct_verbs_door_t *uct_verbs_door_at(const uct_verbs_iface_t *iface,
                                          const uct_verbs_address_t *address,
                                          const uct_verbs_address_t *from);

/* events.c */

/**
 * Makes the station a tenant of its adapter, and has the worker read the adapter's events unless
 * another of its stations does.
 */
ucs_status_t uct_verbs_events_open(uct_verbs_station_t *station, ucs_reason_t *why);
void uct_verbs_events_close(uct_verbs_station_t *station);

/** Takes the events without the worker's loop. */
void uct_verbs_events_poll(uct_verbs_iface_t *iface);

/** Only once the worker's queue pairs are gone. */
void uct_verbs_mailbox_close(uct_verbs_iface_t *iface);

#endif
