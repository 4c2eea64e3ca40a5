/* laneway run: starts a command so that its UCP traffic, and its MPI's, takes this library. */
#include "commands.h"
#include "error.h"
#include "run/child.h"
#include "run/mpi.h"
#include "run/preload.h"
#include "run/roll_call.h"
#include "run/variables.h"

#include <errno.h>
#include <fcntl.h>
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
    "Usage: laneway run [--report] [--no-mpi] [--] COMMAND [ARGUMENT...]\n\n"
    "Runs COMMAND with Laneway first in LD_PRELOAD, so that it and its children use\n"
    "Laneway in place of UCX. Also tells Open MPI and MPICH to send through UCP, except\n"
    "where you have told them otherwise. It may stand before mpirun or after it.\n\n"
    "  --report  At exit, print each peer's lane, bytes and downgrades on stderr, and\n"
    "            warn if nothing went through Laneway.\n"
    "  --no-mpi  Only preload: tell Open MPI and MPICH nothing.\n\n"
    "The exit status is that of COMMAND, or 125 if Laneway cannot be preloaded, 126 if\n"
    "COMMAND cannot be executed, and 127 if it is not found.\n";

/* Returns only on failure. */
static int execute(char **command, bool tells_mpi)
{
    if (!run_preload() || (tells_mpi && !(run_prepare_open_mpi(command) && run_prepare_mpich()))) {
        return EXIT_RUN_FAILED;
    }

    execvp(command[0], command);
    int error = errno;
    tool_set_error("cannot run '%s': %s", command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

/* A process that uses the library reports by itself. This one stays to notice that none did. */
static int execute_and_watch(char **arguments, char **command, bool tells_mpi)
{
    run_roll_call_t call;
    int failure[2];
    char mark = 0;

    if (!run_roll_call_open(&call)) {
        return EXIT_RUN_FAILED;
    }
    if (pipe2(failure, O_CLOEXEC | O_NONBLOCK) != 0) {
        tool_set_error("cannot make a pipe: %s", strerror(errno));
        return EXIT_RUN_FAILED;
    }

    pid_t child = run_child_fork(arguments);

    if (child < 0) {
        return EXIT_RUN_FAILED;
    }
    if (child == 0) {
        int status = execute(command, tells_mpi);

        return write(failure[1], &mark, 1) == 1 ? status : EXIT_RUN_FAILED;
    }

    int wait_status = run_child_wait(child);

    if (read(failure[0], &mark, 1) != 1) {
        run_roll_call_conclude(&call, command[0]);
    }
    return run_child_imitate(wait_status);
}

int tool_run(int argc, char **argv)
{
    bool tells_mpi = true;
    bool report = false;
    int first = 1;

    while (first < argc && argv[first][0] == '-') {
        const char *option = argv[first++];

        if (strcmp(option, "--") == 0) {
            break;
        }
        if (strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0) {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (strcmp(option, "--report") == 0) {
            report = true;
        } else if (strcmp(option, "--no-mpi") == 0) {
            tells_mpi = false;
        } else {
            tool_set_error("unknown option '%s'; see 'laneway run --help'", option);
            return TOOL_EXIT_USAGE;
        }
    }
    if (first >= argc) {
        tool_set_error("no command to run; see 'laneway run --help'");
        return TOOL_EXIT_USAGE;
    }

    if (report && !run_set("LANEWAY_REPORT", "on")) {
        return EXIT_RUN_FAILED;
    }
    return report && !run_roll_call_is_held() ? execute_and_watch(argv, argv + first, tells_mpi)
                                              : execute(argv + first, tells_mpi);
}
