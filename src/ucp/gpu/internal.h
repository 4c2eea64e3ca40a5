/* What the files of this folder share. */
#ifndef UCP_GPU_INTERNAL_H
#define UCP_GPU_INTERNAL_H

#include "chunks.h"
#include "copy.h"
#include "gpu.h"

#include <ucp/core/peer.h>
#include <ucp/core/request.h>

/* Questions that may be open, or whose copies may be running. */
#define UCP_GPU_PIECES_MAX  16
#define UCP_GPU_TICKETS_MAX 64

#define UCP_GPU_SLOTS_SIZE (UCP_GPU_PIECES_MAX * UCP_GPU_CHUNK_SIZE)

/* Buffers that one peer may have mapped. */
#define UCP_GPU_EXPORTS_MAX 1024

/* How often cached buffers are checked: a mapping or registration keeps freed memory in use. */
#define UCP_GPU_SWEEP_INTERVAL UCS_SEC

/* One of the peer's buffers, as one of our contexts sees it. */
typedef struct ucp_gpu_import {
    struct ucp_gpu_import_key {
        uint64_t id;
        uct_gpu_home_t *home;
    } key;
    uct_gpu_import_t *mapping; /* NULL if it was refused */
    uint64_t base;             /* at the peer */
    uint64_t size;
    unsigned references; /* the table's, and one for each borrower */
    UT_hash_handle hh;
} ucp_gpu_import_t;

/* A pull, at the side whose memory is written. */
typedef struct ucp_gpu_job {
    TAILQ_ENTRY(ucp_gpu_job) link;
    TAILQ_ENTRY(ucp_gpu_job) queue_link;
    struct ucp_gpu_job_list *queue; /* where it waits for its next step, or NULL */
    ucp_haul_order_t order;
    uct_gpu_home_t *home; /* of the memory that is written; NULL for the host's */
    size_t asked;
    size_t done;
    struct laneway_window *window; /* that only wants the source mapped, or NULL */
} ucp_gpu_job_t;

typedef TAILQ_HEAD(ucp_gpu_job_list, ucp_gpu_job) ucp_gpu_job_list_t;

/* One question, and the copy that it leads to. Both ends know it by its index. */
typedef struct ucp_gpu_step {
    TAILQ_ENTRY(ucp_gpu_step) link; /* while it is copying */
    bool is_asked;
    bool is_in_slot;
    ucp_gpu_job_t *job;     /* pulling: NULL once the job has gone */
    ucp_request_t *request; /* serving: whose buffer is read, or NULL */
    size_t offset;
    size_t length;
    uct_gpu_copy_t *copy;
    ucp_gpu_chunk_t *chunk;
    ucp_gpu_import_t *import;
    uint32_t stamp;
    struct {
        LIST_ENTRY(ucp_gpu_step) link;
        uct_gpu_home_t *home; /* NULL unless it copies from this process's own memory */
        const char *from;
    } own;
} ucp_gpu_step_t;

typedef TAILQ_HEAD(ucp_gpu_step_list, ucp_gpu_step) ucp_gpu_step_list_t;

/* Staging memory that both processes map: a slot for each piece. The puller makes it. */
typedef struct ucp_gpu_slots {
    char *bytes;
    bool was_offered;
    bool was_pinned;
} ucp_gpu_slots_t;

struct ucp_gpu_peer {
    ucp_peer_t *peer;
    TAILQ_ENTRY(ucp_gpu_peer) busy_link;
    bool is_busy;

    /* Pulling. */
    ucp_gpu_job_list_t jobs;
    ucp_gpu_job_list_t awaiting_ticket;
    ucp_gpu_job_list_t awaiting_piece;
    size_t job_bytes;
    ucp_gpu_step_t tickets[UCP_GPU_TICKETS_MAX];
    ucp_gpu_step_t pieces[UCP_GPU_PIECES_MAX];
    ucp_gpu_step_list_t ticket_copies; /* oldest first, as the next two */
    ucp_gpu_step_list_t piece_copies;
    ucp_gpu_slots_t own_slots;
    ucp_gpu_import_t *imports;
    const ucp_gpu_step_t *descriptor_asker; /* one at a time */
    bool has_turn; /* on a GPU that both use, the last copy from a mapping was ours */

    /* Serving. */
    ucp_gpu_step_t served[UCP_GPU_PIECES_MAX];
    ucp_gpu_step_list_t served_copies;
    STAILQ_HEAD(, ucp_gpu_chunk) lent_chunks; /* the channel's, until it has passed `position` */
    ucp_gpu_slots_t peer_slots;
    struct ucp_gpu_export *exports; /* oldest first */
    ucs_timer_t export_timer;

    unsigned lost_transfers; /* by the lane's device, in a row */

    struct {
        uint64_t bytes;
        ucs_reason_t refusal;
    } paths[UCP_GPU_PATH_COUNT];
};

static inline bool ucp_gpu_shares_host(const ucp_peer_t *peer)
{
    return peer->conn != NULL && peer->conn->ops->send_fd != NULL;
}

static inline bool ucp_gpu_allows_ipc(const ucp_peer_t *peer)
{
    return ucp_gpu_shares_host(peer) &&
           (peer->worker->context->settings.lanes & 1U << UCS_LANE_CUDA_IPC);
}

/** Whether the buffer that had this id is still at @a base. */
static inline bool ucp_gpu_buffer_lives(uint64_t id, uintptr_t base)
{
    uct_gpu_buffer_t buffer;

    return uct_gpu->identify((void *)base, &buffer) && buffer.id == id;
}

/* state.c */

/** What follows once the copy of @a step has ended. @a why is set if it failed. */
typedef void ucp_gpu_copied_t(ucp_gpu_peer_t *state, ucp_gpu_step_t *step, ucs_status_t status,
                              const ucs_reason_t *why);

/** Makes the peer's state on first need. Returns NULL when out of memory. */
ucp_gpu_peer_t *ucp_gpu_state(ucp_peer_t *peer);

/** The same for frame handlers: NULL has broken the peer. */
ucp_gpu_peer_t *ucp_gpu_state_for_frame(ucp_peer_t *peer);

/** Has the copy that @a step has started polled, as one of @a copies. */
void ucp_gpu_watch_copy(ucp_gpu_peer_t *state, ucp_gpu_step_list_t *copies, ucp_gpu_step_t *step);

/** Takes @a step off @a copies, unless it returns UCS_INPROGRESS. */
ucs_status_t ucp_gpu_end_copy(ucp_gpu_step_list_t *copies, ucp_gpu_step_t *step, bool wait,
                              ucs_reason_t *why);

void ucp_gpu_start_polling(ucp_worker_t *worker);

/* pull.c */

/** Has the region of @a source mapped for @a window, whose `answer` follows unless it is given up.
 */
bool ucp_gpu_ask_for_mapping(ucp_peer_t *peer, const ucp_source_t *source, uct_gpu_home_t *home,
                             struct laneway_window *window);
void ucp_gpu_give_up_mapping(ucp_gpu_peer_t *state, const struct laneway_window *window);

/** Puts @a job at the front of @a queue; NULL takes it off its own. */
void ucp_gpu_job_requeue(ucp_gpu_job_t *job, ucp_gpu_job_list_t *queue);

/** Where the job writes. Only in a turn. Returns NULL, having ended it, if its region has gone. */
char *ucp_gpu_job_sink(ucp_gpu_peer_t *state, ucp_gpu_job_t *job);

/** Counts bytes that have landed, and ends the job with its last. */
void ucp_gpu_job_landed(ucp_gpu_peer_t *state, ucp_gpu_job_t *job, ucp_gpu_path_t path,
                        size_t length);
void ucp_gpu_job_end(ucp_gpu_peer_t *state, ucp_gpu_job_t *job, ucs_status_t status);

/** Waits for the job's copies, and frees it without telling its owner. */
void ucp_gpu_job_discard(ucp_gpu_peer_t *state, ucp_gpu_job_t *job);

/** Starts the job over, in pieces. */
void ucp_gpu_job_restage(ucp_gpu_peer_t *state, ucp_gpu_job_t *job);

/** Frees what a pulling step holds once its copy, if any, is over. */
void ucp_gpu_step_clear(ucp_gpu_peer_t *state, ucp_gpu_step_t *step);

/** One of @a count steps that is neither asked nor copying, or NULL. */
ucp_gpu_step_t *ucp_gpu_free_step(ucp_gpu_step_t *steps, unsigned count);

/* pull_pieces.c and pull_tickets.c */

void ucp_gpu_ask_for_pieces(ucp_gpu_peer_t *state);
ucp_gpu_copied_t ucp_gpu_piece_copied;
void ucp_gpu_ask_for_tickets(ucp_gpu_peer_t *state);
ucp_gpu_copied_t ucp_gpu_ticket_copied;

/* own_copies.c */

/** Marks a ticket for this very process with the recalls that it is to outlast. */
void ucp_gpu_date_own_ticket(uct_gpu_ticket_t *ticket);

/** Starts the copy of @a step. UCS_ERR_CANCELED, with no reason, if its source was recalled. */
ucs_status_t ucp_gpu_start_own_copy(ucp_gpu_step_t *step, const uct_gpu_ticket_t *ticket,
                                    uct_gpu_home_t *home, char *to, const char *from,
                                    ucs_reason_t *why);

/** Once that copy has ended. */
void ucp_gpu_forget_own_copy(ucp_gpu_step_t *step);

/* serve.c */

/* What a question names. */
typedef struct ucp_gpu_source {
    char *bytes;
    size_t length;
    uct_gpu_home_t *home;   /* NULL for the host's memory */
    ucp_request_t *request; /* NULL for a region */
} ucp_gpu_source_t;

/** A region must have @a rights. Only in a turn. */
ucs_status_t ucp_gpu_find_source(ucp_peer_t *peer, const ucp_source_t *name, uint32_t rights,
                                 ucp_gpu_source_t *source);
ucp_gpu_copied_t ucp_gpu_served_copied;

/** Waits for the copies from @a request, or with NULL for all, and refuses their pieces. */
void ucp_gpu_stop_serving(ucp_gpu_peer_t *state, const ucp_request_t *request);
void ucp_gpu_reclaim_chunks(ucp_gpu_peer_t *state, uint64_t position);

/* slots.c */

/** Makes our slots and passes them to the peer, once. */
void ucp_gpu_offer_slots(ucp_gpu_peer_t *state);

/** The slot for step @a index, ready for copies in @a home unless that is NULL. */
char *ucp_gpu_slot(ucp_gpu_slots_t *slots, size_t index, uct_gpu_home_t *home);
void ucp_gpu_drop_slots(ucp_worker_t *worker, ucp_gpu_slots_t *slots);

/* exports.c */

void ucp_gpu_sweep_exports(ucs_timer_t *timer);
void ucp_gpu_drop_exports(ucp_gpu_peer_t *state);

/* imports.c */

ucp_gpu_import_t *ucp_gpu_find_import(ucp_gpu_peer_t *state, uint64_t id, uct_gpu_home_t *home);

/**
 * Remembers a refusal too, and reports it. Returns NULL if there is no room. A missing descriptor
 * is a refusal only if @a wants_descriptor is NULL; otherwise it sets that, and returns NULL.
 */
ucp_gpu_import_t *ucp_gpu_add_import(ucp_gpu_peer_t *state, const uct_gpu_ticket_t *ticket,
                                     uct_gpu_home_t *home, int fd, bool *wants_descriptor);

/** Where the buffer is, until it is given back. Returns NULL, having reported why, if it cannot. */
char *ucp_gpu_borrow(ucp_gpu_peer_t *state, ucp_gpu_import_t *import);
void ucp_gpu_give_back(ucp_worker_t *worker, ucp_gpu_import_t *import);
void ucp_gpu_drop_imports(ucp_gpu_peer_t *state);

/* retired.c: what cannot be closed without waiting for the program's kernels. */

void ucp_gpu_retire_import(ucp_worker_t *worker, uct_gpu_import_t *mapping);
void ucp_gpu_retire_slots(ucp_worker_t *worker, char *bytes);

/** Closes it all. Returns false, doing nothing, while a kernel may be waiting on a window. */
bool ucp_gpu_close_retired(void);
void ucp_gpu_count_window(int change);
bool ucp_gpu_has_windows(void);

/* rdma.c */

void ucp_gpu_sweep_registrations(ucs_timer_t *timer);
void ucp_gpu_drop_registrations(ucp_worker_t *worker);

/* paths.c */

/** Records why a buffer cannot take @a path, and warns once per worker that it takes @a instead. */
void ucp_gpu_note_refusal(ucp_gpu_peer_t *state, ucp_gpu_path_t path, ucp_gpu_path_t instead,
                          const char *reason);

/* window.c */

/** @a import is borrowed for the window, with the region at @a mapping; or both are NULL. */
void ucp_gpu_window_answer(struct laneway_window *window, ucp_gpu_import_t *import, char *mapping);

/* window_queue.c */

unsigned ucp_gpu_poll_windows(ucp_worker_t *worker);

/** Returns false if orders are likely soon. Otherwise a timer wakes the loop to look for them. */
bool ucp_gpu_windows_may_sleep(ucp_worker_t *worker);

#endif
