/* A context holds what its workers share: features, settings and mapped memory. */
#ifndef UCP_API_CONTEXT_H
#define UCP_API_CONTEXT_H

#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>
#include <ucs/type/thread_mode.h>

#include <stdio.h>

UCS_API_BEGIN

enum ucp_lib_attr_field {
    UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = UCS_BIT(0)
};

typedef struct ucp_lib_attr {
    uint64_t field_mask; /**< ucp_lib_attr_field bits. */
    ucs_thread_mode_t max_thread_level;
} ucp_lib_attr_t;

/** Reports what the library can do. Needs no context. */
ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr);

enum ucp_feature {
    UCP_FEATURE_TAG = UCS_BIT(0),
    UCP_FEATURE_RMA = UCS_BIT(1),
    UCP_FEATURE_AMO32 = UCS_BIT(2),
    UCP_FEATURE_AMO64 = UCS_BIT(3),
    UCP_FEATURE_WAKEUP = UCS_BIT(4),
    UCP_FEATURE_STREAM = UCS_BIT(5),
    UCP_FEATURE_AM = UCS_BIT(6),
    UCP_FEATURE_EXPORTED_MEMH = UCS_BIT(7), /**< Not supported. */
    UCP_FEATURE_DEVICE = UCS_BIT(8) /**< Accepted, but the calls of device/ucp_host.h refuse. */
};

enum ucp_params_field {
    UCP_PARAM_FIELD_FEATURES = UCS_BIT(0),
    UCP_PARAM_FIELD_REQUEST_SIZE = UCS_BIT(1),
    UCP_PARAM_FIELD_REQUEST_INIT = UCS_BIT(2),
    UCP_PARAM_FIELD_REQUEST_CLEANUP = UCS_BIT(3),
    UCP_PARAM_FIELD_TAG_SENDER_MASK = UCS_BIT(4),
    UCP_PARAM_FIELD_MT_WORKERS_SHARED = UCS_BIT(5),
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = UCS_BIT(6),
    UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = UCS_BIT(7),
    UCP_PARAM_FIELD_NAME = UCS_BIT(8),
    UCP_PARAM_FIELD_NODE_LOCAL_ID = UCS_BIT(9)
};

typedef struct ucp_params {
    uint64_t field_mask; /**< ucp_params_field bits. */
    uint64_t features;   /**< ucp_feature bits. Required. */
    size_t request_size; /**< Bytes for the program's own use at each request pointer. */
    ucp_request_init_callback_t request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    uint64_t tag_sender_mask; /**< Hint: the tag bits that tell senders apart. */
    int mt_workers_shared;    /**< Hint: any thread may use a context in any case. */
    size_t estimated_num_eps; /**< Hint: endpoints to expect. */
    size_t estimated_num_ppn; /**< Hint: processes on this host. */
    const char *name;         /**< For reports. Copied. */
    size_t node_local_id;     /**< Hint: this process's rank on its host. */
} ucp_params_t;

/** ucp_init(), told which API level the caller was compiled for. */
ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p);

/**
 * Creates a context. With a NULL @a config, the settings come from the environment.
 *
 * @return UCS_ERR_UNSUPPORTED if a requested feature is not available.
 */
static inline ucs_status_t ucp_init(const ucp_params_t *params, const ucp_config_t *config,
                                    ucp_context_h *context_p)
{
    return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p);
}

/** Destroys @a context. Destroy its workers and unmap its memory first. */
void ucp_cleanup(ucp_context_h context);

enum ucp_context_attr_field {
    UCP_ATTR_FIELD_REQUEST_SIZE = UCS_BIT(0),
    UCP_ATTR_FIELD_THREAD_MODE = UCS_BIT(1),
    UCP_ATTR_FIELD_MEMORY_TYPES = UCS_BIT(2),
    UCP_ATTR_FIELD_NAME = UCS_BIT(3),
    UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = UCS_BIT(4)
};

typedef struct ucp_context_attr {
    uint64_t field_mask; /**< ucp_context_attr_field bits. */
    size_t request_size; /**< Bytes to reserve below a request that the program allocates. */
    ucs_thread_mode_t thread_mode;
    uint64_t memory_types; /**< One bit per usable ucs_memory_type_t. */
    char name[UCP_ENTITY_NAME_MAX];
    size_t device_counter_size; /**< Not supported. */
} ucp_context_attr_t;

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attr);

/** Lists the context's lanes and devices on @a stream. */
void ucp_context_print_info(ucp_context_h context, FILE *stream);

UCS_API_END

#endif
