#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium/crypto_shorthash.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

ucs_status_t ucs_random_bytes(void *buffer, size_t length, ucs_reason_t *why)
{
    ssize_t result;

    do {
        result = getrandom(buffer, length, 0);
    } while (result < 0 && errno == EINTR);

    if (result != (ssize_t)length) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "getrandom failed: %m");
    }
    return UCS_OK;
}

uint64_t ucs_checksum(const void *data, size_t length)
{
    static const unsigned char no_key[crypto_shorthash_KEYBYTES];
    uint64_t checksum;

    crypto_shorthash((unsigned char *)&checksum, data, length, no_key);
    return checksum;
}

bool ucs_read_text(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    ssize_t length;
    int fd;

    va_start(args, path_format);
    vsnprintf(path, sizeof(path), path_format, args);
    va_end(args);

    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    length = read(fd, text, size - 1);
    close(fd);
    if (length <= 0) {
        return false;
    }
    text[text[length - 1] == '\n' ? length - 1 : length] = '\0';
    return true;
}

uint64_t ucs_network_stack_id(void)
{
    struct stat network_namespace;
    char identity[96];

    if (!ucs_read_text(identity, sizeof(identity) / 2, "/proc/sys/kernel/random/boot_id") ||
        stat("/proc/thread-self/ns/net", &network_namespace) != 0) {
        return 0;
    }
    ucs_text_append(identity, sizeof(identity), "/%ju", (uintmax_t)network_namespace.st_ino);
    return ucs_checksum(identity, strlen(identity));
}

bool ucs_copy_if_mapped(void *destination, const void *source, size_t length)
{
    struct iovec to = {destination, length};
    struct iovec from = {(void *)source, length};
    long copied = syscall(SYS_process_vm_readv, getpid(), &to, 1, &from, 1, 0);

    if (copied < 0 && errno != EFAULT) {
        memcpy(destination, source, length);
        return true;
    }
    return copied == (long)length;
}
