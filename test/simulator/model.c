/*
 * What must arrive, and how. A target treats its memory as real programs do: once it knows that a
 * put is there, it overwrites it. So a put that is applied again leaves its mark.
 *
 * All of a program's atomics work on one counter, each taking it from one known value to the next.
 */
#include "model.h"

#include "faults.h"
#include "node.h"

#include <inttypes.h>
#include <string.h>

#define OPERATION_FORMAT "%c's %s %u of %zu bytes"
#define OPERATION_ARGS(program, operation)                                                         \
    side_name((program)->side), kind_name((operation)->kind), (operation)->index,                  \
        (operation)->length

static bool holds_pattern(const char *bytes, const operation_t *operation)
{
    return operation->pattern != NULL ? memcmp(bytes, operation->pattern, operation->length) == 0
                                      : bytes_are_all(bytes, operation->length, BLANK);
}

void model_fill_region(program_t *program)
{
    size_t put_offset = 0;

    for (unsigned i = 0; i < program->count; i++) {
        const operation_t *operation = &program->operations[i];

        if (operation->kind == KIND_PUT) {
            put_offset = operation->offset;
        } else if (operation->kind == KIND_GET && operation->pattern != NULL &&
                   operation->offset != put_offset) {
            memcpy(program->region + operation->offset, operation->pattern, operation->length);
        }
    }
}

static void consume_put(program_t *program, operation_t *put)
{
    trace(!program->side, "has put %u", put->index);
    put->has_arrived = true;
    if (!put->is_read_back) {
        memset(program->region + put->offset, POISON, put->length);
    }
    cover(PUTS);
}

static uint64_t counter_of(const program_t *program)
{
    uint64_t counter;

    memcpy(&counter, program->region, sizeof(counter));
    return counter;
}

/* The first @a count operations must have been applied, because of @a witness. */
static void require_applied(program_t *program, unsigned count, const char *witness)
{
    for (; program->applied_count < count; program->applied_count++) {
        operation_t *operation = &program->operations[program->applied_count];
        bool is_applied = !is_atomic(operation->kind) || counter_of(program) >= operation->after;

        if (operation->kind == KIND_PUT && !operation->has_arrived) {
            is_applied = holds_pattern(program->region + operation->offset, operation);
            consume_put(program, operation);
        }
        require(is_applied, OPERATION_FORMAT " is not applied, in spite of %s",
                OPERATION_ARGS(program, operation), witness);
    }
}

/* The operation has had an effect at the target. */
static void check_fence(program_t *program, const operation_t *operation)
{
    if (operation->fenced_count > program->applied_count) {
        world.covered[COVERED_FENCES] += operation->fenced_count - program->applied_count;
        require_applied(program, operation->fenced_count, "a fence");
    }
}

static void watch_counter(program_t *program)
{
    while (program->counter != counter_of(program) &&
           (program->next_atomic < program->sure_count || program->sure_count == program->count)) {
        const operation_t *operation = &program->operations[program->next_atomic];

        require(program->next_atomic++ < program->issued,
                "%c's atomics were lost, doubled or reordered: the counter is %" PRIu64,
                side_name(program->side), counter_of(program));
        if (is_atomic(operation->kind)) {
            program->counter = operation->after;
            check_fence(program, operation);
            cover(ATOMICS);
        }
    }
}

static void watch_put(program_t *program, operation_t *put)
{
    const char *bytes = program->region + put->offset;

    if (bytes[0] == BLANK && bytes[put->length - 1] == BLANK) {
        return;
    }
    check_fence(program, put);
    if (put->length <= SMALL_PUT_MAX && bytes[put->length - 1] != BLANK) {
        require(holds_pattern(bytes, put), OPERATION_FORMAT " is damaged",
                OPERATION_ARGS(program, put));
        consume_put(program, put);
    }
}

void model_watch_memory(void)
{
    for (int side = 0; side < SIDES; side++) {
        program_t *program = &programs[side];

        watch_counter(program);
        for (unsigned i = program->applied_count; i < program->issued; i++) {
            operation_t *operation = &program->operations[i];

            if (operation->kind == KIND_PUT && !operation->has_arrived) {
                watch_put(program, operation);
            }
        }
    }
}

void model_check_tag(const call_t *receive, ucp_tag_t tag)
{
    require(tag == receive->operation->index, "%c received tag %" PRIu64 " in place of %u",
            side_name(receive->program->side), tag, receive->operation->index);
}

/* One whose payload was lost with its sender never reaches its handler, though later ones may. */
operation_t *model_check_active_message(program_t *receiver, const void *header,
                                        size_t header_length, size_t length)
{
    program_t *sender = receiver->other;
    operation_t *operation;
    unsigned index;

    require(header_length == sizeof(index), "an active message's header is damaged");
    memcpy(&index, header, sizeof(index));
    do {
        require(receiver->next_am < sender->issued, "%c got active message %u, which is not due",
                side_name(receiver->side), index);
        operation = &sender->operations[receiver->next_am++];
    } while (operation->kind != KIND_AM ||
             (operation->index != index && model_excuses_errors(sender)));

    require(index == operation->index && length == operation->length,
            "%c got active message %u in place of %u", side_name(receiver->side), index,
            operation->index);
    return operation;
}

static void check_received(const call_t *call, size_t length)
{
    program_t *sender = call->program->other;
    operation_t *operation = call->operation;

    require(length == operation->length && holds_pattern(call->buffer, operation),
            OPERATION_FORMAT " arrived damaged", OPERATION_ARGS(sender, operation));
    operation->has_arrived = true;
    check_fence(sender, operation);
    cover(MESSAGES);
}

/* A receive that fails may have taken bytes too. */
static void check_streamed(const call_t *call, size_t length)
{
    program_t *receiver = call->program;
    program_t *sender = receiver->other;

    require(length <= call->length &&
                memcmp(call->buffer, sender->stream_pattern + receiver->stream_read, length) == 0,
            "%c's stream is damaged after byte %zu", side_name(sender->side),
            receiver->stream_read);
    receiver->stream_read += length;
    receiver->has_stream_ended = call->status != UCS_OK && !call->waits_for_all;

    for (unsigned i = 0; i < sender->issued; i++) {
        operation_t *operation = &sender->operations[i];

        if (operation->kind == KIND_STREAM && !operation->has_arrived &&
            operation->offset < receiver->stream_read) {
            check_fence(sender, operation);
            operation->has_arrived = operation->offset + operation->length <= receiver->stream_read;
            world.covered[COVERED_MESSAGES] += operation->has_arrived;
        }
    }
}

static void promise_sends_completed_before(program_t *program, uint64_t order)
{
    for (unsigned i = 0; i < program->issued; i++) {
        operation_t *operation = &program->operations[i];
        const call_t *call = &operation->call;

        operation->is_promised |= is_message(operation->kind) && call->state == CALL_DONE &&
                                  call->status == UCS_OK && call->done_order < order;
    }
}

static void check_success(const call_t *call, size_t length)
{
    const operation_t *operation = call->operation;
    program_t *program = call->program;

    switch (call->kind) {
    case KIND_SYNC_TAG:
        require(operation->receive.state != CALL_UNMADE, OPERATION_FORMAT " completed unmatched",
                OPERATION_ARGS(program, operation));
        break;
    case KIND_GET:
        require(holds_pattern(call->buffer, operation), OPERATION_FORMAT " has the wrong bytes",
                OPERATION_ARGS(program, operation));
        cover(GETS);
        break;
    case KIND_FETCH_ADD:
    case KIND_SWAP:
    case KIND_COMPARE_SWAP:
        require(memcmp(call->buffer, &operation->before, sizeof(operation->before)) == 0,
                OPERATION_FORMAT " has the wrong result", OPERATION_ARGS(program, operation));
        break;
    case KIND_FLUSH:
    case KIND_WORKER_FLUSH:
        /* A failed endpoint fails only one flush of its worker. */
        if (call->kind == KIND_FLUSH || !model_excuses_errors(program)) {
            require_applied(program, operation->index, "a flush");
            promise_sends_completed_before(program, call->made_order);
        }
        break;
    case KIND_CLOSE:
        if (program->ending != ENDING_FORCED_CLOSE && program->error == UCS_OK) {
            require_applied(program, program->issued, "a close");
            promise_sends_completed_before(program, call->made_order);
        }
        break;
    case KIND_TAG_RECEIVE:
    case KIND_AM_RECEIVE:
        check_received(call, length);
        break;
    default:
        break;
    }
}

void model_check_completion(const call_t *call, size_t length)
{
    program_t *program = call->program;
    bool is_withdrawn = call->is_cancelled ||
                        (call->kind == KIND_STREAM_RECEIVE && program->phase == PHASE_CLOSING);

    if (call->kind == KIND_STREAM_RECEIVE) {
        check_streamed(call, length);
    }
    if (call->status == UCS_OK) {
        check_success(call, length);
    } else if (!is_withdrawn) {
        model_check_failed_call(call);
    }
}

/* A destroy cancels the open requests, and still sends the atomics that had no request. */
void model_note_destroying(program_t *program)
{
    for (unsigned i = program->issued; i-- > 0;) {
        const call_t *call = &program->operations[i].call;

        if (call->state == CALL_PENDING && is_atomic(call->kind)) {
            program->sure_count = i;
        }
    }
}

/* A destroy delivers all completed sends, or warns that it could not. */
void model_note_destroyed(program_t *program)
{
    if (program->ending != ENDING_KILL && program->ending != ENDING_FORCED_CLOSE &&
        program->error == UCS_OK && !nodes[program->side].has_abandoned_sends &&
        !model_may_give_up_early(program, UCS_ERR_CONNECTION_RESET) &&
        fault_history.doomed_at == 0) {
        promise_sends_completed_before(program, UINT64_MAX);
    }
}

static void check_put_at_end(const program_t *program, const operation_t *put)
{
    const char *bytes = program->region + put->offset;

    if (put->has_arrived) {
        require(put->is_read_back ? holds_pattern(bytes, put)
                                  : bytes_are_all(bytes, put->length, POISON),
                OPERATION_FORMAT " was applied again", OPERATION_ARGS(program, put));
    } else if (!bytes_are_all(bytes, put->length, BLANK) && !holds_pattern(bytes, put)) {
        for (size_t i = 0; i < put->length; i++) {
            require(bytes[i] == BLANK || bytes[i] == put->pattern[i],
                    OPERATION_FORMAT " wrote a wrong byte", OPERATION_ARGS(program, put));
        }
    }
}

void model_check_outcome(void)
{
    for (int side = 0; side < SIDES; side++) {
        const program_t *program = &programs[side];
        /* In wild weather, a receiver may have given its peer up before the message came. */
        bool is_owed = program->other->ending == ENDING_ORDERLY && world.weather != WEATHER_WILD;

        for (unsigned i = 0; i < program->count; i++) {
            const operation_t *operation = &program->operations[i];

            if (operation->kind == KIND_PUT) {
                check_put_at_end(program, operation);
            } else if (operation->is_promised && is_owed) {
                require(operation->has_arrived, OPERATION_FORMAT " was lost",
                        OPERATION_ARGS(program, operation));
                world.covered[COVERED_PROMISES] += program->has_left;
            }
        }
    }
}
