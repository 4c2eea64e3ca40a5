/* Linked into each module: stands in for the parts of the library that exist once per process. */
#include "module.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

/* Atomic, because one thread may make a context while others use theirs. */
static const uct_imports_t *_Atomic library;

void uct_module_bind(const uct_imports_t *imports)
{
    library = imports;
}

void ucs_vlog(ucs_log_level_t level, const char *format, va_list args)
{
    library->vlog(level, format, args);
}

void ucs_log(ucs_log_level_t level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    library->vlog(level, format, args);
    va_end(args);
}

void ucs_fd_hold_forks(void)
{
    library->fd_hold_forks();
}

int ucs_fd_record(int fd)
{
    return library->fd_record(fd);
}

void ucs_fd_close(int fd)
{
    library->fd_close(fd);
}

void ucs_fd_adopt(int fd)
{
    library->fd_adopt(fd);
}

void ucs_fd_disown(int fd)
{
    library->fd_disown(fd);
}

const char *ucs_fd_limit_hint(int error)
{
    return library->fd_limit_hint(error);
}

const char *ucs_lane_name(ucs_lane_t lane)
{
    return library->lane_name(lane);
}

bool ucs_settings_allow_device(const ucs_settings_t *settings, const char *name)
{
    return library->settings_allow_device(settings, name);
}
