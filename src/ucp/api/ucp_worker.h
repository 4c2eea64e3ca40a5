/* A worker owns connections, matches tags and completes requests. */
#ifndef UCP_API_WORKER_H
#define UCP_API_WORKER_H

#include <ucp/api/ucp_request.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/thread_mode.h>

#include <stdio.h>

UCS_API_BEGIN

enum ucp_worker_params_field {
    UCP_WORKER_PARAM_FIELD_THREAD_MODE = UCS_BIT(0),
    UCP_WORKER_PARAM_FIELD_CPU_MASK = UCS_BIT(1),
    UCP_WORKER_PARAM_FIELD_EVENTS = UCS_BIT(2),
    UCP_WORKER_PARAM_FIELD_USER_DATA = UCS_BIT(3),
    UCP_WORKER_PARAM_FIELD_EVENT_FD = UCS_BIT(4),
    UCP_WORKER_PARAM_FIELD_FLAGS = UCS_BIT(5),
    UCP_WORKER_PARAM_FIELD_NAME = UCS_BIT(6),
    UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = UCS_BIT(7),
    UCP_WORKER_PARAM_FIELD_CLIENT_ID = UCS_BIT(8)
};

typedef enum {
    UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = UCS_BIT(0)
} ucp_worker_flags_t;

typedef enum ucp_wakeup_event_types {
    UCP_WAKEUP_RMA = UCS_BIT(0),
    UCP_WAKEUP_AMO = UCS_BIT(1),
    UCP_WAKEUP_TAG_SEND = UCS_BIT(2),
    UCP_WAKEUP_TAG_RECV = UCS_BIT(3),
    UCP_WAKEUP_TX = UCS_BIT(10),
    UCP_WAKEUP_RX = UCS_BIT(11),
    UCP_WAKEUP_EDGE = UCS_BIT(16)
} ucp_wakeup_event_t;

typedef struct ucp_worker_params {
    uint64_t field_mask;           /**< ucp_worker_params_field bits. */
    ucs_thread_mode_t thread_mode; /**< SINGLE if not given. */
    ucs_cpu_set_t cpu_mask;        /**< Hint: where the worker will run. */
    unsigned events;               /**< ucp_wakeup_event_t bits, for UCP_FEATURE_WAKEUP. */
    void *user_data;               /**< For UCP_FEATURE_WAKEUP. */
    int event_fd;                  /**< For UCP_FEATURE_WAKEUP. */
    uint64_t flags;                /**< ucp_worker_flags_t bits; others are ignored. */
    const char *name;              /**< For reports. Copied. */
    size_t am_alignment;           /**< For UCP_FEATURE_AM. */
    uint64_t client_id;            /**< For connections to a listener. */
} ucp_worker_params_t;

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p);

/** Destroys @a worker and its endpoints, after up to LINGER spent delivering completed sends. */
void ucp_worker_destroy(ucp_worker_h worker);

enum ucp_worker_attr_field {
    UCP_WORKER_ATTR_FIELD_THREAD_MODE = UCS_BIT(0),
    UCP_WORKER_ATTR_FIELD_ADDRESS = UCS_BIT(1),
    UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = UCS_BIT(2),
    UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = UCS_BIT(3),
    UCP_WORKER_ATTR_FIELD_NAME = UCS_BIT(4),
    UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = UCS_BIT(5)
};

typedef enum {
    UCP_WORKER_ADDRESS_FLAG_NET_ONLY = UCS_BIT(0) /**< An address for peers on other hosts. */
} ucp_worker_address_flags_t;

typedef struct ucp_worker_attr {
    uint64_t field_mask; /**< ucp_worker_attr_field bits. */
    ucs_thread_mode_t thread_mode;
    uint32_t address_flags; /**< Input: ucp_worker_address_flags_t bits. */
    ucp_address_t *address; /**< Free it with ucp_worker_release_address(). */
    size_t address_length;
    size_t max_am_header;
    char name[UCP_ENTITY_NAME_MAX];
    size_t max_debug_string;
} ucp_worker_attr_t;

/** An address is plain bytes to hand to peers. Whoever holds it can connect to the worker. */
ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr);

void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t *address);

/** Describes @a worker and its devices on @a stream. */
void ucp_worker_print_info(ucp_worker_h worker, FILE *stream);

enum ucp_worker_address_attr_field {
    UCP_WORKER_ADDRESS_ATTR_FIELD_UID = UCS_BIT(0)
};

typedef struct ucp_worker_address_attr {
    uint64_t field_mask; /**< ucp_worker_address_attr_field bits. */
    uint64_t worker_uid;
} ucp_worker_address_attr_t;

/** Reads a local or remote address. Fails if it is not a valid Laneway address. */
ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr);

/** Advances communication and runs callbacks, without waiting. Returns 0 if nothing happened. */
unsigned ucp_worker_progress(ucp_worker_h worker);

/** On each endpoint, puts and atomics started so far take effect before any started later. */
ucs_status_t ucp_worker_fence(ucp_worker_h worker);

/** ucp_ep_flush_nbx() for every endpoint of @a worker. */
ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param);

UCS_API_END

#endif
