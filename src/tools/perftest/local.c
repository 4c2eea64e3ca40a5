/* --local: gives each side its CPUs. */
#include "sides.h"

#include <tools/pair/local.h>

/* The client gets the first half of the CPUs and the server the last; they share a middle one. */
static bool pin(const perf_cpus_t *cpus, bool is_server)
{
    size_t half = (cpus->count + 1) / 2;

    return perf_cpus_pin(&cpus->ids[is_server ? cpus->count - half : 0], half);
}

static bool run_client(tool_control_t *control, void *arg)
{
    const perf_options_t *options = arg;

    if (!pin(&options->cpus, false)) {
        tool_control_destroy(control);
        return false;
    }
    return perf_run_client(options, control);
}

static bool run_server(tool_control_t *control, void *plan)
{
    return perf_run_server(plan, control);
}

bool perf_run_local(const perf_options_t *options)
{
    perf_options_t placed = *options;
    perf_plan_t plan;
    const tool_local_sides_t sides = {run_client, run_server, &placed, &plan};

    if (placed.cpus.count == 0 && options->plan.threads == 1) {
        perf_cpus_pick_pair(&placed.cpus);
    }
    /* The child inherits the server's CPU. */
    return pin(&placed.cpus, true) && tool_run_local(&perf_dialect, &sides);
}
