#include "device.h"

#include "calls.h"
#include "controls.h"
#include "fabric.h"
#include "qp.h"
#include "rules.h"

#define WIDTH_4X 2

static void present_device(struct ibv_device_attr *attr)
{
    attr->max_sge = lesser(attr->max_sge, lesser(model.send_sges, model.receive_sges));
    attr->max_sge_rd = lesser(attr->max_sge_rd, model.read_sges);
    attr->max_srq_sge = lesser(attr->max_srq_sge, model.receive_sges);
    attr->max_qp_rd_atom = lesser(attr->max_qp_rd_atom, model.read_depth);
    attr->max_qp_init_rd_atom = lesser(attr->max_qp_init_rd_atom, model.read_depth);
    attr->max_qp_wr = lesser(attr->max_qp_wr, model.queue_depth);
    attr->max_srq_wr = lesser(attr->max_srq_wr, model.queue_depth - 1);
    if (model.name != NULL) {
        attr->vendor_id = model.vendor_id;
        attr->vendor_part_id = model.part_id;
    }
    if (model.no_atomics) {
        attr->atomic_cap = IBV_ATOMIC_NONE;
    }
    if (model.no_srq) {
        attr->max_srq = attr->max_srq_wr = attr->max_srq_sge = 0;
    }
    if (model.link == LINK_IWARP) {
        attr->max_ah = attr->max_pkeys = 0;
    }
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    int error;

    PASS_IF_NESTED(ibv_query_device, context, device_attr);
    if (fault_strikes(CALL_ibv_query_device)) {
        return errno;
    }
    error = REAL(ibv_query_device, context, device_attr);
    if (error == 0) {
        present_device(device_attr);
    }
    return error;
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size)
{
    int error;

    if (fault_strikes(CALL_ibv_query_device_ex)) {
        return errno;
    }
    error = NESTED(provider.query_device_ex(context, input, attr, size));
    if (error == 0 && real_depth == 0) {
        present_device(&attr->orig_attr);
    }
    return error;
}

static void present_link(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
    struct ibv_gid_entry entry;

    attr->gid_tbl_len = 1 + (int)model.hidden_gids;
    attr->port_cap_flags &= ~IBV_PORT_IP_BASED_GIDS;
    attr->flags &= ~IBV_QPF_GRH_REQUIRED;
    if (model.link == LINK_IWARP) {
        attr->pkey_tbl_len = 0;
    } else if (model.link == LINK_EFA) {
        attr->link_layer = IBV_LINK_LAYER_UNSPECIFIED;
    } else {
        attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
        attr->lid = gid_find_ipv4(context, port, &entry) ? gid_ipv4(&entry.gid) & LID_MASK : 0;
        attr->sm_lid = 1;
    }
}

enum ibv_mtu mtu_limited(enum ibv_mtu mtu)
{
    while (mtu > IBV_MTU_256 && mtu_bytes(mtu) > model.mtu) {
        mtu--;
    }
    return mtu;
}

int port_query(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
    int error = NESTED(provider.query_port(context, port, attr, size));

    if (error != 0) {
        return error;
    }
    attr->active_mtu = mtu_limited(attr->active_mtu);
    if (model.max_message != 0) {
        attr->max_msg_sz = model.max_message;
    }
    if (model.name != NULL) {
        attr->lid = model.lid;
        attr->active_width = WIDTH_4X;
        attr->active_speed = model.speed;
        attr->gid_tbl_len = model.is_mlx5 ? 255 : 32;
    }
    if (model.link != LINK_ROCE) {
        present_link(context, port, attr);
    }
    return 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t size)
{
    if (real_depth > 0) {
        return provider.query_port(context, port, attr, size);
    }
    return fault_strikes(CALL_ibv_query_port) ? errno : port_query(context, port, attr, size);
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    PASS_IF_NESTED(ibv_query_pkey, context, port_num, index, pkey);
    if (fault_strikes(CALL_ibv_query_pkey)) {
        return -1;
    }
    if (model.link == LINK_IWARP) {
        errno = ENOENT;
        return -1;
    }
    return REAL(ibv_query_pkey, context, port_num, index, pkey);
}

EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct ibv_device **list;

    if (fault_strikes(CALL_ibv_get_device_list)) {
        return NULL;
    }
    list = REAL(ibv_get_device_list, num_devices);
    for (struct ibv_device **each = list; each != NULL && *each != NULL; each++) {
        if (model.link == LINK_IWARP) {
            (*each)->node_type = IBV_NODE_RNIC;
            (*each)->transport_type = IBV_TRANSPORT_IWARP;
        } else if (model.link == LINK_EFA) {
            (*each)->node_type = IBV_NODE_UNSPECIFIED;
            (*each)->transport_type = IBV_TRANSPORT_UNSPECIFIED;
        } else {
            /* A parent process may have had another profile. */
            (*each)->node_type = IBV_NODE_CA;
            (*each)->transport_type = IBV_TRANSPORT_IB;
        }
    }
    return list;
}

static int request_notification(struct ibv_cq *cq, int solicited_only)
{
    if (fault_strikes(CALL_ibv_req_notify_cq)) {
        return errno;
    }
    return provider.context.ops.req_notify_cq(cq, solicited_only);
}

struct ibv_context *device_open(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device, device);
    struct verbs_context *tables;
    context_record_t *record;

    if (context == NULL) {
        return NULL;
    }
    tables = verbs_get_ctx(context);
    record = object_add(OBJECT_CONTEXT, context, context, sizeof(*record));
    if (tables == NULL || REAL(ibv_query_device, context, &record->attr) != 0) {
        give_up("%s does not answer as Soft-RoCE does", device->name);
    }
    present_device(&record->attr);

    lock();
    if (provider.query_port == NULL) {
        provider = *tables;
    } else if (provider.context.ops.post_send != context->ops.post_send) {
        give_up("%s has another driver than the first device", device->name);
    }
    unlock();

    tables->query_port = query_port;
    tables->query_device_ex = query_device_ex;
    tables->create_qp_ex = qp_create_ex;
    tables->create_cq_ex = NULL; /* their completions would bypass the interposer */
    tables->create_srq_ex = NULL;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv;
    context->ops.poll_cq = poll_cq;
    context->ops.req_notify_cq = request_notification;
    return context;
}

const struct ibv_device_attr *device_limits(const struct ibv_context *context)
{
    const context_record_t *record = object_find(context);

    if (record == NULL) {
        give_up("a closed context is in use");
    }
    return &record->attr;
}

/* Also for rdma_cm's own contexts, which the application sees in its ids. */
EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    return fault_strikes(CALL_ibv_open_device) ? NULL : device_open(device);
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
    object_t *object;

    if (fault_strikes(CALL_ibv_close_device)) {
        return -1;
    }
    objects_check_leaks(context);
    object = object_withdraw(context);
    return object_end(object, REAL(ibv_close_device, context));
}
