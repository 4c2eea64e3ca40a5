/*
 * An adapter's asynchronous events. Its workers share one descriptor, so whichever reads an event
 * leaves it with the connection and rings the owner's mailbox. A queue pair cannot be destroyed
 * until its event is acknowledged, which keeps the connection and the worker alive meanwhile.
 * An event of a port or of the whole device rings every worker.
 */
#include "health.h"
#include "rc.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <sys/eventfd.h>

static void read_mailbox(ucs_watch_t *watch, UCS_UNUSED uint32_t events)
{
    uct_verbs_iface_t *iface = ucs_container_of(watch, uct_verbs_iface_t, mailbox);
    eventfd_t ignored;

    eventfd_read(watch->fd, &ignored);
    for (uct_verbs_station_t *station = iface->stations; station != NULL; station = station->next) {
        for (uct_rc_conn_t *rc = station->rc_conns; rc != NULL; rc = rc->hh.next) {
            uct_rc_take_events(rc, atomic_exchange(&rc->events, 0));
        }
        if (atomic_exchange(&station->tenant.has_news, false)) {
            uct_verbs_review(station);
        }
    }
}

static void pass_on(const uct_verbs_station_t *station, const struct ibv_async_event *event)
{
    uct_verbs_adapter_t *adapter = station->port->adapter;
    uct_rc_conn_t *rc;

    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        /* The UD queue pair has no context: its completions say it all. */
        rc = event->element.qp->qp_context;
        if (rc != NULL) {
            atomic_fetch_or(&rc->events, 1U << event->event_type);
            eventfd_write(rc->base.station->iface->mailbox.fd, 1);
        }
        break;
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        /* Such a queue is ruined, and the device may not even flush what was posted. */
        ucs_info("%s reported \"%s\"", adapter->name, ibv_event_type_str(event->event_type));
        uct_verbs_adapter_ring(adapter, true);
        break;
    case IBV_EVENT_COMM_EST:
        break;
    default:
        ucs_info("%s reported \"%s\"", adapter->name, ibv_event_type_str(event->event_type));
        uct_verbs_adapter_ring(adapter, false);
        break;
    }
}

static void stop_watching(uct_verbs_station_t *station)
{
    if (station->events_watch.ready != NULL) {
        ucs_loop_unwatch(station->loop, &station->events_watch);
        station->events_watch.ready = NULL;
    }
}

static void read_events(ucs_watch_t *watch, uint32_t events)
{
    uct_verbs_station_t *station = ucs_container_of(watch, uct_verbs_station_t, events_watch);
    struct ibv_async_event event;

    while (ibv_get_async_event(station->port->adapter->context, &event) == 0) {
        pass_on(station, &event);
        ibv_ack_async_event(&event);
    }
    /* The descriptor of a device that has gone stays ready for good. */
    if (events & (EPOLLERR | EPOLLHUP)) {
        uct_verbs_adapter_ring(station->port->adapter, true);
        stop_watching(station);
    }
    ucs_loop_request_check(station->loop);
}

void uct_verbs_events_poll(uct_verbs_iface_t *iface)
{
    for (uct_verbs_station_t *station = iface->stations; station != NULL; station = station->next) {
        if (station->events_watch.ready != NULL) {
            read_events(&station->events_watch, EPOLLIN);
        }
    }
    read_mailbox(&iface->mailbox, EPOLLIN);
}

static ucs_status_t open_mailbox(uct_verbs_iface_t *iface, ucs_reason_t *why)
{
    int fd = ucs_fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    ucs_status_t status;

    if (fd < 0) {
        return uct_verbs_cannot("create an eventfd", errno, why);
    }
    iface->mailbox = (ucs_watch_t){.fd = fd, .ready = read_mailbox};
    status = ucs_loop_watch(iface->iface.host->loop, &iface->mailbox, EPOLLIN, why);
    if (status != UCS_OK) {
        iface->mailbox.ready = NULL;
        ucs_fd_close(fd);
    }
    return status;
}

void uct_verbs_mailbox_close(uct_verbs_iface_t *iface)
{
    if (iface->mailbox.ready != NULL) {
        ucs_loop_unwatch(iface->iface.host->loop, &iface->mailbox);
        ucs_fd_close(iface->mailbox.fd);
    }
}

static ucs_status_t start_watching(uct_verbs_station_t *station, ucs_reason_t *why)
{
    const uct_verbs_adapter_t *adapter = station->port->adapter;
    const uct_verbs_station_t *other;
    ucs_status_t status;

    for (other = station->iface->stations; other != NULL; other = other->next) {
        if (other->port->adapter == adapter && other->events_watch.ready != NULL) {
            return UCS_OK;
        }
    }
    station->events_watch.fd = adapter->context->async_fd;
    status = ucs_loop_watch(station->loop, &station->events_watch, EPOLLIN, why);
    station->events_watch.ready = status == UCS_OK ? read_events : NULL;
    return status;
}

ucs_status_t uct_verbs_events_open(uct_verbs_station_t *station, ucs_reason_t *why)
{
    uct_verbs_iface_t *iface = station->iface;
    ucs_status_t status;

    if (iface->mailbox.ready == NULL && (status = open_mailbox(iface, why)) != UCS_OK) {
        return status;
    }
    station->tenant.loop = station->loop;
    station->tenant.mailbox = iface->mailbox.fd;
    if (!uct_verbs_adapter_join(station->port->adapter, &station->tenant, why)) {
        return UCS_ERR_IO_ERROR;
    }
    status = start_watching(station, why);
    if (status != UCS_OK) {
        uct_verbs_events_close(station);
    }
    return status;
}

void uct_verbs_events_close(uct_verbs_station_t *station)
{
    stop_watching(station);
    uct_verbs_adapter_leave(station->port->adapter, &station->tenant);
}
