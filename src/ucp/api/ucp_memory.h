/* Mapping memory for remote access, and the keys that let a peer reach it. */
#ifndef UCP_API_MEMORY_H
#define UCP_API_MEMORY_H

#include <ucp/api/ucp_def.h>

#include <stdio.h>

UCS_API_BEGIN

#define UCP_REMOTE_ADDR_INVALID UINT64_MAX
#define UCP_RKEY_INVALID        NULL

/* For device/ucp_host.h. */
typedef struct ucp_device_local_mem_list *ucp_device_local_mem_list_h;
typedef struct ucp_device_remote_mem_list *ucp_device_remote_mem_list_h;

enum ucp_mem_map_params_field {
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_MAP_PARAM_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_MAP_PARAM_FIELD_FLAGS = UCS_BIT(2),
    UCP_MEM_MAP_PARAM_FIELD_PROT = UCS_BIT(3),
    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = UCS_BIT(4),
    UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = UCS_BIT(5)
};

enum {
    UCP_MEM_MAP_NONBLOCK = UCS_BIT(0),       /**< Pages may be populated on first use. */
    UCP_MEM_MAP_ALLOCATE = UCS_BIT(1),       /**< The library provides the memory. */
    UCP_MEM_MAP_FIXED = UCS_BIT(2),          /**< With ALLOCATE: at exactly the given address. */
    UCP_MEM_MAP_SYMMETRIC_RKEY = UCS_BIT(3), /**< Hint: every peer maps the same layout. */
    UCP_MEM_MAP_LOCK = UCS_BIT(4)            /**< With ALLOCATE: lock the pages in memory. */
};

enum {
    UCP_MEM_MAP_PROT_LOCAL_READ = UCS_BIT(0),
    UCP_MEM_MAP_PROT_LOCAL_WRITE = UCS_BIT(1),
    UCP_MEM_MAP_PROT_REMOTE_READ = UCS_BIT(8),
    UCP_MEM_MAP_PROT_REMOTE_WRITE = UCS_BIT(9)
};

typedef struct ucp_mem_map_params {
    uint64_t field_mask; /**< ucp_mem_map_params_field bits. */
    void *address;
    size_t length;  /**< Bytes; may be 0. Required. */
    unsigned flags; /**< UCP_MEM_MAP_* bits. */
    unsigned prot;  /**< UCP_MEM_MAP_PROT_* bits; all of them if not given. */
    ucs_memory_type_t memory_type;
    const void *exported_memh_buffer; /**< Not supported. */
} ucp_mem_map_params_t;

/** Opens memory to remote access. The program's own memory must stay valid until it is unmapped. */
ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p);

/** Ends the mapping, and frees the memory if the library allocated it. Its keys become invalid. */
ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh);

enum ucp_mem_attr_field {
    UCP_MEM_ATTR_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ATTR_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_ATTR_FIELD_MEM_TYPE = UCS_BIT(2)
};

typedef struct ucp_mem_attr {
    uint64_t field_mask; /**< ucp_mem_attr_field bits. */
    void *address;
    size_t length;
    ucs_memory_type_t mem_type;
} ucp_mem_attr_t;

ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t *attr);

/** Allocates @a mem_spec, such as "4096" or "1m,host", describes it on @a stream, and frees it. */
void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream);

typedef enum ucp_mem_advice {
    UCP_MADV_NORMAL,
    UCP_MADV_WILLNEED
} ucp_mem_advice_t;

enum ucp_mem_advise_params_field {
    UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = UCS_BIT(2)
};

typedef struct ucp_mem_advise_params {
    uint64_t field_mask; /**< ucp_mem_advise_params_field bits. All are required. */
    void *address;
    size_t length;
    ucp_mem_advice_t advice;
} ucp_mem_advise_params_t;

/** Says how a range inside @a memh will be used. Never changes its contents. */
ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t *params);

enum ucp_memh_pack_params_field {
    UCP_MEMH_PACK_PARAM_FIELD_FLAGS = UCS_BIT(0)
};

enum ucp_memh_pack_flags {
    UCP_MEMH_PACK_FLAG_EXPORT = UCS_BIT(0) /**< Not supported. */
};

typedef struct ucp_memh_pack_params {
    uint64_t field_mask; /**< ucp_memh_pack_params_field bits. */
    uint64_t flags;      /**< ucp_memh_pack_flags bits. */
} ucp_memh_pack_params_t;

/** Packs a key to @a memh: plain bytes to hand to peers. Free with ucp_memh_buffer_release(). */
ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t *params, void **buffer_p,
                           size_t *buffer_size_p);

typedef struct ucp_memh_buffer_release_params {
    uint64_t field_mask; /**< 0. */
} ucp_memh_buffer_release_params_t;

void ucp_memh_buffer_release(void *buffer, const ucp_memh_buffer_release_params_t *params);

/**
 * Unpacks a key from the peer of @a ep, for use on that endpoint. Fails if the bytes are not a
 * valid Laneway key. Free the result with ucp_rkey_destroy().
 */
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p);

/**
 * Gives a local pointer to the peer's address @a raddr, valid while @a rkey lasts. Fails unless
 * that memory is shared with this process, so be ready to use puts and gets.
 */
ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void **addr_p);

typedef struct ucp_rkey_compare_params {
    uint64_t field_mask; /**< 0. */
} ucp_rkey_compare_params_t;

/**
 * Orders two keys of @a worker, as strcmp() orders strings. They are equal, and either can stand
 * for the other, only if they lead to the same region through the same remote worker.
 */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t *params, int *result);

/** Frees @a rkey, once the operations that use it have completed. */
void ucp_rkey_destroy(ucp_rkey_h rkey);

UCS_API_END

#endif
