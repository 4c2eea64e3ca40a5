/*
 * Payloads that the lane's device moves between two users' buffers.
 *
 * A device cannot be called off without ending the connection. So a request that ends early waits
 * on its peer's `draining` roster until the device has let go of its buffer.
 */
#ifndef UCP_DIRECT_H
#define UCP_DIRECT_H

#include <ucp/core/types.h>

#include <uct/api/conn.h>

/* Transfers under way to one peer. It bounds the pinned memory, and the wait of a forced close. */
#define UCP_DIRECT_TRANSFERS_MAX 64

typedef struct ucp_peer_direct {
    unsigned count;
    bool has_keys;               /* one end has granted the other a key, which can go stale */
    bool lane_has_failed;        /* by an error, and not by a move or by silence */
    ucp_request_list_t draining; /* closes wait in it too, behind their requests */
} ucp_peer_direct_t;

/** Hands the buffer of @a request to the lane. Returns false if it must go as frames. */
bool ucp_direct_start(ucp_request_t *request, uct_transfer_t transfer);

/** For a request that the device no longer has. Returns whether it was DIRECT. */
bool ucp_direct_let_go(ucp_request_t *request);

/** For ucp_request_complete(): keeps a request that the lane is still working on. */
void ucp_direct_drain(ucp_request_t *request, ucs_status_t status);

/**
 * Completes @a close once no ended request has its buffer with the device: programs take a close to
 * mean that every buffer is theirs again. If @a aborted is not 0, the peer is told then that this
 * endpoint was closed by force. Told sooner, it might unmap what the device is still writing.
 */
void ucp_direct_finish_close(ucp_peer_t *peer, ucp_request_t *close, ucs_status_t status,
                             uint32_t aborted);

/** For a peer whose lane has closed: has the transfers that were under way go as frames. */
void ucp_direct_take_back(ucp_peer_t *peer);

/** The lane's event. */
void ucp_direct_transferred(uct_conn_t *conn, void *tag, bool is_void);

/** Warns, once per worker, that memory could not be opened to the device. */
void ucp_direct_warn_of_copying(ucp_worker_t *worker, const uct_conn_t *conn,
                                const ucs_reason_t *why);

#endif
