/* What the programs must see. Each check fails the schedule if it does not hold. */
#ifndef TEST_SIMULATOR_MODEL_H
#define TEST_SIMULATOR_MODEL_H

#include "program.h"

#include <laneway.h>

/* model.c: nothing is lost, doubled, reordered or damaged. */

void model_fill_region(program_t *program);

/** Looks at the regions, as a target that polls its memory does. */
void model_watch_memory(void);

void model_check_tag(const call_t *receive, ucp_tag_t tag);

/** Returns the operation that sent it. */
operation_t *model_check_active_message(program_t *receiver, const void *header,
                                        size_t header_length, size_t length);

/** @a length is what a receive reports. */
void model_check_completion(const call_t *call, size_t length);

void model_note_destroying(program_t *program);
void model_note_destroyed(program_t *program);
void model_check_outcome(void);

/* liveness.c: there is no error without a cause, and no wait without an end. */

/** Whether anything has happened that may make the calls of @a program fail. */
bool model_excuses_errors(const program_t *program);

/** The cases in which a peer is given up before PEER_TIMEOUT, though a path may come back. */
bool model_may_give_up_early(const program_t *program, ucs_status_t status);

void model_check_failure(program_t *program, const char *cause);
void model_check_failed_call(const call_t *call);
void model_check_lane_event(const program_t *program, const laneway_event_t *event);
void model_check_deadlines(program_t *program);

/** For two programs that have finished: whether the channel is back on the best lane. */
bool model_has_come_home(void);

void model_fail_as_stuck(const char *how) __attribute__((noreturn));

#endif
