/* Runs the command as a child, as nearly as possible as if it had replaced this process. */
#ifndef TOOLS_RUN_CHILD_H
#define TOOLS_RUN_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

/**
 * Forks. The child gets 0 and the signal state that the tool started with; -1 is a failure.
 * @a arguments are the tool's own.
 */
pid_t run_child_fork(char **arguments);

/** Passes signals on to @a child until it ends, and returns its wait status. */
int run_child_wait(pid_t child);

/** Dies of the signal in @a wait_status, or else returns its exit status. */
int run_child_imitate(int wait_status);

#endif
