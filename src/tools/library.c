#include "library.h"

#include "error.h"

/* The library has logged the details of any failure in these. */
bool tool_library_read_settings(tool_library_t *library)
{
    *library = (tool_library_t){0};
    return tool_check(ucp_config_read(NULL, NULL, &library->config), "read the settings");
}

bool tool_library_set(tool_library_t *library, const char *name, const char *value)
{
    return tool_check(ucp_config_modify(library->config, name, value), "change a setting");
}

bool tool_library_start(tool_library_t *library, uint64_t features)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    const ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                               .thread_mode = UCS_THREAD_MODE_SINGLE};

    return tool_check(ucp_init(&params, library->config, &library->context), "start the library") &&
           tool_check(ucp_worker_create(library->context, &worker_params, &library->worker),
                      "create a worker");
}

bool tool_library_open(tool_library_t *library, uint64_t features)
{
    return tool_library_read_settings(library) && tool_library_start(library, features);
}

void tool_library_close(tool_library_t *library)
{
    if (library->worker != NULL) {
        ucp_worker_destroy(library->worker);
    }
    if (library->context != NULL) {
        ucp_cleanup(library->context);
    }
    if (library->config != NULL) {
        ucp_config_release(library->config);
    }
    *library = (tool_library_t){0};
}
