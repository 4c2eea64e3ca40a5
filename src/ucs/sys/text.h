#ifndef UCS_TEXT_H
#define UCS_TEXT_H

#include <stdbool.h>
#include <string.h>

static inline bool ucs_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#endif
