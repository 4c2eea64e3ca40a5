/* Device addresses: a range that the CPU cannot touch. The latest to be freed is reused first. */
#include "internal.h"

#include <stdlib.h>
#include <sys/mman.h>

#define SPACE     ((size_t)256 << 30)
#define ALIGNMENT ((size_t)2 << 20)

typedef struct hole {
    struct hole *next;
    CUdeviceptr base;
    size_t size;
} hole_t;

static CUdeviceptr start;
static CUdeviceptr unused;
static hole_t *holes;

size_t whole_pages(size_t size)
{
    return (size + PAGE - 1) / PAGE * PAGE;
}

CUdeviceptr take_addresses(size_t size)
{
    CUdeviceptr base;

    size = whole_pages(size);
    for (hole_t **link = &holes; *link != NULL; link = &(*link)->next) {
        hole_t *hole = *link;

        if (hole->size == size) {
            base = hole->base;
            *link = hole->next;
            free(hole);
            return base;
        }
    }
    if (start == 0) {
        void *space = mmap(NULL, SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        insist(space != MAP_FAILED, "no address space can be reserved");
        start = unused = (uintptr_t)space;
    }
    base = size % ALIGNMENT == 0 ? (unused + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : unused;
    unused = base + size;
    insist(unused <= start + SPACE, "the address space is used up");
    return base;
}

void return_addresses(CUdeviceptr base, size_t size)
{
    hole_t *hole = must_allocate(sizeof(*hole));

    *hole = (hole_t){holes, base, whole_pages(size)};
    holes = hole;
}

bool is_device_address(CUdeviceptr address)
{
    return start != 0 && address - start < SPACE;
}
