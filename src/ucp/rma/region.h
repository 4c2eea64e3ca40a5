/* Memory that peers may access: what ucp_mem_map() returns. */
#ifndef UCP_REGION_H
#define UCP_REGION_H

#include <ucp/core/worker.h>

#include <ucs/datastruct/hash.h>

#define UCP_RIGHT_READ  UCP_MEM_MAP_PROT_REMOTE_READ
#define UCP_RIGHT_WRITE UCP_MEM_MAP_PROT_REMOTE_WRITE
#define UCP_RIGHTS_ALL  (UCP_RIGHT_READ | UCP_RIGHT_WRITE)

/* What a region and its keys have in common. */
typedef struct ucp_window {
    uint64_t id; /* random, so that a stale or guessed key finds nothing */
    uint64_t address;
    uint64_t length;
    uint32_t rights;
} ucp_window_t;

struct ucp_mem {
    ucp_window_t window;
    bool allocated;
    ucs_memory_type_t type;
    uct_gpu_home_t *home; /* NULL for host memory */
    int shared_fd;        /* for a peer on this host to map, or -1 */
    pthread_mutex_t exposures_lock;
    struct ucp_exposure *exposures; /* one for each device that it is open to */
    UT_hash_handle hh;
};

/** Checks an access by the user or a peer. */
static inline ucs_status_t ucp_window_check(const ucp_window_t *window, uint64_t address,
                                            uint64_t length, uint32_t rights)
{
    if (ucs_unlikely(address < window->address || length > window->length ||
                     address - window->address > window->length - length)) {
        return UCS_ERR_INVALID_ADDR;
    }
    return ucs_likely((window->rights & rights) == rights) ? UCS_OK : UCS_ERR_REJECTED;
}

void ucp_regions_init(ucp_context_t *context);
void ucp_regions_cleanup(ucp_context_t *context);

/** For frame handlers. The region, if any, cannot be unmapped before the end of this turn. */
ucp_region_t *ucp_region_find(ucp_worker_t *worker, uint64_t id);
void ucp_regions_unlock(ucp_worker_t *worker);

/**
 * Opens a found region to the device of @a conn, until it is unmapped. It owns @a memory. GPU
 * memory needs the @a peer whose active lane that is, and reports its own failure.
 */
ucs_status_t ucp_region_expose(ucp_region_t *region, ucp_peer_t *peer, uct_conn_t *conn,
                               uct_memory_t *memory, ucs_reason_t *why);

#endif
