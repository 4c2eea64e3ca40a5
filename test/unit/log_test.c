/* The pace of log lines, many of which peers and strangers cause. */
#include "c_case.h"

#include <ucs/debug/log.h>
#include <ucs/sys/time.h>

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LOG_BURST   1000
#define LOG_RATE    10
#define FLOOD_LINES 20000

static void flood_log(ucs_log_level_t wanted, int to)
{
    int saved = dup(STDERR_FILENO);

    dup2(to, STDERR_FILENO);
    ucs_log_set_level(wanted);
    for (unsigned i = 0; i < FLOOD_LINES; i++) {
        ucs_warn("flood %u", i);
    }
    ucs_warn("other news");
    ucs_log_set_level(UCS_LOG_LEVEL_WARN);
    dup2(saved, STDERR_FILENO);
    close(saved);
}

static unsigned count_lines(FILE *log, const char *part)
{
    unsigned count = 0;
    char line[256];

    rewind(log);
    while (fgets(line, sizeof(line), log) != NULL) {
        count += strstr(line, part) != NULL;
    }
    return count;
}

CASE(Log, AFloodOfOneLineIsCutShortAndHidesNoOther)
{
    FILE *log = fdopen(memfd_create("log", 0), "r");
    uint64_t start = ucs_time_now();
    unsigned shown;

    REQUIRE(log != NULL);
    flood_log(UCS_LOG_LEVEL_WARN, fileno(log));
    shown = count_lines(log, "flood");
    REQUIRE(shown >= LOG_BURST);
    REQUIRE(shown <= LOG_BURST + 1 + (ucs_time_now() - start) * LOG_RATE / UCS_SEC);
    REQUIRE_EQ(count_lines(log, "limited to 10 a second"), 1);
    REQUIRE_EQ(count_lines(log, "other news"), 1);

    flood_log(UCS_LOG_LEVEL_DEBUG, fileno(log));
    REQUIRE_EQ(count_lines(log, "flood"), shown + FLOOD_LINES);
    fclose(log);
}
