/* Mapping a peer's region. One key is asked for at a time, so a descriptor needs no label. */
#include "rkey.h"

#include <ucp/core/peer.h>

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/shared_memory.h>
#include <ucs/sys/time.h>

#include <inttypes.h>

static void settle_first(ucp_peer_t *peer, ucp_rkey_state_t state)
{
    ucp_rkey_t *key = TAILQ_FIRST(&peer->attaching);

    TAILQ_REMOVE(&peer->attaching, key, attaching_link);
    peer->attach_asked = false;
    atomic_store_explicit(&key->state, state, memory_order_release);
    ucp_rkey_unref(key);
}

void ucp_rkey_stop_attaching(ucp_peer_t *peer)
{
    while (!TAILQ_EMPTY(&peer->attaching)) {
        settle_first(peer, UCP_RKEY_FRAMED);
    }
}

void ucp_rkey_advance_attaching(ucp_peer_t *peer)
{
    if (TAILQ_EMPTY(&peer->attaching) || peer->attach_asked || peer->conn == NULL) {
        return;
    }
    if (peer->conn->ops->take_fd == NULL) {
        ucp_rkey_stop_attaching(peer);
        return;
    }
    peer->attach_asked = true;
    ucp_peer_reply_id(peer, UCP_FRAME_ATTACH, TAILQ_FIRST(&peer->attaching)->window.id);
}

bool ucp_rkey_belongs_to(const ucp_rkey_t *key, const ucp_peer_t *peer)
{
    return key->worker == peer->worker && key->peer_id == peer->key.worker_id;
}

bool ucp_rkey_resolve(ucp_peer_t *peer, ucp_rkey_t *key)
{
    if (!ucp_rkey_belongs_to(key, peer)) {
        return true;
    }
    if (ucp_rkey_state(key) == UCP_RKEY_UNTRIED) {
        atomic_store(&key->state, UCP_RKEY_ATTACHING);
        ucp_rkey_ref(key);
        TAILQ_INSERT_TAIL(&peer->attaching, key, attaching_link);
        ucp_rkey_advance_attaching(peer);
    }
    return ucp_rkey_state(key) != UCP_RKEY_ATTACHING;
}

static void warn_of_frames(ucp_peer_t *peer, const char *cause)
{
    if (!atomic_exchange(&peer->worker->context->warned_of_private_memory, true)) {
        ucs_warn("peer %016" PRIx64 ": a region cannot be mapped, so RMA goes through the lane: %s",
                 peer->key.worker_id, cause);
    }
}

void ucp_rkey_handle_attach(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                            UCS_UNUSED const void *payload)
{
    const ucp_region_t *region = ucp_region_find(peer->worker, frame->named.id);
    uint64_t length = 0;
    ucs_reason_t why;

    if (region != NULL && region->shared_fd >= 0 && peer->conn->ops->send_fd != NULL) {
        if (peer->conn->ops->send_fd(peer->conn, region->shared_fd, &why) == UCS_OK) {
            length = region->window.length;
        } else {
            warn_of_frames(peer, why.text);
        }
    }
    ucp_peer_reply_id(peer, UCP_FRAME_ATTACH_REPLY, length);
}

static bool map_region(ucp_peer_t *peer, ucp_rkey_t *key, uint64_t length)
{
    ucs_reason_t why = {"its descriptor did not arrive (see ulimit -n)"};
    int fd = peer->conn->ops->take_fd(peer->conn);
    void *mapping = NULL;

    /*
     * A key that disagrees with its region is left to the target, which checks each access. With
     * an odd address, an atomic that looks aligned would not be so in the mapping.
     */
    if (length == key->window.length && key->window.address % sizeof(uint64_t) == 0 &&
        (fd < 0 || ucs_shared_memory_map(fd, length, &mapping, &why) != UCS_OK)) {
        warn_of_frames(peer, why.text);
    }
    ucs_fd_close(fd);
    key->mapping = mapping;
    return mapping != NULL;
}

void ucp_rkey_handle_attach_reply(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                  UCS_UNUSED const void *payload)
{
    uint64_t length = frame->named.id;

    if (!peer->attach_asked) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer offered a region that was not asked for");
        return;
    }
    settle_first(peer, length != 0 && map_region(peer, TAILQ_FIRST(&peer->attaching), length)
                           ? UCP_RKEY_MAPPED
                           : UCP_RKEY_FRAMED);
    ucp_peer_activate(peer);
}

/* The peer's service thread answers within milliseconds, unless its whole process is stopped. */
static void resolve_now(ucp_worker_t *worker, ucp_rkey_t *key)
{
    uint64_t deadline = ucs_time_now() + worker->context->settings.peer_timeout_ns;
    ucp_peer_t *peer = ucp_peer_find(worker, (ucp_peer_key_t){key->peer_id, false});

    if (peer == NULL) {
        return;
    }
    ucp_rkey_resolve(peer, key);
    ucp_peer_start(peer);
    while (ucp_rkey_state(key) == UCP_RKEY_ATTACHING && ucs_time_now() < deadline) {
        if (ucp_worker_turn(worker) == 0) {
            ucs_loop_sleep(&worker->loop, UCS_MSEC);
        }
    }
}

ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void **addr_p)
{
    ucp_rkey_state_t state = ucp_rkey_state(rkey);

    if (state == UCP_RKEY_UNTRIED || state == UCP_RKEY_ATTACHING) {
        if (!ucp_worker_enter(rkey->worker)) {
            return UCP_ERR_FORKED;
        }
        resolve_now(rkey->worker, rkey);
        ucp_worker_leave(rkey->worker);
    }

    if (ucp_rkey_state(rkey) != UCP_RKEY_MAPPED) {
        return UCS_ERR_UNREACHABLE;
    }
    if (ucp_window_check(&rkey->window, raddr, 1, 0) != UCS_OK) {
        return UCS_ERR_INVALID_ADDR;
    }
    *addr_p = ucp_rkey_local(rkey, raddr);
    return UCS_OK;
}
