/* One side of a run: a worker, the socket to the other side, and a session for each thread. */
#ifndef PERF_TEAM_H
#define PERF_TEAM_H

#include "dialect.h"
#include "plan.h"

#include <tools/library.h>

#include <pthread.h>
#include <stdatomic.h>

#define PERF_FAILURE_SIZE 4096

struct perf_session;

typedef struct perf_team {
    const perf_plan_t *plan;
    bool is_client;
    tool_control_t *control;
    tool_library_t library;
    int wakeup_fd;                 /* the worker's, if the plan sleeps */
    bool shares_cpu;               /* the peer cannot run while this side spins */
    struct perf_session *sessions; /* plan->threads of them; the first is the main thread's */

    /* While the threads run, the lock guards the control socket and the failure. */
    pthread_mutex_t lock;
    char failure[PERF_FAILURE_SIZE]; /* the first error of any thread */
    atomic_bool failed;
    atomic_uint started; /* threads that are ready for the current job */
} perf_team_t;

/** Opens the library for @a plan, which stays borrowed. Returns NULL on failure. */
perf_team_t *perf_team_create(const perf_plan_t *plan, bool is_client);

/** Reaches the peer at the other end of team->control, and proves a lane to it. */
bool perf_team_connect(perf_team_t *team);

/** Trades frames of one type; the peer's is left in team->control. For the main thread. */
bool perf_team_exchange(perf_team_t *team, perf_frame_type_t type, const void *body, size_t length);

/** Returns once the peer has got here too. It goes over the control socket, so it is slow. */
bool perf_team_barrier(perf_team_t *team);

/** Closes the endpoints in good order, together with the peer. */
bool perf_team_disconnect(perf_team_t *team);

/** Releases everything, team->control included, in whatever state it is. Accepts NULL. */
void perf_team_destroy(perf_team_t *team);

/* threads.c */

typedef bool perf_job_t(struct perf_session *session, const void *arg);

/** Runs @a job for all sessions at once. If one fails they all end, and its error is recorded. */
bool perf_team_run(perf_team_t *team, perf_job_t *job, const void *arg);

/** Makes the calling thread's recorded error the team's, unless that has one. */
void perf_team_fail(perf_team_t *team);

/** Whether no thread has failed and the peer is still there. Any thread may ask. */
bool perf_team_check(perf_team_t *team);

#endif
