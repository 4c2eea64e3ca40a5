/* Log lines go to stderr, one write each, from any thread. The level is process-wide. */
#ifndef UCS_LOG_H
#define UCS_LOG_H

#include <ucs/config/types.h>
#include <ucs/type/status.h>

#include <stdarg.h>

void ucs_log_set_level(ucs_log_level_t level);

/** Prints the line if @a level is enabled, unless its kind floods. `%m` works. Keeps errno. */
void ucs_log(ucs_log_level_t level, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ucs_vlog(ucs_log_level_t level, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));

/** For lines that the user has asked for, whatever the level. @a label stands for the level. */
void ucs_log_always(const char *label, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define ucs_error(...) ucs_log(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define ucs_warn(...)  ucs_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)
#define ucs_info(...)  ucs_log(UCS_LOG_LEVEL_INFO, __VA_ARGS__)

/** Logs why a public call is refused and yields @a status for it to return. */
#define ucs_refuse(status, ...) (ucs_error(__VA_ARGS__), (status))

#endif
