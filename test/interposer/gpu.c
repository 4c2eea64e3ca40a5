#include "gpu.h"

#include "../gpu/double/controls.h"
#include "calls.h"
#include "controls.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#define FROM_DOUBLE(name) ((__typeof__(name) *)find_in_double(#name))

static void *find_in_double(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);

    return driver != NULL ? dlsym(driver, name) : NULL;
}

/* The kernel keeps the pages, so a registration that outlives its buffer has the old bytes. */
struct ibv_mr *gpu_register(struct ibv_pd *pd, uintptr_t address, size_t length, uint64_t iova,
                            unsigned access)
{
    __typeof__(cuda_double_map_pages) *map_pages = FROM_DOUBLE(cuda_double_map_pages);
    size_t page = (size_t)getpagesize();
    size_t lead = address % page;
    size_t size = (lead + length + page - 1) / page * page;
    char *pages = map_pages != NULL ? map_pages(address - lead, size) : NULL;
    struct ibv_mr *mr;

    if (pages == NULL) {
        errno = EFAULT;
        return NULL;
    }
    mr = REAL(ibv_reg_mr_iova2, pd, pages + lead, length, iova, model.gpu_unreachable ? 0 : access);
    munmap(pages, size);
    return mr;
}

struct ibv_mr *gpu_register_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                   int fd, unsigned access)
{
    __typeof__(cuda_double_read_dmabuf) *read_dmabuf = FROM_DOUBLE(cuda_double_read_dmabuf);
    uintptr_t address;
    size_t size;

    if (read_dmabuf == NULL || !read_dmabuf(fd, &address, &size)) {
        errno = EBADF;
        return NULL;
    }
    if (offset > size || length > size - offset || (iova - offset) % getpagesize() != 0) {
        errno = EINVAL;
        return NULL;
    }
    return gpu_register(pd, address + offset, length, iova, access);
}
