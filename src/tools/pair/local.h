/* --local: both sides on this machine, joined by a socket pair. Neither outlives the other. */
#ifndef TOOLS_LOCAL_H
#define TOOLS_LOCAL_H

#include "control.h"

/* Each side takes over its control connection. */
typedef struct tool_local_sides {
    bool (*client)(tool_control_t *control, void *arg);
    bool (*server)(tool_control_t *control, void *opening);
    void *arg;
    void *opening; /* Room for what the dialect reads first */
} tool_local_sides_t;

/** Runs the client here and the server in a child process, which has ended when this returns. */
bool tool_run_local(const tool_dialect_t *dialect, const tool_local_sides_t *sides);

#endif
