/* What goes wrong in a schedule. A fault waits for its moment, so that it strikes where it hurts.
 */
#ifndef TEST_SIMULATOR_FAULTS_H
#define TEST_SIMULATOR_FAULTS_H

#include "network.h"

typedef enum moment {
    MOMENT_ANY_TIME,
    MOMENT_PACKET,
    MOMENT_HELLO, /* from here on, in the order of the COVERED_AT_ counts */
    MOMENT_WELCOME,
    MOMENT_SELECT,
    MOMENT_ACCEPT,
    MOMENT_DECLINE,
    MOMENT_REPLAY,
    MOMENT_TRANSFER,
    MOMENT_RAIL,
    MOMENT_CLOSE,
    MOMENT_DESTROY
} moment_t;

typedef struct fault_history {
    bool any_has_struck;
    uint64_t doomed_at; /* when the last path died, or 0 */
    uint64_t quiet_at;  /* when the faults so far will all be over, or lasting */
    uint64_t
        lifeline_clear_at; /* the same, for those that keep a new connection off the lifeline */
} fault_history_t;

extern fault_history_t fault_history;

void faults_plan(void);

/** Tells of a moment. A fault that waited for it strikes in a later faults_run(). */
void faults_note(moment_t moment, int side, end_t *end);

uint64_t faults_next_time(void);
void faults_run(void);

#endif
