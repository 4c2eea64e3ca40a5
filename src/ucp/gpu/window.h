/* The host's side of a window: see laneway_gpu.h. */
#ifndef UCP_GPU_WINDOW_H
#define UCP_GPU_WINDOW_H

#include "internal.h"

#include <ucp/core/ep.h>

#include <laneway_gpu.h>

/* What a window shares with its kernels. Freeing it would wait for all kernels, so it is reused. */
typedef struct ucp_window_memory {
    struct ucp_window_memory *next;
    uct_gpu_home_t *home;
    unsigned depth;
    laneway_gpu_window_t *for_kernels;
    laneway_gpu_mailbox_t *mailbox;
    void *mailbox_alias;
    uint8_t unfinished[]; /* for each slot: operations of its order that have yet to complete */
} ucp_window_memory_t;

struct laneway_window {
    TAILQ_ENTRY(laneway_window) link;
    ucp_worker_t *worker;
    ucp_ep_t *ep; /* NULL once the window has ended */
    ucp_rkey_t *key;
    ucp_window_memory_t *memory;
    ucs_status_t status;
    ucs_reason_t why;

    bool is_answered;
    ucp_gpu_import_t *import; /* NULL unless it is mapped */
    char *mapping;

    uint64_t taken;
    uint64_t finished;
    TAILQ_HEAD(, ucp_window_operation) operations;
};

/* window.c */

/** Tells the kernels, and keeps the first cause. */
void ucp_window_end(struct laneway_window *window, ucs_status_t status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/** Ends the window if one of its kernels has erred. */
void ucp_window_note_fault(struct laneway_window *window);

/* window_memory.c */

ucs_status_t ucp_window_memory_get(uct_gpu_home_t *home, unsigned depth,
                                   ucp_window_memory_t **memory, ucs_reason_t *why);
void ucp_window_memory_put(ucp_window_memory_t *memory);

/* window_queue.c */

/** Keeps those that wait from starting: a signal must not follow a put that has failed. */
void ucp_window_void_operations(struct laneway_window *window);

/** Calls off the operations that are under way. The window hears no more of them. */
void ucp_window_cancel_operations(struct laneway_window *window);

#endif
