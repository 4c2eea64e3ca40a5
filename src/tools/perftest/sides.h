/* A whole run, as each side sees it. */
#ifndef PERF_SIDES_H
#define PERF_SIDES_H

#include "dialect.h"
#include "options.h"

/** Measures and reports. Takes over @a control; if that is NULL, dials options->host. */
bool perf_run_client(const perf_options_t *options, tool_control_t *control);

/** Serves @a plan, which the client at the other end of @a control sent. Takes over @a control. */
bool perf_run_server(const perf_plan_t *plan, tool_control_t *control);

/** Runs the client here and the server in a child process, which has ended when this returns. */
bool perf_run_local(const perf_options_t *options);

#endif
