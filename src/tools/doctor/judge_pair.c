/* What two hosts show when they are compared, or cannot talk at all. */
#include "findings.h"

#include <errno.h>
#include <string.h>

#define SAME_RELEASE "Install the same release of Laneway on both; 'laneway --version' shows it."

bool doctor_is_unreachable(const doctor_exam_t *exam)
{
    return !doctor_carries_data(&exam->chosen[DOCTOR_CLIENT]) &&
           !doctor_carries_data(&exam->chosen[DOCTOR_SERVER]);
}

static bool judge_versions(json_t *findings, const doctor_exam_t *exam)
{
    bool cannot_talk = exam->chosen[0].foreign_address || exam->chosen[1].foreign_address;
    doctor_finding_t finding = {cannot_talk ? DOCTOR_PROBLEM : DOCTOR_NOTE, DOCTOR_VERSION_MISMATCH,
                                NULL, "", SAME_RELEASE};

    if (cannot_talk || strcmp(exam->hosts[0].version, exam->hosts[1].version) != 0) {
        doctor_summarise(&finding, "The client runs Laneway %s and the server %s, which %s.",
                         exam->hosts[DOCTOR_CLIENT].version, exam->hosts[DOCTOR_SERVER].version,
                         cannot_talk ? "speak different versions of the wire protocol"
                                     : "can talk to each other");
        doctor_add(findings, &finding);
    }
    return !cannot_talk;
}

static bool has_rdma(const doctor_host_t *host)
{
    for (unsigned i = 0; i < host->port_count; i++) {
        if (host->ports[i].usable && doctor_port_is_rdma(&host->ports[i])) {
            return true;
        }
    }
    return false;
}

static void judge_lanes(json_t *findings, const doctor_exam_t *exam)
{
    bool client_has_rdma = has_rdma(&exam->hosts[DOCTOR_CLIENT]);
    bool has_rdma_path = false;

    for (size_t i = 0; i < exam->path_count; i++) {
        has_rdma_path |= doctor_port_is_rdma(doctor_end(exam, &exam->paths[i], DOCTOR_CLIENT));
    }
    if (exam->path_count == 0) {
        doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_NO_COMMON_LANE, exam->chosen[0].reason,
                                    "The two hosts have no lane in common.",
                                    "Allow one on both, through LANEWAY_TLS and "
                                    "LANEWAY_NET_DEVICES; 'laneway info' shows what each has."};

        doctor_add(findings, &finding);
    } else if (!has_rdma_path && (client_has_rdma || has_rdma(&exam->hosts[DOCTOR_SERVER]))) {
        doctor_finding_t finding = {DOCTOR_NOTE, DOCTOR_LANE_AT_ONE_END, NULL, "", ""};
        const char *lacking = client_has_rdma ? "server" : "client";

        doctor_summarise(&finding, "The %s has RDMA, and the %s has none of the same kind.",
                         client_has_rdma ? "client" : "server", lacking);
        doctor_advise(&finding, "If it should, see what 'laneway info' finds on the %s.", lacking);
        doctor_add(findings, &finding);
    }
}

static void judge_namespaces(json_t *findings, const doctor_host_t *hosts)
{
    doctor_finding_t finding = {DOCTOR_NOTE, DOCTOR_SEPARATE_NAMESPACES, NULL, "", ""};

    if (strcmp(hosts[0].boot_id, hosts[1].boot_id) != 0) {
        return;
    }
    if (!doctor_hosts_share_network(hosts)) {
        doctor_summarise(&finding, "Both sides are on one machine, but in different network "
                                   "namespaces, so they cannot use shared memory.");
        doctor_advise(&finding, "Start the containers in one pod, or with --network host.");
        doctor_add(findings, &finding);
    } else if (strcmp(hosts[0].pid_namespace, hosts[1].pid_namespace) != 0) {
        finding.cause = DOCTOR_CMA_REFUSED;
        doctor_summarise(&finding, "The two sides are in different PID namespaces, so large "
                                   "messages cannot use cross-memory attach.");
        doctor_advise(&finding, "To allow it, start the containers with --pid host.");
        doctor_add(findings, &finding);
    }
}

/* Every path may work alone, and the user's own settings still fail. */
static void judge_own_settings(json_t *findings, const doctor_exam_t *exam)
{
    for (doctor_side_t side = 0; side < DOCTOR_SIDES && !doctor_has_problem(findings); side++) {
        doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_TRANSFER_FAILED,
                                    exam->chosen[side].reason, "", ""};

        if (!doctor_works(&exam->chosen[side])) {
            doctor_summarise(&finding, "With these settings, the %s cannot send to the %s.",
                             doctor_side_name(side), doctor_side_name(doctor_other(side)));
            doctor_advise(&finding, "Name a path that works in LANEWAY_TLS and "
                                    "LANEWAY_NET_DEVICES; LANEWAY_LOG_LEVEL=info shows each try.");
            doctor_add(findings, &finding);
        }
    }
}

void doctor_judge_pair(json_t *findings, const doctor_exam_t *exam)
{
    if (judge_versions(findings, exam)) {
        judge_lanes(findings, exam);
        judge_namespaces(findings, exam->hosts);
        judge_own_settings(findings, exam);
    }
}

bool doctor_judge_breakdown(json_t *findings, const char *error, unsigned port)
{
    doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_BLOCKED_PORT, error, "", ""};

    if (strstr(error, "of the doctor protocol") != NULL) {
        finding.cause = DOCTOR_VERSION_MISMATCH;
        doctor_summarise(&finding, "The client and the server are of different releases.");
        doctor_advise(&finding, SAME_RELEASE);
    } else if (strncmp(error, "cannot connect to", strlen("cannot connect to")) != 0) {
        return false;
    } else if (strstr(error, strerror(ECONNREFUSED)) != NULL) {
        finding.cause = DOCTOR_NO_SERVER;
        doctor_summarise(&finding, "Nothing listens on the server's port %u.", port);
        doctor_advise(&finding,
                      "Start 'laneway doctor --server -p %u' there first. If it is running, a "
                      "firewall rejects that port.",
                      port);
    } else if (strstr(error, strerror(ENETUNREACH)) != NULL) {
        finding.cause = DOCTOR_NO_ANSWER;
        doctor_summarise(&finding, "This host has no route to the server.");
        doctor_advise(&finding, "Check the address, and 'ip route'.");
    } else {
        doctor_summarise(&finding, "The server's port %u is blocked, or its host is down.", port);
        doctor_advise(&finding,
                      "If it answers ping, open TCP port %u in its firewall, or choose an open one "
                      "with -p on both sides.",
                      port);
    }
    doctor_add(findings, &finding);
    return true;
}
