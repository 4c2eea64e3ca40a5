/*
 * A user's buffer of any datatype, seen as a run of bytes that is read or written front to back.
 *
 * A generic datatype runs the user's code, which is allowed only inside the user's own calls. So
 * what arrives for one at another time is set aside, piece by piece, until the next such call.
 */
#ifndef UCP_DATA_H
#define UCP_DATA_H

#include <ucp/api/ucp.h>

#include <uct/base/gpu_driver.h>

#include <ucs/datastruct/buffers.h>
#include <ucs/sys/copy.h>

#include <stdbool.h>

typedef enum ucp_data_type {
    UCP_DATA_CONTIGUOUS,
    UCP_DATA_IOV,
    /* The rest have no spans, so their bytes are only packed and unpacked. */
    UCP_DATA_GENERIC,
    UCP_DATA_GPU,    /* contiguous */
    UCP_DATA_GPU_IOV /* some entry is in GPU memory */
} ucp_data_type_t;

typedef struct ucp_data {
    ucp_data_type_t type;
    ucs_status_t status; /* not contiguous: the first failure in packing or unpacking */
    size_t length;
    size_t offset; /* bytes read or written so far */
    union {
        char *bytes;
        struct {
            char *bytes; /* the same as the other */
            uct_gpu_home_t *home;
            bool is_managed;
        } gpu;
        struct {
            const ucp_dt_iov_t *entry; /* the one last used, which begins at `entry_offset` */
            size_t entry_offset;
        } iov;
        struct {
            const struct ucp_generic_type *type;
            void *state;
            struct ucp_set_aside *last_set_aside; /* a ring: its `next` is the first */
        } generic;
    };
} ucp_data_t;

typedef enum ucp_direction {
    UCP_DATA_SOURCE,
    UCP_DATA_TARGET
} ucp_direction_t;

static inline void ucp_data_init_contiguous(ucp_data_t *data, const void *buffer, size_t length)
{
    data->type = UCP_DATA_CONTIGUOUS;
    data->length = length;
    data->offset = 0;
    data->bytes = (char *)buffer;
}

static inline void ucp_data_init_gpu(ucp_data_t *data, const void *bytes, size_t length,
                                     const uct_gpu_buffer_t *buffer)
{
    *data = (ucp_data_t){
        .type = UCP_DATA_GPU,
        .length = length,
        .gpu = {(char *)bytes, buffer->home, buffer->kind == UCT_GPU_MANAGED},
    };
}

/** And in host memory. */
static inline bool ucp_data_is_contiguous(const ucp_data_t *data)
{
    return data->type == UCP_DATA_CONTIGUOUS;
}

static inline bool ucp_data_is_generic(const ucp_data_t *data)
{
    return data->type == UCP_DATA_GENERIC;
}

static inline bool ucp_data_is_gpu(const ucp_data_t *data)
{
    return data->type == UCP_DATA_GPU;
}

/** Whether `bytes` is all of it, in either kind of memory. */
static inline bool ucp_data_is_flat(const ucp_data_t *data)
{
    return ucp_data_is_contiguous(data) || ucp_data_is_gpu(data);
}

/** Whether the CPU can use its memory in place. */
static inline bool ucp_data_has_spans(const ucp_data_t *data)
{
    return data->type < UCP_DATA_GENERIC;
}

static inline uct_gpu_home_t *ucp_data_gpu_home(const ucp_data_t *data)
{
    return ucp_data_is_gpu(data) ? data->gpu.home : NULL;
}

static inline unsigned ucp_param_class(const ucp_request_param_t *param)
{
    return (param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE)
               ? param->datatype & UCP_DATATYPE_CLASS_MASK
               : UCP_DATATYPE_CONTIG;
}

static inline ucs_memory_type_t ucp_param_memory_type(const ucp_request_param_t *param)
{
    return (param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE) ? param->memory_type
                                                                 : UCS_MEMORY_TYPE_UNKNOWN;
}

bool ucp_memory_is_gpu(const void *address);

/** Memory that the caller calls the host's is believed, and the rest is looked at. */
static UCS_ALWAYS_INLINE bool ucp_memory_is_host(const void *address, ucs_memory_type_t type)
{
    return ucs_likely(type == UCS_MEMORY_TYPE_UNKNOWN)
               ? ucs_likely(!uct_gpu_is_watching()) || !ucp_memory_is_gpu(address)
               : type == UCS_MEMORY_TYPE_HOST;
}

/**
 * The same in full: gives @a buffer a home if @a address is the GPU's, and else none. Logs why it
 * fails.
 */
ucs_status_t ucp_memory_locate(const void *address, ucs_memory_type_t type,
                               uct_gpu_buffer_t *buffer);

/** The length of @a count elements, if @a param describes a contiguous datatype. */
static UCS_ALWAYS_INLINE bool ucp_contiguous_length(const ucp_request_param_t *param, size_t count,
                                                    size_t *length)
{
    if (!(param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE)) {
        *length = count;
        return true;
    }
    return (param->datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG &&
           !__builtin_mul_overflow(count, param->datatype >> UCP_DATATYPE_SHIFT, length);
}

/** The same, if they are also in host memory. */
static UCS_ALWAYS_INLINE bool ucp_host_length(const void *buffer, size_t count,
                                              const ucp_request_param_t *param, size_t *length)
{
    return ucp_contiguous_length(param, count, length) &&
           ucp_memory_is_host(buffer, ucp_param_memory_type(param));
}

/** The same, but false too if only the driver could tell. It makes no call. */
static UCS_ALWAYS_INLINE bool ucp_plain_length(size_t count, const ucp_request_param_t *param,
                                               size_t *length)
{
    ucs_memory_type_t type = ucp_param_memory_type(param);

    return ucp_contiguous_length(param, count, length) &&
           (ucs_likely(type == UCS_MEMORY_TYPE_UNKNOWN) ? !uct_gpu_is_watching()
                                                        : type == UCS_MEMORY_TYPE_HOST);
}

ucs_status_t ucp_data_init_other(ucp_data_t *data, const void *buffer, size_t count,
                                 const ucp_request_param_t *param, ucp_direction_t direction);

/** A generic datatype must then end with ucp_data_finish_generic(). Logs why it fails. */
static UCS_ALWAYS_INLINE ucs_status_t ucp_data_init(ucp_data_t *data, const void *buffer,
                                                    size_t count, const ucp_request_param_t *param,
                                                    ucp_direction_t direction)
{
    size_t length;

    if (ucs_likely(ucp_host_length(buffer, count, param, &length))) {
        ucp_data_init_contiguous(data, buffer, length);
        return UCS_OK;
    }
    return ucp_data_init_other(data, buffer, count, param, direction);
}

/**
 * The memory at @a offset and how far it runs; 0 past the end. Not for generic data, and
 * it may be GPU memory. Offsets must not go back.
 */
size_t ucp_data_span(ucp_data_t *data, size_t offset, void **span);

/**
 * Copies out at most @a length bytes, which must exist. Only a generic datatype gives fewer.
 * Returns 0, with the status set, if it gives none.
 */
size_t ucp_data_pack(ucp_data_t *data, char *to, size_t length);

void ucp_data_unpack_other(ucp_data_t *data, const char *from, size_t length, bool in_user_call,
                           ucs_buffers_t *buffers);

/** Writes the next @a length bytes, and drops what does not fit. */
static UCS_ALWAYS_INLINE void ucp_data_unpack(ucp_data_t *data, const void *from, size_t length,
                                              bool in_user_call, ucs_buffers_t *buffers)
{
    length = ucs_min(length, data->length - data->offset);
    if (ucs_unlikely(!ucp_data_is_contiguous(data))) {
        ucp_data_unpack_other(data, from, length, in_user_call, buffers);
    } else if (length != 0) {
        ucs_copy(data->bytes + data->offset, from, length);
        data->offset += length;
    }
}

/** Unpacks what was set aside, unless @a failed, and ends the user's state. Only in a user call. */
void ucp_data_finish_generic(ucp_data_t *data, bool failed, ucs_buffers_t *buffers);

#endif
