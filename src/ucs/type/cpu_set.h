/* A set of CPU numbers. Numbers outside 0..UCS_CPU_SETSIZE-1 are never members. */
#ifndef UCS_TYPE_CPU_SET_H
#define UCS_TYPE_CPU_SET_H

#include <ucs/sys/compiler_def.h>

#include <string.h>

typedef unsigned long ucs_cpu_mask_t;

#define UCS_CPU_SETSIZE 1024
#define UCS_NCPUBITS    (sizeof(ucs_cpu_mask_t) * 8)

typedef struct {
    ucs_cpu_mask_t ucs_bits[UCS_CPU_SETSIZE / UCS_NCPUBITS];
} ucs_cpu_set_t;

static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t *set)
{
    size_t index = (size_t)cpu;

    return index < UCS_CPU_SETSIZE &&
           (set->ucs_bits[index / UCS_NCPUBITS] >> (index % UCS_NCPUBITS) & 1);
}

static inline void ucs_cpu_set_assign(ucs_cpu_set_t *set, size_t cpu, int member)
{
    if (cpu < UCS_CPU_SETSIZE && ucs_cpu_is_set((int)cpu, set) != member) {
        set->ucs_bits[cpu / UCS_NCPUBITS] ^= UCS_BIT(cpu % UCS_NCPUBITS);
    }
}

#define UCS_CPU_ZERO(set)     ((void)memset((set), 0, sizeof(ucs_cpu_set_t)))
#define UCS_CPU_SET(cpu, set) ucs_cpu_set_assign((set), (cpu), 1)
#define UCS_CPU_CLR(cpu, set) ucs_cpu_set_assign((set), (cpu), 0)

#endif
