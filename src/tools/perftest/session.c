#include "session.h"

#include <tools/error.h>

#include <endian.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* How long a failed run waits for its endpoint to close. */
#define ABORT_TIMEOUT_NS TOOL_NS_PER_SECOND

/* Threads may outnumber the CPUs. A wait this long suggests that the one it needs is not running.
 */
#define THREAD_PATIENCE 256

#define MAX_WINDOW_DEPTH 65536

bool perf_session_init(perf_session_t *session, perf_team_t *team, unsigned thread)
{
    const perf_plan_t *plan = team->plan;

    session->plan = plan;
    session->team = team;
    session->worker = team->library.worker;
    session->thread = thread;
    session->window = calloc(plan->outstanding, sizeof(*session->window));
    session->scratch = calloc(plan->outstanding, PERF_SCRATCH_PER_SLOT);
    if (session->window == NULL || session->scratch == NULL) {
        return tool_fail("out of memory");
    }

    const char *kernel = team->is_client ? plan->test->client_kernel : plan->test->server_kernel;
    if (kernel != NULL) {
        session->launcher = perf_launcher_create(kernel);
        return session->launcher != NULL;
    }
    return !perf_test_is_am(plan->test) || perf_inbox_open(session);
}

static unsigned choose_patience(const perf_team_t *team)
{
    if (team->plan->sleeps || team->shares_cpu) {
        return 0;
    }
    return team->plan->threads > 1 ? THREAD_PATIENCE : UINT_MAX;
}

static void on_endpoint_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    perf_session_t *session = arg;

    (void)ep;
    session->ep_status = status;
}

bool perf_session_connect(perf_session_t *session, const ucp_address_t *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};

    if (session->plan->error_handling) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler = (ucp_err_handler_t){.cb = on_endpoint_error, .arg = session};
    }

    session->patience = choose_patience(session->team);
    return tool_check(ucp_ep_create(session->worker, &params, &session->ep),
                      "create an endpoint") &&
           perf_flush(session);
}

static bool exchange_keys(perf_session_t *session)
{
    perf_team_t *team = session->team;
    uint64_t base = htobe64((uintptr_t)session->buffers.block.base);
    void *key;
    size_t length;

    if (!perf_team_exchange(team, PERF_FRAME_REGION, &base, sizeof(base)) ||
        !tool_control_check_length(team->control, sizeof(base))) {
        return false;
    }
    memcpy(&base, team->control->body, sizeof(base));
    session->remote_base = be64toh(base);

    if (!tool_check(
            ucp_rkey_pack(team->library.context, session->buffers.block.memh, &key, &length),
            "pack a key")) {
        return false;
    }

    bool ok = perf_team_exchange(team, PERF_FRAME_KEY, key, length);
    ucp_rkey_buffer_release(key);
    return ok && tool_check(ucp_ep_rkey_unpack(session->ep, team->control->body, &session->rkey),
                            "unpack the peer's key");
}

static bool open_kernel_window(perf_session_t *session)
{
    const perf_plan_t *plan = session->plan;
    unsigned depth = 2;

    /* Room for a batch and its flush. */
    while (depth <= plan->outstanding && depth < MAX_WINDOW_DEPTH) {
        depth *= 2;
    }

    ucs_status_t status =
        laneway_window_open(session->ep, session->rkey, depth,
                            plan->queued ? LANEWAY_WINDOW_QUEUED : 0, &session->kernel_window);
    if (status != UCS_OK) {
        perf_explain_failure(session, status, "open a window");
    }
    return status == UCS_OK;
}

bool perf_session_begin_size(perf_session_t *session, size_t size)
{
    const perf_plan_t *plan = session->plan;

    return perf_buffers_allocate(&session->buffers, session->team->library.context, plan,
                                 session->team->is_client, size) &&
           (!perf_test_is_one_sided(plan->test) || exchange_keys(session)) &&
           (session->launcher == NULL || open_kernel_window(session));
}

static void drop_key(perf_session_t *session)
{
    if (session->kernel_window != NULL) {
        laneway_window_close(session->kernel_window);
        session->kernel_window = NULL;
    }
    if (session->rkey != NULL) {
        ucp_rkey_destroy(session->rkey);
        session->rkey = NULL;
    }
}

void perf_session_end_size(perf_session_t *session)
{
    drop_key(session);
    perf_buffers_release(&session->buffers, session->team->library.context);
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
           perf_wait(session, &session->chore);
}

static void withdraw(const perf_session_t *session, void *request)
{
    if (request != NULL) {
        ucp_request_cancel(session->worker, request);
        ucp_request_free(request);
    }
}

static void abort_endpoint(perf_session_t *session)
{
    ucs_status_ptr_t request = start_close(session, UCP_EP_CLOSE_FLAG_FORCE);

    if (UCS_PTR_IS_PTR(request)) {
        uint64_t deadline_ns = tool_now_ns() + ABORT_TIMEOUT_NS;
        while (ucp_request_check_status(request) == UCS_INPROGRESS && tool_now_ns() < deadline_ns) {
            ucp_worker_progress(session->worker);
        }
        ucp_request_free(request);
    }
}

void perf_session_abort(perf_session_t *session)
{
    for (size_t slot = 0; session->window != NULL && slot < session->plan->outstanding; slot++) {
        withdraw(session, session->window[slot]);
    }
    withdraw(session, session->receive);
    withdraw(session, session->chore);
    if (session->ep != NULL) {
        abort_endpoint(session);
    }

    /* Without its endpoint the window fails, and that ends a kernel that still runs. */
    perf_launcher_destroy(session->launcher);
    session->launcher = NULL;
    drop_key(session);
}

void perf_session_release(perf_session_t *session, ucp_context_h context)
{
    perf_inbox_release(&session->inbox);
    perf_buffers_release(&session->buffers, context);
    free(session->scratch);
    free(session->window);
}
