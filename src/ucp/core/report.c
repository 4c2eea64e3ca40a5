#include "report.h"

#include "peer.h"
#include "roll_call.h"

#include <ucp/wireup/rank.h>

#include <ucs/debug/log.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* After the destructors that have no priority, among them the one that lingers. */
#define LAST_DESTRUCTOR 101

/* These hold a process's id and not a flag, so that a forked child starts afresh. */
static _Atomic pid_t reporter;
static _Atomic pid_t carrier;

/* The peers that were alive at exit have had their lines. */
static atomic_bool has_exited;

void ucp_report_begin(const ucs_settings_t *settings)
{
    if (settings->report && atomic_exchange(&reporter, getpid()) != getpid()) {
        ucp_roll_call_answer_as_reporter();
    }
}

/* A flush or a close connects too, but with nothing to wait for it sends no frame of its own. */
static bool has_carried(const ucp_peer_t *peer)
{
    return peer->channel.written + peer->channel.received > peer->failover.contact.bytes;
}

static void describe_traffic(const ucp_peer_t *peer, ucs_reason_t *line)
{
    const uct_device_t *device = peer->failover.lane.device;

    ucs_reason_format(line,
                      "peer %016" PRIx64 ": %s/%s carried %" PRIu64 " messages and %" PRIu64
                      " RMA operations, %" PRIu64 " bytes out and %" PRIu64 " bytes in",
                      peer->key.worker_id, ucs_lane_name(device->transport->lane), device->name,
                      peer->messages_sent, peer->rma_operations,
                      ucs_max(peer->channel.written, peer->channel.replay_end) +
                          peer->unframed_out + peer->rails.bytes_out,
                      peer->channel.received + peer->unframed_in + peer->rails.bytes_in);
}

/* Only a side that dialled has tried other paths. */
static void report_downgrades(const ucp_peer_t *peer)
{
    const ucp_dialler_t *lanes = &peer->wireup.lanes;
    const ucp_candidate_t *used = ucp_wireup_last_candidate(peer);

    if (used == NULL) {
        return;
    }

    for (const ucp_candidate_t *missed = lanes->candidates; missed != used; missed++) {
        if (missed->has_failed && ucp_rank_is_downgrade(missed, used)) {
            ucs_log_always("report", "peer %016" PRIx64 ": downgraded from %s/%s%s%s: %s",
                           peer->key.worker_id, ucs_lane_name(missed->lane), missed->device->name,
                           missed->remote_text[0] != '\0' ? " to " : "", missed->remote_text,
                           missed->reason != NULL ? missed->reason : "out of memory");
        }
    }
    if (used->unmarked) {
        ucs_log_always("report", "peer %016" PRIx64 ": downgraded to no traffic class",
                       peer->key.worker_id);
    }
}

static void report_failures(const ucp_peer_t *peer)
{
    char name[UCP_PATH_TEXT_MAX];

    for (const ucp_path_t *path = peer->failover.paths; path != NULL; path = path->next) {
        if (path->failures != 0) {
            ucs_log_always("report", "peer %016" PRIx64 ": failures of %s while in use: %u",
                           peer->key.worker_id, ucp_path_text(&path->name, name), path->failures);
        }
    }
}

static void report(const ucp_peer_t *peer)
{
    const char *remote = peer->failover.lane.remote;
    ucs_reason_t line;

    if (peer->lane_serial == 0) {
        ucs_log_always("report", "peer %016" PRIx64 ": has no lane: %s", peer->key.worker_id,
                       peer->channel.error != UCS_OK ? ucp_peer_failure_text(peer)
                                                     : "it is still connecting");
    } else {
        describe_traffic(peer, &line);
        ucs_log_always("report", "%s%s%s", line.text, remote[0] != '\0' ? "; at " : "", remote);
        report_downgrades(peer);
        report_failures(peer);
        ucp_gpu_report(peer);
    }
}

void ucp_report_peer(ucp_peer_t *peer)
{
    ucs_reason_t line;

    if (peer->key.is_mirror || !ucp_peer_is_started(peer) || atomic_load(&has_exited)) {
        return;
    }
    if (has_carried(peer)) {
        atomic_store(&carrier, getpid());
    }
    if (peer->worker->context->settings.report) {
        report(peer);
    } else if (peer->lane_serial != 0) {
        describe_traffic(peer, &line);
        ucs_info("%s", line.text);
    }
}

void ucp_report_at_exit(ucp_worker_t *worker)
{
    for (ucp_peer_t *peer = worker->peers; peer != NULL; peer = peer->hh.next) {
        ucp_report_peer(peer);
    }
}

void ucp_report_worker_skipped(void)
{
    atomic_store(&carrier, getpid());
}

/* An MPI that has passed UCP over never has the settings read. */
static bool is_asked_by_environment(void)
{
    ucs_settings_t *settings = malloc(sizeof(*settings));
    const char *value = getenv("LANEWAY_REPORT");
    bool is_asked = false;
    ucs_reason_t why;

    if (settings != NULL && value != NULL) {
        ucs_settings_init(settings);
        is_asked =
            ucs_settings_set(settings, "REPORT", value, NULL, &why) == UCS_OK && settings->report;
    }
    free(settings);
    return is_asked;
}

static __attribute__((destructor(LAST_DESTRUCTOR))) void warn_if_unused(void)
{
    const char *cause = NULL;

    atomic_store(&has_exited, true);
    if (atomic_load(&reporter) == getpid() && atomic_load(&carrier) != getpid()) {
        cause = "initialised UCP, but neither sent nor received through it";
    } else if (atomic_load(&reporter) == 0 && ucp_process_is_mpi_rank() &&
               is_asked_by_environment()) {
        cause = "is an MPI rank, and its MPI did not choose UCP";
        ucp_roll_call_answer_as_reporter();
    }
    if (cause != NULL) {
        ucs_log_always("warning", "nothing went through Laneway: '%s' %s",
                       program_invocation_short_name, cause);
    }
}
