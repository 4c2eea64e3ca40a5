#include "preload.h"

#include "variables.h"

#include <tools/error.h>

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS " :"

/* Finds the library that this process loaded, by a path that holds in any working directory. */
static bool find_library(char path[PATH_MAX])
{
    /* Not the function's address: in a position-dependent program that is a local stub. */
    void *symbol = dlsym(RTLD_NEXT, "laneway_version");
    Dl_info info;

    if (symbol == NULL || dladdr(symbol, &info) == 0) {
        return tool_fail("cannot find the loaded libucp.so.0");
    }
    if (realpath(info.dli_fname, path) == NULL) {
        return tool_fail("cannot resolve %s: %s", info.dli_fname, strerror(errno));
    }
    if (strpbrk(path, SEPARATORS) != NULL) {
        return tool_fail("cannot preload '%s': LD_PRELOAD cannot hold a path with a space or a "
                         "colon; install Laneway elsewhere",
                         path);
    }
    return true;
}

/* A sanitizer's runtime refuses to start unless it is first. Returns its length in @a list, or 0.
 */
static size_t leading_runtime(const char *list)
{
    static const char *const runtimes[] = {"libasan.", "libtsan.", "libclang_rt."};
    size_t length = strcspn(list, SEPARATORS);

    for (size_t i = 0; i < sizeof(runtimes) / sizeof(runtimes[0]); i++) {
        if (memmem(list, length, runtimes[i], strlen(runtimes[i])) != NULL) {
            return length;
        }
    }
    return 0;
}

bool run_preload(void)
{
    const char *list = getenv("LD_PRELOAD");
    char library[PATH_MAX];

    if (!find_library(library)) {
        return false;
    }
    list = list != NULL ? list : "";

    size_t runtime = leading_runtime(list);
    const char *others = list + runtime + strspn(list + runtime, SEPARATORS);

    /* An outer `laneway run` has been here. */
    if (strcspn(others, SEPARATORS) == strlen(library) &&
        strncmp(others, library, strlen(library)) == 0) {
        return true;
    }
    return run_set("LD_PRELOAD", "%.*s%s%s%s%s", (int)runtime, list, runtime != 0 ? ":" : "",
                   library, others[0] != '\0' ? ":" : "", others);
}
