/*
 * A thread that unmaps watched memory waits, with whatever locks it holds, until our thread has
 * read its event. So our thread takes no lock and neither allocates nor frees: it only fills a log.
 */
#include "monitor.h"

#include "mappings.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/thread.h>

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

/*
 * A watched mapping no longer merges with new neighbours, and the kernel allows a process 65,530
 * mappings by default. Past a quarter of that, we watch no further ones.
 */
#define MAPPINGS_MAX      16384
#define WATCHES_PER_COUNT 1024

#define YIELDS_BEFORE_SLEEP 16

typedef enum monitor_state {
    MONITOR_STOPPED,
    MONITOR_RUNNING,
    MONITOR_UNAVAILABLE
} monitor_state_t;

typedef struct monitor {
    pthread_mutex_t lock; /* Never taken by our thread */
    unsigned readers;
    monitor_state_t state;
    ucs_reason_t why_unavailable;
    unsigned watches_until_count;
    bool too_many_mappings;

    /* Fixed while the thread runs. */
    pthread_t thread;
    int fd;
    int stop_fd;

    atomic_bool serving;
    atomic_uint read_phase; /* Odd while events may be read but not yet logged */
} monitor_t;

static monitor_t monitor = {.lock = PTHREAD_MUTEX_INITIALIZER};
static pthread_once_t fork_handler_once = PTHREAD_ONCE_INIT;

static ucs_change_log_t events;      /* Written by our thread */
static ucs_change_log_t new_watches; /* Written under the lock */

/* Sleeps in the end, in case the caller's priority keeps our thread off its core. */
static void let_thread_run(unsigned round)
{
    if (round < YIELDS_BEFORE_SLEEP) {
        sched_yield();
    } else {
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

static void *run_monitor(void *arg)
{
    struct pollfd fds[] = {{.fd = monitor.fd, .events = POLLIN},
                           {.fd = monitor.stop_fd, .events = POLLIN}};
    bool usable = true;

    pthread_setname_np(pthread_self(), "laneway-memory");
    atomic_store(&monitor.serving, true);
    while (usable && fds[1].revents == 0) {
        poll(fds, 2, -1);
        atomic_fetch_add(&monitor.read_phase, 1);
        usable = ucs_userfault_read(monitor.fd, &events);
        atomic_fetch_add(&monitor.read_phase, 1);
    }

    /*
     * An exiting thread discards its stack, which must not wait for an event's read. This closes
     * the descriptor, and so ends every watch, without the lock that ucs_fd_close takes.
     */
    if (usable) {
        dup3(monitor.stop_fd, monitor.fd, O_CLOEXEC);
    }
    return arg;
}

static ucs_status_t start_thread(ucs_reason_t *why)
{
    int error;

    monitor.stop_fd = ucs_fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (monitor.stop_fd < 0) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "eventfd failed: %m%s",
                              ucs_fd_limit_hint(errno));
    }

    atomic_store(&monitor.serving, false);
    error = ucs_thread_start(&monitor.thread, run_monitor, NULL);
    if (error != 0) {
        ucs_fd_close(monitor.stop_fd);
        errno = error;
        return ucs_reason_set(why, UCS_ERR_NO_RESOURCE,
                              "cannot start the memory monitor's thread: %m (see ulimit -u)");
    }

    /* A starting thread may allocate, so nothing is watched until it is past that. */
    for (unsigned round = 0; !atomic_load(&monitor.serving); round++) {
        let_thread_run(round);
    }
    return UCS_OK;
}

static ucs_status_t start(ucs_reason_t *why)
{
    ucs_mappings_t walk;
    ucs_status_t status;

    if (!ucs_mappings_open(&walk)) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "cannot list the mappings in /proc: %m%s",
                              ucs_fd_limit_hint(errno));
    }
    ucs_mappings_close(&walk);

    monitor.fd = ucs_userfault_open(why);
    if (monitor.fd < 0) {
        return UCS_ERR_UNSUPPORTED;
    }
    status = start_thread(why);
    if (status != UCS_OK) {
        ucs_fd_close(monitor.fd);
    }
    monitor.watches_until_count = 0;
    return status;
}

static bool ensure_running(void)
{
    if (monitor.state == MONITOR_STOPPED) {
        monitor.state =
            start(&monitor.why_unavailable) == UCS_OK ? MONITOR_RUNNING : MONITOR_UNAVAILABLE;
        if (monitor.state == MONITOR_UNAVAILABLE) {
            ucs_info("registrations are not reused: %s", monitor.why_unavailable.text);
        }
    }
    return monitor.state == MONITOR_RUNNING;
}

/* Closing is not enough: a child made without fork handlers may keep the descriptor open. */
static void unwatch_all(void)
{
    ucs_mapping_t mapping = {0};
    ucs_mappings_t walk;

    if (!ucs_mappings_open(&walk)) {
        return;
    }
    while (ucs_mappings_next(&walk, mapping.range.end, &mapping)) {
        ucs_range_t page = {mapping.range.start, mapping.range.start + (size_t)getpagesize()};

        if (mapping.private_anonymous &&
            ucs_userfault_check(monitor.fd, page) != UCS_WATCH_MISSING) {
            ucs_userfault_unwatch(monitor.fd, mapping.range);
        }
    }
    ucs_mappings_close(&walk);
}

static void stop(void)
{
    unwatch_all();
    eventfd_write(monitor.stop_fd, 1);
    pthread_join(monitor.thread, NULL);
    ucs_fd_close(monitor.fd);
    ucs_fd_close(monitor.stop_fd);
}

/* The kernel drops the child's watches, and ucs_fd_own's handler closes its descriptors. */
static void forget_in_child(void)
{
    monitor = (monitor_t){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void install_fork_handler(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

void ucs_monitor_attach(ucs_monitor_reader_t *reader)
{
    pthread_once(&fork_handler_once, install_fork_handler);
    pthread_mutex_lock(&monitor.lock);
    monitor.readers++;
    pthread_mutex_unlock(&monitor.lock);
    reader->events = atomic_load(&events.count);
    reader->new_watches = atomic_load(&new_watches.count);
}

void ucs_monitor_detach(void)
{
    pthread_mutex_lock(&monitor.lock);
    if (--monitor.readers == 0) {
        if (monitor.state == MONITOR_RUNNING) {
            stop();
        }
        monitor.state = MONITOR_STOPPED;
    }
    pthread_mutex_unlock(&monitor.lock);
}

bool ucs_monitor_start(ucs_reason_t *why)
{
    bool running;

    pthread_mutex_lock(&monitor.lock);
    running = ensure_running();
    if (!running) {
        *why = monitor.why_unavailable;
    }
    pthread_mutex_unlock(&monitor.lock);
    return running;
}

static bool has_too_many_mappings(void)
{
    ucs_mapping_t mapping = {0};
    ucs_mappings_t walk;
    unsigned count = 0;

    if (!ucs_mappings_open(&walk)) {
        return true;
    }
    while (count < MAPPINGS_MAX && ucs_mappings_next(&walk, mapping.range.end, &mapping)) {
        count++;
    }
    ucs_mappings_close(&walk);
    return count == MAPPINGS_MAX;
}

static bool may_add_watch(void)
{
    if (monitor.watches_until_count == 0) {
        monitor.too_many_mappings = has_too_many_mappings();
        monitor.watches_until_count = WATCHES_PER_COUNT;
    }
    monitor.watches_until_count--;
    return !monitor.too_many_mappings;
}

/* Always the whole mapping: watching a part would split it, and mremap fails across a split. */
static bool watch_mapping(const ucs_mapping_t *mapping, uintptr_t address)
{
    ucs_range_t page = {address, address + (size_t)getpagesize()};
    ucs_watch_state_t state;

    /* An unreadable mapping may only reserve the addresses of a device's memory. */
    if (!mapping->private_anonymous || !mapping->readable) {
        return false;
    }

    state = ucs_userfault_check(monitor.fd, page);
    if (state == UCS_WATCH_INTACT) {
        /* This changes nothing, and fails if the watch is someone else's. */
        return ucs_userfault_watch(monitor.fd, page);
    }
    if (state == UCS_WATCH_UNKNOWN || !may_add_watch()) {
        return false;
    }
    /* An earlier watch here may have ended without an event, as it does under SHM_REMAP. */
    ucs_change_log_write(&new_watches, mapping->range);
    return ucs_userfault_watch(monitor.fd, mapping->range);
}

bool ucs_monitor_watch(ucs_range_t pages)
{
    uintptr_t address = pages.start;
    ucs_mapping_t mapping;
    ucs_mappings_t walk;

    pthread_mutex_lock(&monitor.lock);
    if (ensure_running() && ucs_mappings_open(&walk)) {
        while (address < pages.end && ucs_mappings_next(&walk, address, &mapping) &&
               mapping.range.start <= address && watch_mapping(&mapping, address)) {
            address = mapping.range.end;
        }
        ucs_mappings_close(&walk);
    }
    pthread_mutex_unlock(&monitor.lock);
    return address >= pages.end;
}

ucs_watch_state_t ucs_monitor_check(ucs_range_t pages)
{
    return ucs_userfault_check(monitor.fd, pages);
}

bool ucs_monitor_next_change(ucs_monitor_reader_t *reader, ucs_range_t *changed)
{
    unsigned phase = atomic_load(&monitor.read_phase);

    /* The read frees the unmapping thread, which can get here before its event is in the log. */
    for (unsigned round = 0; phase % 2 == 1 && atomic_load(&monitor.read_phase) == phase; round++) {
        let_thread_run(round);
    }
    return ucs_change_log_read(&events, &reader->events, changed) ||
           ucs_change_log_read(&new_watches, &reader->new_watches, changed);
}
