#include "gpu_driver.h"

#include "module.h"

#include <ucs/debug/log.h>
#include <ucs/sys/text.h>

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#ifdef HAVE_CUDA
#define MODULE_IS_BUILT true
#else
#define MODULE_IS_BUILT false
#endif

const uct_gpu_ops_t *_Atomic uct_gpu;
atomic_bool uct_gpu_is_watched;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const uct_module_t *module;
static bool has_given_up;

/* What was loaded when the driver was last found absent. */
static const struct link_map *_Atomic module_entry;
static _Atomic unsigned long long loads_seen;

static uintptr_t heap_start;

static __attribute__((constructor)) void note_heap_start(void)
{
    heap_start = (uintptr_t)sbrk(0);
}

static int read_load_count(struct dl_phdr_info *object, UCS_UNUSED size_t size, void *count)
{
    *(unsigned long long *)count = object->dlpi_adds;
    return 1;
}

static int is_driver(struct dl_phdr_info *object, UCS_UNUSED size_t size, UCS_UNUSED void *arg)
{
    static const char name[] = "libcuda.so";
    const char *slash = strrchr(object->dlpi_name, '/');

    return ucs_starts_with(slash != NULL ? slash + 1 : object->dlpi_name, name);
}

static bool driver_is_loaded(void)
{
    return dl_iterate_phdr(is_driver, NULL) != 0;
}

/* These two run under the lock. */

static ucs_status_t load_module(ucs_reason_t *why)
{
    if (!MODULE_IS_BUILT) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "Laneway was built without CUDA");
    }
    if (module == NULL) {
        module = uct_module_load("cuda", why);
    }
    return module != NULL ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

static ucs_status_t open_driver(ucs_reason_t *why)
{
    if (atomic_load(&uct_gpu) != NULL) {
        return UCS_OK;
    }
    if (load_module(why) != UCS_OK || module->gpu->open(why) != UCS_OK) {
        return UCS_ERR_UNSUPPORTED;
    }
    atomic_store(&uct_gpu, module->gpu);
    atomic_store(&uct_gpu_is_watched, true);
    return UCS_OK;
}

ucs_status_t uct_gpu_require(ucs_reason_t *why)
{
    ucs_status_t status;

    if (atomic_load(&uct_gpu) != NULL) {
        return UCS_OK;
    }
    pthread_mutex_lock(&lock);
    status = open_driver(why);
    pthread_mutex_unlock(&lock);
    return status;
}

void uct_gpu_explain_absence(ucs_reason_t *why)
{
    ucs_reason_format(why, "%s",
                      MODULE_IS_BUILT ? "this host has no usable CUDA driver, or TLS bans cuda_copy"
                                      : "Laneway was built without CUDA");
}

static void give_up(const ucs_reason_t *why)
{
    if (!has_given_up) {
        ucs_warn("GPU memory cannot be used: %s", why->text);
    }
    has_given_up = true;
    atomic_store(&uct_gpu_is_watched, false);
}

static void look_for_driver(void)
{
    unsigned long long count = 0;
    ucs_reason_t why;

    dl_iterate_phdr(read_load_count, &count);
    if (count == atomic_load(&loads_seen)) {
        return;
    }
    if (!driver_is_loaded()) {
        atomic_store(&loads_seen, count);
        return;
    }
    pthread_mutex_lock(&lock);
    if (open_driver(&why) != UCS_OK) {
        give_up(&why);
    }
    pthread_mutex_unlock(&lock);
}

bool uct_gpu_watch(void)
{
    struct link_map *entry = NULL;
    ucs_reason_t why;
    Dl_info ignored;

    if (!MODULE_IS_BUILT || (access("/dev/nvidiactl", F_OK) != 0 && access("/dev/dxg", F_OK) != 0 &&
                             !driver_is_loaded())) {
        return false;
    }
    pthread_mutex_lock(&lock);
    if (load_module(&why) != UCS_OK) {
        give_up(&why);
    } else if (!has_given_up) {
        dladdr1(module, &ignored, (void **)&entry, RTLD_DL_LINKMAP);
        atomic_store(&uct_gpu_is_watched, true);
    }
    pthread_mutex_unlock(&lock);

    if (entry != NULL && !driver_is_loaded()) {
        atomic_store(&module_entry, entry);
    }
    return atomic_load(&uct_gpu_is_watched);
}

/* The loader appends to its list, and the module is never unloaded, so this needs no lock. */
static __attribute__((no_sanitize("thread"))) bool module_is_newest(void)
{
    const struct link_map *entry = atomic_load(&module_entry);

    return entry != NULL && *(struct link_map *const volatile *)&entry->l_next == NULL;
}

const uct_gpu_ops_t *uct_gpu_for(const void *address)
{
    if (atomic_load(&uct_gpu) == NULL && module_is_newest()) {
        return NULL;
    }
    if ((uintptr_t)address >= heap_start && (uintptr_t)address < (uintptr_t)sbrk(0)) {
        return NULL;
    }
    if (atomic_load(&uct_gpu) == NULL) {
        look_for_driver();
    }
    return atomic_load(&uct_gpu);
}
