/*
 * Which way of moving a large payload between two processes is faster: the receiver reading the
 * sender's memory, or both copying through the ring at once. That depends on the caches that the
 * two cores share and on whether the sender is attending, and both change as a job runs. So the
 * receiver times what it gets, uses the faster way and now and then tries the other. No I/O.
 */
#ifndef UCP_COPY_CHOICE_H
#define UCP_COPY_CHOICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A sample is the best of this many payloads: page faults and preemption only ever add time. */
#define UCP_COPY_SAMPLE_SIZE 3

typedef enum ucp_copy_method {
    UCP_COPY_BY_READING,
    UCP_COPY_BY_FRAMES,
    UCP_COPY_METHOD_COUNT
} ucp_copy_method_t;

/* All zeroes is the start. */
typedef struct ucp_copy_choice {
    uint32_t cost[UCP_COPY_METHOD_COUNT]; /* of the last sample, in ns per MiB; 0 if none */
    uint32_t sample_cost;                 /* the least so far in this sample */
    uint16_t samples_since_trial;
    uint8_t sample_size;
    uint8_t method;
} ucp_copy_choice_t;

static inline ucp_copy_method_t ucp_copy_choose(const ucp_copy_choice_t *choice)
{
    return (ucp_copy_method_t)choice->method;
}

/** Whether the method is on trial, and so should get no more payloads than its sample needs. */
static inline bool ucp_copy_is_on_trial(const ucp_copy_choice_t *choice)
{
    return choice->samples_since_trial == 0;
}

/** Records that @a method took @a time to move @a length bytes, more than 0. */
void ucp_copy_record(ucp_copy_choice_t *choice, ucp_copy_method_t method, size_t length,
                     uint64_t time);

#endif
