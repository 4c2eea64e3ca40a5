#include "calls.h"

#include "controls.h"
#include "memory.h"
#include "rules.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

_Thread_local unsigned real_depth;
struct verbs_context provider;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* The application may have loaded the libraries locally, where RTLD_NEXT does not look. */
void *real_symbol(void **cache, const char *name)
{
    void *address = __atomic_load_n(cache, __ATOMIC_ACQUIRE);

    if (address == NULL) {
        const char *file = strncmp(name, "rdma_", 5) == 0 ? "librdmacm.so.1" : "libibverbs.so.1";
        void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);

        address = library == NULL ? NULL : dlsym(library, name);
        if (address == NULL) {
            give_up("cannot find %s in %s", name, file);
        }
        __atomic_store_n(cache, address, __ATOMIC_RELEASE);
    }
    return address;
}

void lock(void)
{
    pthread_mutex_lock(&mutex);
}

void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void start_child(void)
{
    /* The thread has a new id, so it cannot unlock what it locked as the parent. */
    mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    memset(&report, 0, sizeof(report));
    memory_check_child();
    controls_forget();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock, unlock, start_child);
}

/* ASan refuses to start behind a preloaded library, although this one replaces nothing of its. */
EXPORT const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
