#include "adapter.h"

#include <uct/base/module.h>

const uct_module_t *laneway_module(void)
{
    static const uct_module_t module = {
        .version = PACKAGE_VERSION,
        .layout = UCT_MODULE_LAYOUT,
        .bind = uct_module_bind,
        .query = uct_verbs_query,
    };

    return &module;
}
