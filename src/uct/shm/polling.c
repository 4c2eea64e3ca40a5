/*
 * Which connections are polled, and how the others wake up.
 *
 * To stop polling, a worker asks in shared memory to have its socket rung. A writer may have
 * missed that request while its own data was still in its store buffer, so the worker looks once
 * more a millisecond later, when that store has long been visible.
 */
#include "claims.h"
#include "internal.h"

#include <ucs/sys/time.h>

#define SECOND_LOOK_DELAY UCS_MSEC
#define SWEEP_INTERVAL    (10 * UCS_MSEC)

/* Polling this many costs less than the doorbell's delay; past it, idle connections drop out. */
#define ALWAYS_POLLED 16

/* Turns between two checks for doorbells while some connection depends on them. */
#define DOORBELL_TURNS 1024

void uct_shm_start_polling(uct_shm_conn_t *shm)
{
    uct_shm_iface_t *iface = shm->iface;

    shm->drowsy = false;
    if (shm->polled) {
        return;
    }
    shm->polled = true;
    TAILQ_INSERT_TAIL(&iface->polled, shm, polled_link);
    if (++iface->polled_count > ALWAYS_POLLED && !ucs_timer_running(&iface->sweep)) {
        ucs_timer_start(iface->iface.host->loop, &iface->sweep, SWEEP_INTERVAL);
    }
}

void uct_shm_stop_polling(uct_shm_conn_t *shm)
{
    if (shm->polled) {
        shm->polled = false;
        TAILQ_REMOVE(&shm->iface->polled, shm, polled_link);
        shm->iface->polled_count--;
    }
}

static UCS_ALWAYS_INLINE bool has_event(uct_shm_conn_t *shm)
{
    return uct_shm_has_data(shm) || (ucs_unlikely(shm->blocked) && uct_shm_has_room(shm));
}

/* Returns the next connection to poll, because this one may be gone. */
static UCS_ALWAYS_INLINE uct_shm_conn_t *report_events(uct_shm_conn_t *shm)
{
    uct_shm_conn_t *next;

    uct_conn_pin(&shm->conn);
    if (uct_shm_has_data(shm)) {
        uct_shm_read(shm);
    }
    if (ucs_unlikely(shm->blocked) && !shm->conn.closed && uct_shm_has_room(shm)) {
        shm->blocked = false;
        shm->conn.events->writable(&shm->conn);
    }
    next = TAILQ_NEXT(shm, polled_link);
    uct_conn_unpin(&shm->conn);
    return next;
}

static unsigned poll_connections(ucs_poller_t *poller)
{
    uct_shm_iface_t *iface = ucs_container_of(poller, uct_shm_iface_t, poller);
    uct_shm_conn_t *shm = TAILQ_FIRST(&iface->polled);
    unsigned count = 0;

    while (shm != NULL) {
        if (has_event(shm)) {
            shm = report_events(shm);
            count++;
        } else {
            shm->quiet = true;
            uct_shm_claim_while_waiting(shm);
            shm = TAILQ_NEXT(shm, polled_link);
        }
    }

    if (ucs_unlikely(iface->conn_count != iface->polled_count)) {
        ucs_loop_check_every(iface->iface.host->loop, DOORBELL_TURNS);
    } else if (ucs_unlikely(iface->conn_count == 0)) {
        ucs_poller_stop(iface->iface.host->loop, poller);
    }
    return count;
}

/* Returns true if the request is new. */
static bool ask_for_doorbell(uct_shm_conn_t *shm)
{
    uint32_t events = UCT_SHM_WAKE_FOR_DATA | (shm->blocked ? UCT_SHM_WAKE_FOR_ROOM : 0);

    if ((atomic_load(&shm->in->wake_for) & events) == events) {
        return false;
    }
    atomic_fetch_or(&shm->in->wake_for, events);
    atomic_thread_fence(memory_order_seq_cst);
    ucs_timer_start(shm->iface->iface.host->loop, &shm->iface->second_look, SECOND_LOOK_DELAY);
    return true;
}

static bool prepare_sleep(ucs_poller_t *poller)
{
    uct_shm_iface_t *iface = ucs_container_of(poller, uct_shm_iface_t, poller);
    uct_shm_conn_t *shm;

    TAILQ_FOREACH (shm, &iface->polled, polled_link) {
        if (ask_for_doorbell(shm)) {
            shm->drowsy = false;
        }
        if (has_event(shm)) {
            return false;
        }
    }
    return true;
}

/* Waking the sleeper is all that it takes: its next turn polls. */
static void take_second_look(UCS_UNUSED ucs_timer_t *timer)
{
}

/* An idle connection asks for the doorbell at one sweep, and drops out at the next. */
static void sweep_idle_connections(ucs_timer_t *timer)
{
    uct_shm_iface_t *iface = ucs_container_of(timer, uct_shm_iface_t, sweep);
    uct_shm_conn_t *next;

    for (uct_shm_conn_t *shm = TAILQ_FIRST(&iface->polled); shm != NULL; shm = next) {
        next = TAILQ_NEXT(shm, polled_link);
        if (shm->slots_read != shm->slots_read_at_sweep || shm->blocked || has_event(shm)) {
            shm->slots_read_at_sweep = shm->slots_read;
            shm->drowsy = false;
        } else if (ask_for_doorbell(shm) || !shm->drowsy) {
            shm->drowsy = true;
        } else {
            uct_shm_stop_polling(shm);
        }
    }
    if (iface->polled_count > ALWAYS_POLLED) {
        ucs_timer_start(iface->iface.host->loop, timer, SWEEP_INTERVAL);
    }
}

void uct_shm_polling_init(uct_shm_iface_t *iface)
{
    iface->poller = (ucs_poller_t){.poll = poll_connections, .prepare_sleep = prepare_sleep};
    iface->sweep.expired = sweep_idle_connections;
    iface->second_look.expired = take_second_look;
    TAILQ_INIT(&iface->polled);
}

void uct_shm_polling_cleanup(uct_shm_iface_t *iface)
{
    ucs_loop_t *loop = iface->iface.host->loop;

    ucs_poller_stop(loop, &iface->poller);
    ucs_timer_stop(loop, &iface->sweep);
    ucs_timer_stop(loop, &iface->second_look);
}
