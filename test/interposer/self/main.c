/*
 * Usage: LD_PRELOAD=libinterposer.so self_test [PATTERN]
 *
 * Tests the interposer, as root, on a Soft-RoCE device that has an IPv4 address. All traffic goes
 * to that address. Prints "ok NAME" or "not ok NAME" for each case.
 */
#include "rig.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE_SECONDS 20
#define PREFIX       "interposer: "

static void set_control(const char *name, const char *value)
{
    CHECK(setenv(name, value == NULL ? "" : value, 1) == 0);
}

static bool is_expected(const char *printed, const char *violation)
{
    if (violation == NULL) {
        return *printed == '\0';
    }
    return strncmp(printed, PREFIX, strlen(PREFIX)) == 0 && strstr(printed, violation) != NULL &&
           strchr(printed, '\n') == printed + strlen(printed) - 1;
}

static bool passes(const test_case_t *test)
{
    int errors = memfd_create("stderr", 0);
    char printed[2048] = "";
    int status;
    pid_t child;

    CHECK(errors >= 0 && fflush(stdout) == 0);
    child = fork();
    if (child == 0) {
        CHECK(dup2(errors, STDERR_FILENO) == STDERR_FILENO);
        set_control("LANEWAY_TEST_PROFILE", test->profile);
        set_control("LANEWAY_TEST_DEVICE", test->device);
        set_control("LANEWAY_TEST_FAULTS", test->faults);
        alarm(CASE_SECONDS);
        test->run();
        if (rig.context != NULL) {
            close_rig();
        }
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(pread(errors, printed, sizeof(printed) - 1, 0) >= 0);
    close(errors);
    if (status == 0 && is_expected(printed, test->violation)) {
        return true;
    }
    printf("# wait status %#x; it printed:\n%s", status, printed);
    return false;
}

int main(int argc, char **argv)
{
    const test_case_t *const lists[] = {rule_cases, device_cases, fault_cases, cm_cases};
    unsigned ran = 0, failed = 0;

    /* Loads the drivers once for all, and shows that a child reads its controls afresh. */
    struct ibv_device **devices = ibv_get_device_list(NULL);

    CHECK(devices != NULL && devices[0] != NULL);
    expect_no_violation();
    for (size_t i = 0; i < sizeof(lists) / sizeof(lists[0]); i++) {
        for (const test_case_t *test = lists[i]; test->name != NULL; test++) {
            if (argc < 2 || fnmatch(argv[1], test->name, 0) == 0) {
                bool is_ok = passes(test);

                printf("%s %s\n", is_ok ? "ok" : "not ok", test->name);
                failed += !is_ok;
                ran++;
            }
        }
    }
    ibv_free_device_list(devices);
    return failed > 0 || ran == 0;
}
