#include "error.h"

#include <stdarg.h>
#include <stdio.h>

#define MESSAGE_SIZE 4096

static _Thread_local char first_error[MESSAGE_SIZE];

void tool_set_error(const char *format, ...)
{
    if (first_error[0] != '\0') {
        return;
    }

    va_list args;
    va_start(args, format);
    vsnprintf(first_error, sizeof(first_error), format, args);
    va_end(args);
}

const char *tool_error(void)
{
    return first_error;
}

void tool_clear_error(void)
{
    first_error[0] = '\0';
}

void tool_note(const char *format, ...)
{
    char line[MESSAGE_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);

    /* One write, so that lines from two processes do not mix. */
    fprintf(stderr, "laneway: %s\n", line);
}
