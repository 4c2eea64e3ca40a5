/* The client's output. Tables and CSV appear row by row; JSON is one document at the end. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include "meter.h"
#include "plan.h"

#include <tools/json.h>

typedef enum perf_format {
    PERF_FORMAT_TABLE,
    PERF_FORMAT_CSV,
    PERF_FORMAT_JSON
} perf_format_t;

typedef struct perf_report {
    perf_format_t format;
    const perf_plan_t *plan;
    json_t *lanes;
    json_t *gpu_paths;
    const char *gpu_path; /* of the latest size */
    json_t *results;
} perf_report_t;

void perf_report_init(perf_report_t *report, perf_format_t format, const perf_plan_t *plan);

/** Notes the present state of the paths to the peer. */
void perf_report_update_lanes(perf_report_t *report, ucp_ep_h ep);

/** Notes the counts from perf_gpu_paths_gather() after a size, and whether a kernel had a mapping.
 */
void perf_report_update_gpu_paths(perf_report_t *report, json_t *paths, bool mapped);

/** Prints what comes before the first result. */
void perf_report_begin(const perf_report_t *report);

void perf_report_result(perf_report_t *report, uint64_t size, const perf_meter_t *meter,
                        uint64_t sleeps);

/** Ends the output, with the recorded error if there is one, and frees the report. */
void perf_report_finish(perf_report_t *report);

#endif
