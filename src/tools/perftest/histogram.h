/* Counts values in log-linear buckets: each power of two is cut into equal parts. */
#ifndef PERF_HISTOGRAM_H
#define PERF_HISTOGRAM_H

#include <stdint.h>

/* 128 parts, so a bucket's middle is within 0.4% of any value in it. */
#define PERF_HISTOGRAM_BITS    7
#define PERF_HISTOGRAM_BUCKETS ((64 - PERF_HISTOGRAM_BITS + 1) << PERF_HISTOGRAM_BITS)

/* All zeros is an empty histogram. */
typedef struct perf_histogram {
    uint64_t total;
    uint64_t min;
    uint64_t max;
    uint64_t counts[PERF_HISTOGRAM_BUCKETS];
} perf_histogram_t;

/** Counts @a value @a weight times. */
void perf_histogram_add(perf_histogram_t *histogram, uint64_t value, uint64_t weight);

void perf_histogram_merge(perf_histogram_t *sum, const perf_histogram_t *part);

/** The value that @a percent of all values do not exceed. */
uint64_t perf_histogram_percentile(const perf_histogram_t *histogram, double percent);

#endif
