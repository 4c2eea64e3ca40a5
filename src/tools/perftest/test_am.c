/* Active messages: ping-pong and stream. inbox.c has the receiving half. */
#include "payload.h"
#include "session.h"
#include "tests.h"

static ucp_request_param_t prepare(const perf_session_t *session)
{
    static const uint32_t flags[PERF_NUM_PROTOCOLS] = {
        [PERF_PROTOCOL_EAGER] = UCP_AM_SEND_FLAG_EAGER,
        [PERF_PROTOCOL_RNDV] = UCP_AM_SEND_FLAG_RNDV};
    ucp_request_param_t param = perf_buffers_param(&session->buffers);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = flags[session->plan->protocol];
    return param;
}

static bool start_send(perf_session_t *session, const ucp_request_param_t *param, size_t slot)
{
    const perf_buffers_t *buffers = &session->buffers;
    const size_t header_size = session->plan->header_size;
    uint8_t *header = buffers->headers != NULL
                          ? buffers->headers + perf_buffer_index(buffers, slot) * header_size
                          : perf_source(buffers, slot) + buffers->size;

    if (session->plan->verify) {
        uint64_t number = perf_payload_number(session, session->checked_sends++);
        if (!perf_fill_source(buffers, slot, number)) {
            return false;
        }
        perf_payload_fill(header, header_size, ~number);
    }

    ucs_status_ptr_t result =
        ucp_am_send_nbx(session->ep, session->thread, header, header_size,
                        perf_source_elements(buffers, slot), buffers->elements, param);
    return perf_track(session, &session->window[slot], result, "send");
}

bool perf_am_ping(perf_session_t *session, uint64_t count)
{
    const ucp_request_param_t param = prepare(session);

    for (uint64_t i = 0; i < count; i++) {
        if (!start_send(session, &param, 0) || !perf_mark(session) ||
            !perf_wait(session, &session->window[0]) || !perf_inbox_await(session, 1)) {
            return false;
        }
    }
    return true;
}

bool perf_am_pong(perf_session_t *session, uint64_t count)
{
    const ucp_request_param_t param = prepare(session);

    for (uint64_t i = 0; i < count; i++) {
        if (!perf_inbox_await(session, 1) || !start_send(session, &param, 0) ||
            !perf_wait(session, &session->window[0])) {
            return false;
        }
    }
    return true;
}

bool perf_am_send_stream(perf_session_t *session, uint64_t count)
{
    const ucp_request_param_t param = prepare(session);
    size_t slot = 0;

    for (uint64_t i = 0; i < count; i++) {
        if (!perf_wait(session, &session->window[slot]) || !start_send(session, &param, slot) ||
            !perf_mark(session)) {
            return false;
        }
        slot = perf_next_slot(session, slot);
    }
    return perf_drain(session) && perf_await_signal(session);
}

bool perf_am_receive_stream(perf_session_t *session, uint64_t count)
{
    return perf_inbox_await(session, count) && perf_signal(session);
}
