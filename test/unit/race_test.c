/* Ranking the candidates, and the race between them. */
#include "c_case.h"

#include <ucp/wireup/race.h>
#include <ucp/wireup/rank.h>

#define START     UCS_SEC
#define PATHS_MAX 8
#define TIMEOUT   (30 * UCS_SEC)

SEEDED_CASE(Rank, OrdersByLaneResortBandwidthRouteAndDistance, 100)
{
    /* Each loses to the one before by one criterion, and beats it by later ones. */
    static const ucp_candidate_t ranked[] = {
        {.lane = UCS_LANE_SELF, .megabits = 1, .order = 7},
        {.lane = UCS_LANE_SHM, .last_resort = true, .megabits = 2, .order = 6},
        {.lane = UCS_LANE_TCP, .megabits = 100, .route = UCT_ROUTE_ROUTED, .order = 5},
        {.lane = UCS_LANE_TCP, .megabits = 10, .numa_distance = 20, .order = 4},
        {.lane = UCS_LANE_TCP, .megabits = 10, .route = UCT_ROUTE_ROUTED, .order = 3},
        {.lane = UCS_LANE_TCP,
         .megabits = 10,
         .route = UCT_ROUTE_ROUTED,
         .numa_distance = 20,
         .order = 2},
        {.lane = UCS_LANE_TCP, .last_resort = true, .megabits = 1000, .order = 0},
        {.lane = UCS_LANE_TCP, .last_resort = true, .megabits = 1000, .order = 1},
    };
    ucp_candidate_t shuffled[ucs_array_size(ranked)] = {0};

    for (size_t i = 0; i < ucs_array_size(ranked); i++) {
        size_t place = random_below(i + 1);

        shuffled[i] = shuffled[place];
        shuffled[place] = ranked[i];
    }
    ucp_rank_candidates(shuffled, ucs_array_size(shuffled));
    for (size_t i = 0; i < ucs_array_size(ranked); i++) {
        REQUIRE_EQ(shuffled[i].order, ranked[i].order);
    }
}

CASE(Rank, OnlyALossOfWorthIsADowngrade)
{
    const ucp_candidate_t shm = {.lane = UCS_LANE_SHM, .last_resort = true};
    const ucp_candidate_t fast = {.lane = UCS_LANE_TCP, .megabits = 100};
    const ucp_candidate_t far = {.lane = UCS_LANE_TCP, .megabits = 100, .numa_distance = 20};
    const ucp_candidate_t slow = {.lane = UCS_LANE_TCP, .megabits = 10};
    const ucp_candidate_t bridge = {.lane = UCS_LANE_TCP, .last_resort = true, .megabits = 100};
    const ucp_candidate_t slow_bridge = {.lane = UCS_LANE_TCP, .last_resort = true};

    REQUIRE(ucp_rank_is_downgrade(&shm, &fast));
    REQUIRE(ucp_rank_is_downgrade(&fast, &slow));
    REQUIRE(ucp_rank_is_downgrade(&slow, &bridge));
    REQUIRE(!ucp_rank_is_downgrade(&slow, &fast));
    REQUIRE(!ucp_rank_is_downgrade(&fast, &far));
    REQUIRE(!ucp_rank_is_downgrade(&bridge, &slow_bridge));
}

CASE(Rank, DevicesOfEqualWorthKeepTheirOrder)
{
    const uct_transport_t shm = {.lane = UCS_LANE_SHM};
    const uct_transport_t tcp = {.lane = UCS_LANE_TCP};
    uct_device_t devices[] = {
        {.name = "4", .transport = &tcp, .address.megabits = 1000},
        {.name = "2", .transport = &tcp, .usable = true, .address.megabits = 10},
        {.name = "3", .transport = &tcp, .usable = true, .address.megabits = 10},
        {.name = "1", .transport = &tcp, .usable = true, .address.megabits = 100},
        {.name = "0", .transport = &shm, .usable = true},
    };

    ucp_rank_devices(&(uct_device_list_t){devices, ucs_array_size(devices)});
    for (size_t i = 0; i < ucs_array_size(devices); i++) {
        REQUIRE_EQ(devices[i].name[0], '0' + i);
    }
}

/* How a path answers a dial. */
typedef struct path {
    uint64_t delay;
    bool works;
    bool reached;
    unsigned busy_answers; /* it asks for this many more tries first */
    bool judges;           /* if it does not work, it finds that out at the times below */
} path_t;

typedef struct outcome {
    size_t winner; /* the number of paths if the race gave up */
    uint64_t time;
    unsigned dials;
} outcome_t;

#define DOUBT_TIME   (50 * UCS_MSEC)
#define DESPAIR_TIME (250 * UCS_MSEC)

/* Returns when the outlook changes next. */
static uint64_t apply_outlook(ucp_candidate_t *candidate, const path_t *path, uint64_t now)
{
    uint64_t age = now - candidate->started_at;

    if (path->works || age < DOUBT_TIME) {
        candidate->outlook = UCT_OUTLOOK_PROMISING;
        return path->works ? UCS_TIME_NEVER : candidate->started_at + DOUBT_TIME;
    }
    candidate->outlook = age < DESPAIR_TIME ? UCT_OUTLOOK_DOUBTFUL : UCT_OUTLOOK_HOPELESS;
    return age < DESPAIR_TIME ? candidate->started_at + DESPAIR_TIME : UCS_TIME_NEVER;
}

/* Applies the answers that are due, and returns the time of the next. */
static uint64_t apply_answers(ucp_candidate_t *candidates, const path_t *paths, size_t count,
                              uint64_t now)
{
    uint64_t next = UCS_TIME_NEVER;

    for (size_t i = 0; i < count; i++) {
        ucp_candidate_t *candidate = &candidates[i];

        if (candidate->state != UCP_CANDIDATE_TRYING) {
            continue;
        }
        if (paths[i].judges) {
            next = ucs_min(next, apply_outlook(candidate, &paths[i], now));
        }
        if (candidate->started_at + paths[i].delay > now) {
            next = ucs_min(next, candidate->started_at + paths[i].delay);
        } else if (candidate->tries <= paths[i].busy_answers) {
            candidate->state = UCP_CANDIDATE_RETRYING;
            candidate->ready_at = now + UCS_MSEC;
        } else {
            candidate->state = paths[i].works ? UCP_CANDIDATE_PROVEN : UCP_CANDIDATE_FAILED;
            candidate->ready_at = now;
        }
    }
    return next;
}

static outcome_t run_race(const path_t *paths, size_t count)
{
    ucp_candidate_t candidates[PATHS_MAX] = {0};
    unsigned dials = 0;

    for (uint64_t now = START;;) {
        uint64_t next_answer = apply_answers(candidates, paths, count, now);
        ucp_race_step_t step = ucp_race_next(candidates, count, (ucp_race_pace_t){0}, now);
        ucp_candidate_t *chosen = &candidates[step.index];

        switch (step.action) {
        case UCP_RACE_WAIT:
            REQUIRE(step.until > now);
            now = ucs_min(step.until, next_answer);
            REQUIRE(now != UCS_TIME_NEVER);
            break;
        case UCP_RACE_DIAL:
            REQUIRE(chosen->state == UCP_CANDIDATE_UNTRIED ||
                    (chosen->state == UCP_CANDIDATE_RETRYING && chosen->ready_at <= now));
            chosen->state = UCP_CANDIDATE_TRYING;
            chosen->reached = paths[step.index].reached;
            chosen->started_at = now;
            chosen->tries++;
            dials++;
            break;
        case UCP_RACE_SELECT:
            REQUIRE_EQ(chosen->state, UCP_CANDIDATE_PROVEN);
            chosen->state = UCP_CANDIDATE_SELECTED;
            REQUIRE_EQ(ucp_race_next(candidates, count, (ucp_race_pace_t){0}, now + TIMEOUT).action,
                       UCP_RACE_WAIT);
            return (outcome_t){step.index, now - START, dials};
        case UCP_RACE_GIVE_UP:
            return (outcome_t){count, now - START, dials};
        }
    }
}

static const path_t prompt = {.delay = 100 * UCS_USEC, .works = true};

CASE(Race, APromptBestPathIsTheOnlyOneDialled)
{
    outcome_t outcome = run_race((path_t[]){prompt, prompt}, 2);

    REQUIRE_EQ(outcome.winner, 0);
    REQUIRE_EQ(outcome.dials, 1);
    REQUIRE_EQ(outcome.time, prompt.delay);
}

CASE(Race, ARefusalCostsNoWait)
{
    outcome_t outcome = run_race((path_t[]){{.delay = 1}, prompt}, 2);

    REQUIRE_EQ(outcome.winner, 1);
    REQUIRE_EQ(outcome.time, 1 + prompt.delay);
}

CASE(Race, ASilentPathCostsMilliseconds)
{
    outcome_t outcome = run_race((path_t[]){{.delay = TIMEOUT}, prompt}, 2);

    REQUIRE_EQ(outcome.winner, 1);
    REQUIRE(outcome.time <= 2 * UCP_RACE_HEAD_START + prompt.delay);
}

CASE(Race, ASlowStartDoesNotCostTheBetterPath)
{
    const path_t slow = {.delay = UCP_RACE_HEAD_START_REACHED, .works = true, .reached = true};
    const path_t busy = {.delay = prompt.delay, .works = true, .busy_answers = 3};

    REQUIRE_EQ(run_race((path_t[]){slow, prompt}, 2).winner, 0);
    REQUIRE_EQ(run_race((path_t[]){busy, prompt}, 2).winner, 0);
}

CASE(Race, APathThatJudgesItselfIsWaitedFor)
{
    const path_t slow = {.delay = 2 * UCS_SEC, .works = true, .judges = true};
    const path_t usual = {.delay = 100 * UCS_MSEC, .works = true, .judges = true};

    REQUIRE_EQ(run_race((path_t[]){slow, prompt}, 2).winner, 0);
    REQUIRE_EQ(run_race((path_t[]){usual, usual, prompt}, 3).dials, 1);
}

CASE(Race, DeadPathsThatJudgeThemselvesAreJudgedTogether)
{
    const path_t dead = {.delay = TIMEOUT, .judges = true};
    outcome_t outcome = run_race((path_t[]){dead, dead, dead, dead, dead, dead, prompt}, 7);

    REQUIRE_EQ(outcome.winner, 6);
    REQUIRE(outcome.time <= DOUBT_TIME + 4 * UCP_RACE_HEAD_START + DESPAIR_TIME);
}

SEEDED_CASE(Race, FindsAWorkingPathIfThereIsOne, 5000)
{
    size_t count = random_below(PATHS_MAX + 1);
    path_t paths[PATHS_MAX] = {0};
    outcome_t outcome;

    for (size_t i = 0; i < count; i++) {
        paths[i].delay = UCS_USEC * random_size(24);
        paths[i].works = ONE_IN(3);
        paths[i].reached = ONE_IN(2);
        paths[i].busy_answers = ONE_IN(4) ? 2 : 0;
    }
    outcome = run_race(paths, count);
    REQUIRE(outcome.winner == count || paths[outcome.winner].works);

    /* A better path that works loses only by being slow. */
    for (size_t i = 0; i < outcome.winner; i++) {
        uint64_t time_needed = (paths[i].busy_answers + 1) * (paths[i].delay + UCS_MSEC);

        REQUIRE(!paths[i].works || (outcome.winner < count && time_needed > UCP_RACE_HEAD_START));
    }
}
