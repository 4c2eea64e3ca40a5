/*
 * Usage: sweep_test [ROW [STEP [CALL]]]
 *
 * Makes each allocation and system call of the library fail in turn. An undisturbed run lists the
 * sites; each fault then gets a run in a process of its own, which must end in success or a clean
 * error, and hold nothing. LANEWAY_TEST_FULL_SWEEP=1 fails up to 32 calls at each site, not 2.
 */
#include "faults.h"
#include "scenario.h"

#include <ucs/sys/compiler.h>

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Many runs mostly wait for a timer. */
#define RUNS_AT_ONCE 6

/* For a run that is stuck inside the library; the scenario has a shorter limit of its own. */
#define RUN_SECONDS_MAX 60

/* Enough to go on, and a broken library must not take a deadline for every fault. */
#define FAILURES_MAX 8

/* Exit statuses. Any other is a failure. */
enum {
    SUCCEEDED = 0,
    ENDED_IN_ERROR = 10,
    LEAKED
};

typedef struct run {
    pid_t pid; /* 0 while the slot is free */
    int log;
    fault_t fault;
} run_t;

typedef struct tally {
    unsigned absorbed; /* the scenario succeeded in spite of the fault */
    unsigned errors;
    unsigned missed; /* timing kept the run from the site */
    unsigned failures;
} tally_t;

static const row_t rows[] = {
    {"self", "self", "self", .to_itself = true, .parts = SWEEPS_CONNECTION},
    {"shm", "shm,tcp", "shm", .parts = SWEEPS_SET_UP | SWEEPS_CONNECTION | SWEEPS_TRAFFIC},
    {"tcp", "tcp", "tcp", .parts = SWEEPS_CONNECTION | SWEEPS_TRAFFIC},
    {"listener_shm", "shm,tcp", "shm", .by_listener = true, .parts = SWEEPS_CONNECTION},
    {"listener_tcp", "tcp", "tcp", .by_listener = true, .parts = SWEEPS_CONNECTION},
    {"failover", "tcp", "tcp", .parts = SWEEPS_FAILOVER},
    {"listener_failover", "tcp", "tcp", .by_listener = true, .parts = SWEEPS_FAILOVER},
    {"rails", "tcp", "tcp", .parts = SWEEPS_RAILS},
};

/* The runs write to this. */
static struct {
    survey_t survey;
    run_t runs[RUNS_AT_ONCE];
} * shared;

static unsigned repeats_max = 2;
static const char *program;

static void check(bool succeeded, const char *call)
{
    if (!succeeded) {
        perror(call);
        exit(EXIT_FAILURE);
    }
}

/* Returns true in the child, whose output goes to the run's log. */
static bool fork_run(run_t *run)
{
    pid_t pid;

    run->log = memfd_create("log", 0);
    check(run->log >= 0, "memfd_create");
    fflush(stdout);
    pid = fork();
    check(pid >= 0, "fork");
    if (pid == 0) {
        dup2(run->log, STDERR_FILENO);
        alarm(RUN_SECONDS_MAX);
    } else {
        run->pid = pid;
    }
    return pid == 0;
}

static _Noreturn void end_run(bool succeeded)
{
    _exit(faults_report_leaks() ? LEAKED : succeeded ? SUCCEEDED : ENDED_IN_ERROR);
}

/* Returns the next run to end, and its exit status, or 128 and its signal. */
static run_t *await_run(int *outcome)
{
    run_t *run = shared->runs;
    int status;
    pid_t pid = wait(&status);

    check(pid > 0, "wait");
    while (run->pid != pid) {
        run++;
    }
    *outcome = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return run;
}

static void release_run(run_t *run, bool shows_log)
{
    FILE *log = fdopen(run->log, "r");
    char line[1024];

    check(log != NULL, "fdopen");
    rewind(log);
    while (shows_log && fgets(line, sizeof(line), log) != NULL) {
        printf("#   %s", line);
    }
    fclose(log);
    run->pid = 0;
}

static void describe(const fault_t *fault, int outcome)
{
    printf("# status %d in step %s, with %s call %u of %s%s, at: addr2line -fipse %s", outcome,
           fault->site.step, fault->struck ? "a failure of" : "no failure of", fault->occurrence,
           fault->site.call, fault->lasts ? " and of all like it" : "", program);
    for (unsigned i = 0; i < SITE_DEPTH_MAX && fault->site.callers[i] != NULL; i++) {
        printf(" %#lx", faults_offset_of(fault->site.callers[i]));
    }
    printf("\n");
}

static run_t *judge_next_run(tally_t *tally)
{
    int outcome;
    run_t *run = await_run(&outcome);
    bool is_good = outcome == SUCCEEDED || (outcome == ENDED_IN_ERROR && run->fault.struck);

    if (!is_good) {
        tally->failures++;
        describe(&run->fault, outcome);
    } else if (!run->fault.struck) {
        tally->missed++;
    } else if (outcome == SUCCEEDED) {
        tally->absorbed++;
    } else {
        tally->errors++;
    }
    release_run(run, !is_good);
    return run;
}

static void start_run(const row_t *row, const site_t *site, unsigned occurrence, bool lasts,
                      tally_t *tally)
{
    run_t *run = shared->runs;

    while (run < shared->runs + RUNS_AT_ONCE && run->pid != 0) {
        run++;
    }
    if (run == shared->runs + RUNS_AT_ONCE) {
        run = judge_next_run(tally);
    }
    run->fault = (fault_t){.site = *site, .occurrence = occurrence, .lasts = lasts};
    if (fork_run(run)) {
        faults_begin(NULL, &run->fault);
        end_run(scenario_run(row, false));
    }
}

static bool take_survey(const row_t *row)
{
    int outcome;

    shared->survey.count = 0;
    if (fork_run(shared->runs)) {
        faults_begin(&shared->survey, NULL);
        end_run(scenario_run(row, true));
    }
    await_run(&outcome);
    if (outcome != SUCCEEDED) {
        printf("# status %d with no fault\n", outcome);
    }
    release_run(shared->runs, outcome != SUCCEEDED);
    return outcome == SUCCEEDED;
}

static bool matches(const char *filter, const char *name)
{
    return filter == NULL || strcmp(filter, name) == 0;
}

static bool sweep(const row_t *row, const char *step, const char *call)
{
    tally_t tally = {0};

    if (!take_survey(row)) {
        return false;
    }
    for (unsigned i = 0; i < shared->survey.count && tally.failures < FAILURES_MAX; i++) {
        const site_t *site = &shared->survey.sites[i];

        if (!matches(step, site->step) || !matches(call, site->call)) {
            continue;
        }
        for (unsigned n = 1; n <= ucs_min(site->count, repeats_max); n++) {
            start_run(row, site, n, false, &tally);
        }
        if (site->shortage != SHORTAGE_NONE) {
            start_run(row, site, 1, true, &tally);
        }
    }
    for (unsigned i = 0; i < RUNS_AT_ONCE; i++) {
        while (shared->runs[i].pid != 0) {
            judge_next_run(&tally);
        }
    }
    printf("# %s: %u sites; %u faults absorbed, %u ended in an error, %u not reached\n", row->name,
           shared->survey.count, tally.absorbed, tally.errors, tally.missed);
    /* Load moves work between the threads, and so between sites, but never nearly all of it. */
    return tally.failures == 0 && tally.absorbed + tally.errors > tally.missed / 4;
}

static bool leaks_are_noticed(void)
{
    bool all_noticed = true;
    int outcome;

    for (unsigned kind = 0; kind < 3; kind++) {
        if (fork_run(shared->runs)) {
            void *volatile leaked = NULL;

            faults_begin(NULL, NULL);
            if (kind == 0) {
                leaked = malloc(1);
            } else if (kind == 1) {
                leaked = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            } else {
                eventfd(0, 0);
            }
            end_run(leaked == NULL);
        }
        release_run(await_run(&outcome), false);
        all_noticed &= outcome == LEAKED;
    }
    return all_noticed;
}

static bool run_ip(char *const *argv)
{
    int status = -1;
    pid_t pid;

    return posix_spawnp(&pid, "ip", NULL, NULL, argv, environ) == 0 &&
           waitpid(pid, &status, 0) == pid && status == 0;
}

#define IP(...) run_ip((char *[]){"ip", __VA_ARGS__, NULL})

static bool make_link(char *a, char *a_address, char *b, char *b_address)
{
    return IP("link", "add", a, "type", "veth", "peer", "name", b) &&
           IP("address", "add", a_address, "dev", a) && IP("link", "set", a, "up") &&
           IP("address", "add", b_address, "dev", b) && IP("link", "set", b, "up");
}

/* All four ends are in this namespace. */
static bool make_rail_links(void)
{
    return make_link("a1", "10.9.1.1/24", "b1", "10.9.1.2/24") &&
           make_link("a2", "10.9.2.1/24", "b2", "10.9.2.2/24");
}

static bool report(const char *name, bool passed)
{
    printf("%sok %s\n", passed ? "" : "not ", name);
    return passed;
}

int main(int argc, char **argv)
{
    bool has_matched = false;
    const char *full = getenv("LANEWAY_TEST_FULL_SWEEP");
    const char *filters[3] = {NULL};
    bool passed;

    for (int i = 1; i < argc && i <= 3; i++) {
        filters[i - 1] = argv[i];
    }
    program = argv[0];
    if (full != NULL && strcmp(full, "1") == 0) {
        repeats_max = 32;
    }
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(shared != MAP_FAILED, "mmap");

    passed = report("leaks_are_noticed", leaks_are_noticed());
    for (size_t i = 0; i < ucs_array_size(rows); i++) {
        const row_t *row = &rows[i];
        bool needs_links = row->parts & SWEEPS_RAILS;

        if (!matches(filters[0], row->name)) {
            continue;
        }
        has_matched = true;
        if (needs_links && getenv("LANEWAY_TEST_ISOLATED") == NULL) {
            printf("skip %s: network namespaces are not available\n", row->name);
        } else {
            passed &= report(row->name, (!needs_links || make_rail_links()) &&
                                            sweep(row, filters[1], filters[2]));
        }
    }
    if (!has_matched) {
        printf("not ok rows: none is named %s\n", filters[0]);
        return EXIT_FAILURE;
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
