/* The error that ends a command. It is recorded where it is found and printed once, by main(). */
#ifndef TOOLS_ERROR_H
#define TOOLS_ERROR_H

#include <ucs/type/status.h>

#include <stdbool.h>

/* Exit status for a bad command line. */
#define TOOL_EXIT_USAGE 2

/** Records a message. Only the first counts: later errors are its consequences. */
void tool_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/** Records a message and yields false, for `return tool_fail(...)`. */
#define tool_fail(...) (tool_set_error(__VA_ARGS__), false)

/** The recorded message; empty if there is none. */
const char *tool_error(void);

/** Forgets an error that has been dealt with. */
void tool_clear_error(void);

/** Whether @a status is UCS_OK. If not, records "cannot @a action" with the status. */
static inline bool tool_check(ucs_status_t status, const char *action)
{
    return status == UCS_OK || tool_fail("cannot %s: %s", action, ucs_status_string(status));
}

/** Prints one line to stderr, after the tool's name. */
void tool_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
