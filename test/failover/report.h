// For the cases that measure. A rank must not print, so its lines go to a file.
#ifndef TEST_FAILOVER_REPORT_H
#define TEST_FAILOVER_REPORT_H

#include "harness/check.h"

#include <cstdio>
#include <cstdlib>

// Appends to the file that LANEWAY_TEST_REPORT names, if any.
template <typename... Values> void report(const char *format, Values... values)
{
    const char *path = getenv("LANEWAY_TEST_REPORT");
    if (path != nullptr) {
        FILE *file = fopen(path, "ae");
        CHECK(file != nullptr);
        fprintf(file, format, values...);
        CHECK(fclose(file) == 0);
    }
}

inline uint64_t number_from_environment(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text != nullptr ? std::stoull(text) : otherwise;
}

#endif
