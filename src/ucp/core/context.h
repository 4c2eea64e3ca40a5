/* A context: settings, devices, memory regions and the service thread. */
#ifndef UCP_CONTEXT_H
#define UCP_CONTEXT_H

#include "types.h"

#include <uct/api/transport.h>

#include <ucs/async/service.h>

struct ucp_context {
    /* Fixed after creation. */
    uint64_t features;
    ucs_settings_t settings;
    uct_device_list_t devices; /* best first; each worker tries its own copy */
    size_t request_size;
    ucp_request_init_callback_t request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    char name[UCP_ENTITY_NAME_MAX];
    pid_t creator;
    bool has_gpu; /* the host has a driver, and TLS does not ban it */

    ucs_service_t service;

    /* A worker reads under this lock for as long as it touches a region's memory. */
    pthread_rwlock_t regions_lock;
    ucp_region_t *regions; /* by id */
    atomic_bool warned_of_private_memory;
};

/** Whether the caller is a forked child, which must leave @a context alone. */
bool ucp_context_is_inherited(const ucp_context_t *context);

/** Loads the driver, for a call that asks for a GPU. */
ucs_status_t ucp_context_require_gpu(const ucp_context_t *context, ucs_reason_t *why);

/** Whether the context lists @a lane, which is cuda_ipc or cuda_copy. */
bool ucp_context_has_gpu_lane(const ucp_context_t *context, ucs_lane_t lane);

/** Writes each device with the reason that rules it out, for an error message. */
void ucp_describe_unusable(const uct_device_list_t *list, char *text, size_t size);

#endif
