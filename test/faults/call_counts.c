/*
 * The program's definitions come first in symbol lookup, so the library's calls land here. The C
 * library's declarations are left out, since their parameter names are its own.
 */
#include "call_counts.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_ulong allocations;
static atomic_ulong cross_memory;

unsigned long allocation_calls(void)
{
    return allocations;
}

unsigned long cross_memory_calls(void)
{
    return cross_memory;
}

/* Defines NAME to add one to COUNTER and to return CALL. */
#define COUNTED(counter, type, name, parameters, call)                                             \
    type name parameters;                                                                          \
    type name parameters                                                                           \
    {                                                                                              \
        ++(counter);                                                                               \
        return (type)(call);                                                                       \
    }

#define COUNTED_CROSS_MEMORY(name)                                                                 \
    COUNTED(cross_memory, ssize_t, name,                                                           \
            (pid_t pid, const void *local, size_t local_count, const void *remote,                 \
             size_t remote_count, unsigned long flags),                                            \
            syscall(SYS_##name, pid, local, local_count, remote, remote_count, flags))

COUNTED_CROSS_MEMORY(process_vm_readv)
COUNTED_CROSS_MEMORY(process_vm_writev)

static atomic_int next_send_fails;

int fail_next_send(int fail)
{
    return atomic_exchange(&next_send_fails, fail);
}

ssize_t send(int fd, const void *bytes, size_t length, int flags);
ssize_t send(int fd, const void *bytes, size_t length, int flags)
{
    if (fail_next_send(0)) {
        errno = ENOBUFS;
        return -1;
    }
    return syscall(SYS_sendto, fd, bytes, length, flags, NULL, 0);
}

#ifdef SANITIZED

/* The sanitizer has replaced the allocator already, and calls this hook from it. */
void __sanitizer_malloc_hook(const volatile void *memory, size_t size);
void __sanitizer_malloc_hook(const volatile void *memory, size_t size)
{
    (void)memory;
    (void)size;
    ++allocations;
}

#else

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

COUNTED(allocations, void *, malloc, (size_t size), __libc_malloc(size))
COUNTED(allocations, void *, calloc, (size_t count, size_t size), __libc_calloc(count, size))
COUNTED(allocations, void *, realloc, (void *memory, size_t size), __libc_realloc(memory, size))
COUNTED(allocations, void *, memalign, (size_t align, size_t size), __libc_memalign(align, size))
COUNTED(allocations, void *, aligned_alloc, (size_t align, size_t size),
        __libc_memalign(align, size))
COUNTED(allocations, int, posix_memalign, (void **memory, size_t align, size_t size),
        (*memory = __libc_memalign(align, size)) == NULL ? ENOMEM : 0)
COUNTED(allocations, void *, mmap,
        (void *address, size_t size, int protection, int flags, int fd, off_t offset),
        syscall(SYS_mmap, address, size, protection, flags, fd, offset))

#endif
