#include "buffers.h"

#include "free_list.h"

#include <stdalign.h>
#include <stdbool.h>
#include <sys/mman.h>

/* Buffers hold pointers, and LeakSanitizer looks for those only where it is told to. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define show_to_leak_checker(slab)   __lsan_register_root_region(slab, SLAB_SIZE)
#define hide_from_leak_checker(slab) __lsan_unregister_root_region(slab, SLAB_SIZE)
#else
#define show_to_leak_checker(slab)   ((void)(slab))
#define hide_from_leak_checker(slab) ((void)(slab))
#endif

/* Also a slab's alignment, so that a buffer's address gives its slab. */
#define SLAB_SIZE UCS_MIB

/* Enough for the windows of a few busy peers. After a larger burst, the rest is unmapped. */
#define IDLE_SLABS_MAX 24

/* A class keeps its only slab, though unused, if no more than this much of it was touched. */
#define KEPT_BYTES_MAX (64 * UCS_KIB)

typedef struct ucs_slab {
    LIST_ENTRY(ucs_slab) link;
    ucs_free_block_t *returned;
    size_t cut;  /* bytes handed out at least once; the pages past them are untouched */
    size_t used; /* buffers in use */
    alignas(UCS_CACHE_LINE) char bytes[];
} ucs_slab_t;

#define SLAB_CAPACITY (SLAB_SIZE - sizeof(ucs_slab_t))

static unsigned class_of(size_t footprint)
{
    return (unsigned)__builtin_ctzll(footprint - UCS_BUFFER_HEADROOM) - UCS_BUFFER_MIN_SHIFT;
}

static bool is_full(const ucs_slab_t *slab, size_t footprint)
{
    return slab->returned == NULL && slab->cut + footprint > SLAB_CAPACITY;
}

static ucs_slab_t *map_slab(void)
{
    char *start =
        mmap(NULL, 2 * SLAB_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t lead;

    if (start == MAP_FAILED) {
        return NULL;
    }
    lead = ucs_align_up((uintptr_t)start, SLAB_SIZE) - (uintptr_t)start;
    if (lead != 0) {
        munmap(start, lead);
    }
    munmap(start + lead + SLAB_SIZE, SLAB_SIZE - lead);
    show_to_leak_checker(start + lead);
    return (ucs_slab_t *)(start + lead);
}

static void unmap_slab(ucs_slab_t *slab)
{
    hide_from_leak_checker(slab);
    ucs_mark_used(slab, SLAB_SIZE);
    munmap(slab, SLAB_SIZE);
}

static UCS_NOINLINE ucs_slab_t *open_slab(ucs_buffers_t *buffers, unsigned index)
{
    ucs_slab_t *slab = LIST_FIRST(&buffers->idle);

    if (slab != NULL) {
        LIST_REMOVE(slab, link);
        buffers->idle_count--;
    } else if ((slab = map_slab()) == NULL) {
        return NULL;
    }
    *slab = (ucs_slab_t){0};
    ucs_mark_free(slab->bytes, SLAB_CAPACITY);
    LIST_INSERT_HEAD(&buffers->open[index], slab, link);
    return slab;
}

static UCS_NOINLINE void retire_slab(ucs_buffers_t *buffers, ucs_slab_t *slab)
{
    LIST_REMOVE(slab, link);
    if (buffers->idle_count == IDLE_SLABS_MAX) {
        unmap_slab(slab);
    } else {
        LIST_INSERT_HEAD(&buffers->idle, slab, link);
        buffers->idle_count++;
    }
}

/* One buffer at a time is the usual load, and it should not open and retire a slab each time. */
static bool is_worth_keeping(const ucs_buffers_t *buffers, const ucs_slab_t *slab, size_t footprint)
{
    return slab->cut <= KEPT_BYTES_MAX && LIST_FIRST(&buffers->open[class_of(footprint)]) == slab &&
           LIST_NEXT(slab, link) == NULL;
}

void *ucs_buffer_get(ucs_buffers_t *buffers, size_t size)
{
    size_t footprint = ucs_buffer_footprint(size);
    ucs_slab_t *slab = LIST_FIRST(&buffers->open[class_of(footprint)]);
    void *buffer;

    if (slab == NULL && (slab = open_slab(buffers, class_of(footprint))) == NULL) {
        return NULL;
    }
    if (slab->returned != NULL) {
        buffer = ucs_free_list_pop(&slab->returned, footprint);
    } else {
        buffer = slab->bytes + slab->cut;
        slab->cut += footprint;
        ucs_mark_used(buffer, footprint);
    }
    slab->used++;
    buffers->used_bytes += footprint;
    if (is_full(slab, footprint)) {
        LIST_REMOVE(slab, link);
    }
    return buffer;
}

void ucs_buffer_put(ucs_buffers_t *buffers, void *buffer, size_t size)
{
    ucs_slab_t *slab = (ucs_slab_t *)((uintptr_t)buffer & ~(SLAB_SIZE - 1));
    size_t footprint = ucs_buffer_footprint(size);

    if (is_full(slab, footprint)) {
        LIST_INSERT_HEAD(&buffers->open[class_of(footprint)], slab, link);
    }
    ucs_free_list_push(&slab->returned, buffer, footprint);
    buffers->used_bytes -= footprint;
    if (--slab->used == 0 && !is_worth_keeping(buffers, slab, footprint)) {
        retire_slab(buffers, slab);
    }
}

void ucs_buffers_cleanup(ucs_buffers_t *buffers)
{
    ucs_slab_t *slab;

    for (unsigned index = 0; index < UCS_BUFFER_CLASSES; index++) {
        while ((slab = LIST_FIRST(&buffers->open[index])) != NULL && slab->used == 0) {
            retire_slab(buffers, slab);
        }
    }
    while ((slab = LIST_FIRST(&buffers->idle)) != NULL) {
        LIST_REMOVE(slab, link);
        unmap_slab(slab);
    }
    buffers->idle_count = 0;
}
