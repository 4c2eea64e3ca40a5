/* What the interposer tells the test: violations and counters. */
#include "calls.h"
#include "controls.h"
#include "rules.h"

#include <inttypes.h>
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

__attribute__((destructor)) static void write_report(void)
{
    const char *path = getenv("LANEWAY_TEST_REPORT");
    FILE *file;

    if (path == NULL || !controls_are_loaded()) {
        return;
    }
    file = fopen(path, "ae");
    if (file == NULL) {
        give_up("cannot append to %s", path);
    }
#define PRINT_COUNTER(name) fprintf(file, #name "=%" PRIu64 " ", report.name);
    INTERPOSER_COUNTERS(PRINT_COUNTER)
    fputc('\n', file);
    fclose(file);
}
