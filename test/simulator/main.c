/*
 * Usage: simulator_test [COUNT [FIRST_SEED]]
 *
 * Runs COUNT schedules, or the quick share. LANEWAY_TEST_SEED=N runs only that one, and
 * LANEWAY_TEST_TRACE=1 tells its story; 2 adds every packet.
 *
 * The schedules run in a child process, so that a crash too is reported with its seed.
 */
#include "simulator.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef SANITIZED
#define QUICK_SHARE 1500
#else
#define QUICK_SHARE 5000
#endif

#define FAILURES_MAX 100

/* One seed in this many runs twice, to show that the seed alone decides the outcome. */
#define REPEAT_INTERVAL 100

/* A schedule takes milliseconds of CPU time. One that takes this long is in an endless loop. */
#define CPU_SECONDS_MAX 30

#define EXIT_REPORTED 3

/* Shared with the child. */
typedef struct tally {
    uint64_t seed; /* the one that runs */
    uint64_t covered[COVERED_COUNT];
} tally_t;

#define COVERAGE_TEXT(name, text) text,
static const char *const coverage_texts[] = {COVERAGE(COVERAGE_TEXT)};

static tally_t *tally;

int trace_level;

void print_trace(int side, const char *format, ...)
{
    va_list args;

    printf("%11.6f %c ", ucs_time_to_seconds(world.now), side == NO_SIDE ? '-' : side_name(side));
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

void fail(const char *format, ...)
{
    va_list args;

    printf("LANEWAY_TEST_SEED=%" PRIu64 " at %.6f: ", tally->seed, ucs_time_to_seconds(world.now));
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
    _exit(EXIT_REPORTED);
}

static void run_seed(uint64_t seed)
{
    world_t first;

    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS_MAX}, NULL);
    schedule_run(seed);
    for (unsigned i = 0; i < COVERED_COUNT; i++) {
        tally->covered[i] += world.covered[i];
    }
    if (seed % REPEAT_INTERVAL == 0 && trace_level == 0) {
        first = world;
        schedule_run(seed);
        require(world.now == first.now && world.random_state == first.random_state,
                "a second run took another course");
    }
}

/* Runs from the tally's seed until @a end or a failure. Returns whether it reached the end. */
static bool run_in_child(uint64_t end)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        for (; tally->seed != end; tally->seed++) {
            run_seed(tally->seed);
        }
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) != child) {
        perror("cannot run a child process");
        exit(2);
    }
    if (WIFSIGNALED(status)) {
        printf("LANEWAY_TEST_SEED=%" PRIu64 ": %s\n", tally->seed, strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != 0 && WEXITSTATUS(status) != EXIT_REPORTED) {
        printf("LANEWAY_TEST_SEED=%" PRIu64 ": exit status %d\n", tally->seed, WEXITSTATUS(status));
    }
    return status == 0;
}

static bool report_coverage(void)
{
    bool is_complete = true;

    for (unsigned i = 0; i < COVERED_COUNT; i++) {
        printf("%10" PRIu64 " %s\n", tally->covered[i], coverage_texts[i]);
        is_complete &= tally->covered[i] != 0;
    }
    printf("%s the schedules met every kind of event\n", is_complete ? "ok" : "not ok");
    return is_complete;
}

static uint64_t number_or(const char *text, uint64_t otherwise)
{
    uint64_t number;
    char *end;

    if (text == NULL) {
        return otherwise;
    }
    number = strtoull(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end != '\0') {
        fprintf(stderr, "'%s' is not a number. Usage: simulator_test [COUNT [FIRST_SEED]]\n", text);
        exit(2);
    }
    return number;
}

int main(int argc, char **argv)
{
    static char output[BUFSIZ]; /* or the first line would count as a leak */
    const char *only = getenv("LANEWAY_TEST_SEED");
    uint64_t count = only != NULL ? 1 : number_or(argc > 1 ? argv[1] : NULL, QUICK_SHARE);
    uint64_t first = number_or(only, number_or(argc > 2 ? argv[2] : NULL, 1));
    unsigned failures = 0;

    setvbuf(stdout, output, _IOLBF, sizeof(output));
    trace_level = (int)number_or(getenv("LANEWAY_TEST_TRACE"), 0);
    tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (tally == MAP_FAILED) {
        perror("mmap");
        return 2;
    }

    tally->seed = first;
    schedule_prepare();
    while (failures < FAILURES_MAX && !run_in_child(first + count)) {
        failures++;
        tally->seed++;
    }
    printf("%s %" PRIu64 " schedules from seed %" PRIu64 ", of which %u failed\n",
           failures == 0 ? "ok" : "not ok", tally->seed - first, first, failures);
    return (count >= QUICK_SHARE && !report_coverage()) || failures != 0;
}
