/*
 * Times a loop without slowing it. A clock read costs as much as a shared-memory operation, so:
 *  - a ping-pong marks each iteration just after its send, while it has to wait anyway;
 *  - other loops read the clock once per group of iterations, sized to last a few microseconds.
 */
#ifndef PERF_METER_H
#define PERF_METER_H

#include "histogram.h"

#include <tools/clock.h>

#include <stdbool.h>

typedef struct perf_meter {
    uint64_t until_sample; /* iterations left in the current group */
    uint64_t group;        /* iterations per sample */
    bool ping_pong;
    uint64_t iterations; /* in finished groups; all of them once stopped */
    uint64_t start_ns;
    uint64_t sample_ns; /* when the clock was last read */
    uint64_t lead_ns;   /* the time that it took to fill the window */
    uint64_t lead_iterations;
    uint64_t thread_ns;         /* once stopped: the time taken, added up over merged meters */
    perf_histogram_t latencies; /* picoseconds per message */
} perf_meter_t;

/** @a outstanding is how many operations the loop keeps in flight. */
void perf_meter_start(perf_meter_t *meter, bool ping_pong, uint64_t outstanding);

/** Counts one iteration. Returns true if that ends a group: then call perf_meter_sample(). */
static inline bool perf_meter_count(perf_meter_t *meter)
{
    return --meter->until_sample == 0;
}

void perf_meter_sample(perf_meter_t *meter);

/** Ends a loop that counted at least one iteration. */
void perf_meter_stop(perf_meter_t *meter);

/** Adds the stopped meter of another thread. The span grows to cover both. */
void perf_meter_merge(perf_meter_t *sum, const perf_meter_t *part);

/** Time from the start to the last sample, or to the stop. */
double perf_meter_seconds(const perf_meter_t *meter);

/** Mean time per message over that span. A round trip counts as two messages. */
double perf_meter_seconds_per_message(const perf_meter_t *meter);

/** Mean seconds per message as each thread saw it, once stopped. */
double perf_meter_latency(const perf_meter_t *meter);

#endif
