/* laneway run: replaces this process with a command that has the library preloaded. */
#include "commands.h"
#include "error.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As env(1) and the shell use them, so that they stand apart from the command's own. */
enum {
    EXIT_RUN_FAILED = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127
};

static const char usage[] =
    "Usage: laneway run [--] COMMAND [ARGUMENT...]\n\n"
    "Runs COMMAND with Laneway first in LD_PRELOAD, so that it and its children use\n"
    "Laneway in place of UCX.\n\n"
    "The exit status is that of COMMAND, or 125 if Laneway cannot be preloaded, 126 if\n"
    "COMMAND cannot be executed, and 127 if it is not found.\n";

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
    if (strpbrk(path, " :") != NULL) {
        return tool_fail("cannot preload '%s': LD_PRELOAD cannot hold a path with a space or a "
                         "colon; install Laneway elsewhere",
                         path);
    }
    return true;
}

static bool prepend_preload(const char *library)
{
    const char *others = getenv("LD_PRELOAD");
    bool alone = others == NULL || others[0] == '\0';
    char *list;

    if (asprintf(&list, "%s%s%s", library, alone ? "" : ":", alone ? "" : others) < 0) {
        return tool_fail("out of memory");
    }

    bool ok = setenv("LD_PRELOAD", list, 1) == 0 ||
              tool_fail("cannot set LD_PRELOAD: %s", strerror(errno));
    free(list);
    return ok;
}

int tool_run(int argc, char **argv)
{
    int first = 1;

    if (argc > 1 && argv[1][0] == '-') {
        if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (strcmp(argv[1], "--") != 0) {
            tool_set_error("unknown option '%s'; see 'laneway run --help'", argv[1]);
            return TOOL_EXIT_USAGE;
        }
        first++;
    }
    if (first >= argc) {
        tool_set_error("no command to run; see 'laneway run --help'");
        return TOOL_EXIT_USAGE;
    }

    char library[PATH_MAX];
    if (!find_library(library) || !prepend_preload(library)) {
        return EXIT_RUN_FAILED;
    }

    execvp(argv[first], argv + first);
    int error = errno;
    tool_set_error("cannot run '%s': %s", argv[first], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}
