#include "histogram.h"

#define PARTS (1U << PERF_HISTOGRAM_BITS)

static unsigned bucket_of(uint64_t value)
{
    /* Values below 2 * PARTS are exact; above, only the leading bits are kept. */
    unsigned dropped_bits = 63 - PERF_HISTOGRAM_BITS - (unsigned)__builtin_clzll(value | PARTS);

    return dropped_bits * PARTS + (unsigned)(value >> dropped_bits);
}

static uint64_t middle_of(unsigned bucket)
{
    unsigned dropped_bits = bucket < PARTS ? 0 : bucket / PARTS - 1;
    uint64_t leading_bits = bucket - dropped_bits * PARTS;

    return (leading_bits << dropped_bits) + (UINT64_C(1) << dropped_bits) / 2;
}

void perf_histogram_add(perf_histogram_t *histogram, uint64_t value, uint64_t weight)
{
    if (histogram->total == 0 || value < histogram->min) {
        histogram->min = value;
    }
    if (value > histogram->max) {
        histogram->max = value;
    }
    histogram->counts[bucket_of(value)] += weight;
    histogram->total += weight;
}

void perf_histogram_merge(perf_histogram_t *sum, const perf_histogram_t *part)
{
    if (part->total == 0) {
        return;
    }
    perf_histogram_add(sum, part->min, 0);
    if (part->max > sum->max) {
        sum->max = part->max;
    }
    for (unsigned bucket = 0; bucket < PERF_HISTOGRAM_BUCKETS; bucket++) {
        sum->counts[bucket] += part->counts[bucket];
    }
    sum->total += part->total;
}

uint64_t perf_histogram_percentile(const perf_histogram_t *histogram, double percent)
{
    double rank = (double)histogram->total * percent / 100;
    unsigned bucket = 0;
    uint64_t seen = histogram->counts[0];

    while ((double)seen < rank && bucket + 1 < PERF_HISTOGRAM_BUCKETS) {
        seen += histogram->counts[++bucket];
    }

    uint64_t value = middle_of(bucket);
    if (value < histogram->min) {
        return histogram->min;
    }
    return value > histogram->max ? histogram->max : value;
}
