/*
 * Two real workers in one thread, on a simulated network and in simulated time. A seed decides
 * everything about a schedule: the links, the two programs, the faults and who runs when.
 *
 *   main.c, schedule.c            the seeds, and one schedule from start to end
 *   system.c, allocations.c       what stands in for the system, put in at link time
 *   taps.c                        what the library is about, for aiming and counting
 *   node.c                        a worker, and when it runs
 *   network.c, wire.c, device.c   links, reliable connections over them, and RDMA
 *   lanes.c, transports.c         those connections, as the library sees them
 *   faults.c                      what goes wrong, and when
 *   plan.c, program.c, calls.c    the applications
 *   model.c, liveness.c           what they must see
 */
#ifndef TEST_SIMULATOR_H
#define TEST_SIMULATOR_H

#include <ucs/sys/compiler.h>
#include <ucs/sys/time.h>

#include <stdbool.h>

#define SIDES 2

#define PEER_TIMEOUT (6 * UCS_SEC)
#define LINGER       (5 * UCS_SEC)

/* What a schedule is in for, and so what it may demand. */
typedef enum weather {
    WEATHER_CALM,   /* no faults */
    WEATHER_PAUSES, /* workers are stopped, also for longer than PEER_TIMEOUT: no lane is left */
    WEATHER_STORM,  /* any fault, but some path soon works: no error */
    WEATHER_DOOM,   /* a storm, and then all paths die: everything ends in time */
    WEATHER_WILD    /* any fault for any time: errors, but nothing wrong and no hang */
} weather_t;

/* A run that never meets one of these has not tested what it claims. */
#define COVERAGE(X)                                                                                \
    X(MOVES, "moves of a channel")                                                                 \
    X(MOVES_ACROSS_KINDS, "moves to another kind of lane")                                         \
    X(FAILOVERS, "failovers")                                                                      \
    X(FAILBACKS, "failbacks")                                                                      \
    X(RECOVERIES, "suspected lanes that recovered")                                                \
    X(REPLAYS, "replays")                                                                          \
    X(MID_FRAME_RESUMES, "resumes inside a frame")                                                 \
    X(SKIPS, "resumes with duplicates to skip")                                                    \
    X(DRAINS, "drains that found bytes")                                                           \
    X(CROSSED_SELECTS, "SELECTs from both sides at once")                                          \
    X(STALE_SELECTS, "SELECTs that outlived their connection")                                     \
    X(DECLINES, "declined SELECTs")                                                                \
    X(TRANSFERS, "device transfers")                                                               \
    X(TRANSFERS_CUT, "device transfers cut short")                                                 \
    X(LATE_WRITES, "RDMA writes that landed after a close")                                        \
    X(RAIL_PIECES, "pieces over rails")                                                            \
    X(CHANNEL_PIECES, "pieces over the channel")                                                   \
    X(LOSSES, "faults: silent loss")                                                               \
    X(ONE_WAY_LOSSES, "faults: silent loss one way")                                               \
    X(HOLDS, "faults: packets held up")                                                            \
    X(LINKS_DOWN, "faults: link down")                                                             \
    X(REMOVALS, "faults: device removed")                                                          \
    X(RESETS, "faults: reset at one end")                                                          \
    X(DOUBLE_RESETS, "faults: reset at both ends")                                                 \
    X(ERRORS, "faults: error completion")                                                          \
    X(WEDGES, "faults: completions never come")                                                    \
    X(SEVERINGS, "faults: one connection goes silent")                                             \
    X(PAUSES, "faults: worker paused")                                                             \
    X(DOOMS, "faults: all paths dead")                                                             \
    X(AT_HELLO, "faults at a HELLO")                                                               \
    X(AT_WELCOME, "faults at a WELCOME")                                                           \
    X(AT_SELECT, "faults at a SELECT")                                                             \
    X(AT_ACCEPT, "faults at an ACCEPT")                                                            \
    X(AT_DECLINE, "faults at a DECLINE")                                                           \
    X(AT_REPLAY, "faults during a replay")                                                         \
    X(AT_TRANSFER, "faults during a device transfer")                                              \
    X(AT_RAIL, "faults on a busy rail")                                                            \
    X(AT_CLOSE, "faults during a close")                                                           \
    X(AT_DESTROY, "faults during a destroy")                                                       \
    X(MESSAGES, "messages checked")                                                                \
    X(PUTS, "puts checked")                                                                        \
    X(GETS, "gets checked")                                                                        \
    X(ATOMICS, "atomics checked")                                                                  \
    X(FENCES, "accesses checked at a fence")                                                       \
    X(PROMISES, "messages owed by a sender that left")                                             \
    X(FAILED_CALLS, "calls that ended in an error")                                                \
    X(CONVICTIONS, "peers given up in time")                                                       \
    X(EARLY_VERDICTS, "peers given up early, as documented")                                       \
    X(HOMECOMINGS, "storms that ended on the best lane")

#define COVERAGE_NAME(name, text) COVERED_##name,
typedef enum covered {
    COVERAGE(COVERAGE_NAME) COVERED_COUNT
} covered_t;

typedef struct world {
    uint64_t now;
    uint64_t random_state;
    weather_t weather;
    int running_side; /* whose code runs now */
    uint64_t covered[COVERED_COUNT];
} world_t;

extern world_t world;

/* main.c */

enum {
    TRACE_EVENTS = 1,
    TRACE_PACKETS
};

#define NO_SIDE (-1)

extern int trace_level;

void print_trace(int side, const char *format, ...) __attribute__((format(printf, 2, 3)));

/** Reports the schedule as failed, and ends the process that runs it. */
void fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

#define trace(...)              (trace_level >= TRACE_EVENTS ? print_trace(__VA_ARGS__) : (void)0)
#define trace_packet(...)       (trace_level >= TRACE_PACKETS ? print_trace(__VA_ARGS__) : (void)0)
#define require(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
#define cover(name)             (world.covered[COVERED_##name]++)

/* Has the compiler check a replacement against its original. The Makefile lists the names. */
#define REPLACES(name) __typeof__(name) __wrap_##name, __real_##name

static inline char side_name(int side)
{
    return (char)('A' + side);
}

/* schedule.c */

void schedule_prepare(void);
void schedule_run(uint64_t seed);

/** Zeroed memory that lasts until the schedule ends. */
void *scratch_new(size_t size);

/** The same, holding anything. */
void *scratch_take(size_t size);

uint64_t random_word(void);

static inline uint64_t random_below(uint64_t bound)
{
    return random_word() % bound;
}

static inline bool one_in(uint64_t count)
{
    return random_below(count) == 0;
}

/** From @a least, which is not 0, to @a most, with each order of magnitude as likely as any. */
uint64_t random_between(uint64_t least, uint64_t most);

/** An index into @a weights, each as likely as its weight. */
unsigned random_choice(const unsigned *weights, size_t count);

#define random_weighted(weights) random_choice(weights, ucs_array_size(weights))

/* allocations.c */

/** A measure of the heap in use, which is the same again once everything is freed. */
size_t allocations_in_use(void);

#endif
