/* What the interposer tells the test: violations and counters. */
#include "calls.h"
#include "rules.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

interposer_report_t report;

static void print_line(const char *format, va_list arguments)
{
    char text[256];

    vsnprintf(text, sizeof(text), format, arguments);
    fprintf(stderr, "interposer: %s\n", text);
}

void violation(const char *format, ...)
{
    int saved = errno;
    va_list arguments;

    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    COUNT(violations, 1);
    errno = saved;
}

void give_up(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    abort();
}

EXPORT void interposer_observe(interposer_report_t *copy)
{
    lock();
    *copy = report;
    unlock();
}
