/* Puts and gets. A put goes from a source to the peer's sink; a get, from its source to a sink. */
#include "session.h"
#include "tests.h"

#include <tools/error.h>

static const ucp_request_param_t no_param;

/* Puts @a length bytes, from @a offset of source @a from to the same offset of the slot's sink. */
static bool start_put(perf_session_t *session, size_t from, size_t slot, size_t offset,
                      size_t length)
{
    const perf_buffers_t *buffers = &session->buffers;
    uint64_t target = perf_remote(session, perf_sink(buffers, slot) + offset);
    ucs_status_ptr_t result = ucp_put_nbx(session->ep, perf_source(buffers, from) + offset, length,
                                          target, session->rkey, &no_param);

    return perf_track(session, &session->window[slot], result, "put");
}

/*
 * A ping-pong polls for a marker in the payload's last byte. The bytes of one put may land in any
 * order, so when payloads are checked the marker follows in a put of its own, behind a fence.
 */
static size_t marker_offset(const perf_session_t *session)
{
    return session->plan->verify ? session->buffers.size : session->buffers.size - 1;
}

/* Differs from the last iteration's, and at first from the zero of a fresh sink. */
static uint8_t marker_of(uint64_t iteration)
{
    return (uint8_t)(iteration % 2 + 1);
}

static bool write_marker(const perf_session_t *session, size_t from, uint8_t value)
{
    uint8_t *marker = perf_source(&session->buffers, from) + marker_offset(session);

    if (session->buffers.source_type != PERF_MEMORY_HOST) {
        return perf_gpu_copy(marker, &value, 1);
    }
    *marker = value;
    return true;
}

static bool read_marker(const perf_session_t *session, uint8_t *value)
{
    const uint8_t *marker = perf_sink(&session->buffers, 0) + marker_offset(session);

    if (session->buffers.sink_type != PERF_MEMORY_HOST) {
        return perf_gpu_copy(value, marker, 1);
    }
    *value = __atomic_load_n(marker, __ATOMIC_ACQUIRE);
    return true;
}

static bool put_marked(perf_session_t *session, uint64_t iteration, uint64_t number)
{
    const size_t size = session->buffers.size;

    /* Writing a byte to a GPU can cost more than the put, so there two sources take turns. */
    const bool alternates = session->buffers.count == 2;
    const size_t from = alternates ? iteration % 2 : 0;

    if ((!alternates || iteration < 2) && !write_marker(session, from, marker_of(iteration))) {
        return false;
    }
    if (!session->plan->verify) {
        return start_put(session, from, 0, 0, size);
    }
    return perf_fill_source(&session->buffers, 0, number) && start_put(session, 0, 0, 0, size) &&
           perf_wait(session, &session->window[0]) &&
           tool_check(ucp_worker_fence(session->worker), "fence") &&
           start_put(session, 0, 0, size, 1);
}

static bool await_marked(perf_session_t *session, uint64_t iteration, uint64_t number)
{
    uint8_t marker;

    for (unsigned spins = 1; read_marker(session, &marker); spins++) {
        if (marker == marker_of(iteration)) {
            return !session->plan->verify || perf_check_sink(&session->buffers, 0, number);
        }
        if (!perf_spin(session, spins)) {
            break;
        }
    }
    return false;
}

bool perf_put_ping(perf_session_t *session, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        if (!put_marked(session, i, 2 * i) || !perf_mark(session) ||
            !perf_wait(session, &session->window[0]) || !await_marked(session, i, 2 * i + 1)) {
            return false;
        }
    }
    return true;
}

bool perf_put_pong(perf_session_t *session, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        if (!await_marked(session, i, 2 * i) || !put_marked(session, i, 2 * i + 1) ||
            !perf_wait(session, &session->window[0])) {
            return false;
        }
    }
    return true;
}

/* Checked puts pause after each window, for the target to read them before they are overwritten. */
static bool pauses_after(const perf_session_t *session, uint64_t iteration, uint64_t count)
{
    return (iteration + 1) % session->plan->outstanding == 0 || iteration + 1 == count;
}

bool perf_put_stream(perf_session_t *session, uint64_t count)
{
    const perf_buffers_t *buffers = &session->buffers;
    const bool verify = session->plan->verify;
    size_t slot = 0;

    for (uint64_t i = 0; i < count; i++) {
        if (!perf_wait(session, &session->window[slot])) {
            return false;
        }
        if ((verify && !perf_fill_source(buffers, slot, i)) ||
            !start_put(session, slot, slot, 0, buffers->size) || !perf_mark(session)) {
            return false;
        }
        if (verify && pauses_after(session, i, count) &&
            !(perf_flush(session) && perf_signal(session) && perf_await_signal(session))) {
            return false;
        }
        slot = perf_next_slot(session, slot);
    }
    return perf_flush(session) && perf_signal(session);
}

bool perf_put_target(perf_session_t *session, uint64_t count)
{
    const perf_buffers_t *buffers = &session->buffers;
    size_t slot = 0;

    for (uint64_t i = 0; session->plan->verify && i < count; i++) {
        if ((slot == 0 && !perf_await_signal(session)) || !perf_check_sink(buffers, slot, i) ||
            (pauses_after(session, i, count) && !perf_signal(session))) {
            return false;
        }
        slot = perf_next_slot(session, slot);
    }
    return perf_await_signal(session);
}

/* The peer's source N holds payload N throughout. */
static bool start_get(perf_session_t *session, size_t slot)
{
    const perf_buffers_t *buffers = &session->buffers;
    uint8_t *sink = perf_sink(buffers, slot);

    /* Or the previous get's data would pass for this one's. */
    if (session->plan->verify &&
        !perf_memory_fill(buffers->sink_type, sink, buffers->size, slot + 1)) {
        return false;
    }

    ucs_status_ptr_t result =
        ucp_get_nbx(session->ep, sink, buffers->size,
                    perf_remote(session, perf_source(buffers, slot)), session->rkey, &no_param);
    return perf_track(session, &session->window[slot], result, "get");
}

static bool finish_get(perf_session_t *session, size_t slot)
{
    const perf_buffers_t *buffers = &session->buffers;

    return perf_wait(session, &session->window[slot]) &&
           (!session->plan->verify || perf_check_sink(buffers, slot, slot));
}

bool perf_get_stream(perf_session_t *session, uint64_t count)
{
    const uint64_t window = session->plan->outstanding;
    size_t slot = 0;

    for (uint64_t i = 0; i < count + window; i++) {
        if ((i >= window && !finish_get(session, slot)) ||
            (i < count && !(start_get(session, slot) && perf_mark(session)))) {
            return false;
        }
        slot = perf_next_slot(session, slot);
    }
    return perf_signal(session);
}

bool perf_get_target(perf_session_t *session, uint64_t count)
{
    (void)count;
    return perf_await_signal(session);
}
