/*
 * Finds out whether any process under the command used the library, which none of them can know.
 *
 * Each process that loads the library answers with empty datagrams, to abstract sockets that
 * LANEWAY_RUN_ROLL_CALL names (ucp/core/roll_call.c). Launchers close inherited descriptors, and a
 * file would outlast a SIGKILL.
 */
#ifndef TOOLS_RUN_ROLL_CALL_H
#define TOOLS_RUN_ROLL_CALL_H

#include <stdbool.h>

typedef enum run_answer {
    RUN_ANSWER_REPORTER, /* it prints its own report, or its own warning */
    RUN_ANSWER_LAUNCHER,
    RUN_ANSWER_RANK,
    RUN_ANSWER_COUNT
} run_answer_t;

typedef struct run_roll_call {
    int sockets[RUN_ANSWER_COUNT];
} run_roll_call_t;

/** Whether an outer `laneway run --report` is holding one. */
bool run_roll_call_is_held(void);

/** The sockets last until this process ends or executes a command. */
bool run_roll_call_open(run_roll_call_t *call);

/** After the command has ended: warns if nothing spoke for it. */
void run_roll_call_conclude(const run_roll_call_t *call, const char *command);

#endif
