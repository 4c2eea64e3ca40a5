#include "variables.h"

#include <tools/error.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool run_set(const char *name, const char *format, ...)
{
    va_list args;
    char *value;

    va_start(args, format);
    int length = vasprintf(&value, format, args);
    va_end(args);
    if (length < 0) {
        return tool_fail("out of memory");
    }

    bool ok = setenv(name, value, 1) == 0 || tool_fail("cannot set %s: %s", name, strerror(errno));
    free(value);
    return ok;
}

bool run_append(const char *name, char separator, const char *item)
{
    const char *list = getenv(name);

    if (list == NULL || list[0] == '\0') {
        return run_set(name, "%s", item);
    }
    for (const char *start = list, *end = list; *end != '\0'; start = end + 1) {
        end = strchrnul(start, separator);
        if ((size_t)(end - start) == strlen(item) && strncmp(start, item, strlen(item)) == 0) {
            return true;
        }
    }
    return run_set(name, "%s%c%s", list, separator, item);
}
