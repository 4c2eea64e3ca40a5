/* The command line of laneway perftest. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "cpus.h"
#include "plan.h"
#include "report.h"

typedef struct perf_options {
    perf_plan_t plan;         /* checked, unless this is a server */
    const char *host;         /* the server to dial; NULL for a server and for --local */
    const char *bind_address; /* NULL for every address */
    uint16_t port;
    perf_cpus_t cpus; /* empty without -c */
    perf_format_t format;
    bool local;
    bool final_only;
    bool help;
} perf_options_t;

bool perf_options_parse(int argc, char **argv, perf_options_t *options);

void perf_options_print_help(void);

#endif
