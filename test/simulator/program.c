/* The course of a program: from its first call to the end of its worker. */
#include "faults.h"
#include "model.h"
#include "node.h"

/* How often it looks at the other side, the lanes and the deadlines when nothing happens. */
#define POLL_INTERVAL (250 * UCS_MSEC)

#define CHATTER_INTERVAL UCS_SEC

program_t programs[SIDES];

static node_t *node_of(const program_t *program)
{
    return &nodes[program->side];
}

static void on_error(void *arg, UCS_UNUSED ucp_ep_h ep, ucs_status_t status)
{
    program_t *program = arg;

    require(status != UCS_OK && ++program->error_callbacks == 1,
            "%c's error callback ran twice, or without an error", side_name(program->side));
}

static void on_lane_event(const laneway_event_t *event, void *program)
{
    model_check_lane_event(program, event);
}

/* Gives @a program the region that it will access, on the other side. */
static void map_region(program_t *program)
{
    ucp_context_h context = node_of(program->other)->context;
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = program->region = buffer_new(NULL, program->region_length),
        .length = program->region_length,
    };
    size_t size;

    model_fill_region(program);
    require(ucp_mem_map(context, &params, &program->memory) == UCS_OK &&
                ucp_rkey_pack(context, program->memory, &program->packed_key, &size) == UCS_OK,
            "cannot map a region");
}

void program_adopt_endpoint(program_t *program, ucp_ep_h ep)
{
    program->ep = ep;
    program->next_time = world.now + program->operations[0].delay;
    if (ucp_ep_rkey_unpack(ep, program->packed_key, &program->key) != UCS_OK) {
        require(program_has_failed(program), "a key is refused");
    }
}

static void create_endpoint(program_t *program)
{
    ucp_worker_h remote = node_of(program->other)->worker;
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_error, program},
    };
    ucp_address_t *address;
    size_t length;
    ucp_ep_h ep;

    if (program->has_error_callback) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    }
    require(ucp_worker_get_address(remote, &address, &length) == UCS_OK, "there is no address");
    params.address = address;
    require(ucp_ep_create(node_of(program)->worker, &params, &ep) == UCS_OK,
            "ucp_ep_create failed");
    ucp_worker_release_address(remote, address);
    program_adopt_endpoint(program, ep);
}

void programs_start(void)
{
    programs_plan();
    for (int side = 0; side < SIDES; side++) {
        world.running_side = side;
        node_create(&nodes[side], side);
        laneway_worker_on_event(nodes[side].worker, on_lane_event, &programs[side]);
        calls_handle_active_messages(&programs[side]);
    }
    for (int side = 0; side < SIDES; side++) {
        world.running_side = side;
        map_region(&programs[side]);
        if (programs[side].has_address) {
            create_endpoint(&programs[side]);
        }
    }
}

void programs_clean_up(void)
{
    for (int side = 0; side < SIDES; side++) {
        program_t *user = &programs[!side];

        world.running_side = side;
        ucp_rkey_buffer_release(user->packed_key);
        require(ucp_mem_unmap(nodes[side].context, user->memory) == UCS_OK, "cannot unmap");
        ucp_cleanup(nodes[side].context);
    }
}

bool program_has_failed(program_t *program)
{
    char cause[2048];

    if (program->error == UCS_OK && program->ep != NULL) {
        program->error = laneway_ep_error(program->ep, cause, sizeof(cause));
        if (program->error != UCS_OK) {
            trace(program->side, "the endpoint has failed: %s", cause);
            model_check_failure(program, cause);
        }
    }
    return program->error != UCS_OK;
}

bool program_is_waiting(const program_t *program)
{
    return program->pending_count != 0 ||
           (program->error != UCS_OK && program->has_error_callback &&
            program->error_callbacks == 0);
}

void programs_note_switch(uint64_t round_trip)
{
    for (program_t *program = programs; program != programs + SIDES; program++) {
        if (program->issued < program->count && program->operations[program->issued].seeks_switch) {
            program->next_time =
                ucs_min(program->next_time, world.now + (one_in(2) ? 0 : random_below(round_trip)));
            program->poll_time = ucs_min(program->poll_time, program->next_time);
        }
    }
}

static bool is_held_up(const program_t *program)
{
    const operation_t *last =
        program->issued != 0 ? &program->operations[program->issued - 1] : NULL;

    return program->ep == NULL ||
           (last != NULL && last->is_awaited && last->call.state != CALL_DONE);
}

static void issue_operations(program_t *program)
{
    while (program->issued < program->count && program->next_time <= world.now &&
           !is_held_up(program) && program->key != NULL) {
        operation_t *operation = &program->operations[program->issued++];

        call_issue(program, operation);
        if (program->issued == program->count) {
            program->next_time = world.now + program->ending_delay;
        } else {
            program->next_time = world.now + operation[1].delay;
            program->away_until = operation[1].computes ? program->next_time : 0;
        }
    }
}

/* NULL once all are posted. */
static operation_t *next_tag_to_receive(program_t *program)
{
    program_t *sender = program->other;

    while (program->next_tag < sender->count &&
           !is_tag(sender->operations[program->next_tag].kind)) {
        program->next_tag++;
    }
    return program->next_tag < sender->count ? &sender->operations[program->next_tag] : NULL;
}

static void post_receives(program_t *program, uint64_t until)
{
    operation_t *operation;

    while ((operation = next_tag_to_receive(program)) != NULL && operation->receive_time <= until) {
        program->next_tag++;
        call_tag_receive(program, operation);
    }
    while (program->ep != NULL && program->stream_receive.state != CALL_PENDING &&
           program->stream_read < program->other->stream_length && !program->has_stream_ended) {
        call_stream_receive(program);
    }
}

static void cancel_if_posted(call_t *call)
{
    if (call->kind == KIND_TAG_RECEIVE) {
        call->is_cancelled = true;
        ucp_request_cancel(node_of(call->program)->worker, call->request);
    }
}

/* The peer is lost. What it had sent is still to be had. */
static void salvage(program_t *program)
{
    do {
        post_receives(program, UCS_TIME_NEVER);
    } while (ucp_worker_progress(node_of(program)->worker) != 0);
    calls_visit_pending(program, cancel_if_posted);
}

static bool has_received_all(program_t *program)
{
    const program_t *sender = program->other;

    for (unsigned i = program->next_am; i < sender->count; i++) {
        if (sender->operations[i].kind == KIND_AM) {
            return false;
        }
    }
    return next_tag_to_receive(program) == NULL && program->stream_read == sender->stream_length;
}

static bool may_leave_in_order(program_t *program)
{
    const program_t *other = program->other;

    if (!program->is_finished) {
        if (program->pending_count != 0 || !has_received_all(program)) {
            return false;
        }
        trace(program->side, "has finished");
        program->is_finished = true;
        node_wake(node_of(other));
    }
    if (other->phase >= PHASE_DESTROYING || (other->phase == PHASE_CLOSING && other->is_finished) ||
        fault_history.doomed_at != 0) {
        return true;
    }
    if (!other->is_finished) {
        return false;
    }
    if (model_has_come_home()) {
        return true;
    }
    if (program->chatter_time <= world.now) {
        program->chatter_time = world.now + CHATTER_INTERVAL;
        call_chatter(program);
        node_wake(node_of(program));
    }
    return false;
}

static void begin_destroy(program_t *program)
{
    node_t *node = node_of(program);

    trace(program->side, "destroys its worker");
    if (program->key != NULL) {
        ucp_rkey_destroy(program->key);
    }
    program->phase = PHASE_DESTROYING;
    program->destroy_began_at = world.now;
    program->ep = NULL;
    model_note_destroying(program);
    faults_note(MOMENT_DESTROY, program->side, node->active);
    node_begin_destroy(node);
}

static void leave(program_t *program, ending_t ending)
{
    program->ending = ending;
    node_wake(node_of(program->other));
    if (ending == ENDING_KILL) {
        trace(program->side, "is killed");
        network_kill(program->side);
    }
    if (ending >= ENDING_DESTROY || program->ep == NULL) {
        program->has_left = true;
        begin_destroy(program);
        return;
    }
    program->has_left = ending == ENDING_FORCED_CLOSE;
    program->phase = PHASE_CLOSING;
    program->next_time = world.now + (one_in(2) ? 0 : random_between(UCS_USEC, 128 * UCS_MSEC));
    faults_note(MOMENT_CLOSE, program->side, node_of(program)->active);
    call_close(program, ending == ENDING_FORCED_CLOSE);
}

static void work(program_t *program)
{
    bool is_alone = program->ep == NULL && program->other->phase == PHASE_GONE;

    if (program_has_failed(program) || is_alone) {
        salvage(program);
        if (!program_is_waiting(program)) {
            leave(program, ENDING_ORDERLY);
        }
        return;
    }
    post_receives(program, world.now);
    issue_operations(program);

    if (program->issued < program->count || program->next_time > world.now || is_held_up(program)) {
        return;
    }
    if (program->ending != ENDING_ORDERLY || may_leave_in_order(program)) {
        leave(program, program->ending);
    }
}

static void take_back(call_t *call)
{
    if (call->buffer != NULL) {
        buffer_take_back(call->buffer, call->length, kind_name(call->kind));
    }
}

static void plan_next_look(program_t *program)
{
    const operation_t *tag = next_tag_to_receive(program);

    program->poll_time = world.now + POLL_INTERVAL;
    if (program->next_time > world.now) {
        program->poll_time = ucs_min(program->poll_time, program->next_time);
    }
    if (tag != NULL && tag->receive_time > world.now) {
        program->poll_time = ucs_min(program->poll_time, tag->receive_time);
    }
    program->poll_time = ucs_max(program->poll_time, program->away_until);
}

static void run_application(program_t *program)
{
    node_t *node = node_of(program);
    uint64_t order;

    node_take_turn(node, false);
    order = program->order;
    if (program->phase == PHASE_WORKING) {
        work(program);
    } else {
        post_receives(program, world.now);
    }
    if (program->phase == PHASE_CLOSING && program->close.state == CALL_DONE &&
        program->next_time <= world.now) {
        program->has_left |= program->ending != ENDING_ORDERLY;
        begin_destroy(program);
    }
    if (program->order != order) {
        node_wake(node);
    }
    plan_next_look(program);
}

void program_run(program_t *program)
{
    node_t *node = node_of(program);

    if (program->phase == PHASE_DESTROYING) {
        node_resume_destroy(node);
    } else if (program->away_until > world.now) {
        node_take_turn(node, true);
    } else {
        run_application(program);
    }

    if (node_is_gone(node)) {
        program->phase = PHASE_GONE;
        calls_visit_pending(program, take_back);
        model_note_destroyed(program);
    }
    model_check_deadlines(program);
}

uint64_t program_next_time(const program_t *program)
{
    return program->phase < PHASE_DESTROYING ? program->poll_time : UCS_TIME_NEVER;
}
