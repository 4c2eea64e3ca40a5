/* What one host shows by itself. */
#include "findings.h"

#include <string.h>
#include <strings.h>

static void advise_on_memlock(doctor_finding_t *finding, const char *where)
{
    finding->cause = DOCTOR_LOW_MEMLOCK;
    doctor_summarise(finding, "On %s, too little memory may be locked for RDMA.", where);
    doctor_advise(finding, "Run 'ulimit -l unlimited' before the program. To allow that, put "
                           "'* - memlock unlimited' in /etc/security/limits.conf, give a service "
                           "LimitMEMLOCK=infinity, or a container --ulimit memlock=-1.");
}

static bool device_has_a_lane(const doctor_host_t *host, const doctor_port_t *port)
{
    for (unsigned i = 0; i < host->port_count; i++) {
        if (host->ports[i].usable && strcmp(host->ports[i].device, port->device) == 0) {
            return true;
        }
    }
    return false;
}

static void judge_lost_device(json_t *findings, const doctor_host_t *host,
                              const doctor_port_t *port, const char *where)
{
    doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_DEVICE_UNUSABLE, port->reason, "", ""};

    doctor_summarise(&finding, "On %s, %s cannot be used.", where, port->device);
    if (strcmp(port->device, "none") == 0) {
        finding.severity = doctor_host_has_lane(host) ? DOCTOR_NOTE : DOCTOR_PROBLEM;
        doctor_summarise(&finding, "On %s, TLS rules TCP out, and there is no RDMA device.", where);
        doctor_advise(&finding, "Add tcp to LANEWAY_TLS. If there should be a device, check 'rdma "
                                "link show', and give a container --device /dev/infiniband.");
    } else if (strstr(port->reason, "IB_GID_INDEX") != NULL) {
        finding.cause = DOCTOR_WRONG_GID;
        doctor_summarise(&finding, "On %s, %s has no GID at index %s.", where, port->device,
                         host->gid_index);
        doctor_advise(&finding,
                      "Set LANEWAY_IB_GID_INDEX=auto there, or one of the valid indexes.");
    } else if (strstr(port->reason, "ulimit -l") != NULL) {
        advise_on_memlock(&finding, where);
    } else if (strstr(port->reason, "subnet manager") != NULL) {
        doctor_advise(&finding, "Start a subnet manager on the fabric: systemctl start opensm.");
    } else if (strstr(port->reason, "the port is down") != NULL) {
        /* Most adapters have a port without a cable. */
        finding.severity = DOCTOR_NOTE;
        finding.cause = DOCTOR_PORT_DOWN;
        doctor_summarise(&finding, "On %s, %s is down.", where, port->device);
        doctor_advise(&finding, "If it should be up, check its cable, and 'rdma link show'.");
    } else if (strstr(port->reason, "/dev/infiniband") != NULL) {
        doctor_advise(&finding, "Give the user access to /dev/infiniband, or a container --device "
                                "/dev/infiniband, and install ibverbs-providers.");
    } else if (strstr(port->reason, "TCP_PORT_RANGE") != NULL) {
        doctor_advise(&finding, "Widen LANEWAY_TCP_PORT_RANGE: each worker needs a port.");
    } else {
        doctor_advise(&finding, "'LANEWAY_LOG_LEVEL=info laneway info' there shows what was tried. "
                                "To do without it, leave it out of LANEWAY_NET_DEVICES or "
                                "LANEWAY_TLS.");
    }
    doctor_add(findings, &finding);
}

static void judge_rdma_port(json_t *findings, const doctor_host_t *host, const doctor_port_t *port,
                            const char *where)
{
    if (port->no_srq[0] != '\0' && strcmp(port->lane, "rc_nosrq") == 0) {
        bool is_refused = strstr(port->no_srq, "refused") != NULL;
        doctor_finding_t finding = {is_refused ? DOCTOR_PROBLEM : DOCTOR_NOTE, DOCTOR_NO_SRQ,
                                    port->no_srq, "", ""};

        doctor_summarise(&finding,
                         "On %s, %s has no shared receive queue, so RC runs as rc_nosrq, with a "
                         "receive ring for each peer.",
                         where, port->device);
        doctor_advise(&finding, "%sFor more than about 1,300 peers, raise LANEWAY_RC_RING_BUDGET.",
                      is_refused ? "It advertises one: update its driver and firmware. " : "");
        doctor_add(findings, &finding);
    }
    if (host->traffic_class[0] != '\0' && strcmp(port->link, "roce") != 0) {
        doctor_finding_t finding = {DOCTOR_NOTE, DOCTOR_CLASS_MEANINGLESS, NULL, "", ""};
        bool is_infiniband = strcmp(port->link, "infiniband") == 0;

        doctor_summarise(&finding, "On %s, traffic class %s means nothing to %s%s.", where,
                         host->traffic_class, port->device,
                         is_infiniband ? " within an InfiniBand subnet" : ", which is not RoCE");
        doctor_advise(&finding, "Set LANEWAY_IB_TRAFFIC_CLASS=auto there%s.",
                      is_infiniband ? ", and choose a priority with LANEWAY_IB_SL" : "");
        doctor_add(findings, &finding);
    }
}

/* The ring is about as fast, so this is a fault only for a user who asked for the other way. */
static void judge_cross_memory(json_t *findings, const doctor_host_t *host, const char *where)
{
    bool is_wanted = strcasecmp(host->shm_cma, "on") == 0 || strchr("yY1", host->shm_cma[0]);
    bool is_off = strcasecmp(host->shm_cma, "off") == 0 || strchr("nN0", host->shm_cma[0]);
    doctor_finding_t finding = {is_wanted ? DOCTOR_PROBLEM : DOCTOR_NOTE, DOCTOR_CMA_REFUSED,
                                host->cma_refusal, "", ""};

    if (host->cma_refusal[0] == '\0' || is_off) {
        return;
    }
    doctor_summarise(&finding,
                     "On %s, cross-memory attach is refused, so large messages within the host "
                     "always go through shared memory.",
                     where);
    doctor_advise(&finding, "To allow it, run 'sysctl kernel.yama.ptrace_scope=0', or give a "
                            "container --cap-add SYS_PTRACE. Or set LANEWAY_SHM_CMA=off.");
    doctor_add(findings, &finding);
}

void doctor_judge_host(json_t *findings, const doctor_host_t *host, const char *where)
{
    for (const doctor_port_t *port = host->ports; port < host->ports + host->port_count; port++) {
        if (!device_has_a_lane(host, port)) {
            judge_lost_device(findings, host, port, where);
        } else if (port->usable && doctor_port_is_rdma(port)) {
            judge_rdma_port(findings, host, port, where);
        } else if (port->usable && strcmp(port->lane, "shm") == 0) {
            judge_cross_memory(findings, host, where);
        }
    }
    if (host->low_memlock[0] != '\0') {
        doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_LOW_MEMLOCK, host->low_memlock, "", ""};

        advise_on_memlock(&finding, where);
        doctor_add(findings, &finding);
    }
    if (host->gpu_refusal[0] != '\0') {
        doctor_finding_t finding = {DOCTOR_PROBLEM, DOCTOR_GPU, host->gpu_refusal, "", ""};

        doctor_summarise(&finding, "On %s, there is a CUDA driver but no GPU that works.", where);
        doctor_advise(&finding, "Check 'nvidia-smi' and CUDA_VISIBLE_DEVICES. To do without, set "
                                "LANEWAY_TLS=^cuda.");
        doctor_add(findings, &finding);
    }
    if (host->ports_left_out > 0) {
        doctor_finding_t finding = {DOCTOR_NOTE, DOCTOR_TOO_MANY_DEVICES, NULL, "", ""};

        doctor_summarise(&finding, "On %s, only the best %d lanes and devices were looked at.",
                         where, DOCTOR_PORTS_MAX);
        doctor_advise(&finding, "Choose the others with LANEWAY_NET_DEVICES, and run again.");
        doctor_add(findings, &finding);
    }
}
