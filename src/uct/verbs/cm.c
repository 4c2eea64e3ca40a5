#include "cm.h"

#include "health.h"
#include "rc.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>

#define RESOLVE_TIME_MAX (5 * UCS_SEC)
#define RESOLVE_TIME_MIN (30 * UCS_MSEC)
#define BACKLOG          1024
#define EVENTS_PER_TURN  16

/* What InfiniBand's messages have room for. */
#define ACCEPT_DATA_SIZE offsetof(uct_verbs_answer_t, refusal)
#define REJECT_DATA_SIZE 148

/* An event, after its acknowledgement. */
typedef struct cm_event {
    struct rdma_cm_id *id;
    enum rdma_cm_event_type type;
    int status;
    union {
        uct_rc_request_t request;
        uct_verbs_answer_t answer;
    };
} cm_event_t;

static int resolve_milliseconds(const uct_verbs_conn_t *conn)
{
    uint64_t timeout = conn->station->iface->iface.host->settings->peer_timeout_ns;

    return (int)(ucs_min(timeout, RESOLVE_TIME_MAX) / UCS_MSEC);
}

static bool is_on(const struct rdma_cm_id *id, const uct_verbs_station_t *station)
{
    return id->verbs != NULL && strcmp(id->verbs->device->name, station->port->adapter->name) == 0;
}

/*
 * The kernel misses an ARP reply that comes before it has queued the request, and then looks again
 * only at the timeout. So each try is short: as long as the dial has lasted. Returns 0 once the
 * time is up.
 */
static int next_try_milliseconds(const uct_verbs_conn_t *conn)
{
    uint64_t age = ucs_loop_now(conn->station->loop) - conn->dial->begun_at;
    uint64_t limit = (uint64_t)resolve_milliseconds(conn) * UCS_MSEC;

    return age < limit ? (int)(ucs_max(ucs_min(age, limit - age), RESOLVE_TIME_MIN) / UCS_MSEC) : 0;
}

static void fail_step(uct_verbs_conn_t *conn, const char *step, int error)
{
    ucs_reason_t why;

    uct_verbs_conn_fail(conn, uct_verbs_cannot(step, error, &why), why.text);
}

void uct_verbs_cm_release(uct_verbs_conn_t *conn)
{
    if (conn->cm_id != NULL) {
        rdma_destroy_id(conn->cm_id);
        conn->cm_id = NULL;
    }
}

int uct_verbs_cm_attributes(const uct_verbs_conn_t *conn, struct ibv_qp_attr *attr, int *mask)
{
    return rdma_init_qp_attr(conn->cm_id, attr, mask) == 0 ? 0 : errno;
}

static struct rdma_conn_param parameters(const uct_rc_conn_t *rc, const void *data, size_t length)
{
    const struct ibv_device_attr *device = &rc->base.station->port->adapter->attr;

    return (struct rdma_conn_param){
        .private_data = data,
        .private_data_len = (uint8_t)length,
        .responder_resources = rc->card.read_depth,
        .initiator_depth = rc->read_depth != 0
                               ? rc->read_depth
                               : ucs_min(device->max_qp_init_rd_atom, rc->card.read_depth),
        .retry_count = UCT_RC_RETRIES,
        .rnr_retry_count = UCT_RC_RNR_RETRY_FOREVER,
        .srq = rc->ring.depth == 0,
        .qp_num = rc->card.qpn,
    };
}

/* The dialling side. */

/* A container may see a device but not its interface, and the verbs can manage without us. */
static void skip_resolving(uct_verbs_conn_t *conn, int error)
{
    uct_verbs_cm_release(conn);
    if (conn->station->port->link == UCT_VERBS_IWARP) {
        fail_step(conn, "resolve the address through rdma_cm", error);
    } else {
        uct_verbs_dial_step(conn, UCT_VERBS_RESOLVED);
    }
}

static void take_resolution(uct_verbs_conn_t *conn, const cm_event_t *event)
{
    if (event->status == -ETIMEDOUT && conn->dial != NULL && next_try_milliseconds(conn) != 0) {
        uct_verbs_cm_release(conn);
        uct_verbs_cm_resolve(conn);
    } else if (event->status == -ETIMEDOUT || event->status == -EHOSTUNREACH) {
        uct_verbs_conn_fail(conn, UCS_ERR_UNREACHABLE, UCT_VERBS_UNRESOLVED);
    } else if (event->type == RDMA_CM_EVENT_ADDR_ERROR) {
        skip_resolving(conn, -event->status);
    } else if (!is_on(event->id, conn->station)) {
        skip_resolving(conn, EXDEV);
    } else {
        uct_verbs_dial_step(conn, UCT_VERBS_RESOLVED);
    }
}

void uct_verbs_cm_connect(uct_verbs_conn_t *conn)
{
    uint8_t class = conn->marking.traffic_class;

    conn->uses_cm = true;
    if (class != 0 && rdma_set_option(conn->cm_id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &class,
                                      sizeof(class)) != 0) {
        uct_verbs_conn_fail_path(conn, UCS_ERR_IO_ERROR, "rdma_cm refused it");
    } else if (rdma_resolve_route(conn->cm_id, resolve_milliseconds(conn)) != 0) {
        fail_step(conn, "resolve the route through rdma_cm", errno);
    }
}

static void send_request(uct_rc_conn_t *rc)
{
    uct_rc_request_t request = uct_rc_request_of(rc);
    struct rdma_conn_param param = parameters(rc, &request, sizeof(request));

    if (rdma_connect(rc->base.cm_id, &param) != 0) {
        fail_step(&rc->base, "connect through rdma_cm", errno);
    } else {
        rc->is_requesting = uct_rc_is_iwarp(rc);
        uct_verbs_dial_step(&rc->base, UCT_VERBS_CALLED);
    }
}

static void take_response(uct_rc_conn_t *rc, const cm_event_t *event)
{
    if (rc->base.is_caller || rc->is_connected) {
        return;
    }
    rc->base.seen |= UCT_VERBS_GOT_SMALL;
    uct_rc_take_answer(rc, &event->answer);
    if (rc->base.error == UCS_OK && event->type == RDMA_CM_EVENT_CONNECT_RESPONSE &&
        rdma_establish(rc->base.cm_id) != 0) {
        fail_step(&rc->base, "establish the connection through rdma_cm", errno);
    }
}

static void take_rejection(uct_verbs_conn_t *conn, const cm_event_t *event)
{
    if (event->answer.status < 0 && event->answer.refusal[0] != '\0') {
        uct_verbs_take_refusal(conn, &event->answer);
    } else {
        uct_verbs_conn_fail(conn, UCS_ERR_UNREACHABLE,
                            "the peer's host rejected the rdma_cm request: nothing listens there");
    }
}

static void take_event(uct_verbs_conn_t *conn, const cm_event_t *event)
{
    ucs_reason_t why;

    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
    case RDMA_CM_EVENT_ADDR_ERROR:
        take_resolution(conn, event);
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        send_request((uct_rc_conn_t *)conn);
        break;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
        take_response((uct_rc_conn_t *)conn, event);
        break;
    case RDMA_CM_EVENT_REJECTED:
        take_rejection(conn, event);
        break;
    case RDMA_CM_EVENT_DISCONNECTED:
        uct_rc_take_disconnect((uct_rc_conn_t *)conn);
        break;
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        break;
    default:
        ucs_reason_format(&why, "rdma_cm reported %s (status %d)", rdma_event_str(event->type),
                          event->status);
        uct_verbs_conn_fail_path(conn, UCS_ERR_ENDPOINT_TIMEOUT, why.text);
        break;
    }
}

static void route_event(uct_verbs_conn_t *conn, const cm_event_t *event)
{
    if (conn->uses_cm) {
        ((uct_rc_conn_t *)conn)->is_requesting = false;
    }
    if (event->type == RDMA_CM_EVENT_DISCONNECTED ||
        (conn->error == UCS_OK && !conn->conn.closed)) {
        take_event(conn, event);
    }
    uct_verbs_conn_touch(conn);
}

/* The listening side. */

/* A wildcard listener spans all devices, so the request's own address says which one it is for. */
static const uct_verbs_door_t *door_for(const uct_verbs_iface_t *iface, struct rdma_cm_id *id,
                                        uct_verbs_address_t *from)
{
    uint8_t gid[sizeof(from->gid)];

    uct_verbs_gid_from_ip((const uct_ip_t *)rdma_get_local_addr(id), gid);
    for (const uct_verbs_door_t *door = iface->doors; door != NULL; door = door->next) {
        const uct_verbs_source_t *source = door->device->state;

        if (door->device->transport->lane != UCS_LANE_UD &&
            memcmp(source->gid.raw, gid, sizeof(gid)) == 0 &&
            source->port->number == id->port_num && is_on(id, door->station)) {
            uct_verbs_address_of(source, from);
            uct_verbs_gid_from_ip((const uct_ip_t *)rdma_get_peer_addr(id), from->gid);
            return door;
        }
    }
    return NULL;
}

static void take_request(uct_verbs_iface_t *iface, const cm_event_t *event)
{
    const uct_rc_request_t *request = &event->request;
    uct_verbs_answer_t answer = {0};
    struct rdma_conn_param param;
    uct_verbs_address_t from;
    const uct_verbs_door_t *door = door_for(iface, event->id, &from);
    uct_rc_conn_t *rc = NULL;

    if (door != NULL && request->cookie == iface->cookie &&
        uct_verbs_find_caller(iface, request->call) == NULL) {
        from.mtu = request->card.mtu;
        rc = uct_rc_accept(door, &from, request, event->id, &answer);
    }
    if (rc == NULL) {
        rdma_reject(event->id, &answer, REJECT_DATA_SIZE);
        rdma_destroy_id(event->id);
        return;
    }

    event->id->context = rc;
    rc->base.seen |= UCT_VERBS_GOT_SMALL;
    param = parameters(rc, &answer, ACCEPT_DATA_SIZE);
    if (rdma_accept(event->id, &param) != 0) {
        fail_step(&rc->base, "accept through rdma_cm", errno);
    }
}

/* The id may be destroyed only after the acknowledgement, which frees the private data. */
static bool read_event(struct rdma_event_channel *channel, cm_event_t *event)
{
    struct rdma_cm_event *raw;

    if (rdma_get_cm_event(channel, &raw) != 0) {
        return false;
    }
    memset(event, 0, sizeof(*event));
    event->id = raw->id;
    event->type = raw->event;
    event->status = raw->status;
    if (raw->param.conn.private_data != NULL) {
        memcpy(&event->answer, raw->param.conn.private_data,
               ucs_min(raw->param.conn.private_data_len, sizeof(event->answer)));
    }
    rdma_ack_cm_event(raw);
    return true;
}

static void take_removal(const uct_verbs_iface_t *iface, const struct rdma_cm_id *id)
{
    for (uct_verbs_station_t *station = iface->stations; station != NULL; station = station->next) {
        if (station->tenant.has_joined && is_on(id, station)) {
            uct_verbs_adapter_ring(station->port->adapter, true);
            uct_verbs_review(station);
        }
    }
}

static void read_events(ucs_watch_t *watch, UCS_UNUSED uint32_t events)
{
    uct_verbs_iface_t *iface = ucs_container_of(watch, uct_verbs_iface_t, cm_watch);
    cm_event_t event;

    for (int i = 0; i < EVENTS_PER_TURN && read_event(iface->cm, &event); i++) {
        uct_verbs_conn_t *conn = event.id->context;

        if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
            take_removal(iface, event.id);
        }
        if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
            take_request(iface, &event);
        } else if (conn != NULL) {
            route_event(conn, &event);
        }
    }
}

static void close_channel(uct_verbs_iface_t *iface)
{
    ucs_fd_disown(iface->cm->fd);
    rdma_destroy_event_channel(iface->cm);
    iface->cm = NULL;
}

/* Tries only once. */
static bool open_channel(uct_verbs_iface_t *iface)
{
    if (iface->cm != NULL || iface->no_cm.text[0] != '\0') {
        return iface->cm != NULL;
    }
    iface->cm = rdma_create_event_channel();
    if (iface->cm == NULL) {
        uct_verbs_cannot("open /dev/infiniband/rdma_cm", errno, &iface->no_cm);
        return false;
    }
    ucs_fd_adopt(iface->cm->fd);
    iface->cm_watch = (ucs_watch_t){.fd = iface->cm->fd, .ready = read_events};
    if (fcntl(iface->cm->fd, F_SETFL, O_NONBLOCK) != 0) {
        uct_verbs_cannot("set up rdma_cm's channel", errno, &iface->no_cm);
        close_channel(iface);
    } else if (ucs_loop_watch(iface->iface.host->loop, &iface->cm_watch, EPOLLIN, &iface->no_cm) !=
               UCS_OK) {
        close_channel(iface);
    }
    return iface->cm != NULL;
}

void uct_verbs_cm_resolve(uct_verbs_conn_t *conn)
{
    const uct_device_t *device = conn->conn.device;
    const uct_verbs_source_t *source = device->state;
    uct_verbs_iface_t *iface = conn->station->iface;
    struct sockaddr_storage from;
    struct sockaddr_storage to;

    if (!uct_verbs_link_has_ip(source->port->link) || !open_channel(iface)) {
        skip_resolving(conn, ENODEV);
        return;
    }
    uct_verbs_sockaddr(source->gid.raw, 0, device, &from);
    uct_verbs_sockaddr(conn->remote.gid, conn->remote.cm_port, device, &to);
    if (rdma_create_id(iface->cm, &conn->cm_id, conn, RDMA_PS_TCP) != 0) {
        conn->cm_id = NULL;
        skip_resolving(conn, errno);
    } else if (rdma_resolve_addr(conn->cm_id, (struct sockaddr *)&from, (struct sockaddr *)&to,
                                 ucs_max(next_try_milliseconds(conn), 1)) != 0) {
        skip_resolving(conn, errno);
    }
    ucs_loop_request_check(conn->station->loop);
}

static struct rdma_cm_id *bind_at(uct_verbs_iface_t *iface, struct sockaddr_storage *address,
                                  ucs_reason_t *why)
{
    struct rdma_cm_id *id;

    if (rdma_create_id(iface->cm, &id, NULL, RDMA_PS_TCP) != 0) {
        uct_verbs_cannot("create an rdma_cm listener", errno, why);
        return NULL;
    }
    if (rdma_bind_addr(id, (struct sockaddr *)address) != 0) {
        uct_verbs_cannot("listen through rdma_cm", errno, why);
        rdma_destroy_id(id);
        return NULL;
    }
    return id;
}

static struct rdma_cm_id *listen_at(uct_verbs_iface_t *iface, struct sockaddr_storage *address,
                                    ucs_reason_t *why)
{
    struct rdma_cm_id *id = bind_at(iface, address, why);

    if (id != NULL && rdma_listen(id, BACKLOG) != 0) {
        uct_verbs_cannot("listen through rdma_cm", errno, why);
        rdma_destroy_id(id);
        return NULL;
    }
    return id;
}

/* The settings bind strictly. Without them, one listener serves all of a family's addresses. */
static bool shares_listeners(const uct_verbs_iface_t *iface)
{
    const ucs_settings_t *settings = iface->iface.host->settings;

    return !settings->restricts_devices && settings->ib_gid_index < 0;
}

uint16_t uct_verbs_cm_listen(uct_verbs_iface_t *iface, uct_verbs_door_t *door, ucs_reason_t *why)
{
    const uct_verbs_source_t *source = door->device->state;
    struct rdma_cm_id **listener = &door->listener;
    struct sockaddr_storage address;

    if (!open_channel(iface)) {
        *why = iface->no_cm;
        return 0;
    }
    uct_verbs_sockaddr(source->gid.raw, 0, door->device, &address);

    if (shares_listeners(iface)) {
        address = (struct sockaddr_storage){.ss_family = address.ss_family};
        listener = &iface->wildcard_listeners[address.ss_family == AF_INET6];
    }
    if (*listener == NULL) {
        *listener = listen_at(iface, &address, why);
    }
    return *listener != NULL ? ntohs(rdma_get_src_port(*listener)) : 0;
}

void uct_verbs_cm_resume(uct_verbs_door_t *door)
{
    uct_verbs_station_t *station = door->station;
    uct_verbs_iface_t *iface = station->iface;
    struct sockaddr_storage address;
    uct_verbs_address_t own;
    ucs_reason_t ignored;

    if (!uct_verbs_link_has_ip(station->port->link) || !open_channel(iface)) {
        return;
    }
    uct_verbs_address_unpack(&door->device->address, &own);
    if (own.cm_port != 0 && door->listener == NULL && !shares_listeners(iface)) {
        uct_verbs_sockaddr(own.gid, own.cm_port, door->device, &address);
        door->listener = listen_at(iface, &address, &ignored);
    }
    if (station->lookout == NULL) {
        uct_verbs_sockaddr(own.gid, 0, door->device, &address);
        station->lookout = bind_at(iface, &address, &ignored);
        station->lookout_door = door;
    }
}

static void stop_listening(struct rdma_cm_id **listener)
{
    if (*listener != NULL) {
        rdma_destroy_id(*listener);
        *listener = NULL;
    }
}

void uct_verbs_cm_drop_lookout(uct_verbs_station_t *station)
{
    stop_listening(&station->lookout);
}

void uct_verbs_cm_suspend(uct_verbs_station_t *station)
{
    for (uct_verbs_door_t *door = station->iface->doors; door != NULL; door = door->next) {
        if (door->station == station) {
            stop_listening(&door->listener);
        }
    }
    uct_verbs_cm_drop_lookout(station);
}

void uct_verbs_cm_refresh(const uct_verbs_station_t *station)
{
    struct ibv_context **contexts = station->iface->cm != NULL ? rdma_get_devices(NULL) : NULL;

    if (contexts != NULL) {
        rdma_free_devices(contexts);
    }
}

void uct_verbs_cm_close(uct_verbs_iface_t *iface)
{
    if (iface->cm == NULL) {
        return;
    }
    for (uct_verbs_door_t *door = iface->doors; door != NULL; door = door->next) {
        stop_listening(&door->listener);
    }
    stop_listening(&iface->wildcard_listeners[0]);
    stop_listening(&iface->wildcard_listeners[1]);
    ucs_loop_unwatch(iface->iface.host->loop, &iface->cm_watch);
    close_channel(iface);
}
