#include "wakeup.h"

#include "request.h"

#include <ucs/debug/log.h>

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY ((uintptr_t)0)

static uintptr_t this_thread(void)
{
    return (uintptr_t)pthread_self();
}

ucs_status_t ucp_wakeup_open(ucp_worker_t *worker, const ucp_worker_params_t *params,
                             ucs_reason_t *why)
{
    uint64_t fields = params->field_mask;
    ucs_status_t status;

    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return UCS_OK;
    }

    /* Every kind of event shares one stream, so the kinds that were not asked for wake too. */
    status = ucs_bell_open(
        &worker->loop.bell,
        (fields & UCP_WORKER_PARAM_FIELD_EVENTS) && (params->events & UCP_WAKEUP_EDGE),
        (fields & UCP_WORKER_PARAM_FIELD_USER_DATA) ? params->user_data : NULL, why);
    if (status == UCS_OK && (fields & UCP_WORKER_PARAM_FIELD_EVENT_FD)) {
        status = ucs_bell_report_to(&worker->loop.bell, params->event_fd, why);
    }
    return status;
}

static void set_sleeper(ucp_worker_t *worker, uintptr_t thread)
{
    worker->wakeup.sleeper = thread;
    ucs_service_set_armed(&worker->service_client, thread != NOBODY);
}

static void wake_sleeper(ucp_worker_t *worker)
{
    if (worker->wakeup.sleeper != NOBODY) {
        set_sleeper(worker, NOBODY);
        ucs_bell_ring(&worker->loop.bell);
    }
}

/* Something has happened, of which @a thread alone knows. It may be NOBODY. */
static void note_event(ucp_wakeup_t *wakeup, uintptr_t thread)
{
    wakeup->has_had_events = true;
    wakeup->informed[0] = thread;
    wakeup->informed_count = thread != NOBODY;
}

static bool is_informed(const ucp_wakeup_t *wakeup, uintptr_t thread)
{
    for (unsigned i = 0; i < wakeup->informed_count; i++) {
        if (wakeup->informed[i] == thread) {
            return true;
        }
    }
    return !wakeup->has_had_events;
}

void ucp_wakeup_tell_all(ucp_worker_t *worker)
{
    note_event(&worker->wakeup, NOBODY);
    wake_sleeper(worker);
}

void ucp_wakeup_tell_others(ucp_worker_t *worker)
{
    uintptr_t thread = this_thread();

    note_event(&worker->wakeup, is_informed(&worker->wakeup, thread) ? thread : NOBODY);
    if (worker->wakeup.sleeper != thread) {
        wake_sleeper(worker);
    }
}

void ucp_wakeup_note_progress(ucp_worker_t *worker)
{
    uintptr_t thread = this_thread();

    note_event(&worker->wakeup, thread);
    if (worker->wakeup.sleeper != thread) {
        wake_sleeper(worker);
    } else {
        /* It is up. Should it sleep again without arming, the service thread will still ring. */
        ucs_service_set_armed(&worker->service_client, false);
    }
}

void ucp_wakeup_review(ucp_worker_t *worker)
{
    /* A nested call may be in the middle of a turn, and the outer one is yet to end. */
    if (!ucs_token_is_nested(&worker->token) &&
        (ucp_worker_needs_progress(worker) || !ucs_loop_arm(&worker->loop))) {
        wake_sleeper(worker);
    }
}

/* Whether the caller has to look around before it sleeps. If so, it has now been told. */
static bool take_news(ucp_worker_t *worker)
{
    ucp_wakeup_t *wakeup = &worker->wakeup;
    uintptr_t thread = this_thread();

    if (is_informed(wakeup, thread)) {
        return ucp_worker_needs_progress(worker);
    }
    wakeup->informed_count %= UCP_WAKEUP_THREADS_MAX;
    wakeup->informed[wakeup->informed_count++] = thread;
    return true;
}

/* A signal may be meant for any thread, and only this one has heard it. */
static bool take_signal_or_event(ucp_worker_t *worker)
{
    if (!ucs_bell_silence(&worker->loop.bell)) {
        return false;
    }
    note_event(&worker->wakeup, this_thread());
    return true;
}

/* What is ready now fails the arm: an edge-triggered sleeper would never hear of it. */
static bool try_arm(ucp_worker_t *worker)
{
    bool is_busy = take_news(worker);

    ucs_loop_request_check(&worker->loop);
    is_busy |= take_signal_or_event(worker);
    is_busy = is_busy || !ucs_loop_arm(&worker->loop);
    set_sleeper(worker, is_busy ? NOBODY : this_thread());
    return !is_busy;
}

static ucs_status_t check_usable(const ucp_worker_t *worker, const char *call)
{
    if (worker->token.inherited) {
        return UCP_ERR_FORKED;
    }
    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return UCS_PTR_RAW_STATUS(ucp_refuse_feature(call, "UCP_FEATURE_WAKEUP"));
    }
    return UCS_OK;
}

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd)
{
    ucs_status_t status = check_usable(worker, "ucp_worker_get_efd");
    ucs_bell_t *bell = &worker->loop.bell;
    ucs_reason_t why;

    if (status != UCS_OK) {
        return status;
    }
    if (bell->foreign_fd >= 0) {
        return ucs_refuse(UCS_ERR_UNSUPPORTED,
                          "ucp_worker_get_efd: the worker reports to the event_fd it was given");
    }

    ucp_worker_enter(worker);
    status = ucs_bell_join(bell, &why);
    if (status == UCS_OK) {
        *fd = bell->joint_fd;
    } else {
        ucs_error("ucp_worker_get_efd: %s", why.text);
    }
    ucp_worker_leave(worker);
    return status;
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    ucs_status_t status = check_usable(worker, "ucp_worker_arm");

    if (status != UCS_OK) {
        return status;
    }
    ucp_worker_enter(worker);
    status = try_arm(worker) ? UCS_OK : UCS_ERR_BUSY;
    ucs_token_leave(&worker->token); /* there is nothing to review */
    return status;
}

/* Also runs if the leader is cancelled, so that the others do not follow it for ever. */
static void step_down(void *arg)
{
    ucp_worker_t *worker = arg;
    ucp_wakeup_t *wakeup = &worker->wakeup;
    bool had_followers;

    ucp_worker_enter(worker);
    set_sleeper(worker, NOBODY);
    note_event(wakeup, this_thread());
    had_followers = wakeup->has_followers;
    wakeup->has_leader = false;
    wakeup->has_followers = false;
    atomic_fetch_add(&wakeup->leaders_woken, 1);
    ucs_token_leave(&worker->token);

    if (had_followers) {
        syscall(SYS_futex, &wakeup->leaders_woken, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

static void sleep_on_bell(ucp_worker_t *worker)
{
    if (ucs_bell_wait(&worker->loop.bell)) {
        int cancel_state;

        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        ucp_worker_enter(worker);
        ucs_bell_silence(&worker->loop.bell);
        ucs_token_leave(&worker->token);
        pthread_setcancelstate(cancel_state, NULL);
    }
}

/* Entered with the token, and ends without it. */
static void lead(ucp_worker_t *worker)
{
    worker->wakeup.has_leader = true;
    ucs_token_leave(&worker->token);
    pthread_cleanup_push(step_down, worker);
    sleep_on_bell(worker);
    pthread_cleanup_pop(1);
}

/* The same. Two threads on the bell would not do: one could silence it before the other woke. */
static void follow(ucp_worker_t *worker)
{
    ucp_wakeup_t *wakeup = &worker->wakeup;
    uint32_t woken = atomic_load(&wakeup->leaders_woken);

    wakeup->has_followers = true;
    ucs_token_leave(&worker->token);
    while (atomic_load(&wakeup->leaders_woken) == woken) {
        syscall(SYS_futex, &wakeup->leaders_woken, FUTEX_WAIT_PRIVATE, woken, NULL, NULL, 0);
    }
}

ucs_status_t ucp_worker_wait(ucp_worker_h worker)
{
    ucs_status_t status = check_usable(worker, "ucp_worker_wait");

    if (status != UCS_OK) {
        return status;
    }
    ucp_worker_enter(worker);
    if (ucs_token_is_nested(&worker->token)) {
        /* A callback cannot give the token up, and asleep with it would stop every timer. */
        ucs_token_leave(&worker->token);
        sched_yield();
    } else if (worker->wakeup.has_leader ? take_news(worker) : !try_arm(worker)) {
        ucs_token_leave(&worker->token);
    } else if (worker->wakeup.has_leader) {
        follow(worker);
    } else {
        lead(worker);
    }
    return UCS_OK;
}

ucs_status_t ucp_worker_signal(ucp_worker_h worker)
{
    ucs_status_t status = check_usable(worker, "ucp_worker_signal");

    if (status == UCS_OK) {
        ucs_bell_signal(&worker->loop.bell);
    }
    return status;
}
