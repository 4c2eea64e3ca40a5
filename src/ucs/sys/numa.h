/* NUMA placement. Without libnuma, or where the kernel refuses it, every node is equally near. */
#ifndef UCS_NUMA_H
#define UCS_NUMA_H

#include <stddef.h>

#define UCS_NUMA_UNKNOWN (-1)

/** The node of the CPU that runs the caller. */
int ucs_numa_current_node(void);

/** 0 for the same node or an unknown one; larger is farther. */
unsigned ucs_numa_distance(int from, int to);

/** Asks that the untouched pages of a page-aligned range come from @a node while it has room. */
void ucs_numa_prefer(void *address, size_t length, int node);

#endif
