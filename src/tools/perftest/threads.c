/* Runs a team's sessions side by side. Errors are per thread, so the first is handed to the team.
 */
#include "session.h"
#include "team.h"

#include <tools/error.h>

#include <string.h>

typedef struct thread {
    pthread_t id;
    perf_session_t *session;
    perf_job_t *job;
    const void *arg;
} thread_t;

static void fail_locked(perf_team_t *team)
{
    if (!team->failed) {
        snprintf(team->failure, sizeof(team->failure), "%s", tool_error());
        team->failed = true;
    }
}

void perf_team_fail(perf_team_t *team)
{
    pthread_mutex_lock(&team->lock);
    fail_locked(team);
    pthread_mutex_unlock(&team->lock);
}

bool perf_team_check(perf_team_t *team)
{
    /* The peer's last words can be read only once, so they are kept under the same lock. */
    pthread_mutex_lock(&team->lock);
    if (!team->failed && !tool_control_check_peer(team->control)) {
        fail_locked(team);
    }
    pthread_mutex_unlock(&team->lock);
    return !team->failed;
}

/* So that no thread's clock runs while another is still being created. */
static bool await_others(perf_session_t *session)
{
    perf_team_t *team = session->team;

    team->started++;
    for (unsigned spins = 1; team->started < team->plan->threads; spins++) {
        if (!perf_spin(session, spins)) {
            return false;
        }
    }
    return true;
}

static void *run_thread(void *arg)
{
    const thread_t *thread = arg;

    if (!await_others(thread->session) || !thread->job(thread->session, thread->arg)) {
        perf_team_fail(thread->session->team);
    }
    return NULL;
}

bool perf_team_run(perf_team_t *team, perf_job_t *job, const void *arg)
{
    thread_t threads[PERF_MAX_THREADS] = {{.session = team->sessions, .job = job, .arg = arg}};
    size_t count = 1;

    team->started = 0;
    for (; count < team->plan->threads; count++) {
        threads[count] = (thread_t){.session = &team->sessions[count], .job = job, .arg = arg};
        int error = pthread_create(&threads[count].id, NULL, run_thread, &threads[count]);
        if (error != 0) {
            tool_set_error("cannot start a thread: %s", strerror(error));
            perf_team_fail(team);
            break;
        }
    }

    run_thread(&threads[0]);
    for (size_t i = 1; i < count; i++) {
        pthread_join(threads[i].id, NULL);
    }
    if (team->failed) {
        tool_clear_error();
        return tool_fail("%s", team->failure);
    }
    return true;
}
