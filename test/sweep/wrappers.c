/*
 * Each call that can fail, and how. Makefile.am names the same ones to the linker. The library's
 * own allocators are among them, because a slab hides all but one of its buffers from mmap().
 */
#include "books.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/types.h>

#define CALLER __builtin_return_address(0)

#define STRIKES(shortage, error)                                                                   \
    fault_strikes(&__func__[sizeof("__wrap_") - 1], SHORTAGE_##shortage, error, CALLER)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAPPER(type, name, parameters)                                                            \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

#define SYSTEM_CALL(type, name, shortage, error, parameters, arguments)                            \
    WRAPPER(type, name, parameters)                                                                \
    {                                                                                              \
        return STRIKES(shortage, error) ? -1 : __real_##name arguments;                            \
    }

#define ALLOCATOR(name, parameters, arguments)                                                     \
    WRAPPER(void *, name, parameters)                                                              \
    {                                                                                              \
        return STRIKES(MEMORY, ENOMEM) ? NULL : books_add_block(__real_##name arguments, CALLER);  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Memory. */

ALLOCATOR(malloc, (size_t size), (size))
ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
ALLOCATOR(strdup, (const char *text), (text))

WRAPPER(void *, realloc, (void *block, size_t size))
{
    if (STRIKES(MEMORY, ENOMEM)) {
        return NULL;
    }
    books_remove_block(block);
    return books_add_block(__real_realloc(block, size), CALLER);
}

WRAPPER(void, free, (void *block))
{
    books_remove_block(block);
    __real_free(block);
}

WRAPPER(int, vasprintf, (char **text, const char *format, va_list args))
{
    int length = STRIKES(MEMORY, ENOMEM) ? -1 : __real_vasprintf(text, format, args);

    books_add_block(length >= 0 ? *text : NULL, CALLER);
    return length;
}

WRAPPER(void *, mmap, (void *at, size_t length, int protection, int flags, int fd, off_t offset))
{
    void *mapping = STRIKES(MEMORY, ENOMEM)
                        ? MAP_FAILED
                        : __real_mmap(at, length, protection, flags, fd, offset);

    books_count_mapping(mapping != MAP_FAILED ? (ptrdiff_t)length : 0);
    return mapping;
}

WRAPPER(int, munmap, (void *at, size_t length))
{
    int result = __real_munmap(at, length);

    books_count_mapping(result == 0 ? -(ptrdiff_t)length : 0);
    return result;
}

WRAPPER(void *, ucs_buffer_get, (void *buffers, size_t size))
{
    return STRIKES(MEMORY, ENOMEM) ? NULL : __real_ucs_buffer_get(buffers, size);
}

WRAPPER(uint64_t, ucs_id_table_add, (void *table, void *object))
{
    return STRIKES(MEMORY, ENOMEM) ? 0 : __real_ucs_id_table_add(table, object);
}

WRAPPER(int, glob, (const char *pattern, int flags, int (*failed)(const char *, int), glob_t *to))
{
    if (STRIKES(MEMORY, ENOMEM)) {
        *to = (glob_t){0};
        return GLOB_NOSPACE;
    }
    return __real_glob(pattern, flags, failed, to);
}

/* Threads. */

WRAPPER(int, pthread_create, (void *thread, const void *attr, void *(*run)(void *), void *arg))
{
    int error = STRIKES(MEMORY, EAGAIN) ? EAGAIN : __real_pthread_create(thread, attr, run, arg);

    books_count_threads(error == 0);
    return error;
}

WRAPPER(int, pthread_join, (pthread_t thread, void **result))
{
    books_count_threads(-1);
    return __real_pthread_join(thread, result);
}

/* Calls that make a descriptor. */

SYSTEM_CALL(int, socket, DESCRIPTORS, EMFILE, (int family, int type, int protocol),
            (family, type, protocol))
SYSTEM_CALL(int, accept4, DESCRIPTORS, EMFILE, (int fd, void *from, void *length, int flags),
            (fd, from, length, flags))
SYSTEM_CALL(int, epoll_create1, DESCRIPTORS, EMFILE, (int flags), (flags))
SYSTEM_CALL(int, eventfd, DESCRIPTORS, EMFILE, (unsigned value, int flags), (value, flags))
SYSTEM_CALL(int, memfd_create, DESCRIPTORS, EMFILE, (const char *name, unsigned flags),
            (name, flags))

/* The library creates no file, so there is no mode. */
SYSTEM_CALL(int, open, DESCRIPTORS, EMFILE, (const char *path, int flags), (path, flags))

WRAPPER(int, getifaddrs, (void **list))
{
    int result = STRIKES(DESCRIPTORS, EMFILE) ? -1 : __real_getifaddrs(list);

    books_add_block(result == 0 ? *list : NULL, CALLER);
    return result;
}

WRAPPER(void, freeifaddrs, (void *list))
{
    books_remove_block(list);
    __real_freeifaddrs(list);
}

/* Sockets. */

SYSTEM_CALL(int, bind, NONE, EADDRNOTAVAIL, (int fd, const void *to, unsigned length),
            (fd, to, length))
SYSTEM_CALL(int, listen, NONE, EADDRINUSE, (int fd, int backlog), (fd, backlog))
SYSTEM_CALL(int, connect, NONE, EADDRNOTAVAIL, (int fd, const void *to, unsigned length),
            (fd, to, length))
SYSTEM_CALL(int, getsockname, NONE, ENOBUFS, (int fd, void *name, void *length), (fd, name, length))
SYSTEM_CALL(int, getpeername, NONE, ENOTCONN, (int fd, void *name, void *length),
            (fd, name, length))
SYSTEM_CALL(int, getsockopt, NONE, ENOPROTOOPT,
            (int fd, int level, int name, void *value, void *length),
            (fd, level, name, value, length))
SYSTEM_CALL(int, setsockopt, NONE, ENOPROTOOPT,
            (int fd, int level, int name, const void *value, unsigned length),
            (fd, level, name, value, length))
SYSTEM_CALL(int, shutdown, NONE, ENOTCONN, (int fd, int how), (fd, how))
SYSTEM_CALL(ssize_t, send, NONE, ENOBUFS, (int fd, const void *bytes, size_t length, int flags),
            (fd, bytes, length, flags))
SYSTEM_CALL(ssize_t, sendto, NONE, ENOBUFS,
            (int fd, const void *bytes, size_t length, int flags, const void *to, unsigned size),
            (fd, bytes, length, flags, to, size))
SYSTEM_CALL(ssize_t, sendmsg, NONE, ENOBUFS, (int fd, const void *message, int flags),
            (fd, message, flags))
SYSTEM_CALL(ssize_t, recv, NONE, ENOMEM, (int fd, void *bytes, size_t length, int flags),
            (fd, bytes, length, flags))
SYSTEM_CALL(ssize_t, recvmsg, NONE, ENOMEM, (int fd, void *message, int flags),
            (fd, message, flags))

/* Waiting. */

SYSTEM_CALL(int, epoll_wait, NONE, EINTR, (int fd, void *events, int count, int timeout),
            (fd, events, count, timeout))
SYSTEM_CALL(int, poll, NONE, ENOMEM, (void *fds, unsigned long count, int timeout),
            (fds, count, timeout))
SYSTEM_CALL(int, ppoll, NONE, ENOMEM,
            (void *fds, unsigned long count, const void *timeout, const void *mask),
            (fds, count, timeout, mask))

/* Only adding an entry takes anything that the kernel could lack. */
WRAPPER(int, epoll_ctl, (int epoll_fd, int operation, int fd, void *event))
{
    return operation == EPOLL_CTL_ADD && STRIKES(MEMORY, ENOMEM)
               ? -1
               : __real_epoll_ctl(epoll_fd, operation, fd, event);
}

/* The rest. */

SYSTEM_CALL(ssize_t, read, NONE, EIO, (int fd, void *bytes, size_t length), (fd, bytes, length))
SYSTEM_CALL(int, access, NONE, ENOMEM, (const char *path, int mode), (path, mode))
SYSTEM_CALL(int, stat, NONE, ENOMEM, (const char *path, void *status), (path, status))
SYSTEM_CALL(int, fstat, NONE, ENOMEM, (int fd, void *status), (fd, status))
SYSTEM_CALL(int, getrlimit, NONE, EPERM, (int resource, void *limit), (resource, limit))
SYSTEM_CALL(int, ftruncate, NONE, EFBIG, (int fd, off_t length), (fd, length))
SYSTEM_CALL(int, madvise, NONE, EAGAIN, (void *at, size_t length, int advice), (at, length, advice))
SYSTEM_CALL(ssize_t, getrandom, NONE, ENOSYS, (void *bytes, size_t length, unsigned flags),
            (bytes, length, flags))
SYSTEM_CALL(ssize_t, process_vm_readv, NONE, ENOMEM,
            (pid_t pid, const void *to, size_t to_count, const void *from, size_t from_count,
             unsigned long flags),
            (pid, to, to_count, from, from_count, flags))

/* These take up to so many words. Like libc, we pass on what the caller may not have set. */

WRAPPER(int, fcntl, (int fd, int command, ...))
{
    va_list args;
    long word;

    va_start(args, command);
    word = va_arg(args, long);
    va_end(args);
    return STRIKES(NONE, EINVAL) ? -1 : __real_fcntl(fd, command, word);
}

WRAPPER(int, ioctl, (int fd, unsigned long request, ...))
{
    va_list args;
    long word;

    va_start(args, request);
    word = va_arg(args, long);
    va_end(args);
    return STRIKES(NONE, ENOTTY) ? -1 : __real_ioctl(fd, request, word);
}

__attribute__((no_sanitize("address"))) long __wrap_syscall(long number, ...);

WRAPPER(long, syscall, (long number, ...))
{
    long words[6];
    va_list args;

    va_start(args, number);
    for (unsigned i = 0; i < 6; i++) {
        words[i] = va_arg(args, long);
    }
    va_end(args);
    return number != SYS_futex && STRIKES(NONE, ENOMEM)
               ? -1
               : __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
