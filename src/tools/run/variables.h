/* The environment that the command will get. On failure, these record the tool's error. */
#ifndef TOOLS_RUN_VARIABLES_H
#define TOOLS_RUN_VARIABLES_H

#include <stdbool.h>

bool run_set(const char *name, const char *format, ...) __attribute__((format(printf, 2, 3)));

/** Adds @a item to the end of the list in variable @a name, unless it is there. */
bool run_append(const char *name, char separator, const char *item);

#endif
