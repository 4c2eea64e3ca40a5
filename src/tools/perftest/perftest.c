/* laneway perftest: picks this process's role. */
#include "options.h"
#include "sides.h"

#include <tools/commands.h>
#include <tools/error.h>
#include <tools/library.h>
#include <tools/pair/net.h>

#include <stdlib.h>

/* Bad settings should show now, not when a client arrives. */
static bool try_library(void)
{
    tool_library_t library;
    bool ok = tool_library_open(&library, UCP_FEATURE_TAG);

    tool_library_close(&library);
    return ok;
}

static bool serve_one_client(const perf_options_t *options)
{
    perf_plan_t plan;

    if (!try_library()) {
        return false;
    }

    tool_control_t *control =
        tool_net_accept(&perf_dialect, options->bind_address, options->port, &plan);
    if (control == NULL) {
        return false;
    }
    tool_note("serving %s; the client prints the results", plan.test->name);
    return perf_run_server(&plan, control);
}

static bool run(const perf_options_t *options)
{
    if (options->local) {
        return perf_run_local(options);
    }
    if (!perf_cpus_pin(options->cpus.ids, options->cpus.count)) {
        return false;
    }
    return options->host != NULL ? perf_run_client(options, NULL) : serve_one_client(options);
}

int tool_perftest(int argc, char **argv)
{
    perf_options_t options;

    if (!perf_options_parse(argc, argv, &options)) {
        return TOOL_EXIT_USAGE;
    }
    if (options.help) {
        perf_options_print_help();
        return EXIT_SUCCESS;
    }
    return run(&options) ? EXIT_SUCCESS : EXIT_FAILURE;
}
