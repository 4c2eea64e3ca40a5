/* Calls that fail on demand. */
#include "internal.h"

#include <stdio.h>
#include <string.h>

#define NAMES_MAX 128

static struct fault {
    char call[64]; /* empty while its turn is awaited */
    unsigned spared;
    unsigned count;
    const char *seen[NAMES_MAX];
    unsigned seen_count;
} fault;

/* A version follows an underscore. */
static bool is_named(const char *name, const char *wanted)
{
    size_t length = strcspn(name, "_");

    return strncmp(name, wanted, length) == 0 && strcspn(wanted, "_") == length;
}

static bool is_among(const char *name, const char *const *names, size_t count)
{
    while (count > 0 && !is_named(name, names[count - 1])) {
        count--;
    }
    return count > 0;
}

static void take_turn(const char *name)
{
    static const char *const infallible[] = {"cuCtxGetCurrent", "cuCtxPopCurrent", "cuMemRelease",
                                             "cuPointerGetAttributes",
                                             "cuThreadExchangeStreamCaptureMode"};

    if (is_among(name, infallible, sizeof(infallible) / sizeof(*infallible)) ||
        is_among(name, fault.seen, fault.seen_count)) {
        return;
    }
    if (fault.seen_count < fault.spared) {
        fault.seen[fault.seen_count++] = name;
    } else {
        snprintf(fault.call, sizeof(fault.call), "%s", name);
        fault.spared = 0;
    }
}

bool fault_strikes(const char *name)
{
    if (fault.count != 0 && fault.call[0] == '\0') {
        take_turn(name);
    }
    if (fault.count == 0 || !is_named(name, fault.call)) {
        return false;
    }
    if (fault.spared > 0) {
        fault.spared--;
        return false;
    }
    fault.count--;
    counts.faults_fired++;
    counts.last_fault = name;
    return true;
}

void cuda_double_fail(const char *call, unsigned spared, unsigned count)
{
    lock();
    fault = (struct fault){.spared = spared, .count = call != NULL ? count : 0};
    snprintf(fault.call, sizeof(fault.call), "%s", call != NULL ? call : "");
    unlock();
}

void cuda_double_fail_in_turn(unsigned spared, unsigned count)
{
    cuda_double_fail("", spared, count);
}
