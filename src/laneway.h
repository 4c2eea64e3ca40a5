/*
 * What Laneway adds to the UCP API: its devices, its settings and the reasons behind a lane choice.
 *
 * Lists are reported through a visitor, called once per entry before the listing call returns.
 * The entry and its strings belong to the library and last only for that call. Strings are never
 * NULL. Later releases only append fields. A visitor must not call the library.
 */
#ifndef LANEWAY_H
#define LANEWAY_H

#include <ucp/api/ucp.h>

UCS_API_BEGIN

/** Laneway's own release, such as "0.1.0". ucp_get_version() gives the API level instead. */
const char *laneway_version(void);

typedef struct laneway_setting {
    const char *name;          /**< Without a prefix: "TLS". */
    const char *value;         /**< The value in force. */
    const char *default_value; /**< The value when nothing sets it. */
    const char *source;        /**< "default", "ucp_config_modify", a variable or "PATH:LINE". */
    const char *description;   /**< One sentence. */
} laneway_setting_t;

typedef void (*laneway_setting_visitor_t)(const laneway_setting_t *setting, void *arg);

/** Lists every setting of @a config. */
void laneway_config_settings(const ucp_config_t *config, laneway_setting_visitor_t visit,
                             void *arg);

/** One thing that was found out about a device. It comes in arrays, so it never gains a field. */
typedef struct laneway_fact {
    const char *name;     /**< Such as "srq". */
    const char *value;    /**< Such as "yes", "no" or "4096". */
    const char *evidence; /**< What the device advertised, and what a trial showed. */
} laneway_fact_t;

typedef struct laneway_device {
    const char *lane;    /**< As TLS names it: "shm", "rc", "cuda_ipc" and so on. */
    const char *device;  /**< "memory", "cuda", an interface ("eth0") or a port ("mlx5_0:1"). */
    const char *address; /**< The interface's address; empty for memory. */
    int usable;          /**< Nonzero if the worker can use it. */
    const char *reason;  /**< The evidence that it is usable, or why it is not. */
    const char *capabilities; /**< Comma-separated words, such as "ipv4,link_local". */
    double bandwidth;         /**< Bytes per second: reported or assumed, not measured. */
    unsigned mtu;             /**< Bytes; 0 where it does not apply. */
    int numa_node;            /**< -1 if unknown. */
    /** RDMA only. The entries of one port, whatever their lane and address, have the same. */
    const laneway_fact_t *facts;
    unsigned num_facts;
} laneway_device_t;

typedef void (*laneway_device_visitor_t)(const laneway_device_t *device, void *arg);

/** Lists every device that @a worker considered, with the outcome of trying it. */
void laneway_worker_devices(ucp_worker_h worker, laneway_device_visitor_t visit, void *arg);

typedef enum laneway_lane_state {
    LANEWAY_LANE_ACTIVE,   /**< Proven, and carrying the traffic. */
    LANEWAY_LANE_TRYING,   /**< Being reached or proven. */
    LANEWAY_LANE_UNUSED,   /**< Not needed so far. */
    LANEWAY_LANE_REJECTED, /**< Ruled out, or tried and failed. */
    LANEWAY_LANE_RAIL /**< Proven, and carrying parts of large transfers beside the active lane. */
} laneway_lane_state_t;

/** "active", "trying", "unused", "rejected" or "rail". */
const char *laneway_lane_state_name(laneway_lane_state_t state);

typedef struct laneway_lane {
    const char *lane;   /**< "self", "shm", "rc", "rc_nosrq", "ud" or "tcp". */
    const char *device; /**< The local device. */
    const char *remote; /**< The peer's address on this path; empty for memory. */
    laneway_lane_state_t state;
    const char *reason; /**< Why it is in that state. */
    /** Active lane only: the sizes in bytes, ascending, past which a message travels differently.
     */
    const size_t *thresholds;
    unsigned num_thresholds;

    /* This path's totals since the peer was first used, for all of the worker's endpoints to it. */
    uint64_t bytes_sent;     /**< Headers, replays and what a device moved included. */
    uint64_t bytes_received; /**< The same. */
    uint64_t bytes_replayed; /**< Sent here although an earlier lane had taken them. */
    unsigned uses;           /**< How often it has become the active lane or a rail. */
    unsigned failures;       /**< How often it has failed, or been left as silent, while in use. */
} laneway_lane_t;

typedef void (*laneway_lane_visitor_t)(const laneway_lane_t *lane, void *arg);

/**
 * Lists the paths to the peer of @a ep, best first. Endpoints connect on first use, so none is
 * active until then; a completed ucp_ep_flush_nbx() is such a use.
 */
void laneway_ep_lanes(ucp_ep_h ep, laneway_lane_visitor_t visit, void *arg);

typedef struct laneway_gpu_path {
    const char *name;   /**< "ipc", "shared_staging", "dmabuf", "peermem" or "staging". */
    uint64_t bytes;     /**< That this side has moved so, since the peer was first used. */
    const char *reason; /**< Why a buffer last could not go this way; empty if none was refused. */
} laneway_gpu_path_t;

typedef void (*laneway_gpu_path_visitor_t)(const laneway_gpu_path_t *path, void *arg);

/**
 * Lists the ways in which large payloads move to and from GPU memory, for the peer of @a ep. An IPC
 * copy counts at the side that it writes. An RDMA transfer counts for the GPU buffer of a send,
 * receive, put or get, and not for a region. Short payloads, eager active messages, streams and
 * IOVs are always staged, and are not counted.
 */
void laneway_ep_gpu_paths(ucp_ep_h ep, laneway_gpu_path_visitor_t visit, void *arg);

/**
 * Returns the status of @a ep: UCS_OK, or the error that ended it. Writes the cause in words to
 * @a text (empty for UCS_OK), cut to @a size bytes with the terminator.
 */
ucs_status_t laneway_ep_error(ucp_ep_h ep, char *text, size_t size);

/** Later releases add types. Ignore those that you do not know. */
typedef enum laneway_event_type {
    LANEWAY_EVENT_CONNECTED, /**< The peer has its first lane. */
    LANEWAY_EVENT_SUSPECTED, /**< The lane is silent or its link is down, so others are tried. */
    LANEWAY_EVENT_RECOVERED, /**< The suspected lane works again, and stays. */
    LANEWAY_EVENT_BROKEN,    /**< The lane has ended with an error, so others are tried. */
    LANEWAY_EVENT_FAILOVER,  /**< Traffic has moved to the lane, from one that failed. */
    LANEWAY_EVENT_FAILBACK,  /**< Traffic has moved to the lane, from a worse one that worked. */
    LANEWAY_EVENT_RAIL_UP,   /**< The lane now carries parts of large transfers. */
    LANEWAY_EVENT_RAIL_DOWN, /**< It no longer does. */
    LANEWAY_EVENT_PEER_ENDED /**< The peer has left or is dead. The lane was its last, if any. */
} laneway_event_type_t;

/** The type's name in lower case, such as "failover" or "rail_up". */
const char *laneway_event_type_name(laneway_event_type_t type);

typedef struct laneway_event {
    laneway_event_type_t type;
    uint64_t peer;    /**< As in the log, and as laneway_ep_peer() gives it. */
    const char *lane; /**< As in laneway_lane_t. All three are empty if there is none. */
    const char *device;
    const char *remote;
    const char *from_lane; /**< Failover and failback: the lane that was left. Else empty. */
    const char *from_device;
    const char *from_remote;
    const char *reason;
    double pause;     /**< Failover: for how many seconds this side knows traffic to have stood. */
    uint64_t dropped; /**< Events lost just before this one, because 1,024 were waiting. */
} laneway_event_t;

typedef void (*laneway_event_callback_t)(const laneway_event_t *event, void *arg);

/**
 * Has @a callback told of what happens to the lanes of @a worker from now on, in order. It runs
 * inside ucp_worker_progress(), and may call the library. The event lasts for the call. A worker
 * has one callback; NULL removes it, along with the events that are waiting.
 */
void laneway_worker_on_event(ucp_worker_h worker, laneway_event_callback_t callback, void *arg);

/** The peer that @a ep leads to. Each connection through a listener is a peer of its own. */
uint64_t laneway_ep_peer(ucp_ep_h ep);

UCS_API_END

#endif
