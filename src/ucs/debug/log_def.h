/* The log call of libucs, for clients that link only libucp. */
#ifndef UCS_LOG_DEF_H
#define UCS_LOG_DEF_H

#include <ucs/config/types.h>

UCS_API_BEGIN

/**
 * Prints a client's log line, whose level the caller has checked. UCXX calls this without linking
 * libucs. The line goes to a libucs in the process's global scope, or else to stderr.
 */
void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *component, const char *format, ...)
    __attribute__((format(printf, 6, 7)));

UCS_API_END

#endif
