/* Puts that a kernel starts. The host launches it, serves its queue and watches its count. */
#include "session.h"
#include "tests.h"

#include <tools/error.h>

/* A call of the driver costs more than one of progress, and is needed only to notice a crash. */
#define SPINS_PER_POLL 4096

static perf_kernel_job_t describe(const perf_session_t *session, uint64_t first, uint64_t end)
{
    const perf_buffers_t *buffers = &session->buffers;

    return (perf_kernel_job_t){.window = laneway_window_for_kernels(session->kernel_window),
                               .sources = perf_source(buffers, 0),
                               .sinks = perf_sink(buffers, 0),
                               .remote_sinks = perf_remote(session, perf_sink(buffers, 0)),
                               .size = buffers->size,
                               .stride = buffers->stride,
                               .signal_offset = buffers->stride - sizeof(uint64_t),
                               .batch = session->plan->outstanding,
                               .first = first,
                               .end = end};
}

static bool explain_failure(perf_session_t *session, ucs_status_t status)
{
    char cause[2048];

    /* If the peer gave up first, its reason is the real one. */
    if (!perf_check_peer(session)) {
        return false;
    }
    laneway_window_error(session->kernel_window, cause, sizeof(cause));
    return tool_fail("the kernel's puts failed: %s",
                     cause[0] != '\0' ? cause : ucs_status_string(status));
}

/* Runs the iterations from @a first up to @a end in one launch. */
static bool run_kernel(perf_session_t *session, uint64_t first, uint64_t end)
{
    perf_kernel_job_t job = describe(session, first, end);
    const unsigned threads =
        job.batch < PERF_KERNEL_MAX_THREADS ? (unsigned)job.batch : PERF_KERNEL_MAX_THREADS;
    const volatile perf_kernel_outcome_t *outcome =
        perf_launcher_start(session->launcher, &job, threads);
    uint64_t counted = first;
    bool ended = false;

    if (outcome == NULL) {
        return false;
    }
    for (unsigned spins = 1; !ended; spins++) {
        if (!perf_spin(session, spins) || ((counted == end || spins % SPINS_PER_POLL == 0) &&
                                           !perf_launcher_poll(session->launcher, &ended))) {
            return false;
        }

        const uint64_t done = outcome->done;
        if (done > counted && session->team->is_client &&
            !perf_mark_several(session, done - counted)) {
            return false;
        }
        counted = done;
    }
    return counted == end || explain_failure(session, (ucs_status_t)outcome->status);
}

/* The host does not flush, so the target's checks are also those of the kernel's flush. */
static bool put_checked_batches(perf_session_t *session, uint64_t count)
{
    const perf_buffers_t *buffers = &session->buffers;
    const uint64_t batch = session->plan->outstanding;

    for (uint64_t first = 0; first < count; first += batch) {
        const uint64_t end = count - first < batch ? count : first + batch;

        for (uint64_t i = first; i < end; i++) {
            if (!perf_fill_source(buffers, i - first, i)) {
                return false;
            }
        }
        if (!run_kernel(session, first, end) || !perf_signal(session) ||
            !perf_await_signal(session)) {
            return false;
        }
    }
    return true;
}

bool perf_kernel_put_stream(perf_session_t *session, uint64_t count)
{
    return (session->plan->verify ? put_checked_batches(session, count)
                                  : run_kernel(session, 0, count)) &&
           perf_signal(session);
}

bool perf_kernel_ping_pong(perf_session_t *session, uint64_t count)
{
    const perf_buffers_t *buffers = &session->buffers;
    const bool leads = session->team->is_client;

    if (!session->plan->verify) {
        return run_kernel(session, 0, count);
    }

    /* The server has replied before it checks, so the client must wait for that. */
    for (uint64_t i = 0; i < count; i++) {
        if (!perf_fill_source(buffers, 0, 2 * i + !leads) || !run_kernel(session, i, i + 1) ||
            !perf_check_sink(buffers, 0, 2 * i + leads) ||
            !(leads ? perf_await_signal(session) : perf_signal(session))) {
            return false;
        }
    }
    return true;
}
