/*
 * What the library needs of a GPU. The CUDA module fills in the table.
 *
 * Any thread may call any of it, with any context current or none. Only the calls that say so wait
 * for the program's kernels.
 */
#ifndef UCT_GPU_H
#define UCT_GPU_H

#include <ucs/debug/reason.h>

#include <stdbool.h>
#include <stdint.h>

/* Where copies run: one context of the driver. It lasts as long as the process. */
typedef struct uct_gpu_home uct_gpu_home_t;

typedef struct uct_gpu_copy uct_gpu_copy_t;
typedef struct uct_gpu_import uct_gpu_import_t;

/* The values appear in tickets: append only. */
typedef enum uct_gpu_kind {
    UCT_GPU_PLAIN, /* cudaMalloc */
    UCT_GPU_POOL,
    UCT_GPU_VMM,
    UCT_GPU_MANAGED
} uct_gpu_kind_t;

/* One allocation; for VMM, one mapping. */
typedef struct uct_gpu_buffer {
    uct_gpu_home_t *home;
    uct_gpu_kind_t kind;
    uint64_t id; /* never repeats in a process, although addresses do */
    uintptr_t base;
    size_t size;
} uct_gpu_buffer_t;

/* Which GPU, in which process. */
typedef struct uct_gpu_place {
    uint64_t process; /* random, because process ids repeat across namespaces */
    uint8_t device[16];
} uct_gpu_place_t;

/* What another process on this host needs to map a buffer. A peer's is untrusted. */
typedef struct uct_gpu_ticket {
    uint64_t process;
    uint64_t id;
    uint64_t base;
    uint64_t size;
    uint64_t kind;
    uint64_t pool; /* its exporter's name for the buffer's pool, if it has one */
    uint8_t handle[64];
} uct_gpu_ticket_t;

/* Each has its own stream, so that a copy waits only for those that go the same way. */
typedef enum uct_gpu_way {
    UCT_GPU_TO_HOST,
    UCT_GPU_FROM_HOST,
    UCT_GPU_WITHIN,
    UCT_GPU_WAY_COUNT
} uct_gpu_way_t;

typedef struct uct_gpu_ops {
    /** Loads the driver, without initialising it. It must succeed before any other call. */
    ucs_status_t (*open)(ucs_reason_t *why);

    /* Memory. */

    /** Returns false for memory that the CPU can use as its own, pinned memory included. */
    bool (*identify)(const void *address, uct_gpu_buffer_t *buffer);
    /** The same for the user's own calls, which may follow a copy that has yet to land. */
    bool (*adopt)(const void *address, uct_gpu_buffer_t *buffer);
    bool (*is_pinned)(const void *address, size_t length);
    /** The caller's context, or else the first GPU's. Initialises the driver. */
    ucs_status_t (*current_home)(uct_gpu_home_t **home, ucs_reason_t *why);
    const uct_gpu_place_t *(*place)(const uct_gpu_home_t *home);
    ucs_status_t (*allocate)(uct_gpu_home_t *home, size_t size, bool managed, void **address,
                             ucs_reason_t *why);
    /** Waits for kernels. */
    void (*release)(void *address);
    /** Readies host memory for copies. *alias is its address in kernels. */
    ucs_status_t (*pin)(uct_gpu_home_t *home, void *address, size_t size, void **alias,
                        ucs_reason_t *why);
    /** Waits for kernels. */
    void (*unpin)(void *address);

    /* Copies. */

    ucs_status_t (*start_copy)(uct_gpu_home_t *home, uct_gpu_way_t way, void *to, const void *from,
                               size_t length, uct_gpu_copy_t **copy, ucs_reason_t *why);
    /** Frees @a copy, unless it returns UCS_INPROGRESS. */
    ucs_status_t (*end_copy)(uct_gpu_copy_t *copy, bool wait, ucs_reason_t *why);
    /** Writes an aligned word of 4 or 8 bytes in one store, and waits for it. */
    ucs_status_t (*store)(uct_gpu_home_t *home, void *to, const void *from, size_t size,
                          ucs_reason_t *why);
    /** Waits for every copy that has been started. */
    void (*settle)(uct_gpu_home_t *home);

    /* Between processes. */

    /** If @a fd is not NULL, it gets the descriptor that the ticket needs, for ucs_fd_close(). */
    ucs_status_t (*issue_ticket)(const uct_gpu_buffer_t *buffer, uct_gpu_ticket_t *ticket, int *fd,
                                 ucs_reason_t *why);
    bool (*needs_descriptor)(const uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket);
    /**
     * Leaves @a fd open. UCS_ERR_BUSY while a freed buffer at the same address is mapped, and
     * UCS_ERR_NO_ELEM if it needs a descriptor and has none. A failure that has left something
     * mapped sets *import too, which is then good only for closing.
     */
    ucs_status_t (*import)(uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket, int fd,
                           uct_gpu_import_t **import, ucs_reason_t *why);
    /** The ticket's `size` bytes are at *base until the matching `give_back`. One thread at once.
     */
    ucs_status_t (*borrow)(uct_gpu_import_t *import, char **base, ucs_reason_t *why);
    void (*give_back)(uct_gpu_import_t *import);
    /** Waits for kernels. */
    void (*close_import)(uct_gpu_import_t *import);

    /* For RDMA. */

    /** A descriptor for whole pages, for ucs_fd_close(). */
    ucs_status_t (*export_dmabuf)(uct_gpu_home_t *home, uintptr_t address, size_t length, int *fd,
                                  ucs_reason_t *why);
    /** Makes what a NIC has written visible to kernels that are already running. */
    void (*flush_writes)(uct_gpu_home_t *home);
} uct_gpu_ops_t;

#endif
