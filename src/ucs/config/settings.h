/* The one table of settings, parsed. Each reads as LANEWAY_X, else UCX_X. */
#ifndef UCS_SETTINGS_H
#define UCS_SETTINGS_H

#include <ucs/config/types.h>
#include <ucs/debug/reason.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values appear in worker addresses: append only. */
typedef enum ucs_lane {
    UCS_LANE_SELF,
    UCS_LANE_SHM,
    UCS_LANE_RC,
    UCS_LANE_RC_NOSRQ,
    UCS_LANE_UD,
    UCS_LANE_TCP,
    UCS_LANE_CUDA_IPC,
    UCS_LANE_CUDA_COPY,
    UCS_LANE_COUNT
} ucs_lane_t;

#define UCS_SIZE_AUTO (SIZE_MAX - 1)
#define UCS_SIZE_INF  SIZE_MAX

#define UCS_NUMBER_AUTO (-1)

#define UCS_RAILS_MAX 8

#define UCS_SETTING_COUNT      17
#define UCS_SETTING_VALUE_MAX  1024
#define UCS_SETTING_SOURCE_MAX 96

/* One setting as it was given. */
typedef struct ucs_setting_text {
    char value[UCS_SETTING_VALUE_MAX];   /* Without spaces and stray commas */
    char source[UCS_SETTING_SOURCE_MAX]; /* As in laneway_setting_t */
} ucs_setting_text_t;

/* Plain data without pointers to free: copy it by assignment. */
typedef struct ucs_settings {
    unsigned lanes;                  /* TLS: one bit per allowed ucs_lane_t */
    bool restricts_devices;          /* NET_DEVICES is not "all" */
    ucs_log_level_t log_level;       /* LOG_LEVEL */
    size_t rndv_threshold;           /* RNDV_THRESH: bytes, UCS_SIZE_AUTO or UCS_SIZE_INF */
    size_t unexpected_budget;        /* UNEXPECTED_BUDGET: bytes */
    uint64_t peer_timeout_ns;        /* PEER_TIMEOUT */
    uint64_t linger_ns;              /* LINGER */
    ucs_on_off_auto_value_t shm_cma; /* SHM_CMA */
    uint16_t tcp_port_first;         /* TCP_PORT_RANGE: both 0 lets the kernel choose */
    uint16_t tcp_port_last;
    int ib_gid_index;         /* IB_GID_INDEX: 0 to 255, or UCS_NUMBER_AUTO */
    int ib_traffic_class;     /* IB_TRAFFIC_CLASS: 0 to 255, or UCS_NUMBER_AUTO */
    int ib_sl;                /* IB_SL: 0 to 15, or UCS_NUMBER_AUTO */
    size_t rc_ring_budget;    /* RC_RING_BUDGET: bytes */
    bool report;              /* REPORT */
    bool failover;            /* FAILOVER */
    unsigned max_rails;       /* MAX_RNDV_RAILS: 1 to UCS_RAILS_MAX */
    size_t gpu_ipc_threshold; /* GPU_IPC_THRESH: bytes, UCS_SIZE_AUTO or UCS_SIZE_INF */
    bool gpu_banned; /* TLS bans cuda_copy; one that only leaves it out still has staging */

    /* Private to this folder. */
    bool cma_banned; /* By TLS, which overrides SHM_CMA */
    ucs_setting_text_t texts[UCS_SETTING_COUNT];
} ucs_settings_t;

/* One setting, for reports. The strings last until the settings change. */
typedef struct ucs_setting_info {
    const char *name;
    const char *value;
    const char *default_value;
    const char *source;
    const char *description;
} ucs_setting_info_t;

/** The lane's name as settings and reports spell it. */
const char *ucs_lane_name(ucs_lane_t lane);

/**
 * Reads the environment, and beneath it the settings files. @a prefix ("MPI") and @a filename are
 * the client's, or NULL.
 */
ucs_status_t ucs_settings_read(ucs_settings_t *settings, const char *prefix, const char *filename,
                               ucs_reason_t *why);

/** Gives every setting its default. */
void ucs_settings_init(ucs_settings_t *settings);

/** Whether @a name, which has no prefix, is one of the settings. */
bool ucs_settings_has(const char *name);

/**
 * Sets the setting called @a name, which has no prefix. An empty value restores the default, and an
 * unknown name is ignored. @a source is a variable, "PATH:LINE", or NULL for the program.
 *
 * @return UCS_ERR_INVALID_PARAM for a bad value, which changes nothing.
 */
ucs_status_t ucs_settings_set(ucs_settings_t *settings, const char *name, const char *value,
                              const char *source, ucs_reason_t *why);

/** Describes the setting at @a index, from 0 to UCS_SETTING_COUNT - 1. */
ucs_setting_info_t ucs_settings_info(const ucs_settings_t *settings, unsigned index);

/** Whether NET_DEVICES allows the network device called @a name. */
bool ucs_settings_allow_device(const ucs_settings_t *settings, const char *name);

/** Fails, naming the nearest choice, if NET_DEVICES names a device that is not among @a known. */
ucs_status_t ucs_settings_check_devices(const ucs_settings_t *settings, const char *const *known,
                                        size_t count, ucs_reason_t *why);

#endif
