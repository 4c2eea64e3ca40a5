#include "sides.h"

#include "gpu_paths.h"
#include "session.h"

#include <tools/error.h>
#include <tools/pair/net.h>

typedef struct phase {
    const char *name;
    uint64_t count; /* iterations of each thread */
} phase_t;

/*
 * The barrier before a phase sleeps; the signals then find both sides polling when the clock
 * starts. After the flush, nothing is still landing when the buffers are reset or released.
 */
static bool lead_phase(perf_session_t *session, const void *arg)
{
    const phase_t *phase = arg;

    if (!perf_signal(session) || !perf_await_signal(session)) {
        return false;
    }
    perf_start_timing(session, phase->name, phase->count);
    if (!session->plan->test->client(session, phase->count)) {
        return false;
    }
    perf_meter_stop(&session->meter);
    return perf_flush(session);
}

static bool follow_phase(perf_session_t *session, const void *arg)
{
    const phase_t *phase = arg;

    return perf_await_signal(session) && perf_signal(session) &&
           session->plan->test->server(session, phase->count) && perf_flush(session);
}

static bool run_phase(perf_team_t *team, perf_job_t *job, const char *name, uint64_t count)
{
    const phase_t phase = {.name = name, .count = count};

    if (count == 0) {
        return true;
    }
    for (size_t i = 0; i < team->plan->threads; i++) {
        if (!perf_buffers_reset(&team->sessions[i].buffers)) {
            return false;
        }
    }
    return perf_team_barrier(team) && perf_team_run(team, job, &phase) && perf_team_barrier(team);
}

static void report_size(perf_team_t *team, perf_report_t *report, uint64_t size)
{
    perf_session_t *first = team->sessions;

    for (size_t i = 1; i < team->plan->threads; i++) {
        perf_meter_merge(&first->meter, &team->sessions[i].meter);
    }
    perf_report_update_lanes(report, first->ep);
    perf_report_result(report, size, &first->meter, first->sleeps);
}

/* Below, a NULL report marks the server. */
static bool trade_gpu_paths(perf_team_t *team, perf_report_t *report)
{
    laneway_window_h window = team->sessions->kernel_window;
    json_t *paths = perf_gpu_paths_gather(team);

    if (paths != NULL && report != NULL) {
        perf_report_update_gpu_paths(report, paths,
                                     window != NULL && laneway_window_is_mapped(window));
    }
    json_decref(paths);
    return paths != NULL;
}

static bool run_size(perf_team_t *team, perf_report_t *report, uint64_t size)
{
    const perf_plan_t *plan = team->plan;
    perf_job_t *job = report != NULL ? lead_phase : follow_phase;

    for (size_t i = 0; i < plan->threads; i++) {
        if (!perf_session_begin_size(&team->sessions[i], size)) {
            return false;
        }
    }
    if (!run_phase(team, job, "warming up", perf_plan_warmup(plan, size)) ||
        !run_phase(team, job, "measuring", perf_plan_iterations(plan, size)) ||
        (perf_plan_uses_gpu(plan) && !trade_gpu_paths(team, report))) {
        return false;
    }
    if (report != NULL) {
        report_size(team, report, size);
    }
    for (size_t i = 0; i < plan->threads; i++) {
        perf_session_end_size(&team->sessions[i]);
    }
    return true;
}

static bool run_sizes(perf_team_t *team, perf_report_t *report)
{
    uint64_t size = team->plan->min_size;

    do {
        if (!run_size(team, report, size)) {
            return false;
        }
    } while (perf_plan_next_size(team->plan, &size));

    /* Neither side closes while the other still looks at the lanes. */
    return perf_team_barrier(team) && perf_team_disconnect(team);
}

static bool lead(perf_team_t *team, perf_report_t *report)
{
    perf_packed_plan_t packed;
    size_t length = perf_plan_pack(team->plan, &packed);

    if (!tool_control_send(team->control, PERF_FRAME_PLAN, &packed, length) ||
        !perf_team_connect(team)) {
        return false;
    }
    if (team->shares_cpu) {
        tool_note("both sides share one CPU, so the figures show mostly the scheduler");
    }

    perf_report_update_lanes(report, team->sessions->ep);
    perf_report_begin(report);
    return run_sizes(team, report);
}

bool perf_run_client(const perf_options_t *options, tool_control_t *control)
{
    perf_report_t report;
    bool ok = false;

    /* The library comes first: bad settings should not cost the server its one client. */
    perf_report_init(&report, options->format, &options->plan);
    perf_team_t *team = perf_team_create(&options->plan, true);
    if (team == NULL) {
        tool_control_destroy(control);
    } else {
        team->sessions->show_progress = !options->final_only;
        team->control = control != NULL
                            ? control
                            : tool_net_connect(&perf_dialect, options->host, options->port);
        ok = team->control != NULL && lead(team, &report);
        if (team->sessions->ep != NULL) {
            perf_report_update_lanes(&report, team->sessions->ep);
        }
    }

    perf_team_destroy(team);
    perf_report_finish(&report);
    return ok;
}

bool perf_run_server(const perf_plan_t *plan, tool_control_t *control)
{
    perf_team_t *team = perf_team_create(plan, false);

    if (team == NULL) {
        tool_control_destroy(control);
        return false;
    }

    team->control = control;
    bool ok = perf_team_connect(team) && run_sizes(team, NULL);
    perf_team_destroy(team);
    return ok;
}
