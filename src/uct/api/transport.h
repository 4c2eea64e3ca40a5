/* A transport: finds devices, listens on them, and dials. One folder implements each. */
#ifndef UCT_TRANSPORT_H
#define UCT_TRANSPORT_H

#include "conn.h"

#include <ucs/async/loop.h>
#include <ucs/config/settings.h>

#define UCT_ADDRESS_BYTES_MAX 40
#define UCT_DEVICE_NAME_MAX   32

typedef struct uct_transport uct_transport_t;

enum {
    UCT_ADDRESS_LAST_RESORT = 1 << 0, /* a bridge or link-local address: rank it last */
    UCT_ADDRESS_HOST_ONLY = 1 << 1,   /* memory, not a network */
    UCT_ADDRESS_SETUP_ONLY = 1 << 2   /* TLS excludes it, so it only helps other lanes connect */
};

/* One way to reach a worker. A peer's is untrusted: check its length. */
typedef struct uct_address {
    uint8_t lane; /* a ucs_lane_t */
    uint8_t flags;
    uint8_t length;
    uint32_t megabits; /* per second */
    uint8_t bytes[UCT_ADDRESS_BYTES_MAX];
} uct_address_t;

/* One thing that was found out about a device. */
typedef struct uct_fact {
    char name[16];
    char value[48];
    char evidence[160];
} uct_fact_t;

typedef struct uct_device {
    const uct_transport_t *transport;
    void *state;             /* the transport's own, until its `release` */
    const uct_fact_t *facts; /* part of that state */
    unsigned fact_count;
    char name[UCT_DEVICE_NAME_MAX];
    char address_text[UCT_ADDRESS_TEXT_MAX];
    char capabilities[96];
    unsigned mtu;
    int numa_node;
    unsigned interface_index; /* the kernel's, for network devices */
    unsigned prefix_length;   /* of the subnet */
    bool has_own_link;        /* unlike loopback, dummy and tunnel interfaces */
    uct_address_t address;    /* complete once the device listens */
    bool usable;
    bool setup_only;     /* not usable, yet listening, to help other lanes connect */
    ucs_reason_t reason; /* the evidence that it is usable, or why it is not */
    const char *outage;  /* in a worker's own list: why it is out of order for now, or NULL */
    bool has_changed;    /* there: the worker has yet to act on the last news of it */
} uct_device_t;

typedef struct uct_device_list {
    uct_device_t *devices;
    size_t count;
} uct_device_list_t;

/* Where a peer seems to be. A hint: only a proof shows that a lane works. */
typedef enum uct_proximity {
    UCT_PEER_IS_SELF,
    UCT_PEER_ON_THIS_STACK, /* same kernel and network namespace */
    UCT_PEER_ELSEWHERE,
    UCT_PEER_UNKNOWN
} uct_proximity_t;

/* What a local device and a remote address promise as a pair, best first. */
typedef enum uct_route {
    UCT_ROUTE_DIRECT,
    UCT_ROUTE_ROUTED,
    UCT_ROUTE_UNLIKELY,  /* no route in sight, but a probe may overrule that */
    UCT_ROUTE_RULED_OUT, /* with a reason */
    UCT_ROUTE_UNRELATED  /* not a pair at all, such as IPv4 and IPv6 */
} uct_route_t;

/* What a worker lends its transports. It outlives them. */
typedef struct uct_host uct_host_t;
struct uct_host {
    ucs_loop_t *loop;
    const ucs_settings_t *settings;
    uint64_t worker_id;
    int numa_node;
    /** Takes over a connection from a stranger: sets its owner and events, or closes it. */
    void (*accepted)(uct_host_t *host, uct_conn_t *conn);
    /**
     * The kernel says that @a device is out of order, or with a NULL @a outage, that it is worth
     * trying again. The text must last for good. It only takes note, so it is safe in any event.
     */
    void (*device_changed)(uct_host_t *host, const uct_device_t *device, const char *outage);
};

/* A transport's state in one worker. It is the first member of the transport's own struct. */
typedef struct uct_iface {
    uct_host_t *host;
} uct_iface_t;

struct uct_transport {
    ucs_lane_t lane;
    unsigned partners;                  /* a bit for each other lane that it can connect to */
    const uct_transport_t *iface_owner; /* whose interface it shares, or NULL */
    size_t iface_size;
    bool needs_sideline; /* to connect, or to find out why it cannot */
    bool can_be_sideline;

    /** Adds a device for each one found, usable or not. Fails only when out of memory. */
    ucs_status_t (*query)(uct_device_list_t *list);
    /** Frees a device's state, once no worker is left. Optional. */
    void (*release)(uct_device_t *device);
    /** Sets up a zeroed interface, whose host is filled in. */
    void (*init)(uct_iface_t *iface);
    /** Stops listening. The owners have closed every connection. */
    void (*cleanup)(uct_iface_t *iface);
    /**
     * Tries @a device and completes its address. Writes the outcome, good or bad, to its reason.
     *
     * @return UCS_ERR_ALREADY_EXISTS if a better device makes this one needless.
     */
    ucs_status_t (*listen)(uct_iface_t *iface, uct_device_t *device);
    /** Judges a pair without sending anything, and writes @a remote in words. */
    uct_route_t (*route)(const uct_device_t *device, const uct_address_t *remote,
                         uct_proximity_t proximity, char remote_text[UCT_ADDRESS_TEXT_MAX],
                         ucs_reason_t *why);
    /**
     * Starts a connection over a pair that route() allowed. It takes writes at once.
     *
     * @return UCS_ERR_NO_DEVICE if this path does not lead to the peer by its nature, which is no
     *         downgrade. Two errors are worth another try shortly: UCS_ERR_BUSY if the peer is
     *         there, and UCS_ERR_NO_RESOURCE if our own end is not ready.
     */
    ucs_status_t (*dial)(uct_iface_t *iface, const uct_device_t *device,
                         const uct_address_t *remote, uct_proximity_t proximity, uct_conn_t **conn,
                         ucs_reason_t *why);
    /** With needs_sideline: answers a dialler that has proven the secret. @a answer is zeroed. */
    void (*answer)(uct_iface_t *iface, const uct_note_t *question, uct_note_t *answer);
};

static inline bool uct_transport_pairs_with(const uct_transport_t *transport, unsigned lane)
{
    return lane == transport->lane || (lane < UCS_LANE_COUNT && (transport->partners >> lane & 1));
}

/**
 * Lists the devices of every transport. Those that @a settings exclude stay listed, as unusable.
 * Fails if the settings name an unknown device. Call uct_release_devices() afterwards, even then.
 */
ucs_status_t uct_query_devices(const ucs_settings_t *settings, uct_device_list_t *list,
                               ucs_reason_t *why);

/** For transports: appends a usable device with defaults, or returns NULL when out of memory. */
uct_device_t *uct_device_add(uct_device_list_t *list, const uct_transport_t *transport,
                             const char *name);

#endif
