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
    const char *source;        /**< "default", "ucp_config_modify" or the variable that set it. */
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
    const char *lane;         /**< "self", "shm", "rc", "rc_nosrq", "ud" or "tcp". */
    const char *device;       /**< "memory", an interface ("eth0") or a port ("mlx5_0:1"). */
    const char *address;      /**< The interface's address; empty for memory. */
    int usable;               /**< Nonzero if the worker can use it. */
    const char *reason;       /**< The evidence that it is usable, or why it is not. */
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
    LANEWAY_LANE_ACTIVE,  /**< Proven, and carrying the traffic. */
    LANEWAY_LANE_TRYING,  /**< Being reached or proven. */
    LANEWAY_LANE_UNUSED,  /**< Not needed so far. */
    LANEWAY_LANE_REJECTED /**< Ruled out, or tried and failed. */
} laneway_lane_state_t;

/** "active", "trying", "unused" or "rejected". */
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
} laneway_lane_t;

typedef void (*laneway_lane_visitor_t)(const laneway_lane_t *lane, void *arg);

/**
 * Lists the paths to the peer of @a ep, best first. Endpoints connect on first use, so none is
 * active until then; a completed ucp_ep_flush_nbx() is such a use.
 */
void laneway_ep_lanes(ucp_ep_h ep, laneway_lane_visitor_t visit, void *arg);

/**
 * Returns the status of @a ep: UCS_OK, or the error that ended it. Writes the cause in words to
 * @a text (empty for UCS_OK), cut to @a size bytes with the terminator.
 */
ucs_status_t laneway_ep_error(ucp_ep_h ep, char *text, size_t size);

UCS_API_END

#endif
