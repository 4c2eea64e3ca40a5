#include "session.h"

#include "cpus.h"

#include <tools/error.h>

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* How long a failed run waits for its endpoint to close. */
#define ABORT_TIMEOUT_NS PERF_NS_PER_SECOND

perf_session_t *perf_session_create(const perf_plan_t *plan)
{
    perf_session_t *session = calloc(1, sizeof(*session));

    if (session == NULL) {
        tool_set_error("out of memory");
        return NULL;
    }

    session->plan = plan;
    session->window = calloc(plan->outstanding, sizeof(*session->window));
    session->scratch = calloc(plan->outstanding, PERF_SCRATCH_PER_SLOT);
    bool ok = (session->window != NULL && session->scratch != NULL) || tool_fail("out of memory");
    if (!ok || !tool_library_open(&session->library, plan->test->features | UCP_FEATURE_TAG)) {
        perf_session_destroy(session);
        return NULL;
    }
    return session;
}

/* Trades frames of one type. The peer may need this worker's progress to get that far. */
static bool exchange(perf_session_t *session, perf_frame_type_t type, const void *body,
                     size_t length)
{
    perf_read_result_t result;

    if (!perf_control_send(session->control, type, body, length)) {
        return false;
    }
    while ((result = perf_control_read(session->control, type)) == PERF_READ_AGAIN) {
        if (ucp_worker_progress(session->library.worker) == 0) {
            perf_control_sleep(session->control, 1);
        }
    }
    return result == PERF_READ_DONE;
}

bool perf_session_barrier(perf_session_t *session)
{
    return exchange(session, PERF_FRAME_BARRIER, NULL, 0);
}

static bool compare_places(perf_session_t *session)
{
    char place[PERF_PLACE_SIZE];

    perf_cpus_place(place);
    if (!exchange(session, PERF_FRAME_PLACE, place, sizeof(place)) ||
        !perf_control_check_length(session->control, sizeof(place))) {
        return false;
    }
    session->shares_cpu =
        place[0] != '\0' && memcmp(place, session->control->body, sizeof(place)) == 0;
    return true;
}

static bool exchange_addresses(perf_session_t *session)
{
    ucp_worker_h worker = session->library.worker;
    ucp_address_t *address;
    size_t length;

    if (!tool_check(ucp_worker_get_address(worker, &address, &length), "get the address")) {
        return false;
    }

    bool ok = exchange(session, PERF_FRAME_ADDRESS, address, length);
    ucp_worker_release_address(worker, address);
    return ok;
}

static void on_endpoint_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    perf_session_t *session = arg;

    (void)ep;
    session->ep_status = status;
}

bool perf_session_connect(perf_session_t *session)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (const ucp_address_t *)session->control->body};

    if (session->plan->error_handling) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler = (ucp_err_handler_t){.cb = on_endpoint_error, .arg = session};
    }

    return compare_places(session) && exchange_addresses(session) &&
           tool_check(ucp_ep_create(session->library.worker, &params, &session->ep),
                      "create an endpoint") &&
           perf_flush(session) && perf_session_barrier(session);
}

static bool exchange_keys(perf_session_t *session)
{
    uint64_t base = htobe64((uintptr_t)session->buffers.base);
    void *key;
    size_t length;

    if (!exchange(session, PERF_FRAME_REGION, &base, sizeof(base)) ||
        !perf_control_check_length(session->control, sizeof(base))) {
        return false;
    }
    memcpy(&base, session->control->body, sizeof(base));
    session->remote_base = be64toh(base);

    if (!tool_check(ucp_rkey_pack(session->library.context, session->buffers.memh, &key, &length),
                    "pack a key")) {
        return false;
    }

    bool ok = exchange(session, PERF_FRAME_KEY, key, length);
    ucp_rkey_buffer_release(key);
    return ok && tool_check(ucp_ep_rkey_unpack(session->ep, session->control->body, &session->rkey),
                            "unpack the peer's key");
}

bool perf_session_begin_size(perf_session_t *session, size_t size)
{
    const perf_plan_t *plan = session->plan;

    return perf_buffers_allocate(&session->buffers, session->library.context, plan, size) &&
           (!perf_test_is_one_sided(plan->test) || exchange_keys(session));
}

static void drop_key(perf_session_t *session)
{
    if (session->rkey != NULL) {
        ucp_rkey_destroy(session->rkey);
        session->rkey = NULL;
    }
}

void perf_session_end_size(perf_session_t *session)
{
    drop_key(session);
    perf_buffers_release(&session->buffers, session->library.context);
}

static ucs_status_ptr_t start_close(perf_session_t *session, uint32_t flags)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = flags};
    ucp_ep_h ep = session->ep;

    session->ep = NULL;
    return ucp_ep_close_nbx(ep, &param);
}

bool perf_session_disconnect(perf_session_t *session)
{
    return perf_track(session, &session->chore, start_close(session, 0), "close the endpoint") &&
           perf_wait(session, &session->chore) && perf_session_barrier(session);
}

static void withdraw(const perf_session_t *session, void *request)
{
    if (request != NULL) {
        ucp_request_cancel(session->library.worker, request);
        ucp_request_free(request);
    }
}

static void abort_endpoint(perf_session_t *session)
{
    ucs_status_ptr_t request = start_close(session, UCP_EP_CLOSE_FLAG_FORCE);

    if (UCS_PTR_IS_PTR(request)) {
        uint64_t deadline_ns = perf_now_ns() + ABORT_TIMEOUT_NS;
        while (ucp_request_check_status(request) == UCS_INPROGRESS && perf_now_ns() < deadline_ns) {
            ucp_worker_progress(session->library.worker);
        }
        ucp_request_free(request);
    }
}

void perf_session_destroy(perf_session_t *session)
{
    if (session == NULL) {
        return;
    }

    /* First, so that the peer learns the cause of a failure before it sees the effects. */
    perf_control_destroy(session->control);

    for (size_t slot = 0; session->window != NULL && slot < session->plan->outstanding; slot++) {
        withdraw(session, session->window[slot]);
    }
    withdraw(session, session->receive);
    withdraw(session, session->chore);
    if (session->ep != NULL) {
        abort_endpoint(session);
    }
    drop_key(session);

    /* Withdrawn operations may use the buffers for as long as the worker lives. */
    if (session->library.worker != NULL) {
        ucp_worker_destroy(session->library.worker);
        session->library.worker = NULL;
    }
    perf_buffers_release(&session->buffers, session->library.context);
    tool_library_close(&session->library);
    free(session->scratch);
    free(session->window);
    free(session);
}
