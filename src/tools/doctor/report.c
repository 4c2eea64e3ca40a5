#include "report.h"

#include "findings.h"

#include <string.h>

const char *doctor_status_name(doctor_status_t status)
{
    return status == DOCTOR_HEALTHY    ? "healthy"
           : status == DOCTOR_DEGRADED ? "degraded"
                                       : "unreachable";
}

doctor_status_t doctor_report_status(const json_t *report)
{
    const char *name = tool_json_get_text(report, "status");

    return strcmp(name, doctor_status_name(DOCTOR_HEALTHY)) == 0    ? DOCTOR_HEALTHY
           : strcmp(name, doctor_status_name(DOCTOR_DEGRADED)) == 0 ? DOCTOR_DEGRADED
                                                                    : DOCTOR_UNREACHABLE;
}

static json_t *create_report(void)
{
    return json_pack("{ss s[] s[] s[] s[]}", "status", "", "hosts", "paths", "chosen", "findings");
}

static json_t *conclude(json_t *report, bool is_unreachable)
{
    doctor_status_t status =
        doctor_has_problem(json_object_get(report, "findings")) ? DOCTOR_DEGRADED : DOCTOR_HEALTHY;

    json_object_set_new(
        report, "status",
        json_string(doctor_status_name(is_unreachable ? DOCTOR_UNREACHABLE : status)));
    return report;
}

static void add_host(json_t *report, const doctor_host_t *host, const char *role, const char *where)
{
    json_t *devices = json_array();

    for (const doctor_port_t *port = host->ports; port < host->ports + host->port_count; port++) {
        json_array_append_new(devices, json_pack("{ss ss ss sb ss}", "lane", port->lane, "device",
                                                 port->device, "address", port->address, "usable",
                                                 port->usable, "reason", port->reason));
    }
    json_array_append_new(json_object_get(report, "hosts"),
                          json_pack("{ss ss ss sb so}", "role", role, "name", host->name, "version",
                                    host->version, "gpu", host->gpu, "devices", devices));
    doctor_judge_host(json_object_get(report, "findings"), host, where);
}

static const char *step_result(const doctor_outcome_t *outcome, doctor_step_t step)
{
    return outcome->passed > step ? "ok" : outcome->passed == step ? "failed" : "untried";
}

/* Without a connection, other evidence may still say whether packets of that size pass. */
static const char *packet_result(const doctor_outcome_t *outcome, doctor_step_t step,
                                 doctor_answer_t passes)
{
    if (outcome->passed > DOCTOR_STEP_CONNECT) {
        return step_result(outcome, step);
    }
    return passes == DOCTOR_YES ? "ok" : passes == DOCTOR_NO ? "failed" : "untried";
}

static json_t *list_checks(const doctor_exam_t *exam, const doctor_outcome_t *outcome,
                           doctor_answer_t small, doctor_answer_t full_size)
{
    bool has_gpu = exam->hosts[0].gpu || exam->hosts[1].gpu;

    return json_pack("{ss ss ss ss ss ss}", "connect", step_result(outcome, DOCTOR_STEP_CONNECT),
                     "small", packet_result(outcome, DOCTOR_STEP_SMALL, small), "full_size",
                     packet_result(outcome, DOCTOR_STEP_LARGE, full_size), "put",
                     step_result(outcome, DOCTOR_STEP_PUT), "get",
                     step_result(outcome, DOCTOR_STEP_GET), "gpu",
                     has_gpu ? step_result(outcome, DOCTOR_STEP_GPU) : "untried");
}

static json_t *figure(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

static json_t *describe_trial(const doctor_exam_t *exam, const doctor_path_t *path,
                              doctor_side_t from, bool is_marked)
{
    const doctor_port_t *here = doctor_end(exam, path, from);
    const doctor_port_t *there = doctor_end(exam, path, doctor_other(from));
    doctor_outcome_t outcome = is_marked ? path->marked[from] : path->plain[from];
    doctor_passage_t passage = doctor_passage(path);

    /* The library carried on without the class, which is not what this row asks. */
    if (is_marked && outcome.dropped_class) {
        outcome = (doctor_outcome_t){.reason = "it connects only without the traffic class"};
    }
    if (is_marked || doctor_path_connects(path)) {
        passage = (doctor_passage_t){{DOCTOR_UNKNOWN}, {DOCTOR_UNKNOWN}};
    }
    return json_pack(
        "{ss ss ss ss ss sb sb sb so so so ss ss}", "from", doctor_side_name(from), "lane",
        here->lane, "device", here->device, "peer_lane", there->lane, "peer_device", there->device,
        "traffic_class", is_marked, "expected", path->is_expected, "works", doctor_works(&outcome),
        "checks", list_checks(exam, &outcome, passage.small[from], passage.full_size[from]),
        "latency_us", figure(outcome.latency * 1e6), "bytes_per_second", figure(outcome.bandwidth),
        "gpu_path", outcome.gpu_path, "reason", outcome.reason);
}

static void add_path(json_t *report, const doctor_exam_t *exam, const doctor_path_t *path)
{
    for (int is_marked = 0; is_marked <= path->was_marked; is_marked++) {
        for (doctor_side_t from = 0; from < DOCTOR_SIDES; from++) {
            json_array_append_new(json_object_get(report, "paths"),
                                  describe_trial(exam, path, from, is_marked));
        }
    }
    doctor_judge_path(json_object_get(report, "findings"), exam, path);
}

json_t *doctor_report_host(const doctor_host_t *host)
{
    json_t *report = create_report();

    add_host(report, host, "alone", "this host");
    return conclude(report, !doctor_host_has_lane(host));
}

json_t *doctor_report_exam(doctor_exam_t *exam)
{
    json_t *report = create_report();

    doctor_find_expected_paths(exam);
    add_host(report, &exam->hosts[DOCTOR_CLIENT], "client", "the client");
    add_host(report, &exam->hosts[DOCTOR_SERVER], "server", "the server");
    for (size_t i = 0; i < exam->path_count; i++) {
        add_path(report, exam, &exam->paths[i]);
    }
    for (doctor_side_t from = 0; from < DOCTOR_SIDES; from++) {
        const doctor_outcome_t *chosen = &exam->chosen[from];

        json_array_append_new(json_object_get(report, "chosen"),
                              json_pack("{ss sb ss ss ss ss}", "from", doctor_side_name(from),
                                        "works", doctor_carries_data(chosen), "lane", chosen->lane,
                                        "device", chosen->device, "remote", chosen->remote,
                                        "reason", chosen->reason));
    }
    doctor_judge_pair(json_object_get(report, "findings"), exam);
    return conclude(report, doctor_is_unreachable(exam));
}

json_t *doctor_report_breakdown(const doctor_host_t *host, const char *error, unsigned port)
{
    json_t *report = create_report();

    add_host(report, host, "client", "the client");
    if (!doctor_judge_breakdown(json_object_get(report, "findings"), error, port)) {
        json_decref(report);
        return NULL;
    }
    return conclude(report, true);
}
