/*
 * Requests, and the parameters that every *_nbx call takes.
 *
 * Such a call returns NULL if it is already done (no callback runs), an error, or a request. Its
 * buffers stay borrowed until the request completes. The program frees every request that the
 * library allocated, before or after completion.
 */
#ifndef UCP_API_REQUEST_H
#define UCP_API_REQUEST_H

#include <ucp/api/ucp_def.h>

UCS_API_BEGIN

typedef enum {
    UCP_OP_ATTR_FIELD_REQUEST = UCS_BIT(0),
    UCP_OP_ATTR_FIELD_CALLBACK = UCS_BIT(1),
    UCP_OP_ATTR_FIELD_USER_DATA = UCS_BIT(2),
    UCP_OP_ATTR_FIELD_DATATYPE = UCS_BIT(3),
    UCP_OP_ATTR_FIELD_FLAGS = UCS_BIT(4),
    UCP_OP_ATTR_FIELD_REPLY_BUFFER = UCS_BIT(5),
    UCP_OP_ATTR_FIELD_MEMORY_TYPE = UCS_BIT(6),
    UCP_OP_ATTR_FIELD_RECV_INFO = UCS_BIT(7),
    UCP_OP_ATTR_FIELD_MEMH = UCS_BIT(8),
    UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = UCS_BIT(9),
    UCP_OP_ATTR_FIELD_REMOTE = UCS_BIT(10),
    UCP_OP_ATTR_FIELD_REMOTE_COUNT = UCS_BIT(11),

    /** Return a request even if the operation is done at once. */
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL = UCS_BIT(16),
    /** Hint: the caller is waiting for local completion. */
    UCP_OP_ATTR_FLAG_FAST_CMPL = UCS_BIT(17),
    /** Fail with UCS_ERR_NO_RESOURCE instead of returning a request. */
    UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = UCS_BIT(18),
    /** Hint: more operations follow, so throughput matters more than latency. */
    UCP_OP_ATTR_FLAG_MULTI_SEND = UCS_BIT(19)
} ucp_op_attr_t;

typedef struct {
    uint32_t op_attr_mask; /**< ucp_op_attr_t bits. */
    uint32_t flags;        /**< Each call has its own. */
    /**
     * A request that the program allocates: the end of the request_size bytes that
     * ucp_context_query() asks for. Keep it until completion; never pass it to ucp_request_free().
     */
    void *request;
    union {
        ucp_send_nbx_callback_t send; /**< Also for RMA, flush and close. */
        ucp_tag_recv_nbx_callback_t recv;
        ucp_stream_recv_nbx_callback_t recv_stream;
        ucp_am_recv_data_nbx_callback_t recv_am;
    } cb;
    ucp_datatype_t datatype; /**< Bytes if not given. */
    void *user_data;         /**< Passed to the callback. */
    void *reply_buffer;      /**< Where an atomic leaves the old value. */
    ucs_memory_type_t memory_type;
    /** Filled in by a receive that is done at once. */
    union {
        size_t *length;
        ucp_tag_recv_info_t *tag_info;
    } recv_info;
    ucp_mem_h memh; /**< Hint: the mapping that holds the buffer. */
    /* The remote side of a scatter-gather transfer. */
    ucp_datatype_t remote_datatype;
    const void *remote;
    size_t remote_count;
} ucp_request_param_t;

/** UCS_INPROGRESS, or how the operation ended. Does not progress the worker. */
ucs_status_t ucp_request_check_status(void *request);

typedef enum {
    UCP_REQUEST_ATTR_FIELD_INFO_STRING = UCS_BIT(0),
    UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = UCS_BIT(1),
    UCP_REQUEST_ATTR_FIELD_STATUS = UCS_BIT(2),
    UCP_REQUEST_ATTR_FIELD_MEM_TYPE = UCS_BIT(3)
} ucp_req_attr_field;

typedef struct {
    uint64_t field_mask;      /**< ucp_req_attr_field bits. */
    char *debug_string;       /**< The caller's buffer, for a description of the operation. */
    size_t debug_string_size; /**< Input: its size. See max_debug_string of ucp_worker_query(). */
    ucs_status_t status;      /**< As from ucp_request_check_status(). */
    ucs_memory_type_t mem_type;
} ucp_request_attr_t;

/** Describes a request that has not been freed. INFO_STRING needs INFO_STRING_SIZE too. */
ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr);

/**
 * Ends a receive that has not matched yet with UCS_ERR_CANCELED, calling back before it returns.
 * Any other request carries on. Either way the request must still be freed.
 */
void ucp_request_cancel(ucp_worker_h worker, void *request);

/** Gives @a request back. An unfinished operation carries on, but its callback will not run. */
void ucp_request_free(void *request);

UCS_API_END

#endif
