/* A set of address ranges that may overlap, searched in logarithmic time. It never allocates. */
#ifndef UCS_RANGES_H
#define UCS_RANGES_H

#include <stdint.h>

typedef struct ucs_range {
    uintptr_t start;
    uintptr_t end; /* The first address past it */
} ucs_range_t;

/* Embed one in each member. Its range must not change while it is in a set. */
typedef struct ucs_range_node {
    ucs_range_t range;
    uintptr_t subtree_end; /* The greatest end here or below */
    struct ucs_range_node *left;
    struct ucs_range_node *right;
} ucs_range_node_t;

/* All zeroes is the empty set. */
typedef struct ucs_ranges {
    ucs_range_node_t *root;
} ucs_ranges_t;

void ucs_ranges_insert(ucs_ranges_t *set, ucs_range_node_t *node);
void ucs_ranges_remove(ucs_ranges_t *set, ucs_range_node_t *node);

/**
 * These return the next match in order of start, or NULL. @a previous is NULL or the last result,
 * which may have been removed since. @a range must not be empty.
 */
ucs_range_node_t *ucs_ranges_next_covering(const ucs_ranges_t *set, ucs_range_t range,
                                           const ucs_range_node_t *previous);
ucs_range_node_t *ucs_ranges_next_overlapping(const ucs_ranges_t *set, ucs_range_t range,
                                              const ucs_range_node_t *previous);

#endif
