#include "choice.h"

#include <ucs/sys/compiler.h>

/* A method that is n times slower gets one sample in n times this many, at a cost of about 1%. */
#define SAMPLES_PER_TRIAL     64
#define SAMPLES_PER_TRIAL_MAX 2048

static bool trial_is_due(const ucs_choice_t *choice, uint64_t best_cost, uint64_t other_cost)
{
    return choice->samples_since_trial >=
           ucs_min(SAMPLES_PER_TRIAL * other_cost / best_cost, SAMPLES_PER_TRIAL_MAX);
}

static void end_sample(ucs_choice_t *choice)
{
    unsigned other = !choice->method;

    choice->cost[choice->method] = choice->sample_cost;
    choice->sample_size = 0;
    choice->samples_since_trial++;
    if (choice->cost[other] < choice->sample_cost ||
        trial_is_due(choice, choice->sample_cost, choice->cost[other])) {
        choice->method = (uint8_t)other;
        choice->samples_since_trial = 0;
    }
}

void ucs_choice_record(ucs_choice_t *choice, unsigned method, size_t length, uint64_t time)
{
    double exact_cost = (double)time * (double)UCS_MIB / (double)length;
    uint32_t cost = exact_cost < (double)UINT32_MAX ? (uint32_t)exact_cost + 1 : UINT32_MAX;

    /* Payloads that were under way at the last change say nothing about this sample. */
    if (method != choice->method) {
        return;
    }
    choice->sample_cost = choice->sample_size == 0 ? cost : ucs_min(choice->sample_cost, cost);
    if (++choice->sample_size == UCS_CHOICE_SAMPLE_SIZE) {
        end_sample(choice);
    }
}
