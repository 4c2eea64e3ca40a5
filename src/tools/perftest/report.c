#include "report.h"

#include "gpu_paths.h"

#include <tools/error.h>

#include <laneway.h>

#include <inttypes.h>
#include <string.h>

#define MIB (1024.0 * 1024.0)

static const struct {
    const char *key;
    const char *heading;
    double percent;
} percentiles[] = {
    {"p50", "50%", 50}, {"p90", "90%", 90}, {"p99", "99%", 99}, {"p99_9", "99.9%", 99.9}};

#define NUM_PERCENTILES (sizeof(percentiles) / sizeof(percentiles[0]))

void perf_report_init(perf_report_t *report, perf_format_t format, const perf_plan_t *plan)
{
    *report = (perf_report_t){.format = format,
                              .plan = plan,
                              .lanes = json_array(),
                              .gpu_paths = json_array(),
                              .gpu_path = "none",
                              .results = json_array()};
}

static void add_lane(const laneway_lane_t *lane, void *lanes)
{
    json_t *entry = json_object();

    json_object_set_new(entry, "lane", tool_json_text(lane->lane));
    json_object_set_new(entry, "device", tool_json_text(lane->device));
    json_object_set_new(entry, "remote", tool_json_text(lane->remote));
    json_object_set_new(entry, "state", json_string(laneway_lane_state_name(lane->state)));
    json_object_set_new(entry, "reason", tool_json_text(lane->reason));
    json_array_append_new(lanes, entry);
}

void perf_report_update_lanes(perf_report_t *report, ucp_ep_h ep)
{
    json_array_clear(report->lanes);
    laneway_ep_lanes(ep, add_lane, report->lanes);
}

void perf_report_update_gpu_paths(perf_report_t *report, json_t *paths, bool mapped)
{
    const char *busiest = perf_gpu_paths_busiest(report->gpu_paths, paths);

    /* The library counts only the payloads for which it has a choice. */
    report->gpu_path = busiest != NULL ? busiest : "inline";
    if (mapped) {
        report->gpu_path = "mapped";
    }
    json_decref(report->gpu_paths);
    report->gpu_paths = json_incref(paths);
}

static void print_gpu_refusals(const perf_report_t *report)
{
    for (size_t i = 0; i < json_array_size(report->gpu_paths); i++) {
        const json_t *path = json_array_get(report->gpu_paths, i);
        const char *reason = tool_json_get_text(path, "reason");
        if (reason[0] != '\0') {
            printf("GPU path %s was refused: %s\n", tool_json_get_text(path, "name"), reason);
        }
    }
}

/* NULL if there is none. */
static const json_t *active_lane(const perf_report_t *report)
{
    const char *active = laneway_lane_state_name(LANEWAY_LANE_ACTIVE);

    for (size_t i = 0; i < json_array_size(report->lanes); i++) {
        const json_t *lane = json_array_get(report->lanes, i);
        if (strcmp(tool_json_get_text(lane, "state"), active) == 0) {
            return lane;
        }
    }
    return NULL;
}

static void print_lanes(const perf_report_t *report, FILE *stream)
{
    for (size_t i = 0; i < json_array_size(report->lanes); i++) {
        const json_t *lane = json_array_get(report->lanes, i);
        const char *remote = tool_json_get_text(lane, "remote");
        fprintf(stream, "%-7s%-9s%s/%s%s%s: %s\n", i == 0 ? "Lanes:" : "",
                tool_json_get_text(lane, "state"), tool_json_get_text(lane, "lane"),
                tool_json_get_text(lane, "device"), remote[0] != '\0' ? " to " : "", remote,
                tool_json_get_text(lane, "reason"));
    }
}

static void print_table_head(const perf_report_t *report)
{
    const perf_plan_t *plan = report->plan;

    printf("Test:  %s (%s), %" PRIu64 " in flight", plan->test->name, plan->test->summary,
           plan->outstanding);
    if (plan->threads > 1) {
        printf(" in each of %" PRIu64 " threads", plan->threads);
    }
    if (perf_test_is_am(plan->test)) {
        printf(", header of %" PRIu64 " bytes, protocol %s", plan->header_size,
               perf_protocol_names[plan->protocol]);
    }
    if (perf_plan_uses_gpu(plan)) {
        printf(", from %s to %s memory", perf_memory_names[plan->from],
               perf_memory_names[plan->to]);
    }
    printf("%s%s\n", plan->sleeps ? ", sleeping" : "", plan->verify ? ", verified" : "");
    print_lanes(report, stdout);

    printf("\n%22s %s\n", "",
           plan->test->ping_pong ? "---------- one-way latency, microseconds ------------"
                                 : "---------- time per operation, microseconds ---------");
    printf("%11s %10s %9s", "bytes", "iterations", "mean");
    for (size_t i = 0; i < NUM_PERCENTILES; i++) {
        printf(" %10s", percentiles[i].heading);
    }
    printf(" %10s %11s%s\n", "MiB/s", "messages/s", perf_plan_uses_gpu(plan) ? "  GPU path" : "");
}

static void print_table_row(const perf_report_t *report, const json_t *result)
{
    const json_t *latency = json_object_get(result, "latency_us");

    printf("%11.0f %10.0f %9.3f", tool_json_get_number(result, "size"),
           tool_json_get_number(result, "iterations"), tool_json_get_number(latency, "mean"));
    for (size_t i = 0; i < NUM_PERCENTILES; i++) {
        printf(" %10.3f", tool_json_get_number(latency, percentiles[i].key));
    }
    printf(" %10.1f %11.0f", tool_json_get_number(result, "bytes_per_second") / MIB,
           tool_json_get_number(result, "messages_per_second"));
    if (perf_plan_uses_gpu(report->plan)) {
        printf("  %s", report->gpu_path);
    }
    putchar('\n');
}

static void print_csv_head(void)
{
    fputs("test,lane,device,size,iterations,mean_us", stdout);
    for (size_t i = 0; i < NUM_PERCENTILES; i++) {
        printf(",%s_us", percentiles[i].key);
    }
    puts(",bytes_per_second,messages_per_second,gpu_path");
}

static void print_csv_row(const perf_report_t *report, const json_t *result)
{
    const json_t *latency = json_object_get(result, "latency_us");

    printf("%s,%s,%s,%.0f,%.0f,%.4f", report->plan->test->name, tool_json_get_text(result, "lane"),
           tool_json_get_text(result, "device"), tool_json_get_number(result, "size"),
           tool_json_get_number(result, "iterations"), tool_json_get_number(latency, "mean"));
    for (size_t i = 0; i < NUM_PERCENTILES; i++) {
        printf(",%.4f", tool_json_get_number(latency, percentiles[i].key));
    }
    printf(",%.0f,%.2f,%s\n", tool_json_get_number(result, "bytes_per_second"),
           tool_json_get_number(result, "messages_per_second"), report->gpu_path);
}

void perf_report_begin(const perf_report_t *report)
{
    if (report->format == PERF_FORMAT_TABLE) {
        print_table_head(report);
    } else if (report->format == PERF_FORMAT_CSV) {
        print_csv_head();
    }
    fflush(stdout);
}

static json_t *microseconds(uint64_t picoseconds)
{
    return json_real((double)picoseconds / 1e6);
}

static json_t *describe_latency(const perf_meter_t *meter)
{
    const perf_histogram_t *histogram = &meter->latencies;
    json_t *latency = json_object();

    json_object_set_new(latency, "mean", json_real(perf_meter_latency(meter) * 1e6));
    json_object_set_new(latency, "min", microseconds(histogram->min));
    for (size_t i = 0; i < NUM_PERCENTILES; i++) {
        uint64_t value = perf_histogram_percentile(histogram, percentiles[i].percent);
        json_object_set_new(latency, percentiles[i].key, microseconds(value));
    }
    json_object_set_new(latency, "max", microseconds(histogram->max));
    return latency;
}

static void set_count(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

void perf_report_result(perf_report_t *report, uint64_t size, const perf_meter_t *meter,
                        uint64_t sleeps)
{
    const json_t *lane = active_lane(report);
    double rate = 1 / perf_meter_seconds_per_message(meter);
    json_t *result = json_object();

    set_count(result, "size", size);
    json_object_set_new(result, "lane", json_string(tool_json_get_text(lane, "lane")));
    json_object_set_new(result, "device", json_string(tool_json_get_text(lane, "device")));
    set_count(result, "iterations", meter->iterations);
    set_count(result, "warmup", perf_plan_warmup(report->plan, size));
    set_count(result, "iterations_per_sample", meter->group);
    json_object_set_new(result, "seconds", json_real(perf_meter_seconds(meter)));
    json_object_set_new(result, "latency_us", describe_latency(meter));
    json_object_set_new(result, "bytes_per_second", json_real(rate * (double)size));
    json_object_set_new(result, "messages_per_second", json_real(rate));
    set_count(result, "sleeps", sleeps);
    json_object_set_new(result, "gpu_path", json_string(report->gpu_path));
    json_array_append_new(report->results, result);

    if (report->format == PERF_FORMAT_TABLE) {
        print_table_row(report, result);
    } else if (report->format == PERF_FORMAT_CSV) {
        print_csv_row(report, result);
    }
    fflush(stdout);
}

static void print_json(const perf_report_t *report, bool failed)
{
    const perf_plan_t *plan = report->plan;
    json_t *document = json_object();

    json_object_set_new(document, "version", json_string(laneway_version()));
    json_object_set_new(document, "test", json_string(plan->test->name));
    set_count(document, "outstanding", plan->outstanding);
    set_count(document, "threads", plan->threads);
    json_object_set_new(document, "wait", json_string(perf_wait_names[plan->sleeps]));
    set_count(document, "header_size", plan->header_size);
    json_object_set_new(document, "protocol", json_string(perf_protocol_names[plan->protocol]));
    json_object_set_new(
        document, "memory",
        json_pack("[ss]", perf_memory_names[plan->from], perf_memory_names[plan->to]));
    json_object_set_new(document, "verified", json_boolean(plan->verify && !failed));
    json_object_set(document, "lanes", report->lanes);
    json_object_set(document, "gpu_paths", report->gpu_paths);
    json_object_set(document, "results", report->results);
    json_object_set_new(document, "error", failed ? tool_json_text(tool_error()) : json_null());
    tool_json_print(document);
    json_decref(document);
}

void perf_report_finish(perf_report_t *report)
{
    bool failed = tool_error()[0] != '\0';

    if (report->format == PERF_FORMAT_JSON) {
        print_json(report, failed);
    } else if (failed && active_lane(report) == NULL) {
        print_lanes(report, stderr);
    } else if (report->format == PERF_FORMAT_TABLE) {
        print_gpu_refusals(report);
    }
    json_decref(report->lanes);
    json_decref(report->gpu_paths);
    json_decref(report->results);
}
