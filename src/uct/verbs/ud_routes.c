/* The address handles that a UD queue pair sends by. */
#include "ud.h"

#include <ucs/sys/time.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The kernel blocks for a second on a next hop that does not answer, and callers keep calling. */
#define ROUTE_RETRY_DELAY (10 * UCS_SEC)
#define ROUTES_MAX        (1U << 18)

/* A handle must outlive every send that names it, so it goes only when the queue pair is empty. */
typedef struct uct_ud_route {
    struct ibv_ah_attr path;
    struct ibv_ah *ah; /* NULL if it could not be made... */
    int error;         /* ...and why */
    uint64_t failed_at;
    bool is_stale;
    UT_hash_handle hh;
} uct_ud_route_t;

static uct_ud_route_t *route_for(uct_ud_queue_t *queue, const struct ibv_ah_attr *path)
{
    uct_ud_route_t *route;

    HASH_FIND(hh, queue->routes, path, sizeof(*path), route);
    if (route != NULL || HASH_COUNT(queue->routes) == ROUTES_MAX ||
        (route = calloc(1, sizeof(*route))) == NULL) {
        return route;
    }
    memcpy(&route->path, path, sizeof(*path));
    HASH_ADD(hh, queue->routes, path, sizeof(*path), route);
    if (ucs_hash_add_failed(route)) {
        free(route);
        return NULL;
    }
    return route;
}

bool uct_ud_find_route(uct_ud_conn_t *ud, ucs_reason_t *why)
{
    uct_verbs_station_t *station = ud->base.station;
    struct ibv_ah_attr path;
    uct_ud_route_t *route;

    /* The padding is part of the key. */
    memset(&path, 0, sizeof(path));
    uct_verbs_conn_path(&ud->base, station->iface->cookie, &path);
    route = route_for(station->ud, &path);
    if (route == NULL) {
        ucs_reason_format(why, "there is no room for another address handle");
        return false;
    }

    if (route->ah == NULL &&
        (route->error != ETIMEDOUT || ucs_time_now() - route->failed_at >= ROUTE_RETRY_DELAY)) {
        route->ah = ibv_create_ah(station->port->adapter->pd, &path);
        route->error = errno;
        route->failed_at = ucs_time_now();
    }
    if (route->ah == NULL) {
        uct_verbs_cannot("create an address handle", route->error, why);
    }
    route->is_stale = false;
    ud->ah = route->ah;
    return ud->ah != NULL;
}

void uct_ud_drop_routes(uct_verbs_station_t *station, unsigned gid_index)
{
    uct_ud_queue_t *queue = station->ud;

    for (uct_ud_route_t *route = queue->routes; route != NULL; route = route->hh.next) {
        if (route->ah != NULL && route->path.is_global && route->path.grh.sgid_index == gid_index) {
            route->is_stale = queue->is_broken = true;
            ucs_poller_start(station->loop, &station->poller);
        }
    }
}

void uct_ud_free_stale_routes(const uct_ud_queue_t *queue)
{
    for (uct_ud_route_t *route = queue->routes; route != NULL; route = route->hh.next) {
        if (route->is_stale) {
            ibv_destroy_ah(route->ah);
            route->ah = NULL;
            route->error = 0;
            route->is_stale = false;
        }
    }
}

void uct_ud_close_routes(uct_ud_queue_t *queue)
{
    uct_ud_route_t *route = queue->routes;

    HASH_CLEAR(hh, queue->routes);
    while (route != NULL) {
        uct_ud_route_t *next = route->hh.next;

        if (route->ah != NULL) {
            ibv_destroy_ah(route->ah);
        }
        free(route);
        route = next;
    }
}
