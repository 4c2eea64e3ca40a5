#include "meter.h"

#include <string.h>

/* A clock read is about 1% of this. */
#define MIN_GROUP_NS 2500
#define MAX_GROUP    4096

void perf_meter_start(perf_meter_t *meter, bool ping_pong, uint64_t outstanding)
{
    memset(meter, 0, sizeof(*meter));
    meter->ping_pong = ping_pong;
    meter->group = outstanding;
    meter->until_sample = outstanding;
    meter->start_ns = tool_now_ns();
    meter->sample_ns = meter->start_ns;
}

static void record(perf_meter_t *meter, uint64_t span_ns, uint64_t iterations)
{
    uint64_t picoseconds = span_ns * 1000 / iterations / (meter->ping_pong ? 2 : 1);

    perf_histogram_add(&meter->latencies, picoseconds, iterations);
}

void perf_meter_sample(perf_meter_t *meter)
{
    uint64_t now = tool_now_ns();
    uint64_t span_ns = now - meter->sample_ns;

    meter->iterations += meter->group;
    meter->sample_ns = now;

    if (meter->lead_iterations == 0) {
        /* Filling the window only starts operations. It makes one sample with the final drain. */
        meter->lead_ns = span_ns;
        meter->lead_iterations = meter->group;
        meter->group = 1;
    } else {
        record(meter, span_ns, meter->group);
        if (!meter->ping_pong && span_ns < MIN_GROUP_NS && meter->group < MAX_GROUP) {
            meter->group *= 2;
        }
    }
    meter->until_sample = meter->group;
}

void perf_meter_stop(perf_meter_t *meter)
{
    uint64_t now = tool_now_ns();
    uint64_t unsampled = meter->group - meter->until_sample;

    record(meter, meter->lead_ns + (now - meter->sample_ns), meter->lead_iterations + unsampled);
    meter->iterations += unsampled;
    meter->sample_ns = now;
    meter->thread_ns = now - meter->start_ns;
}

void perf_meter_merge(perf_meter_t *sum, const perf_meter_t *part)
{
    if (part->start_ns < sum->start_ns) {
        sum->start_ns = part->start_ns;
    }
    if (part->sample_ns > sum->sample_ns) {
        sum->sample_ns = part->sample_ns;
    }
    sum->iterations += part->iterations;
    sum->thread_ns += part->thread_ns;
    perf_histogram_merge(&sum->latencies, &part->latencies);
}

double perf_meter_seconds(const perf_meter_t *meter)
{
    /* A coarse clock may not tick during a short run, and rates divide by this. */
    uint64_t span_ns = meter->sample_ns > meter->start_ns ? meter->sample_ns - meter->start_ns : 1;

    return (double)span_ns / (double)TOOL_NS_PER_SECOND;
}

static double count_messages(const perf_meter_t *meter)
{
    return (double)meter->iterations * (meter->ping_pong ? 2 : 1);
}

double perf_meter_seconds_per_message(const perf_meter_t *meter)
{
    return perf_meter_seconds(meter) / count_messages(meter);
}

double perf_meter_latency(const perf_meter_t *meter)
{
    return (double)meter->thread_ns / (double)TOOL_NS_PER_SECOND / count_messages(meter);
}
