/* Walks this process's memory mappings upwards, as the kernel lists them. */
#ifndef UCS_MAPPINGS_H
#define UCS_MAPPINGS_H

#include "ranges.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct ucs_mapping {
    ucs_range_t range;
    bool readable;
    bool private_anonymous; /* No file and no other process has a say in its pages */
} ucs_mapping_t;

typedef struct ucs_mappings {
    int fd;
    bool by_text; /* Before Linux 6.11, the only way is to read the list from its start */
    size_t text_next;
    size_t text_end;
    char text[2048];
} ucs_mappings_t;

/** Returns false with errno set on failure. */
bool ucs_mappings_open(ucs_mappings_t *walk);
void ucs_mappings_close(ucs_mappings_t *walk);

/** Finds the first mapping that ends above @a address, which must lie past the last one found. */
bool ucs_mappings_next(ucs_mappings_t *walk, uintptr_t address, ucs_mapping_t *mapping);

#endif
