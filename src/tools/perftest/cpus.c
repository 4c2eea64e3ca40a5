#include "cpus.h"

#include <tools/error.h>

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#define LINE_SIZE 48

/* Leaves @a line empty if the file cannot be read. */
static void read_line(const char *path, char line[LINE_SIZE])
{
    FILE *file = fopen(path, "re");

    if (file == NULL || fgets(line, LINE_SIZE, file) == NULL) {
        line[0] = '\0';
    }
    if (file != NULL) {
        fclose(file);
    }
}

static void read_siblings(uint64_t cpu, char siblings[LINE_SIZE])
{
    char path[128];

    snprintf(path, sizeof(path),
             "/sys/devices/system/cpu/cpu%" PRIu64 "/topology/thread_siblings_list", cpu);
    read_line(path, siblings);
}

static bool share_core(uint64_t first, uint64_t second)
{
    char first_siblings[LINE_SIZE];
    char second_siblings[LINE_SIZE];

    read_siblings(first, first_siblings);
    read_siblings(second, second_siblings);
    return strcmp(first_siblings, second_siblings) == 0;
}

static void list_allowed(perf_cpus_t *cpus)
{
    cpu_set_t set;

    cpus->count = 0;
    if (sched_getaffinity(0, sizeof(set), &set) != 0) {
        return;
    }
    for (uint64_t cpu = 0; cpu < PERF_MAX_CPUS; cpu++) {
        if (CPU_ISSET(cpu, &set)) {
            cpus->ids[cpus->count++] = cpu;
        }
    }
}

bool perf_cpus_pin(const uint64_t *ids, size_t count)
{
    cpu_set_t set;

    /* The kernel drops unusable CPUs from a set in silence, so each is first tried alone. */
    CPU_ZERO(&set);
    for (size_t i = 0; i < count; i++) {
        cpu_set_t alone;
        CPU_ZERO(&alone);
        CPU_SET(ids[i], &alone);
        if (sched_setaffinity(0, sizeof(alone), &alone) != 0) {
            return tool_fail("CPU %" PRIu64 " does not exist or is not allowed", ids[i]);
        }
        CPU_SET(ids[i], &set);
    }
    return count == 0 || sched_setaffinity(0, sizeof(set), &set) == 0 ||
           tool_fail("cannot run on the CPUs given with -c");
}

void perf_cpus_pick_pair(perf_cpus_t *pair)
{
    list_allowed(pair);
    for (size_t i = 1; i < pair->count; i++) {
        if (!share_core(pair->ids[0], pair->ids[i])) {
            pair->ids[1] = pair->ids[i];
            break;
        }
    }
    pair->count = pair->count < 2 ? 0 : 2;
}

void perf_cpus_place(char place[PERF_PLACE_SIZE])
{
    perf_cpus_t allowed;
    char boot_id[LINE_SIZE];

    list_allowed(&allowed);
    read_line("/proc/sys/kernel/random/boot_id", boot_id);
    memset(place, 0, PERF_PLACE_SIZE);
    if (allowed.count == 1 && boot_id[0] != '\0') {
        snprintf(place, PERF_PLACE_SIZE, "%s%u", boot_id, (unsigned)allowed.ids[0]);
    }
}
