/* rdma_cm, for an application that brings its own queue pairs. */
#include "calls.h"
#include "controls.h"
#include "device.h"
#include "fabric.h"
#include "iwarp.h"
#include "rules.h"

typedef struct id_record {
    object_t object;
    uint32_t events_acknowledged;
    uint32_t qp_number; /* named in rdma_connect or rdma_accept, or 0 */
} id_record_t;

static int fail(int error)
{
    errno = error;
    return -1;
}

/* InfiniBand without IPoIB, and EFA, have no IP address that leads to the device. */
static bool has_addresses(void)
{
    return model.link == LINK_ROCE || model.link == LINK_IWARP;
}

static bool is_wildcard(const struct sockaddr *address)
{
    if (address == NULL || address->sa_family == AF_UNSPEC) {
        return true;
    }
    if (address->sa_family == AF_INET) {
        return ((const struct sockaddr_in *)address)->sin_addr.s_addr == INADDR_ANY;
    }
    return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/* Ids are recorded as the application first meets them. */
static id_record_t *record_of(struct rdma_cm_id *id)
{
    id_record_t *record;

    lock();
    record = object_find(id);
    if (record == NULL) {
        record = object_add(OBJECT_CM_ID, id, NULL, sizeof(*record));
    }
    unlock();
    return record;
}

/* Under the lock. NULL if there is none, or if its destruction has begun. */
static qp_record_t *qp_of(struct rdma_cm_id *id)
{
    qp_record_t *qp = NULL;

    if (id->verbs != NULL) {
        qp = object_find_number(OBJECT_QP, id->verbs->device, record_of(id)->qp_number);
    }
    return qp != NULL && object_find(qp->object.handle) == qp ? qp : NULL;
}

static void end_connection(struct rdma_cm_id *id)
{
    if (model.link == LINK_IWARP) {
        lock();
        iwarp_close(qp_of(id));
        unlock();
    }
}

EXPORT struct rdma_event_channel *rdma_create_event_channel(void)
{
    if (fault_strikes(CALL_rdma_create_event_channel)) {
        return NULL;
    }
    if (model.no_cm) {
        errno = ENODEV;
        return NULL;
    }
    return REAL(rdma_create_event_channel, );
}

EXPORT int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                          enum rdma_port_space ps)
{
    return fault_strikes(CALL_rdma_create_id) ? -1 : REAL(rdma_create_id, channel, id, context, ps);
}

EXPORT int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval,
                           size_t optlen)
{
    if (fault_strikes(CALL_rdma_set_option)) {
        return -1;
    }
    return REAL(rdma_set_option, id, level, optname, optval, optlen);
}

EXPORT int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    if (fault_strikes(CALL_rdma_bind_addr)) {
        return -1;
    }
    return has_addresses() || is_wildcard(addr) ? REAL(rdma_bind_addr, id, addr) : fail(ENODEV);
}

EXPORT int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    if (fault_strikes(CALL_rdma_listen) || REAL(rdma_listen, id, backlog) != 0) {
        return -1;
    }
    if (is_wildcard(rdma_get_local_addr(id))) {
        COUNT(cm_wildcard_listeners, 1);
    } else {
        COUNT(cm_explicit_listeners, 1);
    }
    return 0;
}

EXPORT int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr,
                             struct sockaddr *dst_addr, int timeout_ms)
{
    if (fault_strikes(CALL_rdma_resolve_addr)) {
        return -1;
    }
    if (!has_addresses() && !is_wildcard(src_addr)) {
        return fail(ENODEV);
    }
    return REAL(rdma_resolve_addr, id, src_addr, dst_addr, timeout_ms);
}

EXPORT int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    return fault_strikes(CALL_rdma_resolve_route) ? -1 : REAL(rdma_resolve_route, id, timeout_ms);
}

EXPORT int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
    PASS_IF_NESTED(rdma_init_qp_attr, id, qp_attr, qp_attr_mask);
    if (fault_strikes(CALL_rdma_init_qp_attr)) {
        return -1;
    }
    if (model.link == LINK_IWARP) {
        return refuse(iwarp_attributes(id, qp_attr, qp_attr_mask)) == 0 ? 0 : -1;
    }
    if (REAL(rdma_init_qp_attr, id, qp_attr, qp_attr_mask) != 0) {
        return -1;
    }
    if (*qp_attr_mask & IBV_QP_AV) {
        qp_attr->ah_attr.grh.sgid_index = gid_presented_index(qp_attr->ah_attr.grh.sgid_index);
    }
    qp_attr->path_mtu = mtu_limited(qp_attr->path_mtu);
    return 0;
}

static unsigned depth_asked(uint8_t depth)
{
    return depth == RDMA_MAX_RESP_RES ? 0 : depth;
}

/* Ties the id to the queue pair that @a param names. Returns an errno. */
static int take_qp(struct rdma_cm_id *id, const struct rdma_conn_param *param, bool accepts)
{
    qp_record_t *qp;
    int error = 0;

    if (param == NULL || id->qp != NULL) {
        return 0;
    }
    lock();
    record_of(id)->qp_number = param->qp_num;
    qp = qp_of(id);
    if (qp == NULL) {
        error = model.link == LINK_IWARP ? EINVAL : 0;
    } else if (!qp_read_depth_fits(qp, depth_asked(param->initiator_depth),
                                   depth_asked(param->responder_resources))) {
        error = EINVAL;
    } else if (!qp->life.was_connected) {
        qp_expect_receives(qp, accepts ? "rdma_accept" : "rdma_connect");
    }
    if (error == 0 && accepts && model.link == LINK_IWARP) {
        error = iwarp_connect(id, qp, param);
    }
    unlock();
    return error;
}

EXPORT int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    if (fault_strikes(CALL_rdma_connect) || refuse(take_qp(id, conn_param, false)) != 0 ||
        REAL(rdma_connect, id, conn_param) != 0) {
        return -1;
    }
    COUNT(cm_connects, 1);
    return 0;
}

EXPORT int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    if (fault_strikes(CALL_rdma_accept) || refuse(take_qp(id, conn_param, true)) != 0 ||
        REAL(rdma_accept, id, conn_param) != 0) {
        return -1;
    }
    COUNT(cm_accepts, 1);
    return 0;
}

EXPORT int rdma_establish(struct rdma_cm_id *id)
{
    if (fault_strikes(CALL_rdma_establish)) {
        return -1;
    }
    return model.link == LINK_IWARP ? fail(EINVAL) : REAL(rdma_establish, id);
}

EXPORT int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    if (fault_strikes(CALL_rdma_reject)) {
        return -1;
    }
    return REAL(rdma_reject, id, private_data, private_data_len);
}

EXPORT int rdma_disconnect(struct rdma_cm_id *id)
{
    if (fault_strikes(CALL_rdma_disconnect)) {
        return -1;
    }
    end_connection(id);
    return REAL(rdma_disconnect, id);
}

EXPORT int rdma_destroy_id(struct rdma_cm_id *id)
{
    id_record_t *record;

    if (fault_strikes(CALL_rdma_destroy_id)) {
        return -1;
    }
    record = record_of(id);
    expect_acknowledged(__func__, &record->object.events_read, &record->events_acknowledged);
    end_connection(id);
    object_withdraw(id);
    return object_end(&record->object, REAL(rdma_destroy_id, id));
}

/* A request for a connection counts against the listener. */
static struct rdma_cm_id *owner_of(const struct rdma_cm_event *event)
{
    return event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->listen_id : event->id;
}

static void establish_iwarp(struct rdma_cm_event *event)
{
    int error;

    lock();
    error = iwarp_connect(event->id, qp_of(event->id), NULL);
    unlock();
    if (error == 0 && REAL(rdma_establish, event->id) != 0) {
        error = errno;
    }
    event->event = error == 0 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
    event->status = -error;
}

/* False for an event that this device could not have had, which is then disposed of. */
static bool present_event(struct rdma_cm_event *event)
{
    struct rdma_cm_id *id = event->id;

    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && !has_addresses()) {
        REAL(rdma_ack_cm_event, event);
        REAL(rdma_destroy_id, id);
        return false;
    }
    if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED && !has_addresses()) {
        event->event = RDMA_CM_EVENT_ADDR_ERROR;
        event->status = -ENODEV;
    } else if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE && model.link == LINK_IWARP) {
        establish_iwarp(event);
    } else if (event->event == RDMA_CM_EVENT_DISCONNECTED) {
        end_connection(id);
    }
    return true;
}

EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    PASS_IF_NESTED(rdma_get_cm_event, channel, event);
    if (fault_strikes(CALL_rdma_get_cm_event)) {
        return -1;
    }
    do {
        if (REAL(rdma_get_cm_event, channel, event) != 0) {
            return -1;
        }
    } while (!present_event(*event));
    lock();
    record_of(owner_of(*event))->object.events_read++;
    unlock();
    return 0;
}

EXPORT int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    if (real_depth == 0 && event != NULL) {
        id_record_t *record;

        lock();
        record = object_find(owner_of(event));
        if (record != NULL) {
            record->events_acknowledged++;
        }
        unlock();
    }
    return REAL(rdma_ack_cm_event, event);
}
