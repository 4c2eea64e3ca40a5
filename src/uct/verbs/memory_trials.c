/* What memory an adapter can register, how much of it, and whether that is safe across fork(). */
#include "pins.h"
#include "survey.h"

#include <ucs/debug/log.h>

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Below this limit, queues must be small. */
#define ROOMY_MEMLOCK (4 * UCS_MIB)

/* A trial that passes the limit really pins that much, so a larger limit is believed. */
#define TRIED_MEMLOCK_MAX (64 * UCS_MIB)

#define IDLE_BYTES_MAX (1024 * UCS_MIB)

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Returns 0 or an errno. The pages are fresh, so that no protection from fork() touches others. */
static int try_registration(struct ibv_pd *pd, size_t length, unsigned access)
{
    void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr *mr;
    int error = 0;

    if (pages == MAP_FAILED) {
        return errno;
    }
    mr = ibv_reg_mr(pd, pages, length, access);
    if (mr != NULL) {
        ibv_dereg_mr(mr);
    } else {
        error = errno != 0 ? errno : EIO;
    }
    munmap(pages, length);
    return error;
}

void uct_verbs_check_fork(uct_verbs_process_t *process)
{
    if (!process->is_fork_checked) {
        process->is_fork_checked = true;
        process->copies_on_fork = ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
        process->fork_init_error = process->copies_on_fork ? 0 : ibv_fork_init();
    }
}

static void measure_memlock(uct_verbs_process_t *process, struct ibv_pd *pd)
{
    ucs_reason_t *evidence = &process->memlock_evidence;
    struct rlimit limit;
    size_t kib;
    int error;

    process->memlock = SIZE_MAX;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
        ucs_reason_format(evidence, "ulimit -l sets no limit");
        return;
    }
    kib = limit.rlim_cur / UCS_KIB;
    if (limit.rlim_cur > TRIED_MEMLOCK_MAX) {
        process->memlock = limit.rlim_cur;
        ucs_reason_format(evidence, "ulimit -l is %zu KiB; too large to try", kib);
        return;
    }
    /* CAP_IPC_LOCK lifts the limit, but only in the first user namespace: a trial tells. */
    error = try_registration(pd, limit.rlim_cur + page_size(), 0);
    if (error == 0) {
        ucs_reason_format(evidence, "ulimit -l is %zu KiB, but a larger registration worked", kib);
        return;
    }
    process->memlock = limit.rlim_cur;
    ucs_reason_format(evidence, "ulimit -l is %zu KiB, and a larger registration failed: %s", kib,
                      strerror(error));
}

static void check_memlock(uct_verbs_survey_t *survey)
{
    uct_verbs_process_t *process = survey->process;

    if (!process->is_memlock_checked) {
        process->is_memlock_checked = true;
        measure_memlock(process, survey->adapter->pd);
        if (process->memlock >= page_size() && process->memlock < ROOMY_MEMLOCK) {
            ucs_warn("locked memory is limited to %zu KiB, so RDMA runs with small queues and "
                     "packets; raise the limit with ulimit -l",
                     process->memlock / UCS_KIB);
        }
    }
    survey->adapter->is_tight = process->memlock < ROOMY_MEMLOCK;
    if (process->memlock == SIZE_MAX) {
        uct_verbs_note(&survey->facts, "memlock", "unlimited", "%s",
                       process->memlock_evidence.text);
    } else {
        uct_verbs_note_number(&survey->facts, "memlock", process->memlock, "%s",
                              process->memlock_evidence.text);
    }
}

static void try_atomics(uct_verbs_survey_t *survey)
{
    enum ibv_atomic_cap level = survey->adapter->attr.atomic_cap;
    int error;

    if (level == IBV_ATOMIC_NONE) {
        uct_verbs_note(&survey->facts, "atomics", "no", "not advertised");
        return;
    }
    error = try_registration(survey->adapter->pd, page_size(),
                             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    if (error != 0) {
        uct_verbs_note_refusal(survey, "atomics", "ibv_reg_mr", error);
        return;
    }
    uct_verbs_note(&survey->facts, "atomics", "yes",
                   "advertised as atomic %s; a page was registered for them",
                   level == IBV_ATOMIC_GLOB ? "with the CPU too" : "within this adapter");
}

static void try_on_demand_paging(uct_verbs_survey_t *survey)
{
    struct ibv_device_attr_ex attr = {0};
    int error;

    if (ibv_query_device_ex(survey->adapter->context, NULL, &attr) != 0 ||
        !(attr.odp_caps.general_caps & IBV_ODP_SUPPORT)) {
        uct_verbs_note(&survey->facts, "odp", "no", "not advertised");
        return;
    }
    error = try_registration(survey->adapter->pd, page_size(),
                             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
    if (error != 0) {
        uct_verbs_note_refusal(survey, "odp", "ibv_reg_mr", error);
        return;
    }
    uct_verbs_note(&survey->facts, "odp", "yes", "advertised%s; a page was registered on demand",
                   attr.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT ? ", also implicit" : "");
}

/* No attribute tells. Only a driver that has dmabuf gets as far as looking at the descriptor. */
static void try_dmabuf(uct_verbs_survey_t *survey)
{
    struct ibv_mr *mr =
        ibv_reg_dmabuf_mr(survey->adapter->pd, 0, page_size(), 0, -1, IBV_ACCESS_LOCAL_WRITE);

    if (mr != NULL) {
        ibv_dereg_mr(mr);
        uct_verbs_note(&survey->facts, "dmabuf", "no", "the driver ignores the descriptor");
        return;
    }
    uct_verbs_note(&survey->facts, "dmabuf", errno == EBADF ? "yes" : "no",
                   "a trial with descriptor -1 was answered: %m");
}

static void note_fork_safety(uct_verbs_survey_t *survey)
{
    const uct_verbs_process_t *process = survey->process;

    if (process->copies_on_fork) {
        uct_verbs_note(&survey->facts, "fork", "safe", "the kernel copies pinned pages on fork");
    } else if (process->fork_init_error == 0) {
        uct_verbs_note(&survey->facts, "fork", "protected",
                       "the kernel does not copy pinned pages on fork, so ibv_fork_init keeps "
                       "them from children");
    } else {
        uct_verbs_note(
            &survey->facts, "fork", "unsafe",
            "the kernel does not copy pinned pages on fork, and ibv_fork_init failed: %s",
            strerror(process->fork_init_error));
    }
}

static void make_cache(uct_verbs_survey_t *survey)
{
    const uct_verbs_process_t *process = survey->process;
    size_t idle_bytes = ucs_min(process->memlock / 2 / process->adapter_count, IDLE_BYTES_MAX);
    uct_verbs_adapter_t *adapter = survey->adapter;
    ucs_reason_t evidence;
    bool can_reuse;

    if (!process->copies_on_fork) {
        ucs_reason_format(&adapter->no_cache, "user memory is copied and not registered, because "
                                              "a forked child would lose its pages");
    } else if ((adapter->cache = ucs_regcache_create(&uct_verbs_cache_ops, adapter, idle_bytes)) ==
               NULL) {
        ucs_reason_format(&adapter->no_cache, "out of memory");
    }
    if (adapter->cache == NULL) {
        uct_verbs_note(&survey->facts, "reg_reuse", "no", "%s", adapter->no_cache.text);
        return;
    }
    can_reuse = ucs_regcache_can_reuse(&evidence);
    uct_verbs_note(&survey->facts, "reg_reuse", can_reuse ? "yes" : "no", "%s", evidence.text);
}

bool uct_verbs_try_memory(uct_verbs_survey_t *survey, ucs_reason_t *why)
{
    check_memlock(survey);
    if (survey->process->memlock < page_size()) {
        ucs_reason_format(why,
                          "locked memory is limited to %zu KiB, so nothing can be registered; "
                          "raise the limit with ulimit -l",
                          survey->process->memlock / UCS_KIB);
        return false;
    }
    note_fork_safety(survey);
    make_cache(survey);
    try_on_demand_paging(survey);
    try_dmabuf(survey);
    try_atomics(survey);
    return true;
}
