#include "fd.h"

#include "compiler.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t owned_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static bool *owned; /* indexed by descriptor */
static size_t owned_size;

static void lock_owned(void)
{
    pthread_mutex_lock(&owned_lock);
}

static void unlock_owned(void)
{
    pthread_mutex_unlock(&owned_lock);
}

static void close_all_in_child(void)
{
    for (size_t fd = 0; fd < owned_size; fd++) {
        if (owned[fd]) {
            close((int)fd);
            owned[fd] = false;
        }
    }
    unlock_owned();
}

static void install_fork_handlers(void)
{
    pthread_atfork(lock_owned, unlock_owned, close_all_in_child);
}

static bool make_room(size_t fd)
{
    size_t size = ucs_max(2 * fd, 256);
    bool *grown;

    if (fd < owned_size) {
        return true;
    }
    grown = realloc(owned, size * sizeof(*owned));
    if (grown == NULL) {
        return false;
    }
    memset(grown + owned_size, 0, (size - owned_size) * sizeof(*owned));
    owned = grown;
    owned_size = size;
    return true;
}

void ucs_fd_hold_forks(void)
{
    pthread_once(&fork_handlers_once, install_fork_handlers);
    lock_owned();
}

int ucs_fd_record(int fd)
{
    int error = errno;

    if (fd >= 0 && make_room((size_t)fd)) {
        owned[fd] = true;
    } else if (fd >= 0) {
        close(fd);
        fd = -1;
        error = ENOMEM;
    }
    unlock_owned();
    errno = error;
    return fd;
}

void ucs_fd_close(int fd)
{
    int saved_errno = errno;

    if (fd < 0) {
        return;
    }
    lock_owned();
    owned[fd] = false;
    close(fd);
    unlock_owned();
    errno = saved_errno;
}

void ucs_fd_adopt(int fd)
{
    int saved_errno = errno;

    ucs_fd_hold_forks();
    if (fd >= 0 && make_room((size_t)fd)) {
        owned[fd] = true;
    }
    unlock_owned();
    errno = saved_errno;
}

void ucs_fd_disown(int fd)
{
    lock_owned();
    if (fd >= 0 && (size_t)fd < owned_size) {
        owned[fd] = false;
    }
    unlock_owned();
}

const char *ucs_fd_limit_hint(int error)
{
    switch (error) {
    case EMFILE:
        return " (see ulimit -n)";
    case ENFILE:
        return " (see sysctl fs.file-max)";
    default:
        return "";
    }
}
