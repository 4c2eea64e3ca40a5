#include "team.h"

#include "cpus.h"
#include "session.h"

#include <tools/error.h>

#include <stdlib.h>
#include <string.h>

/* Replaces the single-threaded worker that the library was opened with. */
static bool share_worker(tool_library_t *library)
{
    const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_MULTI};

    ucp_worker_destroy(library->worker);
    library->worker = NULL;
    return tool_check(ucp_worker_create(library->context, &params, &library->worker),
                      "create a worker for several threads");
}

static bool needs_gpu(const perf_team_t *team)
{
    return perf_plan_source_type(team->plan, team->is_client) != PERF_MEMORY_HOST ||
           perf_plan_sink_type(team->plan, team->is_client) != PERF_MEMORY_HOST;
}

static bool open_library(perf_team_t *team)
{
    const perf_plan_t *plan = team->plan;
    uint64_t features = plan->test->features | UCP_FEATURE_TAG;

    if (plan->sleeps) {
        features |= UCP_FEATURE_WAKEUP;
    }
    return tool_library_open(&team->library, features) &&
           (plan->threads == 1 || share_worker(&team->library)) &&
           (!plan->sleeps || tool_check(ucp_worker_get_efd(team->library.worker, &team->wakeup_fd),
                                        "get the worker's descriptor"));
}

perf_team_t *perf_team_create(const perf_plan_t *plan, bool is_client)
{
    perf_team_t *team = calloc(1, sizeof(*team));
    perf_session_t *sessions = calloc(plan->threads, sizeof(*sessions));

    if (team == NULL || sessions == NULL) {
        tool_set_error("out of memory");
        free(team);
        free(sessions);
        return NULL;
    }

    team->plan = plan;
    team->is_client = is_client;
    team->sessions = sessions;
    pthread_mutex_init(&team->lock, NULL);

    bool ok = (!needs_gpu(team) || perf_gpu_open()) && open_library(team);
    for (unsigned i = 0; ok && i < plan->threads; i++) {
        ok = perf_session_init(&sessions[i], team, i);
    }
    if (!ok) {
        perf_team_destroy(team);
        return NULL;
    }
    return team;
}

bool perf_team_exchange(perf_team_t *team, perf_frame_type_t type, const void *body, size_t length)
{
    tool_read_result_t result;

    if (!tool_control_send(team->control, type, body, length)) {
        return false;
    }

    /* The peer may need this worker's progress to get that far. */
    while ((result = tool_control_read(team->control, type)) == TOOL_READ_AGAIN) {
        if (ucp_worker_progress(team->library.worker) == 0) {
            tool_control_sleep(team->control, 1);
        }
    }

    /* A callback may have failed in the meantime, and recorded why. */
    return result == TOOL_READ_DONE && !team->failed;
}

bool perf_team_barrier(perf_team_t *team)
{
    return perf_team_exchange(team, PERF_FRAME_BARRIER, NULL, 0);
}

static bool compare_places(perf_team_t *team)
{
    char place[PERF_PLACE_SIZE];

    perf_cpus_place(place);
    if (!perf_team_exchange(team, PERF_FRAME_PLACE, place, sizeof(place)) ||
        !tool_control_check_length(team->control, sizeof(place))) {
        return false;
    }
    team->shares_cpu = place[0] != '\0' && memcmp(place, team->control->body, sizeof(place)) == 0;
    return true;
}

static bool exchange_addresses(perf_team_t *team)
{
    ucp_worker_h worker = team->library.worker;
    ucp_address_t *address;
    size_t length;

    if (!tool_check(ucp_worker_get_address(worker, &address, &length), "get the address")) {
        return false;
    }

    bool ok = perf_team_exchange(team, PERF_FRAME_ADDRESS, address, length);
    ucp_worker_release_address(worker, address);
    return ok;
}

bool perf_team_connect(perf_team_t *team)
{
    bool ok = compare_places(team) && exchange_addresses(team);

    /* Endpoints pair up in the order of their creation, so each thread meets its counterpart. */
    for (size_t i = 0; ok && i < team->plan->threads; i++) {
        ok = perf_session_connect(&team->sessions[i], (const ucp_address_t *)team->control->body);
    }
    return ok && perf_team_barrier(team);
}

bool perf_team_disconnect(perf_team_t *team)
{
    for (size_t i = 0; i < team->plan->threads; i++) {
        if (!perf_session_disconnect(&team->sessions[i])) {
            return false;
        }
    }
    return perf_team_barrier(team);
}

void perf_team_destroy(perf_team_t *team)
{
    if (team == NULL) {
        return;
    }

    /* First, so that the peer learns the cause of a failure before it sees the effects. */
    tool_control_destroy(team->control);
    team->control = NULL;

    for (size_t i = 0; i < team->plan->threads; i++) {
        perf_session_abort(&team->sessions[i]);
    }

    /* Withdrawn operations may use the buffers for as long as the worker lives. */
    if (team->library.worker != NULL) {
        ucp_worker_destroy(team->library.worker);
        team->library.worker = NULL;
    }
    for (size_t i = 0; i < team->plan->threads; i++) {
        perf_session_release(&team->sessions[i], team->library.context);
    }
    tool_library_close(&team->library);
    pthread_mutex_destroy(&team->lock);
    free(team->sessions);
    free(team);
}
