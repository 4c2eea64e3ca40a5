/*
 * Messages that meet a posted receive, as ping-pong and as a stream. They are tagged, with plain or
 * synchronous sends, or they are equal lengths of a byte stream.
 */
#include "payload.h"
#include "session.h"
#include "tests.h"

/* What stays the same from call to call is prepared outside the loop. */
typedef struct messages {
    perf_session_t *session;
    bool is_byte_stream;
    ucp_tag_t tag;
    ucp_request_param_t out;
    ucp_request_param_t in;
} messages_t;

static messages_t prepare(perf_session_t *session)
{
    messages_t messages = {.session = session,
                           .is_byte_stream = perf_test_is_byte_stream(session->plan->test),
                           .tag = perf_tag(session, PERF_TAG_DATA),
                           .out = perf_buffers_param(&session->buffers),
                           .in = perf_buffers_param(&session->buffers)};

    /* A request for every receive, to read the length from. */
    messages.in.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    if (messages.is_byte_stream) {
        messages.in.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        messages.in.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    }
    return messages;
}

static bool start_send(const messages_t *messages, size_t slot, uint64_t index)
{
    perf_session_t *session = messages->session;
    const perf_buffers_t *buffers = &session->buffers;
    const void *buffer = perf_source_elements(buffers, slot);
    const size_t count = buffers->elements;
    ucs_status_ptr_t result;

    if (session->plan->verify &&
        !perf_fill_source(buffers, slot, perf_payload_number(session, index))) {
        return false;
    }

    if (messages->is_byte_stream) {
        result = ucp_stream_send_nbx(session->ep, buffer, count, &messages->out);
    } else if (session->plan->test->synchronous) {
        result = ucp_tag_send_sync_nbx(session->ep, buffer, count, messages->tag, &messages->out);
    } else {
        result = ucp_tag_send_nbx(session->ep, buffer, count, messages->tag, &messages->out);
    }
    return perf_track(session, &session->window[slot], result, "send");
}

static bool start_receive(const messages_t *messages, size_t slot, void **request)
{
    perf_session_t *session = messages->session;
    void *buffer = perf_sink_elements(&session->buffers, slot);
    const size_t count = session->buffers.elements;
    size_t unused;

    ucs_status_ptr_t result =
        messages->is_byte_stream
            ? ucp_stream_recv_nbx(session->ep, buffer, count, &unused, &messages->in)
            : ucp_tag_recv_nbx(session->worker, buffer, count, messages->tag, UINT64_MAX,
                               &messages->in);
    return perf_track(session, request, result, "receive");
}

static bool finish_receive(perf_session_t *session, size_t slot, void **request, uint64_t index)
{
    const perf_buffers_t *buffers = &session->buffers;
    size_t length;

    return perf_complete(session, request, &length) && perf_check_length(length, buffers->size) &&
           (!session->plan->verify ||
            perf_check_sink(buffers, slot, perf_payload_number(session, index)));
}

/* Each side posts its next receive just after its send, while that is on its way. */
bool perf_posted_ping(perf_session_t *session, uint64_t count)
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

bool perf_posted_pong(perf_session_t *session, uint64_t count)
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

bool perf_posted_send_stream(perf_session_t *session, uint64_t count)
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

bool perf_posted_receive_stream(perf_session_t *session, uint64_t count)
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
