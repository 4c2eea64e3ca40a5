/*
 * A user's buffer of any datatype, seen as a run of bytes that is read or written front to back.
 *
 * A generic datatype runs the user's code, which is allowed only inside the user's own calls. So
 * what arrives for one at another time is set aside, piece by piece, until the next such call.
 */
#ifndef UCP_DATA_H
#define UCP_DATA_H

#include <ucp/api/ucp.h>

#include <ucs/datastruct/buffers.h>
#include <ucs/sys/copy.h>

#include <stdbool.h>

typedef struct ucp_data {
    enum ucp_dt_type type;
    ucs_status_t status; /* not contiguous: the first failure in packing or unpacking */
    size_t length;
    size_t offset; /* bytes read or written so far */
    union {
        char *bytes;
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
    data->type = UCP_DATATYPE_CONTIG;
    data->length = length;
    data->offset = 0;
    data->bytes = (char *)buffer;
}

static inline bool ucp_data_is_contiguous(const ucp_data_t *data)
{
    return data->type == UCP_DATATYPE_CONTIG;
}

static inline bool ucp_data_is_generic(const ucp_data_t *data)
{
    return data->type == UCP_DATATYPE_GENERIC;
}

/** Memory of unknown type is the host's, since no other kind is supported. */
static inline bool ucp_memory_is_host(ucs_memory_type_t type)
{
    return type == UCS_MEMORY_TYPE_HOST || type == UCS_MEMORY_TYPE_UNKNOWN;
}

static inline bool ucp_param_is_for_host(const ucp_request_param_t *param)
{
    return !(param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE) ||
           ucp_memory_is_host(param->memory_type);
}

/** The length of @a count elements, if @a param describes contiguous host memory. */
static UCS_ALWAYS_INLINE bool ucp_contiguous_length(const ucp_request_param_t *param, size_t count,
                                                    size_t *length)
{
    if (!ucp_param_is_for_host(param)) {
        return false;
    }
    if (!(param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE)) {
        *length = count;
        return true;
    }
    return (param->datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG &&
           !__builtin_mul_overflow(count, param->datatype >> UCP_DATATYPE_SHIFT, length);
}

ucs_status_t ucp_data_init_other(ucp_data_t *data, const void *buffer, size_t count,
                                 const ucp_request_param_t *param, ucp_direction_t direction);

/** A generic datatype must then end with ucp_data_finish_generic(). Logs why it fails. */
static UCS_ALWAYS_INLINE ucs_status_t ucp_data_init(ucp_data_t *data, const void *buffer,
                                                    size_t count, const ucp_request_param_t *param,
                                                    ucp_direction_t direction)
{
    size_t length;

    if (ucs_likely(ucp_contiguous_length(param, count, &length))) {
        ucp_data_init_contiguous(data, buffer, length);
        return UCS_OK;
    }
    return ucp_data_init_other(data, buffer, count, param, direction);
}

/**
 * The memory at @a offset and how far it runs; 0 past the end. Not for generic datatypes. Offsets
 * must not go back.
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
