#include "data.h"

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

static ucs_status_t init_iov(ucp_data_t *data, const ucp_dt_iov_t *iov, size_t count)
{
    size_t length = 0;

    if (iov == NULL && count != 0) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "an IOV of %zu entries has no buffer", count);
    }
    for (size_t i = 0; i < count; i++) {
        if (__builtin_add_overflow(length, iov[i].length, &length)) {
            return ucs_refuse(UCS_ERR_INVALID_PARAM, "the lengths of an IOV overflow");
        }
    }
    *data = (ucp_data_t){.type = UCP_DATATYPE_IOV, .length = length, .iov.entry = iov};
    return UCS_OK;
}

static void init_generic(ucp_data_t *data, const ucp_generic_type_t *type, const void *buffer,
                         size_t count, ucp_direction_t direction)
{
    void *state = direction == UCP_DATA_SOURCE
                      ? type->ops.start_pack(type->context, buffer, count)
                      : type->ops.start_unpack(type->context, (void *)buffer, count);

    *data = (ucp_data_t){
        .type = UCP_DATATYPE_GENERIC,
        .length = type->ops.packed_size(state),
        .generic = {.type = type, .state = state},
    };
}

ucs_status_t ucp_data_init_other(ucp_data_t *data, const void *buffer, size_t count,
                                 const ucp_request_param_t *param, ucp_direction_t direction)
{
    if (!ucp_param_is_for_host(param)) {
        return ucs_refuse(UCS_ERR_UNSUPPORTED, "only host memory is supported, not memory type %d",
                          (int)param->memory_type);
    }

    switch (param->datatype & UCP_DATATYPE_CLASS_MASK) {
    case UCP_DATATYPE_CONTIG:
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "%zu elements overflow a length", count);
    case UCP_DATATYPE_IOV:
        return init_iov(data, buffer, count);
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
    if (ucp_data_is_contiguous(data)) {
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

/* Copies between @a flat and the next @a length bytes of a datatype that has spans. */
static void copy_spans(ucp_data_t *data, char *flat, size_t length, ucp_direction_t direction)
{
    size_t part;
    void *span;

    while (length > 0 && (part = ucs_min(length, ucp_data_span(data, data->offset, &span))) != 0) {
        if (direction == UCP_DATA_SOURCE) {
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
        return length;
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
