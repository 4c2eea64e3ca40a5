/* laneway doctor: picks this process's role. */
#include "options.h"
#include "report.h"

#include <tools/commands.h>
#include <tools/error.h>
#include <tools/pair/local.h>
#include <tools/pair/net.h>

#include <stdlib.h>

/* Too large for the stack, and a process has only one. */
static doctor_talk_t talk;

/* Takes over @a control; if that is NULL, dials the server. Stores no report after a failure. */
static bool run_client(tool_control_t *control, const doctor_options_t *options, json_t **report)
{
    doctor_exam_t exam = {0};

    talk = (doctor_talk_t){.control = control, .patience = options->patience};
    /* The survey comes first: bad settings should not cost the server its one client. */
    if (doctor_survey(&talk.hosts[DOCTOR_CLIENT])) {
        if (control == NULL) {
            talk.control = tool_net_connect(&doctor_dialect, options->host, options->port);
        }
        if (talk.control != NULL && doctor_examine(&talk, &exam)) {
            *report = doctor_report_exam(&exam);
            doctor_dismiss(&talk, (int)doctor_report_status(*report));
        } else {
            *report =
                doctor_report_breakdown(&talk.hosts[DOCTOR_CLIENT], tool_error(), options->port);
        }
    }
    if (*report != NULL) {
        tool_clear_error();
    }
    tool_control_destroy(talk.control);
    free(exam.paths);
    return *report != NULL;
}

static bool run_server(tool_control_t *control, json_t *opening, int *status)
{
    bool ok;

    talk.control = control;
    talk.side = DOCTOR_SERVER;
    ok = doctor_serve(&talk, opening, status);
    tool_control_destroy(control);
    return ok;
}

typedef struct local_run {
    const doctor_options_t *options;
    json_t *report;
} local_run_t;

static bool run_local_client(tool_control_t *control, void *arg)
{
    local_run_t *run = arg;

    return run_client(control, run->options, &run->report);
}

static bool run_local_server(tool_control_t *control, void *opening)
{
    int unused;

    if (!doctor_survey(&talk.hosts[DOCTOR_SERVER])) {
        json_decref(*(json_t **)opening);
        tool_control_destroy(control);
        return false;
    }
    return run_server(control, *(json_t **)opening, &unused);
}

static json_t *examine(const doctor_options_t *options)
{
    local_run_t run = {options, NULL};
    json_t *opening = NULL;

    if (options->local) {
        const tool_local_sides_t sides = {run_local_client, run_local_server, &run, &opening};

        tool_run_local(&doctor_dialect, &sides);
    } else if (options->host != NULL) {
        run_client(NULL, options, &run.report);
    } else if (doctor_survey(&talk.hosts[0])) {
        run.report = doctor_report_host(&talk.hosts[0]);
    }
    return run.report;
}

static int serve_one_client(const doctor_options_t *options)
{
    tool_control_t *control = NULL;
    json_t *opening = NULL;
    int status = 0;

    if (doctor_survey(&talk.hosts[DOCTOR_SERVER])) {
        control = tool_net_accept(&doctor_dialect, options->bind_address, options->port, &opening);
    }
    if (control == NULL || !run_server(control, opening, &status)) {
        return EXIT_FAILURE;
    }
    if (status != DOCTOR_HEALTHY && status != DOCTOR_DEGRADED) {
        status = DOCTOR_UNREACHABLE;
    }
    tool_note("%s; the client has the report", doctor_status_name(status));
    return status;
}

int tool_doctor(int argc, char **argv)
{
    doctor_options_t options;

    if (!doctor_options_parse(argc, argv, &options)) {
        return TOOL_EXIT_USAGE;
    }
    if (options.help) {
        doctor_options_print_help();
        return EXIT_SUCCESS;
    }
    if (options.server) {
        return serve_one_client(&options);
    }

    json_t *report = examine(&options);
    int status = EXIT_FAILURE;

    if (report != NULL) {
        (options.json ? tool_json_print : doctor_print)(report);
        status = tool_error()[0] == '\0' ? (int)doctor_report_status(report) : EXIT_FAILURE;
    }
    json_decref(report);
    return status;
}
