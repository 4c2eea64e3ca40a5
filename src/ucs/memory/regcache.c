#include "regcache.h"

#include "monitor.h"

#include <ucs/sys/compiler.h>

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

/* Each also takes an entry in the device's table of keys. */
#define IDLE_COUNT_MAX 4096

/* How many times its own size a request may pin, or a sliding window would cost quadratic time. */
#define MERGE_FACTOR_MAX 4

struct ucs_registration {
    ucs_range_node_t node;
    unsigned access;
    void *handle;
    ucs_regcache_t *cache;

    /* Under the cache's lock. */
    unsigned users;
    bool indexed; /* No change to its pages has been reported. Once false, it stays so. */
    bool pinned;
    TAILQ_ENTRY(ucs_registration) link; /* Without users: in `idle` if indexed, else in `retired` */
};

typedef TAILQ_HEAD(registration_list, ucs_registration) registration_list_t;

struct ucs_regcache {
    ucs_regcache_ops_t ops;
    void *device;
    size_t idle_bytes_max;

    pthread_mutex_t lock; /* Not held while pinning or unpinning, which are slow */
    ucs_monitor_reader_t reader;
    ucs_ranges_t index;
    registration_list_t idle; /* Least recently used first */
    size_t idle_bytes;
    size_t idle_count;
    registration_list_t retired; /* To be unpinned by whoever holds the lock, as it leaves */
};

/* What a registration is to cover. */
typedef struct extent {
    ucs_range_t pages;
    unsigned access;
} extent_t;

static size_t size_of(ucs_range_t range)
{
    return range.end - range.start;
}

static ucs_registration_t *registration_of(ucs_range_node_t *node)
{
    return ucs_container_of(node, ucs_registration_t, node);
}

static void leave_idle(ucs_regcache_t *cache, ucs_registration_t *registration)
{
    TAILQ_REMOVE(&cache->idle, registration, link);
    cache->idle_bytes -= size_of(registration->node.range);
    cache->idle_count--;
}

/* Nobody will find it again. Those who use it keep it until their put. */
static void retire(ucs_regcache_t *cache, ucs_registration_t *registration)
{
    if (!registration->indexed) {
        return;
    }
    ucs_ranges_remove(&cache->index, &registration->node);
    registration->indexed = false;
    if (registration->users == 0) {
        leave_idle(cache, registration);
        TAILQ_INSERT_TAIL(&cache->retired, registration, link);
    }
}

static void retire_changed(ucs_regcache_t *cache)
{
    ucs_range_node_t *node;
    ucs_range_t changed;

    while (ucs_monitor_next_change(&cache->reader, &changed)) {
        while ((node = ucs_ranges_next_overlapping(&cache->index, changed, NULL)) != NULL) {
            retire(cache, registration_of(node));
        }
    }
}

static void trim_idle(ucs_regcache_t *cache, size_t bytes_max)
{
    while (cache->idle_bytes > bytes_max || cache->idle_count > IDLE_COUNT_MAX) {
        retire(cache, TAILQ_FIRST(&cache->idle));
    }
}

static void enter(ucs_regcache_t *cache)
{
    pthread_mutex_lock(&cache->lock);
    retire_changed(cache);
}

/* Returns whether it unpinned anything. Keeps errno. */
static bool leave(ucs_regcache_t *cache)
{
    ucs_registration_t *registration = TAILQ_FIRST(&cache->retired);
    bool any = registration != NULL;
    int saved_errno = errno;

    TAILQ_INIT(&cache->retired);
    pthread_mutex_unlock(&cache->lock);
    while (registration != NULL) {
        ucs_registration_t *next = TAILQ_NEXT(registration, link);

        cache->ops.unpin(cache->device, registration->handle);
        free(registration);
        registration = next;
    }
    errno = saved_errno;
    return any;
}

/* Unpins at least @a bytes of what is unused, or all of it. Returns whether there was any. */
static bool make_room(ucs_regcache_t *cache, size_t bytes)
{
    enter(cache);
    trim_idle(cache, cache->idle_bytes - ucs_min(bytes, cache->idle_bytes));
    return leave(cache);
}

static ucs_registration_t *find(const ucs_regcache_t *cache, extent_t wanted)
{
    ucs_range_node_t *node = NULL;

    while ((node = ucs_ranges_next_covering(&cache->index, wanted.pages, node)) != NULL) {
        ucs_registration_t *registration = registration_of(node);

        if (registration->pinned && (wanted.access & ~registration->access) == 0) {
            return registration;
        }
    }
    return NULL;
}

static ucs_registration_t *reuse(ucs_regcache_t *cache, extent_t wanted)
{
    ucs_registration_t *registration;

    enter(cache);
    registration = find(cache, wanted);
    if (registration != NULL) {
        /* The address may be in new hands while the thread that unmapped it is still reporting. */
        ucs_watch_state_t state = ucs_monitor_check(wanted.pages);

        retire_changed(cache);
        if (state == UCS_WATCH_MISSING) {
            retire(cache, registration);
        }
        if (state != UCS_WATCH_INTACT || !registration->indexed) {
            registration = NULL;
        } else if (registration->users++ == 0) {
            leave_idle(cache, registration);
        }
    }
    leave(cache);
    return registration;
}

/* Takes in the registrations that overlap, as far as the size allows. Their pages are watched. */
static extent_t widen(const ucs_regcache_t *cache, extent_t wanted)
{
    size_t size_max = ucs_min(MERGE_FACTOR_MAX * size_of(wanted.pages), cache->idle_bytes_max);
    ucs_range_node_t *node = NULL;
    extent_t wide = wanted;

    while ((node = ucs_ranges_next_overlapping(&cache->index, wanted.pages, node)) != NULL) {
        ucs_range_t both = {ucs_min(wide.pages.start, node->range.start),
                            ucs_max(wide.pages.end, node->range.end)};

        if (registration_of(node)->pinned && size_of(both) <= size_max) {
            wide = (extent_t){both, wide.access | registration_of(node)->access};
        }
    }
    return wide;
}

static void retire_superseded(ucs_regcache_t *cache, const ucs_registration_t *by)
{
    ucs_range_t pages = by->node.range;
    ucs_range_node_t *node = NULL;

    while ((node = ucs_ranges_next_overlapping(&cache->index, pages, node)) != NULL) {
        ucs_registration_t *other = registration_of(node);

        if (other != by && node->range.start >= pages.start && node->range.end <= pages.end &&
            (other->access & ~by->access) == 0) {
            retire(cache, other);
        }
    }
}

/* One attempt. It is indexed before the pin, so that a change during the pin retires it. */
static bool try_pin(ucs_regcache_t *cache, ucs_registration_t *registration, extent_t wanted,
                    bool watched, bool *widened)
{
    extent_t extent;
    int error;

    enter(cache);
    extent = *widened ? widen(cache, wanted) : wanted;
    *widened = size_of(extent.pages) != size_of(wanted.pages) || extent.access != wanted.access;
    *registration = (ucs_registration_t){
        .node.range = extent.pages,
        .access = extent.access,
        .cache = cache,
        .users = 1,
        .indexed = watched,
    };
    if (watched) {
        ucs_ranges_insert(&cache->index, &registration->node);
    }
    leave(cache);

    registration->handle = cache->ops.pin(cache->device, (void *)extent.pages.start,
                                          size_of(extent.pages), extent.access);
    error = errno;

    enter(cache);
    registration->pinned = registration->handle != NULL;
    if (!registration->pinned) {
        retire(cache, registration);
    } else if (registration->indexed) {
        retire_superseded(cache, registration);
    }
    leave(cache);
    errno = error;
    return registration->handle != NULL;
}

static ucs_registration_t *pin(ucs_regcache_t *cache, extent_t wanted)
{
    bool watched =
        size_of(wanted.pages) <= cache->idle_bytes_max && ucs_monitor_watch(wanted.pages);
    ucs_registration_t *registration = malloc(sizeof(*registration));
    bool wide = watched;

    if (registration == NULL) {
        return NULL;
    }
    while (!try_pin(cache, registration, wanted, watched, &wide)) {
        int error = errno;

        if (!wide && (error != ENOMEM || !make_room(cache, size_of(wanted.pages)))) {
            free(registration);
            errno = error;
            return NULL;
        }
        wide = false;
    }
    return registration;
}

ucs_registration_t *ucs_regcache_get(ucs_regcache_t *cache, void *address, size_t length,
                                     unsigned access)
{
    uintptr_t page_size = (uintptr_t)getpagesize();
    uintptr_t start = (uintptr_t)address;
    extent_t wanted = {{start & ~(page_size - 1), ucs_align_up(start + length, page_size)}, access};
    ucs_registration_t *registration;

    if (length == 0 || start + length < start || wanted.pages.end == 0) {
        errno = EINVAL;
        return NULL;
    }
    registration = reuse(cache, wanted);
    return registration != NULL ? registration : pin(cache, wanted);
}

void ucs_regcache_put(ucs_registration_t *registration)
{
    ucs_regcache_t *cache = registration->cache;

    enter(cache);
    registration->users--;
    if (registration->users == 0 && registration->indexed) {
        TAILQ_INSERT_TAIL(&cache->idle, registration, link);
        cache->idle_bytes += size_of(registration->node.range);
        cache->idle_count++;
        trim_idle(cache, cache->idle_bytes_max);
    } else if (registration->users == 0) {
        TAILQ_INSERT_TAIL(&cache->retired, registration, link);
    }
    leave(cache);
}

void *ucs_registration_handle(const ucs_registration_t *registration)
{
    return registration->handle;
}

bool ucs_regcache_shrink(ucs_regcache_t *cache)
{
    return make_room(cache, SIZE_MAX);
}

ucs_regcache_t *ucs_regcache_create(const ucs_regcache_ops_t *ops, void *device,
                                    size_t idle_bytes_max)
{
    ucs_regcache_t *cache = malloc(sizeof(*cache));

    if (cache == NULL) {
        return NULL;
    }
    *cache = (ucs_regcache_t){
        .ops = *ops,
        .device = device,
        .idle_bytes_max = idle_bytes_max,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    TAILQ_INIT(&cache->idle);
    TAILQ_INIT(&cache->retired);
    ucs_monitor_attach(&cache->reader);
    return cache;
}

void ucs_regcache_destroy(ucs_regcache_t *cache)
{
    ucs_regcache_shrink(cache);
    ucs_monitor_detach();
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

bool ucs_regcache_can_reuse(ucs_reason_t *evidence)
{
    ucs_monitor_reader_t reader;
    bool running;

    ucs_monitor_attach(&reader);
    running = ucs_monitor_start(evidence);
    ucs_monitor_detach();
    if (running) {
        ucs_reason_format(evidence, "userfaultfd reports changes to private anonymous memory");
    }
    return running;
}
