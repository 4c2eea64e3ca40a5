/* A connection's socket and segment: set-up, descriptors, doorbells and the end. */
#include "internal.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/host.h>
#include <ucs/sys/numa.h>
#include <ucs/sys/shared_memory.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGES_PER_TAKE 64

#define DOORBELL_RETRY_DELAY (10 * UCS_MSEC)

/*
 * A peer that sleeps between messages asks for the doorbell just as the next is written, and would
 * often wait for its second look. So writes are fenced until it has stayed awake for this many.
 */
#define FENCES_IN_VAIN_MAX 64

/* Every message on the socket is one byte, with or without a descriptor. */
typedef struct socket_message {
    struct msghdr header;
    struct iovec iov;
    char byte;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} socket_message_t;

static void init_message(socket_message_t *message)
{
    *message = (socket_message_t){
        .header = {.msg_iov = &message->iov,
                   .msg_iovlen = 1,
                   .msg_control = message->control,
                   /* Without the padding, which would leave room for a second descriptor. */
                   .msg_controllen = CMSG_LEN(sizeof(int))},
        .iov = {&message->byte, 1},
    };
}

static ucs_status_t shm_send_fd(uct_conn_t *conn, int fd, ucs_reason_t *why)
{
    socket_message_t message;
    struct cmsghdr *control;

    init_message(&message);
    control = CMSG_FIRSTHDR(&message.header);
    control->cmsg_len = CMSG_LEN(sizeof(int));
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(control), &fd, sizeof(fd));

    if (sendmsg(((uct_shm_conn_t *)conn)->socket.fd, &message.header, MSG_NOSIGNAL) != 1) {
        /* The kernel limits a user's descriptors in flight, and the peers are taking theirs. */
        return errno == ETOOMANYREFS
                   ? ucs_reason_set(why, UCS_ERR_BUSY,
                                    "too many descriptors are in flight (see ulimit -n)")
                   : ucs_reason_set(why, UCS_ERR_IO_ERROR, "cannot pass a descriptor: %m");
    }
    return UCS_OK;
}

void uct_shm_ring_doorbell(uct_shm_conn_t *shm, uint32_t event)
{
    uint32_t events;

    atomic_thread_fence(memory_order_seq_cst);
    if (!(atomic_load(&shm->out->wake_for) & event)) {
        if (++shm->fences_in_vain >= FENCES_IN_VAIN_MAX) {
            atomic_fetch_and(&shm->out->wake_for, ~(uint32_t)UCT_SHM_WAKE_RECENT);
        }
        return;
    }
    shm->fences_in_vain = 0;
    events = atomic_exchange(&shm->out->wake_for, UCT_SHM_WAKE_RECENT);

    /* If it did not ring, the next write tries again; and so does a timer, as none may come. */
    if (send(shm->socket.fd, "", 1, MSG_NOSIGNAL) != 1) {
        atomic_fetch_or(&shm->out->wake_for, events);
        ucs_timer_start(shm->iface->iface.host->loop, &shm->doorbell_timer, DOORBELL_RETRY_DELAY);
    }
}

static void ring_again(ucs_timer_t *timer)
{
    uct_shm_ring_doorbell(ucs_container_of(timer, uct_shm_conn_t, doorbell_timer),
                          UCT_SHM_WAKE_FOR_DATA | UCT_SHM_WAKE_FOR_ROOM);
}

/* Returns the descriptor that came with the message, or -1. */
static int receive_with_fd(int socket_fd, ssize_t *length, bool *was_lost)
{
    const struct cmsghdr *control;
    socket_message_t message;
    int fd = -1;

    init_message(&message);
    *length = recvmsg(socket_fd, &message.header, MSG_CMSG_CLOEXEC);
    *was_lost = message.header.msg_flags & MSG_CTRUNC;
    control = *length >= 0 ? CMSG_FIRSTHDR(&message.header) : NULL;
    if (control != NULL && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS &&
        control->cmsg_len == CMSG_LEN(sizeof(int))) {
        memcpy(&fd, CMSG_DATA(control), sizeof(fd));
    }
    return fd;
}

/* Returns UCS_OK for a message, UCS_ERR_NO_MESSAGE for none, else the connection has ended. */
static ucs_status_t receive_message(uct_shm_conn_t *shm)
{
    ssize_t length;
    bool was_lost;
    int fd = ucs_fd_own(receive_with_fd(shm->socket.fd, &length, &was_lost));

    if (length < 0) {
        return errno == EAGAIN || errno == EINTR ? UCS_ERR_NO_MESSAGE : UCS_ERR_CONNECTION_RESET;
    }
    if (fd >= 0 || was_lost) {
        uct_fd_queue_add(&shm->received_fds, fd);
    }
    return length == 0 ? UCS_ERR_CONNECTION_RESET : UCS_OK;
}

static int shm_take_fd(uct_conn_t *conn)
{
    uct_shm_conn_t *shm = (uct_shm_conn_t *)conn;

    /* Doorbells may be swallowed on the way, so polling has to make up for them. */
    for (int i = 0; i < MESSAGES_PER_TAKE && shm->received_fds.count == 0; i++) {
        if (receive_message(shm) != UCS_OK) {
            break;
        }
    }
    if (shm->in != NULL) {
        uct_shm_start_polling(shm);
    }
    return uct_fd_queue_take(&shm->received_fds);
}

static ucs_status_t map_segment(uct_shm_conn_t *shm, int fd, bool is_dialer, ucs_reason_t *why)
{
    void *address = NULL;
    ucs_status_t status;
    uint64_t cookie;

    status = ucs_random_bytes(&cookie, sizeof(cookie), why);
    if (status == UCS_OK) {
        status = ucs_shared_memory_map(fd, sizeof(*shm->segment), &address, why);
    }
    if (status != UCS_OK) {
        return status;
    }

    shm->segment = address;
    shm->in = is_dialer ? &shm->segment->to_dialer : &shm->segment->to_listener;
    shm->out = is_dialer ? &shm->segment->to_listener : &shm->segment->to_dialer;
    madvise(address, sizeof(*shm->segment), MADV_DONTFORK);
    ucs_numa_prefer(shm->in, sizeof(*shm->in), shm->iface->iface.host->numa_node);
    atomic_store(&shm->in->skips_gaps, 1);
    atomic_store(&shm->in->cookie, cookie);
    atomic_store(&shm->in->cookie_address, (uintptr_t)&shm->in->cookie);
    uct_shm_start_polling(shm);
    return UCS_OK;
}

ucs_status_t uct_shm_conn_offer_segment(uct_shm_conn_t *shm, ucs_reason_t *why)
{
    ucs_status_t status;
    int fd;

    status = ucs_shared_memory_create("laneway-lane", sizeof(*shm->segment), &fd, why);
    if (status != UCS_OK) {
        return status;
    }
    status = map_segment(shm, fd, true, why);
    if (status == UCS_OK) {
        status = shm_send_fd(&shm->conn, fd, why);
    }
    ucs_fd_close(fd);
    return status;
}

/* The dialer's first message is its segment. */
static void accept_segment(uct_shm_conn_t *shm)
{
    ucs_reason_t why = {"no shared memory came with the first message (see ulimit -n)"};
    int fd = uct_fd_queue_take(&shm->received_fds);

    if (fd < 0 || map_segment(shm, fd, false, &why) != UCS_OK) {
        uct_conn_fail(&shm->conn, UCS_ERR_SHMEM_SEGMENT, &why);
    }
    ucs_fd_close(fd);
}

static void drain_and_fail(uct_shm_conn_t *shm)
{
    static const ucs_reason_t why = {UCT_PEER_CLOSED};

    if (shm->in != NULL) {
        uct_shm_read_rest(shm);
    }
    uct_conn_fail(&shm->conn, UCS_ERR_CONNECTION_RESET, &why);
}

static void socket_ready(ucs_watch_t *watch, UCS_UNUSED uint32_t events)
{
    uct_shm_conn_t *shm = ucs_container_of(watch, uct_shm_conn_t, socket);
    ucs_status_t status = receive_message(shm);

    uct_conn_pin(&shm->conn);
    if (status == UCS_ERR_CONNECTION_RESET) {
        drain_and_fail(shm);
    } else if (shm->in != NULL) {
        uct_shm_start_polling(shm);
    } else if (status == UCS_OK) {
        accept_segment(shm);
    }
    uct_conn_unpin(&shm->conn);
}

static void shm_destroy(uct_conn_t *conn)
{
    uct_shm_conn_t *shm = (uct_shm_conn_t *)conn;

    uct_shm_stop_polling(shm);
    ucs_timer_stop(shm->iface->iface.host->loop, &shm->doorbell_timer);
    shm->iface->conn_count--;
    if (shm->segment != NULL) {
        uct_shm_revoke(conn);
        munmap(shm->segment, sizeof(*shm->segment));
    }
    ucs_loop_unwatch(shm->iface->iface.host->loop, &shm->socket);
    ucs_fd_close(shm->socket.fd);
    uct_fd_queue_clear(&shm->received_fds);
    free(shm);
}

static const uct_conn_ops_t shm_conn_ops = {
    .write = uct_shm_write,
    .destroy = shm_destroy,
    .commit = uct_shm_commit,
    .read_peer = uct_shm_read_peer,
    .revoke = uct_shm_revoke,
    .send_fd = shm_send_fd,
    .take_fd = shm_take_fd,
    .is_revoked = uct_shm_is_revoked,
};

/* Returns 0 if the peer is outside our PID namespace. */
static pid_t peer_process(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 ? peer.pid : 0;
}

uct_shm_conn_t *uct_shm_conn_create(uct_shm_iface_t *iface, const uct_device_t *device, int fd,
                                    ucs_reason_t *why)
{
    uct_host_t *host = iface->iface.host;
    uct_shm_conn_t *shm = malloc(sizeof(*shm));

    if (shm == NULL) {
        ucs_reason_format(why, "out of memory");
        goto err_close;
    }
    *shm = (uct_shm_conn_t){
        .conn = {.ops = &shm_conn_ops,
                 .caps = {.inline_size = UCT_SHM_INLINE_MAX, .eager_limit = 64 * UCS_KIB},
                 .reached = true,
                 .device = device},
        .iface = iface,
        .socket = {.fd = fd, .ready = socket_ready},
        .doorbell_timer.expired = ring_again,
        .peer_pid = peer_process(fd),
    };
    shm->conn.is_in_process = shm->peer_pid == getpid();
    shm->conn.can_read_peer = shm->peer_pid != 0 && host->settings->shm_cma != UCS_CONFIG_OFF;

    if (ucs_loop_watch(host->loop, &shm->socket, EPOLLIN, why) != UCS_OK) {
        goto err_close;
    }
    iface->conn_count++;
    ucs_poller_start(host->loop, &iface->poller);
    return shm;

err_close:
    free(shm);
    ucs_fd_close(fd);
    return NULL;
}
