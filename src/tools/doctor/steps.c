#include "steps.h"

#include <tools/clock.h>
#include <tools/error.h>

#include <sched.h>

#define SMALL      8
#define MEASURE_NS (30 * TOOL_NS_PER_MS)

/* A tag is its step, which also picks the payload. Timed messages have this bit, and no check. */
#define TIMED 0x100

/* Both sides spin, maybe on one core. */
#define IDLE_TURNS 256

static const ucp_request_param_t plain = {0};

void doctor_note_failure(doctor_outcome_t *outcome, doctor_step_t step)
{
    if (step <= outcome->passed && (step < outcome->passed || outcome->reason[0] == '\0')) {
        outcome->passed = step;
        doctor_set_text(outcome->reason, tool_error());
    }
    tool_clear_error();
}

/* Waits for @a request, as long as a step may take, and frees it. */
static bool complete(doctor_rig_t *rig, ucs_status_ptr_t request, const char *action)
{
    uint64_t deadline = 0;
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return tool_check(UCS_PTR_STATUS(request), action);
    }
    for (unsigned turn = 1; (status = ucp_request_check_status(request)) == UCS_INPROGRESS;
         turn++) {
        ucp_worker_progress(rig->library.worker);
        if (turn % IDLE_TURNS != 0) {
            continue;
        }
        deadline = deadline != 0 ? deadline : doctor_step_deadline(rig->talk);
        if (tool_now_ns() > deadline) {
            status = UCS_ERR_TIMED_OUT;
            break;
        }
        sched_yield();
    }
    ucp_request_free(request);
    return tool_check(status, action);
}

bool doctor_steps_prepare(doctor_rig_t *rig)
{
    return perf_memory_allocate(&rig->buffer, PERF_MEMORY_HOST, DOCTOR_LARGE) &&
           (!rig->talk->hosts[rig->talk->side].gpu ||
            perf_memory_allocate(&rig->gpu_buffer, PERF_MEMORY_CUDA, DOCTOR_LARGE)) &&
           perf_memory_allocate(&rig->region, PERF_MEMORY_HOST, 2 * DOCTOR_LARGE) &&
           perf_memory_clear(PERF_MEMORY_HOST, rig->region.base, DOCTOR_LARGE) &&
           perf_memory_fill(PERF_MEMORY_HOST, rig->region.base + DOCTOR_LARGE, DOCTOR_LARGE,
                            DOCTOR_STEP_GET);
}

static const perf_memory_t *memory_for(const doctor_rig_t *rig, uint64_t step)
{
    return step == DOCTOR_STEP_GPU && rig->gpu_buffer.base != NULL ? &rig->gpu_buffer
                                                                   : &rig->buffer;
}

static size_t size_for(uint64_t step)
{
    return step == DOCTOR_STEP_SMALL ? SMALL : DOCTOR_LARGE;
}

static bool send_and_confirm(doctor_rig_t *rig, doctor_step_t step, ucp_tag_t flags)
{
    return complete(rig,
                    ucp_tag_send_sync_nbx(rig->ep, memory_for(rig, step)->base, size_for(step),
                                          step | flags, &plain),
                    "send");
}

static bool send_checked(doctor_rig_t *rig, doctor_step_t step)
{
    const perf_memory_t *memory = memory_for(rig, step);

    return perf_memory_fill(memory->type, memory->base, size_for(step), step) &&
           send_and_confirm(rig, step, 0);
}

static bool send_and_time(doctor_rig_t *rig, doctor_step_t step, double *seconds_each)
{
    uint64_t elapsed = 0;
    uint64_t count = 0;

    if (!send_checked(rig, step)) {
        return false;
    }
    for (uint64_t start = tool_now_ns(); elapsed < MEASURE_NS; elapsed = tool_now_ns() - start) {
        if (!send_and_confirm(rig, step, TIMED)) {
            return false;
        }
        count++;
    }
    *seconds_each = (double)elapsed / TOOL_NS_PER_SECOND / (double)count;
    return true;
}

static bool flush(doctor_rig_t *rig, const char *action)
{
    return complete(rig, ucp_ep_flush_nbx(rig->ep, &plain), action);
}

static bool put(doctor_rig_t *rig)
{
    uint8_t *bytes = rig->buffer.base;

    return perf_memory_fill(PERF_MEMORY_HOST, bytes, DOCTOR_LARGE, DOCTOR_STEP_PUT) &&
           complete(rig,
                    ucp_put_nbx(rig->ep, bytes, DOCTOR_LARGE, rig->peer_region, rig->key, &plain),
                    "put") &&
           flush(rig, "flush a put");
}

static bool get(doctor_rig_t *rig, doctor_outcome_t *outcome)
{
    uint64_t address = rig->peer_region + DOCTOR_LARGE;
    uint8_t *bytes = rig->buffer.base;

    if (!complete(rig, ucp_get_nbx(rig->ep, bytes, DOCTOR_LARGE, address, rig->key, &plain),
                  "get")) {
        return false;
    }
    outcome->corrupt = !perf_memory_check(PERF_MEMORY_HOST, bytes, DOCTOR_LARGE, DOCTOR_STEP_GET);
    return !outcome->corrupt;
}

static bool take_step(doctor_rig_t *rig, doctor_step_t step, doctor_outcome_t *outcome)
{
    const doctor_host_t *hosts = rig->talk->hosts;
    double seconds = 0;
    bool ok;

    switch (step) {
    case DOCTOR_STEP_CONNECT:
        return flush(rig, "connect");
    case DOCTOR_STEP_SMALL:
        ok = send_and_time(rig, step, &seconds);
        outcome->latency = seconds / 2;
        return ok;
    case DOCTOR_STEP_LARGE:
        ok = send_and_time(rig, step, &seconds);
        outcome->bandwidth = ok ? (double)DOCTOR_LARGE / seconds : 0;
        return ok;
    case DOCTOR_STEP_PUT:
        return put(rig);
    case DOCTOR_STEP_GET:
        return get(rig, outcome);
    default:
        return !(hosts[0].gpu || hosts[1].gpu) || send_checked(rig, step);
    }
}

void doctor_steps_lead(doctor_rig_t *rig, doctor_outcome_t *outcome)
{
    outcome->passed = 0;
    while (outcome->passed < DOCTOR_STEPS && take_step(rig, outcome->passed, outcome)) {
        outcome->passed++;
    }
    if (outcome->passed < DOCTOR_STEPS) {
        doctor_note_failure(outcome, outcome->passed);
    }
}

static void check(doctor_outcome_t *outcome, const perf_memory_t *memory, doctor_step_t step)
{
    if (!perf_memory_check(memory->type, memory->base, size_for(step), step)) {
        outcome->corrupt = true;
        doctor_note_failure(outcome, step);
    }
}

static void receive(doctor_rig_t *rig, ucp_tag_message_h message, ucp_tag_t tag,
                    doctor_outcome_t *outcome)
{
    doctor_step_t step = (tag & ~TIMED) % DOCTOR_STEPS;
    const perf_memory_t *memory = memory_for(rig, step);
    ucs_status_ptr_t request =
        ucp_tag_msg_recv_nbx(rig->library.worker, memory->base, size_for(step), message, &plain);

    if (!complete(rig, request, "receive")) {
        doctor_note_failure(outcome, step);
    } else if (!(tag & TIMED)) {
        check(outcome, memory, step);
    }
}

json_t *doctor_steps_follow(doctor_rig_t *rig, doctor_outcome_t *outcome)
{
    uint64_t deadline = doctor_peer_deadline(rig->talk);
    ucp_worker_h worker = rig->library.worker;
    json_t *report = NULL;

    do {
        for (unsigned turn = 0; turn < IDLE_TURNS; turn++) {
            ucp_tag_recv_info_t info;
            ucp_tag_message_h message = ucp_tag_probe_nb(worker, 0, 0, 1, &info);

            if (message != NULL) {
                receive(rig, message, info.sender_tag, outcome);
            }
            ucp_worker_progress(worker);
        }
        sched_yield();
    } while (doctor_listen(rig->talk, &report) == TOOL_READ_AGAIN &&
             doctor_peer_is_in_time(rig->talk, deadline));
    return report;
}

void doctor_steps_check_put(doctor_rig_t *rig, doctor_outcome_t *outcome)
{
    check(outcome, &rig->region, DOCTOR_STEP_PUT);
}
