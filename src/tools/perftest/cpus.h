/* Where the two sides run. */
#ifndef PERF_CPUS_H
#define PERF_CPUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PERF_MAX_CPUS   1024
#define PERF_PLACE_SIZE 64

typedef struct perf_cpus {
    size_t count;
    uint64_t ids[PERF_MAX_CPUS];
} perf_cpus_t;

/** Confines this process to the @a count CPUs at @a ids. Does nothing for an empty list. */
bool perf_cpus_pin(const uint64_t *ids, size_t count);

/** Picks two allowed CPUs, on different cores if possible; none if only one is allowed. */
void perf_cpus_pick_pair(perf_cpus_t *pair);

/** Names the machine and the one CPU that this process is confined to; empty if it is not. */
void perf_cpus_place(char place[PERF_PLACE_SIZE]);

#endif
