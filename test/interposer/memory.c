#include "memory.h"

#include "calls.h"
#include "controls.h"
#include "gpu.h"
#include "objects.h"
#include "rules.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#undef ibv_reg_mr

typedef struct region {
    object_t object;
    struct ibv_pd *pd;
    char *address;
    uint64_t iova;
    size_t length;
    unsigned access;
} region_t;

static bool is_fork_safe; /* ibv_fork_init came in time */

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd;

    PASS_IF_NESTED(ibv_alloc_pd, context);
    pd = fault_strikes(CALL_ibv_alloc_pd) ? NULL : REAL(ibv_alloc_pd, context);
    if (pd != NULL) {
        object_add(OBJECT_PD, pd, context, sizeof(object_t));
    }
    return pd;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
    object_t *object;

    if (fault_strikes(CALL_ibv_dealloc_pd)) {
        return errno;
    }
    object = object_withdraw(pd);
    return object_end(object, REAL(ibv_dealloc_pd, pd));
}

static struct ibv_mr *add_region(struct ibv_mr *mr, void *addr, size_t length, uint64_t iova,
                                 unsigned access)
{
    region_t *region;

    if (mr == NULL) {
        return NULL;
    }
    lock();
    region = object_add(OBJECT_MR, mr, mr->pd->context, sizeof(*region));
    region->pd = mr->pd;
    region->address = addr;
    region->iova = iova;
    region->length = length;
    region->access = access;
    object_set_number(&region->object, mr->lkey);
    unlock();
    COUNT(registrations, 1);
    return mr;
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                       unsigned access)
{
    struct ibv_mr *mr = NULL;

    PASS_IF_NESTED(ibv_reg_mr_iova2, pd, addr, length, iova, access);
    if (fault_strikes(CALL_ibv_reg_mr)) {
        return NULL;
    }
    if (model.link == LINK_EFA && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    if (model.has_peermem) {
        mr = gpu_register(pd, (uintptr_t)addr, length, iova, access);
    }
    if (mr == NULL) {
        mr = REAL(ibv_reg_mr_iova2, pd, addr, length, iova, access);
    }
    return add_region(mr, addr, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

/* Soft-RoCE has no dmabuf. */
EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                        uint64_t iova, int fd, int access)
{
    if (fault_strikes(CALL_ibv_reg_dmabuf_mr)) {
        return NULL;
    }
    if (!model.has_dmabuf) {
        return REAL(ibv_reg_dmabuf_mr, pd, offset, length, iova, fd, access);
    }
    return add_region(gpu_register_dmabuf(pd, offset, length, iova, fd, access), NULL, length, iova,
                      access);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
    object_t *object;
    int error;

    PASS_IF_NESTED(ibv_dereg_mr, mr);
    if (fault_strikes(CALL_ibv_dereg_mr)) {
        return errno;
    }
    object = object_withdraw(mr);
    error = object_end(object, REAL(ibv_dereg_mr, mr));
    COUNT(deregistrations, error == 0);
    return error;
}

static const char *flaw_of(struct ibv_pd *pd, const struct ibv_sge *sge, unsigned access)
{
    const region_t *region = object_find_number(OBJECT_MR, pd->context->device, sge->lkey);

    if (region == NULL || region->pd != pd) {
        return "has a local key of no region in its PD";
    }
    if (sge->addr < region->iova || sge->length > region->length ||
        sge->addr - region->iova > region->length - sge->length) {
        return "lies outside its region";
    }
    if (access & ~region->access & IBV_ACCESS_LOCAL_WRITE) {
        return "lacks IBV_ACCESS_LOCAL_WRITE";
    }
    return (access & ~region->access) ? "lacks IBV_ACCESS_REMOTE_WRITE" : NULL;
}

bool memory_covers(struct ibv_pd *pd, const struct ibv_sge *sges, int count, unsigned access)
{
    for (const struct ibv_sge *sge = sges; sge < sges + count; sge++) {
        const char *flaw = sge->length == 0 ? NULL : flaw_of(pd, sge, access);

        if (flaw != NULL) {
            violation("an SGE of %u bytes at %#" PRIx64 " %s", sge->length, sge->addr, flaw);
            return false;
        }
    }
    return true;
}

bool memory_charge(struct ibv_context *context, size_t size, struct ibv_mr **charge)
{
    struct rlimit limit;
    struct ibv_pd *pd;
    void *pages;
    int error;

    *charge = NULL;
    if (model.name == NULL || size == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
        limit.rlim_cur == RLIM_INFINITY) {
        return true;
    }
    pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        return false;
    }
    pd = REAL(ibv_alloc_pd, context);
    if (pd != NULL) {
        *charge = REAL(ibv_reg_mr, pd, pages, size, IBV_ACCESS_LOCAL_WRITE);
    }
    if (*charge != NULL) {
        return true;
    }
    error = errno;
    if (pd != NULL) {
        REAL(ibv_dealloc_pd, pd);
    }
    munmap(pages, size);
    errno = error;
    return false;
}

void memory_refund(struct ibv_mr *charge)
{
    if (charge != NULL) {
        struct ibv_mr copy = *charge;
        int saved = errno;

        REAL(ibv_dereg_mr, charge);
        REAL(ibv_dealloc_pd, copy.pd);
        munmap(copy.addr, copy.length);
        errno = saved;
    }
}

EXPORT int ibv_fork_init(void)
{
    PASS_IF_NESTED(ibv_fork_init, );
    if (fault_strikes(CALL_ibv_fork_init)) {
        return errno;
    }
    if (!model.old_kernel) {
        return REAL(ibv_fork_init, );
    }
    is_fork_safe = is_fork_safe || report.registrations == 0;
    return is_fork_safe ? 0 : EINVAL;
}

EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
    PASS_IF_NESTED(ibv_is_fork_initialized, );
    controls_load();
    if (!model.old_kernel) {
        return REAL(ibv_is_fork_initialized, );
    }
    return is_fork_safe ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

/* Pages under MADV_DONTFORK are not mapped in the child. */
static void count_inherited(object_t *object, void *count)
{
    if (object->kind == OBJECT_MR) {
        char *address = ((region_t *)object)->address;
        unsigned char is_resident;

        if (mincore(address - (uintptr_t)address % getpagesize(), 1, &is_resident) == 0) {
            ++*(unsigned *)count;
        }
    }
}

void memory_check_child(void)
{
    unsigned count = 0;

    if (controls_are_loaded() && model.old_kernel && !is_fork_safe) {
        objects_visit(count_inherited, &count);
    }
    if (count > 0) {
        violation("a child inherits %u regions, on a kernel without copy-on-fork", count);
    }
}
