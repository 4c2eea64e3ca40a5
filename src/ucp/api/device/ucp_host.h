/*
 * The host's side of UCX's transfers from a GPU kernel. Laneway's are in laneway_gpu.h, so each of
 * these calls refuses. They exist because programs import them: a call that the library lacked
 * would stop such a program from loading, or take Laneway's handles to a UCX in the same process.
 */
#ifndef UCP_API_DEVICE_HOST_H
#define UCP_API_DEVICE_HOST_H

#include <ucp/api/ucp_memory.h>

UCS_API_BEGIN

enum ucp_device_mem_list_elem_field {
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_MEMH = UCS_BIT(0),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_RKEY = UCS_BIT(1),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_LOCAL_ADDR = UCS_BIT(2),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_REMOTE_ADDR = UCS_BIT(3),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_LENGTH = UCS_BIT(4),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_EP = UCS_BIT(5)
};

typedef struct ucp_device_mem_list_elem {
    uint64_t field_mask; /**< ucp_device_mem_list_elem_field bits. */
    ucp_mem_h memh;
    void *local_addr;
    size_t length;
    uint64_t remote_addr;
    ucp_rkey_h rkey;
    ucp_ep_h ep;
} ucp_device_mem_list_elem_t;

enum ucp_device_mem_list_params_field {
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENTS = UCS_BIT(0),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENT_SIZE = UCS_BIT(1),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_NUM_ELEMENTS = UCS_BIT(2),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_WORKER = UCS_BIT(3)
};

typedef struct ucp_device_mem_list_params {
    uint64_t field_mask; /**< ucp_device_mem_list_params_field bits. */
    size_t element_size;
    size_t num_elements;
    ucp_worker_h worker;
    const ucp_device_mem_list_elem_t *elements;
} ucp_device_mem_list_params_t;

/* These two return UCS_ERR_UNSUPPORTED, and leave a NULL handle. */
ucs_status_t ucp_device_local_mem_list_create(const ucp_device_mem_list_params_t *params,
                                              ucp_device_local_mem_list_h *mem_list_h);
ucs_status_t ucp_device_remote_mem_list_create(const ucp_device_mem_list_params_t *params,
                                               ucp_device_remote_mem_list_h *mem_list_h);

/** Returns 0. */
uint32_t ucp_device_get_mem_list_length(const void *mem_list_h);

/** Takes the NULL that a refused creation left, in silence. */
void ucp_device_mem_list_release(void *mem_list_h);

enum ucp_device_counter_params_field {
    UCP_DEVICE_COUNTER_PARAMS_FIELD_MEM_TYPE = UCS_BIT(0),
    UCP_DEVICE_COUNTER_PARAMS_FIELD_MEMH = UCS_BIT(1)
};

typedef struct ucp_device_counter_params {
    uint64_t field_mask; /**< ucp_device_counter_params_field bits. */
    ucs_memory_type_t mem_type;
    ucp_mem_h memh;
} ucp_device_counter_params_t;

/** Returns UCS_ERR_UNSUPPORTED. */
ucs_status_t ucp_device_counter_init(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                     void *counter_ptr);

/** Returns 0. */
uint64_t ucp_device_counter_read(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                 void *counter_ptr);

UCS_API_END

#endif
