#include <ucs/sys/numa.h>

#include "compiler.h"

#ifdef HAVE_NUMA

#include <limits.h>
#include <numa.h>
#include <numaif.h>
#include <sched.h>

#define NODES_MAX      1024
#define NODES_PER_WORD (sizeof(unsigned long) * CHAR_BIT)

int ucs_numa_current_node(void)
{
    unsigned node;

    if (numa_available() < 0 || numa_max_node() == 0 || getcpu(NULL, &node) != 0) {
        return UCS_NUMA_UNKNOWN;
    }
    return (int)node;
}

unsigned ucs_numa_distance(int from, int to)
{
    if (from == to || from < 0 || to < 0) {
        return 0;
    }
    return (unsigned)numa_distance(from, to);
}

void ucs_numa_prefer(void *address, size_t length, int node)
{
    unsigned long nodes[NODES_MAX / NODES_PER_WORD] = {0};

    if (node < 0 || node >= NODES_MAX) {
        return;
    }
    nodes[node / NODES_PER_WORD] = 1UL << (node % NODES_PER_WORD);
    /* Placement is a hint: a refusal leaves the pages with whoever touches them first. */
    mbind(address, length, MPOL_PREFERRED, nodes, NODES_MAX + 1, 0);
}

#else

int ucs_numa_current_node(void)
{
    return UCS_NUMA_UNKNOWN;
}

unsigned ucs_numa_distance(UCS_UNUSED int from, UCS_UNUSED int to)
{
    return 0;
}

void ucs_numa_prefer(UCS_UNUSED void *address, UCS_UNUSED size_t length, UCS_UNUSED int node)
{
}

#endif
