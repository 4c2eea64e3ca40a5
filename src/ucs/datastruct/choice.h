/*
 * Which of a few methods of copying is fastest, where that depends on the processor and on things
 * that change as a job runs, such as the caches that two cores share. The caller times its copies,
 * uses the fastest method, and now and then tries each other one. No I/O.
 */
#ifndef UCS_CHOICE_H
#define UCS_CHOICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A sample is the best of this many payloads: page faults and preemption only ever add time. */
#define UCS_CHOICE_SAMPLE_SIZE 3

/* The caller says what each number means. They are first tried in order, from 0. */
#define UCS_CHOICE_METHODS_MAX 3

/* All zeroes is the start. */
typedef struct ucs_choice {
    uint32_t cost[UCS_CHOICE_METHODS_MAX]; /* of the last sample, in ns per MiB; 0 if none */
    uint32_t sample_cost;                  /* the least so far in this sample */
    uint16_t age[UCS_CHOICE_METHODS_MAX];  /* of each cost, in samples */
    uint8_t sample_size;
    uint8_t method;
    bool is_settled; /* the last sample kept the method */
} ucs_choice_t;

static inline unsigned ucs_choice_method(const ucs_choice_t *choice)
{
    return choice->method;
}

/** Whether the method is on trial, and so should get no more payloads than its sample needs. */
static inline bool ucs_choice_is_on_trial(const ucs_choice_t *choice)
{
    return !choice->is_settled;
}

/**
 * Records that @a method took @a time to move @a length bytes, more than 0. @a method_count is the
 * same in every call.
 */
void ucs_choice_record(ucs_choice_t *choice, unsigned method_count, unsigned method, size_t length,
                       uint64_t time);

#endif
