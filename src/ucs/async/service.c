#include "service.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/thread.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

#define LOOK_INTERVAL UCS_MSEC

/* A look takes a percent or two from a core, so one that never finds a pause gets rarer. */
#define STEADY_LOOKS         32
#define STEADY_LOOK_INTERVAL (4 * UCS_MSEC)

#define SERVING_MAX   UCS_MSEC /* one busy client's share before the others get theirs */
#define SLEEP_MAX     (3600 * UCS_SEC)
#define SLEEP_FDS_MAX 1024

/* What the thread sleeps on. The first descriptor is the service's own. */
typedef struct sleep_set {
    struct pollfd fds[SLEEP_FDS_MAX];
    unsigned count;
    uint64_t deadline;
} sleep_set_t;

/* Returns how long the client can do without us. */
static uint64_t serve_until_idle(ucs_service_client_t *client)
{
    uint64_t deadline = ucs_time_now() + SERVING_MAX;

    do {
        ucs_loop_request_check(client->loop);
        if (client->serve(client) == 0) {
            return ucs_min(ucs_loop_prepare_sleep(client->loop), SLEEP_MAX);
        }
    } while (!ucs_token_is_wanted(client->token) && ucs_time_now() < deadline);
    return 0;
}

static void visit(ucs_service_client_t *client)
{
    bool progressed = atomic_exchange(&client->progressed, false);
    uint64_t delay;

    /* A sleeper's timers depend on the looks, so they stay frequent. */
    client->busy_looks = progressed && !ucs_service_is_armed(client)
                             ? ucs_min(client->busy_looks + 1, STEADY_LOOKS)
                             : 0;
    client->sleeping_on_loop = !progressed && ucs_token_try_borrow(client->token);
    if (client->sleeping_on_loop) {
        delay = serve_until_idle(client);
        ucs_token_put_down(client->token);
    } else {
        /* A busy application never checks descriptors and timers by itself. */
        ucs_loop_request_check(client->loop);
        delay = client->busy_looks == STEADY_LOOKS ? STEADY_LOOK_INTERVAL : LOOK_INTERVAL;
    }
    client->next_visit = ucs_time_now() + delay;
}

/* @a cursor walks the set in step with the clients; a miss after a removal only costs a visit. */
static bool loop_may_be_ready(const sleep_set_t *slept, unsigned *cursor, const ucs_loop_t *loop)
{
    if (*cursor < slept->count && slept->fds[*cursor].fd == loop->epoll_fd) {
        return slept->fds[(*cursor)++].revents != 0;
    }
    return true;
}

static void visit_clients(ucs_service_t *service, const sleep_set_t *slept)
{
    uint64_t now = ucs_time_now();
    ucs_service_client_t *client;
    unsigned cursor = 1;

    TAILQ_FOREACH (client, &service->clients, link) {
        bool ready = client->sleeping_on_loop && loop_may_be_ready(slept, &cursor, client->loop);

        if (client->sleeping_on_loop && !ucs_token_is_lent(client->token)) {
            client->sleeping_on_loop = false;
            client->next_visit = now + LOOK_INTERVAL;
            atomic_store(&client->progressed, false);
        } else if (ready && now < client->next_visit && ucs_service_is_armed(client)) {
            /* The same event is waking the application, which we would only hold up. */
            client->sleeping_on_loop = false;
            client->next_visit = ucs_min(client->next_visit, now + LOOK_INTERVAL);
        } else if (ready || now >= client->next_visit) {
            visit(client);
        }
    }
}

static void plan_sleep(const ucs_service_t *service, sleep_set_t *set)
{
    uint64_t now = ucs_time_now();
    const ucs_service_client_t *client;

    set->fds[0] = (struct pollfd){.fd = service->wake_fd, .events = POLLIN};
    set->count = 1;
    set->deadline = now + SLEEP_MAX;

    TAILQ_FOREACH (client, &service->clients, link) {
        set->deadline = ucs_min(set->deadline, client->next_visit);
        if (set->count == SLEEP_FDS_MAX) {
            set->deadline = ucs_min(set->deadline, now + LOOK_INTERVAL);
        } else if (client->sleeping_on_loop) {
            set->fds[set->count++] =
                (struct pollfd){.fd = client->loop->epoll_fd, .events = POLLIN};
        }
    }
}

static void sleep_on(sleep_set_t *set)
{
    uint64_t now = ucs_time_now();
    struct timespec timeout = ucs_time_to_timespec(set->deadline > now ? set->deadline - now : 0);
    eventfd_t ignored;

    if (ppoll(set->fds, set->count, &timeout, NULL) < 0 && errno != EINTR) {
        /* Without the descriptors' news, visit everyone at the pace of the looks. */
        timeout = ucs_time_to_timespec(LOOK_INTERVAL);
        nanosleep(&timeout, NULL);
        set->count = 1;
    } else if (set->fds[0].revents != 0) {
        eventfd_read(set->fds[0].fd, &ignored);
    }
}

static void *run_service(void *arg)
{
    ucs_service_t *service = arg;
    sleep_set_t set;

    pthread_setname_np(pthread_self(), "laneway");
    pthread_mutex_lock(&service->lock);
    while (!service->stopping) {
        plan_sleep(service, &set);
        pthread_mutex_unlock(&service->lock);
        sleep_on(&set);
        /* The mutex is not fair, and a busy client would let us keep it for good. */
        while (atomic_load(&service->lock_waiters) != 0) {
            sched_yield();
        }
        pthread_mutex_lock(&service->lock);
        visit_clients(service, &set);
    }
    pthread_mutex_unlock(&service->lock);
    return NULL;
}

static void begin_change(ucs_service_t *service)
{
    atomic_fetch_add(&service->lock_waiters, 1);
    pthread_mutex_lock(&service->lock);
    atomic_fetch_sub(&service->lock_waiters, 1);
}

static void end_change(ucs_service_t *service)
{
    pthread_mutex_unlock(&service->lock);
    eventfd_write(service->wake_fd, 1);
}

ucs_status_t ucs_service_start(ucs_service_t *service, ucs_reason_t *why)
{
    int error;

    *service = (ucs_service_t){
        .wake_fd = ucs_fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (service->wake_fd < 0) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "eventfd failed: %m%s",
                              ucs_fd_limit_hint(errno));
    }
    TAILQ_INIT(&service->clients);

    ucs_tokens_prepare();
    error = ucs_thread_start(&service->thread, run_service, service);
    if (error != 0) {
        ucs_fd_close(service->wake_fd);
        errno = error;
        return ucs_reason_set(why, UCS_ERR_NO_RESOURCE,
                              "cannot start the service thread: %m (see ulimit -u)");
    }
    return UCS_OK;
}

void ucs_service_stop(ucs_service_t *service)
{
    begin_change(service);
    service->stopping = true;
    end_change(service);
    pthread_join(service->thread, NULL);
    pthread_mutex_destroy(&service->lock);
    ucs_fd_close(service->wake_fd);
}

void ucs_service_add(ucs_service_t *service, ucs_service_client_t *client)
{
    client->sleeping_on_loop = false;
    client->next_visit = ucs_time_now() + LOOK_INTERVAL;
    begin_change(service);
    TAILQ_INSERT_TAIL(&service->clients, client, link);
    end_change(service);
}

void ucs_service_remove(ucs_service_t *service, ucs_service_client_t *client)
{
    begin_change(service);
    TAILQ_REMOVE(&service->clients, client, link);
    ucs_service_set_armed(client, false);
    end_change(service);
}
