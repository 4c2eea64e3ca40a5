/*
 * Which of two methods of copying is faster, where that depends on things that change as a job
 * runs, such as the caches that two cores share. The caller times its copies, uses the faster
 * method, and now and then tries the other. No I/O.
 */
#ifndef UCS_CHOICE_H
#define UCS_CHOICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A sample is the best of this many payloads: page faults and preemption only ever add time. */
#define UCS_CHOICE_SAMPLE_SIZE 3

/* The caller says what 0 and 1 mean. The first sample is of 0. */
#define UCS_CHOICE_METHODS 2

/* All zeroes is the start. */
typedef struct ucs_choice {
    uint32_t cost[UCS_CHOICE_METHODS]; /* of the last sample, in ns per MiB; 0 if none */
    uint32_t sample_cost;              /* the least so far in this sample */
    uint16_t samples_since_trial;
    uint8_t sample_size;
    uint8_t method;
} ucs_choice_t;

static inline unsigned ucs_choice_method(const ucs_choice_t *choice)
{
    return choice->method;
}

/** Whether the method is on trial, and so should get no more payloads than its sample needs. */
static inline bool ucs_choice_is_on_trial(const ucs_choice_t *choice)
{
    return choice->samples_since_trial == 0;
}

/** Records that @a method took @a time to move @a length bytes, more than 0. */
void ucs_choice_record(ucs_choice_t *choice, unsigned method, size_t length, uint64_t time);

#endif
