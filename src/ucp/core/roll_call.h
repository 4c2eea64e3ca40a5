/*
 * This process's answers to `laneway run --report`, which warns if no process under it used the
 * library. tools/run/roll_call.h has the other end. Without that tool, nothing is sent.
 */
#ifndef UCP_ROLL_CALL_H
#define UCP_ROLL_CALL_H

#include <stdbool.h>

/** Says that this process prints its own report, or its own warning. */
void ucp_roll_call_answer_as_reporter(void);

/** Whether this is an MPI program that a launcher started, and not a shell or tool around one. */
bool ucp_process_is_mpi_rank(void);

#endif
