/*
 * Counts what a library does between two points: its user-space instructions, by single-stepping,
 * and its verbs calls. For x86-64. Link with -rdynamic, so that libraries find the calls that this
 * stands in for.
 */
#ifndef RDMA_METER_H
#define RDMA_METER_H

#include <stdint.h>

typedef enum meter_count {
    METER_INSTRUCTIONS, /* outside this program's own code */
    METER_IN_PROVIDER,  /* those of them that are inside a post or a poll */
    METER_SYSTEM_CALLS, /* outside the provider, whose doorbell is one */
    METER_CLOCK_READS,
    METER_DOORBELLS,     /* calls that post sends */
    METER_RECEIVE_POSTS, /* calls that post receives */
    METER_SEND_COMPLETIONS,
    METER_RECEIVE_COMPLETIONS,
    METER_BYTES_RC, /* posted, by the kind of queue pair */
    METER_BYTES_RC_NOSRQ,
    METER_BYTES_UD,
    METER_COUNTS
} meter_count_t;

typedef struct meter_tally {
    uint64_t of[METER_COUNTS];
} meter_tally_t;

/**
 * Slows the process's clocks to the pace of stepped code, and holds every other thread as it comes
 * out of its next wait, so that none does work unseen. There is no way back.
 */
void meter_enter_slow_motion(void);

void meter_start(void);

/** Returns what has happened since the start. */
meter_tally_t meter_stop(void);

/** Keeps the addresses of the instructions that the last start and stop counted. */
void meter_keep_trace(void);

/** Prints "@ LABEL LIBRARY OFFSET COUNT" for each kept address, with its count over @a divisor. */
void meter_print_trace(const char *label, unsigned divisor);

#endif
