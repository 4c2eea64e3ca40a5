#include "data.h"

#include <ucp/gpu/copy.h>

#include <ucs/debug/log.h>

#include <inttypes.h>
#include <stdlib.h>

typedef struct ucp_generic_type {
    ucp_generic_dt_ops_t ops;
    void *context;
} ucp_generic_type_t;

typedef struct ucp_set_aside {
    struct ucp_set_aside *next;
    size_t offset;
    size_t length;
    char bytes[];
} ucp_set_aside_t;

static ucp_generic_type_t *generic_type_of(ucp_datatype_t datatype)
{
    return (ucp_generic_type_t *)(uintptr_t)(datatype & ~(ucp_datatype_t)UCP_DATATYPE_CLASS_MASK);
}

ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p)
{
    ucp_generic_type_t *type = malloc(sizeof(*type));

    if (type == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *type = (ucp_generic_type_t){*ops, context};
    *datatype_p = (uintptr_t)type | UCP_DATATYPE_GENERIC;
    return UCS_OK; /* NOLINT(clang-analyzer-unix.Malloc): the datatype is the pointer */
}

void ucp_dt_destroy(ucp_datatype_t datatype)
{
    if ((datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_GENERIC) {
        free(generic_type_of(datatype));
    }
}

bool ucp_memory_is_gpu(const void *address)
{
    uct_gpu_buffer_t buffer;

    return uct_gpu_holds(address, &buffer);
}

ucs_status_t ucp_memory_locate(const void *address, ucs_memory_type_t type,
                               uct_gpu_buffer_t *buffer)
{
    ucs_reason_t why;

    buffer->home = NULL;
    if (type == UCS_MEMORY_TYPE_HOST) {
        return UCS_OK;
    }
    if (type != UCS_MEMORY_TYPE_UNKNOWN && type != UCS_MEMORY_TYPE_CUDA &&
        type != UCS_MEMORY_TYPE_CUDA_MANAGED) {
        return ucs_refuse(UCS_ERR_UNSUPPORTED,
                          "only host and CUDA memory are supported, not memory type %d", (int)type);
    }
    if (type != UCS_MEMORY_TYPE_UNKNOWN && !uct_gpu_is_watching()) {
        uct_gpu_explain_absence(&why);
        return ucs_refuse(UCS_ERR_UNSUPPORTED, "only host memory is supported: %s", why.text);
    }
    return uct_gpu_holds(address, buffer) && buffer->home == NULL ? UCS_ERR_NO_DEVICE : UCS_OK;
}

static ucs_status_t init_flat(ucp_data_t *data, const void *bytes, size_t count,
                              const ucp_request_param_t *param)
{
    uct_gpu_buffer_t buffer;
    ucs_status_t status;
    size_t length;

    if (!ucp_contiguous_length(param, count, &length)) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "%zu elements overflow a length", count);
    }
    status = ucp_memory_locate(bytes, ucp_param_memory_type(param), &buffer);
    if (status == UCS_OK && buffer.home != NULL && length != 0) {
        ucp_data_init_gpu(data, bytes, length, &buffer);
    } else {
        ucp_data_init_contiguous(data, bytes, length);
    }
    return status;
}

static ucs_status_t init_iov(ucp_data_t *data, const ucp_dt_iov_t *iov, size_t count,
                             ucs_memory_type_t memory_type)
{
    ucp_data_type_t type = UCP_DATA_IOV;
    uct_gpu_buffer_t buffer;
    ucs_status_t status;
    size_t length = 0;

    if (iov == NULL && count != 0) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "an IOV of %zu entries has no buffer", count);
    }
    for (size_t i = 0; i < count; i++) {
        if (__builtin_add_overflow(length, iov[i].length, &length)) {
            return ucs_refuse(UCS_ERR_INVALID_PARAM, "the lengths of an IOV overflow");
        }
        if (iov[i].length != 0 && !ucp_memory_is_host(iov[i].buffer, memory_type)) {
            status = ucp_memory_locate(iov[i].buffer, memory_type, &buffer);
            if (status != UCS_OK) {
                return status;
            }
            type = buffer.home != NULL ? UCP_DATA_GPU_IOV : type;
        }
    }
    *data = (ucp_data_t){.type = type, .length = length, .iov.entry = iov};
    return UCS_OK;
}

static void init_generic(ucp_data_t *data, const ucp_generic_type_t *type, const void *buffer,
                         size_t count, ucp_direction_t direction)
{
    void *state = direction == UCP_DATA_SOURCE
                      ? type->ops.start_pack(type->context, buffer, count)
                      : type->ops.start_unpack(type->context, (void *)buffer, count);

    *data = (ucp_data_t){
        .type = UCP_DATA_GENERIC,
        .length = type->ops.packed_size(state),
        .generic = {.type = type, .state = state},
    };
}

ucs_status_t ucp_data_init_other(ucp_data_t *data, const void *buffer, size_t count,
                                 const ucp_request_param_t *param, ucp_direction_t direction)
{
    switch (ucp_param_class(param)) {
    case UCP_DATATYPE_CONTIG:
        return init_flat(data, buffer, count, param);
    case UCP_DATATYPE_IOV:
        return init_iov(data, buffer, count, ucp_param_memory_type(param));
    case UCP_DATATYPE_GENERIC:
        init_generic(data, generic_type_of(param->datatype), buffer, count, direction);
        return UCS_OK;
    default:
        return ucs_refuse(UCS_ERR_UNSUPPORTED,
                          "datatype 0x%" PRIx64
                          " is not supported; contiguous, IOV and generic ones are",
                          param->datatype);
    }
}

ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE, .datatype = datatype};
    uint64_t fields = attr->field_mask;
    ucs_status_t status;
    ucp_data_t data;

    if (!(fields & UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE)) {
        return UCS_OK;
    }
    status = ucp_data_init(&data, (fields & UCP_DATATYPE_ATTR_FIELD_BUFFER) ? attr->buffer : NULL,
                           (fields & UCP_DATATYPE_ATTR_FIELD_COUNT) ? attr->count : 1, &param,
                           UCP_DATA_SOURCE);
    if (status != UCS_OK) {
        return status;
    }
    attr->packed_size = data.length;
    if (ucp_data_is_generic(&data)) {
        data.generic.type->ops.finish(data.generic.state);
    }
    return UCS_OK;
}

size_t ucp_data_span(ucp_data_t *data, size_t offset, void **span)
{
    if (offset >= data->length) {
        return 0;
    }
    if (ucp_data_is_flat(data)) {
        *span = data->bytes + offset;
        return data->length - offset;
    }

    while (offset - data->iov.entry_offset >= data->iov.entry->length) {
        data->iov.entry_offset += data->iov.entry->length;
        data->iov.entry++;
    }
    *span = (char *)data->iov.entry->buffer + (offset - data->iov.entry_offset);
    return data->iov.entry->length - (offset - data->iov.entry_offset);
}

static uct_gpu_home_t *home_of_span(const ucp_data_t *data, const void *span)
{
    uct_gpu_buffer_t buffer;

    if (data->type == UCP_DATA_GPU_IOV) {
        return uct_gpu->identify(span, &buffer) ? buffer.home : NULL;
    }
    return ucp_data_gpu_home(data);
}

static void copy_gpu_span(ucp_data_t *data, uct_gpu_home_t *home, char *flat, void *span,
                          size_t length, ucp_direction_t direction)
{
    if (data->status == UCS_OK) {
        data->status = direction == UCP_DATA_SOURCE ? ucp_gpu_read(home, flat, span, length)
                                                    : ucp_gpu_write(home, span, flat, length);
    }
}

/* Copies between @a flat and the next @a length bytes of a datatype that is not generic. */
static void copy_spans(ucp_data_t *data, char *flat, size_t length, ucp_direction_t direction)
{
    size_t part;
    void *span;

    while (length > 0 && (part = ucs_min(length, ucp_data_span(data, data->offset, &span))) != 0) {
        uct_gpu_home_t *home = home_of_span(data, span);

        if (home != NULL) {
            copy_gpu_span(data, home, flat, span, part, direction);
        } else if (direction == UCP_DATA_SOURCE) {
            ucs_copy(flat, span, part);
        } else {
            ucs_copy(span, flat, part);
        }
        data->offset += part;
        flat += part;
        length -= part;
    }
}

size_t ucp_data_pack(ucp_data_t *data, char *to, size_t length)
{
    size_t packed;

    if (!ucp_data_is_generic(data)) {
        copy_spans(data, to, length, UCP_DATA_SOURCE);
        return ucp_data_has_spans(data) || data->status == UCS_OK ? length : 0;
    }

    packed = data->generic.type->ops.pack(data->generic.state, data->offset, to, length);
    if (packed == 0 || packed > length) {
        data->status =
            ucs_refuse(UCS_ERR_INVALID_PARAM,
                       "a generic datatype packed %zu bytes into room for %zu", packed, length);
        return 0;
    }
    data->offset += packed;
    return packed;
}

static void unpack_generic(ucp_data_t *data, size_t offset, const char *from, size_t length)
{
    if (data->status == UCS_OK) {
        data->status = data->generic.type->ops.unpack(data->generic.state, offset, from, length);
    }
}

static void set_aside(ucp_data_t *data, const char *from, size_t length, ucs_buffers_t *buffers)
{
    ucp_set_aside_t *piece = ucs_buffer_get(buffers, sizeof(*piece) + length);
    ucp_set_aside_t *last = data->generic.last_set_aside;

    if (piece == NULL) {
        data->status = UCS_ERR_NO_MEMORY;
        return;
    }
    *piece = (ucp_set_aside_t){last != NULL ? last->next : piece, data->offset, length};
    memcpy(piece->bytes, from, length);
    if (last != NULL) {
        last->next = piece;
    }
    data->generic.last_set_aside = piece;
}

static void drain_set_aside(ucp_data_t *data, bool discard, ucs_buffers_t *buffers)
{
    ucp_set_aside_t *last = data->generic.last_set_aside;

    while (data->generic.last_set_aside != NULL) {
        ucp_set_aside_t *first = last->next;

        if (!discard) {
            unpack_generic(data, first->offset, first->bytes, first->length);
        }
        last->next = first->next;
        if (first == last) {
            data->generic.last_set_aside = NULL;
        }
        ucs_buffer_put(buffers, first, sizeof(*first) + first->length);
    }
}

void ucp_data_unpack_other(ucp_data_t *data, const char *from, size_t length, bool in_user_call,
                           ucs_buffers_t *buffers)
{
    if (!ucp_data_is_generic(data)) {
        copy_spans(data, (char *)from, length, UCP_DATA_TARGET);
        return;
    }
    if (length == 0) {
        return;
    }
    if (in_user_call) {
        drain_set_aside(data, false, buffers);
        unpack_generic(data, data->offset, from, length);
    } else {
        set_aside(data, from, length, buffers);
    }
    data->offset += length;
}

void ucp_data_finish_generic(ucp_data_t *data, bool failed, ucs_buffers_t *buffers)
{
    drain_set_aside(data, failed, buffers);
    data->generic.type->ops.finish(data->generic.state);
}
