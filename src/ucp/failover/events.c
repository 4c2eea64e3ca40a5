#include "events.h"

#include <ucp/core/peer.h>

#define WAITING_MAX 1024

typedef struct ucp_waiting_event {
    ucp_upcall_t upcall;
    TAILQ_ENTRY(ucp_waiting_event) link;
    ucp_worker_t *worker;
    ucp_event_t event;
    uint64_t peer;
    uint64_t dropped;
    char reason[];
} ucp_waiting_event_t;

const char *laneway_event_type_name(laneway_event_type_t type)
{
    static const char *const names[] = {
        [LANEWAY_EVENT_CONNECTED] = "connected",   [LANEWAY_EVENT_SUSPECTED] = "suspected",
        [LANEWAY_EVENT_RECOVERED] = "recovered",   [LANEWAY_EVENT_BROKEN] = "broken",
        [LANEWAY_EVENT_FAILOVER] = "failover",     [LANEWAY_EVENT_FAILBACK] = "failback",
        [LANEWAY_EVENT_RAIL_UP] = "rail_up",       [LANEWAY_EVENT_RAIL_DOWN] = "rail_down",
        [LANEWAY_EVENT_PEER_ENDED] = "peer_ended",
    };

    return (unsigned)type < ucs_array_size(names) ? names[type] : "unknown";
}

static const char *lane_of(const ucp_path_name_t *name)
{
    return name->device != NULL ? ucs_lane_name(name->device->transport->lane) : "";
}

static const char *device_of(const ucp_path_name_t *name)
{
    return name->device != NULL ? name->device->name : "";
}

static void leave_queue(ucp_waiting_event_t *waiting)
{
    ucp_upcall_cancel(&waiting->worker->upcalls, &waiting->upcall);
    TAILQ_REMOVE(&waiting->worker->events.waiting, waiting, link);
    waiting->worker->events.count--;
}

static void deliver(ucp_upcall_t *upcall)
{
    ucp_waiting_event_t *waiting = ucs_container_of(upcall, ucp_waiting_event_t, upcall);
    const ucp_events_t *events = &waiting->worker->events;
    const ucp_event_t *event = &waiting->event;
    laneway_event_t told = {
        .type = event->type,
        .peer = waiting->peer,
        .lane = lane_of(&event->lane),
        .device = device_of(&event->lane),
        .remote = event->lane.remote,
        .from_lane = lane_of(&event->from),
        .from_device = device_of(&event->from),
        .from_remote = event->from.remote,
        .reason = waiting->reason,
        .pause = ucs_time_to_seconds(event->pause),
        .dropped = waiting->dropped,
    };

    leave_queue(waiting);
    events->callback(&told, events->arg);
    free(waiting);
}

void ucp_event_raise(const ucp_peer_t *peer, const ucp_event_t *event, const char *reason)
{
    ucp_events_t *events = &peer->worker->events;
    ucp_waiting_event_t *waiting;
    size_t reason_size;

    if (events->callback == NULL || peer->key.is_mirror) {
        return;
    }
    reason_size = strlen(reason) + 1;
    waiting = events->count < WAITING_MAX ? malloc(sizeof(*waiting) + reason_size) : NULL;
    if (waiting == NULL) {
        events->dropped++;
        return;
    }
    *waiting = (ucp_waiting_event_t){
        .upcall.run = deliver,
        .worker = peer->worker,
        .event = *event,
        .peer = peer->key.worker_id,
        .dropped = events->dropped,
    };
    memcpy(waiting->reason, reason, reason_size);
    events->dropped = 0;
    events->count++;
    TAILQ_INSERT_TAIL(&events->waiting, waiting, link);
    ucp_upcall_schedule(&peer->worker->upcalls, &waiting->upcall);
}

void ucp_events_stop(ucp_worker_t *worker)
{
    ucp_waiting_event_t *next;

    for (ucp_waiting_event_t *waiting = TAILQ_FIRST(&worker->events.waiting); waiting != NULL;
         waiting = next) {
        next = TAILQ_NEXT(waiting, link);
        leave_queue(waiting);
        free(waiting);
    }
    worker->events.callback = NULL;
    worker->events.dropped = 0;
}

void laneway_worker_on_event(ucp_worker_h worker, laneway_event_callback_t callback, void *arg)
{
    if (!ucp_worker_enter(worker)) {
        return;
    }
    if (callback == NULL) {
        ucp_events_stop(worker);
    }
    worker->events.callback = callback;
    worker->events.arg = arg;
    ucp_worker_leave(worker);
}
