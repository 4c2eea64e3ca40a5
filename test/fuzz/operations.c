/* The users' calls. Each buffer is freed as its operation ends, so ASan sees any later access. */
#include "scene.h"

#include <stdlib.h>
#include <string.h>

#define OPERATIONS_MAX 64
#define LENGTH_MAX     (512 * UCS_KIB)
#define AM_ID          1
#define TAG            1

typedef struct operation {
    const side_t *side; /* NULL while the slot is free */
    operation_kind_t kind;
    void *request;
    char *buffer;
    size_t length;
} operation_t;

static operation_t operations[OPERATIONS_MAX];

const char *operations_pattern(void)
{
    static char pattern[LENGTH_MAX];

    if (pattern[0] == 0) {
        for (size_t i = 0; i < sizeof(pattern); i++) {
            pattern[i] = (char)(1 + i % 251);
        }
    }
    return pattern;
}

/* Returns NULL if too many are open. */
static operation_t *prepare(const side_t *side, operation_kind_t kind, size_t length,
                            bool is_source)
{
    operation_t *operation = operations;

    while (operation->side != NULL) {
        if (++operation == operations + OPERATIONS_MAX) {
            return NULL;
        }
    }
    *operation = (operation_t){side, kind, NULL, calloc(1, ucs_max(length, 1)), length};
    REQUIRE(operation->buffer != NULL);
    if (is_source) {
        memcpy(operation->buffer, operations_pattern(), length);
    }
    return operation;
}

/* @a length bytes are to be the pattern, and all of a get's. */
static void finish(operation_t *operation, ucs_status_t status, size_t length)
{
    REQUIRE(operation->side != NULL && status <= UCS_OK && status > UCS_ERR_LAST);
    if (operation->kind == OPERATION_GET) {
        length = operation->length;
    }
    if (status == UCS_OK) {
        REQUIRE(length <= operation->length);
        REQUIRE(scene.is_tampered || memcmp(operation->buffer, operations_pattern(), length) == 0);
    }
    if (operation->request != NULL) {
        ucp_request_free(operation->request);
    }
    free(operation->buffer);
    *operation = (operation_t){0};
}

static void sent(UCS_UNUSED void *request, ucs_status_t status, void *operation)
{
    finish(operation, status, 0);
}

static void tag_received(UCS_UNUSED void *request, ucs_status_t status,
                         const ucp_tag_recv_info_t *info, void *operation)
{
    finish(operation, status, status == UCS_OK ? info->length : 0);
}

static void data_received(UCS_UNUSED void *request, ucs_status_t status, size_t length, void *arg)
{
    operation_t *operation = arg;

    REQUIRE(status != UCS_OK || length <= operation->length);
    finish(operation, status, operation->kind == OPERATION_STREAM_RECEIVE ? 0 : length);
}

static ucp_request_param_t param_for(operation_t *operation)
{
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = sent,
        .user_data = operation,
    };
}

static void started(operation_t *operation, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        operation->request = request;
    } else {
        finish(operation, UCS_PTR_STATUS(request), 0);
    }
}

static ucs_status_t take_message(void *arg, const void *header, size_t header_length, void *data,
                                 size_t length, const ucp_am_recv_param_t *attributes)
{
    static char copy[LENGTH_MAX];
    const side_t *side = arg;
    ucp_request_param_t param;
    operation_t *receive;

    REQUIRE(header_length <= sizeof(copy));
    if (header_length != 0) {
        memcpy(copy, header, header_length);
    }
    if (!(attributes->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        if (length != 0 && length <= sizeof(copy)) {
            memcpy(copy, data, length);
            REQUIRE(scene.is_tampered || memcmp(copy, operations_pattern(), length) == 0);
        }
        return UCS_OK;
    }
    receive = length <= LENGTH_MAX ? prepare(side, OPERATION_AM, length, false) : NULL;
    if (receive == NULL) {
        return UCS_ERR_REJECTED;
    }
    param = param_for(receive);
    param.cb.recv_am = data_received;
    started(receive, ucp_am_recv_data_nbx(side->worker, data, receive->buffer, length, &param));
    return UCS_OK;
}

void operations_take_messages(side_t *side)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = AM_ID,
        .cb = take_message,
        .arg = side,
    };

    REQUIRE(ucp_worker_set_am_recv_handler(side->worker, &handler) == UCS_OK);
}

void operation_access(side_t *side, operation_kind_t kind, ucp_rkey_h key, uint64_t address,
                      size_t length)
{
    static const uint64_t operand = 1;
    bool is_atomic = kind == OPERATION_ADD || kind == OPERATION_FETCH_ADD;
    operation_t *operation =
        prepare(side, kind, is_atomic ? sizeof(operand) : length, kind == OPERATION_PUT);
    ucp_request_param_t param = param_for(operation);

    if (operation == NULL) {
        return;
    }
    if (!is_atomic) {
        started(operation,
                kind == OPERATION_PUT
                    ? ucp_put_nbx(side->ep, operation->buffer, length, address, key, &param)
                    : ucp_get_nbx(side->ep, operation->buffer, length, address, key, &param));
        return;
    }
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE |
                          (kind == OPERATION_FETCH_ADD ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0);
    param.datatype = ucp_dt_make_contig(sizeof(operand));
    param.reply_buffer = operation->buffer;
    started(operation,
            ucp_atomic_op_nbx(side->ep, UCP_ATOMIC_OP_ADD, &operand, 1, address, key, &param));
}

static bool is_receive(operation_kind_t kind)
{
    return kind == OPERATION_TAG_RECEIVE || kind == OPERATION_STREAM_RECEIVE;
}

static void cancel_receives(const side_t *side)
{
    for (operation_t *open = operations; open < operations + OPERATIONS_MAX; open++) {
        if (open->side == side && is_receive(open->kind)) {
            ucp_request_cancel(side->worker, open->request);
        }
    }
}

static ucs_status_ptr_t call(side_t *side, operation_t *operation)
{
    ucp_request_param_t param = param_for(operation);
    size_t length = operation->length;
    char *buffer = operation->buffer;
    ucp_ep_h ep = side->ep;

    switch (operation->kind) {
    case OPERATION_TAG_SEND:
        return ucp_tag_send_nbx(ep, buffer, length, TAG, &param);
    case OPERATION_TAG_SEND_SYNC:
        return ucp_tag_send_sync_nbx(ep, buffer, length, TAG, &param);
    case OPERATION_TAG_RECEIVE:
        param.cb.recv = tag_received;
        return ucp_tag_recv_nbx(side->worker, buffer, length, TAG, length % 3 != 0, &param);
    case OPERATION_AM:
    case OPERATION_AM_EAGER:
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags =
            operation->kind == OPERATION_AM ? UCP_AM_SEND_FLAG_REPLY : UCP_AM_SEND_FLAG_EAGER;
        return ucp_am_send_nbx(ep, AM_ID, operations_pattern(), 8, buffer, length, &param);
    case OPERATION_STREAM_SEND:
        return ucp_stream_send_nbx(ep, buffer, length, &param);
    case OPERATION_STREAM_RECEIVE:
        param.cb.recv_stream = data_received;
        return ucp_stream_recv_nbx(ep, buffer, length, &length, &param);
    case OPERATION_FLUSH:
        return ucp_ep_flush_nbx(ep, &param);
    default:
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = operation->kind == OPERATION_FORCE_CLOSE ? UCP_EP_CLOSE_FLAG_FORCE : 0;
        side->ep = NULL;
        return ucp_ep_close_nbx(ep, &param);
    }
}

static void flood(const side_t *side, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ucs_status_ptr_t send = ucp_tag_send_nbx(side->ep, operations_pattern(), 4 * UCS_KIB + 1,
                                                 TAG + 1, &(ucp_request_param_t){0});

        if (UCS_PTR_IS_PTR(send)) {
            ucp_request_free(send);
        }
        if (i % 10 == 0) {
            scene_settle();
        }
    }
}

void operation_start(side_t *side, operation_kind_t kind, size_t length)
{
    unsigned region = kind == OPERATION_GET ? REGION_READ_ONLY : REGION_WRITABLE;
    operation_t *operation;

    if (kind == OPERATION_CANCEL) {
        cancel_receives(side);
        return;
    }
    scene_connect(side);
    if (kind == OPERATION_FENCE) {
        REQUIRE(ucp_worker_fence(side->worker) == UCS_OK);
    } else if (kind == OPERATION_FLOOD) {
        flood(side, length / (2 * UCS_KIB));
    } else if (kind >= OPERATION_PUT && kind <= OPERATION_FETCH_ADD) {
        operation_access(side, kind, side->keys[region], (uintptr_t)scene.regions[region].bytes,
                         ucs_min(length, scene.region_size));
    } else if ((operation = prepare(side, kind, length, !is_receive(kind))) != NULL) {
        started(operation, call(side, operation));
    }
}

unsigned operations_open(void)
{
    unsigned count = 0;

    for (unsigned i = 0; i < OPERATIONS_MAX; i++) {
        count += operations[i].side != NULL;
    }
    return count;
}

void operations_abandon(void)
{
    for (unsigned i = 0; i < OPERATIONS_MAX; i++) {
        if (operations[i].side != NULL) {
            ucp_request_free(operations[i].request);
        }
    }
}

void operations_free(void)
{
    for (unsigned i = 0; i < OPERATIONS_MAX; i++) {
        free(operations[i].buffer);
    }
    memset(operations, 0, sizeof(operations));
}
