#include "shared_memory.h"

#include "fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

ucs_status_t ucs_shared_memory_create(const char *label, size_t size, int *fd, ucs_reason_t *why)
{
    struct rlimit file_size;

    /* Growing a file past the limit raises SIGXFSZ, which would kill the application. */
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size > file_size.rlim_cur) {
        return ucs_reason_set(why, UCS_ERR_SHMEM_SEGMENT,
                              "%zu bytes of shared memory exceed the file size limit (ulimit -f)",
                              size);
    }

    *fd = ucs_fd_own(memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (*fd < 0) {
        return ucs_reason_set(why, UCS_ERR_SHMEM_SEGMENT, "memfd_create failed: %m%s",
                              ucs_fd_limit_hint(errno));
    }
    if (ftruncate(*fd, (off_t)size) != 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        ucs_fd_close(*fd);
        *fd = -1;
        return ucs_reason_set(why, UCS_ERR_SHMEM_SEGMENT,
                              "cannot size a memfd to %zu bytes and seal it: %m", size);
    }
    return UCS_OK;
}

ucs_status_t ucs_shared_memory_map(int fd, size_t size, void **address, ucs_reason_t *why)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat file;
    void *mapping;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) != 0 ||
        (uint64_t)file.st_size < size) {
        return ucs_reason_set(why, UCS_ERR_SHMEM_SEGMENT,
                              "the descriptor is not sealed shared memory of %zu bytes", size);
    }

    mapping = mmap(*address, size, PROT_READ | PROT_WRITE,
                   MAP_SHARED | (*address != NULL ? MAP_FIXED : 0), fd, 0);
    if (mapping == MAP_FAILED) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "cannot map %zu bytes of shared memory: %m",
                              size);
    }
    *address = mapping;
    return UCS_OK;
}
