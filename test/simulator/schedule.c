/* One schedule: time jumps from each event to the next, until both workers are gone. */
#include "faults.h"
#include "model.h"
#include "node.h"

#include <string.h>

#define START_TIME UCS_SEC

/* Far beyond any schedule that gets anywhere. */
#define TIME_MAX  (300 * UCS_SEC)
#define STEPS_MAX 2000000

#define SCRATCH_SIZE (256 * UCS_MIB)

world_t world;

static _Alignas(UCS_CACHE_LINE) char scratch[SCRATCH_SIZE];
static size_t scratch_used;

void *scratch_take(size_t size)
{
    void *memory = scratch + scratch_used;

    scratch_used += ucs_align_up(size, sizeof(max_align_t));
    require(scratch_used <= SCRATCH_SIZE, "the traffic has no end");
    return memory;
}

void *scratch_new(size_t size)
{
    return memset(scratch_take(size), 0, size);
}

/* SplitMix64. */
uint64_t random_word(void)
{
    uint64_t word = world.random_state += 0x9e3779b97f4a7c15;

    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

uint64_t random_between(uint64_t least, uint64_t most)
{
    uint64_t doublings = ucs_max(63 - __builtin_clzll(most / least), 1);
    uint64_t step = random_below(doublings);
    uint64_t low = least << step;

    return low + random_below((step + 1 == doublings ? most : 2 * low) - low + 1);
}

unsigned random_choice(const unsigned *weights, size_t count)
{
    unsigned index = 0;
    uint64_t point = 0;

    for (size_t i = 0; i < count; i++) {
        point += weights[i];
    }
    for (point = random_below(ucs_max(point, 1)); point >= weights[index]; index++) {
        point -= weights[index];
    }
    return index;
}

static void choose_weather(void)
{
    static const char *const names[] = {"calm", "pauses", "storm", "doom", "wild"};
    static const unsigned weights[] = {
        [WEATHER_CALM] = 1,  [WEATHER_PAUSES] = 3, [WEATHER_STORM] = 70,
        [WEATHER_DOOM] = 12, [WEATHER_WILD] = 14,
    };

    world.weather = random_weighted(weights);
    trace(NO_SIDE, "weather: %s", names[world.weather]);
}

static uint64_t turn_time(int side)
{
    return ucs_max(ucs_min(nodes[side].wake_at, program_next_time(&programs[side])),
                   nodes[side].paused_until);
}

static void step(void)
{
    int first = (int)random_below(SIDES);
    uint64_t next = ucs_min(faults_next_time(), network_next_time());

    world.now = ucs_max(world.now, ucs_min(next, ucs_min(turn_time(0), turn_time(1))));
    faults_run();
    network_run();
    model_watch_memory();

    for (int i = 0; i < SIDES; i++) {
        int side = first ^ i;

        if (turn_time(side) <= world.now) {
            world.running_side = side;
            program_run(&programs[side]);
            model_watch_memory();
        }
    }
}

/* The library keeps its table of descriptors for the life of the process. */
void schedule_prepare(void)
{
    ucs_reason_t why;
    ucs_loop_t loop;

    require(ucs_loop_init(&loop, &why) == UCS_OK, "%s", why.text);
    ucs_loop_cleanup(&loop);
}

void schedule_run(uint64_t seed)
{
    size_t heap_before = allocations_in_use();

    world = (world_t){.now = START_TIME, .random_state = seed};
    world.random_state = random_word();
    scratch_used = 0;

    choose_weather();
    network_create();
    buffers_reset();
    programs_start();
    faults_plan();

    for (unsigned steps = 0; !node_is_gone(&nodes[0]) || !node_is_gone(&nodes[1]); steps++) {
        if (steps == STEPS_MAX || world.now > TIME_MAX) {
            model_fail_as_stuck(steps == STEPS_MAX ? "it spins" : "it hangs");
        }
        step();
    }

    model_check_outcome();
    programs_clean_up();
    buffers_check_returned();
    network_check_released();
    require(allocations_in_use() == heap_before, "memory has leaked");
}
