#include "inbox.h"

#include "payload.h"
#include "session.h"

#include <tools/error.h>

#include <inttypes.h>
#include <stdlib.h>

typedef struct perf_fetch {
    LIST_ENTRY(perf_fetch) link;
    perf_session_t *session;
    uint64_t number;
    /* Checked data needs a place of its own: the sender's window does not bound the fetches. */
    perf_memory_t place;
} perf_fetch_t;

static void count_message(perf_session_t *session, bool ok)
{
    _Atomic uint64_t *received = &session->inbox.received;

    if (!ok) {
        perf_team_fail(session->team);
    }

    /* One writer at a time, so no locked instruction is needed. */
    atomic_store_explicit(received, atomic_load_explicit(received, memory_order_relaxed) + 1,
                          memory_order_release);
}

static bool check_data(const perf_session_t *session, perf_memory_type_t type, const void *data,
                       uint64_t number)
{
    return !session->plan->verify || perf_memory_check(type, data, session->buffers.size, number);
}

static void free_fetch(perf_fetch_t *fetch)
{
    perf_memory_release(&fetch->place, NULL);
    free(fetch);
}

static void finish_fetch(perf_fetch_t *fetch, ucs_status_t status, size_t length)
{
    perf_session_t *session = fetch->session;

    /* Without a control socket the run is being torn down, and has its error already. */
    if (status != UCS_OK && session->team->control != NULL) {
        perf_explain_failure(session, status, "fetch an active message");
    }
    count_message(session,
                  status == UCS_OK && perf_check_length(length, session->buffers.size) &&
                      check_data(session, fetch->place.type, fetch->place.base, fetch->number));
    LIST_REMOVE(fetch, link);
    free_fetch(fetch);
}

static void on_fetched(void *request, ucs_status_t status, size_t length, void *fetch)
{
    finish_fetch(fetch, status, length);
    ucp_request_free(request);
}

static void start_fetch(perf_session_t *session, void *descriptor, uint64_t number)
{
    const bool verify = session->plan->verify;
    size_t length = session->buffers.size;
    perf_fetch_t *fetch = calloc(1, sizeof(*fetch));

    if (fetch == NULL) {
        count_message(session, tool_fail("out of memory"));
        return;
    }
    if (verify && !perf_memory_allocate(&fetch->place, session->buffers.sink_type, length)) {
        free_fetch(fetch);
        count_message(session, false);
        return;
    }
    fetch->session = session;
    fetch->number = number;
    LIST_INSERT_HEAD(&session->inbox.fetches, fetch, link);

    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                       UCP_OP_ATTR_FIELD_USER_DATA |
                                                       UCP_OP_ATTR_FIELD_RECV_INFO,
                                       .cb.recv_am = on_fetched,
                                       .user_data = fetch,
                                       .recv_info.length = &length};
    ucs_status_ptr_t result = ucp_am_recv_data_nbx(
        session->worker, descriptor, verify ? fetch->place.base : perf_sink(&session->buffers, 0),
        length, &param);
    if (!UCS_PTR_IS_PTR(result)) {
        finish_fetch(fetch, UCS_PTR_STATUS(result), length);
    }
}

static bool check_protocol(const perf_plan_t *plan, bool is_rendezvous)
{
    uint64_t protocol = is_rendezvous ? PERF_PROTOCOL_RNDV : PERF_PROTOCOL_EAGER;

    return plan->protocol == PERF_PROTOCOL_AUTO || plan->protocol == protocol ||
           tool_fail("verification failed: a message came by %s, not %s",
                     perf_protocol_names[protocol], perf_protocol_names[plan->protocol]);
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    perf_session_t *session = arg;
    const perf_plan_t *plan = session->plan;
    const uint64_t number = perf_payload_number(session, session->inbox.announced++);
    const bool is_rendezvous = (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;

    bool ok = perf_check_length(header_length, plan->header_size) &&
              perf_check_length(length, session->buffers.size) &&
              check_protocol(plan, is_rendezvous) &&
              (!plan->verify || perf_payload_check(header, header_length, ~number));

    /* An eager payload arrives in host memory, and is left there only if that is its goal. */
    if (ok && (is_rendezvous || (plan->to != PERF_MEMORY_HOST && length > 0))) {
        start_fetch(session, data, number);
    } else {
        count_message(session, ok && check_data(session, PERF_MEMORY_HOST, data, number));
    }
    return UCS_OK;
}

bool perf_inbox_open(perf_session_t *session)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    const ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = session->thread,
        .flags = UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA,
        .cb = on_message,
        .arg = session,
    };

    if (!tool_check(ucp_worker_query(session->worker, &attr), "query the worker")) {
        return false;
    }
    if (session->plan->header_size > attr.max_am_header) {
        return tool_fail("the library takes headers of up to %zu bytes, not %" PRIu64,
                         attr.max_am_header, session->plan->header_size);
    }
    return tool_check(ucp_worker_set_am_recv_handler(session->worker, &param), "set a handler");
}

bool perf_inbox_await(perf_session_t *session, uint64_t count)
{
    perf_inbox_t *inbox = &session->inbox;

    /* A callback fails the team before it counts the message, so the count is read first. */
    inbox->awaited += count;
    for (unsigned spins = 1; inbox->received < inbox->awaited && !session->team->failed; spins++) {
        if (!perf_spin(session, spins)) {
            return false;
        }
    }
    return !session->team->failed;
}

void perf_inbox_release(perf_inbox_t *inbox)
{
    perf_fetch_t *next;

    for (perf_fetch_t *fetch = LIST_FIRST(&inbox->fetches); fetch != NULL; fetch = next) {
        next = LIST_NEXT(fetch, link);
        free_fetch(fetch);
    }
    LIST_INIT(&inbox->fetches);
}
