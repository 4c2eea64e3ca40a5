#include "choice.h"

#include <ucs/sys/compiler.h>

/* A method that is n times slower gets one sample in n times this many, and so costs about 1%. */
#define SAMPLES_PER_TRIAL     64
#define SAMPLES_PER_TRIAL_MAX 2048

static bool trial_is_due(const ucs_choice_t *choice, unsigned other)
{
    uint64_t cost = choice->cost[other];

    return choice->age[other] >=
           ucs_min(SAMPLES_PER_TRIAL * cost / choice->sample_cost, SAMPLES_PER_TRIAL_MAX);
}

/* The cheapest; but if that is the one in use, another whose trial is due. */
static unsigned next_method(const ucs_choice_t *choice, unsigned method_count)
{
    unsigned next = choice->method;

    for (unsigned i = 0; i < method_count; i++) {
        next = choice->cost[i] < choice->cost[next] ? i : next;
    }
    for (unsigned i = 0; i < method_count && next == choice->method; i++) {
        next = trial_is_due(choice, i) ? i : next;
    }
    return next;
}

static void end_sample(ucs_choice_t *choice, unsigned method_count)
{
    unsigned next;

    choice->cost[choice->method] = choice->sample_cost;
    choice->sample_size = 0;
    for (unsigned i = 0; i < method_count; i++) {
        choice->age[i] += choice->age[i] < SAMPLES_PER_TRIAL_MAX;
    }
    choice->age[choice->method] = 0;

    next = next_method(choice, method_count);
    choice->is_settled = next == choice->method;
    choice->method = (uint8_t)next;
}

void ucs_choice_record(ucs_choice_t *choice, unsigned method_count, unsigned method, size_t length,
                       uint64_t time)
{
    double exact_cost = (double)time * (double)UCS_MIB / (double)length;
    uint32_t cost = exact_cost < (double)UINT32_MAX ? (uint32_t)exact_cost + 1 : UINT32_MAX;

    /* Payloads that were under way at the last change say nothing about this sample. */
    if (method != choice->method) {
        return;
    }
    choice->sample_cost = choice->sample_size == 0 ? cost : ucs_min(choice->sample_cost, cost);
    if (++choice->sample_size == UCS_CHOICE_SAMPLE_SIZE) {
        end_sample(choice, method_count);
    }
}
