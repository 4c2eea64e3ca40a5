/* The module's one entry. */
#include "internal.h"

#include <uct/base/module.h>

static const uct_gpu_place_t *place_of(const uct_gpu_home_t *home)
{
    return &home->place;
}

static const uct_gpu_ops_t ops = {
    .open = uct_cuda_open,
    .identify = uct_cuda_identify,
    .adopt = uct_cuda_adopt,
    .is_pinned = uct_cuda_is_pinned,
    .current_home = uct_cuda_current_home,
    .place = place_of,
    .allocate = uct_cuda_allocate,
    .release = uct_cuda_release,
    .pin = uct_cuda_pin,
    .unpin = uct_cuda_unpin,
    .start_copy = uct_cuda_start_copy,
    .end_copy = uct_cuda_end_copy,
    .store = uct_cuda_store,
    .settle = uct_cuda_settle,
    .issue_ticket = uct_cuda_issue_ticket,
    .needs_descriptor = uct_cuda_needs_descriptor,
    .import = uct_cuda_import,
    .borrow = uct_cuda_borrow,
    .give_back = uct_cuda_give_back,
    .close_import = uct_cuda_close_import,
    .export_dmabuf = uct_cuda_export_dmabuf,
    .flush_writes = uct_cuda_flush_writes,
};

const uct_module_t *laneway_module(void)
{
    static const uct_module_t module = {
        .version = PACKAGE_VERSION,
        .layout = UCT_MODULE_LAYOUT,
        .bind = uct_module_bind,
        .gpu = &ops,
    };

    return &module;
}
