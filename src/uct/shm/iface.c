/* Listening and dialling. The socket's name is abstract, so it leaves nothing in a file system. */
#include "internal.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

static socklen_t socket_name(const uct_address_t *address, struct sockaddr_un *name)
{
    uint64_t worker_id;
    int length;

    memcpy(&worker_id, address->bytes, sizeof(worker_id));
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    length =
        snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "laneway-%016" PRIx64, worker_id);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static void shm_accepted(uct_listener_t *listener, int fd)
{
    uct_host_t *host = listener->iface->host;
    uct_shm_conn_t *shm;
    ucs_reason_t why;

    shm = uct_shm_conn_create((uct_shm_iface_t *)listener->iface, listener->device, fd, &why);
    if (shm == NULL) {
        ucs_info("shm: dropped a caller: %s", why.text);
        return;
    }
    host->accepted(host, &shm->conn);
    ucs_loop_request_check(host->loop); /* its segment is most likely waiting already */
}

static ucs_status_t shm_listen(uct_iface_t *base, uct_device_t *device)
{
    uct_shm_iface_t *iface = (uct_shm_iface_t *)base;
    struct sockaddr_un name;
    socklen_t name_length;
    ucs_status_t status;
    int fd;

    device->address.length = sizeof(base->host->worker_id);
    memcpy(device->address.bytes, &base->host->worker_id, device->address.length);
    name_length = socket_name(&device->address, &name);

    fd = uct_socket_create(AF_UNIX, SOCK_SEQPACKET, &device->reason);
    if (fd < 0) {
        return UCS_ERR_IO_ERROR;
    }
    if (bind(fd, (struct sockaddr *)&name, name_length) != 0) {
        ucs_fd_close(fd);
        return ucs_reason_set(&device->reason, UCS_ERR_IO_ERROR, "cannot bind a Unix socket: %m");
    }
    iface->listener = (uct_listener_t){.iface = base, .device = device, .accepted = shm_accepted};
    status = uct_listener_start(&iface->listener, fd, &device->reason);
    if (status != UCS_OK) {
        return status;
    }
    iface->listening = true;

    if (base->host->settings->shm_cma != UCS_CONFIG_OFF && uct_shm_cross_memory_exists()) {
        ucs_text_append(device->capabilities, sizeof(device->capabilities), ",single_copy");
    }
    return ucs_reason_set(&device->reason, UCS_OK, "listening on a Unix socket");
}

/* Dialling is as cheap as guessing, so even a peer that seems far away gets a try. */
static uct_route_t shm_route(UCS_UNUSED const uct_device_t *device, const uct_address_t *remote,
                             UCS_UNUSED uct_proximity_t proximity,
                             char remote_text[UCT_ADDRESS_TEXT_MAX], UCS_UNUSED ucs_reason_t *why)
{
    remote_text[0] = '\0';
    return remote->length == sizeof(uint64_t) ? UCT_ROUTE_DIRECT : UCT_ROUTE_UNRELATED;
}

static ucs_status_t explain_connect_failure(uct_proximity_t proximity, ucs_reason_t *why)
{
    if (errno == EAGAIN) {
        return ucs_reason_set(why, UCS_ERR_BUSY, "the peer's backlog is full");
    }
    if (errno != ECONNREFUSED) {
        return ucs_reason_set(why, UCS_ERR_UNREACHABLE, "cannot connect the Unix socket: %m");
    }
    if (proximity == UCT_PEER_ON_THIS_STACK) {
        return ucs_reason_set(why, UCS_ERR_UNREACHABLE,
                              "nothing listens on the peer's Unix socket: its worker is gone");
    }
    return ucs_reason_set(why, UCS_ERR_NO_DEVICE,
                          "the peer is on another host or in another network namespace");
}

static ucs_status_t shm_dial(uct_iface_t *iface, const uct_device_t *device,
                             const uct_address_t *remote, uct_proximity_t proximity,
                             uct_conn_t **conn, ucs_reason_t *why)
{
    struct sockaddr_un name;
    socklen_t name_length = socket_name(remote, &name);
    int fd = uct_socket_create(AF_UNIX, SOCK_SEQPACKET, why);
    uct_shm_conn_t *shm;
    ucs_status_t status;

    if (fd < 0) {
        return UCS_ERR_IO_ERROR;
    }
    if (connect(fd, (struct sockaddr *)&name, name_length) != 0) {
        ucs_fd_close(fd);
        return explain_connect_failure(proximity, why);
    }

    shm = uct_shm_conn_create((uct_shm_iface_t *)iface, device, fd, why);
    if (shm == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    status = uct_shm_conn_offer_segment(shm, why);
    if (status != UCS_OK) {
        uct_conn_close(&shm->conn);
        return status;
    }
    *conn = &shm->conn;
    return UCS_OK;
}

static void shm_init(uct_iface_t *iface)
{
    uct_shm_polling_init((uct_shm_iface_t *)iface);
}

static void shm_cleanup(uct_iface_t *base)
{
    uct_shm_iface_t *iface = (uct_shm_iface_t *)base;

    if (iface->listening) {
        uct_listener_stop(&iface->listener);
    }
    uct_shm_polling_cleanup(iface);
}

static ucs_status_t shm_query(uct_device_list_t *list)
{
    uct_device_t *device = uct_device_add(list, &uct_shm_transport, "memory");

    if (device == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    device->address.flags = UCT_ADDRESS_HOST_ONLY;
    device->address.megabits = 100000;
    snprintf(device->capabilities, sizeof(device->capabilities), "direct_rma");
    return UCS_OK;
}

const uct_transport_t uct_shm_transport = {
    .lane = UCS_LANE_SHM,
    .iface_size = sizeof(uct_shm_iface_t),
    .query = shm_query,
    .init = shm_init,
    .cleanup = shm_cleanup,
    .listen = shm_listen,
    .route = shm_route,
    .dial = shm_dial,
};
