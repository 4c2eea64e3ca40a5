/*
 * GPU memory: what the rest of the layer calls.
 *
 * A short payload is copied through pinned memory and travels like any other. A long one is moved
 * by the lane's device if that can reach the GPU, and is otherwise *pulled* by the side whose
 * memory is written: with a ticket, by one copy from the peer's mapped buffer, or else in staged
 * pieces. Questions and answers are frames, so a pull goes on after a change of lane.
 */
#ifndef UCP_GPU_H
#define UCP_GPU_H

#include <ucp/rail/rails.h>

#include <uct/base/gpu_driver.h>

typedef struct ucp_gpu_peer ucp_gpu_peer_t;
typedef struct ucp_gpu_registration ucp_gpu_registration_t;

typedef enum ucp_gpu_path {
    UCP_GPU_IPC,
    UCP_GPU_SHARED_STAGING,
    UCP_GPU_DMABUF,
    UCP_GPU_PEERMEM,
    UCP_GPU_STAGING,
    UCP_GPU_PATH_COUNT
} ucp_gpu_path_t;

typedef struct ucp_worker_gpu {
    ucs_poller_t poller;
    TAILQ_HEAD(, ucp_gpu_peer) busy_peers; /* they have copies under way */
    TAILQ_HEAD(, laneway_window) windows;
    ucs_timer_t window_timer;
    uint64_t last_order_time;
    bool has_retired;
    TAILQ_HEAD(ucp_gpu_registration_list, ucp_gpu_registration) registrations; /* newest first */
    unsigned registration_count;
    ucs_timer_t registration_timer;
    unsigned warned_paths; /* a bit for each */
} ucp_worker_gpu_t;

/* state.c */

void ucp_gpu_worker_init(ucp_worker_t *worker);

/** After all peers have ended. */
void ucp_gpu_worker_cleanup(ucp_worker_t *worker);

/* These four are only for a peer that has a `gpu`. */

/** The pulls' part of a peer's advance. */
void ucp_gpu_advance(ucp_peer_t *peer);

/** Whether an acknowledgement is a reason to advance. */
bool ucp_gpu_awaits_ack(const ucp_peer_t *peer);

/** For a GPU_PULLED request that ends: no copy of ours touches its buffer from here on. */
void ucp_gpu_withdraw(ucp_request_t *request);

/** For a peer that ends, after its channel and before its requests. */
void ucp_gpu_close(ucp_peer_t *peer);

/* pull.c */

/**
 * Starts a pull, into the GPU's memory if there is a @a home. Returns false when out of memory.
 * `ended` gets UCS_ERR_CANCELED if the peer has taken its request back.
 */
bool ucp_gpu_pull(ucp_peer_t *peer, const ucp_haul_order_t *order, uct_gpu_home_t *home,
                  bool is_from_gpu);

/** Stops the pull of the peer's request @a id into a region, if there is one. */
void ucp_gpu_cancel_put(ucp_peer_t *peer, uint64_t id);

/* pull_pieces.c */

void ucp_gpu_piece_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
bool ucp_gpu_piece_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame);
size_t ucp_gpu_piece_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                           void **target);
void ucp_gpu_piece_end(ucp_peer_t *peer, const ucp_any_frame_t *frame);

/* pull_tickets.c */

void ucp_gpu_handle_ticket(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/* own_copies.c */

/** From here on, no worker of this process copies from that range on an earlier ticket. */
void ucp_gpu_recall(const void *start, size_t length);

/* serve.c */

void ucp_gpu_handle_piece_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_gpu_handle_slots(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/* exports.c and imports.c */

void ucp_gpu_handle_ticket_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_gpu_handle_forget(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);

/* rdma.c */

/**
 * Opens the GPU buffer of @a request to its lane, for @a uses, until *memory is released. Returns
 * false, having reported why, if it must be staged.
 */
bool ucp_gpu_open_buffer(const ucp_request_t *request, unsigned uses, uct_memory_t *memory);

/** The same for a region, and uncached. */
bool ucp_gpu_open_region(ucp_peer_t *peer, const ucp_region_t *region, uct_memory_t *memory);

/** Whether the lane's device may be tried on GPU memory, at either end. */
bool ucp_gpu_trusts_device(const ucp_peer_t *peer);

/** The device has moved @a length bytes. @a handle is that of our GPU buffer's memory, or NULL. */
void ucp_gpu_note_transfer(ucp_peer_t *peer, const void *handle, size_t length);

/** The lane has ended while its device was working on GPU memory. */
void ucp_gpu_note_lost_transfer(ucp_peer_t *peer);

/** Releases the memory that has this handle. */
void ucp_gpu_release_registration(void *handle);

/* paths.c */

/** Writes the lines of the report that concern GPU memory. */
void ucp_gpu_report(const ucp_peer_t *peer);

/* window.c */

/** Ends the windows of an endpoint that has failed or is closing. */
void ucp_gpu_end_windows(const ucp_ep_t *ep);

/** A refusal does not say whose put it was, so it ends every window with a queue on @a ep. */
void ucp_gpu_note_refused_put(const ucp_ep_t *ep, ucs_status_t status);
void ucp_gpu_close_windows(ucp_worker_t *worker);

#endif
