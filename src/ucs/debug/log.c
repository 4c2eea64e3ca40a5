#include "log.h"

#include "log_def.h"

#include <ucs/sys/time.h>

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* No longer than PIPE_BUF, so that lines from processes sharing a pipe never interleave. */
#define LOG_LINE_MAX 4096

/* Peers and strangers cause many of our lines, so each kind has a burst and then a steady rate. */
#define BURST_LINES   1000
#define LINE_INTERVAL (100 * UCS_MSEC)
#define KINDS_MAX     256

/* The lines of one format. It needs no lock, which a fork could leave held. */
typedef struct kind {
    _Atomic(const char *) format;
    _Atomic uint64_t paid_until; /* each line takes LINE_INTERVAL, from now at the earliest */
    atomic_bool is_flooding;
} kind_t;

static kind_t kinds[KINDS_MAX];

static _Atomic ucs_log_level_t log_level = UCS_LOG_LEVEL_WARN;

void ucs_log_set_level(ucs_log_level_t level)
{
    atomic_store_explicit(&log_level, level, memory_order_relaxed);
}

static const char *level_name(ucs_log_level_t level)
{
    if (level <= UCS_LOG_LEVEL_ERROR) {
        return "error";
    }
    if (level == UCS_LOG_LEVEL_WARN) {
        return "warning";
    }
    return level <= UCS_LOG_LEVEL_INFO ? "info" : "debug";
}

static __attribute__((format(printf, 3, 0))) void write_line(const char *author, const char *label,
                                                             const char *format, va_list args)
{
    int saved_errno = errno;
    char line[LOG_LINE_MAX];
    char host[64] = "";
    size_t length;

    gethostname(host, sizeof(host) - 1);
    snprintf(line, sizeof(line), "%.16s[%s:%d] %s: ", author, host, (int)getpid(), label);
    length = strlen(line);

    errno = saved_errno;
    vsnprintf(line + length, sizeof(line) - length, format, args);

    length = strlen(line);
    line[length++] = '\n';
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
    }
    errno = saved_errno;
}

/* If they ran out, the last would serve all further formats. */
static kind_t *kind_of(const char *format)
{
    kind_t *kind = kinds;

    for (; kind < kinds + KINDS_MAX - 1; kind++) {
        const char *owner = NULL;

        if (atomic_compare_exchange_strong(&kind->format, &owner, format) || owner == format) {
            break;
        }
    }
    return kind;
}

static bool keeps_pace(ucs_log_level_t level, const char *format)
{
    kind_t *kind = kind_of(format);
    uint64_t paid_until = atomic_load(&kind->paid_until);
    uint64_t now = ucs_time_now();

    do {
        if (paid_until > now + (BURST_LINES - 1) * LINE_INTERVAL) {
            if (!atomic_exchange(&kind->is_flooding, true)) {
                ucs_log_always(level_name(level),
                               "further lines like the last are limited to %d a "
                               "second (LOG_LEVEL=debug shows all)",
                               (int)(UCS_SEC / LINE_INTERVAL));
            }
            return false;
        }
    } while (!atomic_compare_exchange_weak(&kind->paid_until, &paid_until,
                                           (paid_until > now ? paid_until : now) + LINE_INTERVAL));

    if (paid_until <= now) {
        atomic_store(&kind->is_flooding, false);
    }
    return true;
}

void ucs_vlog(ucs_log_level_t level, const char *format, va_list args)
{
    ucs_log_level_t wanted = atomic_load_explicit(&log_level, memory_order_relaxed);

    if (level <= wanted && (wanted >= UCS_LOG_LEVEL_DEBUG || keeps_pace(level, format))) {
        write_line("laneway", level_name(level), format, args);
    }
}

void ucs_log_always(const char *label, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line("laneway", label, format, args);
    va_end(args);
}

void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *component, const char *format, ...)
{
    int saved_errno = errno;
    /* When preloaded, this also gets the calls of a real UCX and of UCC, which have their log. */
    __typeof__(ucs_log_dispatch) *next = dlsym(RTLD_NEXT, "ucs_log_dispatch");
    va_list args;

    errno = saved_errno;
    va_start(args, format);
    if (next != NULL) {
        char text[LOG_LINE_MAX];

        vsnprintf(text, sizeof(text), format, args);
        next(file, line, function, level, component, "%s", text);
    } else {
        write_line(component != NULL ? component->name : "UCX", level_name(level), format, args);
    }
    va_end(args);
}

void ucs_log(ucs_log_level_t level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    ucs_vlog(level, format, args);
    va_end(args);
}
