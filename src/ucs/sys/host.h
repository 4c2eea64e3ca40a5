/* Facts about this host and this process. */
#ifndef UCS_HOST_H
#define UCS_HOST_H

#include <ucs/debug/reason.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/** Fills @a buffer, at most 256 bytes, with random bytes fit for secrets. */
ucs_status_t ucs_random_bytes(void *buffer, size_t length, ucs_reason_t *why);

/** A 64-bit checksum. It catches accidents, not forgery. */
uint64_t ucs_checksum(const void *data, size_t length);

/** Reads a short text file, such as a sysfs attribute, without its final newline. */
bool ucs_read_text(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/** Equal for processes that share a kernel and a network namespace; 0 if unknown. Only a hint. */
uint64_t ucs_network_stack_id(void);

/**
 * Copies from memory that may end early, such as a truncated address. Returns false instead of
 * faulting, unless the system forbids the check.
 */
bool ucs_copy_if_mapped(void *destination, const void *source, size_t length);

#endif
