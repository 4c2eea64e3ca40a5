#include "sides.h"

#include "net.h"
#include "session.h"

#include <tools/error.h>

/* Below, a NULL report marks the server. */
static bool run_phase(perf_session_t *session, const perf_report_t *report, const char *phase,
                      uint64_t count)
{
    const perf_test_t *test = session->plan->test;
    bool ok;

    if (count == 0) {
        return true;
    }

    /* The barrier sleeps; the signals then find both sides polling when the clock starts. */
    perf_buffers_reset(&session->buffers);
    if (!perf_session_barrier(session)) {
        return false;
    }
    if (report == NULL) {
        ok = perf_await_signal(session) && perf_signal(session) && test->server(session, count);
    } else {
        ok = perf_signal(session) && perf_await_signal(session);
        perf_start_timing(session, phase, count);
        ok = ok && test->client(session, count);
        if (ok) {
            perf_meter_stop(&session->meter);
        }
    }

    /* Nothing may still be landing when the buffers are reset or released. */
    return ok && perf_flush(session) && perf_session_barrier(session);
}

static bool run_sizes(perf_session_t *session, perf_report_t *report)
{
    const perf_plan_t *plan = session->plan;
    uint64_t size = plan->min_size;

    do {
        if (!perf_session_begin_size(session, size) ||
            !run_phase(session, report, "warming up", perf_plan_warmup(plan, size)) ||
            !run_phase(session, report, "measuring", perf_plan_iterations(plan, size))) {
            return false;
        }
        if (report != NULL) {
            perf_report_update_lanes(report, session->ep);
            perf_report_result(report, size, &session->meter);
        }
        perf_session_end_size(session);
    } while (perf_plan_next_size(plan, &size));

    /* Neither side closes while the other still looks at the lanes. */
    return perf_session_barrier(session) && perf_session_disconnect(session);
}

static bool lead(perf_session_t *session, perf_report_t *report)
{
    perf_packed_plan_t packed;

    perf_plan_pack(session->plan, &packed);
    if (!perf_control_send(session->control, PERF_FRAME_PLAN, &packed, sizeof(packed)) ||
        !perf_session_connect(session)) {
        return false;
    }
    if (session->shares_cpu) {
        tool_note("both sides share one CPU, so the figures show mostly the scheduler");
    }

    perf_report_update_lanes(report, session->ep);
    perf_report_begin(report);
    return run_sizes(session, report);
}

bool perf_run_client(const perf_options_t *options, perf_control_t *control)
{
    perf_report_t report;
    bool ok = false;

    /* The library comes first: bad settings should not cost the server its one client. */
    perf_report_init(&report, options->format, &options->plan);
    perf_session_t *session = perf_session_create(&options->plan);
    if (session == NULL) {
        perf_control_destroy(control);
    } else {
        session->show_progress = !options->final_only;
        session->control =
            control != NULL ? control : perf_net_connect(options->host, options->port);
        ok = session->control != NULL && lead(session, &report);
        if (session->ep != NULL) {
            perf_report_update_lanes(&report, session->ep);
        }
    }

    perf_session_destroy(session);
    perf_report_finish(&report);
    return ok;
}

bool perf_run_server(const perf_plan_t *plan, perf_control_t *control)
{
    perf_session_t *session = perf_session_create(plan);

    if (session == NULL) {
        perf_control_destroy(control);
        return false;
    }

    session->control = control;
    bool ok = perf_session_connect(session) && run_sizes(session, NULL);
    perf_session_destroy(session);
    return ok;
}
