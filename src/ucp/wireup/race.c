#include "race.h"

static bool is_running(const ucp_candidate_t *candidate)
{
    return candidate->state == UCP_CANDIDATE_TRYING || candidate->state == UCP_CANDIDATE_RETRYING;
}

static size_t find_state(const ucp_candidate_t *candidates, size_t count,
                         ucp_candidate_state_t state)
{
    size_t index = 0;

    while (index < count && candidates[index].state != state) {
        index++;
    }
    return index;
}

static uint64_t head_start(const ucp_candidate_t *candidate)
{
    if (candidate->outlook == UCT_OUTLOOK_PROMISING) {
        return UCP_RACE_VERDICT_WAIT;
    }
    return candidate->outlook == UCT_OUTLOOK_UNKNOWN && candidate->reached
               ? UCP_RACE_HEAD_START_REACHED
               : UCP_RACE_HEAD_START;
}

static uint64_t grace_for(const ucp_candidate_t *candidate, uint64_t round_trips)
{
    switch (candidate->outlook) {
    case UCT_OUTLOOK_UNKNOWN:
        return ucs_max(head_start(candidate), round_trips);
    case UCT_OUTLOOK_HOPELESS:
        return 0;
    default:
        return UCP_RACE_VERDICT_WAIT;
    }
}

static uint64_t at_pace(ucp_race_pace_t pace, const ucp_candidate_t *candidate, uint64_t wait)
{
    if (candidate->is_suspect) {
        return 0;
    }
    return pace.wait_max != 0 ? ucs_min(wait, pace.wait_max) : wait;
}

/* The first @a count candidates are better than @a proven. On a slow network they need longer. */
static uint64_t time_to_settle(const ucp_candidate_t *candidates, size_t count,
                               ucp_race_pace_t pace, const ucp_candidate_t *proven)
{
    uint64_t round_trips =
        ucs_min(proven->ready_at - proven->started_at, UCP_RACE_HEAD_START_REACHED);
    uint64_t grace = pace.settle_min;

    for (size_t i = 0; i < count; i++) {
        if (is_running(&candidates[i])) {
            grace = ucs_max(grace,
                            at_pace(pace, &candidates[i], grace_for(&candidates[i], round_trips)));
        }
    }
    return proven->ready_at + grace;
}

/* What ails one path often ails the next, so after the first doubt they are looked into at once. */
static uint64_t time_to_dial(const ucp_candidate_t *candidates, size_t index, ucp_race_pace_t pace)
{
    bool in_doubt = false;
    uint64_t time = 0;

    for (size_t i = 0; i < index; i++) {
        const ucp_candidate_t *better = &candidates[i];
        bool hurries;

        in_doubt |= better->outlook >= UCT_OUTLOOK_DOUBTFUL || better->unmarked;
        hurries = in_doubt && better->outlook != UCT_OUTLOOK_UNKNOWN;
        if (is_running(better)) {
            uint64_t wait = hurries ? UCP_RACE_HEAD_START : head_start(better);

            time = ucs_max(time, better->started_at + at_pace(pace, better, wait));
        }
    }
    return time;
}

/* Makes @a step the action that is due at @a time, unless it already holds an earlier one. */
static void consider(ucp_race_step_t *step, ucp_race_action_t action, size_t index, uint64_t time)
{
    if (time < step->until) {
        *step = (ucp_race_step_t){action, index, time};
    }
}

ucp_race_step_t ucp_race_next(const ucp_candidate_t *candidates, size_t count, ucp_race_pace_t pace,
                              uint64_t now)
{
    ucp_race_step_t step = {UCP_RACE_GIVE_UP, 0, UCS_TIME_NEVER};
    size_t proven = find_state(candidates, count, UCP_CANDIDATE_PROVEN);
    size_t untried = find_state(candidates, proven, UCP_CANDIDATE_UNTRIED);

    if (find_state(candidates, count, UCP_CANDIDATE_SELECTED) < count) {
        return (ucp_race_step_t){UCP_RACE_WAIT, 0, UCS_TIME_NEVER};
    }

    for (size_t i = 0; i < proven; i++) {
        if (candidates[i].state == UCP_CANDIDATE_RETRYING) {
            consider(&step, UCP_RACE_DIAL, i, candidates[i].ready_at);
        }
    }
    if (untried < proven) {
        consider(&step, UCP_RACE_DIAL, untried, time_to_dial(candidates, untried, pace));
    }
    if (proven < count) {
        consider(&step, UCP_RACE_SELECT, proven,
                 time_to_settle(candidates, proven, pace, &candidates[proven]));
    }

    if (step.action == UCP_RACE_GIVE_UP
            ? find_state(candidates, count, UCP_CANDIDATE_TRYING) < count
            : step.until > now) {
        step.action = UCP_RACE_WAIT;
    }
    return step;
}
