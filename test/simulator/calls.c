/* The programs' calls of the library. Each completion goes to the model, and frees its buffer. */
#include "model.h"
#include "node.h"

#include <string.h>

#define AM_ID         7
#define CHATTER_AM_ID 8

static ucp_worker_h worker_of(const program_t *program)
{
    return nodes[program->side].worker;
}

static void trace_call(const call_t *call, const char *outcome)
{
    trace(call->program->side, "%s %d, %zu bytes: %s", kind_name(call->kind),
          call->operation != NULL ? (int)call->operation->index : -1, call->length, outcome);
}

/* @a length is what a receive reports. */
static void complete(call_t *call, ucs_status_t status, size_t length)
{
    require(call->state == CALL_PENDING, "a %s completed twice", kind_name(call->kind));
    trace_call(call, ucs_status_string(status));
    if (call->request != NULL) {
        ucp_request_free(call->request);
        call->request = NULL;
    }
    call->state = CALL_DONE;
    call->status = status;
    call->done_order = ++call->program->order;
    call->program->pending_count--;

    model_check_completion(call, length);
    if (call->buffer != NULL) {
        buffer_take_back(call->buffer, call->length, kind_name(call->kind));
    }
}

static void on_done(UCS_UNUSED void *request, ucs_status_t status, void *call)
{
    complete(call, status, 0);
}

static void on_received(UCS_UNUSED void *request, ucs_status_t status, size_t length, void *call)
{
    complete(call, status, length);
}

static void complete_tag_receive(call_t *call, ucs_status_t status, const ucp_tag_recv_info_t *info)
{
    if (status == UCS_OK) {
        model_check_tag(call, info->sender_tag);
    }
    complete(call, status, status == UCS_OK ? info->length : 0);
}

static void on_tag_received(UCS_UNUSED void *request, ucs_status_t status,
                            const ucp_tag_recv_info_t *info, void *call)
{
    complete_tag_receive(call, status, info);
}

static ucp_request_param_t begin(call_t *call, program_t *program, operation_t *operation,
                                 kind_t kind, const char *pattern, size_t length)
{
    *call = (call_t){
        .program = program,
        .operation = operation,
        .kind = kind,
        .state = CALL_PENDING,
        .buffer = length != 0 ? buffer_new(pattern, length) : NULL,
        .length = length,
        .made_order = ++program->order,
    };
    program->pending_count++;
    program->last_call_time = world.now;
    trace_call(call, "begins");
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_done,
        .user_data = call,
    };
}

/* Returns true if the call is over already. */
static bool is_immediate(call_t *call, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_PTR(result)) {
        call->request = result;
    }
    return call->request == NULL;
}

static void follow(call_t *call, ucs_status_ptr_t result, const size_t *length)
{
    if (is_immediate(call, result)) {
        complete(call, UCS_PTR_RAW_STATUS(result), length != NULL ? *length : 0);
    }
}

/* Sometimes describes the buffer as two pieces. */
static void *describe(call_t *call, ucp_request_param_t *param, size_t *count)
{
    size_t first;

    *count = call->length;
    if (call->length < 2 || !one_in(8)) {
        return call->buffer;
    }
    first = 1 + random_below(call->length - 1);
    call->pieces[0] = (ucp_dt_iov_t){call->buffer, first};
    call->pieces[1] = (ucp_dt_iov_t){call->buffer + first, call->length - first};
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param->datatype = ucp_dt_make_iov();
    *count = ucs_array_size(call->pieces);
    return call->pieces;
}

static void set_flags(ucp_request_param_t *param, uint32_t flags)
{
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param->flags = flags;
}

static ucs_status_ptr_t send_payload(const program_t *program, operation_t *operation,
                                     ucp_request_param_t *param)
{
    ucp_ep_h ep = program->ep;
    size_t count;
    void *data = describe(&operation->call, param, &count);

    switch (operation->kind) {
    case KIND_TAG:
        return ucp_tag_send_nbx(ep, data, count, operation->index, param);
    case KIND_SYNC_TAG:
        return ucp_tag_send_sync_nbx(ep, data, count, operation->index, param);
    case KIND_AM:
        set_flags(param, operation->index == 0 && !program->other->has_address
                             ? UCP_AM_SEND_FLAG_REPLY
                             : 0);
        return ucp_am_send_nbx(ep, AM_ID, &operation->index, sizeof(operation->index), data, count,
                               param);
    case KIND_STREAM:
        return ucp_stream_send_nbx(ep, data, count, param);
    default:
        return ucp_put_nbx(ep, data, count, (uintptr_t)program->region + operation->offset,
                           program->key, param);
    }
}

static ucs_status_ptr_t send_atomic(const program_t *program, const operation_t *operation,
                                    ucp_request_param_t *param)
{
    uint64_t operand = operation->after - operation->before;
    ucp_atomic_op_t opcode = UCP_ATOMIC_OP_ADD;

    if (operation->kind == KIND_SWAP) {
        opcode = UCP_ATOMIC_OP_SWAP;
        operand = operation->after;
    } else if (operation->kind == KIND_COMPARE_SWAP) {
        opcode = UCP_ATOMIC_OP_CSWAP;
        operand = operation->before;
    }
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param->datatype = ucp_dt_make_contig(sizeof(operand));
    if (operation->kind != KIND_ADD) {
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param->reply_buffer = operation->call.buffer;
    }
    return ucp_atomic_op_nbx(program->ep, opcode, &operand, 1, (uintptr_t)program->region,
                             program->key, param);
}

static ucs_status_ptr_t start(const program_t *program, operation_t *operation,
                              ucp_request_param_t *param)
{
    switch (operation->kind) {
    case KIND_GET:
        return ucp_get_nbx(program->ep, operation->call.buffer, operation->length,
                           (uintptr_t)program->region + operation->offset, program->key, param);
    case KIND_FENCE:
        return UCS_STATUS_PTR(ucp_worker_fence(worker_of(program)));
    case KIND_FLUSH:
        return ucp_ep_flush_nbx(program->ep, param);
    case KIND_WORKER_FLUSH:
        return ucp_worker_flush_nbx(worker_of(program), param);
    default:
        return is_atomic(operation->kind) ? send_atomic(program, operation, param)
                                          : send_payload(program, operation, param);
    }
}

void call_issue(program_t *program, operation_t *operation)
{
    const char *content = operation->pattern;
    size_t length = operation->length;
    ucp_request_param_t param;

    if (operation->kind == KIND_GET) {
        content = pattern_choose();
    } else if (is_atomic(operation->kind) && operation->kind != KIND_ADD) {
        content = (const char *)&operation->after;
        length = sizeof(operation->after);
    }
    param = begin(&operation->call, program, operation, operation->kind, content, length);
    follow(&operation->call, start(program, operation, &param), NULL);
}

/* It takes any tag, so the order of matching is on test. */
void call_tag_receive(program_t *program, operation_t *operation)
{
    call_t *call = &operation->receive;
    ucp_request_param_t param =
        begin(call, program, operation, KIND_TAG_RECEIVE, NULL, operation->length);
    ucp_tag_recv_info_t info = {0};
    ucs_status_ptr_t result;
    size_t count;
    void *data = describe(call, &param, &count);

    param.cb.recv = on_tag_received;
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.tag_info = &info;
    result = ucp_tag_recv_nbx(worker_of(program), data, count, 0, 0, &param);
    if (is_immediate(call, result)) {
        complete_tag_receive(call, UCS_PTR_RAW_STATUS(result), &info);
    }
}

/* After an error, only a receive that takes whatever is left gets the stream's last bytes. */
void call_stream_receive(program_t *program)
{
    size_t left = program->other->stream_length - program->stream_read;
    call_t *call = &program->stream_receive;
    bool waits_for_all = call->status == UCS_OK && one_in(2);
    ucp_request_param_t param = begin(call, program, NULL, KIND_STREAM_RECEIVE, NULL,
                                      ucs_min(left, random_between(64, 64 * UCS_KIB + left / 8)));
    size_t length = 0;

    param.cb.recv_stream = on_received;
    set_flags(&param, waits_for_all ? UCP_STREAM_RECV_FLAG_WAITALL : 0);
    call->waits_for_all = waits_for_all;
    follow(call, ucp_stream_recv_nbx(program->ep, call->buffer, call->length, &length, &param),
           &length);
}

void call_close(program_t *program, bool by_force)
{
    ucp_request_param_t param = begin(&program->close, program, NULL, KIND_CLOSE, NULL, 0);
    ucp_ep_h ep = program->ep;

    program->ep = NULL;
    set_flags(&param, by_force ? UCP_EP_CLOSE_FLAG_FORCE : 0);
    follow(&program->close, ucp_ep_close_nbx(ep, &param), NULL);
}

static ucs_status_t on_active_message(void *arg, const void *header, size_t header_length,
                                      void *data, size_t length, const ucp_am_recv_param_t *details)
{
    program_t *program = arg;
    operation_t *operation = model_check_active_message(program, header, header_length, length);
    call_t *call = &operation->receive;
    ucp_request_param_t param = begin(call, program, operation, KIND_AM_RECEIVE, NULL, length);

    require(length != 0, "an active message is empty");

    if ((details->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) && program->phase == PHASE_WORKING) {
        program_adopt_endpoint(program, details->reply_ep);
    }
    if (!(details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        memcpy(call->buffer, data, length);
        complete(call, UCS_OK, length);
        return UCS_OK;
    }
    param.cb.recv_am = on_received;
    follow(call, ucp_am_recv_data_nbx(worker_of(program), data, call->buffer, length, &param),
           &length);
    return UCS_INPROGRESS;
}

void call_chatter(const program_t *program)
{
    ucs_status_ptr_t result =
        ucp_am_send_nbx(program->ep, CHATTER_AM_ID, NULL, 0, NULL, 0, &(ucp_request_param_t){0});

    if (UCS_PTR_IS_PTR(result)) {
        ucp_request_free(result);
    }
}

static ucs_status_t on_chatter(UCS_UNUSED void *arg, UCS_UNUSED const void *header,
                               UCS_UNUSED size_t header_length, UCS_UNUSED void *data,
                               UCS_UNUSED size_t length,
                               UCS_UNUSED const ucp_am_recv_param_t *details)
{
    return UCS_OK;
}

static void set_handler(program_t *program, unsigned id, ucp_am_recv_callback_t handler)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .cb = handler,
        .arg = program,
    };

    require(ucp_worker_set_am_recv_handler(worker_of(program), &param) == UCS_OK,
            "the handler is refused");
}

void calls_handle_active_messages(program_t *program)
{
    set_handler(program, AM_ID, on_active_message);
    set_handler(program, CHATTER_AM_ID, on_chatter);
}

static void visit_if_pending(call_t *call, void (*visit)(call_t *call))
{
    if (call->state == CALL_PENDING) {
        visit(call);
    }
}

void calls_visit_pending(program_t *program, void (*visit)(call_t *call))
{
    for (unsigned i = 0; i < program->count; i++) {
        visit_if_pending(&program->operations[i].call, visit);
    }
    for (unsigned i = 0; i < program->other->count; i++) {
        visit_if_pending(&program->other->operations[i].receive, visit);
    }
    visit_if_pending(&program->stream_receive, visit);
    visit_if_pending(&program->close, visit);
}
