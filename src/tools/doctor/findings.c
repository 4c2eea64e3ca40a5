#include "findings.h"

#include <string.h>

static const char *const cause_names[] = {
    [DOCTOR_BLOCKED_PORT] = "blocked_port",
    [DOCTOR_CLASS_DROPPED] = "traffic_class_dropped",
    [DOCTOR_CLASS_MEANINGLESS] = "traffic_class_meaningless",
    [DOCTOR_CMA_REFUSED] = "cross_memory_attach_refused",
    [DOCTOR_CORRUPTION] = "corruption",
    [DOCTOR_DEAD_ADDRESS] = "dead_address",
    [DOCTOR_DEVICE_UNUSABLE] = "device_unusable",
    [DOCTOR_GPU] = "gpu",
    [DOCTOR_LANE_AT_ONE_END] = "rdma_at_one_end",
    [DOCTOR_LOW_MEMLOCK] = "low_memlock",
    [DOCTOR_MTU_MISMATCH] = "mtu_mismatch",
    [DOCTOR_NAT] = "nat",
    [DOCTOR_NO_ANSWER] = "no_answer",
    [DOCTOR_NO_COMMON_LANE] = "no_common_lane",
    [DOCTOR_NO_SERVER] = "no_server",
    [DOCTOR_NO_SRQ] = "no_srq",
    [DOCTOR_ONE_WAY_LOSS] = "one_way_loss",
    [DOCTOR_PORT_DOWN] = "port_down",
    [DOCTOR_SEPARATE_NAMESPACES] = "separate_namespaces",
    [DOCTOR_TOO_MANY_DEVICES] = "too_many_devices",
    [DOCTOR_TRANSFER_FAILED] = "transfer_failed",
    [DOCTOR_VERSION_MISMATCH] = "version_mismatch",
    [DOCTOR_WRONG_GID] = "wrong_gid",
};

static bool has_entry(const json_t *findings, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(findings); i++) {
        if (strcmp(tool_json_get_text(json_array_get(findings, i), key), text) == 0) {
            return true;
        }
    }
    return false;
}

/* The lanes of one port fail together, and should be told of once. */
void doctor_add(json_t *findings, const doctor_finding_t *finding)
{
    if (has_entry(findings, "summary", finding->summary)) {
        return;
    }
    json_array_append_new(
        findings,
        json_pack("{ss ss so so so}", "severity",
                  finding->severity == DOCTOR_PROBLEM ? "problem" : "note", "cause",
                  cause_names[finding->cause], "summary", tool_json_text(finding->summary),
                  "evidence", tool_json_text(finding->evidence != NULL ? finding->evidence : ""),
                  "remedy", tool_json_text(finding->remedy)));
}

bool doctor_has_problem(const json_t *findings)
{
    return has_entry(findings, "severity", "problem");
}
