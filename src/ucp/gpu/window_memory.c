/* The memory of windows: a mailbox that the host can poll, and a counter that kernels can add to.
 */
#include "window.h"

#include <sys/mman.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ucp_window_memory_t *spares;

static size_t mailbox_size(unsigned depth)
{
    return sizeof(laneway_gpu_mailbox_t) + depth * sizeof(laneway_gpu_order_t);
}

static ucp_window_memory_t *take_spare(const uct_gpu_home_t *home, unsigned depth)
{
    ucp_window_memory_t **link = &spares;
    ucp_window_memory_t *memory;

    pthread_mutex_lock(&lock);
    while ((memory = *link) != NULL && (memory->home != home || memory->depth != depth)) {
        link = &memory->next;
    }
    if (memory != NULL) {
        *link = memory->next;
    }
    pthread_mutex_unlock(&lock);
    return memory;
}

/* Makes whichever of the parts it lacks. */
static ucs_status_t complete(ucp_window_memory_t *memory, ucs_reason_t *why)
{
    size_t size = mailbox_size(memory->depth);
    ucs_status_t status;
    void *pages;

    if (memory->mailbox == NULL) {
        pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) {
            return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "cannot allocate its queue: %m");
        }
        status = uct_gpu->pin(memory->home, pages, size, &memory->mailbox_alias, why);
        if (status != UCS_OK) {
            munmap(pages, size);
            return status;
        }
        memory->mailbox = pages;
    }
    if (memory->for_kernels == NULL) {
        status = uct_gpu->allocate(memory->home, sizeof(*memory->for_kernels), false, &pages, why);
        if (status != UCS_OK) {
            return status;
        }
        memory->for_kernels = pages;
    }
    return UCS_OK;
}

ucs_status_t ucp_window_memory_get(uct_gpu_home_t *home, unsigned depth,
                                   ucp_window_memory_t **memory_p, ucs_reason_t *why)
{
    ucp_window_memory_t *memory = take_spare(home, depth);
    ucs_status_t status;

    if (memory == NULL) {
        memory = calloc(1, sizeof(*memory) + depth);
        if (memory == NULL) {
            return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
        }
        memory->home = home;
        memory->depth = depth;
    }
    status = complete(memory, why);
    if (status != UCS_OK) {
        ucp_window_memory_put(memory);
        return status;
    }
    memset(memory->mailbox, 0, mailbox_size(depth));
    memset(memory->unfinished, 0, depth);
    *memory_p = memory;
    return UCS_OK;
}

void ucp_window_memory_put(ucp_window_memory_t *memory)
{
    pthread_mutex_lock(&lock);
    memory->next = spares;
    spares = memory;
    pthread_mutex_unlock(&lock);
}
