/* Tagged messages: ping-pong and stream, with plain or synchronous sends. */
#include "payload.h"
#include "session.h"
#include "tests.h"

#include <tools/error.h>

/* The count and datatype arguments of a tag call. */
typedef struct message {
    size_t count;
    ucp_request_param_t param;
} message_t;

/* What stays the same from call to call is prepared outside the loop. */
typedef struct messages {
    perf_session_t *session;
    message_t out;
    message_t in;
} messages_t;

static messages_t prepare(perf_session_t *session)
{
    message_t message = {.count = session->buffers.size};

    if (session->buffers.iovs != NULL) {
        message.count = session->plan->num_pieces;
        message.param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
        message.param.datatype = ucp_dt_make_iov();
    }

    /* A request for every receive, to read the length from. */
    messages_t messages = {.session = session, .out = message, .in = message};
    messages.in.param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    return messages;
}

static bool start_send(const messages_t *messages, size_t slot, uint64_t number)
{
    perf_session_t *session = messages->session;
    const perf_buffers_t *buffers = &session->buffers;
    const message_t *out = &messages->out;
    const void *buffer = perf_source(buffers, slot);

    if (session->plan->verify) {
        perf_payload_fill(perf_source(buffers, slot), buffers->size, number);
    }
    if (buffers->iovs != NULL) {
        buffer = buffers->iovs + perf_buffer_index(buffers, slot) * out->count;
    }

    ucs_status_ptr_t result =
        session->plan->test->synchronous
            ? ucp_tag_send_sync_nbx(session->ep, buffer, out->count, PERF_TAG_DATA, &out->param)
            : ucp_tag_send_nbx(session->ep, buffer, out->count, PERF_TAG_DATA, &out->param);
    return perf_track(session, &session->window[slot], result, "send");
}

static bool start_receive(const messages_t *messages, size_t slot, void **request)
{
    perf_session_t *session = messages->session;
    const perf_buffers_t *buffers = &session->buffers;
    const message_t *in = &messages->in;
    void *buffer = perf_sink(buffers, slot);

    if (buffers->iovs != NULL) {
        buffer = buffers->iovs + (buffers->count + perf_buffer_index(buffers, slot)) * in->count;
    }

    ucs_status_ptr_t result = ucp_tag_recv_nbx(session->library.worker, buffer, in->count,
                                               PERF_TAG_DATA, UINT64_MAX, &in->param);
    return perf_track(session, request, result, "receive");
}

static bool finish_receive(perf_session_t *session, size_t slot, void **request, uint64_t number)
{
    const perf_buffers_t *buffers = &session->buffers;
    ucp_tag_recv_info_t info;

    if (!perf_complete(session, request, &info)) {
        return false;
    }
    if (info.length != buffers->size) {
        return tool_fail("verification failed: received %zu bytes, not %zu", info.length,
                         buffers->size);
    }
    return !session->plan->verify ||
           perf_payload_check(perf_sink(buffers, slot), buffers->size, number);
}

/* Each side posts its next receive just after its send, while that is on its way. */
bool perf_tag_ping(perf_session_t *session, uint64_t count)
{
    const messages_t messages = prepare(session);

    for (uint64_t i = 0; i < count; i++) {
        if (!start_send(&messages, 0, 2 * i) || !start_receive(&messages, 0, &session->receive) ||
            !perf_mark(session) || !perf_wait(session, &session->window[0]) ||
            !finish_receive(session, 0, &session->receive, 2 * i + 1)) {
            return false;
        }
    }
    return true;
}

bool perf_tag_pong(perf_session_t *session, uint64_t count)
{
    const messages_t messages = prepare(session);

    if (!start_receive(&messages, 0, &session->receive)) {
        return false;
    }
    for (uint64_t i = 0; i < count; i++) {
        if (!finish_receive(session, 0, &session->receive, 2 * i) ||
            !start_send(&messages, 0, 2 * i + 1) ||
            (i + 1 < count && !start_receive(&messages, 0, &session->receive)) ||
            !perf_wait(session, &session->window[0])) {
            return false;
        }
    }
    return true;
}

bool perf_tag_send_stream(perf_session_t *session, uint64_t count)
{
    const messages_t messages = prepare(session);
    size_t slot = 0;

    for (uint64_t i = 0; i < count; i++) {
        if (!perf_wait(session, &session->window[slot]) || !start_send(&messages, slot, i) ||
            !perf_mark(session)) {
            return false;
        }
        slot = perf_next_slot(session, slot);
    }
    return perf_drain(session) && perf_await_signal(session);
}

bool perf_tag_receive_stream(perf_session_t *session, uint64_t count)
{
    const messages_t messages = prepare(session);
    const uint64_t window = session->plan->outstanding;
    size_t slot = 0;

    /* Turn i finishes message i - window and posts the receive for message i in its slot. */
    for (uint64_t i = 0; i < count + window; i++) {
        void **request = &session->window[slot];
        if ((i >= window && !finish_receive(session, slot, request, i - window)) ||
            (i < count && !start_receive(&messages, slot, request))) {
            return false;
        }
        slot = perf_next_slot(session, slot);
    }
    return perf_signal(session);
}
