/* Loads modules, from the library's own folder and no other. */
#include "module.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uct_imports_t imports = {
    .vlog = ucs_vlog,
    .fd_hold_forks = ucs_fd_hold_forks,
    .fd_record = ucs_fd_record,
    .fd_close = ucs_fd_close,
    .fd_adopt = ucs_fd_adopt,
    .fd_disown = ucs_fd_disown,
    .fd_limit_hint = ucs_fd_limit_hint,
    .lane_name = ucs_lane_name,
    .settings_allow_device = ucs_settings_allow_device,
};

/* Follows links, because the library may have been found through one in another folder. */
static bool find_module(const char *name, char path[PATH_MAX], ucs_reason_t *why)
{
    Dl_info library;

    if (dladdr(&imports, &library) == 0 || library.dli_fname == NULL) {
        ucs_reason_format(why, "the library cannot find its own file");
        return false;
    }
    if (realpath(library.dli_fname, path) == NULL) {
        ucs_reason_format(why, "cannot find %s: %m", library.dli_fname);
        return false;
    }
    *strrchr(path, '/') = '\0';
    ucs_text_append(path, PATH_MAX, "/laneway_%s.so", name);
    return true;
}

static const uct_module_t *check_module(void *handle, const char *path, ucs_reason_t *why)
{
    const uct_module_t *(*entry)(void) = dlsym(handle, "laneway_module");
    const uct_module_t *module;

    if (entry == NULL) {
        ucs_reason_format(why, "%s is not a Laneway module", path);
        return NULL;
    }
    module = entry();
    if (strcmp(module->version, PACKAGE_VERSION) != 0 || module->layout != UCT_MODULE_LAYOUT) {
        ucs_reason_format(why, "%s is from another build (release %s; the library's is %s)", path,
                          module->version, PACKAGE_VERSION);
        return NULL;
    }
    return module;
}

const uct_module_t *uct_module_load(const char *name, ucs_reason_t *why)
{
    const uct_module_t *module;
    char path[PATH_MAX];
    void *handle;

    if (!find_module(name, path, why)) {
        return NULL;
    }
    /* RTLD_NOW: a missing symbol must fail here, and not end the process at its first use. */
    handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (handle == NULL) {
        ucs_reason_format(why, "%s", dlerror());
        return NULL;
    }
    module = check_module(handle, path, why);
    if (module == NULL) {
        dlclose(handle);
        return NULL;
    }
    module->bind(&imports);
    return module;
}
