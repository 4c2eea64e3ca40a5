/*
 * What makes each MPI send through UCP. It is all in variables, which other programs ignore, which
 * reach a launcher behind any script, and which a launcher's own options override.
 */
#ifndef TOOLS_RUN_MPI_H
#define TOOLS_RUN_MPI_H

#include <stdbool.h>

/** @a command is only searched for parameters, and for the files of them that it names. */
bool run_prepare_open_mpi(char *const *command);

bool run_prepare_mpich(void);

#endif
