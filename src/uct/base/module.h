/*
 * Modules: code that needs libraries which not every host has. One lies beside the library as
 * laneway_NAME.so, and is loaded when needed and never unloaded.
 *
 * The library's symbols are hidden, so a module links its own copy of the code that has no state.
 * The rest reaches it through a table, behind functions of the usual names (imports.c).
 */
#ifndef UCT_MODULE_H
#define UCT_MODULE_H

#include <uct/api/gpu.h>
#include <uct/api/transport.h>

#include <stdarg.h>

typedef struct uct_imports {
    void (*vlog)(ucs_log_level_t level, const char *format, va_list args);
    void (*fd_hold_forks)(void);
    int (*fd_record)(int fd);
    void (*fd_close)(int fd);
    void (*fd_adopt)(int fd);
    void (*fd_disown)(int fd);
    const char *(*fd_limit_hint)(int error);
    const char *(*lane_name)(ucs_lane_t lane);
    bool (*settings_allow_device)(const ucs_settings_t *settings, const char *name);
} uct_imports_t;

/* Tells apart most builds of one release that disagree on the shared structures. */
#define UCT_MODULE_LAYOUT                                                                          \
    (sizeof(uct_imports_t) + 3 * sizeof(uct_device_t) + 5 * sizeof(uct_transport_t) +              \
     7 * sizeof(uct_conn_t) + 11 * sizeof(uct_conn_ops_t) + 13 * sizeof(uct_host_t) +              \
     17 * sizeof(ucs_loop_t) + 19 * sizeof(ucs_settings_t) + 23 * sizeof(uct_gpu_ops_t))

typedef struct uct_module {
    /* These two stay first in every release. Both must equal the library's. */
    const char *version; /* PACKAGE_VERSION */
    size_t layout;       /* UCT_MODULE_LAYOUT */

    /** Comes before any other call, and may come again. Always uct_module_bind(). */
    void (*bind)(const uct_imports_t *imports);
    /** As a transport's `query`, for all of the module's transports. NULL if it has none. */
    ucs_status_t (*query)(const ucs_settings_t *settings, uct_device_list_t *list);
    const uct_gpu_ops_t *gpu; /* NULL unless it drives a GPU */
} uct_module_t;

/** In the library. Returns NULL and says why on failure. Any thread may call it. */
const uct_module_t *uct_module_load(const char *name, ucs_reason_t *why);

/** In a module: all that it exports. */
__attribute__((visibility("default"))) const uct_module_t *laneway_module(void);

/** In a module. */
void uct_module_bind(const uct_imports_t *imports);

#endif
