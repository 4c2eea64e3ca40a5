/* A context and one worker, set up from the environment. */
#ifndef TOOLS_LIBRARY_H
#define TOOLS_LIBRARY_H

#include <ucp/api/ucp.h>

#include <stdbool.h>

typedef struct tool_library {
    ucp_config_t *config;
    ucp_context_h context;
    ucp_worker_h worker;
} tool_library_t;

/** Opens the library with the UCP_FEATURE_* bits @a features. Close it even after a failure. */
bool tool_library_open(tool_library_t *library, uint64_t features);

/* The same in stages, for changing settings in between. */
bool tool_library_read_settings(tool_library_t *library);
bool tool_library_set(tool_library_t *library, const char *name, const char *value);
bool tool_library_start(tool_library_t *library, uint64_t features);

/** Releases the members that are not NULL. */
void tool_library_close(tool_library_t *library);

#endif
