/* Both ends of a connection live in one worker; each writes into the other's inbox. */
#include "self.h"

#include <uct/base/fd_queue.h>
#include <uct/base/gather.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#define INBOX_SIZE (64 * UCS_KIB)

typedef struct self_conn {
    uct_conn_t conn;
    TAILQ_ENTRY(self_conn) link;
    struct self_iface *iface;
    struct self_conn *twin; /* NULL once the other end has closed */
    bool needs_accepting;
    bool blocked;
    uct_fd_queue_t received_fds;
    size_t inbox_length;
    char inbox[INBOX_SIZE];
} self_conn_t;

typedef struct self_iface {
    uct_iface_t iface;
    ucs_poller_t poller; /* runs only while some connection has an event to report */
    TAILQ_HEAD(, self_conn) conns;
    bool has_news;
} self_iface_t;

static void note_news(self_iface_t *iface)
{
    iface->has_news = true;
    ucs_poller_start(iface->iface.host->loop, &iface->poller);
}

static size_t self_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    self_conn_t *self = (self_conn_t *)conn;
    size_t total = uct_iov_length(iov, count);
    uct_gather_t source = {.iov = iov};
    size_t length;

    if (self->twin == NULL) {
        return 0;
    }
    length = ucs_min(total, INBOX_SIZE - self->twin->inbox_length);
    uct_gather_copy(&source, self->twin->inbox + self->twin->inbox_length, length);
    self->twin->inbox_length += length;
    self->blocked |= length < total;
    note_news(self->iface);
    return length;
}

static bool self_is_revoked(uct_conn_t *conn, uint32_t stamp)
{
    const self_conn_t *twin = ((self_conn_t *)conn)->twin;

    return twin == NULL || twin->conn.revocations != stamp;
}

static ucs_status_t self_read_peer(uct_conn_t *conn, void *to, uint64_t from, size_t length,
                                   uint32_t stamp, ucs_reason_t *why)
{
    if (self_is_revoked(conn, stamp)) {
        return ucs_reason_set(why, UCS_ERR_CANCELED, "the sender has taken its buffers back");
    }
    memmove(to, (const void *)(uintptr_t)from, length);
    return UCS_OK;
}

static void self_revoke(uct_conn_t *conn)
{
    conn->revocations++;
}

static ucs_status_t self_send_fd(uct_conn_t *conn, int fd, ucs_reason_t *why)
{
    self_conn_t *twin = ((self_conn_t *)conn)->twin;
    int copy;

    if (twin == NULL) {
        return ucs_reason_set(why, UCS_ERR_CONNECTION_RESET, "the other end has closed");
    }
    copy = ucs_fd_own(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (copy < 0) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "cannot copy a descriptor: %m%s",
                              ucs_fd_limit_hint(errno));
    }
    uct_fd_queue_add(&twin->received_fds, copy);
    return UCS_OK;
}

static int self_take_fd(uct_conn_t *conn)
{
    return uct_fd_queue_take(&((self_conn_t *)conn)->received_fds);
}

static void self_destroy(uct_conn_t *conn)
{
    self_conn_t *self = (self_conn_t *)conn;

    if (self->twin != NULL) {
        self->twin->twin = NULL;
        note_news(self->iface);
    }
    TAILQ_REMOVE(&self->iface->conns, self, link);
    uct_fd_queue_clear(&self->received_fds);
    free(self);
}

static const uct_conn_ops_t self_conn_ops = {
    .write = self_write,
    .destroy = self_destroy,
    .read_peer = self_read_peer,
    .revoke = self_revoke,
    .send_fd = self_send_fd,
    .take_fd = self_take_fd,
    .is_revoked = self_is_revoked,
};

static void report_events(self_conn_t *self)
{
    uct_conn_t *conn = &self->conn;
    size_t length = self->inbox_length;

    if (self->needs_accepting) {
        self->needs_accepting = false;
        self->iface->iface.host->accepted(self->iface->iface.host, conn);
    }
    if (!conn->closed && length != 0) {
        conn->events->received(conn, self->inbox, length);
        self->inbox_length -= length;
        memmove(self->inbox, self->inbox + length, self->inbox_length);
        if (self->twin != NULL && self->twin->blocked) {
            note_news(self->iface);
        }
    }

    if (self->twin == NULL) {
        uct_conn_fail(conn, UCS_ERR_CONNECTION_RESET, &(ucs_reason_t){"the other end has closed"});
    } else if (!conn->closed && self->blocked && self->twin->inbox_length < INBOX_SIZE) {
        self->blocked = false;
        conn->events->writable(conn);
    }
}

static unsigned self_poll(ucs_poller_t *poller)
{
    self_iface_t *iface = ucs_container_of(poller, self_iface_t, poller);
    self_conn_t *next;

    if (!iface->has_news) {
        ucs_poller_stop(iface->iface.host->loop, poller);
        return 0;
    }
    iface->has_news = false;
    for (self_conn_t *self = TAILQ_FIRST(&iface->conns); self != NULL; self = next) {
        uct_conn_pin(&self->conn);
        report_events(self);
        next = TAILQ_NEXT(self, link);
        uct_conn_unpin(&self->conn);
    }
    return 1;
}

static bool self_prepare_sleep(ucs_poller_t *poller)
{
    return !ucs_container_of(poller, self_iface_t, poller)->has_news;
}

static void init_conn(self_conn_t *self, self_iface_t *iface, const uct_device_t *device,
                      self_conn_t *twin)
{
    self->conn = (uct_conn_t){
        .ops = &self_conn_ops,
        .caps.eager_limit = 8 * UCS_KIB,
        .reached = true,
        .can_read_peer = true,
        .is_in_process = true,
        .device = device,
    };
    self->iface = iface;
    self->twin = twin;
    self->received_fds = (uct_fd_queue_t){0};
    TAILQ_INSERT_TAIL(&iface->conns, self, link);
}

static ucs_status_t self_dial(uct_iface_t *iface, const uct_device_t *device,
                              UCS_UNUSED const uct_address_t *remote,
                              UCS_UNUSED uct_proximity_t proximity, uct_conn_t **conn,
                              ucs_reason_t *why)
{
    self_conn_t *caller = calloc(1, sizeof(*caller));
    self_conn_t *callee = calloc(1, sizeof(*callee));

    if (caller == NULL || callee == NULL) {
        free(caller);
        free(callee);
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    init_conn(caller, (self_iface_t *)iface, device, callee);
    init_conn(callee, (self_iface_t *)iface, device, caller);
    callee->needs_accepting = true;
    note_news(callee->iface);
    *conn = &caller->conn;
    return UCS_OK;
}

static uct_route_t self_route(UCS_UNUSED const uct_device_t *device,
                              UCS_UNUSED const uct_address_t *remote, uct_proximity_t proximity,
                              char remote_text[UCT_ADDRESS_TEXT_MAX], UCS_UNUSED ucs_reason_t *why)
{
    remote_text[0] = '\0';
    return proximity == UCT_PEER_IS_SELF ? UCT_ROUTE_DIRECT : UCT_ROUTE_UNRELATED;
}

static ucs_status_t self_listen(UCS_UNUSED uct_iface_t *iface, uct_device_t *device)
{
    return ucs_reason_set(&device->reason, UCS_OK, "a worker can always reach itself");
}

static void self_init(uct_iface_t *base)
{
    self_iface_t *iface = (self_iface_t *)base;

    iface->poller = (ucs_poller_t){.poll = self_poll, .prepare_sleep = self_prepare_sleep};
    TAILQ_INIT(&iface->conns);
}

static void self_cleanup(uct_iface_t *base)
{
    self_iface_t *iface = (self_iface_t *)base;
    self_conn_t *next;

    /* Only ends that nobody has accepted are left. */
    for (self_conn_t *self = TAILQ_FIRST(&iface->conns); self != NULL; self = next) {
        next = TAILQ_NEXT(self, link);
        self_destroy(&self->conn);
    }
    ucs_poller_stop(base->host->loop, &iface->poller);
}

static ucs_status_t self_query(uct_device_list_t *list)
{
    uct_device_t *device = uct_device_add(list, &uct_self_transport, "memory");

    if (device == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    device->address.flags = UCT_ADDRESS_HOST_ONLY;
    device->address.megabits = 160000;
    snprintf(device->capabilities, sizeof(device->capabilities), "single_copy,direct_rma");
    return UCS_OK;
}

const uct_transport_t uct_self_transport = {
    .lane = UCS_LANE_SELF,
    .iface_size = sizeof(self_iface_t),
    .query = self_query,
    .init = self_init,
    .cleanup = self_cleanup,
    .listen = self_listen,
    .route = self_route,
    .dial = self_dial,
};
