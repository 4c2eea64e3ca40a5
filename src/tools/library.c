#include "library.h"

#include "error.h"

bool tool_library_open(tool_library_t *library, uint64_t features)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    const ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                               .thread_mode = UCS_THREAD_MODE_SINGLE};

    /* The library has logged the details of any failure here. */
    *library = (tool_library_t){0};
    return tool_check(ucp_config_read(NULL, NULL, &library->config), "read the settings") &&
           tool_check(ucp_init(&params, library->config, &library->context), "start the library") &&
           tool_check(ucp_worker_create(library->context, &worker_params, &library->worker),
                      "create a worker");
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
