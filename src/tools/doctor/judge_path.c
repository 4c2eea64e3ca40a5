/* Why one path fails, or works less well than it should. */
#include "findings.h"

#include <string.h>

/* A path, in the words that findings use. */
typedef struct view {
    const doctor_exam_t *exam;
    const doctor_path_t *path;
    const doctor_port_t *ends[DOCTOR_SIDES];
    char names[DOCTOR_SIDES][96]; /* "the client's eth0" */
    bool is_rdma;
} view_t;

static void blame_mtu(doctor_finding_t *finding, const view_t *view,
                      const doctor_passage_t *passage)
{
    const doctor_packets_t *packets = &view->path->packets;
    doctor_side_t from =
        passage->full_size[DOCTOR_CLIENT] == DOCTOR_NO ? DOCTOR_CLIENT : DOCTOR_SERVER;
    bool is_one_way = passage->full_size[from] == DOCTOR_NO &&
                      passage->full_size[doctor_other(from)] == DOCTOR_YES;
    unsigned fits = packets->largest[from];

    finding->cause = DOCTOR_MTU_MISMATCH;
    doctor_summarise(finding, "Full-size packets are lost %s %s %s %s, though small ones arrive.",
                     is_one_way ? "from" : "between", view->names[is_one_way ? from : 0],
                     is_one_way ? "to" : "and", view->names[is_one_way ? doctor_other(from) : 1]);
    if (passage->full_size[from] == DOCTOR_NO && fits > 0) {
        doctor_advise(finding,
                      "Packets of %u bytes pass, and the interfaces send %u. Raise the MTU of the "
                      "switches between them, or run 'ip link set %s mtu %u' on the client and "
                      "the like on the server.",
                      fits, packets->full_size, view->ends[0]->device, fits);
    } else {
        doctor_advise(finding,
                      "Raise the MTU of the switches between them, or lower that of both %s, as "
                      "with 'ip link set INTERFACE mtu 1500'.",
                      view->is_rdma ? "ports' interfaces" : "interfaces");
    }
}

static void blame_one_way(doctor_finding_t *finding, const view_t *view, doctor_side_t from)
{
    doctor_side_t to = doctor_other(from);

    finding->cause = DOCTOR_ONE_WAY_LOSS;
    doctor_summarise(finding, "Packets from %s to %s are lost, though the other way works.",
                     view->names[from], view->names[to]);
    doctor_advise(finding,
                  "On the %s, look for a rule that drops %s ('nft list ruleset'), and at 'sysctl "
                  "-a -r rp_filter'. Then check the %s's route, and the switch's filters and error "
                  "counters.",
                  doctor_side_name(to), view->is_rdma ? "UDP port 4791" : "them",
                  doctor_side_name(from));
}

static void blame_firewall(doctor_finding_t *finding, const view_t *view)
{
    const doctor_outcome_t *plain = view->path->plain;
    doctor_side_t dialler = plain[0].passed == DOCTOR_STEP_CONNECT ? DOCTOR_CLIENT : DOCTOR_SERVER;
    bool is_both = plain[doctor_other(dialler)].passed == DOCTOR_STEP_CONNECT;

    finding->cause = DOCTOR_BLOCKED_PORT;
    doctor_summarise(finding, "Connections to %s%s%s are blocked, though other packets pass.",
                     view->names[doctor_other(dialler)], is_both ? " and to " : "",
                     is_both ? view->names[dialler] : "");
    doctor_advise(finding, "Open a range of TCP ports in the firewall, with a port for each worker "
                           "on the host, and name it as in LANEWAY_TCP_PORT_RANGE=40000-40999.");
}

static void blame_nat(doctor_finding_t *finding, const view_t *view)
{
    finding->cause = DOCTOR_NAT;
    doctor_summarise(finding, "The server cannot dial %s, which is behind NAT and appears as %s.",
                     view->names[DOCTOR_CLIENT], view->exam->client_seen_as);
    doctor_advise(finding,
                  "Give the client an address that the server can reach, as a container "
                  "gets with --network host. Until then the client must always dial first.");
}

static void blame_silence(doctor_finding_t *finding, const view_t *view)
{
    finding->cause = DOCTOR_NO_ANSWER;
    doctor_summarise(finding, "Nothing gets through between %s and %s.", view->names[0],
                     view->names[1]);
    doctor_advise(finding,
                  "Check that they are on one network: %s. If they are not meant to be, leave them "
                  "out of LANEWAY_NET_DEVICES.",
                  strcmp(view->ends[0]->link, "roce") == 0
                      ? "ping one's address from the other's, and let UDP port 4791 through"
                  : view->is_rdma ? "compare 'laneway info' on both, and check the switches"
                                  : "ping one's address from the other's, and check the firewalls");
}

static void blame_gid_index(doctor_finding_t *finding, const view_t *view)
{
    const doctor_host_t *hosts = view->exam->hosts;

    finding->cause = DOCTOR_WRONG_GID;
    doctor_summarise(
        finding, "%s and %s cannot talk with GID indexes %s and %s, but can with other GIDs.",
        view->names[0], view->names[1], hosts[0].gid_index[0] != '\0' ? hosts[0].gid_index : "auto",
        hosts[1].gid_index[0] != '\0' ? hosts[1].gid_index : "auto");
    finding->summary[0] = 'T';
    doctor_advise(finding, "Set LANEWAY_IB_GID_INDEX=auto on both. Indexes differ between hosts.");
}

static void explain_no_connection(doctor_finding_t *finding, const view_t *view)
{
    const doctor_path_t *path = view->path;
    doctor_passage_t passage = doctor_passage(path);
    bool small_pass = passage.small[0] == DOCTOR_YES && passage.small[1] == DOCTOR_YES;
    bool full_size_pass = passage.full_size[0] == DOCTOR_YES && passage.full_size[1] == DOCTOR_YES;
    bool mtu_is_suspected = strstr(path->plain[0].reason, "MTU") != NULL ||
                            strstr(path->plain[1].reason, "MTU") != NULL;

    if (path->works_with_any_gid) {
        blame_gid_index(finding, view);
    } else if (passage.full_size[0] == DOCTOR_NO || passage.full_size[1] == DOCTOR_NO ||
               (mtu_is_suspected && !full_size_pass)) {
        blame_mtu(finding, view, &passage);
    } else if (passage.small[0] == DOCTOR_NO && passage.small[1] == DOCTOR_YES) {
        blame_one_way(finding, view, DOCTOR_CLIENT);
    } else if (passage.small[1] == DOCTOR_NO && passage.small[0] == DOCTOR_YES) {
        blame_one_way(finding, view, DOCTOR_SERVER);
    } else if (view->exam->client_seen_as[0] != '\0' && !view->is_rdma &&
               path->plain[DOCTOR_CLIENT].passed > DOCTOR_STEP_CONNECT) {
        blame_nat(finding, view);
    } else if (small_pass && strcmp(view->ends[0]->lane, "tcp") == 0) {
        blame_firewall(finding, view);
    } else if (small_pass || strcmp(view->ends[0]->lane, "shm") == 0) {
        doctor_summarise(finding, "No connection can be made between %s and %s.", view->names[0],
                         view->names[1]);
        doctor_advise(finding, "Run again with LANEWAY_LOG_LEVEL=info on both sides.");
    } else {
        blame_silence(finding, view);
    }
}

static void explain_broken_transfer(doctor_finding_t *finding, const view_t *view,
                                    doctor_side_t from, const doctor_outcome_t *outcome)
{
    const char *to = view->names[doctor_other(from)];

    if (outcome->corrupt) {
        finding->cause = DOCTOR_CORRUPTION;
        doctor_summarise(finding, "Data from %s to %s arrives changed.", view->names[from], to);
        doctor_advise(finding, "Do not use this path: leave it out of LANEWAY_NET_DEVICES. Check "
                               "the adapters' firmware and offloads, and the hosts' memory.");
    } else if (outcome->passed == DOCTOR_STEP_GPU) {
        finding->cause = DOCTOR_GPU;
        doctor_summarise(finding, "GPU memory cannot be sent from %s to %s.", view->names[from],
                         to);
        doctor_advise(finding, "Check 'nvidia-smi', and run again with LANEWAY_LOG_LEVEL=info.");
    } else {
        doctor_summarise(finding, "A transfer from %s to %s fails, though they connect.",
                         view->names[from], to);
        doctor_advise(finding, "Look for loss under load: 'ip -s link', 'ethtool -S' and the "
                               "switch's counters. On a slow link, raise --timeout.");
    }
}

static void judge_outcome(json_t *findings, const view_t *view, doctor_side_t side)
{
    const doctor_outcome_t *outcome = &view->path->plain[side];
    doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_TRANSFER_FAILED, outcome->reason, "", ""};

    if (outcome->not_started) {
        finding.cause = DOCTOR_DEVICE_UNUSABLE;
        doctor_summarise(&finding, "A trial between %s and %s could not be set up.", view->names[0],
                         view->names[1]);
        doctor_advise(&finding,
                      "Run again with LANEWAY_LOG_LEVEL=error, for the library's own words. "
                      "Each worker needs a port of TCP_PORT_RANGE, and free memory.");
    } else if (outcome->passed == DOCTOR_STEP_CONNECT) {
        explain_no_connection(&finding, view);
    } else if (!doctor_works(outcome)) {
        explain_broken_transfer(&finding, view, side, outcome);
    } else if (outcome->gpu_refusal[0] != '\0') {
        finding = (doctor_finding_t){DOCTOR_NOTE, DOCTOR_GPU, outcome->gpu_refusal, "", ""};
        doctor_summarise(&finding, "Between %s and %s, a faster way for GPU memory is refused.",
                         view->names[0], view->names[1]);
        doctor_advise(&finding, "%s",
                      view->is_rdma ? "For GPUDirect RDMA, use the open NVIDIA driver, which has "
                                      "dmabuf, or run 'modprobe nvidia-peermem'."
                                    : "CUDA IPC needs both processes to see the same GPU.");
    } else {
        return;
    }
    doctor_add(findings, &finding);
}

static void judge_class(json_t *findings, const view_t *view, const doctor_outcome_t *marked)
{
    const doctor_host_t *hosts = view->exam->hosts;
    doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_CLASS_DROPPED, marked->reason, "", ""};

    if (doctor_works(marked) && !marked->dropped_class) {
        return;
    }
    doctor_summarise(&finding,
                     "Between %s and %s, packets with traffic class %s are refused or dropped, "
                     "though others pass.",
                     view->names[0], view->names[1],
                     hosts[hosts[0].traffic_class[0] == '\0'].traffic_class);
    doctor_advise(&finding, "Have the switches and adapters accept that class (its DSCP is a "
                            "quarter of it), or set LANEWAY_IB_TRAFFIC_CLASS=auto on both hosts.");
    doctor_add(findings, &finding);
}

/* A path that works all the same. One side alone may only have lost a race. */
static void judge_detours(json_t *findings, const view_t *view)
{
    const doctor_outcome_t *plain = view->path->plain;
    doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_DEAD_ADDRESS, plain[0].passed_over, "", ""};

    if (plain[0].passed_over[0] != '\0' && plain[1].passed_over[0] != '\0') {
        finding.cause = view->is_rdma ? DOCTOR_WRONG_GID : DOCTOR_DEAD_ADDRESS;
        doctor_summarise(&finding, "The best %s of %s and %s cannot talk, so others are used.",
                         view->is_rdma ? "GIDs" : "addresses", view->names[0], view->names[1]);
        doctor_advise(&finding, "Mend that address's route or firewall rule, or remove it%s.",
                      view->is_rdma ? "; or choose a GID with LANEWAY_IB_GID_INDEX" : "");
        doctor_add(findings, &finding);
    }
    if (view->ends[0]->mtu != view->ends[1]->mtu) {
        finding = (doctor_finding_t){DOCTOR_NOTE, DOCTOR_MTU_MISMATCH, NULL, "", ""};
        doctor_summarise(&finding, "The MTU of %s is %u, and that of %s %u. The smaller is used.",
                         view->names[0], view->ends[0]->mtu, view->names[1], view->ends[1]->mtu);
        doctor_advise(&finding,
                      "Give both interfaces the same, with 'ip link set INTERFACE mtu N'.");
        doctor_add(findings, &finding);
    }
}

void doctor_judge_path(json_t *findings, const doctor_exam_t *exam, const doctor_path_t *path)
{
    view_t view = {.exam = exam, .path = path};

    for (doctor_side_t side = 0; side < DOCTOR_SIDES; side++) {
        view.ends[side] = doctor_end(exam, path, side);
        snprintf(view.names[side], sizeof(view.names[side]), "the %s's %s", doctor_side_name(side),
                 view.ends[side]->device);
    }
    view.is_rdma = doctor_port_is_rdma(view.ends[0]);

    for (doctor_side_t side = 0; side < DOCTOR_SIDES; side++) {
        if (path->is_expected || path->plain[side].corrupt) {
            judge_outcome(findings, &view, side);
        }
        if (path->is_expected && path->was_marked && doctor_works(&path->plain[side])) {
            judge_class(findings, &view, &path->marked[side]);
        }
    }
    if (path->is_expected && doctor_path_connects(path)) {
        judge_detours(findings, &view);
    }
}
