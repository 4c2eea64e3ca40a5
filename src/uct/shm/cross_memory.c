/* Reading a peer's memory with one copy. We never write it: that could not be revoked. */
#include "internal.h"

#include <errno.h>
#include <unistd.h>

bool uct_shm_cross_memory_exists(void)
{
    char original = 1;
    char copy = 0;
    struct iovec to = {&copy, 1};
    struct iovec from = {&original, 1};

    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

/* As with a sequence lock: a copy counts only if nothing was revoked before it ended. */
bool uct_shm_is_revoked(uct_conn_t *conn, uint32_t stamp)
{
    atomic_thread_fence(memory_order_acquire);
    return atomic_load(&((uct_shm_conn_t *)conn)->out->revocations) != stamp;
}

ucs_status_t uct_shm_read_peer(uct_conn_t *conn, void *to, uint64_t from, size_t length,
                               uint32_t stamp, ucs_reason_t *why)
{
    uct_shm_conn_t *shm = (uct_shm_conn_t *)conn;
    uint64_t cookie = 0;
    struct iovec local[] = {{to, length}, {&cookie, sizeof(cookie)}};
    struct iovec remote[] = {
        {(void *)(uintptr_t)from, length},
        {(void *)(uintptr_t)atomic_load(&shm->out->cookie_address), sizeof(cookie)},
    };
    ssize_t copied = process_vm_readv(shm->peer_pid, local, 2, remote, 2, 0);

    if (copied < 0 && errno != EFAULT && errno != ENOMEM) {
        conn->can_read_peer = false;
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "cross-memory attach is refused: %m%s",
                              errno == EPERM ? " (see kernel.yama.ptrace_scope)" : "");
    }
    if (copied != (ssize_t)(length + sizeof(cookie)) || cookie != atomic_load(&shm->out->cookie)) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "the peer's buffer cannot be read");
    }

    if (uct_shm_is_revoked(conn, stamp)) {
        return ucs_reason_set(why, UCS_ERR_CANCELED, "the sender has taken its buffers back");
    }
    return UCS_OK;
}

void uct_shm_revoke(uct_conn_t *conn)
{
    atomic_store(&((uct_shm_conn_t *)conn)->in->revocations, ++conn->revocations);
    atomic_thread_fence(memory_order_seq_cst);
}
