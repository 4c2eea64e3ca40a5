/* Waiting, signalling and timing for test loops, without ever outwaiting a dead peer. */
#include "session.h"

#include <tools/error.h>

#include <laneway.h>

#include <inttypes.h>
#include <poll.h>
#include <sched.h>

#define CHECK_INTERVAL_NS    (100 * TOOL_NS_PER_MS)
#define PROGRESS_INTERVAL_NS TOOL_NS_PER_SECOND

/* Only to look at the endpoint again. A missed wakeup would show as a latency this long. */
#define MAX_SLEEP_MS 1000

void perf_explain_failure(perf_session_t *session, ucs_status_t status, const char *action)
{
    char cause[2048];

    /* If the peer gave up first, its reason is the real one. */
    if (!perf_team_check(session->team)) {
        return;
    }
    if (session->ep != NULL && laneway_ep_error(session->ep, cause, sizeof(cause)) != UCS_OK) {
        tool_set_error("cannot reach the %s: %s", session->team->control->peer, cause);
    } else {
        tool_check(status, action);
    }
}

bool perf_check_peer(perf_session_t *session)
{
    if (session->ep != NULL) {
        /* Without -e there is no callback, and a receiver has no request that would fail. */
        char cause[1];
        ucs_status_t status = session->plan->error_handling
                                  ? session->ep_status
                                  : laneway_ep_error(session->ep, cause, sizeof(cause));
        if (status != UCS_OK) {
            perf_explain_failure(session, status, "use the endpoint");
            return false;
        }
    }
    return perf_team_check(session->team);
}

/* Returns when the worker has something to do, or the peer hangs up. */
static bool sleep_on_worker(perf_session_t *session)
{
    const perf_team_t *team = session->team;
    struct pollfd watches[] = {{.fd = team->wakeup_fd, .events = POLLIN},
                               {.fd = team->control->fd, .events = POLLRDHUP}};
    ucs_status_t status = ucp_worker_arm(session->worker);

    if (status != UCS_OK) {
        return status == UCS_ERR_BUSY || tool_check(status, "arm the worker");
    }
    session->sleeps++;
    return (poll(watches, 2, MAX_SLEEP_MS) > 0 && watches[1].revents == 0) ||
           perf_check_peer(session);
}

bool perf_pause(perf_session_t *session, bool rests)
{
    if (rests && session->plan->sleeps) {
        return sleep_on_worker(session);
    }
    if (rests) {
        sched_yield();
    }
    return perf_check_peer(session);
}

static ucs_status_t test_request(const perf_session_t *session, void *request, size_t *length)
{
    if (length == NULL) {
        return ucp_request_check_status(request);
    }
    if (perf_test_is_byte_stream(session->plan->test)) {
        return ucp_stream_recv_request_test(request, length);
    }

    ucp_tag_recv_info_t info = {0};
    ucs_status_t status = ucp_tag_recv_request_test(request, &info);
    *length = info.length;
    return status;
}

bool perf_complete(perf_session_t *session, void **slot, size_t *length)
{
    void *request = *slot;
    ucs_status_t status;

    for (unsigned spins = 1;; spins++) {
        status = test_request(session, request, length);
        if (status != UCS_INPROGRESS) {
            break;
        }
        if (!perf_spin(session, spins)) {
            return false;
        }
    }

    ucp_request_free(request);
    *slot = NULL;
    if (status != UCS_OK) {
        perf_explain_failure(session, status, "complete an operation");
    }
    return status == UCS_OK;
}

bool perf_drain(perf_session_t *session)
{
    for (size_t slot = 0; slot < session->plan->outstanding; slot++) {
        if (!perf_wait(session, &session->window[slot])) {
            return false;
        }
    }
    return true;
}

static const ucp_request_param_t no_param;

static bool finish_chore(perf_session_t *session, ucs_status_ptr_t result, const char *action)
{
    return perf_track(session, &session->chore, result, action) &&
           perf_wait(session, &session->chore);
}

bool perf_flush(perf_session_t *session)
{
    return perf_drain(session) &&
           finish_chore(session, ucp_ep_flush_nbx(session->ep, &no_param), "flush");
}

bool perf_signal(perf_session_t *session)
{
    return finish_chore(
        session,
        ucp_tag_send_nbx(session->ep, NULL, 0, perf_tag(session, PERF_TAG_SIGNAL), &no_param),
        "send");
}

bool perf_await_signal(perf_session_t *session)
{
    ucs_status_ptr_t result = ucp_tag_recv_nbx(
        session->worker, NULL, 0, perf_tag(session, PERF_TAG_SIGNAL), UINT64_MAX, &no_param);

    return finish_chore(session, result, "receive");
}

void perf_start_timing(perf_session_t *session, const char *phase, uint64_t count)
{
    session->phase = phase;
    session->sleeps = 0;
    session->phase_count = count;
    perf_meter_start(&session->meter, session->plan->test->ping_pong, session->plan->outstanding);
    session->next_check_ns = session->meter.start_ns + CHECK_INTERVAL_NS;
    session->next_progress_ns = session->meter.start_ns + PROGRESS_INTERVAL_NS;
}

static void print_progress(const perf_session_t *session)
{
    const perf_meter_t *meter = &session->meter;
    double seconds = perf_meter_seconds_per_message(meter);

    tool_note("%s %zu bytes: %" PRIu64 " of %" PRIu64 " iterations, %.3f us, %.1f MiB/s",
              session->phase, session->buffers.size, meter->iterations, session->phase_count,
              seconds * 1e6, (double)session->buffers.size / seconds / (1 << 20));
}

bool perf_sample(perf_session_t *session)
{
    perf_meter_sample(&session->meter);

    uint64_t now = session->meter.sample_ns;
    if (now < session->next_check_ns) {
        return true;
    }

    session->next_check_ns = now + CHECK_INTERVAL_NS;
    if (session->show_progress && now >= session->next_progress_ns) {
        session->next_progress_ns = now + PROGRESS_INTERVAL_NS;
        print_progress(session);
    }

    /* Direct access to shared memory never waits, so only this would notice the peer's death. */
    return perf_check_peer(session);
}
